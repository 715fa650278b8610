//! A search on threads of its own, beside a control loop.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use subgoal_engine::{Cancel, Limits, Stop};

use super::{Decision, SceneSearch, Tried};
use crate::{Loading, Scene, SearchError};

/// The search runs in slices, and posts an answer after each. A slice lasts this long, or half as long as all before
/// it, so that reading off answers takes a small share of the time.
const FIRST_SLICE: Duration = Duration::from_millis(2);

/// A pool as large as the caller's. That one may consist of the caller alone, who is about to do other things.
pub(super) fn pool() -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build()
}

/// The best answer that a [`Background`] search has so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Latest {
    /// The decision. Its expansions and seconds are those of all the search of its scene.
    pub decision: Decision,
    /// Whether it is for the scene handed over last, and not for an earlier one.
    pub is_current: bool,
    /// Whether the search of its scene has ended, by a proof, a limit or a cancel.
    pub is_final: bool,
}

/// What the caller and the searching thread tell each other.
#[derive(Default)]
struct Board {
    /// The scenes that the search has not taken up yet, each with the subgoal before it. Only the last may have none.
    inbox: Vec<(Option<Tried>, Scene)>,
    latest: Option<Latest>,
    error: Option<SearchError>,
    is_searching: bool,
    /// Whether the caller has cancelled the search of the last scene.
    is_cancelled: bool,
    is_closed: bool,
    /// Ends the slice under way.
    interrupt: Cancel,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    changed: Condvar,
    /// Ends any grounding once the search is closed.
    closing: Cancel,
}

impl Shared {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Board)) {
        change(&mut self.board());
        self.changed.notify_all();
    }
}

/// A [`SceneSearch`] that runs on threads of its own. Only [`wait`](Self::wait) and [`finish`](Self::finish) block.
///
/// ```
/// # use std::sync::Arc;
/// # use std::time::Duration;
/// # use subgoal_engine::{Limits, Options};
/// # use subgoal_graph::*;
/// # let (skills, scene) = read_task(&["../fixtures/tasks/tray.pddl"], &Loading::default())?;
/// let search = SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())?;
/// let background = Background::start(search, Limits::default())?;
/// background.observe(scene); // at any time, from any thread
/// if let Some(latest) = background.latest()? {
///     println!("so far: {:?}", latest.decision.answer.subgoal);
/// }
/// assert!(background.wait(Duration::MAX)?.is_some_and(|latest| latest.is_final));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Background {
    shared: Closer,
    thread: JoinHandle<SceneSearch>,
}

/// Closes the search when either side lets go of it, so that neither waits for the other for ever.
struct Closer(Arc<Shared>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.closing.cancel();
        self.0.update(|board| {
            board.is_closed = true;
            board.interrupt.cancel();
        });
    }
}

impl Background {
    /// Starts `search` from where it is. `limits` hold for each scene, from the moment that it is taken up. Their
    /// switch has no effect; use [`cancel`](Self::cancel).
    pub fn start(search: SceneSearch, limits: Limits) -> Result<Self, SearchError> {
        let shared = Arc::new(Shared::default());
        shared.board().is_searching = true;
        let pool = pool().map_err(|error| SearchError::Threads(error.into()))?;
        let worker = Worker { search, limits, shared: Closer(Arc::clone(&shared)) };
        let thread = std::thread::Builder::new().spawn(move || pool.install(|| worker.serve()));
        Ok(Self {
            shared: Closer(shared),
            thread: thread.map_err(|error| SearchError::Threads(error.into()))?,
        })
    }

    /// Has the search move to `scene`, as [`SceneSearch::update`] does, and go on from there.
    pub fn observe(&self, scene: Scene) {
        self.post(None, scene);
    }

    /// The same for the scene after a subgoal, which the belief about hidden facts must be told of.
    pub fn observe_after(&self, tried: Tried, scene: Scene) {
        self.post(Some(tried), scene);
    }

    fn post(&self, tried: Option<Tried>, mut scene: Scene) {
        self.shared.0.update(|board| {
            if let Some((_, earlier)) = board.inbox.last() {
                scene.inherit_goal(earlier);
            }
            board.inbox.pop_if(|earlier| earlier.0.is_none());
            board.inbox.push((tried, scene));
            board.is_searching = true;
            board.is_cancelled = false;
            // A scene's first slice is left to end, or a stream of scenes would never get an answer.
            if let Some(latest) = board.latest.as_mut().filter(|latest| latest.is_current) {
                latest.is_current = false;
                board.interrupt.cancel();
            }
        });
    }

