//! The log's tries as a table, with a column for each input that varies.

use std::ops::Range;

use rand::Rng;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use subgoal_learn::vectorised;

use crate::hazard::{Condition, Input, Reader, Situation, Sum, numeric_inputs};
use crate::model::Manifest;
use crate::network::Table;
use crate::train::replay::Replay;

/// Beyond about this many tries that went well and have numbers, a sample stands for the rest.
const MOST_ACHIEVED: f32 = 20_000.0;

/// A column's quantiles are read off this many of its numbers.
const SAMPLE: usize = 2048;

/// The tries that are read between two mergers of those that are alike.
const PIECE: usize = 4096;

pub(super) const BINS: usize = 32;

/// The rows that a rule is tested on at a time.
const BLOCK: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::train) enum Outcome {
    Failed,
    Idle,
    Achieved,
}

/// A subgoal of a node, and what came of it.
#[derive(Clone, Copy, Debug)]
pub(in crate::train) struct Try {
    pub node: usize,
    pub candidate: usize,
    pub outcome: Outcome,
    /// For a loss that the skills allow, the hazard that they state.
    pub stated: f32,
    pub weight: f32,
    /// A try that was made up from an earlier model is in no fold, and is never scored.
    pub fold: Option<usize>,
}

/// One or more tries that are alike in all that a rule can read.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    outcome: Outcome,
    fold: Option<usize>,
    skill: usize,
    stated: u32,
    neighbours: usize,
    /// The raised flags, each with its neighbour's place and the bits of its probability.
    flags: Vec<(Input, usize, u32)>,
    /// The bits of each numeric input, or of as many as it has neighbours.
    numbers: Vec<u32>,
}

pub(super) struct Column {
    pub input: Input,
    /// `[rows]`, or for an input that reads a neighbour `[slots, rows]`, with NaN in an empty slot.
    values: Vec<f32>,
    /// Its distinct values in a sample, in rising order.
    quantiles: Vec<f32>,
    /// For each value, which of the [`BINS`] even shares of those it lies in. A missing one is past the last.
    pub bins: Vec<u8>,
}

impl Column {
    fn new(input: Input, values: Vec<f32>) -> Option<Self> {
        let defined = || values.iter().copied().filter(|value| value.is_finite());
        let ends = [defined().fold(f32::MAX, f32::min), defined().fold(f32::MIN, f32::max)];
        let mut quantiles: Vec<f32> = defined().step_by(defined().count() / SAMPLE + 1).chain(ends).collect();
        quantiles.sort_unstable_by(f32::total_cmp);
        // What differs by rounding alone is one value.
        quantiles.dedup_by(|high, low| *high - *low <= 1e-5 * low.abs().max(high.abs()) + 1e-12);
        let mut column = (ends[0] < ends[1] && quantiles.len() > 1).then_some(Self {
            input,
            values,
            quantiles,
            bins: Vec::new(),
        })?;
        let edges: Vec<f32> = (1..BINS).map(|bin| column.quantile(bin as f32 / BINS as f32)).collect();
        let bin = |value: &f32| if value.is_nan() { BINS } else { edges.partition_point(|edge| edge < value) } as u8;
        column.bins = column.values.iter().map(bin).collect();
        Some(column)
    }

    /// The value that has this `share` of the distinct ones below it.
    pub fn quantile(&self, share: f32) -> f32 {
        let place = share.clamp(0.0, 1.0) * (self.quantiles.len() - 1) as f32;
        let below = (place as usize).min(self.quantiles.len() - 2);
        self.quantiles[below] + (place - below as f32) * (self.quantiles[below + 1] - self.quantiles[below])
    }

    fn slot(&self, slot: usize, rows: usize) -> &[f32] {
        if self.input.reads_neighbour() { &self.values[slot * rows..] } else { &self.values }
    }
}

/// The rows are in the order of their outcomes, and then of their skills.
pub(super) struct Tries {
    pub columns: Vec<Column>,
    pub outcomes: Vec<Outcome>,
    pub folds: Vec<Option<usize>>,
    pub skills: Vec<usize>,
    pub stated: Vec<f32>,
    pub weights: Vec<f32>,
    slots: usize,
    /// Each try that was kept, with its weight as it counts here, and its row.
    pub sources: Vec<(Try, usize)>,
}

