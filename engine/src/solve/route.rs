//! Fewest expected steps, or the least expected cost, among the choices that are tied in value.
//!
//! The tied choices form a shortest-path problem. A policy that keeps the value at every
//! step and can always still reach the goal achieves that value, so it neither loses nor dithers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::eliminate::{Row, evaluate};
use super::lists::Lists;
use super::model::Numbering;
use crate::Domain;
use crate::backup::Lane;
use crate::graph::{Graph, Kind, NONE, NodeId};
use crate::pace::Clock;

/// Lower bounds within this share of each other are equally safe.
pub(crate) const EQUALLY_SAFE: f64 = 1e-10;

/// A free subgoal counts as this share of the cheapest other, so that a policy takes no more of them than it needs.
const FREE: f32 = 1e-3;

/// The sweeps that refine steps which only guide selection, and the most for the policy returned.
const GUIDE_SWEEPS: usize = 2;
const POLICY_SWEEPS: usize = 1000;

/// The most rounds of policy iteration.
const IMPROVEMENTS: usize = 32;

struct Way {
    node: u32,
    /// The choice, counted from its node's first.
    offset: u32,
    /// The expected tries until something changes, or their cost.
    tries: f32,
    /// The probability of an outcome whose steps are fixed, and its mean steps.
    exit: f32,
    exit_steps: f32,
    /// The probability of an outcome from which no way to the goal is known.
    lost: f32,
}

struct Routes {
    nodes: Vec<NodeId>,
    ways: Lists<Way>,
    /// For each way, its other outcomes with their probabilities. The steps that guide selection are those given
    /// success, while a policy pays for its failures too.
    links: Lists<(u32, f32)>,
    /// For each node, the ways that can lead to it.
    incoming: Lists<u32>,
}

/// The nodes that can reach an exit, nearest first, with a way for each that gets nearer.
struct Ladder {
    order: Vec<u32>,
    way: Vec<u32>,
    steps: Vec<f32>,
}

impl<D: Domain> Graph<D> {
    /// Recounts the steps that guide selection, for `nodes` and all that their tied choices reach.
    pub(super) fn count_steps(&mut self, nodes: Vec<NodeId>, tolerance: f64) {
        let routes = Routes::new(self, nodes, Lane::Estimate, tolerance);
        let mut ladder = routes.ladder();
        for _ in 0..GUIDE_SWEEPS {
            routes.sweep(&mut ladder);
        }
        for &node in &ladder.order {
            self[routes.nodes[node as usize]].steps = ladder.steps[node as usize];
        }
    }

    /// Stores, from each of `starts` on, a policy that achieves the lower bounds. Returns the size of the work.
    pub fn route(&mut self, domain: &D, mut starts: Vec<NodeId>, clock: &Clock) -> usize {
        starts.retain(|&node| self[node].kind == Kind::Expanded && self[node].values[Lane::Lower] > 0.0);
        if starts.iter().all(|&node| self.policy(node).is_some()) {
            return 0;
        }
        let mut routes = Routes::new(self, starts, Lane::Lower, EQUALLY_SAFE);
        let is_priced = routes.price(self, domain);
        let mut ladder = routes.ladder();
        let cheapest = if is_priced { routes.iterate_policy(&ladder, clock) } else { None };
        let policy = cheapest.unwrap_or_else(|| {
            for _ in 0..POLICY_SWEEPS {
                if routes.sweep(&mut ladder) < 1e-4 || clock.interruption().is_some() {
                    break;
                }
            }
            routes.policy(&ladder)
        });
        // A policy patched together from two routings could loop, so this one replaces any other.
        self.version += 1;
        for &number in &ladder.order {
            let version = self.version;
            let node = &mut self[routes.nodes[number as usize]];
            node.policy = routes.ways.items()[policy[number as usize] as usize].offset;
            node.routed = version;
        }
        routes.nodes.len() + routes.links.items().len()
    }
}

