//! The answer where a probability is asked for, and not the best one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Run, Search};
use crate::backup::Lane;
use crate::decide::{Doubt, PROOF, Way};
use crate::graph::NodeId;
use crate::select::first_max;
use crate::solve::{Fronts, Point, ROUNDING};
use crate::{Answer, Domain, Stop};

/// The probability that a policy counts on from some state on. A robot that asked for the same probability at every step
/// would otherwise spend the same margin of risk again and again.
#[derive(Clone, Copy, Debug)]
pub struct RiskBudget {
    /// What the policy was asked for.
    asked: f64,
    probability: f64,
}

impl RiskBudget {
    /// The probability that a run needs if it is `asked` for one. After bad luck that may be less, as the policy allowed for.
    pub(super) fn need(risk_budget: Option<Self>, asked: f64) -> f64 {
        risk_budget.filter(|budget| budget.asked == asked).map_or(asked, |budget| budget.probability)
    }

    /// The same for a state that is only somewhat like the foreseen one. It is never less than what was asked for.
    pub fn cautious(self) -> Self {
        Self { probability: self.probability.max(self.asked), ..self }
    }
}

/// Those of the last answer, for the nodes on its plan and beside it, in the plan's order.
#[derive(Default)]
pub(super) struct RiskBudgets {
    pub list: Vec<(NodeId, RiskBudget)>,
    nodes: FxHashSet<NodeId>,
}

impl RiskBudgets {
    pub fn at(&self, node: Option<NodeId>) -> Option<RiskBudget> {
        self.list.iter().find(|it| Some(it.0) == node).map(|it| it.1)
    }

    fn add(&mut self, node: NodeId, asked: f64, probability: f64) {
        if probability > 0.0 && self.nodes.insert(node) {
            self.list.push((node, RiskBudget { asked, probability }));
        }
    }
}

impl<D: Domain> Search<D> {
    /// Whether the explored policy has the probability that the run needs.
    pub(super) fn has_enough(&self, run: &Run<D>) -> bool {
        let lower = self.graph[run.root].values[Lane::Lower];
        run.need.is_some_and(|need| lower > 0.0 && lower >= need * (1.0 - ROUNDING))
    }

    /// The answer of the cheapest explored policy that has enough.
    pub(super) fn cheapest_answer(&mut self, run: &Run<D>) -> Answer<D::Subgoal> {
        let fronts = Fronts::new(&mut self.graph, &self.domain, run.root, &run.clock);
        // With guesses shrunk to nothing, this is the safest policy's answer.
        let doubt = Doubt { guesses: 0, shrinkage: 0.0, planned: FxHashMap::default() };
        let mut answer = self.graph.decide(run.root, Stop::Reached, self.tolerance(), &doubt, &mut self.way);
        if let Some((asked, point)) =
            run.limits.at_least.zip(run.need.and_then(|need| fronts.cheapest(run.root, need)))
        {
            self.way = self.follow(&fronts, run.root, point, asked);
            let choices = &self.way.choices;
            answer.plan = choices.iter().map(|&choice| self.graph.choices[choice].subgoal.clone()).collect();
            answer.subgoal = answer.plan.first().cloned();
            answer.candidates = self.graph.candidates(run.root, choices.first().copied());
            answer.lower = point.probability.min(answer.upper);
            answer.cost = self.graph.is_priced(&self.domain, run.root).then_some(point.cost);
        }
        answer.value = answer.lower;
        answer.calibrated |= !self.graph.basis.sampled;
        if answer.certified && answer.upper - answer.lower <= PROOF {
            answer.stop = Stop::Proved;
        }
        answer
    }

    /// Where no policy is as safe as was `asked`, the answer counts on the safest, so there is no margin to spend later either.
    pub(super) fn promise_safest(&mut self, asked: f64) {
        for outcome in self.way.choices.iter().flat_map(|&choice| self.graph.outcomes(choice)) {
            let lower = self.graph[outcome.target()].values[Lane::Lower];
            self.risk_budgets.add(outcome.target(), asked, if lower > asked { lower } else { 0.0 });
        }
    }

    /// The likeliest way of the policy that starts with `point` at `root`. It notes the promises along it.
    fn follow<'a>(&mut self, fronts: &'a Fronts, root: NodeId, mut point: &'a Point, asked: f64) -> Way {
        let (graph, promised) = (&self.graph, &mut self.risk_budgets);
        let (mut way, mut node) = (Way { nodes: vec![root], is_cheapest: true, ..Way::default() }, root);
        promised.add(root, asked, point.probability);
        while let Some(choice) = point.choice {
            let mut onward = Vec::new();
            for (child, chance) in graph.moves(node, choice) {
                if let Some(&(_, place)) = point.onward.iter().find(|it| it.0 == child) {
                    let next = &fronts.points[place];
                    promised.add(child, asked, next.probability);
                    onward.push((chance * next.probability, (child, next)));
                }
            }
            let Some((_, likeliest)) = first_max(onward.into_iter()) else { break };
            (node, point) = likeliest;
            way.choices.push(choice);
            way.nodes.push(node);
        }
        let rest = graph.likeliest_way(node, |node| graph.policy(node), &mut way.nodes).unwrap_or_default();
        for outcome in rest.iter().flat_map(|&choice| graph.outcomes(choice)) {
            promised.add(outcome.target(), asked, graph[outcome.target()].values[Lane::Lower]);
        }
        way.choices.extend(rest);
        way
    }
}
