//! Planning on scenes that are built in code.

use std::time::{Duration, Instant};

use subgoal::petgraph::graph::DiGraph;
use subgoal::*;

const SHELF: &str =
    "(define (domain shelf) (:predicates (on ?x ?y) (clear ?x) (shelved ?x)) (:functions (x ?x))
  (:action shelve :parameters (?x ?y) :control (?at)
    :precondition (and (on ?x ?y) (clear ?x) (>= ?at 1) (<= ?at 2))
    :effect (and (not (on ?x ?y)) (clear ?y) (assign (x ?x) ?at) (probabilistic 0.9 (shelved ?x)))))";

fn skills() -> Skills {
    Skills::from_pddl(SHELF, "shelf.pddl").unwrap()
}

fn cup_on_plate(cup: &str) -> DiGraph<Object, &'static str> {
    let mut graph = DiGraph::new();
    let objects = [
        Object::new(cup, "object").flag("clear"),
        Object::new("plate", "object"),
        Object::new("table", "object"),
    ];
    let [cup, plate, table] = objects.map(|object| graph.add_node(object.with("x", [0.0])));
    graph.add_edge(cup, plate, "on");
    graph.add_edge(plate, table, "ON");
    graph
}

fn budget(budget: u64) -> Config {
    Config { budget: Some(budget), ..Config::default() }
}

#[test]
fn a_risk_function_reads_whole_scenes_and_its_risk_comes_on_top_of_the_stated_one() {
    let text = "(define (domain shelf) (:predicates (held ?x) (shelved))
        (:action shelve :parameters (?x) :precondition (held ?x) :effect (and (not (held ?x)) (probabilistic 0.5 (shelved)))))";
    let mut scene = Scene::default();
    for (name, mass) in [("cup", 0.2), ("jug", 1.0)] {
        scene.add_object(Object::new(name, "object").with("mass", [mass]).flag("held"));
    }
    scene.set_goal("(shelved)").unwrap();
    let risk: RiskFunction = std::sync::Arc::new(|batch| {
        let by_mass = |scene: &Scene, call: &Call| {
            Survival::failing(scene.number(&Fact::new("mass", call.arguments())).unwrap() as f32)
        };
        Ok(batch
            .iter()
            .map(|(scene, calls)| calls.iter().map(|call| by_mass(scene, call)).collect())
            .collect())
    });
    let config = Config { risk: Some(risk), ..Default::default() };
    let skills = Skills::from_pddl(text, "shelf").unwrap();
    let decision = Planner::new(skills, &scene, config).unwrap().plan().unwrap();
    assert!(
        decision.plan == ["(shelve cup)"] && (decision.value - 0.4).abs() < 1e-4 && !decision.certified,
        "{decision:?}"
    );
}

#[test]
fn a_petgraph_graph_is_planned_on_and_the_subgoals_have_their_parts() {
    let scene = Scene::from_graph(&cup_on_plate("Cup"), "(and (shelved cup) (shelved plate))").unwrap();
    let mut planner = Planner::new(skills(), &scene, budget(200)).unwrap();
    let decision = planner.plan().unwrap();
    assert!((decision.value - 0.81).abs() < 1e-9, "{decision:?}");
    let [first, second] = &decision.plan[..] else { panic!("{decision:?}") };
    assert_eq!(
        (first.skill(), first.arguments(), second.arguments()),
        ("shelve", vec!["Cup", "plate"], vec!["plate", "table"])
    );
    assert!((1.0..=2.0).contains(&first.control()[0]));
    assert_eq!(first.to_string(), format!("(shelve Cup plate {})", first.control()[0]));
    assert!(planner.page("The shelf").contains("(shelve Cup plate"));

    let latest = planner.start().unwrap().wait(Duration::MAX).unwrap().unwrap();
    assert!(latest.is_final && (latest.decision.value - 0.81).abs() < 1e-9);
}

#[test]
fn a_node_that_no_formula_could_name_is_refused() {
    for (name, cause) in [("PLATE", "a second node is named `plate`"), ("my cup", "cannot be a name")] {
        let error = Scene::from_graph(&cup_on_plate(name), "(shelved plate)").unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_setting_that_would_have_no_effect_is_refused() {
    let scene = Scene::from_graph(&cup_on_plate("cup"), "(shelved cup)").unwrap();
    let configs = [
        (Config { propose: Propose::Lm, ..budget(1) }, "needs `lm`"),
        (Config { values: Some("expectile".into()), ..budget(1) }, "`values` needs"),
        (Config { time: Some(f64::NAN), ..budget(1) }, "`time` is NaN"),
    ];
    for (config, cause) in configs {
        let error = Planner::new(skills(), &scene, config).err().unwrap();
        assert!(error.is_bad_input() && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(Agent::new(skills(), budget(1)).err().unwrap().to_string(), "an agent needs a `policy`");
}

#[test]
fn a_scene_whose_loading_was_interrupted_is_still_the_present_one() {
    let text = "(define (domain fitting) (:predicates (loose ?p) (fitted ?p))
        (:action fit :parameters (?p) :precondition (loose ?p) :effect (and (not (loose ?p)) (fitted ?p))))";
    let parts = |count: usize| {
        let mut scene = Scene::default();
        (0..count)
            .for_each(|part| scene.add_object(Object::new(&format!("p{part}"), "object").flag("loose")));
        scene.set_goal("(forall (?p) (fitted ?p))").unwrap();
        scene
    };
    let mut planner =
        Planner::new(Skills::from_pddl(text, "").unwrap(), &parts(1), Config::default()).unwrap();
    let late = Loading::default().deadline(Some(Instant::now()));
    assert!(planner.search().observe_scene(parts(3000), &late).is_err());
    assert!(planner.plan().is_err());
    planner.observe_facts(vec![Fact::new("fitted", ["p0"])], &Numbers::new()).unwrap();
    assert_eq!(planner.plan().unwrap().upper, 0.0, "the old goal is met, the new one lost");
}

#[test]
fn each_of_many_scenes_gets_what_it_would_alone_and_a_bad_one_its_error() {
    let skills = Skills::from_pddl(include_str!("../../fixtures/tasks/stacking.pddl"), "stacking").unwrap();
    let small = Scene::from_json(include_str!("../../fixtures/tasks/stacking-3.json"), "small").unwrap();
    let large = Scene::from_pddl(include_str!("../../fixtures/tasks/stacking-7.pddl"), "large").unwrap();
    let log = collect(&skills, std::slice::from_ref(&small), &Collecting::new(30), &|_| {}).unwrap();
    let model = train_value(&skills, &log, &Training::default().steps(24).budget(0), &|_| {}).unwrap().0;
    let mut bad = small.clone();
    bad.set_goal("(flying nobody)").unwrap();
    let scenes = [large.clone(), small, bad, large.clone(), large];
    let essence = |decision: Result<Decision, Error>| {
        decision.map(|it| (it.value, it.plan.clone(), it.stats.expansions)).map_err(|it| it.to_string())
    };
    for (model, threads) in [(None, 2), (Some(model.clone()), 1), (Some(model), 3)] {
        let config = Config { model, threads: Some(threads), budget: Some(200), ..Config::default() };
        let alone = scenes
            .iter()
            .map(|it| essence(Planner::new(skills.clone(), it, config.clone()).and_then(|mut it| it.plan())));
        let many = plan_many(&skills, &scenes, &config, &Cancel::new()).unwrap();
        assert!(many[2].is_err() && (threads > 1 || many[4].as_ref().unwrap().stats.cache_hits > 0));
        assert_eq!(Vec::from_iter(many.into_iter().map(essence)), Vec::from_iter(alone));
    }
}
