//! Files as people write them give the right value, or an error with the file, line and cause.

use subgoal_engine::{Answer, Limits, Options, Search, Stop};
use subgoal_graph::*;

fn load(domain: &str, problem: &str) -> Result<Task, Error> {
    let scene = match problem.contains('{') {
        true => Scene::from_json(problem, "scene.json")?,
        false => Scene::from_pddl(problem, "problem.pddl")?,
    };
    Task::new(Skills::from_pddl(domain, "domain.pddl")?, &scene)
}

fn solve(task: &Task) -> Answer<String> {
    let answer = Search::new(task, Options::default())
        .unwrap()
        .run(task.start(), &mut Heuristic::new(task), &Limits::default())
        .unwrap();
    assert_eq!(answer.stop, Stop::Proved);
    answer.map(|subgoal| task.name(subgoal))
}

/// A domain with one try: `effect` on line 3, under `precondition`.
fn once(precondition: &str, effect: &str) -> String {
    format!(
        "(define (domain d) (:types cup plate - dish tool) (:constants sink - tool)
           (:predicates (ready) (won) (lost) (wet ?x) (near ?x ?y)) (:action try :parameters (?d - dish)
           :precondition (and (ready) {precondition}) :effect (and (not (ready)) {effect})))"
    )
}

fn problem(rest: &str) -> String {
    format!(
        "(define (problem p) (:domain d) (:objects a b - cup c - plate h - tool)\n(:init (ready) (wet a) (near a b))\n{rest})"
    )
}

