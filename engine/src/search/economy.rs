//! Making the policy cheaper, once its value is settled.
//!
//! First the domain may shorten the plan, and its way is carried into the graph. Then the subgoals that may be as safe
//! are explored by uniform-cost search, as far as an allowance goes. The explored policy takes whatever turns out cheaper.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::{Carried, Run, Search};
use crate::backup::Lane;
use crate::graph::{Kind, NodeId};
use crate::select::Job;
use crate::solve::EQUALLY_SAFE;
use crate::{Domain, Error, Simulated, Stop, Width};

/// Beyond its floor, the uniform-cost search may do one part in this many of the work that the run has done.
const SHARE: u64 = 16;

/// An expansion counts as this many opened subgoals.
const EXPANSION: u64 = 4;

/// A run that has a plan and no proof has it shortened once one part in this many of its budget or time is left.
const LAST_PART: u32 = 5;

pub(super) struct Economy<Subgoal> {
    stage: Stage,
    /// The plan that the run was handed, if it has kept the graph too. An earlier run has done what can be done for it.
    followed: Vec<Subgoal>,
    has_shortened_unproved: bool,
}

enum Stage {
    Waiting,
    /// A shortened plan is being carried in.
    Carrying,
    Exploring(Frontier),
    Done,
}

/// The state of the uniform-cost search.
struct Frontier {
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

impl<Subgoal> Economy<Subgoal> {
    pub fn new(followed: Vec<Subgoal>) -> Self {
        Self { stage: Stage::Waiting, followed, has_shortened_unproved: false }
    }

    /// Whether the rounds are its own, whatever the root's bounds are.
    pub fn is_at_work(&self) -> bool {
        matches!(self.stage, Stage::Carrying | Stage::Exploring(_))
    }
}

impl<D: Domain> Run<D> {
    fn is_nearly_spent(&self) -> bool {
        self.limits.budget - self.stats.expansions <= self.limits.budget / u64::from(LAST_PART)
            || self.clock.seconds_left() < (self.limits.time / LAST_PART).as_secs_f64()
    }
}

impl<D: Domain> Search<D> {
    /// Moves on to the next stage, if it is time for that.
    pub(super) fn economise(&mut self, run: &mut Run<D>) -> Result<(), Error> {
        match &run.economy.stage {
            Stage::Waiting => self.start_economy(run)?,
            Stage::Carrying if run.carried.is_in_graph() => {
                run.economy.stage = if self.is_settled(run) { self.frontier(run) } else { Stage::Waiting };
            }
            Stage::Exploring(frontier) if frontier.queue.is_empty() => self.end_economy(run),
            _ => {}
        }
        Ok(())
    }

    fn is_settled(&self, run: &Run<D>) -> bool {
        matches!(self.verdict(run), Some(Stop::Proved | Stop::Reached))
    }

    fn wants_economy(&self, run: &Run<D>) -> bool {
        let is_priced = self.graph.is_priced(&self.domain, run.root);
        let is_wanted = run.limits.economise.unwrap_or(is_priced || run.limits.at_least.is_some());
        // Draws have no end, so there would be no cheapest among them to find.
        is_wanted && self.domain.simulated() == Simulated::No && (is_priced || !self.graph.basis.proposed)
    }

    fn start_economy(&mut self, run: &mut Run<D>) -> Result<(), Error> {
        let root = &self.graph[run.root];
        if root.kind != Kind::Expanded || root.values[Lane::Lower] == 0.0 || !run.carried.is_in_graph() {
            return Ok(());
        }
        let is_settled = self.is_settled(run);
        if !is_settled && (run.economy.has_shortened_unproved || !run.is_nearly_spent()) {
            return Ok(());
        }
        run.economy.has_shortened_unproved = true;
        if !self.wants_economy(run) || run.clock.interruption().is_some() {
            run.economy.stage = Stage::Done;
            return Ok(());
        }

        self.graph.route(&self.domain, vec![run.root], &run.clock);
        let plan = self.graph.explored_plan(run.root);
        if plan == run.economy.followed && run.limits.at_least.is_none() {
            if is_settled {
                run.economy.stage = Stage::Done;
            }
            return Ok(());
        }
        if let Some(steps) = self.shortened(run, &plan)? {
            run.carried = Carried::new(steps).after_guesses(run.carried.guesses);
            run.economy.stage = Stage::Carrying;
        } else if is_settled {
            run.economy.stage = self.frontier(run);
        }
        Ok(())
    }

    fn shortened(&self, run: &Run<D>, plan: &[D::Subgoal]) -> Result<Option<crate::Steps<D>>, Error> {
        // A fixed width is a cap on what the search may try, and the domain knows nothing of it.
        if self.options.width != Width::Auto || self.graph.basis.learned {
            return Ok(None);
        }
        let half = std::time::Duration::try_from_secs_f64(run.clock.seconds_left() / 2.0);
        let limits = run.limits.clone().at_most(half.unwrap_or(std::time::Duration::MAX));
        self.domain
            .shorten(self.graph.state(run.root), plan, run.stats.expansions, &limits)
            .map_err(Error::Domain)
    }

    fn frontier(&mut self, run: &Run<D>) -> Stage {
        self.graph.route(&self.domain, vec![run.root], &run.clock);
        let bound = self.graph.policy_costs(&self.domain, &[run.root]).get(&run.root).copied();
        let start = Path { cost: 0, node: run.root };
        Stage::Exploring(Frontier {
            queue: BinaryHeap::from([Reverse(start)]),
            closed: FxHashSet::default(),
            bound: bound.unwrap_or(f64::INFINITY),
            work_left: run.limits.economy_floor.max((EXPANSION * run.stats.expansions + run.opened) / SHARE),
        })
    }

    /// Follows the cheapest paths until `batch` of them end in leaves, which it selects.
    pub(super) fn select_cheapest(&mut self, run: &mut Run<D>, batch: usize) -> Result<(), Error> {
        let mut frontier = match std::mem::replace(&mut run.economy.stage, Stage::Done) {
            Stage::Exploring(frontier) => frontier,
            other => {
                run.economy.stage = other;
                return Ok(());
            }
        };
        let mut at_leaves = Vec::new();
        while self.selector.jobs.len() < batch
            && frontier.work_left > 0
            && run.clock.interruption().is_none()
            && let Some(Reverse(path)) = frontier.queue.pop()
        {
            if f64::from_bits(path.cost) >= frontier.bound {
                frontier.queue.clear();
            } else if self.graph[path.node].kind == Kind::Expanded {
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
        run.economy.stage = Stage::Exploring(frontier);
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
    pub(super) fn end_economy(&mut self, run: &mut Run<D>) {
        if let Stage::Exploring(frontier) = std::mem::replace(&mut run.economy.stage, Stage::Done) {
            let mut nodes: Vec<NodeId> = frontier.closed.into_iter().collect();
            nodes.retain(|&node| !self.graph[node].values.is_settled());
            nodes.sort_unstable();
            self.graph.solve(&nodes, self.tolerance(), 1, &run.clock);
        }
    }
}
