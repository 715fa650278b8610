//! The options of the loop. The command's flags, a study's spec and Python's arguments are views of them.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The chunks that a verifier chooses among, and the plans that a judge does, unless told otherwise.
const DRAWS: usize = 8;
const PLANS: usize = 4;

/// The most chunks, subgoals or plans to choose among.
const MOST_CANDIDATES: usize = 1024;

/// The most control steps a second.
const FASTEST_CONTROL: f64 = 10_000.0;

/// How an [`Agent`](crate::Agent) and its [`Executor`](crate::Executor) act.
// A field's comment is also its flag's help, in which brackets are no links.
#[allow(rustdoc::broken_intra_doc_links)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Acting", about = None))]
pub struct Acting {
    /// Whether it may search again; off runs the first plan to its end, with the same retries and gate
    #[cfg_attr(feature = "clap", arg(long, value_name = "on|off", value_parser = switch, action = clap::ArgAction::Set, default_value = "on"))]
    pub replan: bool,

    /// The most searches after the first that follow neither progress nor a setback that the model foresaw
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().replans))]
    pub replans: usize,

    /// The further tries at a subgoal that changes nothing [default: 2, or as many as the model expects]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub retries: Option<usize>,

    /// The control steps for which an object that has gone unseen is kept as it was last seen
    #[cfg_attr(feature = "clap", arg(long, value_name = "STEPS", default_value_t = Self::default().remember))]
    pub remember: usize,

    /// How far a number may be from the predicted one, in the task's own units
    #[cfg_attr(feature = "clap", arg(long, value_name = "X", default_value_t = Self::default().tolerance))]
    pub tolerance: f64,

    /// The share of tries that take a subgoal that the model is unsure of, or with no model a random one
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", default_value_t = Self::default().explore))]
    pub explore: f64,

    /// The control steps for one try
    #[cfg_attr(feature = "clap", arg(long, value_name = "STEPS", default_value_t = Self::default().timeout))]
    pub timeout: usize,

    /// The control steps between looks at the monitor and the done signal
    #[cfg_attr(feature = "clap", arg(long, value_name = "STEPS", default_value_t = Self::default().interval))]
    pub interval: NonZeroUsize,

    /// End a try once the scene is the predicted one, and not on the policy's done signal
    #[cfg_attr(feature = "clap", arg(long))]
    pub done_by_scene: bool,

    /// Whether the monitor checks each running chunk
    #[cfg_attr(feature = "clap", arg(long, value_name = "on|off", value_parser = switch, action = clap::ArgAction::Set, default_value = "on"))]
    pub gate: bool,

    /// The gate's alarms that one try recovers from [default: all]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub alarms: Option<usize>,

    /// The most actions to run from one chunk [default: as many as its training trusts, or else all]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub chunk: Option<NonZeroUsize>,

    /// Whether chunks run on after a stalled try or two alarms in a row, ungated until the monitor agrees
    #[cfg_attr(feature = "clap", arg(long, value_name = "on|off", value_parser = switch, action = clap::ArgAction::Set, default_value = "on"))]
    pub follow_through: bool,

    /// The chunks drawn at a time to measure the policy's disagreement
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().samples))]
    pub samples: usize,

    /// Choose among drawn chunks: simulate or contrastive [default: take the first]
    #[cfg_attr(feature = "clap", arg(long, value_name = "HOW"))]
    pub verify: Option<Verify>,

    /// The chunks that the verifier chooses among [default: 8]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub draws: Option<usize>,

    /// The most equally good subgoals that it chooses among [default: 1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "M"))]
    pub variants: Option<usize>,

    /// Control steps for which the world moves on while a chunk is computed [default: 0]
    #[cfg_attr(feature = "clap", arg(long, value_name = "D"))]
    pub delay: Option<usize>,

    /// How a late chunk takes over: naive, rtc, paint or a2c2 [default: rtc, for a policy that can]
    #[cfg_attr(feature = "clap", arg(long, value_name = "HOW"))]
    pub switching: Option<Switching>,

    /// Count each search's time as a delay, at this many control steps a second [default: searches are instant]
    #[cfg_attr(feature = "clap", arg(long, value_name = "HZ"))]
    pub control_rate: Option<f64>,

    /// Reckon that time at this many expansions a second, so that a run repeats exactly [default: by the clock]
    #[cfg_attr(feature = "clap", arg(long, value_name = "EXPANSIONS"))]
    pub search_rate: Option<f64>,

    /// Whether the next decision is searched while the present subgoal runs [default: on with a control rate]
    #[cfg_attr(feature = "clap", arg(long, value_name = "on|off", value_parser = switch))]
    pub plan_ahead: Option<bool>,

    /// The plans that a judge chooses among [default: 4]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub plans: Option<usize>,
}

impl Default for Acting {
    fn default() -> Self {
        Self {
            replan: true,
            replans: 20,
            retries: None,
            remember: 240,
            tolerance: subgoal_graph::TOLERANCE,
            explore: 0.0,
            timeout: 240,
            interval: NonZeroUsize::MIN.saturating_add(3),
            done_by_scene: false,
            gate: true,
            alarms: None,
            chunk: None,
            follow_through: true,
            samples: 4,
            verify: None,
            draws: None,
            variants: None,
            delay: None,
            switching: None,
            control_rate: None,
            search_rate: None,
            plan_ahead: None,
            plans: None,
        }
    }
}