#[test]
fn effects_and_conditions_mean_what_ppddl_says() {
    let cases = [
        ("", "(probabilistic 2/5 (won) .1 won 0 (lost))", 0.5),
        ("", "(probabilistic 0.5 (probabilistic 0.5 (won)))", 0.25),
        ("", "(probabilistic 0.5 (won)) (probabilistic 0.5 (won))", 0.75),
        ("", "(won) (not (won))", 1.0),
        ("", "(won) (probabilistic 0.3 (lost))", 0.7),
        ("", "(forall (?x - dish) (probabilistic 0.5 (won)))", 0.875),
        ("", "(forall (?x - (either cup dish tool)) (probabilistic 0.5 (won)))", 0.96875),
        ("", "(forall (?x -cup) (when (wet ?x) (probabilistic 0.2 (won))))", 0.2),
        ("", "(wet ?d) (when (wet b) (won))", 0.0),
        ("", "(increase (total-cost) 2) (decrease reward 5) (won)", 1.0),
        ("(near ?d ?d)", "(won)", 0.0),
        ("(exists (?x) (near ?x ?d)) (not (wet ?d))", "(won)", 1.0),
        ("(forall (?x - cup) (imply (wet ?x) (= ?x ?d)))", "(when (wet ?d) (won))", 1.0),
        ("(not (or (wet ?d) (exists (?d - cup) (wet ?d))))", "(won)", 0.0),
        ("(not (= ?d sink)) ()", "() (won)", 1.0),
    ];
    for (precondition, effect, value) in cases {
        let task =
            load(&once(precondition, effect), &problem("(:goal won) (:constraints (always (not (lost))))"))
                .unwrap();
        assert!((solve(&task).value - value).abs() < 1e-9, "{precondition} {effect}");
    }
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    let goal = problem("(:goal (won))");
    let fine = once("", "(won)");
    let cases = [
        (once("", "(wonn)"), goal.clone(), "domain.pddl:3: unknown predicate `wonn` (did you mean `won`?)"),
        (once("(wet ?e)", ""), goal.clone(), "domain.pddl:3: unknown variable `?e`"),
        (once("(wet)", ""), goal.clone(), "domain.pddl:3: `wet` takes 1 argument, not 0"),
        (
            once("", "(probabilistic 0.7 (won) 0.6 (lost))"),
            goal.clone(),
            "domain.pddl:3: these probabilities sum to 1.3",
        ),
        (
            once("", "(probabilistic -0.1 (won))"),
            goal.clone(),
            "domain.pddl:3: the probability -0.1 is negative",
        ),
        (once("", "(probabilistic 1/0 (won))"), goal.clone(), "domain.pddl:3: expected a probability"),
        (once("", "(probabilistic nan (won))"), goal.clone(), "domain.pddl:3: expected a probability"),
        (once("", "(decrease (fuel) 1)"), goal.clone(), "domain.pddl:3: unknown function `fuel`"),
        (once("(> (fuel) 1)", ""), goal.clone(), "domain.pddl:3: unknown function `fuel`"),
        (fine.replace(":action", ":process"), goal.clone(), "domain.pddl:2: `:process` is not supported"),
        (
            fine.replace(":effect", ":efect"),
            goal.clone(),
            "domain.pddl:3: unknown part of an action `:efect` (did you mean `:effect`?)",
        ),
        (fine.replace(":effect", "07 :effect"), goal.clone(), "domain.pddl:3: expected `:parameters`"),
        (format!("{fine}\n)"), goal.clone(), "domain.pddl:4: this `)` closes nothing"),
        (once("", "(won"), goal.clone(), "domain.pddl:1: this `(` is never closed"),
        ("(".repeat(200_000), goal.clone(), "domain.pddl:1: past the limit of 128 nested brackets"),
        (fine.clone(), problem("(:goal (wet z))"), "problem.pddl:3: unknown object `z`"),
        (
            fine.clone(),
            problem("(:goal (wett a))"),
            "problem.pddl:3: unknown predicate `wett` (did you mean `wet`?)",
        ),
        (fine.clone(), problem(""), "problem.pddl:1: the scene has no goal"),
        (
            fine.clone(),
            goal.replace("- cup", "- cupp"),
            "problem.pddl:1: unknown type `cupp` (did you mean `cup`?)",
        ),
        (
            fine.clone(),
            goal.replace("(ready)", "(probabilistic 1.5 (ready))"),
            "problem.pddl:2: 1.5 is no probability",
        ),
        (
            fine.clone(),
            problem("(:goal (won)) (:constraints (sometime (won)))"),
            "problem.pddl:3: the constraint `sometime`",
        ),
        (
            fine.clone(),
            "{\"nodes\": [\n{\"id\": \"a\"},\n{\"id\": \"A\"}]}".into(),
            "scene.json:3: a second node is named `a`",
        ),
        (
            fine.clone(),
            "{\"nodes\": [\n{\"id\": \"red cup\"}]}".into(),
            "scene.json:2: \"red cup\" cannot be a name",
        ),
        (
            fine.clone(),
            "{\"nodes\": [],\n\"edges\": [\n{\"source\": 1, \"target\": 2}]}".into(),
            "scene.json:3: missing field `relation`",
        ),
        (
            fine.clone(),
            "{\"nodes\": [],\n\"graph\": {\"goal\": \"(wn)\"}}".into(),
            "scene.json:2: unknown predicate `wn`",
        ),
        (fine.clone(), "{\"nodes\": [],\n\n\"graph\": }".into(), "scene.json:3: "),
    ];
    for (domain, problem, message) in cases {
        let error = load(&domain, &problem).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn line_endings_case_and_a_byte_order_mark_change_nothing() {
    let text = include_str!("../../fixtures/tasks/tray.pddl");
    let clean = solve(&load(text, text).unwrap());
    assert!((clean.value - 0.92 * (0.9_f64 / 0.909).powi(2)).abs() < 1e-9);
    let variants = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.to_uppercase(),
        text.replace(' ', "\t"),
        format!("\u{feff}; café\n{text}"),
    ];
    for variant in variants {
        let answer = solve(&load(&variant, &variant).unwrap());
        assert_eq!((answer.value, &answer.plan), (clean.value, &clean.plan));
    }
}

#[test]
fn an_accent_is_the_same_whether_it_is_composed_or_not() {
    let domain = "(define (domain Caf\u{e9}) (:types th\u{e9}) (:predicates (pr\u{ea}t ?x) (bu ?x))
        (:action boire :parameters (?x - th\u{e9}) :precondition (pr\u{ea}t ?x) :effect (bu ?x)))";
    for (problem, step) in [
        (
            "(define (problem p) (:objects E\u{301} - the\u{301}) (:init (pre\u{302}t \u{c9})) (:goal (bu \u{e9})))",
            "(boire \u{e9})",
        ),
        (
            r#"{"graph": {"goal": "(bu \u00e9)"}, "nodes": [{"id": "E\u0301", "type": "the\u0301", "pre\u0302t": true}]}"#,
            "(boire E\u{301})",
        ),
    ] {
        let task = load(domain, problem).unwrap();
        assert_eq!(solve(&task).plan, [step]);
        assert!(task.skills().is_named("CAFE\u{301}"));
    }
}

#[test]
fn a_relation_that_is_no_word_never_comes_back_as_another_fact() {
    for relation in ["o)", "left of", "", "a;b"] {
        let edges = ["cup", "sink"]
            .map(|to| serde_json::json!({"source": "cup", "target": to, "relation": relation}));
        let text = serde_json::json!({"nodes": [{"id": "cup"}], "edges": edges}).to_string();
        let written = serde_json::to_string(&Scene::from_json(&text, "scene").unwrap()).unwrap();
        let again = Scene::from_json(&written, "again").unwrap();
        assert_eq!(Vec::from_iter(again.facts()), [&Fact::new(relation, ["cup", "cup"])]);
    }
}

