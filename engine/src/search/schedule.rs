//! What a run does next: another round and of what size, a pass over the cycles, or a stop.

use std::time::Instant;

use super::{Phase, Run, SMALL, Search, Suggest};
use crate::backup::{Lane, NOISE};
use crate::decide::PROOF;
use crate::error::require;
use crate::graph::Kind;
use crate::solve::Gain;
use crate::{Domain, Error, Stop};

/// The work that descents do before the next solve, after one that took `work`. Until then they follow bounds that may
/// be stale, and on cycles that wastes more expansions than a solve costs.
fn work_between_solves(work: usize, gain: Gain) -> usize {
    match gain {
        Gain::Little => 32 * work,
        Gain::Updates => work,
        Gain::Cycles => work / 2,
    }
}

/// The effort at which the solver gives up on a cycle.
const MOST_EFFORT: u32 = 8;

impl<D: Domain> Search<D> {
    /// Runs rounds until one needs the evaluator, which returns true, or the run stops.
    pub(super) fn advance(&mut self, run: &mut Run<D>, suggest: &mut Suggest<D>) -> Result<bool, Error> {
        self.round.abandon();
        if let Some(asked) = run.limits.at_least {
            require((0.0..=1.0).contains(&asked), "`at_least`", "a probability from 0 to 1", asked)?;
        }
        while run.stop.is_none() {
            if !run.is_refining() && self.selector.work >= self.solve_work.max(16) {
                self.solve(run, 0);
            }
            self.change_phase(run, suggest)?;
            let batch = match self.next_batch_size(run) {
                Ok(batch) => batch,
                Err(stop) => {
                    run.stop = Some(stop);
                    break;
                }
            };
            if !self.select(run, batch)? {
                if !matches!(run.phase, Phase::Search) {
                    continue;
                }
                // Nothing is left to explore, so what gap remains is a cycle's doing.
                let converged = self.solve(run, run.stalls);
                run.stalls += 1;
                if converged && run.stalls > 1 || run.stalls > MOST_EFFORT {
                    run.stop = Some(Stop::Exhausted);
                }
            } else if self.round.misses().is_empty() {
                self.complete(run, &[])?;
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How the root's bounds end the run, if they do.
    pub(super) fn verdict(&self, run: &Run<D>) -> Option<Stop> {
        let (node, basis) = (&self.graph[run.root], self.graph.basis);
        let stated = node.kind != Kind::Expanded || !basis.sampled && !basis.learned;
        if node.is_unlisted() || node.values[Lane::Lower] == 0.0 && node.values.gap() > NOISE {
            // However little the best policy may be worth, it has yet to be found.
            None
        } else if stated && node.values[Lane::Upper] - node.values[Lane::Lower] <= PROOF {
            Some(Stop::Proved)
        } else if self.has_enough(run) {
            Some(Stop::Reached)
        } else {
            // Under a fixed width the last bit of the gap may still decide whether there is a proof.
            let least = if stated && node.values[Lane::Upper] - node.values[Lane::UpperWithinWidth] <= PROOF {
                0.0
            } else {
                PROOF
            };
            (node.values.gap() <= least).then_some(Stop::Exhausted)
        }
    }

    /// How many jobs the limits allow the next round, or why they allow none.
    fn next_batch_size(&self, run: &Run<D>) -> Result<usize, Stop> {
        // A long chore's whole chance may be less than rounding, and its plan is wanted all the same.
        let values = self.graph[run.root].values;
        let awaits_plan =
            matches!(run.phase, Phase::WarmStart) && values[Lane::Lower] == 0.0 && values.gap() > 0.0;
        let verdict = self.verdict(run).filter(|_| !run.is_refining() && !awaits_plan);
        if let Some(stop) = verdict.or_else(|| run.clock.interruption()) {
            return Err(stop);
        }
        let budget = usize::try_from(run.limits.budget - run.stats.expansions).unwrap_or(usize::MAX);
        if budget == 0 {
            return Err(Stop::Budget);
        }
        if self.graph[run.root].is_unlisted() {
            return Ok(1);
        }
        if self.has_spent_simulations(run) {
            return Err(Stop::Simulations);
        }
        let room = run.limits.memory.saturating_sub(self.graph.bytes()) / self.round.bytes_per_job.max(1);
        if room == 0 || self.graph.is_full() {
            return Err(Stop::Memory);
        }
        let reserved = self.closing_seconds();
        match self.job_rate.units_in(run.clock.seconds_left() - reserved) {
            // One slow round must not starve every later run, so each run gets at least one.
            0 if run.stats.rounds > 0 => Err(Stop::Deadline),
            time => Ok(self.options.batch.min(budget).min(room).min(time.max(1))),
        }
    }

    /// The time to set aside for reading off the answer.
    fn closing_seconds(&self) -> f64 {
        self.route_rate
            .seconds_for(self.graph.size())
            .max(self.solve_rate.seconds_for(self.graph.size()) / 4.0)
    }

    /// Solves the cycles if there can be any and the deadline allows. Returns whether they converged.
    pub(super) fn solve(&mut self, run: &mut Run<D>, effort: u32) -> bool {
        let size = self.graph.size();
        if !self.graph[run.root].is_tangled {
            return true;
        }
        if self.solve_rate.seconds_for(size) > run.clock.seconds_left() && run.stalls == 0 {
            return false;
        }
        let started = Instant::now();
        let (solved, gain) = self.graph.solve(&[run.root], self.tolerance(), effort, &run.clock);
        let seconds = started.elapsed().as_secs_f64();
        self.solve_rate.record(seconds, size.max(SMALL));
        run.stats.phases.backup += seconds;
        self.solve_work = work_between_solves(solved.work, gain);
        self.selector.work = 0;
        solved.converged
    }
}
