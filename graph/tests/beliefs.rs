//! Confidences, sensing, the belief from scene to scene, and standard deviations.

use std::sync::Arc;

use serde_json::{Value, json};
use subgoal_engine::{Limits, Options, Stop};
use subgoal_graph::*;

const PARCELS: &str = "(define (domain parcels) (:predicates (glass ?x) (sent ?x) (near ?x ?y) (smashed))
  (:action throw :parameters (?x) :precondition (not (sent ?x)) :effect (and (sent ?x) (when (glass ?x) (smashed))))
  (:action hand :parameters (?x) :precondition (not (sent ?x)) :effect (and (sent ?x) (probabilistic 0.03 (smashed)))))";

const DRAWERS: &str = include_str!("../../fixtures/tasks/drawer-search.pddl");

fn search(skills: &str, scene: &Scene, cut: Option<f64>) -> Result<SceneSearch, SearchError> {
    let skills = Skills::from_pddl(skills, "skills").unwrap();
    SceneSearch::new(
        skills,
        scene,
        Arc::new(HeuristicScorer),
        Options::default(),
        &Loading::default().cut(cut),
    )
}

fn decide(search: &mut SceneSearch) -> Decision {
    search.plan(&Limits::unlimited().budget(2000)).unwrap()
}

fn scene(json: Value) -> Scene {
    Scene::from_json(&json.to_string(), "scene").unwrap()
}

fn parcels(nodes: Value) -> Scene {
    scene(json!({"graph": {"goal": "(forall (?x) (sent ?x))", "always": "(not (smashed))"}, "nodes": nodes}))
}

fn fact(text: &str) -> Fact {
    Fact::parse(text, "fact").unwrap()
}

#[test]
fn a_confidence_is_a_probability_however_it_is_written() {
    for node in [
        json!({"id": "a", "glass": 0.02}),
        json!({"id": "a", "states": {"glass": 0.02}}),
        json!({"id": "a", "states": [{"name": "glass", "confidence": 0.02}]}),
    ] {
        let scene = parcels(json!([node, {"id": "b", "glass": 0.25}]));
        let decision = decide(&mut search(PARCELS, &scene, None).unwrap());
        assert!((decision.value - 0.98 * 0.97).abs() < 1e-9 && decision.stop == Stop::Proved, "{decision:?}");
        let cut = decide(&mut search(PARCELS, &scene, Some(0.5)).unwrap());
        assert!(cut.value == 1.0 && !cut.certified && !cut.calibrated && cut.stop != Stop::Proved, "{cut:?}");
    }
}

#[test]
fn forty_doubts_are_proved_as_forty_risks_are() {
    let chances = Vec::from_iter((0..40).map(|it| f64::from(1 + it * it) / 2000.0));
    let nodes =
        chances.iter().enumerate().map(|(place, chance)| json!({"id": format!("p{place}"), "glass": chance}));
    let decision = decide(&mut search(PARCELS, &parcels(nodes.collect()), None).unwrap());
    let best: f64 = chances.iter().map(|chance| 1.0 - chance.min(0.03)).product();
    assert!((decision.value - best).abs() < 1e-6 && decision.stop == Stop::Proved, "{best} {decision:?}");
}

fn cabinet() -> Scene {
    scene(json!({
        "graph": {"goal": "(holding-key)", "always": "(not (broken))", "one_of": [{"(has-key a)": 0.5, "(has-key b)": 0.3, "(has-key c)": 0.2}]},
        "nodes": [{"id": "a", "type": "drawer"}, {"id": "b", "type": "drawer", "stuck": 0.5}, {"id": "c", "type": "drawer"}],
    }))
}

fn tell(search: &mut SceneSearch, did: &str, saw: Option<bool>, sight: Sight) -> Result<(), SearchError> {
    search.update(Some(&Tried { did: fact(did), saw }), sight, &"the request".into(), &Loading::default())
}

fn open(drawers: &[&str]) -> Sight {
    Sight::Facts(drawers.iter().map(|&it| Fact::new("open", [it])).collect(), Numbers::new())
}

fn chance(search: &SceneSearch, text: &str) -> f64 {
    (search.belief().unwrap().confidences()[&fact(text)] * 1e6).round() / 1e6
}

