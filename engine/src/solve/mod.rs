//! Passes over the tangled part of the graph, for what backups along descents cannot do: collapse loops that
//! can run for ever, converge on the other cycles, and find a policy that makes progress.

mod components;
mod costs;
mod eliminate;
mod lists;
mod model;
mod pareto;
mod route;
mod sweep;

use crate::Domain;
use crate::backup::{Lane, NOISE, Values};
use crate::graph::{Graph, NodeId};
use crate::pace::Clock;
use model::Model;
pub(crate) use pareto::{Fronts, Point, ROUNDING};
pub(crate) use route::EQUALLY_SAFE;

/// What a pass did.
pub(crate) struct Solved {
    /// Its cost, in nodes and edges read.
    pub work: usize,
    /// Whether the values reached their fixed point.
    pub converged: bool,
}

/// How much a pass did that the descents' own backups would not have.
#[derive(Clone, Copy)]
pub(crate) enum Gain {
    /// It moved hardly a node, as where nodes seldom have two ways in.
    Little,
    /// It brought nodes up to date that had missed a change below them.
    Updates,
    /// It did that on cycles, where no backup can lower an upper bound.
    Cycles,
}

/// A pass gains little if it moves fewer than one node in this many.
const IDLE: usize = 100;

impl<D: Domain> Graph<D> {
    /// Brings every open node that `starts` reach up to date. Each unit of `effort` allows four times
    /// as much work on cycles that converge slowly. An interrupted pass leaves the bounds sound.
    pub fn solve(&mut self, starts: &[NodeId], tolerance: f64, effort: u32, clock: &Clock) -> (Solved, Gain) {
        let (nodes, model) = Model::snapshot(self, starts);
        let mut solved = Solved { work: 8 * model.size() + self.len(), converged: false };
        let Some(order) = components::collapse(&model, clock) else { return (solved, Gain::Updates) };
        let has_cycles = order.components.len() < nodes.len();
        let before: Vec<_> = nodes.iter().map(|&node| (self[node].values, self[node].steps)).collect();
        let mut quotient = model.quotient(&order.class, order.classes);
        drop(model);
        solved.converged = true;
        for component in order.components {
            let result = sweep::converge(&mut quotient, component, effort, clock);
            solved.work += result.work;
            solved.converged &= result.converged;
        }
        for (&node, &class) in nodes.iter().zip(&order.class) {
            self.update(node, quotient.values[class as usize]);
        }
        self.version += 1;
        if clock.interruption().is_none() {
            drop(quotient);
            self.count_steps(nodes.clone(), tolerance);
        }
        let has_moved = |&(&node, (values, steps)): &(&NodeId, (Values, f32))| {
            self[node].values.distance(values) > NOISE || (self[node].steps - steps).abs() > 1.0
        };
        let gain = if nodes.iter().zip(before).filter(has_moved).count() < nodes.len() / IDLE {
            Gain::Little
        } else if has_cycles {
            Gain::Cycles
        } else {
            Gain::Updates
        };
        (solved, gain)
    }

    /// The choice that achieves the node's lower bound, if [`route`](Self::route) has found one.
    pub fn policy(&self, node: NodeId) -> Option<usize> {
        let node = &self[node];
        (node.routed == self.version && node.values[Lane::Lower] > 0.0)
            .then(|| (node.first + node.policy) as usize)
    }
}
