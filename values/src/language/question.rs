use std::path::Path;

use serde::Deserialize;
use subgoal_graph::{Fact, Place, Scene};

use super::prompt;
use crate::Error;

/// What is to be judged. It deserializes as `subgoal judge` reads it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(expecting = "an object with `task`, `criteria` and `candidates`")]
#[non_exhaustive]
pub struct Question {
    /// What the candidates are meant to do.
    pub task: String,
    /// What to grade them on. With none, they are graded on doing the task.
    #[serde(default)]
    pub criteria: Vec<String>,
    /// One or more.
    pub candidates: Vec<String>,
}

impl Question {
    /// A question from its texts.
    pub fn new(
        task: impl Into<String>,
        criteria: impl IntoIterator<Item: Into<String>>,
        candidates: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        Self {
            task: task.into(),
            criteria: criteria.into_iter().map(Into::into).collect(),
            candidates: candidates.into_iter().map(Into::into).collect(),
        }
    }

    /// Which of `plans` is the likeliest to reach the goal of `scene`.
    pub fn about_plans(scene: &Scene, plans: impl IntoIterator<Item: IntoIterator<Item = Fact>>) -> Self {
        let steps = plans
            .into_iter()
            .map(|plan| plan.into_iter().map(|call| call.words()).collect::<Vec<_>>().join(", then "));
        Self::new(
            prompt::situation(scene, None),
            ["The plan is likely to reach the goal without a failure."],
            steps,
        )
    }

    /// Reads a JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = subgoal_graph::read_text(path)?;
        let unusable =
            |error| subgoal_graph::Error::from_json(&error, &Place::from(&*path.display().to_string()));
        Ok(serde_json::from_str(&text).map_err(unusable)?)
    }
}