#[test]
fn readings_add_up_and_the_same_frame_again_is_no_evidence() {
    let mut search = search(DRAWERS, &cabinet(), None).unwrap();
    tell(&mut search, "(tug b)", Some(true), cabinet().into()).unwrap();
    search.update(None, cabinet().into(), &"the scene".into(), &Loading::default()).unwrap();
    assert_eq!(chance(&search, "(stuck b)"), 0.9);
    tell(&mut search, "(tug b)", Some(true), open(&[])).unwrap();
    tell(&mut search, "(pull a)", Some(false), open(&["a"])).unwrap();
    assert_eq!([chance(&search, "(stuck b)"), chance(&search, "(has-key b)")], [0.987805, 0.6]);
    assert_eq!(decide(&mut search).subgoal.as_deref(), Some("(pull c)"));

    search.observe_facts(Vec::new(), &"the request".into(), &Loading::default()).unwrap();
    assert_eq!([chance(&search, "(stuck b)"), chance(&search, "(has-key b)")], [0.5, 0.3]);
}

#[test]
fn a_reading_that_was_ruled_out_is_believed_and_reported() {
    let mut search = search(DRAWERS, &cabinet(), None).unwrap();
    tell(&mut search, "(pull a)", Some(true), open(&["a"])).unwrap();
    tell(&mut search, "(pull c)", Some(true), open(&["a", "c"])).unwrap();
    let decision = decide(&mut search);
    assert_eq!(decision.subgoal.as_deref(), Some("(take c)"));
    assert!(
        decision.warnings.iter().any(|it| it.message.contains("ruled out that (has-key c) is true")),
        "{decision:?}"
    );
}

#[test]
fn a_detector_that_sees_a_step_fail_overrules_the_skills() {
    let frame = |sent: f64| parcels(json!([{"id": "a", "sent": sent}]));
    for (sent, next) in [(0.97, None), (0.03, Some("(throw a)"))] {
        let mut search = search(PARCELS, &frame(0.02), None).unwrap();
        tell(&mut search, "(throw a)", None, frame(sent).into()).unwrap();
        assert_eq!(decide(&mut search).subgoal.as_deref(), next);
    }
}

#[test]
fn a_reading_that_is_missing_or_out_of_place_is_refused_and_changes_nothing() {
    let mut search = search(DRAWERS, &cabinet(), None).unwrap();
    for (did, saw, cause) in [
        ("(tug b)", None, "give what it `saw`"),
        ("(take a)", Some(true), "observes nothing"),
        ("(tug z)", Some(true), "no object `z`"),
    ] {
        let error = tell(&mut search, did, saw, open(&[])).unwrap_err().to_string();
        assert!(error.contains(cause) && chance(&search, "(stuck b)") == 0.5, "{error}");
    }
}

#[test]
fn a_belief_comes_back_whole_from_its_json() {
    let text = "(define (problem p) (:domain parcels) (:objects a b c) (:goal (sent a))
      (:init (or (glass a) (glass b)) (probabilistic 0.2 (near a b) 0.7 (and (near b c) (glass c)))))";
    let scene = Scene::from_pddl(text, "p").unwrap();
    let again = Scene::from_json(&json!(scene).to_string(), "json").unwrap();
    assert_eq!(scene.confidences().len(), 5);
    assert_eq!(json!(again)["graph"]["one_of"], json!(scene)["graph"]["one_of"]);
}

#[test]
fn doubts_that_cannot_be_or_are_too_many_are_refused() {
    let objects: String = (0..200).map(|it| format!(" o{it}")).collect();
    let glasses: String = (0..40).map(|it| format!("(glass o{it})")).collect();
    let pairs: String =
        (0..10_001).map(|it| format!("(unknown (near o{} o{}))", it / 200, it % 200)).collect();
    for (init, cause) in [
        ("(probabilistic 0.7 (glass o0) 0.4 (glass o1))", "sum to 1.1"),
        ("(oneof (glass o0) (glass o1)) (or (not (glass o0))) (or (not (glass o1)))", "no world"),
        ("(probabilistic 0.7 (glass o0)) (not (glass o0))", "(glass o0)"),
        (&format!("(or {glasses})"), "65536"),
        (&pairs, "10000"),
    ] {
        let text = format!(
            "(define (problem p) (:domain parcels) (:objects{objects}) (:init {init}) (:goal (sent o0)))"
        );
        let task =
            Scene::from_pddl(&text, "p").and_then(|it| Task::new(Skills::from_pddl(PARCELS, "d")?, &it));
        let error = task.unwrap_err().to_string();
        assert!(error.replace(',', "").contains(cause), "{error}");
    }
}