impl Tries {
    pub fn new(replay: &Replay, manifest: &Manifest, mut tries: Vec<Try>, rng: &mut impl Rng) -> Self {
        let geometry = manifest.geometry.clone().unwrap_or_default();
        let arguments = manifest.domain.skills.iter().map(|skill| skill.1).max().unwrap_or(0);
        let inputs = numeric_inputs(&manifest.attributes, &geometry, arguments);
        let achieved = tries.iter().filter(|it| it.outcome == Outcome::Achieved).count();
        let kept = MOST_ACHIEVED / achieved as f32;
        if kept < 1.0 && !inputs.is_empty() {
            tries.retain(|it| it.outcome != Outcome::Achieved || rng.random::<f32>() < kept);
            tries.iter_mut().filter(|it| it.outcome == Outcome::Achieved).for_each(|it| it.weight /= kept);
        }
        tries.sort_by_key(|it| (it.outcome, replay.skill(it.node, it.candidate)));

        let reader = Reader::new(&manifest.attributes, &geometry);
        let read = |one: &Try| {
            let node = &replay.nodes[one.node];
            let task = &replay.tasks[node.task];
            let table = Table::new(task, &manifest.attributes, &geometry.relations).at(task, &node.state);
            let situation = Situation::new(&reader, task, &node.state, &table);
            let view = situation.of(node.subgoals[one.candidate]);
            let (neighbours, mut flags, mut numbers) = (view.neighbours(), Vec::new(), Vec::new());
            view.flags(|flag, chance| flags.push((flag, 0, chance.to_bits())));
            for (slot, &neighbour) in neighbours.iter().enumerate() {
                view.flags_of(neighbour, |flag, chance| flags.push((flag, slot, chance.to_bits())));
            }
            for input in &inputs {
                if input.reads_neighbour() {
                    numbers.extend(neighbours.iter().map(|&it| view.number(input, Some(it)).to_bits()));
                } else {
                    numbers.push(view.number(input, None).to_bits());
                }
            }
            let (skill, stated, neighbours) = (view.skill(), one.stated.to_bits(), neighbours.len());
            Row { outcome: one.outcome, fold: one.fold, skill, stated, neighbours, flags, numbers }
        };
        let (mut places, mut sources) = (FxHashMap::default(), Vec::new());
        for piece in tries.chunks(PIECE) {
            for (&one, row) in piece.iter().zip(piece.par_iter().map(read).collect::<Vec<_>>()) {
                let next = places.len();
                sources.push((one, *places.entry(row).or_insert(next)));
            }
        }
        let mut rows: Vec<(Row, usize)> = places.into_iter().collect();
        rows.sort_unstable_by_key(|row| row.1);
        Self::of_rows(&Vec::from_iter(rows.into_iter().map(|row| row.0)), &inputs, sources)
    }

    fn of_rows(rows: &[Row], inputs: &[Input], sources: Vec<(Try, usize)>) -> Self {
        let (count, slots) = (rows.len(), rows.iter().map(|row| row.neighbours).max().unwrap_or(0));
        let (mut columns, mut starts) = (Vec::new(), vec![0; count]);
        for &input in inputs {
            let mut values = vec![f32::NAN; if input.reads_neighbour() { slots * count } else { count }];
            for (place, (row, start)) in rows.iter().zip(&mut starts).enumerate() {
                for slot in 0..if input.reads_neighbour() { row.neighbours } else { 1 } {
                    values[slot * count + place] = f32::from_bits(row.numbers[*start]);
                    *start += 1;
                }
            }
            // One that only rises with an earlier one says nothing new.
            let column = Column::new(input, values)
                .filter(|new| columns.iter().all(|old: &Column| old.bins != new.bins));
            columns.extend(column);
        }
        let lowered = |slot| rows.iter().map(move |row| if slot < row.neighbours { 0.0 } else { f32::NAN });
        let (mut flags, mut places) = (Vec::new(), FxHashMap::default());
        for (place, row) in rows.iter().enumerate() {
            for &(flag, slot, chance) in &row.flags {
                let column = *places.entry(flag).or_insert_with(|| {
                    let values = if flag.reads_neighbour() {
                        (0..slots).flat_map(lowered).collect()
                    } else {
                        vec![0.0; count]
                    };
                    flags.push((flag, values));
                    flags.len() - 1
                });
                let value: &mut f32 = &mut flags[column].1[slot * count + place];
                *value = value.max(f32::from_bits(chance));
            }
        }
        for (flag, values) in flags.iter_mut().filter(|it| it.1.iter().any(|value| value.fract() > 0.0)) {
            match *flag {
                Input::Fact(pattern) => *flag = Input::Confidence(pattern),
                _ => values.iter_mut().for_each(|value| *value = value.round()),
            }
        }
        // What an object lacks mostly follows from its type, and then says nothing new.
        flags.sort_by_key(|it| matches!(it.0, Input::Missing(..)));
        for new in flags.into_iter().filter_map(|(flag, values)| Column::new(flag, values)) {
            if !matches!(new.input, Input::Missing(..)) || columns.iter().all(|old| old.bins != new.bins) {
                columns.push(new);
            }
        }
        let mut weights = vec![0.0; count];
        sources.iter().for_each(|(one, row)| weights[*row] += one.weight);
        Self {
            columns,
            outcomes: rows.iter().map(|row| row.outcome).collect(),
            folds: rows.iter().map(|row| row.fold).collect(),
            skills: rows.iter().map(|row| row.skill).collect(),
            stated: rows.iter().map(|row| f32::from_bits(row.stated)).collect(),
            weights,
            slots,
            sources,
        }
    }

