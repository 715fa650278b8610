//! A study's stored cells, pooled over seeds and written as tables.

use std::collections::BTreeSet;

use serde_json::json;
use subgoal_engine::Width;

use super::cell::{Cell, Stored};
use super::spec::{Limit, Spec};
use crate::statistics::quantile;
use crate::{Difference, Error, Machine, Outcome, Rate, Results};

const CELL_COLUMNS: [&str; 6] = ["task", "variant", "width", "budget", "deadline", "seed"];

const DIFFICULTY_SHARES: usize = 4;

pub(super) struct Tables<'a> {
    pub spec: &'a Spec,
    cells: Vec<(Cell, Stored)>,
    groups: Vec<Group>,
}

/// The episodes of cells that differ only in their seed, in the same order in every group.
pub(super) struct Group {
    pub task: usize,
    pub variant: usize,
    pub limit: Limit,
    pub width: Width,
    pub results: Results,
}

impl Group {
    fn new(cells: &[(Cell, Stored)]) -> Self {
        let Cell { task, variant, limit, width, .. } = cells[0].0;
        let episodes = cells.iter().flat_map(|cell| &cell.1.episodes).cloned().collect();
        Self { task, variant, limit, width, results: Results { episodes } }
    }

    pub fn lead_over(&self, other: &Self) -> Difference {
        self.results.lead_over(&other.results)
    }

    /// The quantile at `share` of the first search's seconds.
    pub fn latency(&self, share: f64) -> f64 {
        quantile(self.results.episodes.iter().map(|episode| episode.latency), share)
    }

    /// The mean expansions of a search.
    pub fn expansions(&self) -> f64 {
        let searches: usize = self.results.episodes.iter().map(|episode| episode.searches).sum();
        self.results.episodes.iter().map(|episode| episode.expansions).sum::<u64>() as f64
            / searches.max(1) as f64
    }

    /// The seconds of all computing, for each control step.
    pub fn step_seconds(&self) -> f64 {
        let seconds: f64 = self.results.episodes.iter().map(|it| it.search_seconds + it.acting_seconds).sum();
        seconds / self.results.episodes.iter().map(|episode| episode.steps).sum::<usize>().max(1) as f64
    }

    /// How often in an episode the first candidate was not taken.
    pub fn overruled(&self) -> f64 {
        self.results.episodes.iter().map(|episode| episode.overruled).sum::<usize>() as f64
            / self.results.episodes.len() as f64
    }

    /// The share of the episodes with a right plan that were lost, if plans were checked.
    pub fn faithfulness_gap(&self) -> Option<Rate> {
        let right = self.results.episodes.iter().filter(|episode| episode.plan_right == Some(true));
        self.results.episodes[0].plan_right.map(|_| Rate::of(right.map(|episode| !episode.success)))
    }

    /// The name of the difficulty, and success in each of some equal shares of the episodes by it, with their mean.
    pub fn by_difficulty(&self) -> Option<(&str, Vec<(f64, Rate)>)> {
        let each = self
            .results
            .episodes
            .iter()
            .map(|episode| Some((episode.difficulty.as_ref()?.1, episode.success)));
        let mut episodes: Vec<(f64, bool)> = each.collect::<Option<_>>()?;
        episodes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let share = |part: &[(f64, bool)]| {
            (
                part.iter().map(|it| it.0).sum::<f64>() / part.len() as f64,
                Rate::of(part.iter().map(|it| it.1)),
            )
        };
        let shares = episodes.chunks(episodes.len().div_ceil(DIFFICULTY_SHARES)).map(share).collect();
        Some((&self.results.episodes[0].difficulty.as_ref()?.0, shares))
    }
}

impl<'a> Tables<'a> {
    pub fn new(spec: &'a Spec, cells: Vec<(Cell, Stored)>) -> Self {
        Self { groups: cells.chunks(spec.seeds.len()).map(Group::new).collect(), spec, cells }
    }

    /// A variant's groups by width. One with no limit has a single group, whatever the limit.
    pub fn line(&self, task: usize, variant: usize, limit: Limit) -> Vec<&Group> {
        let fits = |group: &&Group| group.limit == limit || !self.spec.variants[variant].has_limit();
        self.groups
            .iter()
            .filter(|group| (group.task, group.variant) == (task, variant))
            .filter(fits)
            .collect()
    }

