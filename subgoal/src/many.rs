//! Many searches at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use subgoal_engine::{Cache, Stop};

use crate::config::Threads;
use crate::defaults::{CACHE_BYTES, SEARCHES_PER_THREAD_ON_A_GPU};
use crate::{Cancel, Config, Decision, Error, Loading, Model, Planner, Scene, Skills};

/// Plans once in each of `scenes`, several at a time. Each gets what a [`Planner`] of its own would give, a bad one its error.
///
/// The limits hold for each scene, and its time counts from the start of its loading. The searches share a cache of evaluations,
/// and on a GPU each call of the network. `cancel` ends them all with their best so far.
pub fn plan_many(
    skills: &Skills,
    scenes: &[Scene],
    config: &Config,
    cancel: &Cancel,
) -> Result<Vec<Result<Decision, Error>>, Error> {
    config.check()?;
    let cache = Arc::new(Cache::new(CACHE_BYTES));
    let plan = |place: usize| {
        let started = Instant::now();
        let limits = config.limits().since(started).cancel(cancel.clone());
        let loading = Loading::default().deadline(limits.deadline()).cancel(cancel.clone());
        let planner = Planner::load(
            skills.clone(),
            &scenes[place],
            Config { threads: None, ..config.clone() },
            &loading,
        );
        or_unknown(
            planner.and_then(|it| it.with_cache(Arc::clone(&cache)).plan_within(&limits)),
            started,
            cancel,
        )
    };
    config.install(|| side_by_side(scenes.len(), config.searches_at_once(), plan))?
}

/// Turns a loading that began at `started`, and was interrupted, into the decision that knows nothing.
pub fn or_unknown(
    decision: Result<Decision, Error>,
    started: Instant,
    cancel: &Cancel,
) -> Result<Decision, Error> {
    match decision {
        Err(Error::Input(subgoal_graph::Error::Interrupted)) => {
            let mut decision =
                Decision::unknown(if cancel.is_cancelled() { Stop::Cancelled } else { Stop::Deadline });
            decision.answer.stats.seconds = started.elapsed().as_secs_f64();
            Ok(decision)
        }
        other => other,
    }
}

impl Config {
    /// Call it on the config's own threads.
    pub(crate) fn searches_at_once(&self) -> usize {
        let is_on_gpu = self.model.as_ref().is_some_and(Model::is_on_gpu);
        rayon::current_num_threads() * if is_on_gpu { SEARCHES_PER_THREAD_ON_A_GPU } else { 1 }
    }
}

/// What `job` gives for each number below `count`, with `most` of them under way at a time.
///
/// They share out the current pool's number of threads, each in a pool of its own. In one pool, a search that waited for a piece
/// of its batch would take up another search, and overrun its deadline.
pub(crate) fn side_by_side<T: Send>(
    count: usize,
    most: usize,
    job: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>, Error> {
    let (lanes, next) = (most.min(count), AtomicUsize::new(0));
    if lanes <= 1 {
        return Ok((0..count).map(job).collect());
    }
    let threads = (rayon::current_num_threads() / lanes).max(1);
    let lane = || {
        let numbers =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&it| it < count);
        Ok::<_, Error>(
            Threads::new(Some(threads))?.install(|| Vec::from_iter(numbers.map(|it| (it, job(it))))),
        )
    };
    let mut done = Vec::new();
    std::thread::scope(|scope| {
        for lane in Vec::from_iter((0..lanes).map(|_| scope.spawn(lane))) {
            done.extend(lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, Error>(())
    })?;
    done.sort_by_key(|it| it.0);
    Ok(done.into_iter().map(|it| it.1).collect())
}
