//! What an episode leaves behind.

use std::fmt;
use std::sync::mpsc::Sender;
use std::time::Instant;

use serde::Serialize;
use subgoal_graph::Cause;

use crate::{Error, Readings, World};

/// Why an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// The goal holds.
    Goal,
    /// The world reached the failure set.
    Failed,
    /// The world ended the episode by a limit from outside the task, such as one on time.
    Cutoff,
    /// The search found no way to the goal.
    NoPlan,
    /// A subgoal was given up, and there is no plan without it.
    Stuck,
    /// The replans ran out.
    ReplanLimit,
    /// The gate's alarms for one try ran out.
    AlarmLimit,
    /// With replanning off, the plan ended short of the goal.
    PlanEnded,
    /// The goal may hold, and it is best to do no more. The world has not said that it does.
    Presumed,
}

/// What the episode did, as in "it reached the goal".
impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Goal => "reached the goal",
            Self::Failed => "failed",
            Self::Cutoff => "was cut off",
            Self::NoPlan => "found no way to the goal",
            Self::Stuck => "got stuck",
            Self::ReplanLimit => "ran out of replans",
            Self::AlarmLimit => "ran out of alarms",
            Self::Presumed => "stopped, unsure of the goal",
            Self::PlanEnded => "finished the plan short of the goal",
        })
    }
}

/// A reason to search again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "trigger", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trigger {
    /// The observed scene is not the predicted one.
    Mismatch,
    /// The subgoal ran out of steps.
    Timeout,
    /// The plan went only as far as the search had explored.
    PlanEnded,
    /// The verifier accepted no chunk.
    Unverified,
    /// The value fell after a subgoal that went as predicted.
    ValueDrop {
        /// By how much.
        reading: f32,
    },
    /// The evaluator is unsure of the scene.
    Spread {
        /// Its spread.
        reading: f32,
    },
    /// The policy is unsure of what to do.
    Disagreement {
        /// How much its chunks differ.
        reading: f32,
    },
}

impl fmt::Display for Trigger {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mismatch => write!(out, "the scene is not the predicted one"),
            Self::Timeout => write!(out, "the subgoal timed out"),
            Self::PlanEnded => write!(out, "the plan ends here"),
            Self::Unverified => write!(out, "no drawn chunk passes the verifier"),
            Self::ValueDrop { reading } => write!(out, "the value fell by {reading:.3}"),
            Self::Spread { reading } => write!(out, "the ensemble is unsure (spread {reading:.3})"),
            Self::Disagreement { reading } => write!(out, "the drawn chunks disagree ({reading:.3})"),
        }
    }
}

/// Something that happened in an episode.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Happening {
    /// The search returned.
    Planned {
        /// The probability that it gave the goal.
        value: f64,
        /// Its subgoals.
        plan: Vec<String>,
    },
    /// A try at a subgoal began.
    Began {
        /// The subgoal.
        subgoal: String,
    },
    /// The verifier preferred another subgoal that is as good, and the try is at that one.
    Switched {
        /// The subgoal.
        subgoal: String,
    },
    /// The try's sensor gave a reading.
    Sensed {
        /// What it said.
        saw: bool,
    },
    /// The try brought about the predicted scene.
    Achieved,
    /// A subgoal changed nothing in all its tries, so no later plan uses it.
    GaveUp {
        /// The subgoal.
        subgoal: String,
    },
    /// The gate discarded a chunk.
    Alarm {
        /// The monitor's gap.
        reading: f32,
    },
    /// A trigger fired.
    Fired(Trigger),
    /// Control values in the rest of the plan were moved, to suit the real numbers.
    Mended {
        /// Its subgoals now.
        plan: Vec<String>,
    },
    /// The agent's tries have shown that the world no longer matches its model.
    Drifted {
        /// The skill that shows it.
        skill: String,
        /// The share of its recent tries that the model expected to fail.
        expected: f64,
        /// The share that the agent now expects.
        observed: f64,
    },
    /// The world reports that something outside the robot's doing has happened.
    Disturbed(Cause),
    /// The episode is over. This is its last event.
    Ended {
        /// How.
        stop: Stop,
        /// The subgoal that it got stuck on, or else that of the last try. There is none before the first, or while the robot
        /// waits for a search.
        subgoal: Option<String>,
        /// Why. Where that names no objects, they are the subgoal's.
        #[serde(flatten)]
        cause: Cause,
    },
}

impl fmt::Display for Happening {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Planned { value, plan } if value.is_nan() => write!(out, "plan: {} to go", plan.len()),
            Self::Planned { value, plan } => {
                write!(out, "plan: P(goal) {value:.2}, {} to go", plan.len())
            }
            Self::Began { subgoal } => write!(out, "{subgoal}"),
            Self::Switched { subgoal } => write!(out, "the verifier prefers {subgoal}"),
            Self::Mended { plan } => write!(out, "mended the plan, {} to go", plan.len()),
            Self::Drifted { skill, expected, observed } => write!(
                out,
                "the world no longer matches the model: `{skill}` fails in {:.0}% of tries, not {:.0}%",
                100.0 * observed,
                100.0 * expected
            ),
            Self::Sensed { saw } => write!(out, "the sensor says {}", if *saw { "yes" } else { "no" }),
            Self::Achieved => write!(out, "achieved"),
            Self::GaveUp { subgoal } => write!(out, "gave up on {subgoal}"),
            Self::Alarm { reading } => write!(out, "gate: the chunk is off course (gap {reading:.3})"),
            Self::Fired(trigger) => write!(out, "trigger: {trigger}"),
            Self::Disturbed(cause) => write!(out, "disturbance: {cause}"),
            Self::Ended { stop: stop @ Stop::Goal, .. } => write!(out, "{stop}"),
            Self::Ended { stop, subgoal: None, cause } => write!(out, "{stop}: {cause}"),
            Self::Ended { stop, subgoal: Some(subgoal), cause } => {
                let when = if matches!(stop, Stop::Failed | Stop::Cutoff | Stop::AlarmLimit) {
                    "during"
                } else {
                    "after"
                };
                write!(out, "{stop} {when} {subgoal}: {cause}")
            }
        }
    }
}

