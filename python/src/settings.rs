//! Keyword arguments as a `Config`, and the library's defaults for Python's signatures.

use pyo3::prelude::*;
use serde_json::json;
use subgoal::{Config, Device, Encoder, defaults};

use crate::error::Raise;

pub fn config(json: &str) -> PyResult<Config> {
    serde_json::from_str(json).raise()
}

pub fn device(name: &str) -> PyResult<Device> {
    name.parse().raise()
}

#[pyfunction(name = "defaults")]
pub fn all_defaults() -> String {
    let Config { width, batch, budget, .. } = Config::default().for_improving();
    let all = json!({
        "calibration_episodes": defaults::CALIBRATION_EPISODES,
        "encoder": {"size": Encoder::SIZE, "layers": Encoder::LAYERS},
        "explore": defaults::EXPLORE,
        "false_alarms": defaults::FALSE_ALARMS,
        "improving": {"width": width, "batch": batch, "budget": budget},
        "network_batch": defaults::NETWORK_BATCH,
        "steps_per_second": defaults::STEPS_PER_SECOND,
    });
    all.to_string()
}