    pub fn rows(&self) -> usize {
        self.weights.len()
    }

    pub fn size(&self) -> usize {
        self.rows().max(1) * (1 + self.slots)
    }

    pub fn rows_of(&self, outcome: Outcome) -> Range<usize> {
        self.outcomes.partition_point(|&it| it < outcome)..self.outcomes.partition_point(|&it| it <= outcome)
    }

    /// Writes how often `conditions` hold in each row. Most rules are about one skill, so most blocks of rows need no look at the
    /// neighbours.
    pub fn count(&self, conditions: &[Condition], counts: &mut [f32]) {
        let rows = self.rows();
        let (near, own): (Vec<&Condition>, Vec<_>) =
            conditions.iter().partition(|it| self.columns[it.input].input.reads_neighbour());
        vectorised(
            #[inline(always)]
            || {
                for (counts, start) in counts.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
                    let inputs = |it: &Condition, slot| {
                        it.inputs().map(|it| &self.columns[it].slot(slot, rows)[start..])
                    };
                    counts.fill(1.0);
                    for condition in &own {
                        let [first, second] = inputs(condition, 0);
                        condition.narrow(counts, first, second);
                    }
                    if near.is_empty() || !counts.iter().fold(false, |any, &count| any | (count > 0.0)) {
                        continue;
                    }
                    let mut sums = [0.0; BLOCK];
                    for slot in 0..self.slots {
                        let shares = &mut [1.0; BLOCK][..counts.len()];
                        for condition in &near {
                            let [first, second] = inputs(condition, slot);
                            condition.narrow(shares, first, second);
                        }
                        sums.iter_mut().zip(shares).for_each(|(sum, share)| *sum += *share);
                    }
                    counts.iter_mut().zip(&sums).for_each(|(count, sum)| *count *= sum);
                }
            },
        );
    }

    /// `[slots, rows]`: how far they hold of each neighbour.
    pub fn shares(&self, conditions: &[Condition]) -> Vec<f32> {
        let mut all = vec![1.0; self.slots * self.rows()];
        for (slot, shares) in all.chunks_mut(self.rows()).enumerate() {
            for condition in conditions {
                let [first, second] = condition.inputs().map(|it| self.columns[it].slot(slot, self.rows()));
                condition.narrow(shares, first, second);
            }
        }
        all
    }

    /// The hazard that each of `sum`'s rules gives each row.
    pub fn by_rule<'a>(&'a self, sum: &'a Sum) -> impl Iterator<Item = Vec<f32>> + 'a {
        sum.rules.iter().map(|rule| {
            let mut counts = vec![0.0; self.rows()];
            self.count(&rule.when, &mut counts);
            counts.into_iter().map(|count| count * rule.hazard).collect()
        })
    }

    /// The hazard that all of `sum` gives each row.
    pub fn hazards(&self, sum: &Sum) -> Vec<f32> {
        let mut all: Vec<f32> = self.skills.iter().map(|&skill| sum.rates[skill]).collect();
        self.by_rule(sum).for_each(|own| all.iter_mut().zip(own).for_each(|(all, own)| *all += own));
        all
    }
}
