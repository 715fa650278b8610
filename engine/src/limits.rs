use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A switch that stops a search from another thread. Its clones are the same switch.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A switch that is off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every search that holds this switch return its best so far.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// When one run stops. The default is 10 seconds, 1,000,000 expansions and 2 GiB.
#[derive(Clone, Debug)]
pub struct Limits {
    pub(crate) budget: u64,
    pub(crate) simulations: u64,
    pub(crate) time: Duration,
    pub(crate) memory: usize,
    pub(crate) horizon: Option<u32>,
    pub(crate) cancel: Cancel,
    pub(crate) since: Option<Instant>,
    pub(crate) reserve: Duration,
    pub(crate) at_least: Option<f64>,
    pub(crate) economise: Option<bool>,
    pub(crate) economy_floor: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self::unlimited().budget(1_000_000).time(Duration::from_secs(10))
    }
}

impl Limits {
    /// The default floor of [`economise_by_default`](Self::economise_by_default). It is enough to find the cheapest policy
    /// among a few thousand states.
    pub const ECONOMY_FLOOR: u64 = 30_000;

    /// No budget and no deadline. The default memory cap stays.
    pub fn unlimited() -> Self {
        Self {
            budget: u64::MAX,
            simulations: u64::MAX,
            time: Duration::MAX,
            memory: 2 << 30,
            horizon: None,
            cancel: Cancel::new(),
            since: None,
            reserve: Duration::ZERO,
            at_least: None,
            economise: None,
            economy_floor: Self::ECONOMY_FLOOR,
        }
    }

    /// The defaults if neither is given. Otherwise only what is given holds, and the default memory cap.
    pub fn given(budget: Option<u64>, time: Option<Duration>) -> Self {
        match (budget, time) {
            (None, None) => Self::default(),
            _ => Self::unlimited().budget(budget.unwrap_or(u64::MAX)).time(time.unwrap_or(Duration::MAX)),
        }
    }

    /// The most expansions. Cache hits count, and so does a descent that ends in a simulator's draw.
    pub fn budget(self, budget: u64) -> Self {
        Self { budget, ..self }
    }

    /// The most calls of a [simulated](crate::Domain::simulated) domain. Default: no limit.
    pub fn simulations(self, simulations: u64) -> Self {
        Self { simulations, ..self }
    }

    /// The most time.
    pub fn time(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// Counts the time from `since` and not from the start of the run, so that it covers loading.
    pub fn since(self, since: Instant) -> Self {
        Self { since: Some(since), ..self }
    }

    /// Ends the search this long before the time runs out, for what the caller must do with the answer. It
    /// takes half the time at most.
    pub fn reserve(self, reserve: Duration) -> Self {
        Self { reserve, ..self }
    }

    /// The most bytes of states, nodes, edges and the solver's working space.
    pub fn memory(self, memory: usize) -> Self {
        Self { memory, ..self }
    }

    /// The most steps to the goal. Running out of them is a failure.
    pub fn horizon(self, horizon: u32) -> Self {
        Self { horizon: Some(horizon), ..self }
    }

    /// Asks for the cheapest policy whose probability of the goal is at least `probability`, and not for the safest.
    /// [`Answer::reached`](crate::Answer::reached) says whether one was found.
    pub fn at_least(self, probability: f64) -> Self {
        Self { at_least: Some(probability), ..self }
    }

    /// Whether the run goes on after its proof, for a bounded share more, to find a cheaper policy that is as safe.
    /// Default: it does if the domain has [costs](crate::Domain::cost), or under [`at_least`](Self::at_least).
    pub fn economise(self, economise: bool) -> Self {
        Self { economise: Some(economise), ..self }
    }

    /// For a front that knows its domain: economises unless that has been turned off. However short the proof was, it may
    /// open `floor` subgoals, with an expansion counted as four.
    pub fn economise_by_default(self, floor: u64) -> Self {
        Self { economise: self.economise.or(Some(true)), economy_floor: floor, ..self }
    }

    /// The [`horizon`](Self::horizon), if there is one.
    pub fn steps_left(&self) -> Option<u32> {
        self.horizon
    }

    /// The probability that [`at_least`](Self::at_least) asks for.
    pub fn asked_probability(&self) -> Option<f64> {
        self.at_least
    }

    /// A switch that stops the run.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// What is left for another run, once work that began at `started` has spent `expansions`.
    pub fn after(&self, expansions: u64, started: Instant) -> Self {
        self.clone().budget(self.budget.saturating_sub(expansions)).since(self.since.unwrap_or(started))
    }

    /// The same limits, but for no more than `expansions`.
    pub fn within(self, expansions: u64) -> Self {
        Self { budget: self.budget.min(expansions), ..self }
    }

    /// Half of the budget, and half of the time that is left.
    pub fn halved(&self) -> Self {
        let left =
            self.deadline().map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()) / 2);
        self.clone().budget(self.budget / 2).at_most(left)
    }

    /// Whether they leave no room for an expansion.
    pub fn are_spent(&self) -> bool {
        self.budget == 0
            || self.cancel.is_cancelled()
            || self.deadline().is_some_and(|it| it <= Instant::now())
    }

    /// The most expansions that they allow.
    pub fn most_expansions(&self) -> u64 {
        self.budget
    }

    /// The memory cap.
    pub fn most_bytes(&self) -> usize {
        self.memory
    }

    /// The same limits, but for no longer than `time` from now.
    pub fn at_most(self, time: Duration) -> Self {
        let now = Instant::now();
        let left = self.deadline().map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(now));
        self.time(time.min(left)).since(now)
    }

    /// The switch that stops the run.
    pub fn switch(&self) -> Cancel {
        self.cancel.clone()
    }

    /// The instant at which the time runs out, if there is one.
    pub fn deadline(&self) -> Option<Instant> {
        self.since.unwrap_or_else(Instant::now).checked_add(self.time)
    }
}
