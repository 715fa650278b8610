//! What a [`Config`] means where it leaves a setting open, and where a job departs from that.
//!
//! The limits of a search default to [`Limits::default`](crate::Limits::default), and the loop's options to
//! [`Acting::default`](crate::Acting::default). A [scenario](crate::Scenario::defaults) may have its own.

pub use subgoal_policies::FALSE_ALARMS;

use crate::{Config, Options, Width};

/// The batch with the heuristic. It gains little from one, and in a long task each further leaf is a guess wasted.
pub const HEURISTIC_BATCH: usize = 4;
/// The batch with a network on the processor, or with an evaluator of the user's.
pub const NETWORK_BATCH: usize = 32;
/// The batch with a network on a GPU.
pub const GPU_BATCH: usize = 256;
/// The searches that [`plan_many`](crate::plan_many) runs for each thread with a network on a GPU. Some wait for it while others work.
pub const SEARCHES_PER_THREAD_ON_A_GPU: usize = 4;
/// The size of a cache of evaluations that searches share.
pub const CACHE_BYTES: usize = 32 << 20;

/// The episodes that thresholds are calibrated on.
pub const CALIBRATION_EPISODES: usize = 48;
/// The episodes that a trial plays first, to learn what a disturbance or an option of the loop does to `predicted`.
pub const FORECAST_EPISODES: usize = 24;
/// The share of random tries in a recording that no model guides.
pub const EXPLORE: f64 = 0.5;
/// The control steps in a second, for a replay's clock.
pub const STEPS_PER_SECOND: f64 = 30.0;
/// The nodes of a search that a page can show and a reader take in.
pub const PAGE_NODES: usize = 120;

/// The expansions of a search in a study that gives neither budgets nor deadlines.
pub const STUDY_BUDGET: u64 = 256;
/// The batch in a study. It is the same for every evaluator, so that variants compare.
pub const STUDY_BATCH: usize = 8;
/// The expansions of a search in a profile that gives neither a budget nor a time.
pub const PROFILE_BUDGET: u64 = 1000;
/// The widths that a profile times.
pub const PROFILE_WIDTHS: [usize; 5] = [1, 2, 4, 8, 16];
/// The width of the searches that play to improve a model.
pub const IMPROVING_WIDTH: Width = Width::Fixed(16);
/// Their expansions.
pub const IMPROVING_BUDGET: u64 = 128;

/// The episodes run side by side, so each search gains nothing from a large batch.
const IMPROVING_BATCH: usize = 4;
const CALIBRATION_BUDGET: u64 = 200;

impl Config {
    /// The same, with `budget` if it has neither a budget nor a time.
    pub fn or_budget(self, budget: u64) -> Self {
        Self { budget: self.budget.or(self.time.is_none().then_some(budget)), ..self }
    }

    /// The same, with what it leaves open set for the episodes that improve a model.
    pub fn for_improving(self) -> Self {
        let (width, batch) = (self.width.or(Some(IMPROVING_WIDTH)), self.batch.or(Some(IMPROVING_BATCH)));
        Self { width, batch, budget: self.budget.or(Some(IMPROVING_BUDGET)), ..self }
    }

    /// The same, with the engine's own batch if it has none. That suits a domain of which nothing is known.
    pub fn for_any_domain(self) -> Self {
        Self { batch: self.batch.or(Some(Options::BATCH)), ..self }
    }

    /// Its networks and the options that shape a reading, with one fixed search. Thresholds then do not depend on how
    /// an agent searches, judges or replans.
    pub(crate) fn for_calibration(&self) -> Self {
        let Self {
            strategy,
            acting,
            model,
            scorer,
            risk,
            policy,
            verifier,
            corrector,
            equip,
            threads,
            serial,
            ..
        } = self.clone();
        let acting = acting.for_calibration();
        Self {
            strategy,
            acting,
            model,
            scorer,
            risk,
            policy,
            verifier,
            corrector,
            equip,
            threads,
            serial,
            ..Self::default()
        }
        .or_budget(CALIBRATION_BUDGET)
        .for_any_domain()
    }
}
