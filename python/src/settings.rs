//! The search's keyword arguments.

use std::time::Duration;

use pyo3::prelude::*;
use serde::Deserialize;
use subgoal_engine::{Limits, Options, Ranking, Width};
use subgoal_values::Device;

use crate::error::Raise;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    width: Width,
    batch: usize,
    seed: u64,
    temperature: f64,
    propose: Ranking,
    pub threads: usize,
    budget: Option<u64>,
    simulations: Option<u64>,
    time: Option<f64>,
    /// In MiB.
    memory: Option<usize>,
    horizon: Option<u32>,
    at_least: Option<f64>,
    first_proof: bool,
}

impl Settings {
    pub fn read(json: &str) -> PyResult<Self> {
        serde_json::from_str(json).raise()
    }

    pub fn options(&self) -> Options {
        let options = Options::default().width(self.width).batch(self.batch).seed(self.seed);
        options.temperature(self.temperature).ranking(self.propose)
    }

    pub fn limits(&self) -> Limits {
        let time =
            self.time.map(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX));
        let limits = Limits::given(self.budget, time).simulations(self.simulations.unwrap_or(u64::MAX));
        let limits =
            self.memory.iter().fold(limits, |limits, most| limits.memory(most.saturating_mul(1 << 20)));
        let limits = self.at_least.into_iter().fold(limits, Limits::at_least);
        let limits = if self.first_proof { limits.economise(false) } else { limits };
        self.horizon.into_iter().fold(limits, Limits::horizon)
    }
}

pub fn device(name: &str) -> PyResult<Device> {
    name.parse().raise()
}
