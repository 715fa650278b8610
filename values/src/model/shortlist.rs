//! The first of the two stages: a cheap score picks the subgoals that the full head reads.

use subgoal_engine::{Leaf, Width, ordered_bits};
use subgoal_graph::{State, SubgoalId, Task};

use super::Model;
use super::prediction::CandidatePrediction;
use crate::network::{Frame, Terms};

/// The full head reads this many, or all that a greater width keeps.
const FEWEST: usize = 32;

/// The subgoals of a leaf that the full head reads.
pub(super) struct Shortlist {
    /// Their places among the leaf's, the best first.
    places: Vec<usize>,
    /// The cheap score of each of the leaf's subgoals.
    scores: Vec<f32>,
}

impl Model {
    /// How many of a leaf's subgoals the full head reads.
    pub(super) fn shortlist_length(&self, leaf: &Leaf<State, SubgoalId>) -> usize {
        let most = match leaf.width {
            _ if self.is_format_1() => usize::MAX,
            Width::Fixed(width) => width.max(FEWEST),
            // The search may open any of them, and must then know its risk.
            Width::Auto if self.learned_risk() => usize::MAX,
            Width::Auto => FEWEST,
        };
        most.min(leaf.subgoals.len())
    }

    /// `terms` are those of the leaf's state. Drawn subgoals and those in the relaxed plan go first, as no term can
    /// tell them from others with the same arguments.
    pub(super) fn shortlist(
        &self,
        task: &Task,
        frame: &Frame,
        leaf: &Leaf<State, SubgoalId>,
        terms: &[f32],
    ) -> Shortlist {
        let width = Terms::of(self.layout()).width();
        let score = |&subgoal: &SubgoalId| -> f32 {
            self.layout().terms(task.subgoal_atom(subgoal)).map(|row| terms[row * width]).sum()
        };
        let scores: Vec<f32> = leaf.subgoals.iter().map(score).collect();
        let is_sure =
            |subgoal| !task.control(subgoal).is_empty() || frame.plan.binary_search(&subgoal).is_ok();
        let mut keys: Vec<u64> = (0..scores.len())
            .map(|place| best_first(is_sure(leaf.subgoals[place]), scores[place], place))
            .collect();
        let length = self.shortlist_length(leaf);
        keys.select_nth_unstable(length - 1);
        keys[..length].sort_unstable();
        Shortlist { places: keys[..length].iter().map(|&key| (key & PLACE) as usize).collect(), scores }
    }
}

/// The bits of a key that hold the place.
const PLACE: u64 = (1 << 31) - 1;

/// A key that sorts the sure subgoals first, then by falling score, and then by place. Integers compare several times as
/// fast as tuples.
fn best_first(is_sure: bool, score: f32, place: usize) -> u64 {
    u64::from(!is_sure) << 63 | u64::from(!ordered_bits(score)) << 31 | place as u64
}

impl Shortlist {
    pub fn subgoals(&self, leaf: &Leaf<State, SubgoalId>) -> Vec<SubgoalId> {
        self.places.iter().map(|&place| leaf.subgoals[place]).collect()
    }

    /// Predictions for all the leaf's subgoals, from those for the listed ones. The others rank below the worst of
    /// these in every way, and among themselves by their cheap scores.
    pub fn complete(&self, listed: &[CandidatePrediction]) -> Vec<CandidatePrediction> {
        let worse = |a: CandidatePrediction, b: CandidatePrediction| CandidatePrediction {
            prior: a.prior.min(b.prior),
            value: a.value.min(b.value),
            detour: a.detour.max(b.detour),
            survival: if a.survival.failed > b.survival.failed { a.survival } else { b.survival },
            ..a
        };
        let worst = listed.iter().copied().reduce(worse).unwrap_or_default();
        let top = self.scores.iter().copied().fold(f32::MIN, f32::max);
        let unlisted = |&score: &f32| {
            let share = 1.0 / (2.0 + top - score);
            CandidatePrediction { prior: worst.prior * share, detour: worst.detour + 1.0 - share, ..worst }
        };
        let mut all: Vec<_> = self.scores.iter().map(unlisted).collect();
        for (&place, &own) in self.places.iter().zip(listed) {
            all[place] = own;
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_the_sure_first_then_by_falling_score_and_then_by_place() {
        let scores = [-2.0, 0.5, f32::INFINITY, -0.25, 0.5, 0.0, 3.0];
        let mut keys: Vec<u64> =
            (0..scores.len()).map(|place| best_first(place == 3, scores[place], place)).collect();
        keys.sort_unstable();
        assert_eq!(keys.iter().map(|&key| key & PLACE).collect::<Vec<_>>(), [3, 2, 6, 1, 4, 5, 0]);
    }
}