#[test]
fn a_second_skill_of_one_name_is_read_with_a_warning_and_a_misspelt_constant_is_refused() {
    let domain = "(define (domain d) (:constants green) (:predicates (lit ?c) (done))
        (:action go :effect (lit green))
        (:action go :precondition (lit green) :effect (done)))";
    let scene = r#"{"graph": {"goal": "(done)"}, "nodes": []}"#;
    let task = load(domain, scene).unwrap();
    assert!(task.warnings()[0].to_string().starts_with("domain.pddl:3: a second skill is named `go`"));
    assert_eq!(solve(&task).plan, ["(go)", "(go)"]);
    let misspelt = domain.replacen("(lit green)", "(lit gren)", 1);
    let cause = "unknown constant `gren` (did you mean `green`?)";
    assert!(load(&misspelt, scene).unwrap().warnings().iter().any(|it| it.message.contains(cause)));
    let guarded = scene.replace(r#""goal""#, r#""always": "(not (lit green))", "goal""#);
    for (domain, scene) in
        [(misspelt, &*guarded), (domain.replace("(lit green) :effect", "(not (lit gren)) :effect"), scene)]
    {
        let error = load(&domain, scene).err().unwrap().to_string();
        assert!(error.starts_with("domain.pddl:") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_scene_survives_node_link_json_and_has_a_petgraph_view() {
    let domain = include_str!("../../fixtures/tasks/stacking.pddl");
    let json = include_str!("../../fixtures/tasks/stacking-3.json");
    for text in [include_str!("../../fixtures/tasks/stacking-7.pddl"), json, &json.replace("edges", "links")]
    {
        let task = load(domain, text).unwrap();
        let again = Scene::from_json(&serde_json::to_string(task.start_scene()).unwrap(), "again").unwrap();
        assert_eq!(task.state_of(&again).unwrap().as_ref(), Some(task.start()));
    }
    let task = load(domain, json).unwrap();
    let scene = task.scene(task.start());
    let graph = scene.graph();
    let ons = graph.raw_edges().iter().filter(|edge| edge.weight.predicate == "on");
    let mut ons: Vec<_> =
        ons.map(|edge| (&*graph[edge.source()].name, &*graph[edge.target()].name)).collect();
    ons.sort_unstable();
    assert_eq!(ons, [("anvil", "left"), ("books", "anvil"), ("eggs", "books")]);
    assert_eq!(scene.objects()[0].attributes["height"], [0.2]);
    for change in
        [("0.2", "0.25"), ("(on anvil right)", "(on anvil left)"), ("\"heavy\": true", "\"heavy\": false")]
    {
        let other = Scene::from_json(&json.replace(change.0, change.1), "other").unwrap();
        assert_eq!(task.state_of(&other).unwrap(), None);
    }
}

#[test]
fn files_come_in_either_order_and_a_problem_is_picked_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let (won, lost) = (problem("(:goal (won))"), problem("(:goal (lost))").replace("problem p", "problem q"));
    let domain = write("domain", once("", "(won)"));
    let both = write("both", once("", "(won)") + &won + &lost);
    let alone = write("alone", lost);
    let goal = |paths: &[&std::path::PathBuf], loading: Loading| {
        read_task(paths, &loading).map(|task| task.1.goal().unwrap())
    };
    assert_eq!(goal(&[&alone, &domain], Loading::default()).unwrap(), "(lost)");
    assert_eq!(goal(&[&both, &alone], Loading::default()).unwrap(), "(lost)");
    assert_eq!(goal(&[&both], Loading::default().problem("P")).unwrap(), "(won)");
    assert!(
        goal(&[&both], Loading::default())
            .unwrap_err()
            .to_string()
            .ends_with("pick one with --problem: `p`, `q`")
    );
    assert!(goal(&[&domain], Loading::default()).unwrap_err().to_string().contains("no problem or scene"));
}

fn crowd(precondition: &str, facts: &str) -> (Skills, Scene) {
    let domain = format!(
        "(define (domain d) (:predicates (at ?x) (next ?x ?y)) (:action leap :parameters (?a ?b ?c ?d ?e ?f ?g)
           :precondition {precondition} :effect (and (not (at ?a)) (at ?g))))"
    );
    let objects: String = (0..301).map(|at| format!(" o{at}")).collect();
    let problem =
        format!("(define (problem p) (:objects {objects}) (:init (at o0) {facts}) (:goal (at o300)))");
    (Skills::from_pddl(&domain, "domain.pddl").unwrap(), Scene::from_pddl(&problem, "problem.pddl").unwrap())
}

#[test]
fn seven_parameters_are_grounded_by_joins() {
    let chain: String = (0..300).map(|at| format!("(next o{at} o{})", at + 1)).collect();
    let (skills, scene) = crowd(
        "(and (next ?f ?g) (next ?c ?d) (next ?a ?b) (next ?e ?f) (next ?b ?c) (next ?d ?e) (at ?a))",
        &chain,
    );
    assert_eq!(solve(&Task::new(skills, &scene).unwrap()).plan.len(), 50);
}

#[test]
fn grounding_that_cannot_end_meets_the_deadline_or_a_limit() {
    let (skills, scene) = crowd("(at ?a)", "");
    let late = Loading::default().deadline(Some(std::time::Instant::now()));
    assert!(matches!(Task::load(skills.clone(), &scene, &late), Err(Error::Interrupted)));
    assert!(matches!(Task::new(skills, &scene), Err(Error::TooLarge { what: "ground subgoals", .. })));
}
