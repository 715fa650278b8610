//! What a search keeps from scene to scene, in the foreground and the background.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use subgoal_engine::{Bans, BoxError, Evaluation, Leaf, Limits, Options, Status, Stop};
use subgoal_graph::*;

/// A ring of stops. The parcel's hand-over is risky. The upper bound finds no thing that both ways of being done need, so no
/// search of a ring with lamps ever proves its value.
const ROUND: &str = "(define (domain round) (:predicates (at ?s) (road ?s ?t) (depot ?s) (lamp ?l) (lit ?l) (done) (lost))
  (:action drive :parameters (?s ?t) :precondition (and (at ?s) (road ?s ?t)) :effect (and (at ?t) (not (at ?s))))
  (:action light :parameters (?l) :precondition (and (lamp ?l) (not (lit ?l))) :effect (lit ?l))
  (:action write-off :precondition (lost) :effect (done))
  (:action deliver :parameters (?s) :precondition (and (at ?s) (depot ?s)) :effect (probabilistic 0.9 (done) 0.1 (lost))))";

const STOPS: usize = 12;

fn skills() -> Skills {
    Skills::from_pddl(ROUND, "round.pddl").unwrap()
}

fn fact(text: &str) -> Fact {
    Fact::parse(text, "a fact").unwrap()
}

/// The ring with the changeable `facts`. The depot is opposite the first stop.
fn ring(facts: &BTreeSet<Fact>, lamps: usize, height: f64) -> Scene {
    let mut scene = Scene::default();
    for stop in 0..STOPS {
        scene.add_object(Object::new(&format!("s{stop}"), "object").with("height", [height]));
        for other in [stop + 1, stop + STOPS - 1] {
            scene.add_fact(fact(&format!("(road s{stop} s{})", other % STOPS)));
        }
    }
    for lamp in 0..lamps {
        scene.add_object(Object::new(&format!("l{lamp}"), "object"));
        scene.add_fact(fact(&format!("(lamp l{lamp})")));
    }
    facts.iter().cloned().chain([fact("(depot s6)")]).for_each(|fact| scene.add_fact(fact));
    scene.set_goal("(done)").unwrap();
    scene.add_always("(not (lost))").unwrap();
    scene
}

fn at(stop: usize) -> BTreeSet<Fact> {
    [fact(&format!("(at s{stop})"))].into()
}

fn search(scene: &Scene, scorer: impl Scorer + 'static) -> SceneSearch {
    SceneSearch::new(skills(), scene, Arc::new(scorer), Options::default().batch(4), &Loading::default())
        .unwrap()
}

fn budget(expansions: u64) -> Limits {
    Limits::unlimited().budget(expansions)
}

/// The heuristic's ranking with a value of 1 everywhere, as a network that is too hopeful would give.
fn hopeful(task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
    let mut heuristic = HeuristicScorer.evaluator(task)?;
    Ok(Box::new(move |leaves: &[Leaf<State, SubgoalId>]| {
        let hope = |it: Evaluation| {
            Evaluation::probability(1.0).with_steps(it.steps).with_subgoal_steps(it.subgoal_steps.unwrap())
        };
        Ok(heuristic.evaluate(leaves)?.into_iter().map(hope).collect())
    }))
}

/// The requests that it takes to reach the goal, where each changes an attribute.
fn requests_to_goal(scorer: impl Scorer + 'static, forgets: bool) -> Option<usize> {
    let mut facts = at(0);
    let mut search = search(&ring(&facts, 80, 0.0), scorer);
    for request in 1..60 {
        search.observe_scene(ring(&facts, 80, request as f64), &Loading::default()).unwrap();
        if forgets {
            search.forget();
        }
        let decision = search.plan(&budget(60)).unwrap();
        if decision.answer.status == Status::Goal {
            return Some(request);
        }
        facts.retain(|fact| !decision.changes[0].remove.contains(fact));
        facts.extend(decision.changes[0].add.iter().cloned());
    }
    None
}

