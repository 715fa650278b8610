//! A coarse grid over the numbers that controls set, by which a search knows where it has been.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::Region;
use crate::State;
use crate::expression::Real;
use crate::ground::Ground;

/// The cells across the values that one subgoal can give a number.
const CELLS_ACROSS: f64 = 4.0;

/// The width of a cell along each number. It is 0 for one that no control is seen to set, which is taken exactly.
pub(crate) struct Cells(Vec<f64>);

impl Cells {
    pub fn new(ground: &Ground, start: &State) -> Self {
        let setting = ground.setting(start.bits(), start.numbers(), &[]);
        let mut widths = vec![0.0_f64; start.numbers().len()];
        for subgoal in &ground.subgoals {
            let Some(bounds) = subgoal.constraint.as_ref().and_then(|it| Region::plain_bounds(it, &setting))
            else {
                continue;
            };
            subgoal.effect.visit(&mut |effect| {
                for update in &effect.updates {
                    let width = update.amount.range_within(start.numbers(), &bounds).width() / CELLS_ACROSS;
                    if width.is_finite() {
                        widths[update.target as usize] = widths[update.target as usize].max(width);
                    }
                }
            });
        }
        Self(widths)
    }

    pub fn of(&self, state: &State) -> u64 {
        let mut hasher = FxHasher::default();
        state.bits().hash(&mut hasher);
        for (&number, &width) in state.numbers().iter().zip(&self.0) {
            if width > 0.0 { Real::new((number.get() / width).floor()) } else { number }.hash(&mut hasher);
        }
        hasher.finish()
    }
}
