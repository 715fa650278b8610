//! What a decision says of its risks, and of having no plan.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Limits, Options, Status};
use subgoal_graph::*;

fn search(domain: &str, problem: &str) -> SceneSearch {
    let skills = Skills::from_pddl(&format!("(define (domain d) {domain})"), "d.pddl").unwrap();
    let scene = Scene::from_pddl(&format!("(define (problem p) {problem})"), "p.pddl").unwrap();
    SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())
        .unwrap()
}

fn decide(domain: &str, problem: &str) -> Decision {
    search(domain, problem).plan(&Limits::unlimited().budget(5000)).unwrap()
}

fn cause(domain: &str, problem: &str) -> String {
    decide(domain, problem).cause.unwrap().words
}

fn failures(step: &StepRisk) -> Vec<String> {
    step.failures.iter().map(|it| format!("{:.2} {}", it.probability, it.cause)).collect()
}

const HOUSE: &str = "(:types room thing)
  (:predicates (at ?r - room) (door ?a ?b - room) (locked ?r - room) (in ?t - thing ?r - room) (has ?t - thing)
               (opens ?t - thing ?r - room) (light ?t - thing) (wet ?t - thing) (ready))
  (:functions (battery))
  (:derived (ready) (exists (?t - thing) (and (has ?t) (not (wet ?t)))))
  (:action go :parameters (?a ?b - room) :precondition (and (at ?a) (door ?a ?b) (not (locked ?b)) (>= (battery) 2))
    :effect (and (not (at ?a)) (at ?b) (decrease (battery) 2)))
  (:action unlock :parameters (?r - room ?t - thing) :precondition (and (has ?t) (opens ?t ?r)) :effect (not (locked ?r)))
  (:action pick :parameters (?t - thing ?r - room) :precondition (and (at ?r) (in ?t ?r) (light ?t))
    :effect (and (has ?t) (not (in ?t ?r))))
  (:action drop :parameters (?t - thing ?r - room) :precondition (and (at ?r) (has ?t)) :effect (and (in ?t ?r) (not (has ?t))))
  (:action soak :parameters (?t - thing) :precondition (has ?t) :effect (wet ?t))";

fn house(facts: &str, battery: u32, rest: &str) -> String {
    format!(
        "(:objects hall study vault shed - room key vase - thing)
         (:init (at hall) (door hall study) (door study hall) (door study vault) (door vault study) (opens key vault)
                (in key hall) (in vase vault) (= (battery) {battery}) {facts}) {rest}"
    )
}

#[test]
fn with_no_plan_it_names_the_part_of_the_goal_and_the_condition_that_blocks_it() {
    let cases = [
        (
            house("(locked vault) (light vase)", 50, "(:goal (and (at study) (has vase)))"),
            "(has vase) is out of reach: (pick vase vault) needs (at vault), (go study vault) needs (not (locked vault)), \
             (unlock vault key) needs (has key), (pick key hall) needs (light key), but that is false, and no skill changes it",
        ),
        (
            house("(light key)", 1, "(:goal (at study))"),
            "(at study) is out of reach: (go hall study) needs (>= (battery) 2), but (battery) is 1, and nothing within reach \
             changes that enough",
        ),
        (
            house("", 3, "(:goal (at vault))"),
            "on the most direct way, after (go hall study), (at vault) is out of reach: (go study vault) needs (>= (battery) 2), \
             but (battery) is 1, and nothing within reach changes that enough",
        ),
        (
            house("(wet key)", 50, "(:goal (forall (?t - thing) (not (wet ?t))))"),
            "(not (wet key)) is out of reach: no skill brings that about",
        ),
        (
            house("", 50, "(:goal (at shed))"),
            "(at shed) is out of reach: (go hall shed) needs (door hall shed), but that is false, and no skill changes it",
        ),
        (
            house("", 50, "(:goal (ready))"),
            "(ready) is out of reach: (ready) needs (exists (?other - thing) (and (has ?other) (not (wet ?other)))), (pick key hall) needs \
             (light key), but that is false, and no skill changes it",
        ),
        (
            house(
                "(light key)",
                8,
                "(:goal (wet key)) (:constraints (always (not (and (has key) (at hall)))))",
            ),
            "on the most direct way, after (pick key hall), the rule (not (and (has key) (at hall))) is broken",
        ),
    ];
    for (problem, expected) in cases {
        let decision = decide(HOUSE, &problem);
        assert_eq!((decision.status, &*decision.cause.unwrap().words), (Status::DeadEnd, expected));
    }
    assert_eq!(decide(HOUSE, &house("", 1, "(:goal (at study))")).cause.unwrap().objects, ["study", "hall"]);
    assert_eq!(decide(HOUSE, &house("", 2, "(:goal (at study))")).cause, None);

    let mut late = search(HOUSE, &house("", 50, "(:goal (at vault))"));
    let words = late.plan(&Limits::default().horizon(1)).unwrap().cause.unwrap().words;
    assert_eq!(words, "no way reaches the goal within the horizon of 1");
}