#[test]
fn a_hopeful_evaluator_does_not_put_the_risk_off_for_ever() {
    assert!(requests_to_goal(hopeful, false).is_some_and(|requests| requests <= 20));
}

#[test]
fn an_evaluator_that_never_takes_the_risk_is_shown_a_way() {
    // It would rather light lamps, so no search of its own within the budget reaches the goal.
    let timid = |task: Arc<Task>| {
        let evaluate = move |leaves: &[Leaf<State, SubgoalId>]| {
            let evaluate = |leaf: &Leaf<State, SubgoalId>| {
                let value = |&it: &SubgoalId| if task.call(it).predicate == "light" { 0.95 } else { 0.5 };
                Evaluation::probability(0.95).with_subgoal_values(leaf.subgoals.iter().map(value).collect())
            };
            Ok(leaves.iter().map(evaluate).collect())
        };
        Ok::<_, BoxError>(Box::new(evaluate) as TaskEvaluator)
    };
    assert!(requests_to_goal(timid, false).is_some_and(|requests| requests <= 24));
}

#[test]
fn a_plan_outlasts_a_new_grounding_and_a_surprise() {
    // In the second scene the budget leaves room for the carried states alone, and the scorer knows no way by itself.
    let forgetful = |task: Arc<Task>| match task.object_count() > STOPS + 20 {
        true => Ok(Box::new(subgoal_engine::Uninformed) as TaskEvaluator),
        false => HeuristicScorer.evaluator(task),
    };
    let mut search = search(&ring(&at(0), 20, 0.0), forgetful);
    let first = search.plan(&budget(2000)).unwrap().answer.plan;
    let next = first[0].arguments()[1][1..].parse().unwrap();
    let facts = at(next).into_iter().chain([fact("(lit l3)")]).collect();
    search.observe_scene(ring(&facts, 21, 0.0), &Loading::default()).unwrap();
    let answer = search.plan(&budget(6)).unwrap().answer;
    assert_eq!((answer.stats.reused, answer.lower, &answer.plan[..]), (0, 0.9, &first[1..]));
}

/// The heuristic, which claims to read one attribute, and counts its evaluators.
struct Reading(&'static str, Arc<AtomicUsize>);

impl Scorer for Reading {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        HeuristicScorer.evaluator(task)
    }

    fn reads(&self, attribute: &str) -> bool {
        attribute == self.0
    }
}

#[test]
fn a_change_of_attributes_grounds_nothing_and_drops_the_graph_only_if_they_are_read() {
    for (attribute, is_read) in [("weight", false), ("height", true)] {
        let evaluators = Arc::new(AtomicUsize::new(0));
        let mut search = search(&ring(&at(0), 5000, 0.0), Reading(attribute, Arc::clone(&evaluators)));
        search.plan(&budget(3)).unwrap();
        // Grounding a task of this size would look at the deadline, which has passed.
        search
            .observe_scene(ring(&at(0), 5000, 0.5), &Loading::default().deadline(Some(Instant::now())))
            .unwrap();
        assert_eq!(search.plan(&budget(3)).unwrap().answer.stats.reused == 0, is_read);
        assert_eq!(evaluators.load(Ordering::Relaxed), 1 + usize::from(is_read));
        assert_eq!(search.view(1).scene.objects()[0].attributes["height"], [0.5]);
    }
}

#[test]
fn grounding_goes_on_past_a_deadline_and_a_later_scene_takes_it_up() {
    let mut search = search(&ring(&at(0), 1, 0.0), HeuristicScorer);
    let mut observe = |stop, height| {
        search
            .observe_scene(ring(&at(stop), 5000, height), &Loading::default().deadline(Some(Instant::now())))
    };
    assert!(matches!(observe(0, 0.0), Err(SearchError::Input(Error::Interrupted))));
    assert!((1..100_000).any(|request| observe(6, f64::from(request)).is_ok()));
    assert_eq!(search.plan(&budget(5)).unwrap().answer.plan, ["(deliver s6)"]);
}

