//! What an agent has learned from its own tries, on top of its model.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use subgoal_learn::store::{self, Format};

use crate::drift::{Drift, Filter, TURNOVER};
use crate::{Error, Happening, Skills};

const FORMAT: Format = Format::new("experience", 1);

/// Before any try, the probability that the world is not the model's.
const DOUBT: f64 = 0.1;

/// A change is reported once it is this sure, and has moved a skill's rate of failing by this much.
const SURE: f64 = 0.99;
const NOTABLE: f64 = 0.02;

/// How far each skill's risk has drifted from what the skills and the model say. An [`Agent`](crate::Agent) gathers it as it
/// runs. As [`Config::experience`](crate::Config::experience), it corrects any search with that model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experience {
    format: String,
    version: u32,
    domain: String,
    /// A change may be common to all skills, and it is with this probability. Otherwise each has its own.
    common: Filter,
    is_common: f64,
    skills: BTreeMap<String, Record>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    filter: Filter,
    tries: u64,
    /// The mean chance of failing that the model gave them.
    expected: f64,
}

impl Experience {
    /// That of an agent which has tried nothing.
    pub fn new(skills: &Skills) -> Self {
        let record = Record { filter: Filter::new(DOUBT), tries: 0, expected: 0.0 };
        Self {
            format: FORMAT.name().to_owned(),
            version: FORMAT.version(),
            domain: skills.name().to_owned(),
            common: Filter::new(DOUBT),
            is_common: 0.5,
            skills: skills.signature().skills.into_iter().map(|(name, _)| (name, record.clone())).collect(),
        }
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(file: &Path) -> Result<Self, Error> {
        let unusable =
            |cause: String| Error::from(subgoal_learn::Error::Unusable { path: file.to_owned(), cause });
        let stored: serde_json::Value =
            store::read_json(file)?.ok_or_else(|| unusable("there is no such file".into()))?;
        if stored["format"] != FORMAT.name() {
            return Err(unusable("this is not an agent's experience".into()));
        }
        FORMAT
            .check(stored["version"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(0))
            .map_err(unusable)?;
        let own = Self::deserialize(stored).map_err(|error| unusable(error.to_string()))?;
        let is_whole = own.skills.values().all(|record| record.filter.is_whole())
            && own.common.is_whole()
            && (0.0..=1.0).contains(&own.is_common);
        if is_whole { Ok(own) } else { Err(unusable("its probabilities are damaged".into())) }
    }

    /// Writes it as a JSON file.
    pub fn save(&self, file: &Path) -> Result<(), Error> {
        Ok(store::write_json(file, self)?)
    }

    /// How many tries it has learned from.
    pub fn tries(&self) -> u64 {
        self.skills.values().map(|record| record.tries).sum()
    }

    /// A [`Happening::Drifted`] for each skill whose tries show that the world no longer matches the model.
    pub fn mismatches(&self) -> Vec<Happening> {
        let of_skill = |(skill, record): (&String, &Record)| {
            let (filter, expected) = (self.filter(record), record.expected);
            let observed = -(-filter.drift().applied(-(-expected).ln_1p(), 1)).exp_m1();
            let is_shown =
                record.tries > 0 && filter.changed() > SURE && (observed - expected).abs() > NOTABLE;
            is_shown.then(|| Happening::Drifted { skill: skill.clone(), expected, observed })
        };
        self.skills.iter().filter_map(of_skill).collect()
    }

    pub(crate) fn check(&self, skills: &Skills) -> Result<(), Error> {
        if self.domain == skills.name() && self.skills.keys().eq(Self::new(skills).skills.keys()) {
            return Ok(());
        }
        Err(Error::Setting(format!(
            "the experience is of other skills, from a domain named `{}`",
            self.domain
        )))
    }

    fn filter(&self, record: &Record) -> Filter {
        record.filter.mixed(&self.common, self.is_common)
    }

    pub(crate) fn drift(&self, skill: &str) -> Drift {
        self.skills.get(skill).map_or(Drift::NONE, |record| self.filter(record).drift())
    }

    /// The skills that it corrects, and how.
    pub(crate) fn drifts(&self) -> BTreeMap<&str, Drift> {
        self.skills
            .keys()
            .map(|skill| (&**skill, self.drift(skill)))
            .filter(|it| it.1 != Drift::NONE)
            .collect()
    }

    /// Learns from a try of `skill`, to which the model gave this `hazard`.
    pub(crate) fn observe(&mut self, skill: &str, hazard: f64, is_lost: bool) {
        self.skills
            .values_mut()
            .map(|record| &mut record.filter)
            .chain([&mut self.common])
            .for_each(Filter::let_a_try_pass);
        let Some(record) = self.skills.get_mut(skill) else { return };
        record.tries = record.tries.saturating_add(1);
        record.expected += (-(-hazard).exp_m1() - record.expected) / record.tries as f64;
        let common = self.is_common * self.common.observe(hazard, 1, is_lost);
        let is_common =
            common / (common + (1.0 - self.is_common) * record.filter.observe(hazard, 1, is_lost));
        self.is_common = is_common + TURNOVER * (0.5 - is_common);
    }
}
