//! Improving a model on episodes that Python plays.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use subgoal::{Assignment, Improving, Round, Training};

use crate::error::{Raise, callback, deferring, to_json};
use crate::jobs;
use crate::networks::{Model, episodes};
use crate::settings::device;
use crate::tasks::Skills;

#[derive(Deserialize)]
struct Given {
    rounds: usize,
    episodes: usize,
    seed: u64,
    out: PathBuf,
    setting: String,
    device: String,
    threads: Option<usize>,
    steps: Option<usize>,
    budget: Option<u64>,
    strategy: Option<subgoal::Strategy>,
}

/// `play(model, assignment)` gives a log's lines with their predictions, and `report(round)` hears of each round. Both take JSON text.
#[pyfunction]
pub fn improve(
    py: Python,
    skills: &Skills,
    first: Option<&Model>,
    given: &str,
    play: Py<PyAny>,
    report: Py<PyAny>,
) -> PyResult<(Model, String)> {
    let given: Given = serde_json::from_str(given).raise()?;
    let training =
        given.steps.into_iter().fold(Training::default().device(device(&given.device)?), Training::steps);
    let training = given.budget.into_iter().fold(training, Training::budget).strategy(given.strategy);
    let improving = Improving::new(given.rounds, given.episodes)
        .seed(given.seed)
        .training(training)
        .setting(given.setting);
    let play = |assignment: &Assignment| {
        let Assignment { model, purpose, seed, episodes: numbers, explore, .. } = assignment;
        let text = serde_json::json!(
            {"purpose": purpose, "seed": seed, "start": numbers.start, "stop": numbers.end, "explore": explore}
        );
        let lines: Result<Vec<(String, f64)>, _> =
            callback(|py| play.call1(py, (model.clone().map(Model), text.to_string()))?.extract(py));
        let (lines, predictions): (Vec<_>, Vec<_>) =
            lines.map_err(subgoal::policies::Error::World)?.into_iter().unzip();
        Ok(episodes(&lines)?.into_iter().zip(predictions).collect())
    };
    let report = |round: &Round| drop(deferring(|py| report.call1(py, (to_json(round)?,))));
    let (model, rounds) = jobs::run_reporting(py, given.threads.unwrap_or(0), |progress| {
        let result = improving.run(&skills.0, first.map(|it| &it.0), &given.out, &play, &report, progress);
        // An exception in the last report has had no later callback to come out of.
        let pending = callback(|_| Ok(())).map_err(subgoal::policies::Error::World);
        result.and_then(|outcome| Ok(pending.map(|()| outcome)?))
    })?;
    Ok((Model(model), to_json(&rounds)?))
}
