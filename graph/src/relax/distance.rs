//! How far a comparison is from holding, in repeats of the subgoal that brings it nearer.

use smallvec::SmallVec;

use crate::condition::{Literal, Setting};
use crate::controls::Region;
use crate::expression::{Expression, Input, Operation, Trend, Update};
use crate::ground::Ground;
use crate::interval::{Bounds, Interval};

/// Past this many pairs of an operator and a comparison, the rest go unmeasured, so that a plan stays quick to find.
const MOST_TARGETS: usize = 1_000_000;

const MOST_REPEATS: f64 = 1e5;

/// Where no subgoal is seen to bring a comparison nearer, it takes this many steps, and as many for each unit of its gap.
const VAGUE_STEPS: f64 = 8.0;

/// What an operator does to numbers.
pub(super) struct Motion {
    subgoal: u32,
    pub updates: Vec<Update>,
    /// Whether doing it again can do more. An assignment of a value that it does not change cannot.
    accumulates: bool,
    /// The literals of the comparisons that it may bring about.
    pub targets: Vec<Literal>,
}

/// The values that a motion can give its numbers.
pub(super) type Moved = SmallVec<[(u32, Interval); 4]>;

impl Motion {
    pub fn new(subgoal: u32, updates: &[Update]) -> Self {
        let mut accumulates = updates.iter().any(|update| update.operation.is_some());
        for update in updates {
            update.amount.visit(&mut |input| {
                accumulates |=
                    matches!(input, Input::Number(&read) if updates.iter().any(|it| it.target == read));
            });
        }
        Self { subgoal, updates: updates.to_vec(), accumulates, targets: Vec::new() }
    }

    /// `literals_of` has, for each number, the literals that read it, each with the moves of it that help.
    pub fn find_targets(motions: &mut [Self], literals_of: &[Vec<(Literal, Trend)>]) {
        let mut looked_at = 0;
        for motion in motions {
            for update in &motion.updates {
                let (own, trend) = (&literals_of[update.target as usize], update.trend());
                motion
                    .targets
                    .extend(own.iter().filter(|literal| literal.1.overlaps(trend)).map(|literal| literal.0));
            }
            motion.targets.sort_unstable();
            motion.targets.dedup();
            looked_at += motion.targets.len();
            if looked_at > MOST_TARGETS {
                return;
            }
        }
    }

    /// What it can do from `setting`, with its controls anywhere within their bounds.
    pub fn moved(&self, ground: &Ground, setting: &Setting) -> Moved {
        let subgoal = &ground.subgoals[self.subgoal as usize];
        let bounds = match &subgoal.constraint {
            None => Some(Bounds::new()),
            Some(constraint) => Region::plain_bounds(constraint, setting),
        };
        let Some(bounds) = bounds else { return Moved::new() };
        let mut moved = Moved::new();
        for update in &self.updates {
            let amount = update.amount.range_within(setting.numbers, &bounds);
            let before = value(&moved, setting, update.target);
            moved.push((update.target, update.operation.map_or(amount, |it| before.combine(it, amount))));
        }
        moved
    }

    /// How often it must be done for `target` to hold, if it brings that nearer.
    pub fn repeats(&self, moved: &Moved, target: Literal, ground: &Ground, setting: &Setting) -> Option<f32> {
        let comparison = ground.numeric.comparison(target.fact())?;
        let range = |side: &Expression| {
            side.range(&|input| match input {
                Input::Number(&number) => value(moved, setting, number),
                Input::Control(_) => Interval::ALL,
            })
        };
        let before = comparison.difference(setting.numbers);
        let after = range(&comparison.left).combine(Operation::Subtract, range(&comparison.right));
        if !after.is_defined() || after == Interval::point(before) {
            return None;
        }
        let relation = comparison.wanted(target.is_positive());
        // To pass over an equality is to come near it.
        let left = relation.gap(if self.accumulates { after.hull(Interval::point(before)) } else { after });
        let gap = relation.gap(Interval::point(before));
        if left == 0.0 && (gap > 0.0 || relation.gap(after) == 0.0) {
            return Some(1.0);
        }
        (self.accumulates && left < gap).then(|| (gap / (gap - left)).min(MOST_REPEATS) as f32)
    }
}

fn value(moved: &Moved, setting: &Setting, number: u32) -> Interval {
    let latest = moved.iter().rfind(|(target, _)| *target == number);
    latest.map_or(Interval::point(setting.numbers[number as usize].get()), |(_, values)| *values)
}

/// The steps to `target`, where nothing is known but that one of its numbers can move the right way.
pub(super) fn vague_steps(target: Literal, ground: &Ground, setting: &Setting) -> f32 {
    let gap = ground.numeric.comparison(target.fact()).map_or(0.0, |comparison| {
        comparison.wanted(target.is_positive()).gap(Interval::point(comparison.difference(setting.numbers)))
    });
    (VAGUE_STEPS * (1.0 + gap)).min(MOST_REPEATS) as f32
}
