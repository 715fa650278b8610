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

/// How a search explores. These hold for its whole life; [`Limits`](crate::Limits) hold for one run.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) width: Width,
    pub(crate) batch: usize,
    pub(crate) seed: u64,
    pub(crate) ranking: Ranking,
    pub(crate) temperature: f64,
    pub(crate) exploration: f64,
    pub(crate) tolerance: f64,
    pub(crate) keep_unreachable: bool,
    pub(crate) serial: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            width: Width::Auto,
            batch: Self::BATCH,
            seed: 0,
            ranking: Ranking::Value,
            temperature: 0.0,
            exploration: 0.3,
            tolerance: 0.002,
            keep_unreachable: false,
            serial: false,
        }
    }
}

impl Options {
    /// The default [`batch`](Self::batch).
    pub const BATCH: usize = 16;

    /// The width K. Default: [`Width::Auto`].
    pub fn width(self, width: Width) -> Self {
        Self { width, ..self }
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

    /// Keeps the whole graph from run to run until memory runs short, and not only what the new root
    /// reaches. It suits many queries about one task. Default: off.
    pub fn keep_unreachable(self, keep_unreachable: bool) -> Self {
        Self { keep_unreachable, ..self }
    }

    /// Calls the domain from the searching thread alone, as one that holds an interpreter's lock needs. Default: off.
    pub fn serial(self, serial: bool) -> Self {
        Self { serial, ..self }
    }

    /// The most subgoals that a node keeps under the width.
    pub fn most_kept(&self) -> usize {
        self.width.most()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        require(self.width != Width::Fixed(0), "the width", "1 or more", 0.0)?;
        require(self.batch > 0, "the batch", "1 or more", 0.0)?;
        require_size("the temperature", self.temperature)?;
        require_size("the exploration weight", self.exploration)?;
        require_probability("the tolerance", self.tolerance)
    }
}
