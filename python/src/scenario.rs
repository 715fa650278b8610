//! A scenario written in Python, and what can be done with any.

use std::sync::Arc;

use pyo3::prelude::*;
use subgoal::{AnyPolicy, BoxError, Case, Config, Fact, Profiling, Purpose, SceneWorld, Split, Width};

use crate::error::{Raise, callback, to_json};
use crate::jobs;
use crate::networks::{Model, Steps, steps};
use crate::policy::any_policy;
use crate::settings::config;
use crate::tasks::{Scene, Skills, facts};
use crate::world::{PythonWorld, SceneGraphs};

/// A scenario as `_scenario.ScenarioHooks` wraps it.
pub struct Scenario {
    hooks: Py<PyAny>,
    name: String,
    version: String,
    skills: subgoal::Skills,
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

    pub fn all(hooks: &[Bound<PyAny>]) -> PyResult<Vec<Arc<dyn subgoal::Scenario>>> {
        hooks.iter().map(|hooks| Ok(Arc::new(Self::new(hooks)?) as _)).collect()
    }
}

impl subgoal::Scenario for Scenario {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn skills(&self) -> subgoal::Skills {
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

    fn defaults(&self, config: Config) -> Result<Config, subgoal::Error> {
        Ok(Config { policy: config.policy.or_else(|| self.policy.clone()), ..config })
    }

    fn rule(&self, scene: &subgoal::Scene) -> Result<Vec<Fact>, BoxError> {
        callback(|py| {
            facts(&self.hooks.call_method1(py, "rule", (Scene(scene.clone()),))?.extract::<Vec<_>>(py)?)
        })
    }

    fn difficulty(&self, scene: &subgoal::Scene) -> Result<Option<(String, f64)>, BoxError> {
        callback(|py| self.hooks.call_method1(py, "difficulty", (Scene(scene.clone()),))?.extract(py))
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
    threads: usize,
) -> PyResult<Vec<Steps>> {
    let scenario = Scenario::new(&hooks)?;
    let shown = jobs::run_reporting(py, threads, |progress| {
        subgoal::record_numbered_demonstrations(&scenario, start..stop, seed, progress)
    })?;
    Ok(shown.iter().map(|demonstration| steps(py, demonstration)).collect())
}

/// The rows of a profile.
#[derive(serde::Deserialize)]
struct Rows {
    widths: Option<Vec<Width>>,
    batches: Option<Vec<std::num::NonZeroUsize>>,
    searches: Vec<usize>,
    repeats: Option<usize>,
    split: Split,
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
    let (scenario, mut config) = (Scenario::new(&hooks)?, config(settings)?);
    let Rows { widths, batches, searches, repeats, split } = serde_json::from_str(rows).raise()?;
    let (threads, batches) =
        (config.threads.take(), batches.map(|it| it.into_iter().map(usize::from).collect()));
    let profiling =
        Profiling::new(Config { model: model.map(|model| model.0.clone()), ..config }).searches(searches);
    let profiling = widths.into_iter().fold(profiling, Profiling::widths);
    let profiling = batches.into_iter().fold(profiling, Profiling::batches);
    let profiling = repeats.into_iter().fold(profiling, Profiling::repeats);
    let profile = jobs::run_reporting(py, threads.unwrap_or(0), |progress| {
        profiling.run(&profiling.tasks_of(&scenario, split)?, progress)
    })?;
    Ok((to_json(&profile)?, profile.to_string(), profile.plot().raise()?))
}
