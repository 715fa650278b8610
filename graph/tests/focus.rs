//! Large scenes, of which only the part that the goal can need is grounded.

use std::collections::BTreeSet;
use std::sync::Arc;

use subgoal_engine::{Domain, Limits, Options, Status, Stop, Width};
use subgoal_graph::*;

/// Any crate fits on any rack, so a store of some thousand things has millions of subgoals.
const STORE: &str = "(define (domain store) (:types aisle rack crate wrap)
  (:predicates (at ?a - aisle) (next ?a ?b - aisle) (along ?r - rack ?a - aisle) (on ?c - crate ?r - rack) (free)
    (carried ?c - crate) (glass ?c - crate) (padded ?c - crate) (cracked ?c - crate) (lies ?w - wrap ?a - aisle)
    (leaks ?c - crate) (fumes))
  (:derived (fumes) (exists (?c - crate) (leaks ?c)))
  (:action drive :parameters (?a ?b - aisle) :precondition (and (at ?a) (next ?a ?b)) :effect (and (at ?b) (not (at ?a))))
  (:action lift :parameters (?c - crate ?r - rack ?a - aisle)
    :precondition (and (at ?a) (along ?r ?a) (on ?c ?r) (free) (not (fumes)))
    :effect (and (carried ?c) (not (on ?c ?r)) (not (free))))
  (:action stow :parameters (?c - crate ?r - rack ?a - aisle) :precondition (and (at ?a) (along ?r ?a) (carried ?c))
    :effect (and (on ?c ?r) (free) (not (carried ?c))
      (when (and (glass ?c) (not (padded ?c))) (probabilistic 0.1 (cracked ?c)))))
  (:action pad :parameters (?c - crate ?w - wrap ?a - aisle) :precondition (and (at ?a) (lies ?w ?a) (carried ?c))
    :effect (padded ?c))
  (:action seal :parameters (?c - crate ?r - rack ?a - aisle) :precondition (and (at ?a) (along ?r ?a) (on ?c ?r) (leaks ?c))
    :effect (not (leaks ?c))))";

const AISLES: usize = 6;

fn fact(text: &str) -> Fact {
    Fact::parse(text, "a fact").unwrap()
}

/// Two crates must go to other racks, and one of them holds glass.
fn store(crates: usize, more: &[&str]) -> Scene {
    let (racks, mut scene) = (crates / 4, Scene::default());
    for (kind, count) in [("aisle", AISLES), ("rack", racks), ("crate", crates), ("wrap", 1)] {
        (0..count).for_each(|it| scene.add_object(Object::new(&format!("{}{it}", &kind[..1]), kind)));
    }
    let ways =
        (1..AISLES).flat_map(|it| [format!("(next a{it} a{})", it - 1), format!("(next a{} a{it})", it - 1)]);
    let stands = (0..racks).map(|it| format!("(along r{it} a{})", it % AISLES));
    let stored = (0..crates).map(|it| format!("(on c{it} r{})", it % racks));
    ways.chain(stands).chain(stored).for_each(|it| scene.add_fact(fact(&it)));
    ["(at a0)", "(free)", "(glass c1)"].iter().chain(more).for_each(|it| scene.add_fact(fact(it)));
    scene.set_goal("(and (on c1 r9) (on c2 r16))").unwrap();
    scene.add_always("(forall (?c - crate) (not (cracked ?c)))").unwrap();
    scene
}

fn search(domain: &str, scene: &Scene, options: Options) -> SceneSearch {
    let skills = Skills::from_pddl(domain, "domain.pddl").unwrap();
    SceneSearch::new(skills, scene, Arc::new(HeuristicScorer), options.batch(4), &Loading::default()).unwrap()
}

fn plan(search: &mut SceneSearch, budget: u64) -> subgoal_engine::Answer<Call> {
    search.plan(&Limits::unlimited().budget(budget)).unwrap().answer
}

/// Whether `plan` can reach the goal in the whole task.
fn is_valid(scene: &Scene, plan: &[Call]) -> bool {
    let task = Task::new(Skills::from_pddl(STORE, "").unwrap(), scene).unwrap();
    let end = plan.iter().try_fold(task.start().clone(), |state, step| {
        task.meant_successor(&state, task.applicable_named(&state, &fact(step))?).unwrap()
    });
    end.is_some_and(|end| task.status(&end) == Status::Goal)
}

#[test]
fn a_scene_that_is_too_large_to_ground_gets_a_plan_and_an_upper_bound_that_allows_for_the_rest() {
    let mut search = search(STORE, &store(4000, &[]), Options::default());
    // The aisles, two crates with four racks, and 32 racks that other ways use.
    assert_eq!(search.task().object_count(), AISLES + 6 + 32);
    let answer = plan(&mut search, 100);
    assert!(answer.plan_complete && (answer.lower - 0.9).abs() < 1e-9, "{answer:?}");
    assert_eq!((answer.upper, answer.stop), (1.0, Stop::Budget));
    assert_eq!(answer.plan.iter().filter(|step| step.starts_with("(lift")).count(), 2);
}

#[test]
fn a_small_scene_is_grounded_whole() {
    assert!(!search(STORE, &store(72, &[]), Options::default()).task().is_focused());
}

#[test]
fn the_focus_takes_in_what_removes_a_risk_and_what_a_rule_puts_in_the_way() {
    let scene = store(200, &["(lies w0 a5)", "(leaks c177)"]);
    let mut search = search(STORE, &scene, Options::default());
    let answer = plan(&mut search, 5000);
    assert!(search.task().is_focused() && search.task().object_count() < 25);
    assert_eq!((answer.stop, answer.lower), (Stop::Proved, 1.0));
    assert!(answer.plan.iter().any(|step| *step == "(seal c177 r27 a3)") && is_valid(&scene, &answer.plan));
}

