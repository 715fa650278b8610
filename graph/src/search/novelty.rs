//! Visit counts of abstract states. With controls there are endless states that differ only slightly, and a search would
//! never leave a local minimum among them. So each expansion makes the next like it look a little farther from the goal.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use subgoal_engine::Evaluation;

use crate::State;
use crate::controls::Cells;

/// What each earlier expansion in its cell of the grid adds to the steps of a state's subgoals.
const STEPS_PER_NEIGHBOUR: f32 = 0.25;

/// Learned steps see more than the facts, so the visits to those count for this share against them.
const LEARNED_SHARE: f32 = 0.5;

#[derive(Default)]
pub(super) struct Novelty {
    /// The state that was searched from.
    root: Option<State>,
    in_cell: FxHashMap<u64, u32>,
    with_facts: FxHashMap<u64, u32>,
}

fn visit(counts: &mut FxHashMap<u64, u32>, key: u64) -> f32 {
    let count = counts.entry(key).or_default();
    std::mem::replace(count, *count + 1) as f32
}

impl Novelty {
    /// The counts last as long as the search is from one state.
    pub fn start(&mut self, root: &State) {
        if self.root.as_ref() != Some(root) {
            *self = Self { root: Some(root.clone()), ..Self::default() };
        }
    }

    /// Counts an expansion of `state`, and adds to the steps of its `evaluation` what the earlier ones call for. Cells may be
    /// too many to ever fill, so where the search `is_greedy` states with the same facts count too, but ever less.
    pub fn count(&mut self, cells: &Cells, state: &State, evaluation: &mut Evaluation, is_greedy: bool) {
        let facts = FxBuildHasher.hash_one(state.bits());
        let mut steps = STEPS_PER_NEIGHBOUR * visit(&mut self.in_cell, cells.of(state));
        if is_greedy && evaluation.survival.is_none() {
            steps += visit(&mut self.with_facts, facts).sqrt();
        } else if is_greedy {
            // Learned steps can tell progress among states with the same facts, so only those that look as far count.
            let least = evaluation.subgoal_steps.iter().flatten().copied().reduce(f32::min);
            let level = least.unwrap_or(evaluation.steps).round() as u64;
            steps +=
                LEARNED_SHARE * visit(&mut self.with_facts, FxBuildHasher.hash_one((facts, level))).sqrt();
        }
        evaluation.steps += steps;
        evaluation.subgoal_steps.iter_mut().flatten().for_each(|own| *own += steps);
    }
}