#[test]
fn a_scene_that_has_failed_names_its_rule_and_numbers() {
    let rules = "(:goal (at vault)) (:constraints (always (and (> (battery) 5) (forall (?t - thing) (not (wet ?t))))))";
    assert_eq!(
        cause(HOUSE, &house("(wet vase)", 4, rules)),
        "the rule (> (battery) 5) is broken, as (battery) is 4; the rule (not (wet vase)) is broken"
    );
}

#[test]
fn where_no_control_fits_it_says_for_which_subgoal() {
    let domain = "(:predicates (set)) (:action put :control (?x - number)
        :precondition (and (>= ?x 0) (<= ?x 1) (or (< ?x -1) (> ?x 2))) :effect (set))";
    assert_eq!(cause(domain, "(:goal (set))"), "no control values were found for (put)");
}

#[test]
fn each_step_has_its_risk_and_each_way_to_lose_its_cause() {
    let domain = "(:predicates (held ?x) (shelved ?x) (broken ?x) (lost ?x) (near))
      (:action walk :effect (near))
      (:action shelve :parameters (?x) :precondition (and (near) (held ?x))
        :effect (probabilistic 0.35 (and (shelved ?x) (not (held ?x))) 0.1 (broken ?x) 0.05 (not (held ?x))))";
    let problem = "(:objects cup) (:init (held cup)) (:goal (shelved cup)) (:constraints (always (forall (?x) (not (broken ?x)))))";
    let decision = decide(domain, problem);
    assert_eq!(decision.steps[0].risk, 0.0);
    assert!((1.0 - decision.steps[1].risk - decision.value).abs() < 1e-9);
    assert_eq!(
        failures(&decision.steps[1]),
        ["0.20 the rule (not (broken cup)) is broken", "0.10 (shelved cup) is out of reach"]
    );
}

#[test]
fn a_belief_tells_a_false_precondition_from_a_broken_rule() {
    let domain = "(:predicates (free) (done) (torn) (burnt))
      (:action pull :precondition (free) :effect (probabilistic 0.5 (done) 0.5 (torn)))
      (:action fry :precondition (done) :effect (burnt))";
    let problem = "(:init (probabilistic 0.8 (free))) (:goal (done)) (:constraints (always (and (not (burnt)) (not (torn)))))";
    assert_eq!(
        failures(&decide(domain, problem).steps[0]),
        ["0.40 the rule (not (torn)) may be broken", "0.20 its precondition (free) is false"]
    );
}

#[test]
fn a_belief_names_only_what_may_well_go_wrong() {
    let domain = "(:predicates (a) (b) (c) (d) (k) (m) (x) (y) (done) (torn))
      (:action pull :precondition (and (a) (b) (c) (d)) :effect (and (done) (probabilistic 0.2 (k) 0.2 (m) 0.5 (torn))))";
    let problem = "(:init (probabilistic 0.999 (a)) (probabilistic 0.999 (b)) (probabilistic 0.999 (c)) (probabilistic 0.3 (d))
        (oneof (x) (y))) (:goal (done)) (:constraints (always (and (or (x) (y)) (not (and (k) (m))) (not (torn)))))";
    assert_eq!(
        failures(&decide(domain, problem).steps[0]),
        ["0.70 its precondition (d) is false", "0.15 the rule (not (torn)) may be broken"]
    );
}

#[test]
fn a_dead_end_that_only_the_search_has_found_is_a_risk() {
    let domain = "(:predicates (new) (bent) (done) (snapped))
      (:action try :precondition (new) :effect (and (not (new)) (probabilistic 0.8 (done) 0.2 (bent))))
      (:action force :precondition (bent) :effect (and (done) (snapped)))";
    let decision = decide(domain, "(:init (new)) (:goal (done)) (:constraints (always (not (snapped))))");
    assert_eq!(failures(&decision.steps[0]), ["0.20 no way to the goal is left"]);
}