impl Routes {
    fn new<D: Domain>(graph: &Graph<D>, starts: Vec<NodeId>, lane: Lane, tolerance: f64) -> Self {
        let mut numbering = Numbering::new(graph.len(), &starts);
        let (mut ways, mut links, mut actions) = (Lists::new(), Lists::new(), Vec::new());
        while let Some(&id) = numbering.nodes.get(ways.len()) {
            graph.action_values(id, &mut actions);
            // The policy may use any choice that matches the node's own bound, stale or not: the choice
            // that last raised the bound is then among them, and those choices never form a trap.
            let best = match lane {
                Lane::Lower => graph[id].values[lane],
                _ => actions.iter().map(|action| action.values[lane]).fold(0.0, f64::max),
            };
            for action in actions
                .iter()
                .filter(|it| it.values[lane] > 0.0 && it.values[lane] >= best * (1.0 - tolerance))
            {
                let offset = action.choice as u32 - graph[id].first;
                let mut way = Way {
                    node: ways.len() as u32,
                    offset,
                    tries: action.steps,
                    exit: 1.0,
                    exit_steps: 0.0,
                    lost: 0.0,
                };
                if !graph.outcomes(action.choice).is_empty() {
                    let (mut exit, mut exit_steps) = (0.0, 0.0);
                    for (target, chance) in graph.moves(id, action.choice) {
                        let child = &graph[target];
                        if child.values[lane] == 0.0 {
                            way.lost += chance as f32;
                            continue;
                        }
                        let given_success =
                            if lane == Lane::Lower { 1.0 } else { child.values[lane] / action.values[lane] };
                        let weight = chance * given_success;
                        let has_right_steps = child.values.is_settled() || !child.is_tangled;
                        if child.kind != Kind::Expanded || lane != Lane::Lower && has_right_steps {
                            exit += weight;
                            exit_steps += weight * f64::from(child.steps);
                        } else if weight > 0.0 {
                            links.push((numbering.number(target), weight as f32));
                        }
                    }
                    way.tries = graph.tries_to_move(id, action.choice).min(1e30) as f32;
                    way.exit = if exit > 0.0 { (exit as f32).max(f32::MIN_POSITIVE) } else { 0.0 };
                    way.exit_steps = if exit > 0.0 { (exit_steps / exit) as f32 } else { 0.0 };
                }
                ways.push(way);
                links.close();
            }
            ways.close();
        }
        let pairs = (0..links.len()).flat_map(|way| links[way].iter().map(move |link| (link.0, way as u32)));
        let incoming = Lists::grouped(ways.len(), pairs);
        Self { nodes: numbering.nodes, ways, links, incoming }
    }

    /// Turns tries into costs, and returns whether the domain has any.
    fn price<D: Domain>(&mut self, graph: &Graph<D>, domain: &D) -> bool {
        if !self.nodes.first().is_some_and(|&node| graph.is_priced(domain, node)) {
            return false;
        }
        let cost = |way: &Way| {
            let node = self.nodes[way.node as usize];
            graph.cost(domain, node, (graph[node].first + way.offset) as usize).min(1e30) as f32
        };
        let costs: Vec<f32> = self.ways.items().iter().map(cost).collect();
        let unit = costs.iter().copied().filter(|&cost| cost > 0.0).reduce(f32::min).unwrap_or(1.0);
        for (way, cost) in self.ways.items_mut().iter_mut().zip(costs) {
            way.tries = (way.tries * cost.max(FREE * unit)).min(1e30);
        }
        true
    }