const SHELF: &str =
    "(define (domain shelf) (:predicates (shelved ?b) (wall ?b)) (:functions (x ?b) (width ?b) (length))
  (:action shelve :parameters (?b) :control (?x - number)
    :precondition (and (not (shelved ?b)) (>= ?x 0) (<= (+ ?x (width ?b)) (length))
      (forall (?o) (imply (shelved ?o) (or (>= ?x (+ (x ?o) (width ?o))) (<= (+ ?x (width ?b)) (x ?o))))))
    :effect (and (shelved ?b) (assign (x ?b) ?x))))";

/// Where a book of 0.03 goes beside one that ends at 0.1, and the answer.
fn shelved(length: f64, deviation: f64) -> (f64, Decision) {
    let scene = scene(json!({
        "graph": {"goal": "(shelved new)", "numbers": {"(length)": length}},
        "nodes": [{"id": "old", "shelved": true, "x": 0, "x_std": deviation, "width": 0.1}, {"id": "new", "x": 9, "width": 0.03}],
    }));
    let decision = decide(&mut search(SHELF, &scene, None).unwrap());
    (decision.control[0], decision)
}

#[test]
fn a_place_leaves_room_for_a_deviation_and_states_its_true_chance_where_it_cannot() {
    let (x, roomy) = shelved(0.3, 0.002);
    assert!(x > 0.108 && roomy.value > 0.999 && !roomy.certified && roomy.calibrated, "{roomy:?}");
    // One standard deviation is all the room that there is.
    let (x, tight) = shelved(0.132, 0.002);
    assert!((x - 0.102).abs() < 5e-5 && (tight.value - 0.8413).abs() < 0.01, "{tight:?}");
}

#[test]
fn with_no_deviation_a_place_touches_only_where_it_must() {
    let (x, roomy) = shelved(0.3, 0.0);
    assert!((0.101..0.269).contains(&x) && roomy.stop == Stop::Proved, "{roomy:?}");
    assert!((shelved(0.13, 0.0).0 - 0.1).abs() < 1e-9);
}

#[test]
fn a_deviation_counts_in_an_effect_the_goal_and_the_failure_set() {
    let skills = |effect| {
        format!(
            "(define (domain d) (:predicates (done) (torn)) (:functions (load ?x))
      (:action lift :parameters (?x) :precondition (not (done)) :effect (and (done) {effect})))"
        )
    };
    for (effect, goal, always) in [
        ("(when (> (load ?x) 12) (torn))", "(done)", "(not (torn))"),
        ("", "(and (done) (<= (load a) 12))", "(and)"),
        ("(increase (load ?x) 8)", "(done)", "(<= (load a) 20)"),
    ] {
        let scene = scene(
            json!({"graph": {"goal": goal, "always": always}, "nodes": [{"id": "a", "load": 10, "load_std": 2}]}),
        );
        let decision = decide(&mut search(&skills(effect), &scene, None).unwrap());
        assert!((decision.value - 0.8413).abs() < 0.01, "{effect} {decision:?}");
    }
}

