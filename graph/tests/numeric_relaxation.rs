//! With numbers and derived predicates too, the search's bounds hold the value that plain value iteration gives.

use std::collections::HashMap;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Limits, Options, Search, Stop};
use subgoal_graph::*;

const FACTS: usize = 3;
const DERIVED: usize = 4;

/// Numbers outside these fail the task, which keeps its states few.
const RANGE: i32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct World {
    facts: [bool; FACTS],
    numbers: [i32; 2],
}

enum Formula {
    Fact(usize),
    Derived(usize),
    /// A sum of the two numbers and their product, each times a weight, against a constant.
    Compare(&'static str, [i32; 3], i32),
    Not(Box<Formula>),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

impl Formula {
    /// It may read the first `readable` derived facts, and negate the first `negatable`.
    fn random(rng: &mut impl Rng, depth: u32, readable: usize, negatable: usize) -> Self {
        match rng.random_range(0..if depth == 0 { 4 } else { 8 }) {
            0 if readable > 0 => Self::Derived(rng.random_range(0..readable)),
            0 | 1 => Self::Fact(rng.random_range(0..FACTS)),
            2 | 3 => {
                let weights =
                    [rng.random_range(-2..=2), rng.random_range(-1..=1), rng.random_range(-5..=5) / 5];
                Self::Compare(
                    ["<", "<=", "=", ">=", ">"].choose(rng).unwrap(),
                    weights,
                    rng.random_range(-3..=3),
                )
            }
            4 | 5 => Self::Not(Box::new(Self::random(rng, depth - 1, negatable, negatable))),
            kind => {
                let parts = (0..2).map(|_| Self::random(rng, depth - 1, readable, negatable)).collect();
                if kind == 6 { Self::All(parts) } else { Self::Any(parts) }
            }
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Fact(fact) => format!("(p{fact})"),
            Self::Derived(fact) => format!("(d{fact})"),
            Self::Compare(sign, [a, b, both], constant) => {
                format!("({sign} (+ (* {a} (n0)) (- (* (n1) {})) (* {both} (n0) (n1))) {constant})", -b)
            }
            Self::Not(inner) => format!("(not {})", inner.text()),
            Self::All(parts) => format!("(and {})", parts.iter().map(Self::text).collect::<String>()),
            Self::Any(parts) => format!("(or {})", parts.iter().map(Self::text).collect::<String>()),
        }
    }

    fn holds(&self, world: &World, derived: &[bool]) -> bool {
        match self {
            Self::Fact(fact) => world.facts[*fact],
            Self::Derived(fact) => derived[*fact],
            Self::Compare(sign, [a, b, both], constant) => {
                let [x, y] = world.numbers;
                let symbol =
                    ['<', '=', '>'][((a * x + b * y + both * x * y).cmp(constant) as i8 + 1) as usize];
                sign.contains(symbol)
            }
            Self::Not(inner) => !inner.holds(world, derived),
            Self::All(parts) => parts.iter().all(|part| part.holds(world, derived)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(world, derived)),
        }
    }
}

/// It sets or clears a fact, and changes one number by a constant or by the other.
struct Effect {
    fact: (usize, bool),
    verb: &'static str,
    target: usize,
    amount: Option<i32>,
}

impl Effect {
    fn random(rng: &mut impl Rng, target: usize) -> Self {
        Self {
            fact: (rng.random_range(0..FACTS), rng.random()),
            verb: ["increase", "increase", "decrease", "assign", "scale-up"].choose(rng).unwrap(),
            target,
            amount: rng.random_bool(0.8).then(|| rng.random_range(-1..=2)),
        }
    }

    fn text(&self) -> String {
        let fact =
            if self.fact.1 { format!("(p{})", self.fact.0) } else { format!("(not (p{}))", self.fact.0) };
        let amount = self.amount.map_or(format!("(n{})", 1 - self.target), |amount| amount.to_string());
        format!("(and {fact} ({} (n{}) {amount}))", self.verb, self.target)
    }
}

fn apply(effects: &[&Effect], before: World) -> World {
    let mut after = before;
    for adds in [false, true] {
        effects.iter().filter(|it| it.fact.1 == adds).for_each(|it| after.facts[it.fact.0] = adds);
    }
    for effect in effects {
        let (old, amount) =
            (before.numbers[effect.target], effect.amount.unwrap_or(before.numbers[1 - effect.target]));
        after.numbers[effect.target] = match effect.verb {
            "increase" => old + amount,
            "decrease" => old - amount,
            "scale-up" => old * amount,
            _ => amount,
        };
    }
    after
}

/// Its `lucky` effect happens 4 times in 10, under a condition.
struct Skill {
    precondition: Formula,
    sure: Effect,
    condition: Formula,
    lucky: Effect,
}

struct Random {
    /// The rules for `d0` and `d1` may read each other, and so may those for `d2` and `d3`, which may negate the first two.
    rules: Vec<(usize, Formula)>,
    skills: Vec<Skill>,
    goal: Formula,
    forbidden: Formula,
    start: World,
}

impl Random {
    fn new(seed: u64) -> Self {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let heads = (0..DERIVED).chain([0, 3]);
        let rules =
            heads.map(|head| (head, Formula::random(rng, 2, head / 2 * 2 + 2, head / 2 * 2))).collect();
        let skill = |_| {
            let target = rng.random_range(0..2);
            Skill {
                precondition: Formula::random(rng, 1, DERIVED, DERIVED),
                sure: Effect::random(rng, target),
                condition: Formula::random(rng, 1, DERIVED, DERIVED),
                lucky: Effect::random(rng, 1 - target),
            }
        };
        let skills = (0..4).map(skill).collect();
        let mut conjunction =
            |parts| Formula::All((0..parts).map(|_| Formula::random(rng, 1, DERIVED, DERIVED)).collect());
        let (goal, forbidden) = (conjunction(2), conjunction(3));
        let start = World { facts: rng.random(), numbers: [0; 2].map(|_| rng.random_range(-1..=1)) };
        Self { rules, skills, goal, forbidden, start }
    }

    fn text(&self) -> String {
        let rules = self.rules.iter().map(|(head, body)| format!("(:derived (d{head}) {})\n", body.text()));
        let skills = self.skills.iter().zip(0..).map(|(skill, number)| {
            let [precondition, condition] = [&skill.precondition, &skill.condition].map(Formula::text);
            let [sure, lucky] = [&skill.sure, &skill.lucky].map(Effect::text);
            format!(
                "(:action a{number} :precondition {precondition} :effect (and {sure} (when {condition} (probabilistic 0.4 {lucky}))))\n"
            )
        });
        let facts: String =
            (0..FACTS).filter(|&it| self.start.facts[it]).map(|it| format!("(p{it})")).collect();
        let ([x, y], goal, forbidden) = (self.start.numbers, self.goal.text(), self.forbidden.text());
        format!(
            "(define (domain d) (:predicates (p0) (p1) (p2)) (:functions (n0) (n1))\n{})
             (define (problem p) (:init {facts} (= (n0) {x}) (= (n1) {y})) (:goal {goal})
               (:constraints (always (and (not {forbidden}) (<= -{RANGE} (n0)) (<= (n0) {RANGE}) (<= (* (n1) (n1)) {})))))",
            rules.chain(skills).collect::<String>(),
            RANGE * RANGE,
        )
    }

    fn derive(&self, world: &World) -> [bool; DERIVED] {
        let mut derived = [false; DERIVED];
        for stratum in [0, 0, 1, 1] {
            for (head, body) in self.rules.iter().filter(|rule| rule.0 / 2 == stratum) {
                derived[*head] |= body.holds(world, &derived);
            }
        }
        derived
    }

    fn value(&self) -> f64 {
        let (mut worlds, mut places) = (vec![self.start], HashMap::from([(self.start, 0)]));
        let (mut values, mut rows) = (Vec::new(), Vec::new());
        while let Some(&world) = worlds.get(rows.len()) {
            let derived = self.derive(&world);
            let has_failed =
                self.forbidden.holds(&world, &derived) || world.numbers.iter().any(|it| it.abs() > RANGE);
            let has_won = !has_failed && self.goal.holds(&world, &derived);
            let mut row = Vec::new();
            for skill in self
                .skills
                .iter()
                .filter(|it| !has_failed && !has_won && it.precondition.holds(&world, &derived))
            {
                let both = [&skill.sure, &skill.lucky];
                let lucky = &both[..1 + usize::from(skill.condition.holds(&world, &derived))];
                row.push([&both[..1], lucky].map(|effects| {
                    *places.entry(apply(effects, world)).or_insert_with_key(|&next| {
                        worlds.push(next);
                        worlds.len() - 1
                    })
                }));
            }
            values.push(f64::from(u8::from(has_won)));
            rows.push(row);
        }
        for _ in 0..3000 {
            for (place, row) in rows.iter().enumerate() {
                let worths = row.iter().map(|&[usual, lucky]| 0.6 * values[usual] + 0.4 * values[lucky]);
                values[place] = worths.fold(values[place], f64::max);
            }
        }
        values[0]
    }
}

#[test]
fn random_tasks_with_numbers_and_rules_keep_their_values() {
    let (mut uncertain, mut refuted) = (0, 0);
    for seed in 0..6000 {
        let random = Random::new(seed);
        let (text, truth) = (random.text(), random.value());
        let (skills, scene) =
            (Skills::from_pddl(&text, "task").unwrap(), Scene::from_pddl(&text, "task").unwrap());
        let task = Task::new(skills, &scene).unwrap();
        let run = |limits: Limits| {
            let mut search = Search::new(&task, Options::default()).unwrap();
            search.run(task.start(), &mut Heuristic::new(&task), &limits).unwrap()
        };
        let early = run(Limits::unlimited().budget(3));
        assert!(
            early.lower <= truth + 1e-6 && truth <= early.upper + 1e-6,
            "{early:?} against {truth} in {text}"
        );
        let answer = run(Limits::unlimited().budget(100_000));
        assert!(
            answer.stop == Stop::Proved && (answer.value - truth).abs() < 1e-5,
            "{answer:?} against {truth} in {text}"
        );
        uncertain += usize::from(truth > 0.01 && truth < 0.99);
        refuted += usize::from(
            subgoal_engine::Domain::status(&task, task.start()) == subgoal_engine::Status::DeadEnd,
        );

        // A state reached by a step must be the one that its scene gives, or a replan would lose the graph.
        for subgoal in task.applicable(task.start()) {
            for (state, _) in task.successors(task.start(), subgoal).unwrap() {
                assert_eq!(task.state_of(&task.scene(&state)).unwrap(), Some(state), "{text}");
            }
        }
    }
    assert!(
        uncertain > 200 && refuted > 300,
        "{uncertain} tasks were uncertain and {refuted} refuted at the start"
    );
}
