//! The search graph: each state once, with its subgoals and their outcomes.

use std::hash::{BuildHasher, Hash};
use std::ops::{Index, IndexMut, Range};

use hashbrown::HashTable;
use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, Edge, EdgeIndex, NodeIndex};
use rustc_hash::FxBuildHasher;

use crate::backup::Values;
use crate::choice::Choice;
use crate::{Domain, Options, Status, Strategy, UpperBound};

pub(crate) type NodeId = NodeIndex<u32>;

/// An index that points nowhere.
pub(crate) const NONE: u32 = u32::MAX;

/// The steps left where there is no horizon.
pub(crate) const ENDLESS: u32 = u32::MAX;

/// A hash that is the same in every process.
pub(crate) fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Leaf,
    Expanded,
    Goal,
    Lost,
}

/// What a node has besides the subgoals that it stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    Nothing,
    /// Subgoals that this search will never try.
    Cut,
    /// Subgoals that the domain may yet propose.
    Proposable,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub values: Values,
    /// Steps to go, given success. Guesses at the leaves are inflated by [`HEURISTIC_WEIGHT`](crate::backup::HEURISTIC_WEIGHT).
    pub steps: f32,
    pub spread: f32,
    pub visits: u32,
    /// Steps left before the horizon. It is part of the node's identity.
    pub left: u32,
    /// Its choices are `first..first + stored`, best ranked first. The first `open` have outcomes.
    pub first: u32,
    pub stored: u32,
    pub open: u32,
    /// The choice, counted from `first`, that achieves the lower bound as of the graph's version `routed`.
    pub policy: u32,
    pub routed: u32,
    /// Its place among the nodes that the present round has entered, if it is one of them.
    pub entry: u32,
    pub kind: Kind,
    pub rest: Rest,
    /// How often it has taken in the domain's subgoals.
    pub asks: u16,
    /// Whether it leads to an open node with two ways in, so that backups along the descents can miss changes. Below
    /// any other node lies a tree, which is always up to date.
    pub is_tangled: bool,
}

/// What a domain says of a state before it is expanded.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    status: Status,
    bound: UpperBound,
}

impl Standing {
    #[inline]
    pub fn of<D: Domain>(domain: &D, state: &D::State) -> Self {
        let status = domain.status(state);
        Self {
            status,
            bound: if status == Status::Open { domain.upper_bound(state) } else { UpperBound::Overall(0.0) },
        }
    }
}

impl Node {
    #[inline]
    pub fn new(Standing { status, bound }: Standing, left: u32) -> Self {
        let (kind, values) = match status {
            Status::Goal => (Kind::Goal, Values::exactly(1.0)),
            Status::Open if left > 0 && bound != UpperBound::Overall(0.0) => {
                (Kind::Leaf, Values::within(bound))
            }
            _ => (Kind::Lost, Values::exactly(0.0)),
        };
        Self {
            values,
            steps: 0.0,
            spread: 0.0,
            visits: 0,
            left,
            first: 0,
            stored: 0,
            open: 0,
            policy: NONE,
            routed: 0,
            entry: NONE,
            kind,
            rest: Rest::Nothing,
            asks: 0,
            is_tangled: false,
        }
    }

    #[inline]
    pub fn open_choices(&self) -> Range<usize> {
        self.first as usize..(self.first + self.open) as usize
    }

    #[inline]
    pub fn stored_choices(&self) -> Range<usize> {
        self.first as usize..(self.first + self.stored) as usize
    }

    /// The best ranked choice that widening has yet to open.
    #[inline]
    pub fn reserve(&self) -> Option<usize> {
        (self.open < self.stored).then_some((self.first + self.open) as usize)
    }

    /// Whether it is open, and has yet to take in the domain's subgoals. It may have a plan's, or the best few.
    #[inline]
    pub fn is_unlisted(&self) -> bool {
        self.asks == 0 && matches!(self.kind, Kind::Leaf | Kind::Expanded)
    }

    #[inline]
    pub fn left_after_step(&self) -> u32 {
        if self.left == ENDLESS { ENDLESS } else { self.left - 1 }
    }
}

/// What the graph's numbers rest on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Basis {
    /// Some outcomes are sampled. Frequencies prove nothing, so the bounds stop moving.
    pub sampled: bool,
    /// Some outcomes come from learned survival.
    pub learned: bool,
    /// Some estimates are scores and not probabilities.
    pub scored: bool,
    /// Some subgoals are proposals, and not all that there are.
    pub proposed: bool,
}

