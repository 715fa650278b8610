//! A copy of the part of the graph that matters most, for people and tools to look at.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::backup::Lane;
use crate::decide::Way;
use crate::graph::{Graph, Kind, NodeId, Rest};
use crate::{Candidate, Domain, Reason, Status};

/// The graph behind an answer, or as much of it as was asked for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explored<State, Subgoal> {
    /// The root, the nodes along the plan, and then the most visited.
    pub nodes: Vec<ExploredNode<State, Subgoal>>,
    /// How many of the graph's nodes are left out.
    pub omitted: usize,
}

/// A state that the search reached.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExploredNode<State, Subgoal> {
    /// The state. The node that stands for all learned failures has none.
    pub state: Option<State>,
    /// Whether it ends an episode.
    pub status: Status,
    /// Its estimated value. Until it is expanded, this is inherited from the subgoal that led to it.
    pub value: f64,
    /// A lower bound on its value.
    pub lower: f64,
    /// An upper bound on its value.
    pub upper: f64,
    /// How many descents went through it.
    pub visits: u32,
    /// Whether it has been evaluated and given subgoals.
    pub expanded: bool,
    /// Whether the plan passes through it.
    pub on_plan: bool,
    /// Why the plan takes the subgoal that it does here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Whether it has subgoals besides these, which the width cut or the domain has not proposed.
    pub cut: bool,
    /// Its subgoals, best ranked first.
    pub subgoals: Vec<ExploredSubgoal<Subgoal>>,
}

/// A subgoal at one node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExploredSubgoal<Subgoal> {
    /// What it is worth.
    #[serde(flatten)]
    pub candidate: Candidate<Subgoal>,
    /// Whether the plan takes it.
    pub chosen: bool,
    /// What may come of it. It is empty until widening opens the subgoal.
    pub outcomes: Vec<ExploredOutcome>,
}

/// One outcome of a subgoal.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ExploredOutcome {
    /// Its place in [`Explored::nodes`], unless it is left out.
    pub node: Option<usize>,
    /// Its probability.
    pub probability: f64,
    /// Whether it ends an episode.
    pub status: Status,
}

impl<State, Subgoal> Explored<State, Subgoal> {
    /// The same graph with its states and subgoals converted, to their names for example.
    pub fn map<S, G>(
        self,
        mut state: impl FnMut(State) -> S,
        mut subgoal: impl FnMut(Subgoal) -> G,
    ) -> Explored<S, G> {
        let convert = |node: ExploredNode<State, Subgoal>| ExploredNode {
            state: node.state.map(&mut state),
            status: node.status,
            value: node.value,
            lower: node.lower,
            upper: node.upper,
            visits: node.visits,
            expanded: node.expanded,
            on_plan: node.on_plan,
            reason: node.reason,
            cut: node.cut,
            subgoals: (node.subgoals.into_iter())
                .map(|ExploredSubgoal { candidate, chosen, outcomes }| ExploredSubgoal {
                    candidate: candidate.map(&mut subgoal),
                    chosen,
                    outcomes,
                })
                .collect(),
        };
        Explored { nodes: self.nodes.into_iter().map(convert).collect(), omitted: self.omitted }
    }
}

impl<D: Domain> Graph<D> {
    /// Whether the episode is lost at `node`, or is proved to be sooner or later.
    pub fn is_hopeless(&self, node: NodeId) -> bool {
        self[node].kind == Kind::Lost || self[node].values[Lane::Upper] == 0.0 && !self.basis.sampled
    }

    pub fn explored(
        &self,
        domain: &D,
        way: &Way,
        tolerance: f64,
        most: usize,
    ) -> Explored<D::State, D::Subgoal> {
        let reasons = self.reasons(domain, way, tolerance);
        let shown = self.most_visited(way, most);
        let places: FxHashMap<NodeId, usize> = shown.iter().copied().zip(0..).collect();
        let status =
            |node: NodeId| match self.stored_state(node).map_or(Status::Failed, |it| domain.status(it)) {
                Status::Open if self.is_hopeless(node) => Status::DeadEnd,
                status => status,
            };
        let subgoal = |node: NodeId, choice: usize| {
            let outcomes = self.outcomes(choice);
            let total: f64 = outcomes.iter().map(|outcome| outcome.weight).sum();
            ExploredSubgoal {
                candidate: self.candidate(node, choice),
                chosen: way.choices.get(places[&node]) == Some(&choice),
                outcomes: (outcomes.iter())
                    .map(|outcome| ExploredOutcome {
                        node: places.get(&outcome.target()).copied(),
                        probability: outcome.weight / total,
                        status: status(outcome.target()),
                    })
                    .collect(),
            }
        };
        let describe = |(place, &id): (usize, &NodeId)| {
            let (node, state) = (&self[id], self.stored_state(id));
            let values = if node.kind == Kind::Expanded { self.reported(node.values) } else { node.values };
            ExploredNode {
                state: state.cloned(),
                status: status(id),
                value: values[Lane::Estimate],
                lower: values[Lane::Lower],
                upper: values[Lane::Upper],
                visits: node.visits,
                expanded: node.kind == Kind::Expanded,
                on_plan: place < way.nodes.len(),
                reason: reasons.get(place).copied(),
                cut: node.rest != Rest::Nothing,
                subgoals: node.stored_choices().map(|choice| subgoal(id, choice)).collect(),
            }
        };
        Explored {
            nodes: shown.iter().enumerate().map(describe).collect(),
            omitted: self.len() - shown.len(),
        }
    }

    /// The nodes of `way`, then those below them that most descents led to, up to `most` in all.
    fn most_visited(&self, way: &Way, most: usize) -> Vec<NodeId> {
        let (mut shown, mut queue) = (way.nodes.clone(), BinaryHeap::new());
        let mut seen: FxHashSet<NodeId> = shown.iter().copied().collect();
        let mut followed = 0;
        while shown.len() < most {
            for (place, &node) in shown.iter().enumerate().skip(followed) {
                for choice in self[node].open_choices() {
                    // What may come of the plan's own subgoals goes before all else.
                    let rank = (way.choices.get(place) == Some(&choice), self.choices[choice].visits);
                    let outcomes = self.outcomes(choice).iter();
                    queue.extend(outcomes.map(|outcome| (rank, Reverse(outcome.target()))));
                }
            }
            followed = shown.len();
            let Some((_, Reverse(next))) = queue.pop() else { break };
            shown.extend(seen.insert(next).then_some(next));
        }
        shown
    }
}
