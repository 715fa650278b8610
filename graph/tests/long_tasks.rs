//! Tasks whose relaxed plans are long.

use std::sync::Arc;

use subgoal_engine::{Limits, Options, Status, Stop, Width};
use subgoal_graph::{HeuristicScorer, Loading, Scene, SceneSearch, Skills};

fn search(domain: &str, problem: &str, options: Options) -> SceneSearch {
    let skills = Skills::from_pddl(&format!("(define (domain d) {domain})"), "domain").unwrap();
    let scene = Scene::from_pddl(&format!("(define (problem p) (:domain d) {problem})"), "problem").unwrap();
    SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), options.batch(4), &Loading::default())
        .unwrap()
}

fn each(count: usize, text: &str) -> String {
    (0..count).map(|it| text.replace('#', &it.to_string()) + " ").collect()
}

fn stowing(things: usize, also: &str) -> SceneSearch {
    let domain = format!(
        "(:predicates (loose ?x) (held ?x) (stowed ?x) (free) (broken))
         (:action pick :parameters (?x) :precondition (and (free) (loose ?x))
           :effect (and (not (free)) (not (loose ?x)) (held ?x)))
         (:action stow :parameters (?x) :precondition (held ?x) :effect (and (not (held ?x)) (free) {also}))"
    );
    let (objects, init) = (each(things, "o#"), each(things, "(loose o#)"));
    let goal = "(:goal (forall (?x) (stowed ?x))) (:constraints (always (not (broken))))";
    search(&domain, &format!("(:objects {objects}) (:init (free) {init}) {goal}"), Options::default())
}

/// Plans within `budget`, plays the plan by the task's own rules, and returns its length.
fn solve(search: &mut SceneSearch, budget: u64) -> usize {
    let answer = search.search(&Limits::unlimited().budget(budget), &Default::default()).unwrap();
    assert!(answer.stats.expansions <= budget);
    let (task, mut state) = (search.task(), search.state().clone());
    for &subgoal in &answer.plan {
        assert!(task.is_applicable(&state, subgoal));
        state = task.meant_successor(&state, subgoal).unwrap().unwrap();
    }
    assert_eq!(subgoal_engine::Domain::status(&**task, &state), Status::Goal);
    answer.plan.len()
}

#[test]
fn a_goal_over_thousands_of_things_takes_no_expansion_for_each() {
    assert_eq!(solve(&mut stowing(3000, "(stowed ?x)"), 10), 6000);
}

fn counting() -> SceneSearch {
    let domain =
        "(:functions (n)) (:action up :effect (increase (n) 1)) (:action down :effect (decrease (n) 1))";
    search(domain, "(:init (= (n) 0)) (:goal (= (n) 10000))", Options::default())
}

#[test]
fn counting_takes_none_for_each_step() {
    assert_eq!(solve(&mut counting(), 40), 10_000);
}

#[test]
fn a_hundred_rods_are_laid_end_to_end() {
    let domain = "(:predicates (laid ?r)) (:functions (x ?r) (length ?r))
        (:action lay :parameters (?r) :control (?x - number)
          :precondition (and (not (laid ?r)) (>= ?x 0) (<= (+ ?x (length ?r)) 200)
            (forall (?o) (imply (laid ?o) (or (<= (+ ?x (length ?r)) (x ?o)) (>= ?x (+ (x ?o) (length ?o)))))))
          :effect (and (laid ?r) (assign (x ?r) ?x)))";
    let (objects, init) = (each(100, "o#"), each(100, "(= (x o#) -9) (= (length o#) 1.#)"));
    let problem = format!("(:objects {objects}) (:init {init}) (:goal (forall (?r) (laid ?r)))");
    assert_eq!(solve(&mut search(domain, &problem, Options::default()), 10), 100);
}

#[test]
fn trips_that_the_relaxed_plan_leaves_out_are_made() {
    let domain = "(:types room thing) (:constants store - room)
        (:predicates (at ?r - room) (in ?x - thing ?r - room) (held ?x - thing) (stored ?x - thing) (free))
        (:action go :parameters (?r ?to - room) :precondition (at ?r) :effect (and (not (at ?r)) (at ?to)))
        (:action pick :parameters (?x - thing ?r - room) :precondition (and (free) (at ?r) (in ?x ?r))
          :effect (and (not (free)) (not (in ?x ?r)) (held ?x)))
        (:action store :parameters (?x - thing) :precondition (and (held ?x) (at store))
          :effect (and (not (held ?x)) (free) (stored ?x)))";
    let (objects, init) = (each(700, "a# b#"), each(700, "(in a# hall) (in b# yard)"));
    let problem = format!(
        "(:objects hall yard - room {objects} - thing) (:init (at store) (free) {init}) (:goal (forall (?x - thing) (stored ?x)))"
    );
    assert_eq!(solve(&mut search(domain, &problem, Options::default()), 6000), 4 * 1400);
}

