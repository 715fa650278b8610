//! The networks of a policy: the flow and the done signal.

use candle_core::{Result, Tensor};
use subgoal_learn::{Dense, Error, Weights};

use super::Manifest;
use crate::small::Small;

const CONDITION: usize = 96;
/// With chunks of 256 numbers, this keeps each tensor below the 65,536 entries at which candle wakes a
/// spinning thread pool of its own.
const HIDDEN: usize = 176;
const SMALL: usize = 64;

/// The numbers that describe the time along the flow.
pub(super) const TIME: usize = 4;

pub(super) fn time_features(time: f32) -> [f32; TIME] {
    let (sine, cosine) = (std::f32::consts::PI * time).sin_cos();
    [2.0 * time - 1.0, sine, cosine, (-8.0 * time).exp()]
}

/// For each of the first `delay` actions, whether it is among the `given` that are already settled.
pub(super) fn prefix_features(given: usize, delay: usize) -> impl Iterator<Item = f32> {
    (0..delay).map(move |step| f32::from(step < given))
}

#[derive(Clone, Debug)]
pub(super) struct Networks {
    /// From an observation to what the flow is conditioned on. It runs once for a whole draw.
    pub condition: Small,
    entry: Dense,
    hidden: [Dense; 2],
    exit: Dense,
    /// From an observation to the logit of "done".
    pub done: Small,
}

impl Networks {
    pub fn new(weights: &mut Weights, manifest: &Manifest) -> std::result::Result<Self, Error> {
        let Manifest { horizon, delay, scales } = manifest;
        let (inputs, action) = (scales.input_width(), scales.action_width());
        Ok(Self {
            condition: Small::new(weights, "condition", [inputs, HIDDEN, CONDITION], 1.0)?,
            entry: weights.dense("flow.entry", horizon * action + TIME + delay + CONDITION, HIDDEN, 1.0)?,
            hidden: [
                weights.dense("flow.0", HIDDEN + CONDITION, HIDDEN, 1.0)?,
                weights.dense("flow.1", HIDDEN, HIDDEN, 1.0)?,
            ],
            exit: weights.dense("flow.exit", HIDDEN, horizon * action, 0.2)?,
            done: Small::new(weights, "done", [inputs, SMALL, 1], 0.5)?,
        })
    }

    /// The clean chunks that `noisy` `[rows, horizon * action + TIME + delay]` is flowing to. The velocity is the way
    /// there over the time left. Predicting the end spares a narrow network from carrying the noise through.
    pub fn destination(&self, noisy: &Tensor, condition: &Tensor) -> Result<Tensor> {
        let mut hidden = self.entry.relu(&Tensor::cat(&[noisy, condition], 1)?)?;
        hidden = (self.hidden[0].relu(&Tensor::cat(&[&hidden, condition], 1)?)? + hidden)?;
        hidden = (self.hidden[1].relu(&hidden)? + hidden)?;
        self.exit.linear(&hidden)
    }
}
