//! System 1 from Python: the policy, its monitor, its verifier and their settings.

use pyo3::prelude::*;
use serde::Deserialize;
use subgoal_engine::BoxError;
use subgoal_policies::{
    Check, Chunk, Draws, Executor, Observation, Policy, Simulating, Switching, Thresholds,
};

use crate::error::callback;
use crate::networks::{Contrastive, FlowPolicy};
use crate::world::seen;

pub enum AnyPolicy {
    Flow(subgoal_policies::FlowPolicy),
    /// As `_hooks.PolicyHooks` wraps it.
    Python(Py<PyAny>),
}

impl Policy for AnyPolicy {
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError> {
        self.draw_after(observation, &[], count, seed)
    }

    fn draw_after(
        &mut self,
        observation: &Observation,
        prefix: &[Vec<f32>],
        count: usize,
        seed: u64,
    ) -> Result<Draws, BoxError> {
        match self {
            Self::Flow(policy) => policy.draw_after(observation, prefix, count, seed),
            Self::Python(hooks) => callback(|py| {
                let drawn =
                    hooks.bind(py).call_method1("draw", (seen(py, observation), prefix, count, seed))?;
                let (chunks, disagreement): (Vec<_>, _) = drawn.extract()?;
                Ok(Draws::new(chunks.into_iter().map(Chunk::new).collect(), disagreement))
            }),
        }
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        match self {
            Self::Flow(policy) => policy.done(observation),
            Self::Python(hooks) => {
                callback(|py| hooks.bind(py).call_method1("done", (seen(py, observation),))?.extract())
            }
        }
    }
}

/// The keyword arguments of `Agent` that are plain values.
#[derive(Deserialize)]
pub struct Acting {
    pub replans: Option<usize>,
    pub retries: usize,
    pub variants: usize,
    chunk: Option<usize>,
    interval: usize,
    timeout: usize,
    draws: usize,
    done_by_scene: bool,
    simulates: bool,
    delay: usize,
    switching: Switching,
}

/// Those that are objects.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Parts {
    policy: Py<PyAny>,
    /// A flow policy, for its monitor, or a callable.
    monitor: Option<Py<PyAny>>,
    verifier: Option<Py<Contrastive>>,
    rephrase: Option<Py<PyAny>>,
}

impl Parts {
    pub fn executor(
        &self,
        py: Python,
        acting: &Acting,
        [gap, disagreement, spread, drop]: [f32; 4],
    ) -> Executor<AnyPolicy> {
        let flow = |object: &Py<PyAny>| Some(object.bind(py).cast::<FlowPolicy>().ok()?.get().0.clone());
        let mut thresholds = Thresholds::OFF;
        (thresholds.gap, thresholds.disagreement, thresholds.spread, thresholds.drop) =
            (gap, disagreement, spread, drop);
        let mut executor = Executor::new(
            flow(&self.policy).map_or_else(|| AnyPolicy::Python(self.policy.clone_ref(py)), AnyPolicy::Flow),
        )
        .thresholds(thresholds)
        .chunk(acting.chunk.unwrap_or(usize::MAX))
        .interval(acting.interval)
        .timeout(acting.timeout)
        .draws(acting.draws)
        .done_by_scene(acting.done_by_scene)
        .delay(acting.delay, acting.switching);
        if let Some(monitor) = &self.monitor {
            let hook = monitor.clone_ref(py);
            executor = match flow(monitor) {
                Some(policy) => executor.monitor(policy.monitor()),
                None => executor.monitor(move |Check { now, then, chunk, step, .. }: Check| {
                    callback(|py| {
                        hook.bind(py).call1((seen(py, now), seen(py, then), &chunk.actions, step))?.extract()
                    })
                }),
            };
        }
        if let Some(hook) = self.rephrase.as_ref().map(|hook| hook.clone_ref(py)) {
            // An exception here ends the episode at the next callback.
            executor = executor.rephrase(move |prompt| {
                callback(|py| hook.bind(py).call1((prompt,))?.extract()).unwrap_or_default()
            });
        }
        match &self.verifier {
            Some(verifier) => executor.verifier(verifier.get().0.clone(), acting.draws),
            None if acting.simulates => executor.verifier(Simulating::default(), acting.draws),
            None => executor,
        }
    }
}
