use subgoal_engine::BoxError;

use crate::{Calibrated, Flow, Observation, Trust};

/// Actions for consecutive control steps.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Chunk {
    /// One action for each step.
    pub actions: Vec<Vec<f32>>,
}

impl Chunk {
    /// A chunk of `actions`.
    pub fn new(actions: Vec<Vec<f32>>) -> Self {
        Self { actions }
    }
}

/// Chunks drawn for one observation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Draws {
    /// The chunks.
    pub chunks: Vec<Chunk>,
    /// How much they differ, on a scale of the policy's choosing.
    pub disagreement: f32,
}

impl Draws {
    /// `chunks`, and how much they differ.
    pub fn new(chunks: Vec<Chunk>, disagreement: f32) -> Self {
        Self { chunks, disagreement }
    }
}

/// System 1: from an observation to chunks of actions.
pub trait Policy {
    /// Draws `count` chunks, with randomness from `seed`.
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError>;

    /// Draws chunks that start with `prefix`: the actions that run while these are computed.
    fn draw_after(
        &mut self,
        observation: &Observation,
        prefix: &[Vec<f32>],
        count: usize,
        seed: u64,
    ) -> Result<Draws, BoxError> {
        match prefix {
            [] => self.draw(observation, count, seed),
            _ => Err("it cannot go on from a prefix; switch naively".into()),
        }
    }

    /// The probability that the subgoal is done.
    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError>;

    /// Without a done signal, a try ends once the scene is the predicted one.
    fn has_done_signal(&self) -> bool {
        true
    }

    /// The longest prefix that [`draw_after`](Self::draw_after) takes, if that is known.
    fn longest_prefix(&self) -> Option<usize> {
        None
    }

    /// Its velocity field, if it is a flow. [`Switching::Paint`](crate::Switching::Paint) needs it.
    fn flow(&self) -> Option<Box<dyn Flow + Send>> {
        None
    }

    /// The monitor that comes with it.
    fn own_monitor(&self) -> Option<Box<dyn Monitor + Send>> {
        None
    }

    /// How much of a chunk to run. Without it, each runs to its end.
    fn trust(&self) -> Option<&Trust> {
        None
    }

    /// The gate's threshold for its own monitor, before any calibration.
    fn first_threshold(&self) -> Option<f32> {
        None
    }

    /// The thresholds that were calibrated for it.
    fn stored_thresholds(&self) -> Option<&Calibrated> {
        None
    }

    /// A number that tells it from other policies, for the key of a stored result.
    fn checksum(&self) -> Option<u64> {
        None
    }
}

/// A chunk in mid-run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Check<'a> {
    /// The observation now.
    pub now: &'a Observation,
    /// The observation that the chunk was drawn for.
    pub then: &'a Observation,
    /// The chunk.
    pub chunk: &'a Chunk,
    /// The place in it of the action that is due.
    pub step: usize,
}

/// A cheap check of whether a running chunk still fits the world. A closure is one.
pub trait Monitor {
    /// How far the action that is due is from what the world now calls for.
    fn gap(&mut self, check: Check) -> Result<f32, BoxError>;
}

impl<F: FnMut(Check) -> Result<f32, BoxError>> Monitor for F {
    fn gap(&mut self, check: Check) -> Result<f32, BoxError> {
        self(check)
    }
}

/// Corrects a running chunk at every control step, from the latest observation. A closure is one.
pub trait Corrector {
    /// The action to take in place of the one that is due.
    fn correct(&mut self, check: Check) -> Result<Vec<f32>, BoxError>;

    /// The [checksum](Policy::checksum) of the policy whose chunks it learned from, if that is known.
    fn policy_checksum(&self) -> Option<u64> {
        None
    }
}

impl<F: FnMut(Check) -> Result<Vec<f32>, BoxError>> Corrector for F {
    fn correct(&mut self, check: Check) -> Result<Vec<f32>, BoxError> {
        self(check)
    }
}
