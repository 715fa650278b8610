//! The cheapest explored policy that is safe enough, from each node's Pareto front of probability against cost.
//!
//! Such a policy has a memory: what it may risk at a node depends on what it has risked on the way there. Each point of a
//! front therefore names a choice, and for each outcome the point to go on with. All end in the safest policy.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::model::Numbering;
use crate::Domain;
use crate::backup::Lane;
use crate::graph::{Graph, Kind, NodeId};
use crate::pace::Clock;

/// The most nodes that get a front, nearest the root first, and the most points on one.
const MOST_NODES: usize = 16_384;
const MOST_POINTS: usize = 64;

/// Each sweep lets a policy go once more round a cycle before it turns to the safest one.
const MOST_SWEEPS: usize = 24;

/// The most pairs of points that are added up.
const MOST_WORK: usize = 20_000_000;

/// Probabilities and costs that differ by less than this share are equal.
pub(crate) const ROUNDING: f64 = 1e-9;

/// A policy from some node on.
#[derive(Clone)]
pub(crate) struct Point {
    pub probability: f64,
    pub cost: f64,
    /// Its first choice. With none, it is the safest policy, or the episode is over.
    pub choice: Option<usize>,
    /// The outcomes of that choice from which the goal is known to be in reach, each with the place of its own point.
    pub onward: SmallVec<[(NodeId, usize); 2]>,
}

pub(crate) struct Fronts {
    pub points: Vec<Point>,
    /// For each node, the places of its points by rising cost and probability, and the sweep that last changed them.
    fronts: FxHashMap<NodeId, (Vec<usize>, usize)>,
    work: usize,
}

impl Fronts {
    /// It routes the safest policy first.
    pub fn new<D: Domain>(graph: &mut Graph<D>, domain: &D, root: NodeId, clock: &Clock) -> Self {
        let nodes = nearest(graph, root);
        graph.route(domain, nodes.clone(), clock);
        let mut fronts = Self { points: Vec::new(), fronts: FxHashMap::default(), work: 0 };
        let costs = graph.policy_costs(domain, &nodes);
        for &node in &nodes {
            let is_won = graph[node].kind == Kind::Goal;
            if let Some(&cost) = costs.get(&node).filter(|_| is_won || graph.policy(node).is_some()) {
                let probability = graph[node].values[Lane::Lower];
                fronts.fronts.insert(node, (vec![fronts.points.len()], 0));
                fronts.points.push(Point { probability, cost, choice: None, onward: SmallVec::new() });
            }
        }
        for sweep in 1..=MOST_SWEEPS {
            let known = fronts.points.len();
            for &node in nodes.iter().take(MOST_NODES).rev() {
                if fronts.work < MOST_WORK && clock.interruption().is_none() {
                    fronts.update(graph, domain, node, sweep);
                }
            }
            if fronts.points.len() == known {
                break;
            }
        }
        fronts
    }

    /// The cheapest point of `node` with at least `probability`.
    pub fn cheapest(&self, node: NodeId, probability: f64) -> Option<&Point> {
        let mut points = self.fronts.get(&node)?.0.iter().map(|&place| &self.points[place]);
        points.find(|point| point.probability >= probability * (1.0 - ROUNDING))
    }

    fn update<D: Domain>(&mut self, graph: &Graph<D>, domain: &D, node: NodeId, sweep: usize) {
        let Some((own, _)) = self.fronts.get(&node) else { return };
        let mut all: Vec<_> = own.iter().map(|&place| (self.points[place].clone(), Some(place))).collect();
        for choice in graph[node].open_choices() {
            let is_fresh = |(child, _)| self.fronts.get(&child).is_some_and(|front| front.1 + 1 >= sweep);
            if graph.moves(node, choice).any(is_fresh) {
                let cost = graph.cost_to_move(domain, node, choice);
                all.extend(self.combine(graph.moves(node, choice), choice, cost));
                prune(&mut all);
            }
        }
        if all.iter().any(|(_, place)| place.is_none()) {
            let store = |(point, place): (Point, Option<usize>)| {
                place.unwrap_or_else(|| {
                    self.points.push(point);
                    self.points.len() - 1
                })
            };
            let front = all.into_iter().map(store).collect();
            self.fronts.insert(node, (front, sweep));
        }
    }

    /// The front of a choice with this `cost` and these `moves`.
    fn combine(
        &mut self,
        moves: impl Iterator<Item = (NodeId, f64)>,
        choice: usize,
        cost: f64,
    ) -> Vec<Candidate> {
        let mut sums =
            vec![(Point { probability: 0.0, cost, choice: Some(choice), onward: SmallVec::new() }, None)];
        for (child, chance) in moves {
            let Some((front, _)) = self.fronts.get(&child) else { continue };
            self.work += sums.len() * front.len();
            for (before, _) in std::mem::take(&mut sums) {
                for &place in front {
                    let mut sum = before.clone();
                    sum.probability += chance * self.points[place].probability;
                    sum.cost += chance * self.points[place].cost;
                    sum.onward.push((child, place));
                    sums.push((sum, None));
                }
            }
            prune(&mut sums);
        }
        sums
    }
}

/// A point, with its place if it is stored.
type Candidate = (Point, Option<usize>);

/// Keeps the points that no other beats, by rising cost. Of two equal ones it keeps the stored one.
fn prune(all: &mut Vec<Candidate>) {
    let handicapped =
        |(point, place): &Candidate| point.cost * if place.is_some() { 1.0 } else { 1.0 + ROUNDING };
    all.sort_by(|a, b| {
        handicapped(a).total_cmp(&handicapped(b)).then(b.0.probability.total_cmp(&a.0.probability))
    });
    let mut safest = 0.0;
    all.retain(|(point, _)| {
        let is_safer = point.probability > safest * (1.0 + ROUNDING / 2.0);
        if is_safer {
            safest = point.probability;
        }
        is_safer
    });
    if all.len() > MOST_POINTS {
        let last = all.len() - 1;
        *all = (0..MOST_POINTS).map(|kept| all[kept * last / (MOST_POINTS - 1)].clone()).collect();
    }
}

/// The nodes near `root` from which the goal is known to be in reach, and their children of that kind.
fn nearest<D: Domain>(graph: &Graph<D>, root: NodeId) -> Vec<NodeId> {
    let mut numbering = Numbering::new(graph.len(), &[root]);
    for next in 0..MOST_NODES {
        let Some(&node) = numbering.nodes.get(next) else { break };
        for outcome in graph[node].open_choices().flat_map(|choice| graph.outcomes(choice)) {
            if graph[outcome.target()].values[Lane::Lower] > 0.0 {
                numbering.number(outcome.target());
            }
        }
    }
    numbering.nodes
}
