//! Durative actions, one at a time: the start, then what must hold over all, then the end.

use std::sync::Arc;

use subgoal_engine::{Answer, Limits, Options, Status, Stop};
use subgoal_graph::*;

fn load(actions: &str, problem: &str) -> Result<SceneSearch, SearchError> {
    let text = format!(
        "(define (domain d) (:constants a b) (:predicates (p) (q) (won) (at ?x) (lit ?x)) (:functions (fuel ?x)) {actions})
         (define (problem p) (:domain d) {problem})"
    );
    let (skills, scene) = (Skills::from_pddl(&text, "task")?, Scene::from_pddl(&text, "task")?);
    SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())
}

fn plan(actions: &str, problem: &str) -> Answer<Call> {
    load(actions, problem).unwrap().plan(&Limits::unlimited().budget(2000)).unwrap().answer
}

fn action(condition: &str, effect: &str) -> String {
    format!(
        "(:durative-action go :parameters (?x ?y) :duration (= ?duration 3)
           :condition (and {condition}) :effect (and (at end (won)) {effect}))"
    )
}

/// The subgoals of `action` that are applicable after `init`, each with what holds after it.
fn steps(action: &str, init: &str, constraints: &str) -> Vec<String> {
    let search = load(action, &format!("(:init {init}) (:goal (won)) (:constraints {constraints})")).unwrap();
    let task = search.task();
    let step = |subgoal| {
        let after = task.scene(&task.successors(task.start(), subgoal).unwrap()[0].0);
        let mut words: Vec<_> =
            after.facts().filter(|it| it.predicate != "won").map(Fact::to_string).collect();
        words.extend(after.numbers().into_values().map(|number| number.to_string()));
        format!("{}:{}", task.call(subgoal).arguments.concat(), words.join(" "))
    };
    task.applicable(task.start()).into_iter().map(step).collect()
}

#[test]
fn later_conditions_see_what_the_start_has_done() {
    let leaves = "(at start (not (at ?x)))";
    assert_eq!(steps(&action("(over all (at ?y))", leaves), "(at a)", ""), ["ba:(at a)"]);
    assert_eq!(steps(&action("(at start (at ?y))", leaves), "(at a)", ""), ["aa:", "ba:(at a)"]);
    assert_eq!(
        steps(&action("(at end (lit ?y))", "(at start (lit ?x))"), "", ""),
        ["aa:(lit a)", "bb:(lit b)"]
    );
    let all_dark = "(at start (forall (?x) (when (not (= ?x ?y)) (not (lit ?x)))))";
    assert_eq!(
        steps(&action("(over all (lit ?x))", all_dark), "(lit a) (lit b)", ""),
        ["aa:(lit a)", "bb:(lit b)"]
    );
}

#[test]
fn the_end_has_the_last_word() {
    let (same, init) = ("(at start (= ?x a))", "(at a)");
    assert_eq!(
        steps(&action(same, "(at start (lit ?x)) (at end (not (lit ?y)))"), "", ""),
        ["aa:", "ab:(lit a)"]
    );
    assert_eq!(
        steps(&action(same, "(at start (not (at ?x))) (at end (at ?y))"), init, ""),
        ["aa:(at a)", "ab:(at b)"]
    );
    let switched =
        "(at start (not (at ?x))) (at end (when (at ?y) (p))) (when (at start (at ?y)) (at end (q)))";
    assert_eq!(steps(&action(same, switched), init, ""), ["aa:(q)", "ab:"]);
}

#[test]
fn numbers_are_read_as_they_are_at_their_time() {
    let effect = "(at start (decrease (fuel ?x) (* 2 ?duration))) (at end (increase (fuel ?x) (fuel ?y)))";
    let go = action("(over all (>= (fuel ?y) 4))", effect);
    assert_eq!(steps(&go, "(= (fuel a) 10) (= (fuel b) 7)", ""), ["aa:8 7", "ab:11 7", "ba:10 11"]);
}

#[test]
fn the_failure_set_holds_while_an_action_runs() {
    let go = action("(at start (= ?x ?y))", "(at start (lit ?x)) (at end (not (lit ?x)))");
    assert_eq!(steps(&go, "(at a)", "(always (forall (?x) (not (and (at ?x) (lit ?x)))))"), ["bb:(at a)"]);
}

#[test]
fn the_duration_is_the_cost() {
    let actions =
        "(:durative-action slow :duration (and (>= ?duration 9) (<= ?duration 20)) :effect (at end (won)))
      (:durative-action first :duration (= ?duration (fuel a)) :effect (at end (p)))
      (:durative-action second :duration (= ?duration 4) :condition (at start (p)) :effect (at end (won)))";
    let answer = plan(actions, "(:init (= (fuel a) 2.5)) (:goal (won)) (:metric minimize (total-time))");
    assert_eq!((answer.stop, answer.plan.len(), answer.cost), (Stop::Proved, 2, Some(6.5)));
    assert_eq!(plan(actions, "(:init (= (fuel a) 6)) (:goal (won))").cost, Some(9.0));
}

