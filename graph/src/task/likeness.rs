//! Whether an observed scene is an imagined one, given that no measured number is ever exact.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::Task;
use crate::{Fact, Scene, Skills, State};

/// How far an observed number may be from the imagined one by default.
pub const TOLERANCE: f64 = 0.02;

fn are_near(one: Option<f64>, other: Option<f64>, tolerance: f64) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => (one - other).abs() <= tolerance,
        _ => one.is_none() && other.is_none(),
    }
}

impl Skills {
    /// The share of their changeable facts that two scenes have in common.
    pub fn likeness(&self, one: &Scene, other: &Scene) -> f32 {
        let [differences, all] = self.compare_facts(one, other);
        1.0 - differences as f32 / all.max(1) as f32
    }

    /// How many changeable facts only one of the scenes has, and how many either has.
    fn compare_facts(&self, one: &Scene, other: &Scene) -> [usize; 2] {
        let scenes = [one, other].map(|scene| scene.read_flags(self).unwrap_or(Cow::Borrowed(scene)));
        let [one, other] = scenes
            .each_ref()
            .map(|scene| scene.facts().filter(|it| self.changes(&it.predicate)).collect::<BTreeSet<_>>());
        [one.symmetric_difference(&other).count(), one.union(&other).count()]
    }
}

impl Task {
    /// The share of their changeable facts and numbers that two scenes have in common, within `tolerance`.
    pub fn likeness(&self, one: &Scene, other: &Scene, tolerance: f64) -> f32 {
        let [mut differences, facts] = self.skills().compare_facts(one, other);
        for term in self.number_terms() {
            differences += usize::from(!are_near(one.number(&term), other.number(&term), tolerance));
        }
        1.0 - differences as f32 / (facts + self.number_terms().len()).max(1) as f32
    }

    /// Whether two states have the same changeable facts, and numbers within `tolerance`.
    pub fn are_alike(&self, one: &State, other: &State, tolerance: f64) -> bool {
        if one.numbers().is_empty() && !self.ground.is_simulated {
            return one == other;
        }
        let mut numbers = one.numbers().iter().zip(other.numbers());
        let defined = |number: f64| Some(number).filter(|number| !number.is_nan());
        one.bits().ones_where(other.bits(), |a, b| a ^ b).all(|fact| !self.ground.is_basic(fact))
            && numbers.all(|(a, b)| are_near(defined(a.get()), defined(b.get()), tolerance))
    }

    /// The names of the numbers that its states hold.
    pub fn number_terms(&self) -> impl ExactSizeIterator<Item = Fact> {
        self.ground.numeric.numbers.list.iter().map(|term| self.frame.describe_number(term))
    }

    /// Whether its states hold numbers.
    pub fn has_numbers(&self) -> bool {
        !self.start.numbers().is_empty()
    }
}
