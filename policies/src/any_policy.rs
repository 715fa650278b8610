//! A policy whose type is known only at run time.

use std::fmt;

use subgoal_engine::BoxError;

use crate::{Calibrated, Draws, Flow, FlowPolicy, Monitor, Observation, Policy, Trust};

trait Boxed: Policy + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn Boxed>;
}

impl<P: Policy + Clone + Send + Sync + 'static> Boxed for P {
    fn boxed_clone(&self) -> Box<dyn Boxed> {
        Box::new(self.clone())
    }
}

/// Any policy that can be cloned, so that each episode has its own.
pub struct AnyPolicy(Box<dyn Boxed>);

impl AnyPolicy {
    /// Wraps `policy`.
    pub fn new(policy: impl Policy + Clone + Send + Sync + 'static) -> Self {
        Self(Box::new(policy))
    }
}

impl From<FlowPolicy> for AnyPolicy {
    fn from(policy: FlowPolicy) -> Self {
        Self::new(policy)
    }
}

impl Clone for AnyPolicy {
    fn clone(&self) -> Self {
        Self(self.0.boxed_clone())
    }
}

impl fmt::Debug for AnyPolicy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "AnyPolicy({:?})", self.0.checksum())
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide what it wraps")]
impl Policy for AnyPolicy {
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError> {
        self.0.draw(observation, count, seed)
    }

    fn draw_after(
        &mut self,
        observation: &Observation,
        prefix: &[Vec<f32>],
        count: usize,
        seed: u64,
    ) -> Result<Draws, BoxError> {
        self.0.draw_after(observation, prefix, count, seed)
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        self.0.done(observation)
    }

    fn has_done_signal(&self) -> bool {
        self.0.has_done_signal()
    }

    fn longest_prefix(&self) -> Option<usize> {
        self.0.longest_prefix()
    }

    fn flow(&self) -> Option<Box<dyn Flow + Send>> {
        self.0.flow()
    }

    fn own_monitor(&self) -> Option<Box<dyn Monitor + Send>> {
        self.0.own_monitor()
    }

    fn trust(&self) -> Option<&Trust> {
        self.0.trust()
    }

    fn first_threshold(&self) -> Option<f32> {
        self.0.first_threshold()
    }

    fn stored_thresholds(&self) -> Option<&Calibrated> {
        self.0.stored_thresholds()
    }

    fn checksum(&self) -> Option<u64> {
        self.0.checksum()
    }
}
