//! A log of episodes: JSON Lines, as docs/formats.md describes.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use subgoal_graph::{Episode, Error as InputError, Place};
use subgoal_learn::store::{Draft, Format};

use crate::Error;

const FORMAT: Format = Format::new("episode log", 3);

/// The longest line that is read.
const MOST_LINE_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(expecting = "an episode: an object with `version`, `scene`, `steps` and `end`")]
struct Versioned {
    version: u32,
}

/// The contents of a log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Log {
    /// Its episodes.
    pub episodes: Vec<Episode>,
    /// Its last line, if that was cut off in mid-episode and so left out.
    pub cut_off: Option<Place>,
}

/// Reads a log. Blank lines are skipped.
pub fn read_episodes(path: &Path) -> Result<Log, Error> {
    let unreadable = |cause| InputError::Io { path: path.to_owned(), cause };
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let (mut log, mut bytes) = (Log { episodes: Vec::new(), cut_off: None }, Vec::new());
    for number in 1.. {
        bytes.clear();
        if reader
            .by_ref()
            .take(MOST_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut bytes)
            .map_err(unreadable)?
            == 0
        {
            break;
        }
        let place = Place::new(&path.display().to_string(), number);
        if bytes.len() > MOST_LINE_BYTES {
            return Err(InputError::TooLarge {
                place,
                what: "bytes in a line of a log",
                limit: MOST_LINE_BYTES,
            }
            .into());
        }
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if line.is_empty() {
            continue;
        }
        if let Some(place) = log.cut_off.take() {
            return Err(InputError::Invalid {
                place,
                cause: "the line ends in mid-episode; write each episode on one line".into(),
            }
            .into());
        }
        match serde_json::from_slice::<Versioned>(line) {
            Err(error) if error.is_eof() => log.cut_off = Some(place),
            Err(error) => return Err(InputError::from_json(&error, &place).into()),
            Ok(Versioned { version }) => {
                FORMAT.check(version).map_err(|cause| InputError::Invalid { place: place.clone(), cause })?;
                log.episodes.push(Episode::from_json(line, place)?);
            }
        }
    }
    Ok(log)
}

/// Writes a log. An older file at `path` stays whole until the new one is.
pub fn write_episodes(path: &Path, episodes: &[Episode]) -> Result<(), Error> {
    let mut draft = Draft::new(path)?;
    episodes.iter().try_for_each(|episode| draft.write(|file| episode.write_line(file, None)))?;
    Ok(draft.commit()?)
}
