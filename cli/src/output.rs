//! Files that a command writes besides its result. It replaces only what the same kind of job wrote, unless it is forced.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use subgoal::store::{self, Draft};
use subgoal::{Place, SearchView, dot};

/// Enough of a file's start to know it by.
const HEAD_BYTES: u64 = 4096;

#[derive(Args, Clone, Copy, Default)]
pub struct Overwrite {
    /// Replace files that this kind of job did not write
    #[arg(long)]
    force: bool,
}

/// Whether the start of a file shows that it is of one kind.
pub type Kind = fn(&str) -> bool;

pub const PAGE: Kind = |head| head.contains(r#"<meta name="generator" content="subgoal">"#);
pub const PLOT: Kind = |head| head.contains(r#" class="subgoal" "#);
const DOT: Kind = |head| head.starts_with("digraph search {\n  rankdir=LR;");
const SEARCH_GRAPH: Kind = |head| head.starts_with(r#"{"scene":{"directed":true,"#);

impl Overwrite {
    /// Fails now if `out` cannot be written, is one of `inputs`, or holds something of which `is_own` does not hold.
    pub fn check<'a>(
        self,
        out: &Path,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
        is_own: impl FnOnce(File) -> io::Result<bool>,
    ) -> anyhow::Result<()> {
        if let Ok(real) = out.canonicalize() {
            if !real.is_file() {
                return Err(refusal(out, "the output must be a plain file, and not a folder or a device"));
            } else if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
                return Err(refusal(out, "the output would replace this input"));
            } else if real.metadata()?.len() > 0 && !File::open(out).and_then(is_own).unwrap_or(false) {
                self.permit(out, "this kind of job did not write it, and would replace it")?;
            }
        }
        Ok(Draft::new(out).map(drop)?)
    }

    /// The same for each of `outputs`, which must all differ.
    pub fn check_all(self, outputs: &[(&PathBuf, Kind)], inputs: &[PathBuf]) -> anyhow::Result<()> {
        for (index, &(path, kind)) in outputs.iter().enumerate() {
            if outputs[..index].iter().any(|other| other.0 == path) {
                return Err(refusal(path, "two outputs have this name"));
            }
            self.check(path, inputs, |file| {
                let mut head = Vec::new();
                file.take(HEAD_BYTES).read_to_end(&mut head)?;
                Ok(kind(&String::from_utf8_lossy(&head)))
            })?;
        }
        Ok(())
    }

    /// Fails with `cause` unless it is forced.
    pub fn permit(self, path: &Path, cause: &str) -> anyhow::Result<()> {
        if self.force {
            Ok(())
        } else {
            Err(subgoal::learn::Error::Taken { path: path.to_owned(), cause: cause.into() }.into())
        }
    }

    /// If it is forced, removes those of `files` that are there.
    pub fn clear(self, files: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
        files.into_iter().filter(|file| self.force && file.exists()).try_for_each(fs::remove_file)
    }

    /// Fails now if `folder` cannot take a trained model of the `format` named.
    pub fn check_model(self, folder: &Path, format: &str) -> anyhow::Result<()> {
        let rounds = folder.join("rounds.json");
        if rounds.exists() {
            self.permit(folder, "it holds an improvement, whose best model this would replace")?;
        }
        self.clear(
            [rounds]
                .into_iter()
                .chain(
                    store::files(folder)
                        .into_iter()
                        .filter(|_| store::format_in(folder).is_some_and(|it| it != format)),
                )
                .collect::<Vec<_>>(),
        )?;
        Ok(store::check_writable(folder, format)?)
    }
}

/// The error for a file that cannot be used as it was named.
pub fn refusal(path: &Path, cause: &str) -> anyhow::Error {
    subgoal::graph::Error::Invalid { place: Place::new(&path.display().to_string(), 0), cause: cause.into() }
        .into()
}

#[derive(Args)]
#[command(next_help_heading = "Seeing the search")]
pub struct Exports {
    /// Write a page with the plan, its reasons and the search graph; with `run`, it replays the first episode too
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Write the search graph for Graphviz; with `run`, that of the first search
    #[arg(long, value_name = "FILE.dot")]
    export_dot: Option<PathBuf>,

    /// Write the search graph as JSON; with `run`, that of the first search
    #[arg(long, value_name = "FILE.json")]
    export_json: Option<PathBuf>,

    /// The states that those files show: the plan's, then the most visited
    #[arg(long, value_name = "N", default_value_t = subgoal::defaults::PAGE_NODES)]
    export_nodes: usize,
}

impl Exports {
    pub fn paths(&self) -> Vec<(&PathBuf, Kind)> {
        let all = [(&self.report, PAGE), (&self.export_dot, DOT), (&self.export_json, SEARCH_GRAPH)];
        all.into_iter().filter_map(|(path, kind)| Some((path.as_ref()?, kind))).collect()
    }

    /// How many nodes to keep, if any file is wanted.
    pub fn nodes(&self) -> Option<usize> {
        (!self.paths().is_empty()).then_some(self.export_nodes)
    }

    pub fn write(&self, search: &SearchView, page: impl FnOnce() -> String) -> anyhow::Result<()> {
        if let Some(path) = &self.report {
            store::write(path, page().as_bytes())?;
        }
        if let Some(path) = &self.export_dot {
            store::write(path, dot(search).as_bytes())?;
        }
        if let Some(path) = &self.export_json {
            store::write(path, &serde_json::to_vec(search)?)?;
        }
        Ok(())
    }
}
