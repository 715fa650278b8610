//! One round: select, evaluate, expand, back up.
//!
//! The evaluator may live anywhere, so a round is cut in two around it. [`Search::select`] ends with the leaves to
//! evaluate, and [`Search::complete`] takes their evaluations through the other steps.

use std::sync::Arc;

use super::open::Order;
use super::{Phase, Run, Search, WORK_PER_EXPANSION};
use crate::error::require_length;
use crate::expand::{LeafOf, Listing};
use crate::graph::{Kind, NodeId, digest};
use crate::pace::{Rate, Stopwatch, map_jobs};
use crate::select::Job;
use crate::{Domain, Error, Evaluation, Simulated, Strategy};

/// The most waves of widening in a round, and how many of them are followed by new descents for the slots lost.
const WAVES: usize = 8;
const REFILLS: usize = 2;

/// Where an expansion's evaluation comes from.
enum Source<D: Domain> {
    /// The evaluator: an index into the round's misses.
    Miss(usize),
    Hit(LeafOf<D>, Arc<Evaluation>),
    /// There is no subgoal to evaluate.
    Empty,
}

enum Work<D: Domain> {
    Expand { source: Source<D>, listing: Listing },
    Draw { choice: usize, counts: bool },
}

/// A round between its selection and its evaluations. The buffers live across rounds.
pub(super) struct Round<D: Domain> {
    work: Vec<(NodeId, Work<D>)>,
    /// The leaves that the cache could not answer.
    pub misses: Vec<LeafOf<D>>,
    /// Whether the evaluations are the evaluator's own, and so may go into the cache.
    pub share: bool,
    stopwatch: Stopwatch,
    pub targets: Vec<(NodeId, f64)>,
    list_rate: Rate,
    expand_rate: Rate,
    pub widen_rate: Rate,
    pub simulate_rate: Rate,
    widenings: usize,
    bytes_before: usize,
    /// What a job added to the graph in recent rounds, so that the last batch fits the memory cap.
    pub bytes_per_job: usize,
}

impl<D: Domain> Round<D> {
    pub fn new() -> Self {
        Self {
            work: Vec::new(),
            misses: Vec::new(),
            share: true,
            stopwatch: Stopwatch::start(),
            targets: Vec::new(),
            list_rate: Rate::default(),
            expand_rate: Rate::default(),
            widen_rate: Rate::default(),
            simulate_rate: Rate::default(),
            widenings: 0,
            bytes_before: 0,
            bytes_per_job: 0,
        }
    }

    pub fn misses(&self) -> &[LeafOf<D>] {
        &self.misses
    }

    pub fn abandon(&mut self) {
        self.work.clear();
        self.misses.clear();
        self.share = true;
    }

    fn start(&mut self, graph_bytes: usize) {
        self.abandon();
        self.stopwatch = Stopwatch::start();
        self.bytes_before = graph_bytes;
        self.widenings = 0;
    }
}

impl<D: Domain> Search<D> {
    /// The first half of a round: picks up to `batch` jobs, and lists the subgoals of their leaves. Returns whether
    /// it found anything to do.
    pub(super) fn select(&mut self, run: &mut Run<D>, batch: usize) -> Result<bool, Error> {
        self.round.start(self.graph.bytes());
        self.selector.start_round();
        let is_unlisted = self.graph[run.root].is_unlisted() && self.graph[run.root].kind == Kind::Expanded;
        let has_widened = match (&run.phase, self.graph.basis.strategy(&self.options)) {
            _ if is_unlisted => {
                self.selector.enter(&mut self.graph, run.root);
                self.selector.jobs.push(Job::Expand(run.root));
                false
            }
            (Phase::WarmStart, _) => self.select_carried(run, batch).map(|()| false)?,
            (Phase::Search, Strategy::Layers) => {
                self.select_layer(run, batch)? || self.descend(run, batch)?
            }
            (Phase::Search, Strategy::Puct | Strategy::Greedy) => self.descend(run, batch)?,
            (Phase::Refine(_), _) => self.select_cheapest(run, batch).map(|()| false)?,
        };
        run.stats.phases.select += self.round.stopwatch.lap();
        if self.selector.jobs.is_empty() && !has_widened {
            self.back_up();
            return Ok(false);
        }
        self.list_work(run)?;
        run.stats.phases.expand += self.round.stopwatch.lap();
        Ok(true)
    }

