//! A log that is written as its episodes end, so that a kill loses only those under way.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use subgoal::learn::Error;
use subgoal::{End, Episode};

use crate::console;
use crate::output::Overwrite;

/// What is read of a line of an older log.
#[derive(Deserialize)]
struct Line {
    by: String,
    end: End,
}

/// The lines of `file`, each with its length. It is none if any but a cut-off last one was not written by `command`.
fn lines(file: File, command: &str) -> io::Result<Option<Vec<(Line, u64)>>> {
    let (mut reader, mut bytes, mut lines) = (BufReader::new(file), Vec::new(), Vec::new());
    while reader.read_until(b'\n', &mut bytes)? > 0 {
        match serde_json::from_slice::<Line>(&bytes) {
            Ok(line) if line.by.split(' ').next() == Some(command) => {
                lines.extend(bytes.ends_with(b"\n").then_some((line, bytes.len() as u64)))
            }
            Err(error)
                if error.is_eof()
                    && !bytes.ends_with(b"\n")
                    && (!lines.is_empty() || bytes.starts_with(br#"{"version":"#)) => {}
            _ => return Ok(None),
        }
        bytes.clear();
    }
    Ok(Some(lines))
}

pub struct LogFile {
    out: PathBuf,
    /// Where it is written: `out`, or a file beside that while `out` has another job's log.
    path: PathBuf,
    file: File,
    by: String,
    /// Of the episodes that it holds.
    ends: Vec<End>,
}

impl LogFile {
    /// Opens the log of `command` for `out`. It keeps up to `most` episodes that the same `job` has stored, if it has a name.
    pub fn open(
        out: &Path,
        inputs: &[PathBuf],
        command: &str,
        job: Option<(u32, usize)>,
        overwrite: Overwrite,
    ) -> anyhow::Result<Self> {
        let by = job.map_or(command.to_owned(), |(job, _)| format!("{command} {job:08x}"));
        let open = |path: &Path| {
            let mut stored = None;
            overwrite.check(path, inputs, |file| {
                lines(file, command).map(|lines| stored.insert(lines).is_some())
            })?;
            let own = stored.flatten().filter(|lines| job.is_some() && lines.iter().all(|it| it.0.by == by));
            anyhow::Ok(own.or(fs::metadata(path).map_or(true, |it| it.len() == 0).then(Vec::new)))
        };
        let (path, mut kept) = match open(out)? {
            Some(kept) => (out.to_owned(), kept),
            None => {
                let path = out.with_extension("partial.jsonl");
                let kept = open(&path)?.unwrap_or_default();
                (path, kept)
            }
        };
        kept.truncate(job.map_or(0, |job| job.1));
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let file = file.and_then(|file| file.set_len(kept.iter().map(|it| it.1).sum()).map(|()| file));
        let file = file.map_err(|cause| Error::Write { path: path.clone(), cause })?;
        Ok(Self { out: out.to_owned(), path, file, by, ends: kept.iter().map(|it| it.0.end).collect() })
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn add(&mut self, episode: &Episode) -> Result<(), Error> {
        let mut line = Vec::new();
        let written = episode.write_line(&mut line, Some(&self.by)).and_then(|()| self.file.write_all(&line));
        written.map_err(|cause| Error::Write { path: self.path.clone(), cause })?;
        self.ends.push(episode.end);
        Ok(())
    }

    /// Puts `episodes` in place of all that it holds.
    pub fn rewrite(&mut self, episodes: &[Episode]) -> Result<(), Error> {
        let mut draft = subgoal::store::Draft::new(&self.path)?;
        episodes
            .iter()
            .try_for_each(|episode| draft.write(|file| episode.write_line(file, Some(&self.by))))?;
        draft.commit()
    }

    /// Says what is in it. Only a log with all that was `wanted` replaces an older one.
    pub fn finish(self, wanted: usize) -> anyhow::Result<()> {
        let path = if self.count() < wanted { &self.path } else { &self.out };
        self.file
            .sync_all()
            .and_then(|()| fs::rename(&self.path, path))
            .map_err(|cause| Error::Write { path: path.clone(), cause })?;
        let count = |end| self.ends.iter().filter(|&&own| own == end).count();
        Ok(console::print(format_args!(
            "Wrote {} episodes to {}: {} reached the goal, {} failed, {} were cut off.",
            self.count(),
            path.display(),
            count(End::Goal),
            count(End::Failure) + count(End::DeadEnd),
            count(End::Cutoff),
        ))?)
    }
}

/// An error before the first episode leaves no empty log.
impl Drop for LogFile {
    fn drop(&mut self) {
        if self.ends.is_empty() {
            drop(fs::remove_file(&self.path));
        }
    }
}

/// The episodes of all these logs.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Episode>> {
    let mut episodes = Vec::new();
    for path in paths {
        let log = subgoal::read_episodes(path)?;
        console::warn(
            log.cut_off.map(|place| format!("{place}: the last line is cut off, and was left out")),
        );
        episodes.extend(log.episodes);
    }
    Ok(episodes)
}
