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
        self.with_changeable_facts([one, other], |[one, other]| {
            [one.symmetric_difference(&other).count(), one.union(&other).count()]
        })
    }

    fn with_changeable_facts<T>(
        &self,
        scenes: [&Scene; 2],
        read: impl FnOnce([BTreeSet<&Fact>; 2]) -> T,
    ) -> T {
        let scenes = scenes.map(|scene| scene.read_flags(self).unwrap_or(Cow::Borrowed(scene)));
        read(scenes.each_ref().map(|scene| scene.facts().filter(|it| self.changes(&it.predicate)).collect()))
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

    /// In words, each fact and number that keeps the [`likeness`](Self::likeness) of the two scenes below 1.
    pub fn differences(&self, seen: &Scene, predicted: &Scene, tolerance: f64) -> Vec<String> {
        let mut differences: Vec<_> =
            self.skills().with_changeable_facts([seen, predicted], |[seen, predicted]| {
                let missing = predicted.difference(&seen).map(|fact| format!("{fact} is missing"));
                missing
                    .chain(seen.difference(&predicted).map(|fact| format!("{fact} is unexpected")))
                    .collect()
            });
        for term in self.number_terms() {
            let numbers = [seen.number(&term), predicted.number(&term)];
            if !are_near(numbers[0], numbers[1], tolerance) {
                let [seen, predicted] = numbers.map(|number| {
                    number.map_or("undefined".into(), |it| ((1e4 * it).round() / 1e4).to_string())
                });
                differences.push(format!("{term} is {seen} and not {predicted}"));
            }
        }
        differences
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