#[test]
fn a_task_that_needs_overlap_is_not_called_hopeless() {
    let actions =
        "(:durative-action hold :duration (= ?duration 5) :effect (and (at start (p)) (at end (not (p)))))
      (:durative-action pass :duration (= ?duration 1) :condition (over all (p)) :effect (at end (won)))";
    let answer = plan(actions, "(:init) (:goal (won))");
    assert_eq!(
        (answer.stop, answer.status, answer.lower, answer.upper),
        (Stop::Exhausted, Status::Open, 0.0, 1.0)
    );
    assert!(load(actions, "(:init) (:goal (won))").unwrap().warnings()[0].message.contains("one at a time"));
}

#[test]
fn what_cannot_be_read_rightly_is_refused_by_name() {
    let derived = "(:derived (q) (or (p) (q)))".to_owned();
    for (actions, cause) in [
        (action("", "(increase (fuel ?x) (* #t 2))"), "continuous effects"),
        (action("", "(at start (probabilistic 0.5 (p)))"), "chance at the start"),
        (action("", "(at start (p)) (at end (probabilistic 0.5 (not (p))))"), "deleted by chance"),
        (derived + &action("(over all (q))", "(at start (p))"), "a derived fact"),
        (action("", "").replace(":duration (= ?duration 3)", ""), "no `:duration`"),
    ] {
        let error = load(&actions, "(:init) (:goal (won))").err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn chance_at_the_end_is_read() {
    let go = action("(at start (not (p)))", "(at start (p)) (at end (probabilistic 0.25 (q)))");
    assert_eq!(plan(&go, "(:init) (:goal (won)) (:constraints (always (not (q))))").lower, 0.75);
}

#[test]
fn an_action_whose_duration_is_undefined_or_negative_is_inapplicable() {
    let go = action("(at start (= ?x ?y))", "").replace("?duration 3", "?duration (fuel ?x)");
    assert_eq!(steps(&go, "(= (fuel b) 2)", ""), ["bb:2"]);
    assert_eq!(steps(&go, "(= (fuel a) -1) (= (fuel b) 2)", ""), ["bb:-1 2"]);
}

#[test]
fn a_derived_fact_is_read_as_the_start_leaves_it() {
    let rules = "(:derived (lit ?x) (at ?x)) (:derived (q) (exists (?x) (lit ?x)))".to_owned();
    let go = rules + &action("(at start (= ?x ?y)) (over all (not (q)))", "(at start (not (at ?x)))");
    assert_eq!(steps(&go, "(at b)", ""), ["bb:"]);
    assert!(steps(&go, "(at a) (at b)", "").is_empty());
}

#[test]
fn a_range_gives_the_least_duration_that_meets_every_bound() {
    let lasts = |bounds: &str, effect: &str| {
        let action =
            format!("(:durative-action go :duration (and {bounds}) :effect (and (at end (won)) {effect}))");
        let mut search = load(&action, "(:init (= (fuel a) 2) (= (fuel b) 8)) (:goal (won))").unwrap();
        search.plan(&Limits::unlimited().budget(50)).unwrap().durations
    };
    assert_eq!(lasts("(>= ?duration 5) (>= ?duration (fuel a))", ""), [5.0]);
    assert_eq!(lasts("(>= ?duration 5) (>= ?duration (fuel b)) (>= ?duration 8)", ""), [8.0]);
    assert_eq!(lasts("(>= ?duration 0) (<= ?duration 5)", ""), [0.01]);
    let drains = "(at start (decrease (fuel b) 4))";
    assert_eq!(lasts("(= ?duration 5) (at start (<= ?duration (fuel b)))", drains), [5.0]);
    assert!(lasts("(= ?duration 5) (at end (<= ?duration (fuel b)))", drains).is_empty());
}

#[test]
fn a_duration_that_the_action_reads_is_chosen() {
    let steep = "(:durative-action steep :duration (and (>= ?duration 1) (<= ?duration 9))
        :condition (at start (not (p))) :effect (and (at start (p)) (at end (increase (fuel a) ?duration))))";
    let mut search = load(steep, "(:init (= (fuel a) 0)) (:goal (= (fuel a) 3.5))").unwrap();
    let file = search.plan(&Limits::unlimited().budget(200)).unwrap().plan_file().unwrap();
    assert!(file.ends_with("\n0.000: (steep)  [3.5]\n"), "{file}");
}
