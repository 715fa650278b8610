//! One way of playing a study's tasks.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use subgoal_values::language::Method as Judging;

use super::spec::{TaskSpec, distinct};
use crate::{Acting, Propose, Strategy, Width};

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
    /// The best of whole plans that are drawn at random.
    RandomPlans,
    /// The scenario's written rule.
    Rule,
}

/// It serializes as [`TaskSpec`] does.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Variant {
    #[serde(skip_serializing)]
    pub name: String,
    #[serde(skip_serializing)]
    pub widths: Option<Vec<Width>>,
    /// The worlds that it plays, or the names of task files. Default: all the tasks.
    #[serde(skip_serializing)]
    pub worlds: Option<Vec<String>>,
    pub search: Option<Method>,
    pub strategy: Option<Strategy>,
    pub propose: Option<Propose>,
    pub batch: Option<NonZeroUsize>,
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<f64>,
    #[serde(skip_serializing)]
    pub model: Option<PathBuf>,
    pub values: Option<String>,
    #[serde(skip_serializing)]
    pub policy: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub verifier: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub corrector: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub lm: Option<String>,
    #[serde(skip_serializing)]
    pub lm_name: Option<String>,
    #[serde(skip_serializing)]
    pub lm_key_env: Option<String>,
    pub instruction: Option<String>,
    pub judge: Option<Judging>,
    /// All other keys, which are options of [`Acting`] as they were given.
    #[serde(flatten)]
    pub options: Map<String, Value>,
    #[serde(skip)]
    pub swept: Option<Swept>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis {
    Draws,
    Delay,
}

impl Axis {
    const ALL: [Self; 2] = [Self::Draws, Self::Delay];

    /// The option that it sweeps.
    fn key(self) -> &'static str {
        if self == Self::Draws { "draws" } else { "delay" }
    }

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

    /// Whether it has a limit. One that does not is a single cell for each task and seed.
    pub fn has_limit(&self) -> bool {
        self.searches() || self.method() == Method::RandomPlans
    }

    pub fn plays(&self, task: &TaskSpec) -> bool {
        let name = task.world.as_ref().map_or_else(|| task.name(), |world| world.get_ref().clone());
        self.worlds.as_ref().is_none_or(|worlds| worlds.contains(&name))
    }

    /// Whether it has a width too.
    pub fn searches(&self) -> bool {
        matches!(self.method(), Method::Bellman | Method::MeanBackups)
    }

    /// Whether it gives the loop's option called `key`.
    pub fn sets(&self, key: &str) -> bool {
        self.options.contains_key(key)
    }

    /// Fails if it has a `key` that is neither one of its own nor a usable option of the loop.
    pub fn check_option(&self, key: &str) -> Result<(), String> {
        let Some(value) = self.options.get(key) else { return Ok(()) };
        if json!(Acting::default()).get(key).is_none() {
            return Err(format!("unknown field `{key}`; expected a variant's key or an option of the loop"));
        }
        let is_axis = Axis::ALL.iter().any(|axis| axis.key() == key);
        let values = value.as_array().filter(|_| is_axis).map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values {
            Acting::from_map(&Map::from_iter([(key.to_owned(), value.clone())]))
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// A key that it sets, and that means something only in a world.
    pub fn first_world_key(&self) -> Option<&str> {
        let own = [
            ("values", self.values.is_some()),
            ("policy", self.policy.is_some()),
            ("verifier", self.verifier.is_some()),
            ("corrector", self.corrector.is_some()),
            ("judge", self.judge.is_some()),
            ("cut", self.cut.is_some()),
            ("search", matches!(self.method(), Method::RandomPlans | Method::Rule)),
        ];
        own.into_iter().find(|key| key.1).map(|key| key.0).or(self.options.keys().next().map(String::as_str))
    }

    /// One variant for each number of its list of draws or delays, or else itself.
    pub fn spread(&self) -> Result<Vec<Self>, String> {
        let list = |axis: Axis| Some((axis, Vec::<usize>::deserialize(self.options.get(axis.key())?).ok()?));
        let mut lists = Axis::ALL.into_iter().filter_map(list);
        let Some((axis, numbers)) = lists.next() else { return Ok(vec![self.clone()]) };
        if lists.next().is_some() {
            return Err(format!(
                "the variant `{}` has lists of both `draws` and `delay`; give one",
                self.name
            ));
        }
        if numbers.len() > MOST_IN_A_SWEEP {
            return Err(format!(
                "the variant `{}` is past the limit of {MOST_IN_A_SWEEP} numbers in a sweep",
                self.name
            ));
        }
        distinct(axis.key(), numbers.iter())?;
        let member = |&at: &usize| {
            let swept = Some(Swept { family: self.name.clone(), axis, at });
            let mut member = Self { name: format!("{}, {axis}={at}", self.name), swept, ..self.clone() };
            member.options.insert(axis.key().to_owned(), at.into());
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
        if self.strategy.is_some() && self.method() != Method::default() {
            return Err(format!("the variant `{name}` has another `search`, so it takes no `strategy`"));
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
