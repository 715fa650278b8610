//! What choices and policies cost, and what the routed policy is worth.

use rustc_hash::FxHashMap;

use super::eliminate::{Row, evaluate};
use super::model::Numbering;
use crate::backup::Lane;
use crate::graph::{Graph, Kind, NodeId};
use crate::pace::Clock;
use crate::{Domain, Limits};

impl<D: Domain> Graph<D> {
    /// Whether the domain states costs, going by the first subgoal of `node`.
    pub fn is_priced(&self, domain: &D, node: NodeId) -> bool {
        let mut choices = self.choices[self[node].stored_choices()].iter();
        choices.next().is_some_and(|first| domain.cost(self.state(node), &first.subgoal).is_some())
    }

    /// The cost of one try. It is never -0, whose bits would sort after those of every other cost.
    pub fn cost(&self, domain: &D, node: NodeId, choice: usize) -> f64 {
        domain.cost(self.state(node), &self.choices[choice].subgoal).unwrap_or(1.0).abs()
    }

    /// The expected tries of an open choice until something changes.
    pub fn tries_to_move(&self, node: NodeId, choice: usize) -> f64 {
        self.outcomes(choice).iter().map(|outcome| outcome.weight).sum::<f64>() / self.moved(node, choice)
    }

    /// The expected cost of those tries.
    pub fn cost_to_move(&self, domain: &D, node: NodeId, choice: usize) -> f64 {
        if self.moved(node, choice) > 0.0 {
            self.cost(domain, node, choice) * self.tries_to_move(node, choice)
        } else {
            f64::INFINITY
        }
    }

    /// The outcomes of an open choice that change something, with their probabilities given that one happens.
    pub fn moves(&self, node: NodeId, choice: usize) -> impl Iterator<Item = (NodeId, f64)> {
        let moved = self.moved(node, choice);
        let onward = self.outcomes(choice).iter().filter(move |outcome| outcome.target() != node);
        onward.map(move |outcome| (outcome.target(), outcome.weight / moved))
    }

    fn moved(&self, node: NodeId, choice: usize) -> f64 {
        self.outcomes(choice).iter().filter(|it| it.target() != node).map(|it| it.weight).sum()
    }

    /// The expected cost of the routed policy until the episode ends or the policy does, from each node that `starts`
    /// lead to. It is empty if the policy's cycles are too large to solve.
    pub fn policy_costs(&self, domain: &D, starts: &[NodeId]) -> FxHashMap<NodeId, f64> {
        let cost = |node, choice: Option<usize>| {
            choice.map_or(0.0, |choice| self.cost_to_move(domain, node, choice))
        };
        self.policy_totals(starts, |node| self.policy(node), cost)
    }

    /// The probability of the goal by `policy`, with guesses only for the states that it does not cover.
    pub fn policy_estimate(&self, root: NodeId, policy: impl Fn(NodeId) -> Option<usize>) -> Option<f64> {
        let at_end = |node, choice: Option<usize>| choice.map_or(self[node].values[Lane::Estimate], |_| 0.0);
        self.policy_totals(&[root], policy, at_end).get(&root).copied()
    }

    /// The expected sum of `reward` over the nodes that `policy` passes, each with its choice unless it ends there.
    fn policy_totals(
        &self,
        starts: &[NodeId],
        policy: impl Fn(NodeId) -> Option<usize>,
        reward: impl Fn(NodeId, Option<usize>) -> f64,
    ) -> FxHashMap<NodeId, f64> {
        let (mut numbering, mut chain) = (Numbering::new(self.len(), starts), Vec::new());
        while let Some(&node) = numbering.nodes.get(chain.len()) {
            let choice = policy(node).filter(|_| self[node].kind == Kind::Expanded);
            let moves = choice.into_iter().flat_map(|choice| self.moves(node, choice));
            let links = moves.map(|(child, chance)| (numbering.number(child) as usize, chance)).collect();
            chain.push(Row { exit: choice.map_or(1.0, |_| 0.0), reward: reward(node, choice), links });
        }
        let mut allowance = 1_000_000 + 100 * chain.len();
        let totals = evaluate(&chain, &mut allowance, &Clock::new(&Limits::unlimited()));
        numbering.nodes.into_iter().zip(totals.unwrap_or_default()).collect()
    }
}
