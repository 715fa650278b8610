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
/// A new manifest waits under this name until its weights are in place, so that a model is whole at every moment.
const NEXT_MANIFEST: &str = "manifest.next.json";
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

/// A file being written. Dropped without [`commit`](Self::commit), it leaves nothing behind. What a kill leaves
/// goes with the next draft of the same file.
pub struct Draft<'a> {
    file: BufWriter<NamedTempFile>,
    path: &'a Path,
}

impl<'a> Draft<'a> {
    /// Starts a file that will replace `path`, making its folder if need be.
    pub fn new(path: &'a Path) -> Result<Self, Error> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let name = format!(
            ".{:08x}.draft",
            crc32fast::hash(path.file_name().unwrap_or_default().as_encoded_bytes())
        );
        // A writer holds its draft's lock, so one that can be locked was left by a kill.
        if File::open(folder.join(&name)).is_ok_and(|left| left.try_lock().is_ok()) {
            drop(fs::remove_file(folder.join(&name)));
        }
        // Created like any other file, it gets the user's usual permissions. Only a second writer needs a random name.
        let create = |name: &Path| File::create_new(name).inspect(|file| drop(file.try_lock()));
        let start =
            |random| tempfile::Builder::new().prefix(&name).rand_bytes(random).make_in(folder, create);
        let file = fs::create_dir_all(folder).and_then(|()| start(0).or_else(|_| start(6)));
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

/// Writes `value` as a JSON file, in the same way.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let value = serde_json::to_value(value).map_err(|error| cannot_write(path, error.into()))?;
    write(path, format!("{value:#}\n").as_bytes())
}

/// Reads a JSON file, if there is one.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::Read { path: path.to_owned(), cause }),
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|error| Error::Unusable { path: path.to_owned(), cause: error.to_string() }),
    }
}

/// The files that make up the model in `folder`.
pub fn files(folder: &Path) -> [std::path::PathBuf; 2] {
    [MANIFEST, WEIGHTS].map(|name| folder.join(name))
}

/// The name of the format of the model in `folder`, if any of a model's files is there. It is empty for files that are not ours.
pub fn format_in(folder: &Path) -> Option<String> {
    let format = |name| {
        Some(serde_json::from_slice::<Envelope<IgnoredFields>>(&read(&folder.join(name)).ok()?).ok()?.format)
    };
    let is_taken = files(folder).iter().any(|file| file.exists());
    format(MANIFEST).or_else(|| format(NEXT_MANIFEST)).or(is_taken.then(String::new))
}

#[derive(Deserialize)]
struct IgnoredFields {}

/// Fails now if a model of the `format` named could not be saved in `folder` later. It replaces only one of its own format.
pub fn check_writable(folder: &Path, format: &str) -> Result<(), Error> {
    if let Some(other) = format_in(folder).filter(|other| other != format) {
        let held = if other.is_empty() { "another program's files".to_owned() } else { format!("a {other}") };
        return Err(Error::Taken {
            path: folder.to_owned(),
            cause: format!("it holds {held}, which a {format} would replace"),
        });
    }
    Draft::new(&folder.join(MANIFEST)).map(drop)
}

/// Writes a model. Both files are whole on disk before either replaces an older one.
pub fn save(
    folder: &Path,
    format: Format,
    manifest: &impl Serialize,
    weights: &Weights,
) -> Result<(), Error> {
    check_writable(folder, format.name)?;
    let bytes = weights.to_bytes()?;
    let envelope = Envelope {
        format: format.name.to_owned(),
        version: format.version,
        checksum: crc32fast::hash(&bytes),
        manifest,
    };
    let paths = [folder.join(NEXT_MANIFEST), folder.join(WEIGHTS)];
    let mut drafts = [Draft::new(&paths[0])?, Draft::new(&paths[1])?];
    drafts[1].write(|file| file.write_all(&bytes))?;
    drafts[0].write(|file| writeln!(file, "{}", serde_json::to_string_pretty(&envelope)?))?;
    drafts.iter_mut().try_for_each(Draft::sync)?;
    drafts.into_iter().try_for_each(Draft::commit)?;
    fs::rename(&paths[0], folder.join(MANIFEST)).map_err(|cause| cannot_write(&paths[0], cause))?;
    crate::checkpoint::clear(folder);
    Ok(())
}

/// Reads a file of a model.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let (mut bytes, unreadable) = (Vec::new(), |cause| Error::Read { path: path.to_owned(), cause });
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MOST_BYTES {
        return Err(Error::Unusable {
            path: path.to_owned(),
            cause: format!("past the limit of {MOST_BYTES} bytes in a model's file"),
        });
    }
    file.take(MOST_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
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
        let [manifest, next, weights] =
            [MANIFEST, NEXT_MANIFEST, WEIGHTS].map(|name| read(&folder.join(name)));
        let is_current = |next: &Vec<u8>| {
            let envelope = serde_json::from_slice::<Envelope<serde_json::Value>>(next);
            envelope
                .is_ok_and(|it| weights.as_ref().is_ok_and(|weights| crc32fast::hash(weights) == it.checksum))
        };
        Ok(Self {
            folder: folder.to_owned(),
            manifest: next.ok().filter(is_current).map_or(manifest, Ok)?,
            weights: weights?,
        })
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
