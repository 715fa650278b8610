//! Bellman backups: the best subgoal, and the expectation over its outcomes.

use std::ops::{Index, IndexMut};

use crate::graph::{Graph, Kind, Node, NodeId, Rest};
use crate::{Domain, UpperBound};

/// A step that is only guessed weighs as much as this many explored ones, as in weighted A*. It makes
/// descents deep where all values are tied.
pub(crate) const HEURISTIC_WEIGHT: f32 = 4.0;

/// This many draws of a sampled subgoal weigh as much as the probability that the evaluator gave it. Fewer are mostly
/// luck, and would overrule a good evaluator for the worse. With more, the evaluator's say falls with their square.
const TRUSTED_DRAWS: f64 = 12.0;

/// Differences of probability below this are rounding.
pub(crate) const NOISE: f64 = 1e-11;

/// One of the four probabilities that a node carries. All four obey the same Bellman equation, and
/// differ in what they assume of the unexplored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// The unexplored fails.
    Lower,
    /// The unexplored succeeds as far as the domain's bound allows.
    Upper,
    /// The same, but subgoals that the width cut fail. It guides selection.
    UpperWithinWidth,
    /// The unexplored is as the evaluator guesses.
    Estimate,
}

pub(crate) const LANES: [Lane; 4] = [Lane::Lower, Lane::Upper, Lane::UpperWithinWidth, Lane::Estimate];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Values([f64; 4]);

impl Values {
    #[inline]
    pub fn exactly(value: f64) -> Self {
        Self([value; 4])
    }

    #[inline]
    pub fn guess(estimate: f64) -> Self {
        Self([0.0, 1.0, 1.0, estimate])
    }

    /// Those of a leaf of which only `bound` is known. One that is no probability bounds nothing.
    #[inline]
    pub fn within(bound: UpperBound) -> Self {
        let (UpperBound::Overall(given) | UpperBound::AmongListed(given)) = bound;
        let within = if (0.0..=1.0).contains(&given) { given } else { 1.0 };
        Self([0.0, if matches!(bound, UpperBound::Overall(_)) { within } else { 1.0 }, within, within])
    }

    #[inline]
    fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }

    #[inline]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, larger)
    }

    #[inline]
    pub fn plus(self, weight: f64, other: Self) -> Self {
        self.zip(other, |a, b| a + weight * b)
    }

    #[inline]
    pub fn over(self, divisor: f64) -> Self {
        Self(self.0.map(|value| value / divisor))
    }

    #[inline]
    pub fn distance(self, other: Self) -> f64 {
        self.zip(other, |a, b| (a - b).abs()).0.into_iter().fold(0.0, f64::max)
    }

    /// How much is unknown within the width.
    #[inline]
    pub fn gap(self) -> f64 {
        self[Lane::UpperWithinWidth] - self[Lane::Lower]
    }

    #[inline]
    pub fn is_settled(self) -> bool {
        self[Lane::Upper] - self[Lane::Lower] <= NOISE
    }

    /// Takes `new`'s estimate, and the tighter of each bound.
    #[inline]
    pub fn tighten(self, new: Self) -> Self {
        let lower = smaller(larger(self[Lane::Lower], new[Lane::Lower]), 1.0);
        let upper = larger(smaller(self[Lane::Upper], new[Lane::Upper]), lower);
        let within =
            larger(smaller(smaller(self[Lane::UpperWithinWidth], new[Lane::UpperWithinWidth]), upper), lower);
        Self([lower, upper, within, larger(smaller(new[Lane::Estimate], within), lower)])
    }
}

/// No value is NaN, so this and [`smaller`] can be one instruction, unlike `f64::max`.
#[inline]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline]
fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

impl Index<Lane> for Values {
    type Output = f64;

    #[inline]
    fn index(&self, lane: Lane) -> &f64 {
        &self.0[lane as usize]
    }
}

impl IndexMut<Lane> for Values {
    #[inline]
    fn index_mut(&mut self, lane: Lane) -> &mut f64 {
        &mut self.0[lane as usize]
    }
}

/// The values and the steps to go after taking a choice: Q, in the usual notation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ActionValue {
    pub choice: usize,
    pub values: Values,
    pub steps: f32,
}

impl ActionValue {
    #[inline]
    pub fn estimate(&self) -> f64 {
        self.values[Lane::Estimate]
    }
}

