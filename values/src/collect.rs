//! Plays episodes by sampling a task's own outcomes, with a planner that now and then acts at random.

use std::sync::atomic::{AtomicUsize, Ordering};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_engine::{Cancel, Domain, Limits, Options, Search, Status, Stop};
use subgoal_graph::{Heuristic, Loading, Place, Scene, Skills, State, SubgoalId, Task};

use crate::{End, Episode, Error, Progress, Step};

/// However long an episode is, it makes about this many random moves at most, so that it can still succeed.
const MOST_RANDOM_MOVES: f64 = 4.0;

/// A random move is chosen among the plain subgoals and this many with control values.
const RANDOM_DRAWS: usize = 16;

/// What one problem's search may keep between episodes.
const MEMORY: usize = 512 << 20;

/// Each unproved decision passes over the graph, so a graph that has this many nodes for each expansion of the budget is
/// dropped. Kept for ever, it would make the time grow with the square of the episodes.
const NODES_PER_EXPANSION: u64 = 100;

/// How to collect episodes.
#[derive(Clone, Debug)]
pub struct Collecting {
    episodes: usize,
    seed: u64,
    explore: f64,
    budget: u64,
    max_steps: usize,
    whole_scenes: bool,
    cancel: Cancel,
}

impl Collecting {
    /// The default of [`explore`](Self::explore).
    pub const EXPLORE: f64 = 0.25;
    /// The default of [`budget`](Self::budget).
    pub const BUDGET: u64 = 500;
    /// The default of [`max_steps`](Self::max_steps), and of a study of task files.
    pub const MAX_STEPS: usize = 500;

    /// `episodes` in all, shared evenly among the scenes.
    pub fn new(episodes: usize) -> Self {
        Self {
            episodes,
            seed: 0,
            explore: Self::EXPLORE,
            budget: Self::BUDGET,
            max_steps: Self::MAX_STEPS,
            whole_scenes: false,
            cancel: Cancel::new(),
        }
    }

    /// The seed. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The mean share of random moves. Each episode draws its own, from 0 to twice this.
    pub fn explore(self, explore: f64) -> Self {
        Self { explore, ..self }
    }

    /// The expansions for one decision.
    pub fn budget(self, budget: u64) -> Self {
        Self { budget, ..self }
    }

    /// The steps after which an episode is cut off.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Whether each step has the whole scene, as learning skills needs, and not only the facts that can change. Default: no.
    pub fn whole_scenes(self, whole_scenes: bool) -> Self {
        Self { whole_scenes, ..self }
    }

    /// A switch that ends collecting with the episodes finished so far.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }
}

