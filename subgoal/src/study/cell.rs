//! One cell of a study, and its file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subgoal_engine::Width;
use subgoal_learn::Error;
use subgoal_learn::store::{self, Format};

use super::spec::{Limit, Spec};
use super::subject::Subject;
use crate::{Config, Machine, Outcome};

const FORMAT: Format = Format::new("study cell", 1);

/// Where skills have controls, a variant that does not search chooses among this many draws.
const GREEDY_DRAWS: usize = 256;

/// One task, variant, limit, width and seed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub task: usize,
    pub variant: usize,
    pub limit: Limit,
    pub width: Width,
    pub seed: u64,
}

impl Cell {
    /// Cells that differ only in their seed stand together.
    pub fn cross(spec: &Spec) -> Vec<Self> {
        let mut cells = Vec::new();
        for task in 0..spec.tasks.len() {
            for (variant, settings) in spec.variants.iter().enumerate() {
                for limit in spec.limits_of(&spec.tasks[task], settings) {
                    for width in spec.widths_of(&spec.tasks[task], settings) {
                        cells.extend(spec.seeds.iter().map(|&seed| Self {
                            task,
                            variant,
                            limit,
                            width,
                            seed,
                        }));
                    }
                }
            }
        }
        cells
    }

    /// Sets how it searches.
    pub fn configure(&self, spec: &Spec, has_controls: bool, config: &mut Config) {
        let draws = has_controls && !spec.variants[self.variant].searches();
        config.width = Some(if draws { Width::Fixed(GREEDY_DRAWS) } else { self.width });
        (config.budget, config.time) = self.limit.as_budget_and_time();
        config.seed = self.seed;
    }

    pub fn describe(&self, spec: &Spec) -> String {
        let Self { task, variant, limit, width, seed } = *self;
        format!(
            "{}; {}; {limit}; K={width}; seed {seed}",
            spec.tasks[task].name(),
            spec.variants[variant].name
        )
    }

    /// All that decides the cell's episodes, and nothing else: no name, path or release.
    pub fn key(&self, spec: &Spec, subject: &Subject) -> Value {
        let given = |mut settings: Value| {
            settings.as_object_mut().into_iter().for_each(|map| map.retain(|_, value| !value.is_null()));
            settings
        };
        let mut key = json!({
            "task": given(json!(spec.tasks[self.task])),
            "variant": given(json!(spec.variants[self.variant])),
            "contents": subject.contents,
            "limit": self.limit,
            "width": self.width,
            "seed": self.seed,
            "episodes": spec.episodes,
        });
        key.sort_all_objects();
        key
    }
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

/// A finished cell.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Stored {
    format: String,
    version: u32,
    key: Value,
    pub machine: Machine,
    pub episodes: Vec<Outcome>,
}

pub(super) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn path(folder: &Path, key: &Value) -> PathBuf {
    folder.join("cells").join(format!("{}.json", digest(key.to_string().as_bytes())))
}

impl Stored {
    pub fn new(key: Value, machine: Machine, episodes: Vec<Outcome>) -> Self {
        Self { format: FORMAT.name().to_owned(), version: FORMAT.version(), key, machine, episodes }
    }

    pub fn check_writable(folder: &Path) -> Result<(), Error> {
        store::Draft::new(&path(folder, &Value::Null)).map(drop)
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let path = path(folder, &self.key);
        let mut draft = store::Draft::new(&path)?;
        draft.write(|file| Ok(serde_json::to_writer(file, self)?))?;
        draft.commit()
    }

    /// The cell stored under `key`, if there is one.
    pub fn read(folder: &Path, key: &Value) -> Result<Option<Self>, Error> {
        let path = path(folder, key);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| Error::Read { path: path.clone(), cause })?,
        };
        Self::decode(&bytes, folder, key).map(Some)
    }

    pub fn decode(bytes: &[u8], folder: &Path, key: &Value) -> Result<Self, Error> {
        let damaged =
            |cause: &dyn std::fmt::Display| format!("{cause}; delete the file to run its cell again");
        let decode = || {
            let header: Header = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
            FORMAT.check(header.version)?;
            let stored: Self = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
            match header.format == FORMAT.name()
                && stored.key == *key
                && key["episodes"] == stored.episodes.len()
            {
                true => Ok(stored),
                false => Err(damaged(&"this is not the cell that its name stands for")),
            }
        };
        decode().map_err(|cause| Error::Unusable { path: path(folder, key), cause })
    }
}
