//! Making the policy cheaper, once its value is settled.
//!
//! The subgoals that may be as safe are explored by uniform-cost search, as far as an allowance goes. The explored policy
//! takes whatever turns out cheaper.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::{Phase, Run, Search};
use crate::backup::Lane;
use crate::graph::{Kind, NodeId};
use crate::select::Job;
use crate::solve::EQUALLY_SAFE;
use crate::{Domain, Error};

/// Beyond its floor, the uniform-cost search may do one part in this many of the work that the run has done.
const SHARE: u64 = 16;

/// An expansion counts as this many opened subgoals.
const EXPANSION: u64 = 4;

/// The state of the uniform-cost search.
pub(super) struct Frontier {
    queue: BinaryHeap<Reverse<Path>>,
    closed: FxHashSet<NodeId>,
    /// The explored policy's cost, until a subgoal with several outcomes is met. A dearer path may then be an unlikely part of
    /// a cheaper policy, so there is no bound.
    bound: f64,
    work_left: u64,
}

/// A path from the root.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    /// The bits of a float, which sort as the floats do since none is negative.
    cost: u64,
    node: NodeId,
}

impl Frontier {
    pub fn is_exhausted(&self) -> bool {
        self.queue.is_empty()
    }
}

impl<D: Domain> Search<D> {
    pub(super) fn frontier(&mut self, run: &Run<D>) -> Frontier {
        self.graph.route(&self.domain, vec![run.root], &run.clock);
        let bound = self.graph.policy_costs(&self.domain, &[run.root]).get(&run.root).copied();
        let start = Path { cost: 0, node: run.root };
        Frontier {
            queue: BinaryHeap::from([Reverse(start)]),
            closed: FxHashSet::default(),
            bound: bound.unwrap_or(f64::INFINITY),
            work_left: run.limits.economy_floor.max((EXPANSION * run.stats.expansions + run.opened) / SHARE),
        }
    }

    /// Follows the cheapest paths until `batch` of them end in leaves, which it selects.
    pub(super) fn select_cheapest(&mut self, run: &mut Run<D>, batch: usize) -> Result<(), Error> {
        let Phase::Refine(mut frontier) = std::mem::replace(&mut run.phase, Phase::Search) else {
            return Ok(());
        };
        let mut at_leaves = Vec::new();
        while self.selector.jobs.len() < batch
            && frontier.work_left > 0
            && run.clock.interruption().is_none()
            && let Some(Reverse(path)) = frontier.queue.pop()
        {
            if f64::from_bits(path.cost) >= frontier.bound {
                frontier.queue.clear();
            } else if !self.graph[path.node].is_unlisted() {
                if frontier.closed.insert(path.node) {
                    self.extend_path(run, &mut frontier, path)?;
                }
            } else if !self.selector.has_entered(&self.graph, path.node) {
                self.selector.enter(&mut self.graph, path.node);
                self.selector.jobs.push(Job::Expand(path.node));
                frontier.work_left = frontier.work_left.saturating_sub(EXPANSION);
                at_leaves.push(Reverse(path));
                // No descent leads here, so nothing above is backed up.
                self.graph.tangle(path.node);
            }
        }
        frontier.queue.extend(at_leaves);
        if frontier.work_left == 0 {
            frontier.queue.clear();
        }
        run.phase = Phase::Refine(frontier);
        Ok(())
    }

    /// Opens the subgoals at the end of `path`, and queues the outcomes of those that may be safe enough.
    fn extend_path(&mut self, run: &mut Run<D>, frontier: &mut Frontier, path: Path) -> Result<(), Error> {
        let node = path.node;
        let unopened = u64::from(self.graph[node].stored - self.graph[node].open).min(frontier.work_left);
        frontier.work_left = frontier.work_left.saturating_sub(unopened + 1);
        self.graph.tangle(node);
        if unopened > 0 {
            self.open(run, &[(node, unopened as usize)])?;
        }

        let graph = &self.graph;
        let share = if run.limits.at_least.is_some() { 0.0 } else { 1.0 - EQUALLY_SAFE };
        for choice in graph[node].open_choices() {
            let upper = graph.action_value(node, choice).values[Lane::Upper];
            if upper == 0.0 || upper < share * graph[node].values[Lane::Lower] {
                continue;
            }
            let cost = (f64::from_bits(path.cost) + graph.cost_to_move(&self.domain, node, choice)).to_bits();
            for (child, chance) in graph.moves(node, choice) {
                if matches!(graph[child].kind, Kind::Leaf | Kind::Expanded)
                    && !frontier.closed.contains(&child)
                {
                    frontier.queue.push(Reverse(Path { cost, node: child }));
                    if chance < 1.0 {
                        frontier.bound = f64::INFINITY;
                    }
                }
            }
        }
        Ok(())
    }

    /// Brings the values of what the uniform-cost search has explored up to date.
    pub(super) fn end_refinement(&mut self, run: &mut Run<D>) {
        if let Phase::Refine(frontier) = std::mem::replace(&mut run.phase, Phase::Search) {
            let mut nodes: Vec<NodeId> = frontier.closed.into_iter().collect();
            nodes.retain(|&node| !self.graph[node].values.is_settled());
            nodes.sort_unstable();
            self.graph.solve(&nodes, self.tolerance(), 1, &run.clock);
        }
    }
}