impl Basis {
    /// The strategy that `options` name, or else the one that suits such a graph.
    pub fn strategy(self, options: &Options) -> Strategy {
        let suits_layers = self.proposed && self.learned && !self.sampled;
        options.strategy.unwrap_or(if suits_layers { Strategy::Layers } else { Strategy::Puct })
    }
}

pub(crate) struct Graph<D: Domain> {
    /// An edge is an outcome. Its weight is proportional to its probability within its choice.
    pub links: DiGraph<Node, f64>,
    pub choices: Vec<Choice<D::Subgoal>>,
    /// The state of each node. The one node that stands for all unstated failures has none.
    states: Vec<Option<D::State>>,
    /// Where states never recur there is none, unless a plan has had to be joined up.
    index: Option<HashTable<(u32, NodeId)>>,
    failure: Option<NodeId>,
    /// What the domain holds for the states and the proposed subgoals.
    pub heap_bytes: usize,
    pub basis: Basis,
    /// Grows whenever the values may have changed.
    pub version: u32,
}

impl<D: Domain> Graph<D> {
    pub fn new(domain: &D) -> Self {
        Self {
            links: DiGraph::new(),
            choices: Vec::new(),
            states: Vec::new(),
            index: domain.states_recur().then(HashTable::new),
            failure: None,
            heap_bytes: 0,
            basis: Basis::default(),
            version: 1,
        }
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    /// Nodes plus edges: the unit in which the cost of a pass over the graph is counted.
    pub fn size(&self) -> usize {
        self.len() + self.links.edge_count()
    }

    /// The bytes held, with the solver's copy of each node's values, and of each edge with its choice's.
    pub fn bytes(&self) -> usize {
        let node =
            size_of::<petgraph::graph::Node<Node>>() + size_of::<Option<D::State>>() + size_of::<Values>();
        self.len() * node
            + self.heap_bytes
            + self.index.as_ref().map_or(0, HashTable::allocation_size)
            + size_of_val(&self.choices[..])
            + self.links.edge_count() * (size_of::<Edge<f64>>() + size_of::<(Values, (u32, f64))>())
    }

    /// Whether the 32-bit indices are close to running out.
    pub fn is_full(&self) -> bool {
        self.size() + self.choices.len() > 1 << 31
    }

    #[inline]
    pub fn key(&self, state: &D::State, left: u32) -> u32 {
        self.index.as_ref().map_or(0, |_| digest((state, left)) as u32)
    }

    #[inline]
    fn is_at(&self, node: NodeId, state: &D::State, left: u32) -> bool {
        self.stored_state(node) == Some(state) && self[node].left == left
    }

    /// The node of an outcome of `parent`, if it has one already.
    #[inline]
    pub fn find_outcome(&self, parent: NodeId, key: u32, state: &D::State, left: u32) -> Option<NodeId> {
        let Some(index) = &self.index else { return self.is_at(parent, state, left).then_some(parent) };
        index.find(spread(key), |&(other, node)| other == key && self.is_at(node, state, left)).map(|it| it.1)
    }

    pub fn find(&self, state: &D::State, left: u32) -> Option<NodeId> {
        match self.index {
            Some(_) => self.find_outcome(NodeId::end(), self.key(state, left), state, left),
            None => self.links.node_indices().find(|&node| self.is_at(node, state, left)),
        }
    }

    /// Makes it find every state from now on.
    pub fn index_all(&mut self) {
        if self.index.is_none() {
            let mut index = HashTable::new();
            for (node, state) in self.links.node_indices().zip(&self.states) {
                let Some(key) = state.as_ref().map(|state| digest((state, self[node].left)) as u32) else {
                    continue;
                };
                index.insert_unique(spread(key), (key, node), |it| spread(it.0));
            }
            self.index = Some(index);
        }
    }

    #[inline]
    pub fn insert(&mut self, domain: &D, key: u32, state: D::State, node: Node) -> NodeId {
        let id = self.links.add_node(node);
        self.heap_bytes += domain.heap_bytes(&state);
        self.states.push(Some(state));
        if let Some(index) = &mut self.index {
            index.insert_unique(spread(key), (key, id), |it| spread(it.0));
        }
        id
    }

    /// The node of `state`, which is added if need be.
    pub fn node_of(&mut self, domain: &D, state: &D::State, left: u32) -> NodeId {
        self.find(state, left).unwrap_or_else(|| {
            self.insert(
                domain,
                self.key(state, left),
                state.clone(),
                Node::new(Standing::of(domain, state), left),
            )
        })
    }

    /// Adds a run of choices. They are most of a wide search's memory, and each move of them writes to fresh pages, so
    /// their vector grows by more than the usual doubling while it is small. Pages that are never written cost nothing.
    pub fn add_choices(&mut self, choices: Vec<Choice<D::Subgoal>>) {
        const SMALL_BYTES: usize = 32 << 20;
        let needed = self.choices.len() + choices.len();
        if needed > self.choices.capacity() && size_of_val(&self.choices[..]) < SMALL_BYTES {
            self.choices.reserve(7 * needed);
        }
        self.choices.extend(choices);
    }

    pub fn failure(&mut self) -> NodeId {
        *self.failure.get_or_insert_with(|| {
            self.states.push(None);
            self.links
                .add_node(Node::new(Standing { status: Status::Failed, bound: UpperBound::Overall(0.0) }, 0))
        })
    }

    pub fn stored_state(&self, node: NodeId) -> Option<&D::State> {
        self.states[node.index()].as_ref()
    }

    pub fn state(&self, node: NodeId) -> &D::State {
        self.stored_state(node).expect("only the failure node lacks a state, and it is never expanded")
    }

    pub fn take_state(&mut self, node: NodeId) -> Option<D::State> {
        self.states[node.index()].take()
    }

    pub fn outcomes(&self, choice: usize) -> &[Edge<f64>] {
        &self.links.raw_edges()[self.choices[choice].edges()]
    }

    /// Gives `choice` a fresh run of edges. Any that it had stay behind until the next compaction.
    pub fn set_outcomes(&mut self, node: NodeId, choice: usize, outcomes: &[(NodeId, f64)]) {
        let first = self.links.edge_count();
        self.choices[choice].set_edges(first..first + outcomes.len());
        for &(target, weight) in outcomes {
            self.links.add_edge(node, target, weight);
        }
    }

    /// Marks `node` as tangled, and all that lead to it.
    pub fn tangle(&mut self, node: NodeId) {
        if self[node].is_tangled {
            return;
        }
        let mut stack = vec![node];
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut self[node].is_tangled, true) {
                stack.extend(self.links.neighbors_directed(node, Incoming));
            }
        }
    }

    /// Notes that `node` has another way in. If it had several before, its parents are tangled already.
    pub fn tangle_parents(&mut self, node: NodeId) {
        if let Some(parent) = self.links.neighbors_directed(node, Incoming).next() {
            self.tangle(parent);
        }
    }

    /// Makes `subgoal` the next that the node opens. Returns false if it is not in the node's reserve.
    pub fn put_next_in_reserve(&mut self, node: NodeId, subgoal: &D::Subgoal) -> bool {
        let reserve = self[node].open_choices().end..self[node].stored_choices().end;
        let reserve = &mut self.choices[reserve];
        let Some(place) = reserve.iter().position(|choice| choice.subgoal == *subgoal) else { return false };
        reserve[..=place].rotate_right(1);
        true
    }

    /// Counts a visit to a node's choice, and returns how many that has had.
    #[inline]
    pub fn count_visit(&mut self, node: NodeId, choice: usize) -> u32 {
        self[node].visits = self[node].visits.saturating_add(1);
        let visits = &mut self.choices[choice].visits;
        *visits = visits.saturating_add(1);
        *visits
    }

    /// How many draws a sampled choice has had.
    pub fn draws(&self, choice: usize) -> u64 {
        self.outcomes(choice).iter().map(|outcome| outcome.weight).sum::<f64>().round() as u64
    }

    /// Counts one more draw of `target` for a sampled choice.
    pub fn count_draw(&mut self, node: NodeId, choice: usize, target: NodeId, weight: f64) {
        let outcomes = self.outcomes(choice);
        if let Some(offset) = outcomes.iter().position(|edge| edge.target() == target) {
            self.links[EdgeIndex::new(self.choices[choice].edges().start + offset)] += weight;
        } else {
            let known = outcomes.iter().map(|edge| (edge.target(), edge.weight));
            let all: Vec<_> = known.chain([(target, weight)]).collect();
            self.set_outcomes(node, choice, &all);
        }
    }
}

/// The table reads both ends of a 64-bit hash.
#[inline]
fn spread(key: u32) -> u64 {
    u64::from(key) << 32 | u64::from(key)
}

impl<D: Domain> Index<NodeId> for Graph<D> {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.links[node]
    }
}

impl<D: Domain> IndexMut<NodeId> for Graph<D> {
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.links[node]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_and_edges_are_as_small_as_the_manual_says() {
        let sizes =
            [size_of::<petgraph::graph::Node<Node>>(), size_of::<Choice<u32>>(), size_of::<Edge<f64>>()];
        assert_eq!(sizes, [88, 36, 24]);
    }
}
