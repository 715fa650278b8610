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

    /// The hidden facts on which two scenes differ, each with its probability in both.
    pub fn belief_gaps(&self, one: &Scene, other: &Scene) -> Vec<(Fact, [f64; 2])> {
        let scenes = [one, other].map(|scene| self.as_read(scene));
        let confidences = scenes.each_ref().map(|scene| scene.confidences());
        let chance = |side: usize, fact: &Fact| {
            confidences[side]
                .get(fact)
                .copied()
                .unwrap_or_else(|| f64::from(scenes[side].facts().any(|it| it == fact)))
        };
        let hidden: BTreeSet<&Fact> = confidences.iter().flat_map(|it| it.keys()).collect();
        let known =
            hidden.into_iter().filter(|fact| self.parts.vocabulary.predicates.get(&fact.predicate).is_some());
        known
            .map(|fact| (fact.clone(), [chance(0, fact), chance(1, fact)]))
            .filter(|(_, [a, b])| a != b)
            .collect()
    }

    /// How many changeable facts only one of the scenes has, and how many either has.
    fn compare_facts(&self, one: &Scene, other: &Scene) -> [usize; 2] {
        self.with_changeable_facts([one, other], |[one, other]| {
            [one.symmetric_difference(&other).count(), one.union(&other).count()]
        })
    }

    /// Grounding reports what cannot be read.
    fn as_read<'a>(&self, scene: &'a Scene) -> Cow<'a, Scene> {
        scene.read_flags(self).unwrap_or(Cow::Borrowed(scene))
    }

    fn with_changeable_facts<T>(
        &self,
        scenes: [&Scene; 2],
        read: impl FnOnce([BTreeSet<&Fact>; 2]) -> T,
    ) -> T {
        let scenes = scenes.map(|scene| self.as_read(scene));
        let counts =
            |fact: &&Fact| self.changes(&fact.predicate) && !scenes.iter().any(|it| it.is_hidden(fact));
        read(scenes.each_ref().map(|scene| scene.facts().filter(counts).collect()))
    }
}

impl Task {
    /// How far each of its numbers may be from the predicted one: `tolerance`, or half the least step that a skill moves it by.
    fn tolerances(&self, tolerance: f64) -> impl Iterator<Item = f64> {
        self.ground.numeric.steps.iter().map(move |step| tolerance.min(step / 2.0))
    }

    /// Each of its numbers as the two scenes have it.
    fn numbers_in(&self, scenes: [&Scene; 2]) -> Vec<(Fact, [Option<f64>; 2])> {
        if !self.has_numbers() {
            return Vec::new();
        }
        let scenes = scenes.map(|scene| self.skills().as_read(scene));
        self.number_terms().map(|term| (term.clone(), scenes.each_ref().map(|it| it.number(&term)))).collect()
    }

    fn far_numbers(
        &self,
        scenes: [&Scene; 2],
        tolerance: f64,
    ) -> impl Iterator<Item = (Fact, [Option<f64>; 2])> {
        let all = self.numbers_in(scenes).into_iter().zip(self.tolerances(tolerance));
        all.filter(|((_, [one, other]), tolerance)| !are_near(*one, *other, *tolerance)).map(|it| it.0)
    }

    /// The `tolerance` for a subgoal that should lead from `before` to `predicted`. Where only numbers can show that it was
    /// achieved, it is at most half as far as they move.
    pub fn tolerance_between(&self, before: &Scene, predicted: &Scene, tolerance: f64) -> f64 {
        let all = self.numbers_in([before, predicted]).into_iter().zip(&self.ground.numeric.steps);
        let moves =
            all.filter(|it| it.1.is_infinite()).filter_map(|((_, [from, to]), _)| Some((to? - from?).abs()));
        let longest = moves.fold(0.0, f64::max);
        let is_unseen =
            longest > 0.0 && longest < 2.0 * tolerance && self.skills().likeness(before, predicted) == 1.0;
        if is_unseen { longest / 2.0 } else { tolerance }
    }

    /// The share of their changeable facts and numbers that two scenes have in common, within `tolerance`.
    pub fn likeness(&self, one: &Scene, other: &Scene, tolerance: f64) -> f32 {
        let [differences, facts] = self.skills().compare_facts(one, other);
        let differences = differences + self.far_numbers([one, other], tolerance).count();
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
        for (term, numbers) in self.far_numbers([seen, predicted], tolerance) {
            let [seen, predicted] = numbers
                .map(|number| number.map_or("undefined".into(), |it| ((1e4 * it).round() / 1e4).to_string()));
            differences.push(format!("{term} is {seen} and not {predicted}"));
        }
        differences
    }

    /// Whether two states have the same changeable facts, and numbers within `tolerance`.
    pub fn are_alike(&self, one: &State, other: &State, tolerance: f64) -> bool {
        if one.numbers().is_empty() && !self.ground.is_simulated {
            return one == other;
        }
        if one.doubts() != other.doubts() {
            return false;
        }
        let mut numbers = one.numbers().iter().zip(other.numbers()).zip(self.tolerances(tolerance));
        let defined = |number: f64| Some(number).filter(|number| !number.is_nan());
        one.bits().ones_where(other.bits(), |a, b| a ^ b).all(|fact| !self.ground.is_basic(fact))
            && numbers.all(|((a, b), tolerance)| are_near(defined(a.get()), defined(b.get()), tolerance))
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
