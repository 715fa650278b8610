//! A study's spec, as docs/studies.md describes it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use subgoal_engine::Width;
use subgoal_graph::{Error, Place};
use toml::Spanned;

use super::variant::{Method, Variant};
use crate::defaults::STUDY_BUDGET;
use crate::{Device, Split};

const MOST_BYTES: usize = 1 << 20;
const MOST_CELLS: usize = 100_000;
const MOST_EPISODES: usize = 10_000_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Spec {
    pub title: Option<String>,
    /// In each cell.
    pub episodes: NonZeroUsize,
    #[serde(default = "one_seed")]
    pub seeds: Vec<u64>,
    #[serde(default = "auto_width")]
    pub widths: Vec<Width>,
    #[serde(default)]
    budgets: Vec<u64>,
    #[serde(default)]
    deadlines: Vec<f64>,
    /// Where the networks run.
    #[serde(default)]
    pub device: Device,
    pub tasks: Vec<TaskSpec>,
    #[serde(default = "one_variant")]
    pub variants: Vec<Variant>,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    pub path: PathBuf,
    /// The offset of each line break in its file.
    #[serde(skip)]
    breaks: Vec<usize>,
}

/// Where the variants' keys stand in a spec's text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    variants: Vec<BTreeMap<Spanned<String>, IgnoredAny>>,
}

fn one_seed() -> Vec<u64> {
    vec![0]
}

fn auto_width() -> Vec<Width> {
    vec![Width::Auto]
}

fn one_variant() -> Vec<Variant> {
    vec![Variant { name: "search".to_owned(), ..Variant::default() }]
}

/// What serializes goes into a cell's key. A setting that is not given stays out, so that a release which adds
/// a setting keeps the keys of stored cells. Files go in by their contents.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TaskSpec {
    #[serde(skip_serializing)]
    name: Option<String>,
    pub world: Option<Spanned<String>>,
    pub split: Option<Split>,
    pub disturb: Option<bool>,
    pub faithfulness: Option<bool>,
    pub false_alarms: Option<f64>,
    #[serde(skip_serializing)]
    pub policy: Option<PathBuf>,
    #[serde(default, skip_serializing)]
    pub files: Vec<PathBuf>,
    pub problem: Option<String>,
    pub horizon: Option<u32>,
    /// These three take the place of the study's own.
    #[serde(skip_serializing)]
    widths: Option<Vec<Width>>,
    #[serde(skip_serializing)]
    budgets: Option<Vec<u64>>,
    #[serde(skip_serializing)]
    deadlines: Option<Vec<f64>>,
    pub max_steps: Option<u32>,
    #[serde(skip_serializing)]
    pub model: Option<PathBuf>,
}

/// What ends one search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Limit {
    Budget(u64),
    /// In seconds.
    Deadline(f64),
}

impl Limit {
    pub fn as_budget_and_time(self) -> (Option<u64>, Option<f64>) {
        match self {
            Self::Budget(budget) => (Some(budget), None),
            Self::Deadline(seconds) => (None, Some(seconds)),
        }
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Budget(1) => write!(out, "1 expansion"),
            Self::Budget(budget) => write!(out, "{budget} expansions"),
            Self::Deadline(seconds) => write!(out, "{} ms", (seconds * 1e9).round() / 1e6),
        }
    }
}

impl TaskSpec {
    pub fn name(&self) -> String {
        let stem = |path: &PathBuf| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        self.name.clone().unwrap_or_else(|| match &self.world {
            Some(world) => {
                let disturbed = if self.disturb == Some(true) { ", disturbed" } else { "" };
                format!("{}, {}{disturbed}", world.get_ref(), self.split.unwrap_or(Split::Seen))
            }
            None => self.files.iter().map(stem).chain(self.problem.clone()).collect::<Vec<_>>().join(", "),
        })
    }

