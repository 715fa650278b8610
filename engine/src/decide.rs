//! Reads the answer off the graph: the subgoal, the plan and the candidates.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backup::{ActionValue, Lane, Values, best_of};
use crate::graph::{Graph, Kind, NodeId};
use crate::select::first_max;
use crate::{Answer, Candidate, Domain, Odds, Status, Stop};

/// Bounds this close have met.
pub(crate) const PROOF: f64 = 1e-6;

/// The explored policy gives way to a subgoal that only looks better if it achieves less than this share
/// of that subgoal's estimate. A score is often far too hopeful, and chasing one is how a policy dithers.
const TRUST_IN_PROBABILITY: f64 = 0.98;
const TRUST_IN_SCORE: f64 = 0.25;

/// An answer's plan in the graph.
#[derive(Default)]
pub(crate) struct Way {
    /// The root, then the node that each choice should lead to, as far as that is known.
    pub nodes: Vec<NodeId>,
    pub choices: Vec<usize>,
    /// Whether it starts with a guess, though the explored policy reaches the goal.
    pub is_guess: bool,
    /// Whether no guess could have been taken.
    pub is_binding: bool,
    /// Whether it is the cheapest that has the probability asked for, and not the safest.
    pub is_cheapest: bool,
}

/// How far an answer doubts what is only guessed.
pub(crate) struct Doubt {
    /// The earlier steps that each passed over an explored policy for a guess.
    pub guesses: u32,
    /// The share that counts of what guesses promise beyond the explored policy.
    pub shrinkage: f64,
    /// The choices to keep to where no way to the goal is known, whatever looks better.
    pub planned: FxHashMap<NodeId, usize>,
}

/// The entry that looks best. Where all look hopeless, the one with the most room to surprise.
fn most_promising(actions: &[ActionValue], tolerance: f64) -> Option<ActionValue> {
    match best_of(actions, tolerance)? {
        (best, top) if top > 0.0 => Some(best),
        _ => first_max(actions.iter().map(|&action| (action.values[Lane::Upper], action))).map(|best| best.1),
    }
}

impl<D: Domain> Graph<D> {
    /// The open choice that looks best.
    pub fn favourite(&self, node: NodeId, tolerance: f64) -> Option<ActionValue> {
        let actions: Vec<_> =
            self[node].open_choices().map(|choice| self.action_value(node, choice)).collect();
        most_promising(&actions, tolerance)
    }

    /// Whether the node's next reserve looks better than all its open choices.
    pub fn favours_reserve(&self, node: NodeId, tolerance: f64) -> bool {
        let mut actions = Vec::new();
        self.action_values(node, &mut actions);
        most_promising(&actions, tolerance).is_some_and(|best| Some(best.choice) == self[node].reserve())
    }