    /// The best answer so far, or none before the first. An error of the search, or a bad scene, is returned once.
    pub fn latest(&self) -> Result<Option<Latest>, SearchError> {
        self.wait(Duration::ZERO)
    }

    /// The same, once the search of the last scene has ended or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) -> Result<Option<Latest>, SearchError> {
        let shared = &self.shared.0;
        let is_busy = |board: &mut Board| board.is_searching && !board.is_closed;
        let (mut board, _) = shared
            .changed
            .wait_timeout_while(shared.board(), timeout, is_busy)
            .unwrap_or_else(PoisonError::into_inner);
        match board.error.take() {
            Some(error) => Err(error),
            None => Ok(board.latest.clone()),
        }
    }

    /// Whether the search of the last scene is still under way.
    pub fn is_searching(&self) -> bool {
        let board = self.shared.0.board();
        board.is_searching && !board.is_closed
    }

    /// Ends the search of the last scene with its best answer so far. A later scene starts it again.
    pub fn cancel(&self) {
        self.shared.0.update(|board| {
            board.is_cancelled = true;
            board.interrupt.cancel();
        });
    }

    /// Cancels the search, and gives it back with all that it has found. It has taken up the last scene, unless that
    /// was bad.
    pub fn finish(self) -> SceneSearch {
        drop(self.shared);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Worker {
    search: SceneSearch,
    limits: Limits,
    shared: Closer,
}

impl Worker {
    fn serve(mut self) -> SceneSearch {
        let shared = Arc::clone(&self.shared.0);
        let loading = Loading::default().cancel(shared.closing.clone());
        loop {
            let is_idle = |board: &mut Board| !board.is_searching && !board.is_closed;
            let mut board =
                shared.changed.wait_while(shared.board(), is_idle).unwrap_or_else(PoisonError::into_inner);
            let (inbox, is_closed) = (std::mem::take(&mut board.inbox), board.is_closed);
            drop(board);

            let observed = inbox
                .into_iter()
                .map(|(tried, scene)| self.observe(tried, scene, &loading))
                .fold(Ok(()), Result::and);
            if is_closed {
                return self.search;
            }
            let outcome = observed.and_then(|()| self.search_scene(&shared));
            shared.update(|board| {
                board.error = outcome.err().or(board.error.take());
                board.is_searching = !board.inbox.is_empty();
            });
        }
    }

    fn observe(&mut self, tried: Option<Tried>, scene: Scene, loading: &Loading) -> Result<(), SearchError> {
        if self.limits.steps_left().is_some() {
            let cause =
                "a search in the background cannot count a horizon down; start it anew with the steps left";
            return Err(scene.place.error(cause).into());
        }
        let place = scene.place.clone();
        self.search.update(tried.as_ref(), scene.into(), &place, loading)
    }

    /// Searches in slices until a proof, a limit, a cancel or a new scene.
    fn search_scene(&mut self, shared: &Shared) -> Result<(), SearchError> {
        let started = Instant::now();
        let limits = self.limits.clone().since(started);
        let (mut expansions, mut has_answered) = (0, false);
        loop {
            let interrupt = Cancel::new();
            shared.update(|board| {
                board.interrupt = interrupt.clone();
                if board.is_cancelled || board.is_closed || has_answered && !board.inbox.is_empty() {
                    interrupt.cancel();
                }
            });
            let slice = FIRST_SLICE.max(started.elapsed() / 2);
            let is_last = limits.deadline().is_some_and(|deadline| Instant::now() + slice >= deadline);
            let mut decision =
                self.search.plan(&limits.after(expansions, started).at_most(slice).cancel(interrupt))?;
            expansions += decision.answer.stats.expansions;
            decision.answer.stats.expansions = expansions;
            decision.answer.stats.seconds = started.elapsed().as_secs_f64();

            let mut board = shared.board();
            let is_current = board.inbox.is_empty();
            let is_final = match decision.answer.stop {
                Stop::Deadline => is_last,
                Stop::Cancelled => board.is_cancelled || board.is_closed,
                _ => true,
            };
            if !is_final {
                decision.answer.stop = Stop::Cancelled;
            }
            board.latest = Some(Latest { decision, is_current, is_final });
            has_answered = true;
            if is_final || !is_current {
                return Ok(());
            }
        }
    }
}