    /// The second half of a round. On an error the bounds stay sound, and the search usable.
    pub(super) fn complete(&mut self, run: &mut Run<D>, evaluations: &[Evaluation]) -> Result<(), Error> {
        self.accept(evaluations)?;
        run.stats.phases.evaluate += self.round.stopwatch.lap();

        if self.domain.simulated() == Simulated::WithNoise {
            self.simulate_draws(run)?;
        }
        self.expand(run, evaluations)?;
        self.open_carried(run)?;
        run.stats.phases.expand += self.round.stopwatch.lap();

        self.back_up();
        run.stats.phases.backup += self.round.stopwatch.lap();

        self.record_cost(run);
        Ok(())
    }

    /// Fills the round with descents. Those that wait are served in waves, each widened in parallel. Returns
    /// whether any node was widened.
    fn descend(&mut self, run: &mut Run<D>, batch: usize) -> Result<bool, Error> {
        self.selector.fill(&mut self.graph, run.root, &self.options, batch);
        let widens = !self.selector.waiting.is_empty();
        for wave in 0..WAVES {
            if self.selector.waiting.is_empty() {
                break;
            }
            run.stats.phases.select += self.round.stopwatch.lap();
            let counts: Vec<_> =
                self.selector.waiting.iter().map(|it| (it.node, self.widening(it.node, run.root))).collect();
            self.open(run, &counts)?;
            self.round.widenings += counts.len();
            run.stats.phases.expand += self.round.stopwatch.lap();
            if run.clock.interruption().is_some() || self.has_spent_simulations(run) {
                break;
            }
            self.selector.resume(&mut self.graph, &self.options);
            if wave < REFILLS {
                self.selector.fill(&mut self.graph, run.root, &self.options, batch);
            }
        }
        Ok(widens)
    }

    pub(super) fn has_spent_simulations(&self, run: &Run<D>) -> bool {
        run.simulations_left() == 0 && self.domain.simulated() != Simulated::No
    }

    /// Turns the selected jobs into work. A leaf gets its subgoals, and goes to the evaluator unless it is cached.
    fn list_work(&mut self, run: &Run<D>) -> Result<(), Error> {
        let expander = run.expander(&self.domain, &self.graph, &self.options);
        let listed =
            map_jobs(&self.selector.jobs, &mut self.round.list_rate, &self.options, |_, job| match *job {
                Job::Expand(node) => expander.list(node).map(Some),
                Job::Draw(..) => Ok(None),
            })?;
        let passing = self.selector.passing_draws.iter();
        self.round.work.extend(passing.map(|&(node, choice)| (node, Work::Draw { choice, counts: false })));
        for (&job, listed) in self.selector.jobs.iter().zip(listed) {
            let work = match (job, listed) {
                (Job::Draw(node, choice), _) => (node, Work::Draw { choice, counts: true }),
                (Job::Expand(node), Some((leaf, listing))) => {
                    let source = if leaf.subgoals.is_empty() {
                        Source::Empty
                    } else if let Some(hit) = self.cached(&leaf) {
                        Source::Hit(leaf, hit)
                    } else {
                        self.round.misses.push(leaf);
                        Source::Miss(self.round.misses.len() - 1)
                    };
                    (node, Work::Expand { source, listing })
                }
                (Job::Expand(_), None) => continue,
            };
            self.round.work.push(work);
        }
        // Draws name a choice by its index, so they go before any proposal can move it.
        if self.graph.basis.sampled {
            self.round.work.sort_by_key(|(_, work)| !matches!(work, Work::Draw { .. }));
        }
        Ok(())
    }

    fn context(&self, model: u64, leaf: &LeafOf<D>) -> u64 {
        digest((model, self.domain.fingerprint(), &leaf.subgoals, leaf.width))
    }

    fn cached(&self, leaf: &LeafOf<D>) -> Option<Arc<Evaluation>> {
        let (cache, model) = self.cache.as_ref()?;
        cache.get(self.context(*model, leaf), &leaf.state)
    }

