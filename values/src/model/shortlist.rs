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
        let key = |(place, &subgoal): (usize, &SubgoalId)| {
            let is_sure = !task.control(subgoal).is_empty() || frame.plan.binary_search(&subgoal).is_ok();
            let score: f32 =
                self.layout().terms(task.subgoal_atom(subgoal)).map(|row| terms[row * width]).sum();
            (is_sure, score, place)
        };
        let mut keys: Vec<_> = leaf.subgoals.iter().enumerate().map(key).collect();
        keys.sort_unstable_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)));
        Shortlist { order: keys.into_iter().map(|key| key.2).collect(), length: self.shortlist_length(leaf) }
    }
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