/// The entry with the fewest steps among those tied for the highest estimate, and that estimate.
#[inline]
pub(crate) fn best_of(actions: &[ActionValue], tolerance: f64) -> Option<(ActionValue, f64)> {
    let top = actions.iter().map(ActionValue::estimate).fold(0.0, larger);
    let tied = actions.iter().filter(|action| action.estimate() >= top * (1.0 - tolerance));
    tied.reduce(|best, next| if next.steps < best.steps { next } else { best }).map(|&best| (best, top))
}

impl<D: Domain> Graph<D> {
    /// The value of an open choice. An outcome that changes nothing is solved in closed form, as a retry.
    #[inline(always)]
    pub fn action_value(&self, node: NodeId, choice: usize) -> ActionValue {
        match self.outcomes(choice) {
            [only] if only.target() != node && !self.basis.sampled => {
                let Node { values, steps, .. } = self[only.target()];
                ActionValue {
                    choice,
                    values,
                    steps: if values[Lane::Estimate] > 0.0 { 1.0 + steps } else { 1.0 },
                }
            }
            _ => self.expected_action_value(node, choice),
        }
    }

    fn expected_action_value(&self, node: NodeId, choice: usize) -> ActionValue {
        let (mut sum, mut moved, mut total, mut steps) = (Values::default(), 0.0, 0.0, 0.0);
        for outcome in self.outcomes(choice) {
            total += outcome.weight;
            if outcome.target() != node {
                let child = &self[outcome.target()];
                moved += outcome.weight;
                sum = sum.plus(outcome.weight, child.values);
                steps += outcome.weight * child.values[Lane::Estimate] * f64::from(child.steps);
            }
        }
        if moved == 0.0 {
            return ActionValue { choice, values: sum, steps: 1.0 };
        }
        let onward = if sum[Lane::Estimate] > 0.0 { steps / sum[Lane::Estimate] } else { 0.0 };
        let mut values = sum.over(moved);
        if self.choices[choice].is_sampled() && !self.basis.scored {
            let (guess, weight) = (f64::from(self.choices[choice].value), TRUSTED_DRAWS.powi(2) / total);
            values[Lane::Estimate] = (sum[Lane::Estimate] + weight * guess) / (moved + weight);
        }
        ActionValue { choice, values, steps: (total / moved + onward).min(1e30) as f32 }
    }

    /// The value of a choice that has no outcomes yet.
    #[inline]
    pub fn guessed_action_value(&self, choice: usize) -> ActionValue {
        let guess = &self.choices[choice];
        ActionValue {
            choice,
            values: Values::guess(guess.value.into()),
            steps: 1.0 + steps_after(guess.steps),
        }
    }

    /// Fills `actions` with the node's open choices, then its next reserve.
    #[inline]
    pub fn action_values(&self, node: NodeId, actions: &mut Vec<ActionValue>) {
        actions.clear();
        actions.extend(self[node].open_choices().map(|choice| self.action_value(node, choice)));
        actions.extend(self[node].reserve().map(|choice| self.guessed_action_value(choice)));
    }

    /// What the subgoals that a node does not store may be worth.
    pub fn rest_values(&self, node: NodeId) -> Values {
        match self[node].rest {
            Rest::Nothing => Values::default(),
            Rest::Cut => Values([0.0, 1.0, 0.0, 0.0]),
            Rest::Proposable => Values::guess(0.0),
        }
    }

    #[inline]
    pub fn update(&mut self, node: NodeId, new: Values) {
        let new = if self.basis.sampled { Values::guess(new[Lane::Estimate]) } else { new };
        self[node].values = self[node].values.tighten(new);
    }

    pub fn back_up(&mut self, node: NodeId, tolerance: f64, actions: &mut Vec<ActionValue>) {
        if self[node].kind != Kind::Expanded {
            return;
        }
        self.action_values(node, actions);
        let best = actions.iter().fold(self.rest_values(node), |best, action| best.max(action.values));
        self.update(node, best);
        if let Some((best, _)) = best_of(actions, tolerance) {
            self[node].steps = best.steps;
        }
    }
}

/// The steps that an unvisited outcome inherits from a subgoal guessed to take `steps` in all.
#[inline]
pub(crate) fn steps_after(steps: f32) -> f32 {
    (HEURISTIC_WEIGHT * (steps - 1.0)).clamp(0.0, 1e30)
}