    /// The cheapest way of each node, by policy iteration from the ladder's ways. Sweeps would rise from below by one
    /// loop's cost at a time, and a loop may be all but free. It is `None` if the cycles are too large to solve.
    fn iterate_policy(&self, ladder: &Ladder, clock: &Clock) -> Option<Vec<u32>> {
        let row = |number: u32| match self.ways.items().get(number as usize) {
            Some(way) => Row {
                exit: f64::from(way.exit) + f64::from(way.lost),
                reward: way.tries.into(),
                links: self.links[number as usize]
                    .iter()
                    .map(|&(to, weight)| (to as usize, weight.into()))
                    .collect(),
            },
            None => Row { exit: 1.0, reward: 1e30, links: Vec::new() },
        };
        let mut policy = ladder.way.clone();
        for round in 0..IMPROVEMENTS {
            let chain: Vec<Row> = policy.iter().map(|&number| row(number)).collect();
            let Some(mut costs) = evaluate(&chain, &mut (1_000_000 + 20 * chain.len()), clock) else {
                return (round > 0).then_some(policy);
            };
            let mut has_improved = false;
            for node in ladder.order.iter().map(|&node| node as usize) {
                for number in self.ways.span(node) {
                    let onward =
                        self.links[number].iter().map(|&(to, weight)| f64::from(weight) * costs[to as usize]);
                    let cost = f64::from(self.ways.items()[number].tries) + onward.sum::<f64>();
                    // Only a clear gain counts, so that rounding never leads the policy into a loop.
                    if cost < costs[node] * (1.0 - 1e-6) {
                        costs[node] = cost;
                        policy[node] = number as u32;
                        has_improved = true;
                    }
                }
            }
            if !has_improved {
                break;
            }
        }
        Some(policy)
    }

    /// Dijkstra's algorithm backwards from the exits, as if every try had its luckiest outcome.
    fn ladder(&self) -> Ladder {
        let count = self.nodes.len();
        let mut ladder = Ladder { order: Vec::new(), way: vec![NONE; count], steps: vec![f32::MAX; count] };
        let mut queue = BinaryHeap::new();
        let offer = |ladder: &mut Ladder, queue: &mut BinaryHeap<_>, number: u32, onward: f32| {
            let way = &self.ways.items()[number as usize];
            let steps = (way.tries + onward).min(1e30);
            if steps < ladder.steps[way.node as usize] {
                (ladder.steps[way.node as usize], ladder.way[way.node as usize]) = (steps, number);
                queue.push(Reverse((steps.to_bits(), way.node)));
            }
        };
        for (way, number) in self.ways.items().iter().zip(0..).filter(|(way, _)| way.exit > 0.0) {
            offer(&mut ladder, &mut queue, number, way.exit_steps);
        }
        while let Some(Reverse((steps, node))) = queue.pop() {
            if steps == ladder.steps[node as usize].to_bits() {
                ladder.order.push(node);
                for &way in &self.incoming[node as usize] {
                    offer(&mut ladder, &mut queue, way, f32::from_bits(steps));
                }
            }
        }
        ladder
    }

    /// The way with the fewest expected steps, and those steps.
    fn shortest(&self, node: usize, steps: &[f32]) -> (f32, u32) {
        let expected = self.ways.span(node).map(|number| {
            let way = &self.ways.items()[number];
            let onward: f32 =
                self.links[number].iter().map(|&(to, weight)| weight * steps[to as usize]).sum();
            ((way.tries + way.exit * way.exit_steps + onward).min(1e30), number as u32)
        });
        expected.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((steps[node], NONE))
    }

    /// One sweep of value iteration on the steps. Returns the largest change.
    fn sweep(&self, ladder: &mut Ladder) -> f32 {
        let mut change = 0.0_f32;
        for node in ladder.order.iter().map(|&node| node as usize) {
            let (steps, _) = self.shortest(node, &ladder.steps);
            change = change.max((steps - ladder.steps[node]).abs());
            ladder.steps[node] = steps;
        }
        change
    }

    /// The shortest way of each node. Where unfinished sweeps would leave it in a loop, the ladder's way.
    fn policy(&self, ladder: &Ladder) -> Vec<u32> {
        let shortest: Vec<u32> =
            (0..self.nodes.len()).map(|node| self.shortest(node, &ladder.steps).1).collect();
        let mut policy = ladder.way.clone();
        let mut arrives = vec![false; self.nodes.len()];
        let mut stack: Vec<u32> = shortest
            .iter()
            .copied()
            .filter(|&way| way != NONE && self.ways.items()[way as usize].exit > 0.0)
            .collect();
        while let Some(way) = stack.pop() {
            let node = self.ways.items()[way as usize].node as usize;
            if shortest[node] == way && !std::mem::replace(&mut arrives[node], true) {
                policy[node] = way;
                stack.extend(&self.incoming[node]);
            }
        }
        policy
    }
}
