//! An agent in the worlds of scenarios that are written in Python.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::json;
use subgoal::{Assignment, Mixture, Outcome, policies};

use crate::agent::Agent;
use crate::error::{Raise, callback, to_json};
use crate::jobs;
use crate::scenario::Scenario;

/// Its episodes run on the calling thread.
#[pyclass(frozen)]
pub struct Trial(subgoal::Trial);

#[pymethods]
impl Trial {
    #[new]
    fn new(agent: &Agent, scenarios: Vec<Bound<PyAny>>, seed: u64) -> PyResult<Self> {
        jobs::check_not_forked()?;
        let scenario = match &Scenario::all(&scenarios)?[..] {
            [only] => Arc::clone(only),
            several => Arc::new(Mixture::new(several.to_vec()).raise()?),
        };
        Ok(Self(subgoal::Trial::of(scenario, agent.in_scenes()?).seed(seed).serial()))
    }

    /// Each episode's line of a log, and its prediction.
    fn play(
        &self,
        py: Python,
        purpose: &str,
        start: usize,
        stop: usize,
        explore: f64,
    ) -> PyResult<Vec<(String, f64)>> {
        let (purpose, model) =
            (serde_json::from_value(purpose.into()).raise()?, self.0.config().model.clone());
        let assignment =
            Assignment { model, purpose, seed: self.0.case(0).seed, episodes: start..stop, explore };
        let line = |(episode, predicted): (subgoal::Episode, f64)| {
            let mut line = json!(episode);
            line["version"] = episode.version().into();
            (line.to_string(), predicted)
        };
        Ok(py.detach(|| self.0.play(&assignment)).raise()?.into_iter().map(line).collect())
    }

    /// All that decides its episodes, but for the scenario, as JSON.
    fn key(&self) -> String {
        let mut key = self.0.key();
        key["worlds"].take();
        key.to_string()
    }

    /// The results as JSON. `report(number, outcome)` hears of each episode.
    fn evaluate(
        &self,
        py: Python,
        episodes: usize,
        split: &str,
        disturb: bool,
        out: Option<PathBuf>,
        report: Py<PyAny>,
    ) -> PyResult<String> {
        let trial = self.0.clone().split(split.parse().raise()?).disturbed(disturb);
        let report = |number: usize, outcome: &Outcome| {
            let told = callback(|py| report.call1(py, (number, to_json(outcome)?)).map(drop));
            Ok(told.map_err(policies::Error::World)?)
        };
        let results = py.detach(|| trial.evaluate(episodes, out.as_deref(), &report)).raise()?;
        to_json(&json!({"calibration": results.calibration(), "summary": results.to_string()}))
    }
}
