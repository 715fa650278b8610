use std::ops::Deref;

use serde::{Serialize, Serializer};
use subgoal_engine::{Answer, Candidate, Stop};

use crate::{Call, Cause, Change, StepRisk, TreeStep, Warning};

/// An answer with its subgoals by name. It has the fields of that [`Answer`] too, and serializes as `subgoal plan --json` prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// The search's answer.
    pub answer: Answer<Call>,
    /// For each of the answer's candidates, the relations that it should bring about.
    pub changes: Vec<Change>,
    /// The control values of the answer's subgoal.
    pub control: Vec<f64>,
    /// What each step of the plan risks.
    pub steps: Vec<StepRisk>,
    /// Where there is no subgoal: the rule that the scene breaks, or what stands in the way of the goal.
    pub cause: Option<Cause>,
    /// Where a skill is durative: how long each step of the plan takes.
    pub durations: Vec<f64>,
    /// For each of those, whether the planner chose it. It is then the step's last control value too.
    pub(super) chosen_durations: Vec<bool>,
    /// Where facts are hidden: the plan as a tree, from its first step on.
    pub tree: Vec<TreeStep>,
    /// What is odd about the skills and the scene, and how it was read.
    pub warnings: Vec<Warning>,
}

impl Decision {
    /// The decision that knows nothing, because `stop` came before the task was loaded.
    pub fn unknown(stop: Stop) -> Self {
        Self {
            answer: Answer::unknown(stop),
            changes: Vec::new(),
            control: Vec::new(),
            steps: Vec::new(),
            cause: None,
            durations: Vec::new(),
            chosen_durations: Vec::new(),
            tree: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Deref for Decision {
    type Target = Answer<Call>;

    fn deref(&self) -> &Self::Target {
        &self.answer
    }
}

impl Serialize for Decision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Described<'a> {
            #[serde(flatten)]
            candidate: Candidate<Call>,
            #[serde(flatten)]
            change: &'a Change,
        }

        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            answer: Answer<Call>,
            control: &'a [f64],
            steps: &'a [StepRisk],
            #[serde(flatten)]
            cause: &'a Option<Cause>,
            #[serde(skip_serializing_if = "<[f64]>::is_empty")]
            durations: &'a [f64],
            #[serde(skip_serializing_if = "<[TreeStep]>::is_empty")]
            tree: &'a [TreeStep],
            warnings: &'a [Warning],
            candidates: Vec<Described<'a>>,
        }

        let mut answer = self.answer.clone();
        let candidates = std::mem::take(&mut answer.candidates).into_iter().zip(&self.changes);
        let candidates = candidates.map(|(candidate, change)| Described { candidate, change }).collect();
        Whole {
            answer,
            control: &self.control,
            steps: &self.steps,
            cause: &self.cause,
            durations: &self.durations,
            tree: &self.tree,
            warnings: &self.warnings,
            candidates,
        }
        .serialize(serializer)
    }
}