    /// The answer at an expanded root whose policy is up to date. `way` starts at the root, and gets the plan.
    pub fn decide(
        &self,
        root: NodeId,
        stop: Stop,
        tolerance: f64,
        doubt: &Doubt,
        way: &mut Way,
    ) -> Answer<D::Subgoal> {
        let Doubt { guesses, shrinkage, ref planned } = *doubt;
        let preferred = |node| {
            let planned = planned.get(&node).map(|&choice| self.action_value(node, choice));
            planned.filter(|it| it.values[Lane::Upper] > 0.0).or_else(|| self.favourite(node, tolerance))
        };
        way.is_binding = guesses == u32::MAX;
        let mut answer = Answer::unknown(stop);
        let bounds = self[root].values;
        answer.upper = bounds[Lane::Upper];
        answer.certified = !self.basis.sampled && !self.basis.learned;
        answer.calibrated = !self.basis.scored || bounds.gap() <= PROOF;
        answer.interval = self.basis.learned.then_some([0.0, 1.0]);
        answer.spread = self[root].spread.into();
        let favourite = preferred(root);
        if answer.upper == 0.0 {
            answer.status = Status::DeadEnd;
        }
        let mut chosen = None;
        let has_hope = favourite.is_some_and(|favourite| favourite.values[Lane::Upper] > 0.0);
        if let Some(untried) = self[root].reserve().filter(|_| !has_hope && answer.upper > 0.0) {
            // The limits left no call of the simulator for it.
            answer.value = f64::from(self.choices[untried].value).min(answer.upper);
            answer.subgoal = Some(self.choices[untried].subgoal.clone());
            answer.plan.extend(answer.subgoal.clone());
            way.choices = vec![untried];
            chosen = Some(untried);
        } else if let Some(favourite) = favourite.filter(|_| answer.upper > 0.0) {
            let trust = if self.basis.scored { TRUST_IN_SCORE } else { TRUST_IN_PROBABILITY };
            let guesses = if way.is_binding && planned.is_empty() { 0 } else { guesses };
            let trust = shrinkage * trust * TRUST_IN_PROBABILITY.powf(guesses.into());
            let explored =
                self.policy(root).map(|choice| self.action_value(root, choice)).filter(|explored| {
                    bounds.gap() <= PROOF
                        || bounds[Lane::Lower] >= trust * favourite.estimate()
                        || explored.estimate() >= favourite.estimate() * (1.0 - tolerance)
                });
            let by_policy = || self.policy_estimate(root, |node| self.policy(node));
            // Where a plan's other branches are unexplored, a gamble that has none has as high a lower bound.
            let by_plan = (planned.contains_key(&root) && explored.is_some() && bounds.gap() > PROOF)
                .then(|| self.policy_estimate(root, |node| planned.get(&node).copied()))
                .flatten()
                .filter(|&by_plan| {
                    let trust =
                        if self.reaches_goal(root, planned) { 1.0 - tolerance } else { TRUST_IN_SCORE };
                    by_policy().is_some_and(|own| own < trust * by_plan)
                });
            let explored = explored.filter(|_| by_plan.is_none());
            let action = explored.unwrap_or(favourite);
            way.is_guess = explored.is_none() && self.policy(root).is_some();
            answer.lower = match explored {
                Some(_) => bounds[Lane::Lower],
                None => self.reported(action.values)[Lane::Lower].min(bounds[Lane::Lower]),
            };
            answer.value = by_plan.unwrap_or(action.estimate()).clamp(answer.lower, answer.upper);
            if shrinkage < 1.0 {
                let guesses = self[root].stored_choices().map(|choice| f64::from(self.choices[choice].value));
                let promised = guesses.fold(answer.value, f64::max).min(answer.upper);
                answer.value = answer.lower + shrinkage * (promised - answer.lower);
            } else if explored.is_some() && (self.basis.scored || way.is_binding) && bounds.gap() > PROOF {
                // The best of all guesses is one that the robot will not follow, or is no probability.
                answer.value = by_policy().unwrap_or(answer.value).clamp(answer.lower, answer.upper);
            }
            // What the explored policy achieves rests on no guess.
            answer.calibrated |=
                explored.is_some() && !self.basis.sampled && answer.value - answer.lower <= PROOF;
            let follow = |node| match explored.and(self.policy(node)) {
                // What lies beyond the planned steps would pass for more of them.
                None if planned.get(&root) == Some(&action.choice) && explored.is_none() => {
                    planned.get(&node).copied()
                }
                None if self[node].kind == Kind::Expanded => preferred(node).map(|it| it.choice),
                choice => choice,
            };
            let whole = self.likeliest_way(root, follow, &mut way.nodes);
            answer.plan_complete = whole.is_some();
            way.choices = whole.unwrap_or_else(|| self.likeliest_start(root, follow, &mut way.nodes));
            answer.plan = way.choices.iter().map(|&choice| self.choices[choice].subgoal.clone()).collect();
            answer.subgoal = Some(self.choices[action.choice].subgoal.clone());
            chosen = Some(action.choice);
        }
        answer.candidates = self.candidates(root, chosen);
        answer
    }

    fn reaches_goal(&self, root: NodeId, planned: &FxHashMap<NodeId, usize>) -> bool {
        self.likeliest_way(root, |node| planned.get(&node).copied(), &mut Vec::new()).is_some()
    }

    pub fn odds(&self, way: &Way) -> impl Iterator<Item = Odds> {
        way.choices.iter().enumerate().map(|(step, &choice)| {
            let (node, predicted) = (way.nodes[step], way.nodes.get(step + 1));
            let weight = |counts: &dyn Fn(NodeId) -> bool| -> f64 {
                let outcomes = self.outcomes(choice).iter().filter(|outcome| counts(outcome.target()));
                outcomes.map(|outcome| outcome.weight).sum()
            };
            let moved = weight(&|to| to != node).max(f64::MIN_POSITIVE);
            let is_open = |to: NodeId| matches!(self[to].kind, Kind::Leaf | Kind::Expanded);
            Odds {
                idle: weight(&|to| to == node) / weight(&|_| true).max(f64::MIN_POSITIVE),
                astray: weight(&|to| to != node && Some(&to) != predicted && is_open(to)) / moved,
                lost: weight(&|to| self[to].kind == Kind::Lost) / moved,
            }
        })
    }

