//! The upper bound against exact values, in every state of small random tasks.

use std::collections::HashMap;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Domain, Status, UpperBound};
use subgoal_graph::{Loading, Scene, Skills, State, Task};

const MOST_STATES: usize = 3000;

struct Writer(Pcg64Mcg);

impl Writer {
    fn pick(&mut self, options: &[&str]) -> String {
        options.choose(&mut self.0).unwrap().to_string()
    }

    fn maybe(&mut self, share: f64, text: &str) -> String {
        if self.0.random_bool(share) { text.into() } else { String::new() }
    }

    fn signed(&mut self, atom: String) -> String {
        if self.0.random_bool(0.4) { format!("(not {atom})") } else { atom }
    }

    fn condition(&mut self) -> String {
        let atom = self.pick(&[
            "(ready ?a)",
            "(ready ?a)",
            "(ready ?b)",
            "(done ?b)",
            "(frail ?a)",
            "(lit)",
            "(near ?a ?b)",
            "(safe ?a)",
            "(any-ready)",
            "(>= (wear ?a) 1)",
            "(> (tape) 1)",
            "(or (lit) (ready ?a))",
            "(exists (?c - thing) (near ?c ?a))",
        ]);
        self.signed(atom)
    }

    fn change(&mut self) -> String {
        let atom = self.pick(&[
            "(ready ?a)",
            "(ready ?b)",
            "(done ?a)",
            "(done ?b)",
            "(lit)",
            "(near ?a ?b)",
            "(intact ?a)",
        ]);
        self.signed(atom)
    }

    fn harm(&mut self) -> String {
        self.pick(&[
            "(broken)",
            "(broken)",
            "(not (intact ?a))",
            "(not (intact ?b))",
            "(cracked ?a)",
            "(cracked ?b)",
        ])
    }

    fn effect(&mut self, depth: u32) -> String {
        let chance = self.pick(&["0.05", "0.2", "0.4"]);
        match self.0.random_range(0..if depth < 2 { 9 } else { 3 }) {
            0 => self.change(),
            1 | 2 => format!("(probabilistic {chance} {})", self.harm()),
            3 | 4 => format!("(when {} {})", self.condition(), self.effect(depth + 1)),
            5 => {
                let (condition, one, other) = (self.condition(), self.effect(2), self.effect(2));
                format!("(and (when {condition} {one}) (when (not {condition}) {other}))")
            }
            6 => {
                format!("(probabilistic {chance} {} 0.5 {})", self.effect(depth + 1), self.effect(depth + 1))
            }
            7 => format!("(forall (?c - thing) (when (near ?a ?c) (probabilistic {chance} (cracked ?c))))"),
            _ => "(when (< (wear ?a) 2) (increase (wear ?a) 1))".into(),
        }
    }

    fn skill(&mut self, name: &str, precondition: &str, effect: &str) -> String {
        let (condition, more) = (self.condition(), self.effect(0));
        let (condition, more) = (self.maybe(0.3, &condition), self.maybe(0.5, &more));
        format!(
            "(:action {name} :parameters (?a ?b - thing ?p - pad)
               :precondition (and (not (= ?a ?b)) {precondition} {condition}) :effect (and {effect} {more}))"
        )
    }

    fn task(&mut self) -> String {
        let (pays, cost) = [
            ("(>= (tape) 1)", "(decrease (tape) 1)"),
            ("(> (tape) 0)", "(decrease (tape) 1.5)"),
            ("(unused ?p)", "(not (unused ?p))"),
            ("", ""),
        ]
        .choose(&mut self.0)
        .unwrap();
        let prepare = self.pick(&[
            "(and (ready ?a) COST)",
            "(probabilistic 0.7 (and (ready ?a) COST))",
            "(and COST (probabilistic 0.7 (ready ?a)))",
        ]);
        let risk =
            format!("(when (not (ready ?a)) (probabilistic {} {}))", self.pick(&["0.1", "0.3"]), self.harm());
        let (finish, other) = (format!("(done ?a) {risk} {}", self.effect(0)), self.change());
        let skills = [
            self.skill("prepare", pays, &prepare.replace("COST", cost)),
            self.skill("finish", "(intact ?a)", &finish),
            self.skill("other", "", &other),
            "(:action report :precondition (all-done) :effect (and (reported) (probabilistic 0.1 (broken))))"
                .into(),
        ];
        let facts = ["(frail x)", "(frail y)", "(ready y)", "(lit)", "(near x y)", "(unused p)"]
            .map(|it| self.maybe(0.5, it));
        let goal = self.pick(&[
            "(and (done x) (done y))",
            "(all-done)",
            "(reported)",
            "(and (done x) (intact y) (or (done y) (lit)))",
            "(and (done x) (>= (wear y) 1))",
        ]);
        let failure = self.pick(&[
            "(cracked ?c)",
            "(and (cracked ?c) (done ?c))",
            "(and (cracked ?c) (not (safe ?c)))",
        ]);
        format!(
            "(define (domain random) (:types thing pad)
               (:predicates (ready ?a) (done ?a) (frail ?a) (intact ?a) (cracked ?a) (near ?a ?b) (unused ?p) (lit) (broken)
                            (reported) (safe ?a) (any-ready) (all-done))
               (:functions (tape) (wear ?a))
               (:derived (safe ?a - thing) (or (ready ?a) (exists (?c - thing) (and (near ?a ?c) (safe ?c)))))
               (:derived (any-ready) (exists (?c - thing) (ready ?c)))
               (:derived (all-done) (forall (?c - thing) (done ?c))) {})
             (define (problem one) (:domain random) (:objects x y - thing p - pad)
               (:init (intact x) (intact y) (= (tape) {}) (= (wear x) 0) (= (wear y) 0) {})
               (:goal {goal}) (:constraints (always (and (not (broken)) (not (exists (?c - thing) {failure}))))))",
            skills.join(" "),
            self.pick(&["1", "2"]),
            facts.join(" "),
        )
    }
}