#[test]
fn with_too_many_branches_to_explore_it_still_looks_before_it_leaps() {
    let skills = "(define (domain walls) (:predicates (at ?w) (next ?w ?v) (gap ?w ?g) (facing ?g) (beside ?g ?h))
      (:action turn :parameters (?g ?h) :precondition (and (facing ?g) (beside ?g ?h)) :effect (and (facing ?h) (not (facing ?g))))
      (:action feel :parameters (?w ?g) :precondition (and (at ?w) (facing ?g)) :observe (gap ?w ?g))
      (:action pass :parameters (?w ?v ?g) :precondition (and (at ?w) (next ?w ?v) (facing ?g) (gap ?w ?g))
        :effect (and (at ?v) (not (at ?w)))))";
    let each = |count: usize, text: &dyn Fn(usize) -> String| (0..count).map(text).collect::<String>();
    let problem = format!(
        "(define (problem p) (:domain walls) (:objects {} {}) (:init (at w0) (facing g0) {} {}) (:goal (at w8)))",
        each(9, &|wall| format!(" w{wall}")),
        each(12, &|gap| format!(" g{gap}")),
        each(12, &|gap| format!("(beside g{gap} g{})", (gap + 1) % 12)),
        each(8, &|wall| format!(
            "(next w{wall} w{}) (oneof {})",
            wall + 1,
            each(12, &|gap| format!("(gap w{wall} g{gap})"))
        )),
    );
    let mut search = search(skills, &Scene::from_pddl(&problem, "p").unwrap(), None).unwrap();
    let (mut wall, mut gap) = (0, 0);
    for _ in 0..400 {
        let Some(step) = search.plan(&Limits::unlimited().budget(300)).unwrap().answer.subgoal else { break };
        let is_gap = gap == (5 * wall + 3) % 12;
        assert!(step.skill() != "pass" || is_gap, "{step}");
        (wall, gap) =
            (wall + usize::from(step.skill() == "pass"), (gap + usize::from(step.skill() == "turn")) % 12);
        let sight = Sight::Facts(
            vec![fact(&format!("(at w{wall})")), fact(&format!("(facing g{gap})"))],
            Numbers::new(),
        );
        tell(&mut search, &step, (step.skill() == "feel").then_some(is_gap), sight).unwrap();
    }
    assert_eq!(wall, 8);
}

#[test]
fn a_hundred_likely_facts_give_the_plain_plan() {
    let skills = "(define (domain piles) (:predicates (on ?x ?y) (clear ?x) (held ?x) (free))
      (:action lift :parameters (?x ?y) :precondition (and (on ?x ?y) (clear ?x) (free))
        :effect (and (held ?x) (clear ?y) (not (free)) (not (on ?x ?y)) (not (clear ?x))))
      (:action put :parameters (?x ?y) :precondition (and (held ?x) (clear ?y))
        :effect (and (on ?x ?y) (clear ?x) (free) (not (held ?x)) (not (clear ?y)))))";
    let nodes =
        (0..50).map(|it| json!({"id": format!("b{it}"), "clear": 0.99})).chain([json!({"id": "floor"})]);
    let edges = (0..50).map(
        |it| json!({"source": format!("b{it}"), "target": "floor", "relation": "on", "confidence": 0.99}),
    );
    let graph = json!({"goal": "(and (on b1 b2) (on b2 b3) (on b7 b8))", "facts": ["(free)"]});
    let scene =
        scene(json!({"graph": graph, "nodes": Value::from_iter(nodes), "edges": Value::from_iter(edges)}));
    let decision = decide(&mut search(skills, &scene, None).unwrap());
    assert!((decision.value - 0.99_f64.powi(8)).abs() < 1e-9 && decision.plan.len() == 6, "{decision:?}");
}

#[test]
fn a_noisy_search_of_twenty_boxes_looks_until_it_is_sure_whatever_the_budget() {
    let skills = "(define (domain boxes) (:predicates (in ?b) (found) (upset))
      (:action shake :parameters (?b) :effect (probabilistic 0.005 (upset)) :observe (probabilistic 0.8 (in ?b)))
      (:action cut :parameters (?b) :precondition (in ?b) :effect (found)))";
    let names = Vec::from_iter((0..20).map(|it| format!("b{it}")));
    let prior =
        names.iter().zip(1..).map(|(name, rank)| (format!("(in {name})"), json!(f64::from(rank) / 210.0)));
    let graph = json!({"goal": "(found)", "always": "(not (upset))", "one_of": [Value::from_iter(prior)]});
    let scene =
        scene(json!({"graph": graph, "nodes": Value::from_iter(names.iter().map(|it| json!({"id": it})))}));
    for budget in [20, 200] {
        let mut search = search(skills, &scene, None).unwrap();
        let last = (0..100).find_map(|_| {
            let step = search.plan(&Limits::unlimited().budget(budget)).unwrap().answer.subgoal.unwrap();
            if step.skill() == "cut" {
                return Some(step);
            }
            assert_eq!(
                search.task().change(search.state(), search.task().applicable(search.state())[0]).unwrap(),
                Change::default()
            );
            tell(&mut search, &step, Some(step == "(shake b9)"), open(&[])).unwrap();
            None
        });
        assert!(last.is_some_and(|it| it == "(cut b9)") && chance(&search, "(in b9)") > 0.9, "{budget}");
    }
}