#[cfg(feature = "clap")]
fn switch(text: &str) -> Result<bool, &'static str> {
    match text {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err("expected `on` or `off`"),
    }
}

impl Acting {
    /// The options from JSON's names and values. An error names the option.
    pub fn from_map(given: &serde_json::Map<String, serde_json::Value>) -> Result<Self, Error> {
        for (name, value) in given {
            let alone = serde_json::json!({name: value});
            Self::deserialize(alone).map_err(|error| Error::Mismatch(format!("`{name}`: {error}")))?;
        }
        Self::deserialize(given).map_err(|error| Error::Mismatch(error.to_string()))
    }

    /// The options that differ from their defaults, by name.
    pub fn changed(&self) -> serde_json::Map<String, serde_json::Value> {
        let defaults = serde_json::json!(Self::default());
        let mut own = serde_json::json!(self).as_object().cloned().unwrap_or_default();
        own.retain(|name, value| defaults[name] != *value);
        own
    }

    /// Fails if an option is out of range, or would have no effect.
    pub fn check(&self) -> Result<(), Error> {
        let refuse = |cause: String| Err(Error::Mismatch(cause));
        for (name, count) in [("draws", self.draws), ("variants", self.variants)] {
            if count.is_some() && self.verify.is_none() {
                return refuse(format!("`{name}` needs `verify`"));
            }
        }
        if self.timeout == 0 {
            return refuse("`timeout` is 0, expected 1 control step or more".into());
        }
        if self.switching.is_some_and(|switching| switching != Switching::A2c2) && self.delay.is_none() {
            return refuse("`switching` needs `delay`".into());
        }
        if self.search_rate.is_some() && self.control_rate.is_none() {
            return refuse("`search_rate` needs `control_rate`".into());
        }
        if self.plan_ahead == Some(true) && !self.replan {
            return refuse("`plan_ahead` needs `replan`".into());
        }
        if let Some(rate) = self.control_rate.filter(|rate| !(*rate > 0.0 && *rate <= FASTEST_CONTROL)) {
            return refuse(format!("`control_rate` is above 0 and at most {FASTEST_CONTROL}, not {rate}"));
        }
        if let Some(rate) = self.search_rate.filter(|rate| !(1.0..f64::INFINITY).contains(rate)) {
            return refuse(format!("`search_rate` is a number, 1 or more, not {rate}"));
        }
        if self.explore > 0.0 && !self.replan {
            return refuse("`explore` needs `replan`".into());
        }
        if !(0.0..=1.0).contains(&self.explore) {
            return refuse(format!("`explore` is a share from 0 to 1, not {}", self.explore));
        }
        if !(0.0..f64::INFINITY).contains(&self.tolerance) {
            return refuse(format!("`tolerance` is a number, 0 or more, not {}", self.tolerance));
        }
        let counts = [
            ("samples", Some(self.samples)),
            ("draws", self.draws),
            ("variants", self.variants),
            ("plans", self.plans),
        ];
        for (name, count) in counts {
            if let Some(count) = count.filter(|count| !(1..=MOST_CANDIDATES).contains(count)) {
                return refuse(format!("`{name}` is from 1 to {MOST_CANDIDATES}, not {count}"));
            }
        }
        Ok(())
    }

    /// The same options as thresholds are calibrated with: those that shape a reading stay, and the rest are reset.
    pub fn for_calibration(&self) -> Self {
        let Self { replan, replans, explore, alarms, .. } = Self::default();
        let timeless = Self { control_rate: None, search_rate: None, plan_ahead: None, ..self.clone() };
        Self { replan, replans, explore, alarms, variants: None, plans: None, ..timeless }
    }

    /// Whether the next decision is searched while the present subgoal runs.
    pub(crate) fn plans_ahead(&self) -> bool {
        self.replan && self.plan_ahead.unwrap_or(self.control_rate.is_some())
    }

    /// The chunks that a verifier chooses among.
    pub fn candidates(&self) -> usize {
        self.draws.unwrap_or(DRAWS)
    }

    /// The plans that a judge chooses among.
    pub(crate) fn judged_plans(&self) -> usize {
        self.plans.unwrap_or(PLANS)
    }
}

/// Which verifier of chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verify {
    /// [`Simulating`](crate::Simulating)
    Simulate,
    /// [`Contrastive`](crate::Contrastive)
    Contrastive,
}

impl FromStr for Verify {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "simulate" => Ok(Self::Simulate),
            "contrastive" => Ok(Self::Contrastive),
            _ => Err("expected `simulate` or `contrastive`"),
        }
    }
}

/// How a chunk that was computed under a delay takes over from the running one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Switching {
    /// It is drawn as if there were no delay, and the actions that come too late are skipped.
    Naive,
    /// It is drawn to go on from the actions that run meanwhile, by [`Policy::draw_after`](crate::Policy::draw_after).
    Rtc,
    /// The same with no training, by [`paint`](crate::paint) on the policy's [flow](crate::Policy::flow).
    Paint,
    /// As `Naive`, but a [`Corrector`](crate::Corrector) mends every action from the latest observation.
    A2c2,
}

impl fmt::Display for Switching {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Naive => "naive",
            Self::Rtc => "rtc",
            Self::Paint => "paint",
            Self::A2c2 => "a2c2",
        })
    }
}

impl FromStr for Switching {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Naive, Self::Rtc, Self::Paint, Self::A2c2]
            .into_iter()
            .find(|it| it.to_string() == text)
            .ok_or("expected `naive`, `rtc`, `paint` or `a2c2`")
    }
}