    /// Checks the evaluator's answer, and shares it through the cache.
    fn accept(&self, evaluations: &[Evaluation]) -> Result<(), Error> {
        let leaves = &self.round.misses;
        require_length("evaluations", leaves.len(), evaluations.len())?;
        for (leaf, evaluation) in leaves.iter().zip(evaluations) {
            evaluation.check(leaf.subgoals.len())?;
        }
        if let Some((cache, model)) = &self.cache
            && self.round.share
        {
            for (leaf, evaluation) in leaves.iter().zip(evaluations) {
                let heap_bytes = self.domain.heap_bytes(&leaf.state);
                cache.insert(self.context(*model, leaf), &leaf.state, heap_bytes, evaluation);
            }
        }
        Ok(())
    }

    /// Takes the draws out of the round's work, and makes them in one batch.
    fn simulate_draws(&mut self, run: &mut Run<D>) -> Result<(), Error> {
        let mut orders = Vec::new();
        self.round.work.retain(|(node, work)| {
            let Work::Draw { choice, counts } = *work else { return true };
            orders.push(Order { node: *node, choice, calls: 1 });
            run.stats.expansions += u64::from(counts);
            false
        });
        self.simulate(run, orders)
    }

    /// Builds the successors in parallel, and adds them to the graph in the order selected.
    fn expand(&mut self, run: &mut Run<D>, evaluations: &[Evaluation]) -> Result<(), Error> {
        let Round { work, misses, expand_rate, targets, .. } = &mut self.round;
        let expander = run.expander(&self.domain, &self.graph, &self.options);
        let work_list = &work[..];
        let growths = map_jobs(work_list, expand_rate, &self.options, |index, (node, work)| match work {
            Work::Expand { source: Source::Miss(miss), listing } => {
                expander.expand(*node, &misses[*miss].subgoals, *listing, &evaluations[*miss])
            }
            Work::Expand { source: Source::Hit(leaf, hit), listing } => {
                expander.expand(*node, &leaf.subgoals, *listing, hit)
            }
            Work::Expand { source: Source::Empty, listing } => {
                expander.expand(*node, &[], *listing, &Evaluation::score(0.0))
            }
            Work::Draw { choice, .. } => {
                let is_alike =
                    |it: &&(_, Work<D>)| matches!(it.1, Work::Draw { choice: other, .. } if other == *choice);
                let earlier = work_list[..index].iter().filter(is_alike).count() as u64;
                expander.draw(*node, *choice, self.graph.draws(*choice) + earlier)
            }
        })?;

        for ((node, work), growth) in work.iter().zip(growths) {
            let stored_before = self.graph[*node].stored;
            run.opened += self.graph.grow(&self.domain, &self.options, *node, growth, targets) as u64;
            run.stored += u64::from(self.graph[*node].stored - stored_before);
            self.graph.basis.proposed |= matches!(work, Work::Expand { listing: Listing::Proposed, .. });
            match work {
                Work::Expand { source: Source::Miss(miss), .. } => {
                    self.graph.basis.scored |= !evaluations[*miss].calibrated;
                    run.stats.expansions += 1;
                }
                Work::Expand { source: Source::Hit(_, hit), .. } => {
                    self.graph.basis.scored |= !hit.calibrated;
                    run.stats.expansions += 1;
                    run.stats.cache_hits += 1;
                }
                Work::Draw { counts: true, .. } => run.stats.expansions += 1,
                Work::Expand { source: Source::Empty, .. } | Work::Draw { counts: false, .. } => {}
            }
        }
        Ok(())
    }

    /// Backs up each node that the round entered once, children before the parents that led to them.
    pub(super) fn back_up(&mut self) {
        for node in self.selector.entered() {
            self.graph.back_up(node, self.tolerance(), &mut self.actions);
        }
        self.graph.version += 1;
    }

    /// Notes the round's time and memory, from which the next one's size follows.
    fn record_cost(&mut self, run: &mut Run<D>) {
        let jobs = self.selector.jobs.len().max(self.round.widenings / WAVES).max(1);
        let added = self.graph.bytes() - self.round.bytes_before;
        self.round.bytes_per_job = (7 * self.round.bytes_per_job + added / jobs) / 8;
        self.job_rate.record(self.round.stopwatch.total(), jobs);
        self.selector.work += WORK_PER_EXPANSION * jobs;
        run.stats.rounds += 1;
        run.stalls = 0;
    }
}
