//! Files that a command writes besides its result.

use std::path::{Path, PathBuf};

use clap::Args;
use subgoal::store::{self, Draft};
use subgoal::{Place, SearchView, dot};

/// Fails now if `out` cannot be written, or would replace one of `inputs`.
pub fn check<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let cause = match out.canonicalize() {
        Ok(out) if out.is_dir() => "the output must be a file, not a folder",
        Ok(out) if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == out)) => {
            "the output would replace this input"
        }
        _ => return Ok(Draft::new(out).map(drop)?),
    };
    Err(refusal(out, cause))
}

/// The same for each of `outputs`, which must all differ.
pub fn check_all(outputs: &[&PathBuf], inputs: &[PathBuf]) -> anyhow::Result<()> {
    for (index, path) in outputs.iter().enumerate() {
        if outputs[..index].contains(path) {
            return Err(refusal(path, "two outputs have this name"));
        }
        check(path, inputs)?;
    }
    Ok(())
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
    pub fn paths(&self) -> Vec<&PathBuf> {
        [&self.report, &self.export_dot, &self.export_json].into_iter().flatten().collect()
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