    pub fn machines(&self) -> BTreeSet<&Machine> {
        self.cells.iter().map(|cell| &cell.1.machine).collect()
    }

    pub fn manifest(&self) -> Result<String, Error> {
        let manifest = json!({
            "format": "study",
            "version": 1,
            "seeds": self.spec.seeds,
            "episodes": self.spec.episodes,
            "cells": self.cells.len(),
            "machines": self.machines(),
            "spec": self.spec.text,
        });
        serde_json::to_string_pretty(&manifest).map(|text| text + "\n").map_err(Error::layout)
    }

    fn cell_fields(&self, cell: &Cell) -> [String; 6] {
        let (budget, deadline) = cell.limit.as_budget_and_time();
        [
            as_text(&self.spec.tasks[cell.task].name()),
            as_text(&self.spec.variants[cell.variant].name),
            or_blank(self.spec.variants[cell.variant].searches().then_some(cell.width)),
            or_blank(budget),
            or_blank(deadline),
            cell.seed.to_string(),
        ]
    }

    /// A row for each cell.
    pub fn cell_table(&self) -> Result<Vec<u8>, Error> {
        let row = |cell| {
            let group = Group::new(std::slice::from_ref(cell));
            let (rate, calibration) = (group.results.rate(), group.results.calibration());
            let fields = vec![
                ("episodes", rate.count.to_string()),
                ("successes", rate.hits.to_string()),
                ("success_rate", rate.share().to_string()),
                ("wilson_low", rate.interval()[0].to_string()),
                ("wilson_high", rate.interval()[1].to_string()),
                ("predicted", or_blank(calibration.map(|it| it.predicted))),
                ("calibration_error", or_blank(calibration.map(|it| it.error))),
                ("brier", or_blank(calibration.map(|it| it.brier))),
                ("expansions_per_search", group.expansions().to_string()),
                ("latency_median", group.latency(0.5).to_string()),
                ("latency_p95", group.latency(0.95).to_string()),
                ("right_plans", or_blank(group.faithfulness_gap().map(|gap| gap.count))),
                ("right_plans_lost", or_blank(group.faithfulness_gap().map(|gap| gap.hits))),
            ];
            (&cell.0, fields)
        };
        self.table(self.cells.iter().map(row))
    }

    /// A row for each episode.
    pub fn episode_table(&self) -> Result<Vec<u8>, Error> {
        let fields = |number: usize, episode: &Outcome| {
            vec![
                ("episode", number.to_string()),
                ("success", u8::from(episode.success).to_string()),
                ("ending", as_text(&episode.ending)),
                ("predicted", or_blank(episode.predicted)),
                ("subgoals", episode.subgoals.to_string()),
                ("searches", episode.searches.to_string()),
                ("expansions", episode.expansions.to_string()),
                ("search_seconds", episode.search_seconds.to_string()),
                ("latency", episode.latency.to_string()),
                ("control_steps", episode.steps.to_string()),
                ("acting_seconds", episode.acting_seconds.to_string()),
                ("overruled", episode.overruled.to_string()),
                ("plan_right", or_blank(episode.plan_right.map(u8::from))),
                ("cause", as_text(episode.cause.as_deref().unwrap_or_default())),
            ]
        };
        self.table(self.cells.iter().flat_map(|(cell, stored)| {
            stored.episodes.iter().enumerate().map(move |(number, episode)| (cell, fields(number, episode)))
        }))
    }

    fn table<'c>(
        &self,
        rows: impl Iterator<Item = (&'c Cell, Vec<(&'static str, String)>)>,
    ) -> Result<Vec<u8>, Error> {
        let mut table = csv::Writer::from_writer(Vec::new());
        for (index, (cell, fields)) in rows.enumerate() {
            let (names, fields): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
            if index == 0 {
                table.write_record(CELL_COLUMNS.into_iter().chain(names)).map_err(Error::layout)?;
            }
            table.write_record(self.cell_fields(cell).into_iter().chain(fields)).map_err(Error::layout)?;
        }
        table.into_inner().map_err(Error::layout)
    }
}

fn or_blank(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// A spreadsheet runs a field that starts like a formula, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}
