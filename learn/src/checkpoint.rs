//! A trainer's state on disk, so that a training that was cut short goes on from there.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use safetensors::SafeTensors;
use serde::Serialize;

use crate::Error;
use crate::store::{self, Format};

const FORMAT: Format = Format::new("checkpoint", 1);
const PREFIX: &str = "checkpoint-";

/// Where a training keeps its checkpoints. Saving a model into that folder removes them.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    folder: PathBuf,
    key: u32,
}

struct Digest(crc32fast::Hasher);

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Checkpoints {
    /// `job` is all the data and settings that decide the training. Another job's checkpoint is never taken up.
    pub fn new(folder: &Path, job: &impl Serialize) -> Result<Self, Error> {
        let mut digest = Digest(crc32fast::Hasher::new());
        serde_json::to_writer(&mut digest, job).map_err(candle_core::Error::wrap)?;
        Ok(Self { folder: folder.to_owned(), key: digest.0.finalize() })
    }

    /// The file of a stage that starts from weights with the checksum `start`.
    pub(crate) fn file(&self, stage: &str, start: u32) -> Checkpoint {
        let path = self.folder.join(format!("{PREFIX}{}.safetensors", stage.replace(' ', "-")));
        Checkpoint { path, key: format!("{:08x}{start:08x}", self.key) }
    }
}

pub(crate) struct Checkpoint {
    path: PathBuf,
    key: String,
}

impl Checkpoint {
    pub fn write<'a>(&self, step: usize, tensors: impl Iterator<Item = &'a Tensor>) -> Result<(), Error> {
        let notes = [
            ("version", FORMAT.version().to_string()),
            ("key", self.key.clone()),
            ("step", step.to_string()),
        ];
        let named = tensors.enumerate().map(|(place, tensor)| (place.to_string(), tensor));
        let bytes =
            safetensors::serialize(named, Some(notes.map(|(name, note)| (name.to_owned(), note)).into()));
        store::write(&self.path, &bytes.map_err(candle_core::Error::from)?)
    }

    /// The step and the tensors, shaped like `like`, if the file is there and is this job's.
    pub fn read(&self, like: &[Tensor], device: &Device) -> Result<Option<(usize, Vec<Tensor>)>, Error> {
        if !self.path.exists() {
            return Ok(None);
        }
        let bytes = store::read(&self.path)?;
        let decode = || {
            let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| error.to_string())?;
            let notes: HashMap<_, _> = header.metadata().clone().unwrap_or_default();
            let number = |name| {
                notes.get(name).and_then(|note| note.parse::<u32>().ok()).ok_or("this is no checkpoint")
            };
            FORMAT.check(number("version")?)?;
            if notes.get("key") != Some(&self.key) {
                return Ok(None);
            }
            let mut named =
                candle_core::safetensors::load_buffer(&bytes, device).map_err(|error| error.to_string())?;
            let take = |(place, like): (usize, &Tensor)| {
                named.remove(&place.to_string()).filter(|it| it.dims() == like.dims())
            };
            let tensors: Option<_> = like.iter().enumerate().map(take).collect();
            Ok(Some((number("step")? as usize, tensors.ok_or("a tensor is missing")?)))
        };
        decode().map_err(|cause: String| Error::Unusable {
            path: self.path.clone(),
            cause: format!("{cause}; delete it to train from the start"),
        })
    }
}

/// Removes the checkpoints in `folder`. One that stays does no harm.
pub(crate) fn clear(folder: &Path) {
    let is_checkpoint = |name: &str| name.starts_with(PREFIX) && name.ends_with(".safetensors");
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        // Other programs name their checkpoints like this too.
        let is_ours = || {
            store::read(&entry.path()).is_ok_and(|bytes| {
                SafeTensors::read_metadata(&bytes).is_ok_and(|(_, header)| {
                    header.metadata().as_ref().is_some_and(|it| it.contains_key("key"))
                })
            })
        };
        if entry.file_name().to_str().is_some_and(is_checkpoint) && is_ours() {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