/// Plays episodes, successes and failures, from each of `scenes`. The same seed gives the same episodes on
/// any number of threads.
pub fn collect(
    skills: &Skills,
    scenes: &[Scene],
    collecting: &Collecting,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Episode>, Error> {
    collect_each(skills, scenes, collecting, &|_| Ok(()), progress)
}

/// The same, where `keep` gets each episode as it ends.
pub fn collect_each(
    skills: &Skills,
    scenes: &[Scene],
    collecting: &Collecting,
    keep: &(dyn Fn(&Episode) -> Result<(), Error> + Sync),
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Episode>, Error> {
    if scenes.is_empty() {
        return Err(Error::NoData("there is no problem to play"));
    }
    let done = AtomicUsize::new(0);
    let play_all = |(first, scene): (usize, &Scene)| {
        // The log gets every fact, while the search is better off without those that no longer matter.
        let world = Task::load(skills.clone(), scene, &Loading::default().keep_all_facts(true))?;
        let task = Task::new(skills.clone(), scene)?;
        let mut player = Player::new(&task, collecting)?;
        let mut episodes = Vec::new();
        for number in (first..collecting.episodes).step_by(scenes.len()) {
            let mut rng = Pcg64Mcg::seed_from_u64(collecting.seed.rotate_left(32) ^ number as u64);
            let (moves, end) = player.play(&world, &mut rng)?;
            if collecting.cancel.is_cancelled() {
                break;
            }
            let step = |(subgoal, state): &(SubgoalId, State)| {
                if collecting.whole_scenes || world.has_beliefs() {
                    return Step::to_scene(world.call(*subgoal), world.scene(state));
                }
                Step::to_facts(world.call(*subgoal), world.facts(state)).with_numbers(world.numbers(state))
            };
            let steps = moves.iter().map(step);
            let episode = Episode::new(skills.name(), scene.clone(), steps.collect(), end);
            keep(&episode)?;
            episodes.push(episode);
            progress(Progress::new("playing", done.fetch_add(1, Ordering::Relaxed) + 1, collecting.episodes));
        }
        Ok(episodes)
    };
    let played: Vec<Vec<Episode>> =
        scenes.par_iter().enumerate().with_max_len(1).map(play_all).collect::<Result<_, Error>>()?;
    Ok(played.into_iter().flatten().collect())
}

/// The exploring policy. Its search graph lasts across episodes while it is small, so it plays better as it goes.
pub(crate) struct Player<'a> {
    search: Search<&'a Task>,
    collecting: &'a Collecting,
}

impl<'a> Player<'a> {
    pub fn new(task: &'a Task, collecting: &'a Collecting) -> Result<Self, Error> {
        Ok(Self {
            search: Search::new(task, Options::default().seed(collecting.seed).keep_unreachable(true))?,
            collecting,
        })
    }

    /// Plays one episode in `world`, which is grounded in the same scene as the player's task.
    pub fn play(
        &mut self,
        world: &Task,
        rng: &mut impl Rng,
    ) -> Result<(Vec<(SubgoalId, State)>, End), Error> {
        let task = *self.search.domain();
        let limits = Limits::unlimited()
            .budget(self.collecting.budget)
            .memory(MEMORY)
            .cancel(self.collecting.cancel.clone());
        let length = world.relaxed_plan(world.start()).map_or(1, |plan| plan.subgoals.len().max(1));
        let explore =
            (2.0 * self.collecting.explore).min(MOST_RANDOM_MOVES / length as f64) * rng.random::<f64>();
        let (mut state, mut moves) = (world.start().clone(), Vec::new());
        loop {
            let end = match world.status(&state) {
                Status::Goal => Some(End::Goal),
                Status::Failed => Some(End::Failure),
                Status::DeadEnd => Some(End::DeadEnd),
                Status::Open if self.collecting.cancel.is_cancelled() => Some(End::Cutoff),
                Status::Open => (moves.len() >= self.collecting.max_steps).then_some(End::Cutoff),
            };
            if let Some(end) = end {
                return Ok((moves, end));
            }
            let reduced = if world.has_numbers() || world.has_beliefs() {
                task.state_of(&world.scene(&state))?
            } else {
                task.state(&world.facts(&state), &Place::new("an episode", 0))?
            };
            let answer =
                self.search.run(reduced.as_ref().unwrap_or(&state), &mut Heuristic::new(task), &limits)?;
            let most_nodes = NODES_PER_EXPANSION.saturating_mul(self.collecting.budget);
            if answer.stop != Stop::Proved && answer.stats.nodes as u64 > most_nodes {
                self.search.clear();
            }
            // Each task numbers its draws in its own way, so the subgoal goes by name.
            let in_world = |it| {
                if task.control(it).is_empty() {
                    Some(it)
                } else {
                    world.applicable_named(&state, &task.call(it))
                }
            };
            let Some(mut subgoal) = answer.subgoal.and_then(in_world) else {
                return Ok((moves, End::DeadEnd));
            };
            if subgoal == SubgoalId::STOP {
                return Ok((
                    moves,
                    if rng.random_bool(world.goal_chance(&state)?) { End::Goal } else { End::DeadEnd },
                ));
            }
            if rng.random::<f64>() < explore {
                let mut options = world.applicable(&state);
                if world.skills().has_controls() {
                    options.extend(world.draw(&state, RANDOM_DRAWS, rng.random())?);
                }
                subgoal = options.choose(rng).copied().unwrap_or(subgoal);
            }
            if let Ok((next, _)) =
                world.successors(&state, subgoal)?.choose_weighted(rng, |outcome| outcome.1)
            {
                state = next.clone();
            }
            moves.push((subgoal, state.clone()));
        }
    }
}
