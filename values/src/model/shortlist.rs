//! The first of the two stages: a cheap score picks the subgoals that the full head reads.

use subgoal_engine::{Leaf, Width};
use subgoal_graph::{State, SubgoalId, Task};

use super::Model;
use super::prediction::CandidatePrediction;
use crate::network::{Frame, Terms};

/// The full head reads at least this many, and this many where the width is `auto`.
const FEWEST: usize = 32;
const UNDER_AUTO: usize = 64;

/// The places of some of a leaf's subgoals, and then of the others, each with the best first.
pub(super) struct Shortlist {
    order: Vec<usize>,
    length: usize,
}

impl Model {
    /// How many of a leaf's subgoals the full head reads.
    pub(super) fn shortlist_length(&self, leaf: &Leaf<State, SubgoalId>) -> usize {
        let most = match leaf.width {
            _ if self.is_format_1() => usize::MAX,
            Width::Fixed(width) => width.max(FEWEST),
            // The search may open any of them, and must then know its risk.
            Width::Auto if self.learned_risk() => usize::MAX,
            Width::Auto => UNDER_AUTO,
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
        let (mut sure, mut others) = (Vec::new(), Vec::with_capacity(leaf.subgoals.len()));
        for (&subgoal, place) in leaf.subgoals.iter().zip(0_u32..) {
            let score: f32 =
                self.layout().terms(task.subgoal_atom(subgoal)).map(|row| terms[row * width]).sum();
            let is_sure = !task.control(subgoal).is_empty() || frame.plan.binary_search(&subgoal).is_ok();
            if is_sure { &mut sure } else { &mut others }.push(best_first(score, place));
        }
        sure.sort_unstable();
        others.sort_unstable();
        let order = sure.iter().chain(&others).map(|&key| key as u32 as usize).collect();
        Shortlist { order, length: self.shortlist_length(leaf) }
    }
}

/// A key that sorts by falling score and then by place, which is its lower half. Integers sort several times as fast as
/// pairs.
fn best_first(score: f32, place: u32) -> u64 {
    let falling = if score.is_sign_negative() { score.to_bits() } else { !score.to_bits() & !(1 << 31) };
    u64::from(falling) << 32 | u64::from(place)
}

impl Shortlist {
    pub fn subgoals(&self, leaf: &Leaf<State, SubgoalId>) -> Vec<SubgoalId> {
        self.order[..self.length].iter().map(|&place| leaf.subgoals[place]).collect()
    }

    /// Predictions for all the leaf's subgoals, from those for the listed ones. The others rank below the worst of
    /// these in every way, and among themselves by their cheap scores.
    pub fn complete(&self, listed: &[CandidatePrediction]) -> Vec<CandidatePrediction> {
        let worse = |a: CandidatePrediction, b: CandidatePrediction| CandidatePrediction {
            prior: a.prior.min(b.prior),
            value: a.value.min(b.value),
            detour: a.detour.max(b.detour),
            survival: if a.survival[2] > b.survival[2] { a.survival } else { b.survival },
        };
        let worst = listed.iter().copied().reduce(worse).unwrap_or_default();
        let mut all = vec![worst; self.order.len()];
        for (rank, &place) in self.order.iter().enumerate() {
            match listed.get(rank) {
                Some(&own) => all[place] = own,
                None => {
                    let share = self.length as f32 / (rank + 1) as f32;
                    all[place].prior *= share;
                    all[place].detour += 1.0 - share;
                }
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_by_falling_score_and_then_by_place() {
        let scores = [-2.0, 0.5, f32::INFINITY, -0.25, 0.5, 0.0, 3.0];
        let mut keys: Vec<u64> =
            scores.into_iter().zip(0..).map(|(score, place)| best_first(score, place)).collect();
        keys.sort_unstable();
        assert_eq!(keys.iter().map(|&key| key as u32).collect::<Vec<_>>(), [2, 6, 1, 4, 5, 3, 0]);
    }
}