    fn check(&self, variants: &[Variant]) -> Result<(), String> {
        let first = |keys: &[(&'static str, bool)]| keys.iter().find(|key| key.1).map(|key| key.0);
        let for_files = [
            ("problem", self.problem.is_some()),
            ("horizon", self.horizon.is_some()),
            ("max_steps", self.max_steps.is_some()),
        ];
        let for_worlds = [
            ("split", self.split.is_some()),
            ("disturb", self.disturb.is_some()),
            ("policy", self.policy.is_some()),
            ("faithfulness", self.faithfulness.is_some()),
            ("false_alarms", self.false_alarms.is_some()),
        ];
        if self.world.is_some() != self.files.is_empty() {
            return Err("give each task either `world` or `files`".to_owned());
        }
        if let Some(key) = first(if self.world.is_some() { &for_files } else { &for_worlds }) {
            let kind = if self.world.is_some() { "`files`" } else { "a `world`" };
            return Err(format!("the task `{}` sets `{key}`, which goes only with {kind}", self.name()));
        }
        if let Some(rate) = self.false_alarms.filter(|rate| !(0.0..1.0).contains(rate)) {
            return Err(format!(
                "the task `{}` has `false_alarms` {rate}, expected 0 to below 1",
                self.name()
            ));
        }
        for variant in variants {
            if let Some(key) = variant.first_world_key().filter(|_| self.world.is_none()) {
                let (variant, task) = (&variant.name, self.name());
                return Err(format!(
                    "the variant `{variant}` sets `{key}`, but the task `{task}` is no world"
                ));
            }
            if variant.method() == Method::MeanBackups && self.horizon.is_some() {
                return Err(format!(
                    "the variant `{}` has mean backups, which take no `horizon`",
                    variant.name
                ));
            }
            if variant.values.is_some() && variant.model.as_ref().or(self.model.as_ref()).is_some() {
                return Err(format!("the variant `{}` has both `values` and a `model`", variant.name));
            }
        }
        Ok(())
    }
}

/// Fails if the list under `key` is empty or has an entry twice.
pub(super) fn distinct(key: &str, entries: impl Iterator<Item = impl ToString>) -> Result<(), String> {
    let mut seen = std::collections::HashSet::new();
    for entry in entries.map(|entry| entry.to_string()) {
        if !seen.insert(entry.clone()) {
            return Err(format!("`{key}` has `{entry}` twice"));
        }
    }
    if seen.is_empty() { Err(format!("`{key}` is empty")) } else { Ok(()) }
}

impl Spec {
    /// Reads and checks a spec. Its paths come back joined to its folder.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let place = |line| Place::new(&path.display().to_string(), line);
        let mut text = String::new();
        let read =
            File::open(path).and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_string(&mut text));
        if read.map_err(|cause| Error::Io { path: path.to_owned(), cause })? > MOST_BYTES {
            return Err(Error::TooLarge { place: place(0), what: "bytes in a spec", limit: MOST_BYTES });
        }
        let mut spec: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map_or(0, |before| 1 + before.matches('\n').count() as u32);
            Error::Invalid { place: place(line), cause: error.message().to_owned() }
        })?;
        spec.path = path.to_owned();
        spec.breaks = text.match_indices('\n').map(|(at, _)| at).collect();
        spec.check_acting(&text)?;
        let spread: Result<Vec<_>, _> = spec.variants.iter().map(Variant::spread).collect();
        spec.variants = spread.map_err(|cause| Error::Invalid { place: place(0), cause })?.concat();
        let mut cells: usize = 0;
        for (task, variant) in
            spec.tasks.iter().flat_map(|task| spec.variants.iter().map(move |it| (task, it)))
        {
            let settings = spec.widths_of(task, variant).len() * spec.limits_of(task, variant).len();
            cells = cells.saturating_add(settings.saturating_mul(spec.seeds.len()).max(1));
            if cells > MOST_CELLS {
                break;
            }
        }
        let sizes = [
            (cells, "cells in a study", MOST_CELLS),
            (cells.saturating_mul(spec.episodes.get()), "episodes in a study", MOST_EPISODES),
        ];
        if let Some((_, what, limit)) = sizes.into_iter().find(|(size, _, limit)| size > limit) {
            return Err(Error::TooLarge { place: place(0), what, limit });
        }
        spec.check().map_err(|cause| Error::Invalid { place: place(0), cause })?;

        let folder = path.parent().unwrap_or(Path::new(""));
        let of_tasks = spec
            .tasks
            .iter_mut()
            .flat_map(|task| task.files.iter_mut().chain(&mut task.model).chain(&mut task.policy));
        let of_variants = spec
            .variants
            .iter_mut()
            .flat_map(|it| [&mut it.model, &mut it.policy, &mut it.verifier, &mut it.corrector]);
        for path in of_tasks.chain(of_variants.flatten()) {
            *path = folder.join(&*path);
        }
        for lm in spec
            .variants
            .iter_mut()
            .flat_map(|variant| &mut variant.lm)
            .filter(|lm| folder.join(&**lm).is_dir())
        {
            *lm = folder.join(&*lm).display().to_string();
        }
        Ok(Self { text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), ..spec })
    }

    /// The line of its file that has the byte at `offset`.
    pub fn place_of(&self, offset: usize) -> Place {
        Place::new(
            &self.path.display().to_string(),
            1 + self.breaks.partition_point(|&at| at < offset) as u32,
        )
    }

    /// Names the line of the first key that a variant cannot read as an option of the loop.
    fn check_acting(&self, text: &str) -> Result<(), Error> {
        let keys: Keys = toml::from_str(text).unwrap_or_default();
        for (variant, keys) in self.variants.iter().zip(&keys.variants) {
            for key in keys.keys() {
                let checked = variant.check_option(key.get_ref());
                checked.map_err(|cause| Error::Invalid { place: self.place_of(key.span().start), cause })?;
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        let mut deadlines =
            self.deadlines.iter().chain(self.tasks.iter().flat_map(|task| task.deadlines.iter().flatten()));
        if let Some(seconds) = deadlines.find(|&&time| Duration::try_from_secs_f64(time).is_err()) {
            return Err(format!("`deadlines` has {seconds}; expected seconds, 0 or more"));
        }
        distinct("seeds", self.seeds.iter())?;
        distinct("widths", self.widths.iter())?;
        for task in &self.tasks {
            task.widths.iter().try_for_each(|widths| distinct("widths", widths.iter()))?;
            distinct("budgets` or `deadlines", self.limits(task).iter())?;
        }
        distinct("variants", self.variants.iter().map(|variant| &variant.name))?;
        self.variants.iter().try_for_each(Variant::check)?;
        for task in &self.tasks {
            let playing: Vec<Variant> = self.variants.iter().filter(|it| it.plays(task)).cloned().collect();
            if playing.is_empty() {
                return Err(format!("no variant plays `{}`; see their `worlds`", task.name()));
            }
            task.check(&playing)?;
        }
        distinct("tasks", self.tasks.iter().map(TaskSpec::name))?;
        match self.variants.iter().find(|variant| !self.tasks.iter().any(|task| variant.plays(task))) {
            Some(idle) => Err(format!("no task is among the `worlds` of the variant `{}`", idle.name)),
            None => Ok(()),
        }
    }

    /// The task's own limits, or else the study's.
    pub fn limits(&self, task: &TaskSpec) -> Vec<Limit> {
        let budgets = task.budgets.as_ref().unwrap_or(&self.budgets).iter().copied().map(Limit::Budget);
        let deadlines =
            task.deadlines.as_ref().unwrap_or(&self.deadlines).iter().copied().map(Limit::Deadline);
        let limits: Vec<Limit> = budgets.chain(deadlines).collect();
        if limits.is_empty() { vec![Limit::Budget(STUDY_BUDGET)] } else { limits }
    }

    /// There are none where the variant does not play the task.
    pub fn limits_of(&self, task: &TaskSpec, variant: &Variant) -> Vec<Limit> {
        match (variant.plays(task), variant.has_limit()) {
            (false, _) => Vec::new(),
            (true, false) => vec![Limit::Budget(1)],
            (true, true) => self.limits(task),
        }
    }

    /// Narrowest first, and `auto` last.
    pub fn widths_of(&self, task: &TaskSpec, variant: &Variant) -> Vec<Width> {
        let given = variant.widths.as_ref().or(task.widths.as_ref()).unwrap_or(&self.widths);
        let mut widths = if variant.searches() { given.clone() } else { vec![Width::Fixed(1)] };
        widths.sort_by_key(|width| width.most());
        widths
    }
}
