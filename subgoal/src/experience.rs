//! What an agent has learned from its own tries, on top of its model.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use serde::{Deserialize, Serialize};
use subgoal_learn::store::{self, Format};

use crate::drift::{Drift, Filter, TURNOVER};
use crate::{Error, Happening, Skills};

const FORMAT: Format = Format::new("experience", 1);

/// Before any try, the probability that the world is not the model's.
const DOUBT: f64 = 0.1;

/// The share of changes that are common to all skills. It lets one skill's failures warn of the others.
const COMMON: f64 = 0.8;

/// A change is reported once it is this sure, and has moved a skill's rate of failing by this much. The report stands until
/// the model does again.
const SURE: f64 = 0.95;
const NOTABLE: f64 = 0.02;

/// A skill's part in a common change fades while it rests, and is gone after so many tries of others. Otherwise one skill's
/// failures could keep the agent from ever finding that another still works.
const STALE: u32 = 100;

/// A skill's rates of failing are those of so many of its last tries.
const RECENT: usize = 32;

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
    /// The tries of other skills since its last.
    rested: u32,
    /// The hazards that the model gave the last of them.
    recent: VecDeque<f64>,
    is_reported: bool,
}

impl Experience {
    /// That of an agent which has tried nothing.
    pub fn new(skills: &Skills) -> Self {
        let record = Record {
            filter: Filter::new(DOUBT),
            tries: 0,
            rested: STALE,
            recent: VecDeque::new(),
            is_reported: false,
        };
        Self {
            format: FORMAT.name().to_owned(),
            version: FORMAT.version(),
            domain: skills.name().to_owned(),
            common: Filter::new(DOUBT),
            is_common: COMMON,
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
        self.skills
            .iter()
            .filter(|it| it.1.is_reported)
            .map(|(skill, record)| self.mismatch(skill, record))
            .collect()
    }

    fn mismatch(&self, skill: &str, record: &Record) -> Happening {
        let [expected, observed] = self.rates(record);
        Happening::Drifted { skill: skill.to_owned(), expected, observed }
    }

    /// The share of a skill's recent tries that would fail by the model, and by what it has learned since.
    fn rates(&self, record: &Record) -> [f64; 2] {
        [Drift::NONE, self.drift_of(record)].map(|drift| {
            let chances = record.recent.iter().map(|&hazard| -(-drift.applied(hazard, 1)).exp_m1());
            chances.sum::<f64>() / record.recent.len().max(1) as f64
        })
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

    fn share_in_common(&self, record: &Record) -> f64 {
        self.is_common * f64::from(STALE.saturating_sub(record.rested)) / f64::from(STALE)
    }

    fn filter(&self, record: &Record) -> Filter {
        record.filter.mixed(&self.common, self.share_in_common(record))
    }

    fn drift_of(&self, record: &Record) -> Drift {
        record.filter.drift().mixed(self.common.drift(), self.share_in_common(record))
    }

    pub(crate) fn drift(&self, skill: &str) -> Drift {
        self.skills.get(skill).map_or(Drift::NONE, |record| self.drift_of(record))
    }

    /// So many equally likely drifts of `skill`.
    pub(crate) fn draws(&self, skill: &str, count: usize) -> Vec<Drift> {
        self.skills.get(skill).map_or(vec![Drift::NONE; count], |record| self.filter(record).draws(count))
    }

    /// The skills that it corrects, and how.
    pub(crate) fn drifts(&self) -> BTreeMap<&str, Drift> {
        self.skills
            .keys()
            .map(|skill| (&**skill, self.drift(skill)))
            .filter(|it| it.1 != Drift::NONE)
            .collect()
    }

    /// Learns from a try of `skill`, to which the model gave this `hazard`. Returns the mismatch if this try has shown one.
    pub(crate) fn observe(&mut self, skill: &str, hazard: f64, is_lost: bool) -> Option<Happening> {
        self.common.let_a_try_pass();
        for record in self.skills.values_mut() {
            record.filter.let_a_try_pass();
            record.rested = record.rested.saturating_add(1);
        }
        let record = self.skills.get_mut(skill)?;
        record.rested = 0;
        record.tries = record.tries.saturating_add(1);
        record.recent.push_front(hazard.min(f64::MAX));
        record.recent.truncate(RECENT);
        let common = self.is_common * self.common.observe(hazard, 1, is_lost);
        let is_common =
            common / (common + (1.0 - self.is_common) * record.filter.observe(hazard, 1, is_lost));
        self.is_common = is_common + TURNOVER * (COMMON - is_common);

        let record = &self.skills[skill];
        let least = if record.is_reported { 0.5 } else { SURE };
        let [expected, observed] = self.rates(record);
        let is_shown = self.filter(record).changed() > least && (observed - expected).abs() > NOTABLE;
        let news = (is_shown && !record.is_reported).then(|| self.mismatch(skill, record));
        self.skills.get_mut(skill)?.is_reported = is_shown;
        news
    }
}
