use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;
use crate::error::{require, require_probability, require_size};

/// How many subgoals one expansion keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Width {
    /// Start narrow and widen a node as its visits grow. This converges to the optimum.
    #[default]
    Auto,
    /// Never more than this many.
    Fixed(usize),
}

impl Width {
    /// The most subgoals that it keeps.
    pub fn most(self) -> usize {
        match self {
            Self::Auto => usize::MAX,
            Self::Fixed(width) => width,
        }
    }

    /// How many subgoals the root opens at once, and a proposer is asked for.
    pub(crate) fn initial(self) -> usize {
        match self {
            Self::Auto => 4,
            Self::Fixed(width) => width,
        }
    }
}

impl FromStr for Width {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(width @ 1..) => Ok(Self::Fixed(width)),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err("expected `auto` or a whole number, 1 or more"),
        }
    }
}

impl fmt::Display for Width {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => formatter.pad("auto"),
            Self::Fixed(width) => width.fmt(formatter),
        }
    }
}

/// A number, or the text `auto`.
impl Serialize for Width {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.collect_str(self),
            Self::Fixed(width) => width.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Width {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Spelling;

        impl Visitor<'_> for Spelling {
            type Value = Width;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a width: `auto` or a whole number, 1 or more")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Width, E> {
                text.parse().map_err(|cause| E::custom(format_args!("`{text}` is no width: {cause}")))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Width, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Width, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(Spelling)
    }
}

/// Which of the evaluator's numbers decides the subgoals that the width keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ranking {
    /// The subgoal's value, then its steps to go, then its prior.
    #[default]
    Value,
    /// The subgoal's prior.
    Prior,
}

/// How a search picks the leaves of a round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// Descents from the root by PUCT, on the value and then on the steps to go.
    #[default]
    Puct,
    /// Cyclic best-first search, which gives each depth a round in turn. It suits proposed subgoals with learned risk,
    /// whose guesses are the more hopeful the further they are from the goal. It needs listed outcomes.
    Layers,
    /// Descents that follow the steps to go, with values only to keep them from clear risks. It suits tasks in which every
    /// move can be undone, where a network's values differ only by its errors. The answer keeps to the safest whole plan.
    Greedy,
}

impl FromStr for Strategy {
    type Err = de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(de::IntoDeserializer::into_deserializer(text))
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Under [`Strategy::Greedy`], guesses within this share of the best are tied.
const GREEDY_TOLERANCE: f64 = 0.25;

/// How a search explores. These hold for its whole life; [`Limits`](crate::Limits) hold for one run.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) width: Width,
    pub(crate) strategy: Option<Strategy>,
    pub(crate) batch: usize,
    pub(crate) seed: u64,
    pub(crate) ranking: Ranking,
    pub(crate) temperature: f64,
    pub(crate) exploration: f64,
    tolerance: f64,
    pub(crate) proposal_bytes: usize,
    pub(crate) keep_unreachable: bool,
    pub(crate) serial: bool,
    pub(crate) lazy_plans: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            width: Width::Auto,
            strategy: None,
            batch: Self::BATCH,
            seed: 0,
            ranking: Ranking::Value,
            temperature: 0.0,
            exploration: 0.3,
            tolerance: 0.002,
            proposal_bytes: 0,
            keep_unreachable: false,
            serial: false,
            lazy_plans: false,
        }
    }
}

impl Options {
    /// The default [`batch`](Self::batch).
    pub const BATCH: usize = 16;

    /// The fewest steps of a plan that is [taken in lazily](Self::lazy_plans).
    pub const LONG_PLAN: usize = 64;

    /// The width K. Default: [`Width::Auto`].
    pub fn width(self, width: Width) -> Self {
        Self { width, ..self }
    }

    /// Default: [`Strategy::Layers`] for proposed subgoals with learned risk and listed outcomes, and otherwise
    /// [`Strategy::Puct`]. The answer says which it was.
    pub fn strategy(self, strategy: impl Into<Option<Strategy>>) -> Self {
        Self { strategy: strategy.into(), ..self }
    }

    /// The same, unless a strategy has been set.
    pub fn or_strategy(self, strategy: Strategy) -> Self {
        Self { strategy: self.strategy.or(Some(strategy)), ..self }
    }

    /// The batch B: how many leaves one round selects.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// The seed of every random draw. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// What ranks a node's subgoals. Default: [`Ranking::Value`].
    pub fn ranking(self, ranking: Ranking) -> Self {
        Self { ranking, ..self }
    }

    /// Above 0, subgoals are drawn without replacement (Gumbel top-K), each in proportion to its value
    /// or prior raised to `1 / temperature`. Default: 0, the top K.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// The weight of PUCT's exploration term. Default: 0.3.
    pub fn exploration(self, exploration: f64) -> Self {
        Self { exploration, ..self }
    }

    /// Estimates within this share of the best are tied, and steps to go decide. Default: 0.002.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The heap bytes that the domain keeps for each subgoal that it proposes, for the memory cap. Default: 0.
    pub fn proposal_bytes(self, proposal_bytes: usize) -> Self {
        Self { proposal_bytes, ..self }
    }

    /// Keeps the whole graph from run to run until memory runs short, and not only what the new root
    /// reaches. It suits many queries about one task. Default: off.
    pub fn keep_unreachable(self, keep_unreachable: bool) -> Self {
        Self { keep_unreachable, ..self }
    }

    /// Calls the domain from the searching thread alone, as one that holds an interpreter's lock needs. Default: off.
    pub fn serial(self, serial: bool) -> Self {
        Self { serial, ..self }
    }

    /// Takes a long [carried](crate::Search::carry) or suggested plan on trust. Each of its states gets the plan's subgoal
    /// alone, and is expanded only once the search needs more there. It holds under [`Width::Auto`] with no simulator, and is
    /// only for an evaluator that gives scores and no survival. Default: off.
    pub fn lazy_plans(self, lazy_plans: bool) -> Self {
        Self { lazy_plans, ..self }
    }

    /// The most subgoals that a node keeps under the width.
    pub fn most_kept(&self) -> usize {
        self.width.most()
    }

    /// The width.
    pub fn chosen_width(&self) -> Width {
        self.width
    }

    /// The leaves that a round selects at most.
    pub fn most_selected(&self) -> usize {
        self.batch
    }

    /// Whether the strategy is [`Strategy::Greedy`].
    #[inline]
    pub fn is_greedy(&self) -> bool {
        self.strategy == Some(Strategy::Greedy)
    }

    /// The share of the best estimate within which others are tied.
    #[inline]
    pub(crate) fn ties(&self) -> f64 {
        if self.is_greedy() { self.tolerance.max(GREEDY_TOLERANCE) } else { self.tolerance }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        require(self.width != Width::Fixed(0), "the width", "1 or more", 0.0)?;
        require(self.batch > 0, "the batch", "1 or more", 0.0)?;
        require_size("the temperature", self.temperature)?;
        require_size("the exploration weight", self.exploration)?;
        require_probability("the tolerance", self.tolerance)
    }
}