/// A [`Happening`] and its time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The control steps before it.
    pub step: usize,
    /// What happened.
    #[serde(flatten)]
    pub what: Happening,
    /// For a plan or a try, where it comes from.
    #[serde(flatten)]
    pub source: Option<Source>,
    /// For an alarm or a trigger, what its reading passed. For a time-out it is the steps allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f32>,
    /// For a mismatch or a time-out, how the scene differs from the predicted one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
}

/// The differences that an event's text lists.
const MOST_DIFFERENCES: usize = 8;

impl Event {
    pub(crate) fn new(step: usize, what: Happening) -> Self {
        Self { step, what, source: None, threshold: None, differences: Vec::new() }
    }
}

/// What happened, and its cause.
impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.what)?;
        match (self.threshold, &self.what) {
            (Some(steps), Happening::Fired(Trigger::Timeout)) => write!(out, " after {steps} steps")?,
            (Some(threshold), _) => write!(out, ", past the threshold of {threshold:.3}")?,
            (None, _) => {}
        }
        let (listed, rest) = self.differences.split_at(self.differences.len().min(MOST_DIFFERENCES));
        if !listed.is_empty() {
            write!(out, ": {}", listed.join(", "))?;
        }
        if !rest.is_empty() {
            write!(out, ", and {} more", rest.len())?;
        }
        Ok(())
    }
}

/// A step in the plan of one of an episode's searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// The searches before it, those for other plans to choose among included.
    pub search: usize,
    /// The steps of its plan before this one.
    pub plan_step: usize,
}

/// The calls of one part of the system, and their time.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// How many calls.
    pub calls: usize,
    /// Their seconds in all.
    pub seconds: f64,
}

impl Cost {
    pub(crate) fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = call();
        self.calls += 1;
        self.seconds += started.elapsed().as_secs_f64();
        result
    }
}

/// The record of an episode so far.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Trace {
    /// Control steps taken.
    pub steps: usize,
    /// What happened, in order.
    pub events: Vec<Event>,
    /// Searches.
    pub search: Cost,
    /// The seconds of the first, which the robot waits for before it moves.
    pub latency: f64,
    /// The control steps that the robot stood still for them, under a [control rate](crate::Acting::control_rate).
    pub waited: usize,
    /// The expansions of all of them.
    pub expansions: u64,
    /// Draws of chunks.
    pub policy: Cost,
    /// Looks at the done signal.
    pub done: Cost,
    /// The monitor's checks.
    pub monitor: Cost,
    /// The corrector's corrections.
    pub corrector: Cost,
    /// The verifier's choices, its rollouts included.
    pub verifier: Cost,
    /// The choices that were not the first draw.
    pub overruled: usize,
    /// The choices in which it accepted no chunk.
    pub rejections: usize,
    /// Control steps taken in copies of the world.
    pub rollout_steps: usize,
    /// What the triggers were judged on.
    #[serde(skip)]
    pub readings: Readings,
    #[serde(skip)]
    pub(crate) listener: Option<Sender<Event>>,
}

impl Trace {
    pub(crate) fn note(&mut self, what: Happening) {
        self.add(self.event(what));
    }

    /// Counts the control step that `world` has just taken, and notes its disturbances.
    pub(crate) fn tick(&mut self, world: &mut (impl World + ?Sized)) -> Result<(), Error> {
        self.steps += 1;
        world
            .disturbances()
            .map_err(Error::World)?
            .into_iter()
            .for_each(|it| self.note(Happening::Disturbed(it)));
        Ok(())
    }

    /// `what` as an event of the present step.
    pub fn event(&self, what: Happening) -> Event {
        Event::new(self.steps, what)
    }

    pub(crate) fn add(&mut self, event: Event) {
        self.insert(self.events.len(), event);
    }

    pub(crate) fn insert(&mut self, place: usize, event: Event) {
        // A listener that has gone is no reason to stop a robot.
        self.listener.take_if(|listener| listener.send(event.clone()).is_err());
        self.events.insert(place, event);
    }
}

/// A finished episode.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The probability that the first search gave the goal. It is NaN if the planner states none.
    pub predicted: f64,
    /// Whether it reached the goal.
    pub success: bool,
    /// Why it ended.
    pub stop: Stop,
    /// Searches after the first.
    pub replans: usize,
    /// What the planner found odd about the skills and the scenes, and how it read that.
    pub warnings: Vec<String>,
    /// What happened on the way.
    #[serde(flatten)]
    pub trace: Trace,
}