#[test]
fn jitter_in_a_one_of_keeps_what_was_sensed() {
    let jittered = |more: bool| {
        let mut all = json!(cabinet());
        all["graph"]["one_of"][0] = json!({"(has-key a)": 0.501, "(has-key b)": 0.299, "(has-key c)": 0.19});
        if more {
            all["nodes"].as_array_mut().unwrap().push(json!({"id": "d", "type": "drawer"}));
            all["graph"]["one_of"][0]["(has-key d)"] = json!(0.01);
        }
        all["nodes"][0]["open"] = json!(true);
        Sight::from(scene(all))
    };
    for more in [false, true] {
        let mut search = search(DRAWERS, &cabinet(), None).unwrap();
        tell(&mut search, "(pull a)", Some(false), jittered(more)).unwrap();
        assert!(
            chance(&search, "(has-key a)") == 0.0 && (chance(&search, "(has-key b)") - 0.6).abs() < 0.02,
            "{:?}",
            search.belief()
        );
    }
}

/// The answer for skills about `(x)`, which is 0 give or take 1, and the fact `(h)`.
fn unsure_of_x(skills: &str, init: &str, goal: &str) -> Result<Decision, SearchError> {
    let text = format!(
        "(define (domain d) (:predicates (h) (done)) (:functions (x) (x-std) (y)) {skills})
         (define (problem p) (:domain d) (:init (= (x) 0) (= (x-std) 1) (= (y) 0) {init}) (:goal {goal}))"
    );
    search(&text, &Scene::from_pddl(&text, "p").unwrap(), None).map(|mut search| decide(&mut search))
}

#[test]
fn a_deviation_is_counted_wherever_it_is_tested_or_else_refused() {
    let go = |precondition: &str| format!("(:action go :precondition {precondition} :effect (done))");
    for (skills, init, goal, chance) in [
        (go("(imply (h) (< (x) 1))"), "(probabilistic 0.5 (h))", "(done)", 0.9207),
        (go("(and (< (x-std) 2) (< (x) 1))"), "", "(done)", 0.8413),
        (go("(< (+ (x) (y)) 1)"), "(= (y-std) 1)", "(done)", 0.7602),
        (go("(and)"), "", "(< (x) 1)", 0.8413),
    ] {
        let decision = unsure_of_x(&skills, init, goal).unwrap();
        assert!((decision.value - chance).abs() < 0.005 && !decision.certified, "{skills} {decision:?}");
    }
    let by_luck = unsure_of_x("(:action go :effect (when (> (x) 0.5) (done)))", "", "(done)").unwrap();
    assert!(by_luck.upper > 0.3 && !by_luck.calibrated, "{by_luck:?}");
    for effect in ["(scale-up (x) 10)", "(increase (y) (x))", "(assign (x-std) 3)"] {
        let skills = format!("(:action alter :effect {effect}) {}", go("(< (+ (x) (y)) 1)"));
        assert!(
            unsure_of_x(&skills, "", "(done)").unwrap_err().to_string().contains("standard deviation"),
            "{effect}"
        );
    }
}

#[test]
fn a_number_that_no_condition_reads_is_still_evidence() {
    let skills = "(:action weigh :effect (when (h) (assign (y) 1)))
      (:action left :precondition (h) :effect (done)) (:action right :precondition (not (h)) :effect (done))";
    assert_eq!(unsure_of_x(skills, "(probabilistic 0.7 (h))", "(done)").unwrap().lower, 1.0);
}

#[test]
fn a_confidence_apart_from_its_fact_is_refused() {
    for node in [
        json!({"id": "a", "glass": false, "glass_confidence": 0.6}),
        json!({"id": "a", "states": ["glass"], "scores": [0.3]}),
    ] {
        let error = search(PARCELS, &parcels(json!([node])), None).err().unwrap().to_string();
        assert!(error.contains("under its predicate's own name"), "{error}");
    }
}
