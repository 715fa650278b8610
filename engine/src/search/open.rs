//! Giving choices their outcomes. A simulator is slow, so its calls go in batches and are counted.

use std::time::Instant;

use super::{Run, Search};
use crate::error::require_length;
use crate::expand::{FIRST_DRAWS, Growth, Opened};
use crate::graph::NodeId;
use crate::pace::{Clock, Rate, map_jobs};
use crate::{Attempt, Domain, Error, Outcomes, Simulated};

/// Calls of the simulator for one choice.
pub(super) struct Order {
    pub node: NodeId,
    pub choice: usize,
    pub calls: u64,
}

impl<D: Domain> Run<D> {
    pub(super) fn simulations_left(&self) -> u64 {
        self.limits.simulations.saturating_sub(self.stats.simulations)
    }
}

impl<D: Domain> Search<D> {
    /// How many more of a node's choices to open: one, or a share of those that are open.
    pub(super) fn widening(&self, node: NodeId, root: NodeId) -> usize {
        let (open, stored) = (self.graph[node].open as usize, self.graph[node].stored as usize);
        let count = if open == 0 && node == root {
            self.options.width.initial().min(self.options.batch)
        } else {
            open / 2
        };
        count.max(1).min(stored - open)
    }

    /// Opens so many choices from the reserve of each node. The limits may leave some unopened.
    pub(super) fn open(&mut self, run: &mut Run<D>, counts: &[(NodeId, usize)]) -> Result<(), Error> {
        let calls = match self.domain.simulated() {
            Simulated::No => return self.open_listed(run, counts),
            Simulated::Exactly => 1,
            Simulated::WithNoise => FIRST_DRAWS as u64,
        };
        let mut orders = Vec::new();
        for &(node, count) in counts {
            let next = self.graph[node].open_choices().end;
            orders.extend((next..next + count).map(|choice| Order { node, choice, calls }));
        }
        self.simulate(run, orders)
    }

    fn open_listed(&mut self, run: &mut Run<D>, counts: &[(NodeId, usize)]) -> Result<(), Error> {
        let Self { domain, graph, options, round, .. } = self;
        let expander = run.expander(domain, graph, options);
        let growths = map_jobs(counts, &mut round.widen_rate, options, |_, &(node, count)| {
            expander.widen(node, count)
        })?;
        for (&(node, _), growth) in counts.iter().zip(growths) {
            run.opened += graph.grow(domain, options, node, growth, &mut round.targets) as u64;
        }
        Ok(())
    }

    /// Carries out as many of `orders` as the limits allow. A choice that is not open must be the next of
    /// its node's reserve.
    pub(super) fn simulate(&mut self, run: &mut Run<D>, mut orders: Vec<Order>) -> Result<(), Error> {
        keep_calls(&mut orders, run.simulations_left());
        if orders.is_empty() {
            return Ok(());
        }
        let (graph, expander) = (&self.graph, run.expander(&self.domain, &self.graph, &self.options));
        let (mut attempts, mut ordered) = (Vec::new(), rustc_hash::FxHashMap::default());
        for &Order { node, choice, calls } in &orders {
            let drawn = ordered.entry(choice).or_insert_with(|| graph.draws(choice));
            for serial in *drawn..*drawn + calls {
                let seed = expander.draw_seed(node, serial);
                attempts.push(Attempt::new(graph.state(node), &graph.choices[choice].subgoal, seed));
            }
            *drawn += calls;
        }
        let results = in_time(&self.domain, &attempts, &mut self.round.simulate_rate, &run.clock)?;
        keep_calls(&mut orders, results.len() as u64);

        let (calls, mut results, mut growths) = (results.len() as u64, results.into_iter(), Vec::new());
        for &Order { node, choice, calls } in &orders {
            let mut opened = Opened::new(self.domain.simulated() == Simulated::WithNoise);
            for outcomes in results.by_ref().take(calls as usize) {
                expander.add_outcomes(node, &graph.choices[choice], outcomes, &mut opened)?;
            }
            let is_open = graph[node].open_choices().contains(&choice);
            growths.push(if is_open {
                Growth::Drawn(choice, opened)
            } else {
                Growth::Wider([opened].into())
            });
        }
        run.stats.simulations += calls;
        for (order, growth) in orders.iter().zip(growths) {
            run.opened +=
                self.graph.grow(&self.domain, &self.options, order.node, growth, &mut self.round.targets)
                    as u64;
        }
        Ok(())
    }
}

/// Cuts `orders` to their first `most` calls.
fn keep_calls(orders: &mut Vec<Order>, mut most: u64) {
    for order in orders.iter_mut() {
        order.calls = order.calls.min(most);
        most -= order.calls;
    }
    orders.retain(|order| order.calls > 0);
}

/// The outcomes of as many of `attempts` as there is time for. They go in one batch if that is expected to fit, which the
/// very first call is made alone to find out.
fn in_time<D: Domain>(
    domain: &D,
    attempts: &[Attempt<D::State, D::Subgoal>],
    rate: &mut Rate,
    clock: &Clock,
) -> Result<Vec<Outcomes<D::State>>, Error> {
    let mut results = Vec::with_capacity(attempts.len());
    while results.len() < attempts.len() && clock.interruption().is_none() {
        let is_measured = rate.seconds_for(1) > 0.0;
        let count = if is_measured { rate.units_in(clock.seconds_left()).max(1) } else { 1 };
        let rest = &attempts[results.len()..];
        let (batch, started) = (&rest[..count.min(rest.len())], Instant::now());
        let outcomes = domain.simulate(batch).map_err(Error::Domain)?;
        require_length("simulated outcomes", batch.len(), outcomes.len())?;
        rate.record(started.elapsed().as_secs_f64(), batch.len());
        results.extend(outcomes);
    }
    Ok(results)
}
