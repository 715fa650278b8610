//! Careless logs of a task whose skills are known.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Domain, Limits, Options, Status};
use subgoal_graph::*;

/// Washing wets a cup, and a wet cup slips as it is shelved. Nothing that is hot can be picked.
pub const KITCHEN: &str = "; A kitchen.
(define (domain kitchen) (:requirements :typing) (:types cup)
  (:predicates (down ?c - cup) (held ?c - cup) (hand-free) (clean ?c - cup) (wet ?c - cup) (hot ?c - cup) (shelved ?c - cup) (shards))
  (:action pick :parameters (?c - cup) ; by its handle
    :precondition (and (down ?c) (hand-free) (not (hot ?c)))
    :effect (probabilistic 0.8 (and (held ?c) (not (down ?c)) (not (hand-free)))))
  (:action cool :parameters (?c - cup) :precondition (hot ?c) :effect (not (hot ?c)))
  (:action wash :parameters (?c - cup) :precondition (held ?c) :effect (and (clean ?c) (wet ?c)))
  (:action dry :parameters (?c - cup) :precondition (and (held ?c) (wet ?c)) :effect (not (wet ?c)))
  (:action shelve :parameters (?c - cup) :precondition (and (held ?c) (clean ?c))
    :effect (and (shelved ?c) (hand-free) (not (held ?c)) (probabilistic 0.05 (shards)) (when (wet ?c) (probabilistic 0.5 (shards))))))";

pub fn skills(text: &str) -> Skills {
    Skills::from_pddl(text, "domain.pddl").unwrap()
}

pub fn problem(body: &str) -> Scene {
    Scene::from_pddl(&format!("(define (problem p) {body})"), "problem.pddl").unwrap()
}

/// So many cups, of which every second is hot.
pub fn kitchen(cups: usize) -> Scene {
    let each = |form: &str, step| {
        (0..cups).step_by(step).map(|it| form.replace('#', &format!("cup{cups}-{it}"))).collect::<String>()
    };
    problem(&format!(
        "(:objects {} - cup) (:init (hand-free) {} {}) (:goal (and {})) (:constraints (always (not (shards))))",
        each("# ", 1),
        each("(down #)", 1),
        each("(hot #)", 2),
        each("(shelved #)", 1)
    ))
}

/// Random subgoals. One try in six is of any skill on any objects, and changes nothing if that is not applicable.
pub fn play(domain: &str, scenes: &[Scene], episodes: usize, seed: u64) -> Vec<Episode> {
    let (skills, mut rng) = (skills(domain), Pcg64Mcg::seed_from_u64(seed));
    let load = |scene| Task::load(skills.clone(), scene, &Loading::default().keep_all_facts(true)).unwrap();
    let (tasks, signature): (Vec<_>, _) = (scenes.iter().map(load).collect(), skills.signature());
    let episode = |(task, line): (&Task, u32)| {
        let (mut state, mut steps) = (task.start().clone(), Vec::new());
        while task.status(&state) == Status::Open && steps.len() < 40 {
            let options = [task.applicable(&state), task.draw(&state, 4, rng.random()).unwrap()].concat();
            let Some(&chosen) = options.choose(&mut rng) else { break };
            let mut call = task.call(chosen);
            if rng.random_ratio(1, 6) && !skills.has_controls() {
                let ((name, arity), objects) =
                    (signature.skills.choose(&mut rng).unwrap(), task.start_scene().objects());
                call = Fact::new(name, (0..*arity).map(|_| &*objects.choose(&mut rng).unwrap().name));
            }
            if let Some(subgoal) = task.applicable_named(&state, &call) {
                let outcomes = task.successors(&state, subgoal).unwrap();
                state = outcomes.choose_weighted(&mut rng, |it| it.1).unwrap().0.clone();
            }
            steps.push(Step::to_scene(call, task.scene(&state)));
        }
        let end = match task.status(&state) {
            Status::Goal => End::Goal,
            Status::Failed => End::Failure,
            Status::DeadEnd => End::DeadEnd,
            Status::Open => End::Cutoff,
        };
        let mut episode = Episode::new(skills.name(), task.start_scene().clone(), steps, end);
        episode.place = Place::new("log.jsonl", line);
        episode
    };
    tasks.iter().cycle().zip(1..).take(episodes).map(episode).collect()
}

pub fn kitchen_log(seed: u64) -> Vec<Episode> {
    play(KITCHEN, &[kitchen(2), kitchen(3)], 300, seed)
}

pub fn each_scene(episodes: &mut [Episode], change: impl FnMut(&mut Scene)) {
    let scenes = episodes
        .iter_mut()
        .flat_map(|it| [&mut it.scene].into_iter().chain(it.steps.iter_mut().flat_map(|it| &mut it.scene)));
    scenes.for_each(change);
}

pub fn plan(skills: &Skills, scene: &Scene) -> Decision {
    let search = SceneSearch::new(
        skills.clone(),
        scene,
        Arc::new(HeuristicScorer),
        Options::default(),
        &Loading::default(),
    );
    search.unwrap().plan(&Limits::unlimited().budget(20_000)).unwrap()
}

/// Whether each step of the plan is applicable in the `true_skills`, and some outcomes of them end at the goal.
pub fn holds_in(true_skills: &str, scene: &Scene, decision: &Decision) -> bool {
    let task = Task::load(skills(true_skills), scene, &Loading::default().keep_all_facts(true)).unwrap();
    let ends = decision.plan.iter().fold(vec![task.start().clone()], |states, call| {
        let call = Fact::parse(call, "plan").unwrap();
        let outcomes =
            states.iter().filter_map(|it| task.successors(it, task.applicable_named(it, &call)?).ok());
        let mut states: Vec<_> = outcomes.flatten().map(|it| it.0).collect();
        states.sort_by_cached_key(|it| task.facts(it));
        states.dedup();
        states
    });
    ends.iter().any(|it| task.status(it) == Status::Goal)
}

/// The skills' text on one line, with no comments.
pub fn flat(skills: &Skills) -> String {
    let words = skills.pddl().lines().flat_map(|it| it.split(';').next()).flat_map(str::split_whitespace);
    words.collect::<Vec<_>>().join(" ")
}
