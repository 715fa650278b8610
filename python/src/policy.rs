//! System 1 from Python: the policy, its monitor, its corrector and its verifier.

use std::sync::Arc;

use pyo3::prelude::*;
use subgoal::policies::{Check, Flow};
use subgoal::{AnyPolicy, BoxError, Chunk, Config, Draws, Equip, Executor, Observation, Policy};

use crate::error::{callback, deferring};
use crate::networks::{Contrastive, CorrectionHead, FlowPolicy, LearnedMonitor};
use crate::world::seen;

/// A policy as `_hooks.PolicyHooks` wraps it.
#[derive(Clone)]
struct PythonPolicy {
    hooks: Arc<Py<PyAny>>,
    has_done: bool,
    bridges: bool,
    flow: Option<PythonFlow>,
}

/// A policy's flow as `_hooks.FlowHooks` wraps it.
#[derive(Clone)]
struct PythonFlow {
    hooks: Arc<Py<PyAny>>,
    shape: [usize; 2],
    steps: usize,
}

impl PythonFlow {
    fn new(hooks: Bound<PyAny>) -> PyResult<Self> {
        Ok(Self {
            shape: hooks.getattr("shape")?.extract()?,
            steps: hooks.getattr("steps")?.extract()?,
            hooks: Arc::new(hooks.unbind()),
        })
    }

    fn convert(
        &self,
        method: &str,
        observation: &Observation,
        actions: &[Vec<f32>],
    ) -> Result<Vec<Vec<f32>>, BoxError> {
        callback(|py| {
            self.hooks.bind(py).call_method1("convert", (method, seen(py, observation), actions))?.extract()
        })
    }
}

impl Flow for PythonFlow {
    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn steps(&self) -> usize {
        self.steps
    }

    fn velocities(
        &mut self,
        observation: &Observation,
        points: &[Vec<f32>],
        time: f32,
    ) -> Result<Vec<Vec<f32>>, BoxError> {
        callback(|py| {
            self.hooks.bind(py).call_method1("velocities", (seen(py, observation), points, time))?.extract()
        })
    }

    fn encode(&mut self, observation: &Observation, actions: &[Vec<f32>]) -> Result<Vec<Vec<f32>>, BoxError> {
        self.convert("encode", observation, actions)
    }

    fn decode(&mut self, observation: &Observation, actions: &[Vec<f32>]) -> Result<Vec<Vec<f32>>, BoxError> {
        self.convert("decode", observation, actions)
    }
}

impl Policy for PythonPolicy {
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
        callback(|py| {
            let drawn =
                self.hooks.bind(py).call_method1("draw", (seen(py, observation), prefix, count, seed))?;
            let (chunks, disagreement): (Vec<_>, _) = drawn.extract()?;
            Ok(Draws::new(chunks.into_iter().map(Chunk::new).collect(), disagreement))
        })
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        callback(|py| self.hooks.bind(py).call_method1("done", (seen(py, observation),))?.extract())
    }

    fn has_done_signal(&self) -> bool {
        self.has_done
    }

    fn longest_prefix(&self) -> Option<usize> {
        Some(if self.bridges { usize::MAX } else { 0 })
    }

    fn flow(&self) -> Option<Box<dyn Flow + Send>> {
        self.flow.clone().map(|flow| Box::new(flow) as _)
    }
}

/// A flow policy, or the hooks of any other.
pub fn any_policy(policy: &Bound<PyAny>) -> PyResult<AnyPolicy> {
    if let Ok(flow) = policy.cast::<FlowPolicy>() {
        return Ok(flow.get().0.clone().into());
    }
    Ok(AnyPolicy::new(PythonPolicy {
        has_done: policy.getattr("has_done")?.extract()?,
        bridges: policy.getattr("bridges")?.extract()?,
        flow: policy.getattr("flow")?.extract::<Option<Bound<PyAny>>>()?.map(PythonFlow::new).transpose()?,
        hooks: Arc::new(policy.clone().unbind()),
    }))
}

/// The keyword arguments of `Agent` that are objects.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Parts {
    #[pyo3(from_py_with = any_policy)]
    policy: AnyPolicy,
    /// In place of the policy's own: a trained one, or the hook of any other.
    monitor: Option<Py<PyAny>>,
    /// A trained head, or the hook of any other corrector.
    corrector: Option<Py<PyAny>>,
    verifier: Option<Py<Contrastive>>,
    rephrase: Option<Py<PyAny>>,
}

impl Parts {
    pub fn put_into(self, py: Python, config: Config) -> Config {
        let head = self.corrector.as_ref().and_then(|it| it.extract::<Py<CorrectionHead>>(py).ok());
        let learned = self.monitor.as_ref().and_then(|it| it.extract::<Py<LearnedMonitor>>(py).ok());
        let hooks = [
            self.monitor.filter(|_| learned.is_none()),
            self.corrector.filter(|_| head.is_none()),
            self.rephrase,
        ]
        .map(|it| it.map(Arc::new));
        Config {
            policy: Some(self.policy),
            monitor: learned.map(|monitor| monitor.get().0.clone()),
            verifier: self.verifier.map(|verifier| verifier.get().0.clone()),
            corrector: head.map(|head| head.get().0.clone()),
            equip: hooks
                .iter()
                .any(Option::is_some)
                .then(|| Arc::new(move |it| equip(it, hooks.clone())) as Equip),
            ..config
        }
    }
}

type Hook = Option<Arc<Py<PyAny>>>;

fn equip(
    mut executor: Executor<AnyPolicy>,
    [monitor, corrector, rephrase]: [Hook; 3],
) -> Executor<AnyPolicy> {
    fn ask<'py>(py: Python<'py>, hook: &Py<PyAny>, check: Check) -> PyResult<Bound<'py, PyAny>> {
        hook.bind(py).call1((seen(py, check.now), seen(py, check.then), &check.chunk.actions, check.step))
    }
    if let Some(hook) = monitor {
        executor = executor.monitor(move |check: Check| callback(|py| ask(py, &hook, check)?.extract()));
    }
    if let Some(hook) = corrector {
        executor = executor.corrector(move |check: Check| callback(|py| ask(py, &hook, check)?.extract()));
    }
    if let Some(hook) = rephrase {
        executor = executor.rephrase(move |prompt| {
            deferring(|py| hook.bind(py).call1((prompt,))?.extract()).unwrap_or_default()
        });
    }
    executor
}
