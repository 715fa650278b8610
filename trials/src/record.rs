//! Training data: demonstrations for a policy, and logged episodes for a value network.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_engine::{BoxError, Domain, Options, Status};
use subgoal_graph::{HeuristicScorer, Loading, Scene, SceneSearch, Skills};
use subgoal_policies::{Case, Demonstration, Error, Journal, Purpose, Scenario, Stop, Subgoal, World};
use subgoal_values::{End, Episode, Progress, Step};

use crate::Choices;

/// The most subgoals that the expert is asked for in one episode.
pub(crate) const LONGEST_PLAN: usize = 40;

/// Runs `play` in parallel on the first `count` training cases of `purpose`. An error that is not the loop's own is
/// taken to be the world's.
pub fn on_cases<T: Send>(
    purpose: Purpose,
    seed: u64,
    count: usize,
    progress: &(dyn Fn(Progress) + Sync),
    play: impl Fn(&Case) -> Result<T, BoxError> + Sync,
) -> Result<Vec<T>, Error> {
    on_numbered_cases(purpose, seed, 0..count, progress, play)
}

fn on_numbered_cases<T: Send>(
    purpose: Purpose,
    seed: u64,
    episodes: Range<usize>,
    progress: &(dyn Fn(Progress) + Sync),
    play: impl Fn(&Case) -> Result<T, BoxError> + Sync,
) -> Result<Vec<T>, Error> {
    let (done, count) = (AtomicUsize::new(0), episodes.len());
    let one = |episode| {
        let result = play(&Case::new(purpose, seed, episode));
        progress(Progress::new("recording", done.fetch_add(1, Ordering::Relaxed) + 1, count));
        result.map_err(|error| error.downcast().map_or_else(Error::World, |own| *own))
    };
    episodes.into_par_iter().map(one).collect()
}

/// Lets the scenario's [expert](World::expert) play `episodes` worlds, and keeps each subgoal that it achieved. The
/// subgoals are drawn by [`Choices::draw`].
pub fn record_demonstrations(
    scenario: &dyn Scenario,
    episodes: usize,
    seed: u64,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Demonstration>, Error> {
    record_numbered_demonstrations(scenario, 0..episodes, seed, progress)
}

/// The same for part of the series, so that a slow recording can be stored piece by piece.
pub fn record_numbered_demonstrations(
    scenario: &dyn Scenario,
    episodes: Range<usize>,
    seed: u64,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Demonstration>, Error> {
    let skills = scenario.skills();
    let played = on_numbered_cases(Purpose::Demonstration, seed, episodes, progress, |case| {
        let (mut world, mut rng) = (scenario.world(case)?, Pcg64Mcg::seed_from_u64(case.agent_seed()));
        let mut demonstrations = Vec::new();
        for _ in 0..LONGEST_PLAN {
            let choices = Choices::new(&skills, &world.scene()?)?;
            let Some(intention) = choices.draw(&mut rng)? else { break };
            match world.demonstration(&intention.subgoal, rng.random())? {
                Some(shown) if choices.is_achieved(&intention, &world.scene()?)? => {
                    demonstrations.push(shown)
                }
                _ => break,
            }
        }
        Ok(demonstrations)
    })?;
    Ok(played.into_iter().flatten().collect())
}

/// An agent's episode as a log has it. `stop` is how it ended.
///
/// A subgoal that the agent got stuck on has failed. An episode is cut off where the log could not be replayed: at a
/// subgoal that was not applicable, or a goal that only the world saw.
pub fn logged(
    skills: &Skills,
    journal: Journal<Scene, Subgoal>,
    stop: Stop,
) -> Result<Episode, subgoal_values::Error> {
    let loading = Loading::default();
    let scorer = Arc::new(HeuristicScorer);
    let mut replay =
        SceneSearch::unfocused(skills.clone(), &journal.start, scorer, Options::default(), &loading)?;
    let (tries, mut steps) = (journal.tries.len(), Vec::new());
    for (subgoal, scene) in journal.tries {
        if replay.task().applicable_named(replay.state(), &subgoal.call).is_none() {
            break;
        }
        replay.observe_scene(scene.clone(), &loading)?;
        steps.push(Step::to_scene(subgoal.call, scene));
    }
    let end = match (stop, replay.task().status(replay.state())) {
        _ if steps.len() < tries => End::Cutoff,
        (Stop::Goal, Status::Goal) => End::Goal,
        (Stop::Failed | Stop::Stuck, _) => End::Failure,
        (_, Status::DeadEnd) => End::DeadEnd,
        _ => End::Cutoff,
    };
    Ok(Episode::new(skills.name(), journal.start, steps, end))
}