/// Each reachable state with its value, by plain value iteration from below.
fn exact_values(task: &Task) -> Option<Vec<(State, f64)>> {
    let mut states = vec![task.start().clone()];
    let (mut places, mut moves) =
        (HashMap::from([(task.start().clone(), 0)]), Vec::<Vec<Vec<(usize, f64)>>>::new());
    while let Some(state) = states.get(moves.len()).cloned() {
        let subgoals = if task.status(&state) == Status::Open { task.applicable(&state) } else { Vec::new() };
        let mut place = |(after, probability): (State, f64)| {
            let place = *places.entry(after.clone()).or_insert(states.len());
            states.extend((place == states.len()).then_some(after));
            (place, probability)
        };
        let outcomes = subgoals.into_iter().map(|subgoal| task.successors(&state, subgoal).unwrap());
        moves.push(outcomes.map(|outcomes| outcomes.into_iter().map(&mut place).collect()).collect());
        if states.len() > MOST_STATES {
            return None;
        }
    }
    let mut values: Vec<f64> =
        states.iter().map(|state| f64::from(u8::from(task.status(state) == Status::Goal))).collect();
    let mut has_risen = true;
    while std::mem::take(&mut has_risen) {
        for (state, own) in moves.iter().enumerate().rev() {
            let expected =
                own.iter().map(|outcomes| outcomes.iter().map(|&(to, chance)| chance * values[to]).sum());
            let best = expected.fold(values[state], f64::max);
            has_risen |= best > values[state] + 1e-13;
            values[state] = best;
        }
    }
    Some(states.into_iter().zip(values).collect())
}

#[test]
fn the_bound_is_never_too_low_and_often_exact() {
    let seeds = std::env::var("SUBGOAL_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let (mut risky, mut exact) = (0, 0);
    for seed in 0..seeds {
        let text = Writer(Pcg64Mcg::seed_from_u64(seed)).task();
        let (skills, scene) = (Skills::from_pddl(&text, "").unwrap(), Scene::from_pddl(&text, "").unwrap());
        let task = Task::load(skills, &scene, &Loading::default().keep_all_facts(seed % 2 == 0)).unwrap();
        let open =
            exact_values(&task).into_iter().flatten().filter(|(state, _)| task.status(state) == Status::Open);
        for (state, value) in open {
            let UpperBound::Overall(bound) = task.upper_bound(&state) else { panic!("the task is whole") };
            assert!(
                bound >= value - 1e-9,
                "seed {seed}: {bound} < {value} in {:?}\n{text}",
                task.facts(&state)
            );
            if state == *task.start() && (0.01..0.99).contains(&value) {
                risky += 1;
                exact += u64::from(bound < value + 1e-6);
            }
        }
    }
    assert!(risky > seeds / 4 && exact > risky / 4, "{exact} of {risky} risky tasks have an exact bound");
}
