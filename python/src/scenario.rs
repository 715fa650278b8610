//! A scenario written in Python, and what can be done with any.

use std::sync::Arc;

use pyo3::prelude::*;
use subgoal_benches::Profiling;
use subgoal_engine::{BoxError, Width};
use subgoal_policies::{self as policies, AnyPolicy, Case, Purpose, SceneWorld};

use crate::error::{Raise, callback, to_json};
use crate::jobs;
use crate::networks::{Model, Steps, steps};
use crate::policy::any_policy;
use crate::settings::Settings;
use crate::tasks::Skills;
use crate::world::{PythonWorld, SceneGraphs};

/// A scenario as `_scenario.ScenarioHooks` wraps it.
pub struct Scenario {
    hooks: Py<PyAny>,
    name: String,
    version: String,
    skills: subgoal_graph::Skills,
    policy: Option<AnyPolicy>,
}

impl Scenario {
    pub fn new(hooks: &Bound<PyAny>) -> PyResult<Self> {
        let policy = hooks.call_method0("policy")?;
        Ok(Self {
            hooks: hooks.clone().unbind(),
            name: hooks.getattr("name")?.extract()?,
            version: hooks.getattr("version")?.extract()?,
            skills: hooks.call_method0("skills")?.cast::<Skills>()?.get().0.clone(),
            policy: if policy.is_none() { None } else { Some(any_policy(&policy)?) },
        })
    }

    pub fn all(hooks: &[Bound<PyAny>]) -> PyResult<Vec<Arc<dyn policies::Scenario>>> {
        hooks.iter().map(|hooks| Ok(Arc::new(Self::new(hooks)?) as _)).collect()
    }
}

impl policies::Scenario for Scenario {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn skills(&self) -> subgoal_graph::Skills {
        self.skills.clone()
    }

    fn world(&self, case: &Case) -> Result<SceneWorld, BoxError> {
        let fields = serde_json::json!({
            "seed": short_seed(case),
            "split": case.split,
            "disturb": case.disturbed,
            "purpose": case.purpose,
            "episode": case.episode,
            "agent_seed": case.agent_seed(),
        });
        let world = callback(|py| self.hooks.call_method1(py, "world", (fields.to_string(),)))?;
        Ok(Box::new(PythonWorld(world, SceneGraphs)))
    }

    fn policy(&self) -> Option<AnyPolicy> {
        self.policy.clone()
    }

    fn version(&self) -> String {
        self.version.clone()
    }
}

/// A seed that every Python library takes. Its top bits are the purpose, so that test and training never share one.
fn short_seed(case: &Case) -> u32 {
    (case.purpose as u32) << 30 | (case.scene_seed() >> 34) as u32
}

/// The seeds of a case: for its world, and for the agent in it.
#[pyfunction]
pub fn case_seeds(purpose: &str, seed: u64, episode: usize) -> PyResult<(u32, u64)> {
    let purpose: Purpose = serde_json::from_value(purpose.into()).raise()?;
    let case = Case::new(purpose, seed, episode);
    Ok((short_seed(&case), case.agent_seed()))
}

#[pyfunction]
pub fn record_demonstrations(
    py: Python,
    hooks: Bound<PyAny>,
    start: usize,
    stop: usize,
    seed: u64,
) -> PyResult<Vec<Steps>> {
    let scenario = Scenario::new(&hooks)?;
    let shown = jobs::run_reporting(py, 1, |progress| {
        subgoal_trials::record_numbered_demonstrations(&scenario, start..stop, seed, progress)
    })?;
    Ok(shown.iter().map(|demonstration| steps(py, demonstration)).collect())
}

/// The rows of a profile.
#[derive(serde::Deserialize)]
struct Rows {
    widths: Vec<Width>,
    batches: Vec<std::num::NonZeroUsize>,
    repeats: Option<usize>,
    split: policies::Split,
    seed: u64,
}

/// The profile as JSON, as a table, and as a plot.
#[pyfunction]
pub fn profile(
    py: Python,
    hooks: Bound<PyAny>,
    model: Option<&Model>,
    settings: &str,
    rows: &str,
) -> PyResult<(String, String, String)> {
    let (scenario, settings) = (Scenario::new(&hooks)?, Settings::read(settings)?);
    let Rows { widths, batches, repeats, split, seed } = serde_json::from_str(rows).raise()?;
    let batches = batches.into_iter().map(usize::from).collect();
    let mut profiling = Profiling::new(settings.options(), settings.limits(), widths, batches);
    if let Some(repeats) = repeats {
        profiling = profiling.repeats(repeats);
    }
    let model = model.map(|model| &model.0);
    let profile = jobs::run_reporting(py, settings.threads, |progress| {
        profiling.run(&Profiling::tasks_of(&scenario, split, seed, model)?, model, progress)
    })?;
    Ok((to_json(&profile)?, profile.to_string(), profile.plot().raise()?))
}
