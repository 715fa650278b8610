//! Skills from logs.

use pyo3::prelude::*;
use subgoal::values::Error;

use crate::error::to_json;
use crate::jobs;
use crate::networks::episodes;
use crate::tasks::Skills;

/// The skills, the changes in words, and the audit as JSON and as a report.
#[pyfunction]
pub fn train_skills(
    py: Python,
    lines: Vec<String>,
    from: Option<&Skills>,
    threads: usize,
) -> PyResult<(Skills, Vec<String>, (String, String))> {
    let learned = jobs::run(py, threads, |_| {
        Ok::<_, Error>(subgoal::train_skills(&episodes(&lines)?, from.map(|it| &it.0))?)
    })?;
    Ok((Skills(learned.skills), learned.changes, (to_json(&learned.audit)?, learned.audit.to_string())))
}

/// The audit as JSON and as a report.
#[pyfunction]
pub fn check_log(
    py: Python,
    skills: &Skills,
    lines: Vec<String>,
    threads: usize,
) -> PyResult<(String, String)> {
    let audit =
        jobs::run(py, threads, |_| Ok::<_, Error>(subgoal::check_log(&skills.0, &episodes(&lines)?)?))?;
    Ok((to_json(&audit)?, audit.to_string()))
}
