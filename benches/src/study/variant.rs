//! One way of playing a study's tasks.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subgoal_engine::{Ranking, Width};
use subgoal_fixtures::{Propose, Values, Verify};
use subgoal_policies::Switching;
use subgoal_values::language::Method as Judging;

use super::spec::distinct;

const MOST_IN_A_SWEEP: usize = 64;

/// How subgoals are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Method {
    /// The engine.
    #[default]
    Bellman,
    MeanBackups,
    /// The subgoal with the best value, and no search.
    Greedy,
    /// The subgoal with the highest prior, and no search.
    Prior,
}

/// It serializes as [`TaskSpec`](super::spec::TaskSpec) does.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Variant {
    #[serde(skip_serializing)]
    pub name: String,
    #[serde(skip_serializing)]
    pub widths: Option<Vec<Width>>,
    pub search: Option<Method>,
    pub propose: Option<Propose>,
    pub batch: Option<NonZeroUsize>,
    pub temperature: Option<f64>,
    #[serde(skip_serializing)]
    pub model: Option<PathBuf>,
    pub values: Option<Values>,
    pub replan: Option<bool>,
    pub gate: Option<bool>,
    pub chunk: Option<NonZeroUsize>,
    #[serde(skip_serializing)]
    pub policy: Option<PathBuf>,
    pub verify: Option<Verify>,
    #[serde(skip_serializing)]
    pub verifier: Option<PathBuf>,
    pub draws: Option<Numbers>,
    pub variants: Option<usize>,
    pub delay: Option<Numbers>,
    pub switching: Option<Switching>,
    #[serde(skip_serializing)]
    pub lm: Option<String>,
    #[serde(skip_serializing)]
    pub lm_name: Option<String>,
    pub instruction: Option<String>,
    pub judge: Option<Judging>,
    pub plans: Option<usize>,
    #[serde(skip)]
    pub swept: Option<Swept>,
}

/// A setting that may be swept. Once the spec is read, each variant has one number.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a whole number, 0 or more, or a list of them")]
pub(super) enum Numbers {
    One(usize),
    Several(Vec<usize>),
}

impl Numbers {
    pub fn one(&self) -> Option<usize> {
        if let Self::One(number) = self { Some(*number) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis {
    Draws,
    Delay,
}

impl Axis {
    pub fn title(self) -> &'static str {
        if self == Self::Draws { "chunks drawn, N" } else { "delay D, in control steps" }
    }
}

impl std::fmt::Display for Axis {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(if *self == Self::Draws { "N" } else { "D" })
    }
}

/// Where a variant stands in the sweep that it came from.
#[derive(Clone, Debug)]
pub(super) struct Swept {
    pub family: String,
    pub axis: Axis,
    pub at: usize,
}

impl Variant {
    pub fn method(&self) -> Method {
        self.search.unwrap_or_default()
    }

    /// Whether it has a width and a limit. One that does not is a single cell for each task and seed.
    pub fn searches(&self) -> bool {
        matches!(self.method(), Method::Bellman | Method::MeanBackups)
    }

    pub fn ranking(&self) -> Ranking {
        if self.method() == Method::Prior {
            Ranking::Prior
        } else {
            self.propose.unwrap_or_default().ranking()
        }
    }

    /// The keys that mean something only in a world, and whether each is set.
    pub fn world_keys(&self) -> [(&'static str, bool); 13] {
        [
            ("values", self.values.is_some()),
            ("replan", self.replan.is_some()),
            ("gate", self.gate.is_some()),
            ("chunk", self.chunk.is_some()),
            ("policy", self.policy.is_some()),
            ("verify", self.verify.is_some()),
            ("verifier", self.verifier.is_some()),
            ("draws", self.draws.is_some()),
            ("variants", self.variants.is_some()),
            ("delay", self.delay.is_some()),
            ("switching", self.switching.is_some()),
            ("judge", self.judge.is_some()),
            ("plans", self.plans.is_some()),
        ]
    }

    /// One variant for each number of its list of draws or delays, or else itself.
    pub fn spread(&self) -> Result<Vec<Self>, String> {
        let (axis, numbers) = match (&self.draws, &self.delay) {
            (Some(Numbers::Several(_)), Some(Numbers::Several(_))) => {
                return Err(format!(
                    "the variant `{}` has lists of both `draws` and `delay`; give one",
                    self.name
                ));
            }
            (Some(Numbers::Several(numbers)), _) => (Axis::Draws, numbers),
            (_, Some(Numbers::Several(numbers))) => (Axis::Delay, numbers),
            _ => return Ok(vec![self.clone()]),
        };
        if numbers.len() > MOST_IN_A_SWEEP {
            return Err(format!(
                "the variant `{}` is past the limit of {MOST_IN_A_SWEEP} numbers in a sweep",
                self.name
            ));
        }
        distinct(if axis == Axis::Draws { "draws" } else { "delay" }, numbers.iter())?;
        let member = |&at: &usize| {
            let swept = Some(Swept { family: self.name.clone(), axis, at });
            let mut member = Self { name: format!("{}, {axis}={at}", self.name), swept, ..self.clone() };
            *(if axis == Axis::Draws { &mut member.draws } else { &mut member.delay }) =
                Some(Numbers::One(at));
            member
        };
        Ok(numbers.iter().map(member).collect())
    }

    pub fn check(&self) -> Result<(), String> {
        let name = &self.name;
        if !self.searches() && (self.widths.is_some() || self.propose.is_some()) {
            return Err(format!(
                "the variant `{name}` does not search, so it takes no `widths` or `propose`"
            ));
        }
        if self.method() == Method::MeanBackups && self.propose == Some(Propose::Lm) {
            return Err(format!(
                "the variant `{name}` has mean backups, which no language model proposes for"
            ));
        }
        match self.temperature {
            Some(_) if self.method() == Method::MeanBackups => {
                Err(format!("the variant `{name}` has mean backups, which take no `temperature`"))
            }
            Some(heat) if !(heat.is_finite() && heat >= 0.0) => {
                Err(format!("the `temperature` of `{name}` is {heat}; expected a number, 0 or more"))
            }
            _ => self.widths.iter().try_for_each(|widths| distinct("widths", widths.iter())),
        }
    }
}
