//! Numbers and derived predicates: what they mean, and what is said of bad ones.

use std::sync::Arc;

use subgoal_engine::{Limits, Options, Status, Stop};
use subgoal_graph::*;

/// The domain's parts start on line 2, and the problem's on line 2 of its own file.
fn load(domain: &str, problem: &str) -> Result<Task, Error> {
    let domain = format!(
        "(define (domain d) (:predicates (won) (road ?a ?b) (at ?a)) (:functions (a) (b) (size ?x))\n{domain})"
    );
    let scene = Scene::from_pddl(&format!("(define (problem p) (:objects x y z)\n{problem})"), "problem")?;
    Task::new(Skills::from_pddl(&domain, "domain")?, &scene)
}

fn search(task: Task) -> SceneSearch {
    SceneSearch::of_task(Arc::new(task), Arc::new(HeuristicScorer), Options::default()).unwrap()
}

fn solve(domain: &str, problem: &str) -> (f64, Vec<Call>) {
    let answer =
        search(load(domain, problem).unwrap()).plan(&Limits::unlimited().budget(20_000)).unwrap().answer;
    assert_eq!(answer.stop, Stop::Proved, "{answer:?}");
    (answer.value, answer.plan)
}

fn fact(text: &str) -> Fact {
    Fact::parse(text, "a fact").unwrap()
}

#[test]
fn a_battery_bounds_the_tries_and_may_be_in_the_failure_set() {
    let skill =
        "(:action try :precondition (>= (a) 2) :effect (and (decrease (a) 2) (probabilistic 0.5 (won))))";
    assert_eq!(solve(skill, "(:init (= (a) 7)) (:goal (won))").0, 0.875);
    assert_eq!(solve(skill, "(:init (= (a) 7)) (:goal (won)) (:constraints (always (> (a) 1)))").0, 0.75);
    assert_eq!(solve(skill, "(:init (= (a) 7)) (:goal (and (won) (= (a) 3)))").0, 0.75);
}

#[test]
fn effects_read_the_numbers_from_before_the_subgoal() {
    let swap = "(:action swap :effect (and (assign (a) (b)) (assign (b) (a)) (when (< (a) (b)) (won))))";
    assert_eq!(
        solve(swap, "(:init (= (a) 1) (= (b) 2)) (:goal (and (won) (= (a) 2) (= (b) 1)))").1,
        ["(swap)"]
    );
    let sum = "(:action sum :precondition (= (a) 0) :effect (forall (?x) (increase (a) (size ?x))))";
    let sizes = "(:init (= (a) 0) (= (size x) 1) (= (size y) 2) (= (size z) 4)) (:goal (= (a) 7))";
    assert_eq!(solve(sum, sizes).0, 1.0);
}

#[test]
fn a_number_that_nothing_reads_stays_out_of_the_state() {
    let skill = "(:action try :effect (and (increase (b) (a)) (increase (a) 1) (probabilistic 0.5 (won))))";
    let start = "(:init (= (a) 0) (= (b) 0))";
    assert!(!load(skill, &format!("{start} (:goal (won))")).unwrap().has_numbers());
    assert_eq!(solve(skill, &format!("{start} (:goal (won))")).0, 1.0);
    let task = load(skill, &format!("{start} (:goal (> (b) 2))")).unwrap();
    assert_eq!(task.numbers(task.start()).len(), 2, "`a` is read through `b`");
}

