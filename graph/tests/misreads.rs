//! Input that could be taken for a safer scene than it is gives the right value or an error.

use std::sync::Arc;

use subgoal_engine::{Answer, Limits, Options, Status};
use subgoal_graph::*;

/// A fragile thing breaks one time in five when it is tossed.
const SKILLS: &str = "(define (domain d) (:types thing bin)
  (:predicates (fragile ?t - thing) (top-heavy ?t - thing) (in ?t - thing ?b - bin) (broken))
  (:action toss :parameters (?t - thing ?b - bin)
    :effect (and (in ?t ?b) (not (top-heavy ?t)) (when (or (fragile ?t) (top-heavy ?t)) (probabilistic 0.2 (broken))))))";

const HEADER: &str = r#""graph": {"goal": "(in cup tub)", "always": "(not (broken))"}"#;

fn scene(header: &str, cup: &str, edges: &str) -> Result<Scene, Error> {
    let nodes = format!(r#"[{{"id": "tub", "type": "bin"}}, {{"id": "cup", "type": "thing", {cup}}}]"#);
    Scene::from_json(&format!(r#"{{{header}, "nodes": {nodes}, "edges": [{edges}]}}"#), "scene")
}

fn open(skills: &str, scene: &Scene) -> Result<SceneSearch, SearchError> {
    let skills = Skills::from_pddl(skills, "skills")?;
    SceneSearch::new(skills, scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())
}

fn load(header: &str, cup: &str, edges: &str) -> Result<SceneSearch, SearchError> {
    open(SKILLS, &scene(header, cup, edges)?)
}

fn plan(search: &mut SceneSearch) -> Answer<Call> {
    search.plan(&Limits::default()).unwrap().answer
}

fn warnings(search: &SceneSearch) -> String {
    search.warnings().iter().map(Warning::to_string).collect()
}

#[test]
fn a_flag_is_read_however_it_is_written() {
    let set = [
        r#""fragile": 1"#,
        r#""Fragile": 1.0"#,
        r#""fragile": "yes""#,
        r#""fragile": [true]"#,
        r#""fragile": "1""#,
        r#""states": ["DUSTY", "FRAGILE"]"#,
        r#""state": "dusty, fragile""#,
        r#""attributes": {"fragile": true}"#,
        r#""top_heavy": true"#,
        r#""isFragile": 1"#,
        r#""facts": ["(fragile cup)"]"#,
        r#""states": [{"name": "fragile"}]"#,
        r#""states": ["TOP_HEAVY"]"#,
    ];
    let unset = [
        r#""fragile": 0"#,
        r#""fragile": 0.0"#,
        r#""fragile": "no""#,
        r#""fragile": [false]"#,
        r#""states": []"#,
        r#""in": null"#,
        r#""label": "fragile looking""#,
        r#""states": [{"name": "fragile", "value": false}]"#,
    ];
    for (flags, value) in [(&set[..], 0.8), (&unset, 1.0)] {
        for flag in flags {
            let given = scene(HEADER, flag, "").unwrap();
            let stored = Scene::from_json(&serde_json::to_string(&given).unwrap(), "stored").unwrap();
            for mut search in [given, stored].map(|scene| open(SKILLS, &scene).unwrap()) {
                assert_eq!((plan(&mut search).lower, &*warnings(&search)), (value, ""), "{flag}");
            }
        }
    }
}

#[test]
fn a_flag_that_cannot_be_read_is_refused() {
    for flag in [
        r#""fragile": 2"#,
        r#""fragile": "very""#,
        r#""fragile": null"#,
        r#""fragile": [1, 0]"#,
        r#""in": 1"#,
        r#""was": ["fragile"]"#,
        r#""wanted": {"fragile": true}"#,
        r#""state": "not fragile""#,
        r#""states": [["fragile", 0.02]]"#,
    ] {
        let error = load(HEADER, flag, "").err().unwrap().to_string();
        assert!(
            error.starts_with("scene:1: ") && (error.contains("fragile") || error.contains("`in`")),
            "{error}"
        );
    }
}

#[test]
fn a_flag_does_not_outlast_the_fact() {
    for flag in [r#""top-heavy": 1"#, r#""states": ["top-heavy"]"#] {
        let mut search = load(HEADER, flag, "").unwrap();
        search.observe_facts(Vec::new(), &"facts".into(), &Loading::default()).unwrap();
        assert_eq!(plan(&mut search).lower, 1.0);

        let mut edited = scene(HEADER, flag, "").unwrap();
        edited.remove_fact(&Fact::new("top-heavy", ["cup"]));
        assert_eq!(plan(&mut open(SKILLS, &edited).unwrap()).lower, 1.0);
    }
}

#[test]
fn an_edge_has_the_probability_that_it_is_given() {
    for (doubt, chance) in [
        (r#""confidence": 0.45"#, 0.45),
        (r#""confidence_score": 0.1"#, 0.1),
        (r#""data": {"prob": 0.1}"#, 0.1),
        (r#""negated": true, "confidence": 0.75"#, 0.25),
        (r#""negated": true"#, 0.0),
        (r#""in": false"#, 0.0),
    ] {
        let edge = format!(r#"{{"source": "cup", "target": "tub", "relation": "in", {doubt}}}"#);
        let search = load(HEADER, r#""x": 1"#, &edge).unwrap();
        assert!((search.task().goal_chance(search.state()).unwrap() - chance).abs() < 1e-12, "{doubt}");
    }
}

#[test]
fn the_failure_set_is_never_dropped_in_silence() {
    let (cup, goal) = (r#""fragile": true"#, r#""goal": "(in cup tub)""#);
    for header in
        [format!(r#""graph": {{{goal}}}, "always": "(not (broken))""#), HEADER.replace("always", "Always")]
    {
        assert_eq!(plan(&mut load(&header, cup, "").unwrap()).upper, 0.8);
    }
    let error = load(&HEADER.replace("always", "allways"), cup, "").err().unwrap().to_string();
    assert!(error.contains("did you mean `always`"), "{error}");
    assert!(load(&format!(r#"{HEADER}, "always": "(and)""#), cup, "").is_err());
    assert!(load(&HEADER.replace("always", "never"), cup, "").is_err());

    let mut search = load(HEADER, cup, "").unwrap();
    for (more, value) in [("", 0.8), (r#", "always": "(and)""#, 1.0), ("", 1.0)] {
        let scene = scene(&format!(r#""graph": {{{goal}{more}}}"#), cup, "").unwrap();
        search.observe_scene(scene, &Loading::default()).unwrap();
        assert_eq!(plan(&mut search).lower, value);
    }
}

#[test]
fn nested_lists_and_masks_are_attributes() {
    let scene = scene(HEADER, r#""pose": [[1, 2], [3, 4]], "mask": [true, false]"#, "").unwrap();
    let attributes = &scene.objects()[1].attributes;
    assert_eq!(
        (&attributes["pose"][..], &attributes["mask"][..]),
        (&[1.0, 2.0, 3.0, 4.0][..], &[1.0, 0.0][..])
    );
}

#[test]
fn a_reversed_edge_is_refused_and_a_formula_of_the_wrong_types_gets_a_warning() {
    let reversed = load(HEADER, r#""x": 1"#, r#"{"source": "tub", "target": "cup", "relation": "in"}"#);
    assert_eq!(reversed.err().unwrap().to_string(), "scene:1: in (in tub cup), `tub` is no `thing`");
    let goal = load(&HEADER.replace("cup tub", "tub cup"), r#""x": 1"#, "").unwrap();
    assert!(warnings(&goal).contains("argument 1 of `in` is no `thing`"));
    let skill =
        open(&SKILLS.replace("(and (in ?t ?b)", "(and (in ?b ?t)"), &scene(HEADER, r#""x": 1"#, "").unwrap());
    assert!(warnings(&skill.unwrap()).starts_with("skills:3: argument 1"));
}

fn from_pddl(text: &str) -> Result<SceneSearch, SearchError> {
    open(text, &Scene::from_pddl(text, "task")?)
}

#[test]
fn commas_and_missing_spaces_separate_names() {
    let text = "(define (domain d) (:predicates (hangs?f?t) (seen ?f,?t))
        (:action look :parameters (?f, ?t) :precondition (hangs?f?t) :effect (seen ?f , ?t)))
      (define (problem p) (:domain d) (:objects a,b , c) (:init (hangs a, b)) (:goal (seen a,b)))";
    let mut search = from_pddl(text).unwrap();
    assert_eq!(search.task().object_count(), 3);
    assert_eq!(plan(&mut search).plan, ["(look a b)"]);
    let error = from_pddl(&text.replace("(:init", "(:init (= (x a) 0,5)")).err().unwrap().to_string();
    assert!(error.contains("`0,5` has a comma"), "{error}");
    assert!(from_pddl(&text.replace("(:init", "(:init (= (x a) (* 2 1,000,000))")).is_err());
}

#[test]
fn the_outcomes_of_oneof_are_equally_likely_and_a_warning_says_so() {
    let text = "(define (domain d) (:predicates (won) (lost))
        (:action go :precondition (not (lost)) :effect (oneof (won) (lost) (and) (won))))
      (define (problem p) (:domain d) (:init) (:goal (won)))";
    let mut search = from_pddl(text).unwrap();
    assert!(
        (plan(&mut search).lower - 2.0 / 3.0).abs() < 1e-9 && warnings(&search).contains("equally likely")
    );
    assert!(!plan(&mut search).calibrated);
}

#[test]
fn a_fact_in_a_branch_of_probability_0_can_be_reported_false() {
    let text = "(define (domain d) (:predicates (whole) (won)) (:action go :effect (and (won) (probabilistic 0 (not (whole))))))
      (define (problem p) (:domain d) (:init (whole)) (:goal (won)) (:constraints (always (whole))))";
    let mut search = from_pddl(text).unwrap();
    assert_eq!(plan(&mut search).lower, 1.0);
    search.observe_facts(Vec::new(), &"facts".into(), &Loading::default()).unwrap();
    assert_eq!(plan(&mut search).status, Status::Failed);
}

#[test]
fn a_nodes_id_and_type_are_read_in_any_case_and_are_never_attributes() {
    let read = |node: &str| {
        Scene::from_json(&format!(r#"{{"nodes": [{node}]}}"#), "scene").unwrap().objects().to_vec()
    };
    assert_eq!(read(r#"{"ID": "cup", "Type": "thing"}"#), [Object::new("cup", "thing")]);
    assert_eq!(
        read(r#"{"id": "cup", "type": "thing", "TYPE": [[1, 2]], "Id": 7}"#),
        [Object::new("cup", "thing")]
    );
}

#[test]
fn a_start_that_cannot_be_read_as_it_is_written_is_refused_at_its_line() {
    let task = |objects: &str, init: &str| {
        from_pddl(&format!(
            "(define (domain d) (:types jar) (:predicates (sealed ?j)) (:functions (bar ?j))
               (:action seal :parameters (?j - jar) :precondition (< (bar ?j) 2) :effect (sealed ?j)))
             (define (problem p) (:objects {objects}) (:init (= (bar jam) 1)
               {init}) (:goal (forall (?j - jar) (sealed ?j))))"
        ))
    };
    assert!(task("jam - jar", "(= (bar jam) 1.0) (= (colour jam) 3) (not (sealed jam))").is_ok());
    for (objects, init, cause) in [
        ("jam - jar", "(= (bar jam) 3)", "task:4: (bar jam) is given two values"),
        ("jam - jar", "(= (colour jam) (+ 1 2))", "task:4: `(= (colour jam) (+ 1 2))` must give"),
        ("jam - jar", "(= (sealed jam) 0)", "task:4: `sealed` is a predicate"),
        ("jam - jar", "(sealed jam) (not (sealed jam))", "task:4: (sealed jam) is given as both"),
        ("jam honey - jar", "(= (baar honey) 1)", "skills:2: (bar honey) has no value, and its object has"),
        ("jam- jar", "", "task:3: `jam-` ends in a hyphen"),
        ("jam jar", "", "task:3: `jar` is a type"),
        ("jam - jar", "(sealed jam", "task:4: a `(` is never closed before this `:goal`"),
    ] {
        let error = task(objects, init).err().unwrap().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}

#[test]
fn what_is_no_effect_or_no_number_is_refused_by_name() {
    for (part, cause) in [
        ("(:action a :effect (exists (?x) (p ?x)))", "`exists` is a condition"),
        ("(:functions (owner ?x) - object)", "object-valued functions"),
        ("(:action a :effect (increase (total-cost) (toll)))", "unknown function `toll`"),
        ("(:action a :precondition (< (total-time) 3) :effect (and))", "`total-time` can be read only"),
    ] {
        let text =
            format!("(define (domain d) (:predicates (p ?x)) {part}) (define (problem p) (:goal (and)))");
        let error = from_pddl(&text).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_answer_spells_objects_as_the_scene_does_and_carries_its_warnings() {
    let text = r#"{"graph": {"goal": "(in cup|1 TUB)"}, "nodes": [{"id": "Tub", "type": "bin"}, {"id": "Cup|1", "type": "thing", "shiny": true}]}"#;
    let mut search = open(SKILLS, &Scene::from_json(text, "scene").unwrap()).unwrap();
    let decision = search.plan(&Limits::default()).unwrap();
    let answer = serde_json::to_value(&decision).unwrap();
    assert_eq!(
        (&answer["plan"][0], &answer["candidates"][0]["add"][0]),
        (&"(toss Cup|1 Tub)".into(), &"(in Cup|1 Tub)".into())
    );
    assert!(answer["warnings"][0].as_str().unwrap().contains("`shiny`"));
    assert!(serde_json::to_string(search.task().start_scene()).unwrap().contains(r#""id":"Cup|1""#));

    search.observe_facts(decision.changes[0].add.clone(), &"facts".into(), &Loading::default()).unwrap();
    assert_eq!(plan(&mut search).status, Status::Goal);
}

#[test]
fn a_subgoal_that_changes_nothing_that_is_read_is_worth_one_try_and_then_the_best() {
    let text = "(define (domain d) (:predicates (won) (lost) (humming) (waving))
        (:action go :effect (probabilistic 0.5 (won) 0.5 (lost)))
        (:action hum :effect (humming)) (:action wave :effect (and (waving) (probabilistic 0.5 (lost)))))
      (define (problem p) (:goal (won)) (:constraints (always (not (lost)))))";
    let candidates = plan(&mut from_pddl(text).unwrap()).candidates;
    let worth: Vec<_> = candidates.iter().map(|it| (it.subgoal.skill(), it.value, it.upper)).collect();
    assert_eq!(worth, [("go", 0.5, 0.5), ("hum", 0.5, 0.5), ("wave", 0.25, 0.25)]);
}