#[test]
fn bans_hold_for_one_search_and_where_they_say() {
    let mut search = search(&ring(&at(5), 0, 0.0), HeuristicScorer);
    let mut length = |anywhere: &[&str], here: &[&str]| {
        let mut bans = Bans::default();
        bans.anywhere.extend(anywhere.iter().map(|text| fact(text)));
        bans.here.extend(here.iter().map(|text| fact(text)));
        search.search(&budget(1000), &bans).unwrap().plan.len()
    };
    assert_eq!(length(&[], &[]), 2);
    assert_eq!(length(&["(drive s5 s6)", "(fly nowhere)"], &[]), 12);
    assert_eq!(length(&[], &["(deliver s6)"]), 2);
    assert_eq!(length(&["(deliver s6)"], &[]), 0);
    assert_eq!(length(&[], &[]), 2);
}

/// The first answer that passes `test`.
fn first_latest(background: &Background, test: impl Fn(&Latest) -> bool) -> Latest {
    let answers = std::iter::repeat_with(|| background.wait(Duration::from_millis(1)).unwrap());
    answers.take(600_000).flatten().find(test).unwrap()
}

#[test]
fn a_background_search_answers_takes_new_scenes_and_stops_when_told() {
    let search = search(&ring(&at(0), 40, 0.0), HeuristicScorer);
    let background = Background::start(search, Limits::unlimited()).unwrap();
    let early = first_latest(&background, |it| it.decision.answer.plan_complete);
    assert!(early.is_current && !early.is_final && early.decision.answer.plan.len() == 7);
    first_latest(&background, |it| {
        it.decision.answer.stats.expansions > early.decision.answer.stats.expansions
    });

    background.observe(ring(&at(5), 40, 0.0));
    let moved = first_latest(&background, |it| it.is_current && it.decision.answer.plan_complete);
    assert_eq!(moved.decision.answer.plan, ["(drive s5 s6)", "(deliver s6)"]);

    background.cancel();
    let last = background.wait(Duration::MAX).unwrap().unwrap();
    assert!(last.is_final && last.decision.answer.stop == Stop::Cancelled && !background.is_searching());

    background.observe(ring(&[fact("(at nowhere)")].into(), 40, 0.0));
    assert!(background.wait(Duration::MAX).unwrap_err().to_string().contains("unknown object `nowhere`"));
    assert!(background.latest().unwrap().is_some_and(|it| !it.is_current));
    assert!(background.finish().plan(&budget(1)).unwrap().answer.stats.reused > 0);
}

#[test]
fn a_background_search_spends_its_budget_once_for_each_scene() {
    let background =
        Background::start(search(&ring(&at(0), 40, 0.0), HeuristicScorer), budget(5000)).unwrap();
    for stop in [1, 2] {
        let answer = background.wait(Duration::MAX).unwrap().unwrap().decision.answer;
        assert_eq!((answer.stop, answer.stats.expansions), (Stop::Budget, 5000));
        background.observe(ring(&at(stop), 40, 0.0));
    }
}

#[test]
fn a_goal_outlasts_the_scene_that_brought_it_even_if_that_is_never_searched() {
    let background = Background::start(search(&ring(&at(0), 0, 0.0), HeuristicScorer), budget(100)).unwrap();
    let mut with_goal = ring(&at(0), 5000, 0.0);
    with_goal.set_goal("(at s1)").unwrap();
    let mut without = Scene::default();
    with_goal.objects().iter().for_each(|object| without.add_object(object.clone()));
    with_goal.facts().for_each(|fact| without.add_fact(fact.clone()));
    for scene in [ring(&at(0), 4000, 0.0), with_goal, without] {
        background.observe(scene);
    }
    // Finishing interrupts the grounding, which the next search takes up.
    assert_eq!(background.finish().plan(&budget(10)).unwrap().answer.plan, ["(drive s0 s1)"]);
}
