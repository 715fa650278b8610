//! The folder of an improvement: the best model, the list of rounds, and each round's episodes and model.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use subgoal_learn::store::{self, Format};

use super::Round;
use crate::{Device, Episode, Error, Model, read_episodes, write_episodes};

const FORMAT: Format = Format::new("improvement", 1);
const ROUNDS: &str = "rounds.json";

#[derive(Serialize, Deserialize)]
struct Record {
    format: String,
    version: u32,
    /// What decides the episodes, but for the first model.
    job: String,
    /// The fingerprint of the model that it was given to start from.
    first: Option<u64>,
    rounds: Vec<Round>,
}

pub(super) struct Folder {
    path: PathBuf,
    record: Record,
}

impl Folder {
    /// Starts a folder, or takes up one of the same job.
    pub fn open(path: &Path, job: String, first: Option<u64>) -> Result<Self, Error> {
        let file = path.join(ROUNDS);
        let unusable =
            |cause: String| Error::from(subgoal_learn::Error::Unusable { path: file.clone(), cause });
        let Some(record) = store::read_json::<Record>(&file)? else {
            // The first round keeps a copy of the model that it starts from.
            let is_first =
                || Model::load(path, Device::Cpu).is_ok_and(|model| Some(model.fingerprint()) == first);
            if store::format_in(path).is_some() && !is_first() {
                let cause = "it holds a model that this improvement does not start from".into();
                return Err(subgoal_learn::Error::Taken { path: path.to_owned(), cause }.into());
            }
            let record = Record {
                format: FORMAT.name().into(),
                version: FORMAT.version(),
                job,
                first,
                rounds: Vec::new(),
            };
            let folder = Self { path: path.to_owned(), record };
            return folder.write().map(|()| folder);
        };
        FORMAT.check(record.version).map_err(unusable)?;
        // A run that starts from the folder's own model finds a later one there when it is taken up.
        let is_own = record.first.is_some() && record.rounds.iter().any(|round| Some(round.model) == first);
        if record.job != job || record.first != first && !is_own {
            let cause = "it is from other worlds, or another policy, first model, seed or number of episodes";
            return Err(unusable(format!("{cause}; give another folder")));
        }
        Ok(Self { path: path.to_owned(), record })
    }

    fn write(&self) -> Result<(), Error> {
        Ok(store::write_json(&self.path.join(ROUNDS), &self.record)?)
    }

    /// The rounds that have ended.
    pub fn rounds(&self) -> &[Round] {
        &self.record.rounds
    }

    pub fn of_round(&self, round: usize) -> PathBuf {
        self.path.join(format!("round-{round}"))
    }

    /// The model of a round, if it has been trained.
    pub fn model(&self, round: usize) -> Result<Option<Model>, Error> {
        let folder = self.of_round(round);
        let is_there = store::files(&folder).iter().all(|file| file.exists());
        Ok(is_there.then(|| Model::load(&folder, Device::Cpu)).transpose()?)
    }

    /// The part of a round's episodes from number `start` on. It is played if it is not stored, and is always read from
    /// its file, so that a run which was stopped learns from just what an unbroken one does.
    pub fn episodes(
        &self,
        round: usize,
        start: usize,
        play: impl FnOnce() -> Result<Vec<Episode>, Error>,
    ) -> Result<Vec<Episode>, Error> {
        let file = self.of_round(round).join(format!("episodes-{start}.jsonl"));
        if !file.exists() {
            write_episodes(&file, &play()?)?;
        }
        Ok(read_episodes(&file)?.episodes)
    }

    /// Ends a round.
    pub fn add(&mut self, round: Round, model: &Model) -> Result<(), Error> {
        let is_kept = round.kept;
        self.record.rounds.push(round);
        if is_kept {
            model.save(&self.path)?;
        }
        self.write()
    }
}
