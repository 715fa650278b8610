use serde::Serialize;

use crate::{Status, Strategy, Survival};

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stop {
    /// The certified bounds are within 1e-6 of each other.
    Proved,
    /// Nothing is left to learn within the width, or under the learned risk.
    Exhausted,
    /// The expansions ran out.
    Budget,
    /// The time ran out.
    Deadline,
    /// The memory cap was reached.
    Memory,
    /// The run was cancelled, or its caller asked for the answer early.
    Cancelled,
    /// The simulator's calls ran out.
    Simulations,
    /// A policy has the probability that [`Limits::at_least`](crate::Limits::at_least) asks for.
    Reached,
}

/// The result of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer<Subgoal> {
    /// Why the run stopped.
    pub stop: Stop,
    /// What is known of the root: [`Status::DeadEnd`] if the goal is out of reach.
    pub status: Status,
    /// The estimated probability of the goal before a failure, from `lower` to `upper`.
    pub value: f64,
    /// What `subgoal`, followed by [`Search::policy`](crate::Search::policy), already achieves.
    pub lower: f64,
    /// What no policy can beat.
    pub upper: f64,
    /// Where risk is learned: a range that holds the true probability nine times in ten. It is 0 to 1 if nothing is known of
    /// how true that risk is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<[f64; 2]>,
    /// False where sampled outcomes or learned survival stand in for stated probabilities.
    pub certified: bool,
    /// False where `value` is no probability: it rests on an evaluator's score, or the search has found no whole plan.
    pub calibrated: bool,
    /// The evaluator's uncertainty at the root.
    pub spread: f64,
    /// What to do next. There is one whenever `status` is open and the domain offers any.
    pub subgoal: Option<Subgoal>,
    /// The policy's most likely way to the goal, or as much of a way as has been explored.
    pub plan: Vec<Subgoal>,
    /// Whether `plan` ends at the goal.
    pub plan_complete: bool,
    /// Where the domain has [costs](crate::Domain::cost): what the explored policy is expected to cost until the episode
    /// ends. If `subgoal` is only a guess, it is the cost of `plan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Under [`Limits::at_least`](crate::Limits::at_least): whether `lower` is as high as was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<bool>,
    /// The root's subgoals: the chosen one, then the rest by value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate<Subgoal>>,
    /// How the run picked its leaves.
    pub strategy: Strategy,
    /// What the run cost.
    #[serde(flatten)]
    pub stats: Stats,
}

impl<Subgoal> Answer<Subgoal> {
    /// The answer that knows nothing, for a caller whose limits ran out before its domain was ready.
    pub fn unknown(stop: Stop) -> Self {
        Self {
            stop,
            strategy: Strategy::default(),
            status: Status::Open,
            value: 0.0,
            lower: 0.0,
            upper: 1.0,
            interval: None,
            certified: true,
            calibrated: false,
            spread: 0.0,
            subgoal: None,
            plan: Vec::new(),
            plan_complete: false,
            cost: None,
            reached: None,
            candidates: Vec::new(),
            stats: Stats::default(),
        }
    }

    /// The same answer, with the counts and the phases of an `earlier` run for the same decision added to its own.
    pub fn after(mut self, earlier: &Stats) -> Self {
        let Stats { expansions, simulations, rounds, collisions, cache_hits, phases, .. } = &mut self.stats;
        *expansions += earlier.expansions;
        *simulations += earlier.simulations;
        *rounds += earlier.rounds;
        *collisions += earlier.collisions;
        *cache_hits += earlier.cache_hits;
        phases.select += earlier.phases.select;
        phases.expand += earlier.phases.expand;
        phases.features += earlier.phases.features;
        phases.evaluate += earlier.phases.evaluate;
        phases.backup += earlier.phases.backup;
        self
    }

    /// The same answer with each subgoal converted, to its name for example.
    pub fn map<T>(self, mut convert: impl FnMut(Subgoal) -> T) -> Answer<T> {
        Answer {
            stop: self.stop,
            strategy: self.strategy,
            status: self.status,
            value: self.value,
            lower: self.lower,
            upper: self.upper,
            interval: self.interval,
            certified: self.certified,
            calibrated: self.calibrated,
            spread: self.spread,
            subgoal: self.subgoal.map(&mut convert),
            plan: self.plan.into_iter().map(&mut convert).collect(),
            plan_complete: self.plan_complete,
            cost: self.cost,
            reached: self.reached,
            candidates: self.candidates.into_iter().map(|candidate| candidate.map(&mut convert)).collect(),
            stats: self.stats,
        }
    }
}

/// One of the root's subgoals.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate<Subgoal> {
    /// The subgoal.
    pub subgoal: Subgoal,
    /// The estimated probability of the goal after repeating it until something changes.
    pub value: f64,
    /// A lower bound on that probability.
    pub lower: f64,
    /// An upper bound on it.
    pub upper: f64,
    /// Its share of the evaluator's priors.
    pub prior: f64,
    /// How many descents went through it.
    pub visits: u32,
    /// Its learned risk, if the evaluator gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survival: Option<Survival>,
}

impl<Subgoal> Candidate<Subgoal> {
    pub(crate) fn map<T>(self, convert: impl FnOnce(Subgoal) -> T) -> Candidate<T> {
        let Self { subgoal, value, lower, upper, prior, visits, survival } = self;
        Candidate { subgoal: convert(subgoal), value, lower, upper, prior, visits, survival }
    }
}

/// How one step of a plan may go otherwise than predicted, and leave the goal in reach.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Odds {
    /// The probability that a try changes nothing.
    pub idle: f64,
    /// The probability that the first try that changes something leads to another open state.
    pub astray: f64,
    /// The probability that it ends the episode short of the goal.
    pub lost: f64,
}

/// The cost of one run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// What counted against the budget.
    pub expansions: u64,
    /// The calls of a [simulated](crate::Domain::simulated) domain.
    pub simulations: u64,
    /// The wall time.
    pub seconds: f64,
    /// The wall time by phase.
    pub phases: Phases,
    /// Rounds of select, expand, evaluate and back up.
    pub rounds: u64,
    /// The mean share of the batch that a round filled with expansions.
    pub batch_fill: f64,
    /// How often a descent turned back because all below it was already selected or on its own path.
    pub collisions: u64,
    /// Expansions that the cache answered.
    pub cache_hits: u64,
    /// The mean number of subgoals that an expansion kept: those within a fixed width, or those that `auto` opened.
    pub kept: f64,
    /// The longest descent.
    pub depth: usize,
    /// The nodes in the graph at the end.
    pub nodes: usize,
    /// The nodes carried over from earlier runs.
    pub reused: usize,
    /// The bytes that count against the memory cap.
    pub bytes: usize,
}

/// Seconds spent in each phase.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Phases {
    /// Descending to leaves, and seeking a first or a shorter plan to follow.
    pub select: f64,
    /// Building subgoals and successors.
    pub expand: f64,
    /// The evaluator building its inputs.
    pub features: f64,
    /// The rest of the evaluator's time: the network, or the heuristic.
    pub evaluate: f64,
    /// Backups, solving cycles and reading off the policy.
    pub backup: f64,
}