#[test]
fn an_undefined_number_or_a_division_by_zero_makes_a_subgoal_inapplicable() {
    let cases = [
        (":precondition (> (size y) 0) :effect (won)", "(size y) has no value"),
        (":precondition (not (> (size y) 0)) :effect (won)", "(size y) has no value"),
        (":effect (and (won) (when (> (size y) 0) (at x)))", "(size y) has no value"),
        (":effect (and (won) (increase (a) (size y)))", "(size y) has no value"),
        (":effect (and (won) (increase (b) (size y)))", "(size y) has no value"),
        (":effect (and (won) (increase (total-cost) (size y)))", "(size y) has no value"),
        (":effect (and (won) (assign (a) (/ 1 (size x))))", "a division by zero: (size x) is 0"),
        (":effect (and (won) (probabilistic 0.1 (scale-down (a) (a))))", "a division by zero: (a) is 0"),
    ];
    for (skill, cause) in cases {
        let task = load(
            &format!("(:action go\n{skill})"),
            "(:init (= (a) 0) (= (size x) 0)) (:goal (and (won) (< (a) 9)))",
        )
        .unwrap();
        assert!(task.applicable(task.start()).is_empty(), "{skill}");
        let warnings = Summary::of(&task).warnings;
        assert!(
            warnings.iter().any(|it| it.to_string().starts_with(&format!("domain:3: {cause}"))),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_number_may_get_its_first_value_from_a_skill() {
    let skills =
        "(:action use :precondition (< (/ 1 (a)) 5) :effect (won)) (:action set :effect (assign (a) 0))
                  (:action raise :precondition (< (a) 1) :effect (increase (a) 1))";
    assert_eq!(solve(skills, "(:goal (won))").1, ["(set)", "(raise)", "(use)"]);
    let task = load(skills, "(:goal (won))").unwrap();
    assert!(task.warnings().is_empty());
    assert!(
        Summary::of(&task).warnings[0].to_string().starts_with("domain:2: (a) has no value at the start")
    );
}

#[test]
fn an_overflow_is_a_failure() {
    let task =
        load("(:action grow :effect (scale-up (a) (a)))", "(:init (= (a) 1e200)) (:goal (> (a) 1e300))")
            .unwrap();
    let after = task.successors(task.start(), task.applicable(task.start())[0]).unwrap();
    assert_eq!(subgoal_engine::Domain::status(&task, &after[0].0), Status::Failed);
}

#[test]
fn the_heuristic_knows_how_far_a_comparison_is_and_what_a_plan_consumes() {
    let skills = "(:action fill :effect (increase (a) 1)) (:action spill :effect (decrease (a) 1))
                  (:action pour :precondition (>= (a) 3) :effect (and (decrease (a) 3) (increase (b) 1)))";
    let mut search = search(load(skills, "(:init (= (a) 0) (= (b) 0)) (:goal (>= (b) 50))").unwrap());
    let answer = search.plan(&Limits::unlimited().budget(4000)).unwrap().answer;
    assert!(
        answer.plan_complete && answer.plan.len() < 220,
        "{} steps, {:?}",
        answer.plan.len(),
        answer.stats
    );
}

#[test]
fn rules_may_be_recursive_and_negated() {
    let domain = "(:derived (linked ?a ?b) (or (road ?a ?b) (exists (?c) (and (road ?a ?c) (linked ?c ?b)))))
                  (:derived (cut-off ?a) (not (linked x ?a)))
                  (:action close :parameters (?a ?b) :precondition (road ?a ?b) :effect (not (road ?a ?b)))";
    let roads = "(:init (road x y) (road y z) (road z y))";
    assert_eq!(solve(domain, &format!("{roads} (:goal (and (cut-off z) (linked x y)))")).1, ["(close y z)"]);
    // A ring of facts that derive each other does not hold itself up.
    assert_eq!(solve(domain, &format!("{roads} (:goal (and (cut-off z) (linked z z)))")).1, ["(close x y)"]);
    assert_eq!(solve(domain, &format!("{roads} (:goal (and (cut-off y) (linked x z)))")).0, 0.0);

    let task = load(domain, "(:init (road x y)\n(linked y x)) (:goal (won))").unwrap();
    assert!(!task.derived_facts(task.start()).contains(&fact("(linked y x)")));
    assert!(
        task.warnings()
            .iter()
            .any(|it| it.to_string().starts_with("problem:3: the scene lists (linked y x)"))
    );
}

#[test]
fn a_scene_of_plain_boxes_gets_its_relations() {
    let skills = Skills::from_pddl(include_str!("../../fixtures/tasks/boxes.pddl"), "boxes.pddl").unwrap();
    let scene = Scene::from_json(include_str!("../../fixtures/tasks/boxes.json"), "boxes.json").unwrap();
    let task = Task::new(skills, &scene).unwrap();
    let derived = task.derived_facts(task.start());
    for holding in
        ["(on lid tin)", "(above lid table)", "(inside egg bowl)", "(left-of jar mug)", "(blocks jar tin)"]
    {
        assert!(derived.contains(&fact(holding)), "{holding}");
    }
    for other in
        ["(on lid table)", "(inside bowl egg)", "(left-of jar tin)", "(blocks tin jar)", "(on tin tray)"]
    {
        assert!(!derived.contains(&fact(other)), "{other}");
    }
    let mut search = search(task);
    assert!(search.plan(&Limits::unlimited().budget(5000)).unwrap().answer.plan_complete);
    let end = search.task().scene(search.predicted().last().unwrap());
    let tin = &end.objects().iter().find(|it| it.name == "tin").unwrap().attributes["box"];
    assert!(
        tin[0] >= 1.1
            && (tin[3] - tin[0] - 0.1).abs() < 1e-9
            && end.facts().any(|it| *it == fact("(on tin tray)"))
    );
}

#[test]
fn a_list_with_a_hole_is_warned_of_and_a_misspelt_number_is_refused() {
    let skills = Skills::from_pddl("(define (domain d) (:functions (battery)))", "domain").unwrap();
    let json = r#"{"graph": {"goal": "(and)", "numbers": {"(battery)": 1}}, "nodes": [{"id": "a", "box": [0, null]}]}"#;
    let load = |json: &str| Task::new(skills.clone(), &Scene::from_json(json, "scene").unwrap());
    assert!(
        load(json).unwrap().warnings()[0].message.contains("the `box` of `a` has an item that is no number")
    );
    let error = load(&json.replace("tt", "t")).unwrap_err().to_string();
    assert!(error.contains("unknown function `batery` (did you mean `battery`?)"), "{error}");
}

#[test]
fn numbers_that_differ_by_rounding_alone_are_equal() {
    let spend = |test: &str| {
        format!("(:action spend :precondition {test} :effect (and (decrease (a) 0.7) (increase (b) 1)))")
    };
    let problem = |steps| format!("(:init (= (a) 2.1) (= (b) 0)) (:goal (= (b) {steps}))");
    for test in ["(>= (a) 0.7)", "(> (a) 0)", "(not (= (a) 0))"] {
        assert_eq!([3, 4].map(|steps| solve(&spend(test), &problem(steps)).0), [1.0, 0.0], "{test}");
    }
}

#[test]
fn a_missing_number_never_makes_a_scene_safe() {
    let go = "(:action go :parameters (?x) :effect (at ?x))";
    let problem = |goal: &str, always: &str| {
        format!("(:init (= (size x) 1)) (:goal {goal}) (:constraints (always {always}))")
    };
    let small = "(forall (?x) (not (and (at ?x) (> (size ?x) 5))))";
    assert_eq!(["(at x)", "(at y)"].map(|goal| solve(go, &problem(goal, small)).0), [1.0, 0.0]);
    for (goal, always, cause) in [
        ("(at x)", "(not (> (size y) 5))", "the failure set"),
        ("(and (at y) (not (> (size y) 5)))", "(and)", "the goal"),
    ] {
        let error = load(go, &problem(goal, always)).unwrap_err().to_string();
        assert!(error.ends_with(&format!("(size y) has no value, and {cause} depends on it")), "{error}");
    }
}

#[test]
fn two_updates_of_one_number_may_meet_only_if_both_add() {
    let count = |effect: &str| {
        let skill = format!("(:action a :parameters (?x ?y) :effect (and (at ?x) {effect}))");
        let task = load(
            &skill,
            "(:init (at x) (= (size x) 1) (= (size y) 1) (= (size z) 1)) (:goal (> (size x) 9))",
        )
        .unwrap();
        task.applicable(task.start()).len()
    };
    assert_eq!(count("(decrease (size ?x) 1) (increase (size ?y) 3)"), 9);
    assert_eq!(count("(assign (size ?x) 0) (increase (size ?y) 3)"), 6);
    assert_eq!(count("(when (at ?x) (assign (size ?x) 0)) (increase (size ?y) 3)"), 8);
    assert_eq!(count("(probabilistic 0.5 (assign (size ?x) 0) 0.5 (increase (size ?y) 3))"), 9);
}

#[test]
fn observed_numbers_move_the_search_and_a_missing_one_is_named() {
    let skill =
        "(:action try :precondition (>= (a) (b)) :effect (and (decrease (a) 2) (probabilistic 0.5 (won))))";
    let mut search = search(load(skill, "(:init (= (a) 7) (= (b) 2)) (:goal (won))").unwrap());
    let mut observe = |numbers: &[(&str, f64)]| {
        let numbers: Numbers = numbers.iter().map(|&(term, value)| (fact(term), value)).collect();
        search.observe_facts_and_numbers(Vec::new(), &numbers, &"request".into(), &Loading::default())?;
        search.plan(&Limits::default()).map(|decision| decision.answer.value)
    };
    assert_eq!(observe(&[("(a)", 2.5)]).unwrap(), 0.5);
    assert_eq!(observe(&[("(a)", 2.5), ("(b)", 0.5)]).unwrap(), 0.75);
    for (numbers, cause) in [
        (&[][..], "request:1: `numbers` lacks (a)"),
        (&[("(a)", f64::NAN)], "request:1: (a) is NaN"),
        (&[("(a)", 1.0), ("(sise x)", 1.0)], "request:1: unknown function `sise` (did you mean `size`?)"),
        (&[("(a)", 1.0), ("(size w)", 1.0)], "request:1: unknown object `w`"),
    ] {
        let error = observe(numbers).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}

#[test]
fn bad_input_names_its_line() {
    let controls: String = (0..17).map(|number| format!(" ?c{number}")).collect();
    let cases = [
        (
            "(:derived (p) (q))\n(:derived (q) (not (p)))",
            "domain:3: a cycle through negation: the rule for `q` negates `p`",
        ),
        ("(:derived (p) (won))\n(:action go :effect (p))", "domain:3: "),
        (
            "(:action go :parameters (?x)\n:precondition (> ?x 1))",
            "domain:3: `?x` is an object, but a number belongs here",
        ),
        ("(:action go\n:precondition (> (size) 1))", "domain:3: `size` takes 1 argument, not 0"),
        ("(:action go\n:precondition (> (/ (a)) 1))", "domain:3: expected an operation on two numbers"),
        ("(:action go\n:control (?x - cup))", "domain:3: a control is a `number`"),
        (&format!("(:action go\n:control ({controls}))"), "domain:3: past the limit of 16 controls"),
    ];
    for (domain, message) in cases {
        let error = load(domain, "(:goal (won))").unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn too_many_numbers_are_refused() {
    let objects: String = (0..320).map(|number| format!(" o{number}")).collect();
    let text = format!(
        "(define (domain d) (:functions (gap ?a ?b)) (:action go :effect (forall (?a ?b) (assign (gap ?a ?b) 1))))
         (define (problem p) (:objects {objects}) (:goal (> (gap o0 o1) 0)))"
    );
    let error =
        Task::new(Skills::from_pddl(&text, "task").unwrap(), &Scene::from_pddl(&text, "task").unwrap());
    assert_eq!(error.unwrap_err().to_string(), "task:1: past the limit of 100000 numbers in a state");
}
