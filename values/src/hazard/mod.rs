//! Learned risk as a sum of hazards. A hazard is minus the logarithm of the chance of getting through.
//!
//! A skill has a base rate, and rules add to it. A rule is a conjunction of soft thresholds. One that reads a neighbour counts
//! once for each, so what a log teaches beside one neighbour holds among many. A model keeps several draws of all this from
//! its posterior, and their spread is its doubt.

mod blame;
mod input;
mod model;
mod situation;
mod stated;
mod trees;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub(crate) use input::{Input, Names, Role, numeric_inputs, role_in_words};
pub(crate) use model::HazardModel;
pub(crate) use situation::{Reader, Situation};
pub(crate) use trees::Tree;

/// Fewer tries show too little of what a risk depends on. A base rate may then fit them, and be far off for a chosen plan.
pub(crate) const FEWEST_TRIES: usize = 100;

/// A soft threshold on an input: 0 up to the first end of its ramp, and 1 from the second. A missing number gives 0.
///
/// Between them it has tails much like a logistic curve's. With none, a search would go right to the edge of what is known to fail.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Condition {
    /// Its place among the inputs.
    pub input: usize,
    pub from: f32,
    pub to: f32,
    /// A second input, so many times which is added to the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plus: Option<(usize, f32)>,
}

impl Condition {
    /// That a flag `holds`, or does not.
    pub fn flag(input: usize, holds: bool) -> Self {
        Self { input, from: f32::from(!holds), to: f32::from(holds), plus: None }
    }

    /// Multiplies each of `shares` by how far the condition holds of its entry in `first` and `second`.
    #[inline(always)]
    pub fn narrow(&self, shares: &mut [f32], first: &[f32], second: &[f32]) {
        let (slope, factor) = ((self.to - self.from).recip(), self.plus.map_or(0.0, |plus| plus.1));
        for (share, (first, second)) in shares.iter_mut().zip(first.iter().zip(second)) {
            let along = (first + factor * second - self.from) * slope;
            let along = if along > 0.0 { along } else { 0.0 };
            let along = if along < 1.0 { along } else { 1.0 };
            let [towards, against] = [along, 1.0 - along].map(|it| (it * it) * (it * it));
            *share *= towards / (towards + against);
        }
    }

    /// Its two inputs, which are the same if it has one.
    pub fn inputs(&self) -> [usize; 2] {
        [self.input, self.plus.map_or(self.input, |plus| plus.0)]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub when: Vec<Condition>,
    pub hazard: f32,
}

/// One draw from the posterior.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    /// For each skill.
    pub rates: Vec<f32>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Hazards {
    pub inputs: Vec<Input>,
    /// The draws for failing, and for changing nothing in a try that does not fail. A log with no such try gives none of those.
    pub failing: Vec<Sum>,
    pub idling: Vec<Sum>,
    /// The share that the network's own survival has beside these.
    pub network_share: f32,
    /// Whether they came true on held-out tries.
    pub is_calibrated: bool,
}

impl Hazards {
    fn sums(&self) -> impl Iterator<Item = &Sum> {
        self.failing.iter().chain(&self.idling)
    }

    /// Whether one that was read from a file suits so many `skills`.
    pub fn fits(&self, skills: usize) -> bool {
        let is_hazard = |number: &f32| *number >= 0.0 && number.is_finite();
        let is_rule = |rule: &Rule| {
            is_hazard(&rule.hazard)
                && rule.when.iter().flat_map(Condition::inputs).all(|it| it < self.inputs.len())
        };
        let is_sum = |sum: &Sum| {
            sum.rates.len() == skills && sum.rates.iter().all(is_hazard) && sum.rules.iter().all(is_rule)
        };
        !self.failing.is_empty()
            && [0, self.failing.len()].contains(&self.idling.len())
            && (0.0..=1.0).contains(&self.network_share)
            && self.sums().all(is_sum)
    }

    /// Drops the inputs that no rule reads.
    pub fn trim(&mut self) {
        let (all, mut places) = (std::mem::take(&mut self.inputs), FxHashMap::default());
        let rules = self.failing.iter_mut().chain(&mut self.idling).flat_map(|sum| &mut sum.rules);
        for Condition { input, plus, .. } in rules.flat_map(|rule| &mut rule.when) {
            for input in [input].into_iter().chain(plus.as_mut().map(|plus| &mut plus.0)) {
                *input = *places.entry(*input).or_insert_with(|| {
                    self.inputs.push(all[*input]);
                    self.inputs.len() - 1
                });
            }
        }
    }

    /// Whether `rule` can apply to `skill`.
    pub fn applies(&self, rule: &Rule, skill: usize) -> bool {
        rule.when.iter().all(
            |it| !matches!(self.inputs[it.input], Input::Skill(own) if (own == skill) != (it.to > it.from)),
        )
    }
}
