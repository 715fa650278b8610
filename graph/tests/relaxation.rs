//! Dead ends and dropped facts never change a value.

use std::collections::HashSet;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Limits, Options, Search};
use subgoal_graph::*;

const FACTS: u32 = 7;

/// A conjunction over facts `p0`, `p1`, ...: the masks of those that are true and false.
#[derive(Clone, Copy)]
struct Literals(u32, u32);

impl Literals {
    fn random(rng: &mut impl Rng, positive: u32, negative: u32) -> Self {
        let mut mask =
            |most| (0..rng.random_range(0..=most)).fold(0, |mask, _| mask | 1 << rng.random_range(0..FACTS));
        Self(mask(positive), mask(negative))
    }

    fn text(self) -> String {
        let facts = |mask: u32| (0..FACTS).filter(move |fact| mask >> fact & 1 == 1);
        facts(self.0)
            .map(|fact| format!("(p{fact})"))
            .chain(facts(self.1).map(|fact| format!("(not (p{fact}))")))
            .collect()
    }

    fn hold(self, state: u32) -> bool {
        state & self.0 == self.0 && state & self.1 == 0
    }
}

/// A precondition, a sure effect, and an effect that happens 4 times in 10 under a condition.
type Skill = [Literals; 4];

/// The value of every state, straight from the masks.
fn values(skills: &[Skill], goal: Literals) -> Vec<f64> {
    let mut values = vec![0.0; 1 << FACTS];
    for _ in 0..300 {
        for state in 0..1 << FACTS {
            let worth = |&[_, sure, condition, lucky]: &Skill| {
                let lucky = if condition.hold(state) { lucky } else { Literals(0, 0) };
                let after = |add: u32, remove: u32| values[(state & !remove | add) as usize];
                0.6 * after(sure.0, sure.1) + 0.4 * after(sure.0 | lucky.0, sure.1 | lucky.1)
            };
            let best = skills.iter().filter(|skill| skill[0].hold(state)).map(worth).fold(0.0, f64::max);
            values[state as usize] = if goal.hold(state) { 1.0 } else { best };
        }
    }
    values
}

#[test]
fn random_tasks_keep_their_values_and_equal_scenes_get_equal_states() {
    let (mut dropped, mut uncertain) = (0, 0);
    for seed in 0..6000 {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let negative = u32::from(seed % 2 == 0);
        let skills: Vec<Skill> = (0..5)
            .map(|_| {
                [(3, negative), (1, 4), (1, negative), (2, 2)].map(|(yes, no)| Literals::random(rng, yes, no))
            })
            .collect();
        let (start, goal) = (Literals::random(rng, 9, 0), Literals::random(rng, 4, negative));
        let actions = skills.iter().zip(0..).map(|(skill, number)| {
            let [precondition, sure, condition, lucky] = skill.map(Literals::text);
            format!("(:action a{number} :precondition (and {precondition}) :effect (and {sure} (when (and {condition}) (probabilistic 0.4 (and {lucky})))))")
        });
        let text = format!(
            "(define (domain d) (:predicates {}) {}) (define (problem p) (:init {}) (:goal (and {})))",
            Literals((1 << FACTS) - 1, 0).text(),
            actions.collect::<String>(),
            start.text(),
            goal.text()
        );
        let (domain, scene) =
            (Skills::from_pddl(&text, "task").unwrap(), Scene::from_pddl(&text, "task").unwrap());
        let [task, whole] = [false, true].map(|keep| {
            Task::load(domain.clone(), &scene, &Loading::default().keep_all_facts(keep)).unwrap()
        });
        let truth = values(&skills, goal)[start.0 as usize];
        let answer = Search::new(&task, Options::default()).unwrap().run(
            task.start(),
            &mut Heuristic::new(&task),
            &Limits::default(),
        );
        assert!((answer.unwrap().value - truth).abs() < 2e-6, "{text}");
        uncertain += usize::from(truth > 0.01 && truth < 0.99);

        // A state reached step by step must be the one that its facts give, or a replan would lose the graph.
        let (mut stack, mut seen) = (vec![task.start().clone()], HashSet::new());
        while let Some(state) = stack.pop() {
            assert_eq!(
                task.state(&task.facts(&state), &"facts".into()).unwrap().as_ref(),
                Some(&state),
                "{text}"
            );
            if subgoal_engine::Domain::status(&task, &state) == subgoal_engine::Status::Open
                && seen.insert(state.clone())
            {
                let outcomes = task
                    .applicable(&state)
                    .into_iter()
                    .flat_map(|subgoal| task.successors(&state, subgoal).unwrap());
                stack.extend(outcomes.map(|outcome| outcome.0));
            }
        }
        dropped += usize::from(task.facts(task.start()).len() < whole.facts(whole.start()).len());
    }
    assert!(dropped > 50 && uncertain > 50, "{dropped} tasks dropped a fact and {uncertain} were uncertain");
}

#[test]
fn spares_left_behind_do_not_multiply_the_states() {
    let stops: String = (0..=60).map(|at| format!(" s{at}")).collect();
    let roads: String = (0..60).map(|at| format!("(road s{at} s{0}) (spare s{0})", at + 1)).collect();
    let text = format!(
        "(define (domain d) (:predicates (at ?s) (road ?s ?t) (spare ?s) (whole))
           (:action drive :parameters (?s ?t) :precondition (and (at ?s) (road ?s ?t) (whole))
             :effect (and (at ?t) (not (at ?s)) (probabilistic 0.5 (not (whole)))))
           (:action fix :parameters (?s) :precondition (and (at ?s) (spare ?s)) :effect (and (whole) (not (spare ?s)))))
         (define (problem p) (:objects {stops}) (:init (at s0) (whole) {roads}) (:goal (at s60)))"
    );
    let task =
        Task::new(Skills::from_pddl(&text, "task").unwrap(), &Scene::from_pddl(&text, "task").unwrap())
            .unwrap();
    let limits = Limits::unlimited().budget(1000);
    let answer = Search::new(&task, Options::default())
        .unwrap()
        .run(task.start(), &mut Heuristic::new(&task), &limits)
        .unwrap();
    assert_eq!(answer.lower, 1.0);

    let change = task.change(task.start(), answer.subgoal.unwrap()).unwrap();
    assert_eq!(change.add, [Fact::new("at", ["s1"])]);
    assert!(change.remove.contains(&Fact::new("at", ["s0"])));
}
