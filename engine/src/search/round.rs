//! One round: select, list subgoals, consult the cache, then expand and back up.

use std::sync::Arc;
use std::time::Instant;

use super::{Run, Search, WORK_PER_EXPANSION};
use crate::error::require_length;
use crate::expand::LeafOf;
use crate::graph::{NodeId, digest};
use crate::pace::{Rate, map_jobs};
use crate::select::Job;
use crate::{Domain, Error, Evaluation};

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
    Expand { source: Source<D>, proposed: bool },
    Draw { choice: usize, counts: bool },
}

/// A round between its selection and its evaluations. The buffers live across rounds.
pub(super) struct Round<D: Domain> {
    work: Vec<(NodeId, Work<D>)>,
    misses: Vec<LeafOf<D>>,
    /// Whether the evaluations are the evaluator's own, and so may go into the cache.
    pub share: bool,
    started: Instant,
    handed_over: Instant,
    /// Draws so far, which gives each its own seed.
    draws: u64,
    targets: Vec<(NodeId, f64)>,
    list_rate: Rate,
    expand_rate: Rate,
    widen_rate: Rate,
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
            started: Instant::now(),
            handed_over: Instant::now(),
            draws: 0,
            targets: Vec::new(),
            list_rate: Rate::default(),
            expand_rate: Rate::default(),
            widen_rate: Rate::default(),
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
}

impl<D: Domain> Search<D> {
    /// Fills the round with descents. Those that wait are served in waves, each widened in parallel. Returns
    /// whether the graph grew.
    fn descend(&mut self, run: &mut Run, batch: usize) -> Result<bool, Error> {
        let Self { domain, graph, options, selector, round, .. } = self;
        selector.start_round();
        selector.fill(graph, run.root, options, batch);
        let grows = !selector.waiting.is_empty();
        for wave in 0..WAVES {
            if selector.waiting.is_empty() {
                break;
            }
            let started = Instant::now();
            let expander = run.expander(domain, graph, options);
            let growths =
                map_jobs(&selector.waiting, &mut round.widen_rate, options, |_, it| expander.widen(it.node))?;
            for (waiting, growth) in selector.waiting.iter().zip(growths) {
                run.opened += graph.grow(domain, waiting.node, growth, &mut round.targets) as u64;
            }
            round.widenings += selector.waiting.len();
            let (widened, is_late) = (Instant::now(), run.clock.interruption().is_some());
            run.stats.phases.expand += (widened - started).as_secs_f64();
            run.stats.phases.select -= (widened - started).as_secs_f64();
            if is_late {
                break;
            }
            selector.resume(graph, options);
            if wave < REFILLS {
                selector.fill(graph, run.root, options, batch);
            }
        }
        Ok(grows)
    }

    /// Starts a round of up to `batch` jobs. Returns whether it found anything to do.
    pub(super) fn select(&mut self, run: &mut Run, batch: usize) -> Result<bool, Error> {
        self.round.abandon();
        (self.round.started, self.round.bytes_before, self.round.widenings) =
            (Instant::now(), self.graph.bytes(), 0);
        let grew = self.descend(run, batch)?;
        let selected = Instant::now();
        run.stats.phases.select += (selected - self.round.started).as_secs_f64();
        if self.selector.jobs.is_empty() && !grew {
            self.back_up_touched();
            return Ok(false);
        }

        let expander = run.expander(&self.domain, &self.graph, &self.options);
        let listed =
            map_jobs(&self.selector.jobs, &mut self.round.list_rate, &self.options, |_, job| match *job {
                Job::Expand(node) => expander.list(node).map(Some),
                _ => Ok(None),
            })?;
        // Draws name a choice by its index, so they go before any proposal can move it.
        let passing = self.selector.passing_draws.iter();
        self.round.work.extend(passing.map(|&(node, choice)| (node, Work::Draw { choice, counts: false })));
        for (&job, listed) in self.selector.jobs.iter().zip(listed) {
            let work = match (job, listed) {
                (Job::Draw(node, choice), _) => (node, Work::Draw { choice, counts: true }),
                (Job::Expand(node), Some((leaf, proposed))) => {
                    let source = if leaf.subgoals.is_empty() {
                        Source::Empty
                    } else if let Some(hit) = self.cached(&leaf) {
                        Source::Hit(leaf, hit)
                    } else {
                        self.round.misses.push(leaf);
                        Source::Miss(self.round.misses.len() - 1)
                    };
                    (node, Work::Expand { source, proposed })
                }
                (Job::Expand(_), None) => continue,
            };
            self.round.work.push(work);
        }
        if self.graph.basis.sampled {
            self.round.work.sort_by_key(|(_, work)| !matches!(work, Work::Draw { .. }));
        }
        self.round.handed_over = Instant::now();
        run.stats.phases.expand += (self.round.handed_over - selected).as_secs_f64();
        Ok(true)
    }

