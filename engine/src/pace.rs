//! Timing: when to stop, how much fits before the deadline, and when threads pay for their waking.
//! Without a deadline, nothing here can change an answer.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rayon::Yield;
use rayon::prelude::*;

use crate::{Cancel, Error, Limits, Options, Stop};

/// The clock of one run.
pub(crate) struct Clock {
    pub started: Instant,
    deadline: Option<Instant>,
    cancel: Cancel,
}

impl Clock {
    pub fn new(limits: &Limits) -> Self {
        let started = limits.since.unwrap_or_else(Instant::now);
        let time = limits.time - limits.reserve.min(limits.time / 2);
        Self { started, deadline: started.checked_add(time), cancel: limits.cancel.clone() }
    }

    pub fn seconds_left(&self) -> f64 {
        self.deadline.map_or(f64::INFINITY, |at| at.saturating_duration_since(Instant::now()).as_secs_f64())
    }

    pub fn interruption(&self) -> Option<Stop> {
        if self.cancel.is_cancelled() {
            Some(Stop::Cancelled)
        } else {
            (self.seconds_left() == 0.0).then_some(Stop::Deadline)
        }
    }
}

/// Times the phases of a round.
pub(crate) struct Stopwatch {
    started: Instant,
    last_lap: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        let now = Instant::now();
        Self { started: now, last_lap: now }
    }

    /// The seconds since the last lap.
    pub fn lap(&mut self) -> f64 {
        let before = std::mem::replace(&mut self.last_lap, Instant::now());
        (self.last_lap - before).as_secs_f64()
    }

    /// The seconds of all laps so far.
    pub fn total(&self) -> f64 {
        (self.last_lap - self.started).as_secs_f64()
    }
}

/// The seconds that one unit of some work takes. It follows a slowdown at once and a speed-up slowly.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rate(f64);

impl Rate {
    pub fn record(&mut self, seconds: f64, units: usize) {
        let latest = seconds / units.max(1) as f64;
        self.0 = latest.max((self.0 + latest) / 2.0);
    }

    pub fn seconds_for(self, units: usize) -> f64 {
        self.0 * units as f64
    }

    pub fn units_in(self, seconds: f64) -> usize {
        (seconds / self.0) as usize
    }
}

/// Work below this many seconds is done sooner on the calling thread.
const WORTH_WAKING: f64 = 40e-6;

/// The seconds of work that a thread takes at a time.
const PIECE: f64 = 4e-6;

/// How long the other threads stay awake for more work. It covers the serial steps between the parallel ones of a round.
const AWAKE: Duration = Duration::from_micros(400);

/// Has the pool's other threads look for work until they get some, or a short while has passed. Rayon's own patience is far
/// shorter, and waking a sleeping core can take as long as several expansions.
fn keep_awake() {
    thread_local! {
        static IS_LOOKING: Cell<bool> = const { Cell::new(false) };
    }
    let (caller, until) = (rayon::current_thread_index(), Instant::now() + AWAKE);
    rayon::spawn_broadcast(move |context| {
        if caller == Some(context.index()) || IS_LOOKING.replace(true) {
            return;
        }
        while Instant::now() < until && rayon::yield_now() == Some(Yield::Idle) {
            std::thread::yield_now();
        }
        IS_LOOKING.set(false);
    });
}

/// Maps `items` in order, on rayon's threads if `rate` says that they are worth waking.
pub(crate) fn map_jobs<T: Sync, U: Send>(
    items: &[T],
    rate: &mut Rate,
    options: &Options,
    job: impl Fn(usize, &T) -> Result<U, Error> + Sync,
) -> Result<Vec<U>, Error> {
    let started = Instant::now();
    let threads = if options.serial { 1 } else { rayon::current_num_threads().min(items.len()) };
    let parallel = threads > 1 && rate.seconds_for(items.len()) > WORTH_WAKING;
    let mut results = Vec::with_capacity(items.len());
    if parallel {
        // By default rayon makes a few long pieces, and one thread then idles while another finishes the last.
        let pieces = items.par_iter().enumerate().with_max_len(rate.units_in(PIECE).max(1));
        let all: Vec<_> = pieces.map(|(index, item)| job(index, item)).collect();
        for result in all {
            results.push(result?);
        }
        keep_awake();
    } else {
        for (index, item) in items.iter().enumerate() {
            results.push(job(index, item)?);
        }
    }
    rate.record(started.elapsed().as_secs_f64(), items.len());
    Ok(results)
}