#[test]
fn the_failure_set_and_the_scenes_still_cover_the_objects_out_of_focus() {
    let scene = store(200, &[]);
    let mut search = search(STORE, &scene, Options::default());
    let facts = |scene: &Scene| scene.facts().cloned().collect::<BTreeSet<_>>();
    assert_eq!(facts(&search.task().scene(search.state())), facts(&scene));
    let count = search.task().object_count() as u32;
    assert!(search.task().fixed_atoms().all(|atom| atom.arguments.iter().all(|&object| object < count)));

    let (place, loading) = (Place::new("a request", 0), Loading::default());
    let mut changeable = search.task().facts(search.state());
    let before = Arc::clone(search.task());
    search.observe_facts(changeable.clone(), &place, &loading).unwrap();
    assert!(Arc::ptr_eq(&before, search.task()));

    changeable.push(fact("(leaks c150)"));
    search.observe_facts(changeable.clone(), &place, &loading).unwrap();
    assert!(plan(&mut search, 300).plan.iter().any(|step| *step == "(seal c150 r0 a0)"));
    changeable.push(fact("(cracked c199)"));
    search.observe_facts(changeable, &place, &loading).unwrap();
    assert_eq!(plan(&mut search, 300).status, Status::Failed);
}

/// Any cart does the errand, and all but the last are worn. The junk only makes the scene large.
fn yard(goal: &str) -> (String, Scene) {
    let domain = "(define (domain yard) (:types cart junk) (:predicates (sound ?c - cart) (done) (lost) (never))
      (:action haul :parameters (?c - cart) :precondition (not (done))
        :effect (and (done) (when (sound ?c) (probabilistic 0.1 (lost))) (when (not (sound ?c)) (probabilistic 0.5 (lost)))))
      (:action topple :parameters (?a ?b - junk) :effect (and (lost) (not (never)))))";
    let mut scene = Scene::default();
    for number in 100..200 {
        scene.add_object(Object::new(&format!("c{number}"), "cart"));
        scene.add_object(Object::new(&format!("j{number}"), "junk"));
    }
    scene.add_fact(fact("(sound c199)"));
    scene.set_goal(goal).unwrap();
    scene.add_always("(not (lost))").unwrap();
    (domain.to_owned(), scene)
}

#[test]
fn an_exhausted_focus_widens_until_the_value_is_that_of_the_whole_scene() {
    let (domain, scene) = yard("(done)");
    let first = plan(&mut search(&domain, &scene, Options::default()), 1);
    assert_eq!((first.lower, first.upper), (0.5, 1.0));

    let mut search = search(&domain, &scene, Options::default());
    let answer = plan(&mut search, 100);
    assert_eq!((answer.stop, answer.subgoal.as_deref()), (Stop::Proved, Some("(haul c199)")));
    assert!((answer.upper - 0.9).abs() < 1e-9 && !search.task().is_focused());
}

#[test]
fn a_fixed_width_keeps_its_focus_once_it_has_a_plan() {
    let (domain, scene) = yard("(done)");
    let mut search = search(&domain, &scene, Options::default().width(Width::Fixed(2)));
    let answer = plan(&mut search, 100);
    assert_eq!((answer.stop, answer.upper, answer.stats.expansions), (Stop::Exhausted, 1.0, 1));
}

#[test]
fn only_the_whole_scene_proves_that_there_is_no_way() {
    let (domain, scene) = yard("(and (done) (never))");
    let mut search = search(&domain, &scene, Options::default());
    assert!(!search.task().is_focused());
    assert_eq!(plan(&mut search, 100).status, Status::DeadEnd);
}

/// Each of 40 gates takes a token, and a relaxed plan spends the same one on all.
fn tolls(tokens: usize) -> SceneSearch {
    let domain = "(define (domain tolls) (:types gate token)
      (:predicates (at ?g - gate) (next ?g ?h - gate) (has ?t - token))
      (:action pay :parameters (?g ?h - gate ?t - token) :precondition (and (at ?g) (next ?g ?h) (has ?t))
        :effect (and (at ?h) (not (at ?g)) (not (has ?t)))))";
    let mut scene = Scene::default();
    for number in 0..tokens {
        scene.add_object(Object::new(&format!("t{number}"), "token"));
        scene.add_fact(fact(&format!("(has t{number})")));
    }
    (0..=40).for_each(|number| scene.add_object(Object::new(&format!("g{number}"), "gate")));
    (0..40).for_each(|number| scene.add_fact(fact(&format!("(next g{number} g{})", number + 1))));
    scene.add_fact(fact("(at g0)"));
    scene.set_goal("(at g40)").unwrap();

    search(domain, &scene, Options::default())
}

#[test]
fn a_focus_that_looks_enough_and_gives_no_plan_is_widened() {
    let mut search = tolls(1000);
    assert!(search.task().object_count() < 41 + 40);
    let answers: Vec<_> = (0..5).map(|_| plan(&mut search, 5000)).collect();
    assert!(answers.iter().all(|answer| answer.upper == 1.0 && answer.subgoal.is_some()));
    assert!(!answers[0].plan_complete && answers[4].plan.len() == 40 && search.task().is_focused());
}

#[test]
fn a_scene_of_moderate_size_is_searched_whole_once_its_focus_has_had_its_chance() {
    let mut search = tolls(400);
    assert!(search.task().is_focused());
    assert_eq!(plan(&mut search, 25_000).plan.len(), 40);
    assert!(!search.task().is_focused());
}