    fn context(&self, model: u64, leaf: &LeafOf<D>) -> u64 {
        digest((model, self.domain.fingerprint(), &leaf.subgoals))
    }

    fn cached(&self, leaf: &LeafOf<D>) -> Option<Arc<Evaluation>> {
        let (cache, model) = self.cache.as_ref()?;
        cache.get(self.context(*model, leaf), &leaf.state)
    }

    /// Ends the round. On an error the graph is as selection left it.
    pub(super) fn complete(&mut self, run: &mut Run, evaluations: Vec<Evaluation>) -> Result<(), Error> {
        let evaluated = Instant::now();
        run.stats.phases.evaluate += (evaluated - self.round.handed_over).as_secs_f64();
        require_length("evaluations", self.round.misses.len(), evaluations.len())?;
        let pairs = || self.round.misses.iter().zip(&evaluations);
        pairs().try_for_each(|(leaf, evaluation)| evaluation.check(leaf.subgoals.len()))?;
        if let Some((cache, model)) = self.cache.as_ref().filter(|_| self.round.share) {
            for (leaf, evaluation) in pairs() {
                cache.insert(
                    self.context(*model, leaf),
                    &leaf.state,
                    self.domain.heap_bytes(&leaf.state),
                    evaluation,
                );
            }
        }

        let Round { work, misses, draws, expand_rate, targets, .. } = &mut self.round;
        let expander = run.expander(&self.domain, &self.graph, &self.options);
        let growths = map_jobs(work, expand_rate, &self.options, |index, (node, work)| match work {
            Work::Expand { source: Source::Miss(miss), proposed } => {
                expander.expand(*node, &misses[*miss].subgoals, *proposed, &evaluations[*miss])
            }
            Work::Expand { source: Source::Hit(leaf, hit), proposed } => {
                expander.expand(*node, &leaf.subgoals, *proposed, hit)
            }
            Work::Expand { source: Source::Empty, proposed } => {
                expander.expand(*node, &[], *proposed, &Evaluation::score(0.0))
            }
            Work::Draw { choice, .. } => expander.draw(*node, *choice, *draws + index as u64),
        })?;
        *draws += work.len() as u64;

        for ((node, work), growth) in work.iter().zip(growths) {
            let stored = self.graph[*node].stored;
            run.opened += self.graph.grow(&self.domain, *node, growth, targets) as u64;
            run.stored += u64::from(self.graph[*node].stored - stored);
            let evaluation = match work {
                Work::Expand { source: Source::Miss(miss), .. } => Some(&evaluations[*miss]),
                Work::Expand { source: Source::Hit(_, hit), .. } => {
                    run.stats.cache_hits += 1;
                    Some(&**hit)
                }
                _ => None,
            };
            self.graph.basis.scored |= evaluation.is_some_and(|evaluation| !evaluation.calibrated);
            run.stats.expansions +=
                u64::from(evaluation.is_some() || matches!(work, Work::Draw { counts: true, .. }));
        }
        let jobs = self.selector.jobs.len().max(self.round.widenings / WAVES).max(1);
        let added = self.graph.bytes() - self.round.bytes_before;
        self.round.bytes_per_job = (7 * self.round.bytes_per_job + added / jobs) / 8;
        let grown = Instant::now();
        run.stats.phases.expand += (grown - evaluated).as_secs_f64();

        self.back_up_touched();
        self.selector.work += WORK_PER_EXPANSION * jobs;
        (run.stats.rounds, run.stalls) = (run.stats.rounds + 1, 0);
        let ended = Instant::now();
        run.stats.phases.backup += (ended - grown).as_secs_f64();
        self.job_rate.record((ended - self.round.started).as_secs_f64(), jobs);
        Ok(())
    }

    /// Backs up each node that the round entered once, children before the parents that led to them.
    fn back_up_touched(&mut self) {
        for node in self.selector.entered() {
            self.graph.back_up(node, self.options.tolerance, &mut self.worths);
        }
        self.graph.version += 1;
    }
}