#[test]
fn a_cause_has_the_scenes_own_spelling_and_digits() {
    let domain = "(define (domain d) (:predicates (up ?x)) (:functions (mass ?x))
      (:action lift :parameters (?x) :precondition (<= (mass ?x) 2) :effect (up ?x)))";
    let scene = r#"{"graph": {"goal": "(up Cup_A)"}, "nodes": [{"id": "Cup_A", "mass": 2.00000001}]}"#;
    let (skills, scene) = (Skills::from_pddl(domain, "d").unwrap(), Scene::from_json(scene, "s").unwrap());
    let warnings = Summary::of(&Task::new(skills, &scene).unwrap()).warnings;
    let expected = "(lift Cup_A) needs (<= (mass Cup_A) 2), but (mass Cup_A) is 2.00000001,";
    assert!(warnings[0].message.contains(expected), "{warnings:?}");
}

#[test]
fn the_chosen_subgoal_is_meant_to_do_what_its_plan_counts_on() {
    let domain = "(:predicates (up) (down) (there) (hurt))
      (:action jump :precondition (up) :effect (probabilistic 0.2 (there) 0.3 (and (down) (not (up))) 0.5 (hurt)))
      (:action climb :precondition (down) :effect (and (up) (not (down))))";
    let decision = decide(domain, "(:init (up)) (:goal (there)) (:constraints (always (not (hurt))))");
    assert_eq!((decision.plan.len(), decision.changes[0].add[0].to_string()), (1, "(there)".to_owned()));
    assert_eq!(decision.changes[0].remove, []);
}

#[test]
fn a_view_has_the_facts_that_nothing_reads_in_a_later_scene_too() {
    let domain = "(:predicates (a) (b) (c) (noted) (old) (stale))
      (:action first :precondition (a) :effect (and (not (a)) (b) (noted) (not (stale))))
      (:action second :precondition (b) :effect (and (c) (not (b)) (probabilistic 0.1 (old))))";
    let mut search = search(domain, "(:init (a)) (:goal (c))");
    let facts = ["(a)", "(old)", "(stale)"].map(|it| Fact::parse(it, "a fact").unwrap());
    search.observe_facts(facts.to_vec(), &"the facts".into(), &Loading::default()).unwrap();
    search.plan(&Limits::default()).unwrap();
    let names = |facts: Option<Vec<Fact>>| {
        facts.unwrap().iter().map(|it| &*it.predicate).collect::<Vec<_>>().join(" ")
    };
    let states = Vec::from_iter(search.view(3).graph.nodes.into_iter().map(|node| names(node.state)));
    assert_eq!(states, ["a old stale", "b noted old", "c noted old"]);
}

#[test]
fn a_candidate_removes_a_dropped_fact_that_may_still_hold_and_no_fact_that_is_known_not_to() {
    let domain = "(:predicates (done) (unread) (read) (other))
      (:action finish :effect (and (done) (not (unread)) (not (read))))
      (:action use :precondition (read) :effect (and (other) (done)))
      (:action make :effect (and (read) (unread)))";
    assert_eq!(decide(domain, "(:goal (done))").changes[0].remove, [Fact::new("unread", [])]);
}

/// In random tasks of facts, each fact that is said to be out of reach is so, by a search for that fact alone.
#[test]
fn what_is_said_to_be_out_of_reach_is() {
    let (mut said, mut chains) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut literals = |count: usize, negative: f64| {
            let literal = |_| match (rng.random_range(0..8), rng.random_bool(negative)) {
                (fact, true) => format!("(not (f{fact}))"),
                (fact, false) => format!("(f{fact})"),
            };
            (0..count).map(literal).collect::<String>()
        };
        let mut domain = format!("(:predicates {})", (0..8).map(|it| format!("(f{it})")).collect::<String>());
        for skill in 0..7 {
            domain += &format!(
                "(:action s{skill} :precondition (and {}) :effect (and {}))",
                literals(2, 0.2),
                literals(2, 0.3)
            );
        }
        let (start, goal) = (literals(2, 0.0), literals(2, 0.2));
        let problem = |goal: &str| format!("(:init {start}) (:goal (and {goal}))");
        let decision = decide(&domain, &problem(&goal));
        assert_eq!(decision.cause.is_some(), decision.status == Status::DeadEnd, "{seed}");
        let Some(words) = decision.cause.map(|it| it.words).filter(|it| it.starts_with('(')) else {
            continue;
        };
        let parts = words.split("; ").map(|part| part.split(" is out").next().unwrap());
        for literal in parts.chain(words.split(" needs ").skip(1).map(|rest| rest.split(',').next().unwrap()))
        {
            assert_eq!(decide(&domain, &problem(literal)).status, Status::DeadEnd, "{seed}: {words}");
        }
        (said, chains) = (said + 1, chains + usize::from(words.contains(" needs ")));
    }
    assert!(said > 100 && chains > 50, "{said} {chains}");
}