#[test]
fn a_risky_plan_is_proved_and_each_later_state_has_all_its_candidates() {
    let mut search = stowing(100, "(stowed ?x) (probabilistic 0.001 (broken))");
    for step in 0..200 {
        let answer = search.search(&Limits::unlimited().budget(5), &Default::default()).unwrap();
        let (task, left) = (Arc::clone(search.task()), 100 - step / 2);
        assert_eq!((answer.stop, answer.plan.len()), (Stop::Proved, 200 - step));
        assert!((answer.value - 0.999_f64.powi(left as i32)).abs() < 1e-9);
        assert_eq!(answer.candidates.len(), task.applicable(search.state()).len());
        search.observe_state(task.meant_successor(search.state(), answer.plan[0]).unwrap().unwrap());
    }
}

#[test]
fn a_branch_beside_the_plan_counts_for_nothing_until_it_is_explored() {
    let mut search = stowing(50, "(probabilistic 0.99 (stowed ?x) 0.01 (loose ?x))");
    let first = search.search(&Limits::unlimited().budget(2), &Default::default()).unwrap();
    assert!(first.plan_complete && first.lower >= 0.99_f64.powi(50) - 1e-9 && first.upper == 1.0);
    let later = search.search(&Limits::unlimited().budget(5000), &Default::default()).unwrap();
    assert!(later.lower > 0.999, "{}", later.lower);
}

#[test]
fn the_search_finds_a_safer_way_that_leaves_the_plan_far_along() {
    // No fact says that a try of the door is lost, so the relaxed plan takes it.
    let domain = "(:predicates (at ?p) (next ?p ?q) (door ?p ?q))
        (:action walk :parameters (?p ?q) :precondition (and (at ?p) (next ?p ?q)) :effect (and (not (at ?p)) (at ?q)))
        (:action force :parameters (?p ?q) :precondition (and (at ?p) (door ?p ?q))
          :effect (and (not (at ?p)) (probabilistic 0.5 (at ?q))))";
    let hall: String = (0..100).map(|it| format!("(next o{it} o{})", it + 1)).collect();
    let problem =
        format!("(:objects {}) (:init (at o0) {hall} (door o80 o100)) (:goal (at o100))", each(101, "o#"));
    for width in [Width::Auto, Width::Fixed(2)] {
        let answer =
            search(domain, &problem, Options::default().width(width)).plan(&Limits::default()).unwrap();
        assert_eq!((answer.stop, answer.value, answer.plan.len()), (Stop::Proved, 1.0, 100));
    }
}

/// Each of `things` must be wiped, which also does `effect`.
fn wiping(things: usize, effect: &str, other_skills: &str) -> SceneSearch {
    let domain = format!(
        "(:predicates (clean ?x) (ready) (broken)) (:functions (heat))
         (:action wipe :parameters (?x) :precondition (not (clean ?x)) :effect (and (clean ?x) {effect}))
         {other_skills}"
    );
    let goal = "(:goal (forall (?x) (clean ?x))) (:constraints (always (not (broken))))";
    let problem = format!("(:objects {}) (:init (= (heat) 0)) {goal}", each(things, "o#"));
    search(&domain, &problem, Options::default())
}

#[test]
fn a_plan_whose_own_steps_build_up_risk_is_not_taken() {
    let effect = "(increase (heat) 1) (when (>= (heat) 40) (probabilistic 0.05 (broken)))";
    let mut search = wiping(100, effect, "(:action cool :effect (assign (heat) 0))");
    let answer = search.search(&Limits::unlimited().budget(5000), &Default::default()).unwrap();
    assert_eq!(answer.lower, 1.0);
}

#[test]
fn a_chore_that_is_all_but_hopeless_still_gets_its_plan() {
    assert_eq!(solve(&mut wiping(300, "(probabilistic 0.05 (broken))", ""), 10), 300);
}

#[test]
fn two_steps_that_do_it_all_beat_thousands() {
    let hose = "(:action hose :effect (ready))
        (:action spray :precondition (ready) :effect (forall (?x) (clean ?x)))";
    let answer = wiping(2400, "", hose).plan(&Limits::given(Some(100), None)).unwrap();
    assert_eq!(answer.plan.len(), 2);
}

#[test]
fn a_step_that_grows_better_along_the_way_is_taken() {
    let domain =
        "(:functions (n)) (:action up :effect (increase (n) 1)) (:action double :effect (increase (n) (n)))";
    let mut search = search(domain, "(:init (= (n) 0)) (:goal (>= (n) 200000))", Options::default());
    assert_eq!(solve(&mut search, 100), 19);
}

#[test]
fn a_plan_past_the_horizon_or_the_memory_is_not_followed() {
    let far = Limits::unlimited().budget(40);
    for limits in [far.clone().horizon(5000), far.clone().memory(4 << 20)] {
        let answer = counting().search(&limits, &Default::default()).unwrap();
        assert!(!answer.plan_complete && answer.lower == 0.0);
    }
}