    /// Frequencies bound nothing.
    pub fn reported(&self, values: Values) -> Values {
        if self.basis.sampled { Values::guess(values[Lane::Estimate]) } else { values }
    }

    pub fn candidates(&self, root: NodeId, chosen: Option<usize>) -> Vec<Candidate<D::Subgoal>> {
        let mut all: Vec<_> = self[root]
            .stored_choices()
            .map(|choice| (Some(choice) == chosen, self.candidate(root, choice)))
            .collect();
        all.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.value.total_cmp(&a.1.value)));
        all.into_iter().map(|(_, candidate)| candidate).collect()
    }

    pub fn candidate(&self, node: NodeId, choice: usize) -> Candidate<D::Subgoal> {
        let is_open = self[node].open_choices().contains(&choice);
        let action =
            if is_open { self.action_value(node, choice) } else { self.guessed_action_value(choice) };
        let (choice, values) = (&self.choices[choice], self.reported(action.values));
        // No subgoal is worth more than its node.
        let cap = self[node].values[Lane::Upper];
        Candidate {
            subgoal: choice.subgoal.clone(),
            value: values[Lane::Estimate].min(cap),
            lower: values[Lane::Lower].min(cap),
            upper: values[Lane::Upper].min(cap),
            prior: choice.prior.into(),
            visits: choice.visits,
            survival: choice.survival(),
        }
    }

    /// The subgoals along the routed policy's most probable way to the goal.
    pub fn explored_plan(&self, root: NodeId) -> Vec<D::Subgoal> {
        let way = self.likeliest_way(root, |node| self.policy(node), &mut Vec::new()).unwrap_or_default();
        way.into_iter().map(|choice| self.choices[choice].subgoal.clone()).collect()
    }

    /// The choices along the most probable path to the goal under `policy`, by Dijkstra's algorithm.
    pub fn likeliest_way(
        &self,
        root: NodeId,
        policy: impl Fn(NodeId) -> Option<usize>,
        predicted: &mut Vec<NodeId>,
    ) -> Option<Vec<usize>> {
        let mut came_from = FxHashMap::default();
        // The bits of floats that are not negative sort as the floats do.
        let mut queue = BinaryHeap::from([Reverse((0_u64, 0_u32, root, None))]);
        while let Some(Reverse((surprise, length, node, step))) = queue.pop() {
            if came_from.contains_key(&node) {
                continue;
            }
            came_from.insert(node, step);
            if self[node].kind == Kind::Goal {
                let steps = std::iter::successors(step, |(before, _): &(NodeId, usize)| came_from[before]);
                let (before, mut way): (Vec<_>, Vec<_>) = steps.unzip();
                way.reverse();
                predicted.extend(before.into_iter().rev().skip(1).chain([node]));
                return Some(way);
            }
            let Some(choice) = policy(node) else { continue };
            let onward = || self.outcomes(choice).iter().filter(|outcome| outcome.target() != node);
            let moved: f64 = onward().map(|outcome| outcome.weight).sum();
            for outcome in onward() {
                let surprise = f64::from_bits(surprise) + (moved / outcome.weight).ln();
                queue.push(Reverse((surprise.to_bits(), length + 1, outcome.target(), Some((node, choice)))));
            }
        }
        None
    }

    /// The choices along the most promising outcomes under `policy`, as far as they are explored.
    fn likeliest_start(
        &self,
        root: NodeId,
        policy: impl Fn(NodeId) -> Option<usize>,
        predicted: &mut Vec<NodeId>,
    ) -> Vec<usize> {
        let (mut way, mut seen, mut at) = (Vec::new(), FxHashSet::default(), Some(root));
        while let Some(node) = at
            && let Some(choice) = policy(node)
        {
            seen.insert(node);
            way.push(choice);
            let onward = self.outcomes(choice).iter().filter(|outcome| !seen.contains(&outcome.target()));
            let scored = onward.map(|to| (to.weight * self[to.target()].values[Lane::Estimate], to.target()));
            at = first_max(scored).map(|(_, next)| next);
            predicted.extend(at);
        }
        way
    }
}
