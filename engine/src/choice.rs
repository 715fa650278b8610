use std::ops::Range;

use crate::Survival;

/// The bit of [`Choice::count`] that marks a sampled choice.
const SAMPLED: u32 = 1 << 31;

/// Learned risk proves nothing, so it leaves every subgoal this much of a chance.
const LEAST_ACHIEVED: f32 = 1e-4;

/// A subgoal at one node, with what the evaluator said of it. There are many, so it is packed into 32 bytes
/// beside its subgoal.
#[derive(Clone, Debug)]
pub(crate) struct Choice<Subgoal> {
    pub subgoal: Subgoal,
    pub prior: f32,
    pub value: f32,
    pub steps: f32,
    pub visits: u32,
    first: u32,
    count: u32,
    /// The learned probabilities of "nothing changes" and "fails", or NaN.
    risk: [f32; 2],
}

impl<Subgoal> Choice<Subgoal> {
    #[inline]
    pub fn new(subgoal: Subgoal, [prior, value, steps]: [f32; 3], survival: Option<Survival>) -> Self {
        let risk = survival.map_or([f32::NAN; 2], |Survival { unchanged, failed, .. }| {
            let scale = ((1.0 - LEAST_ACHIEVED) / (unchanged + failed)).min(1.0);
            [scale * unchanged, scale * failed]
        });
        Self { subgoal, prior, value, steps, visits: 0, first: 0, count: 0, risk }
    }

    #[inline]
    pub fn survival(&self) -> Option<Survival> {
        let [unchanged, failed] = self.risk;
        (!failed.is_nan()).then(|| Survival {
            achieved: (1.0 - unchanged - failed).max(0.0),
            unchanged,
            failed,
        })
    }

    /// How many distinct outcomes it has.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count & !SAMPLED
    }

    /// Its outcomes among the graph's edges.
    #[inline]
    pub fn edges(&self) -> Range<usize> {
        self.first as usize..(self.first + self.count()) as usize
    }

    pub fn set_edges(&mut self, edges: Range<usize>) {
        (self.first, self.count) = (edges.start as u32, self.count & SAMPLED | edges.len() as u32);
    }

    /// Whether its outcomes' weights are counts of draws.
    #[inline]
    pub fn is_sampled(&self) -> bool {
        self.count & SAMPLED != 0
    }

    pub fn mark_sampled(&mut self) {
        self.count |= SAMPLED;
    }
}
