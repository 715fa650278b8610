//! Stored files. Each carries its format and version, and is written under a temporary name and renamed.
//!
//! A model is a folder with `manifest.json` and `weights.safetensors`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{Error, Weights};

const MANIFEST: &str = "manifest.json";
const WEIGHTS: &str = "weights.safetensors";

/// The largest file of a model that is read.
const MOST_BYTES: u64 = 256 << 20;

/// A kind of stored file, at the version that this release writes.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    name: &'static str,
    version: u32,
}

impl Format {
    /// A format by name and version.
    pub const fn new(name: &'static str, version: u32) -> Self {
        Self { name, version }
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// The version that this release writes.
    pub const fn version(self) -> u32 {
        self.version
    }

    /// Says why a file of `version` cannot be read, if it cannot.
    pub fn check(self, version: u32) -> Result<(), String> {
        match (1..=self.version).contains(&version) {
            true => Ok(()),
            false => Err(format!(
                "this is version {version} of the {} format; this release reads up to version {}",
                self.name, self.version
            )),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    /// The CRC-32 of the weights' file, which shows a truncated or mismatched one.
    checksum: u32,
    #[serde(flatten)]
    manifest: T,
}

/// A file being written. Dropped without [`commit`](Self::commit), it leaves nothing behind.
pub struct Draft<'a> {
    file: BufWriter<NamedTempFile>,
    path: &'a Path,
}

impl<'a> Draft<'a> {
    /// Starts a file that will replace `path`, making its folder if need be.
    pub fn new(path: &'a Path) -> Result<Self, Error> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Created like any other file, it gets the user's usual permissions.
        let file = fs::create_dir_all(folder)
            .and_then(|()| tempfile::Builder::new().make_in(folder, |name| File::create_new(name)));
        Ok(Self { file: BufWriter::new(file.map_err(|cause| cannot_write(path, cause))?), path })
    }

    /// Appends what `write` writes.
    pub fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
        write(&mut self.file).map_err(|cause| cannot_write(self.path, cause))
    }

    fn sync(&mut self) -> Result<(), Error> {
        self.file
            .flush()
            .and_then(|()| self.file.get_ref().as_file().sync_all())
            .map_err(|cause| cannot_write(self.path, cause))
    }

    /// Puts the file in place.
    pub fn commit(mut self) -> Result<(), Error> {
        self.sync()?;
        self.file
            .into_parts()
            .0
            .persist(self.path)
            .map(drop)
            .map_err(|error| cannot_write(self.path, error.error))
    }
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::Write { path: path.to_owned(), cause }
}

/// Writes a whole file. An older one at `path` stays whole until the new one is.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let mut draft = Draft::new(path)?;
    draft.write(|file| file.write_all(bytes))?;
    draft.commit()
}

/// Fails now if a model could not be saved in `folder` later.
pub fn check_writable(folder: &Path) -> Result<(), Error> {
    Draft::new(&folder.join(MANIFEST)).map(drop)
}

/// Writes a model. Both files are whole on disk before either replaces an older one.
pub fn save(
    folder: &Path,
    format: Format,
    manifest: &impl Serialize,
    weights: &Weights,
) -> Result<(), Error> {
    let bytes = weights.to_bytes()?;
    let envelope = Envelope {
        format: format.name.to_owned(),
        version: format.version,
        checksum: crc32fast::hash(&bytes),
        manifest,
    };
    let paths = [folder.join(WEIGHTS), folder.join(MANIFEST)];
    let mut drafts = [Draft::new(&paths[0])?, Draft::new(&paths[1])?];
    drafts[0].write(|file| file.write_all(&bytes))?;
    drafts[1].write(|file| writeln!(file, "{}", serde_json::to_string_pretty(&envelope)?))?;
    drafts.iter_mut().try_for_each(Draft::sync)?;
    drafts.into_iter().try_for_each(Draft::commit)
}

/// The two files of a model, read from a folder or built into the program.
#[derive(Clone, Debug)]
pub struct Files {
    folder: std::path::PathBuf,
    manifest: Vec<u8>,
    weights: Vec<u8>,
}

impl Files {
    /// Reads the model in `folder`.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let read = |name| {
            let (path, mut bytes) = (folder.join(name), Vec::new());
            match File::open(&path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
                Ok(size) if size as u64 <= MOST_BYTES => Ok(bytes),
                Ok(_) => Err(Error::Unusable {
                    path,
                    cause: format!("past the limit of {MOST_BYTES} bytes in a model's file"),
                }),
                Err(cause) => Err(Error::Read { path, cause }),
            }
        };
        Ok(Self { folder: folder.to_owned(), manifest: read(MANIFEST)?, weights: read(WEIGHTS)? })
    }

    /// A model held in memory. `name` stands for it in errors.
    pub fn embedded(name: &str, manifest: &[u8], weights: &[u8]) -> Self {
        Self { folder: name.into(), manifest: manifest.to_vec(), weights: weights.to_vec() }
    }

    /// The error for a manifest that makes no sense.
    pub fn unusable(&self, cause: impl ToString) -> Error {
        Error::Unusable { path: self.folder.join(MANIFEST), cause: cause.to_string() }
    }

    /// The manifest and the weights, if the model is whole and of `format`.
    pub fn open<T: DeserializeOwned>(
        &self,
        format: Format,
        device: &candle_core::Device,
    ) -> Result<(T, Weights), Error> {
        let text = self.manifest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.manifest);
        let envelope: Envelope<serde_json::Value> = serde_json::from_slice(text)
            .map_err(|error| self.unusable(format!("not the manifest of a {}: {error}", format.name)))?;
        if envelope.format != format.name {
            return Err(self.unusable(format!("this is a {}, not a {}", envelope.format, format.name)));
        }
        format.check(envelope.version).map_err(|cause| self.unusable(cause))?;
        let manifest = T::deserialize(envelope.manifest).map_err(|error| self.unusable(error))?;
        let path = self.folder.join(WEIGHTS);
        let tensors = match crc32fast::hash(&self.weights) == envelope.checksum {
            true => candle_core::safetensors::load_buffer(&self.weights, device)
                .map_err(|error| error.to_string()),
            false => Err("the file is truncated or damaged, or belongs to another manifest".to_owned()),
        };
        match tensors {
            Ok(tensors) => Ok((manifest, Weights::stored(tensors, path, device))),
            Err(cause) => Err(Error::Unusable { path, cause }),
        }
    }
}
