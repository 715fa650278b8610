//! Tournaments over any pairwise judge.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use subgoal_engine::BoxError;

use crate::Error;

/// The least weight of a game in a Swiss tournament.
const LEAST_WEIGHT: f64 = 0.1;

/// A Swiss round pairs a candidate with one of this many below it.
const WINDOW: usize = 8;

/// The most candidates.
pub(crate) const MOST_CANDIDATES: usize = 1024;

/// Rates candidates two at a time. A closure is one.
pub trait PairJudge {
    /// For each pair of one round, the two candidates' ratings from 0 to 1, or `None` to abstain.
    fn rate(&mut self, pairs: &[[usize; 2]]) -> Result<Vec<Option<[f64; 2]>>, BoxError>;
}

impl<F: FnMut(&[[usize; 2]]) -> Result<Vec<Option<[f64; 2]>>, BoxError>> PairJudge for F {
    fn rate(&mut self, pairs: &[[usize; 2]]) -> Result<Vec<Option<[f64; 2]>>, BoxError> {
        self(pairs)
    }
}

/// Who meets whom, and how the games count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tournament {
    /// Every pair meets, all in one round. The score is the share of games won.
    RoundRobin,
    /// V1's weighted Swiss. Each candidate meets two others; later rounds pair near ties that have not met. The
    /// score is the share of games won, each weighed by its margin.
    Swiss {
        /// The most comparisons in all, for each candidate. It counts as at least 1.
        budget: usize,
    },
}

/// The result of a tournament.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Standings {
    /// For each candidate, from 0 to 1. One has none if the judge abstained from all its games.
    pub scores: Vec<Option<f64>>,
    /// The place of the winner. Equal scores go by the mean margin, and then to the first.
    pub best: usize,
    /// The pairs that the judge was given.
    pub comparisons: usize,
    /// The batches that they came in.
    pub rounds: usize,
}

#[derive(Clone, Copy, Default)]
struct Record {
    won: f64,
    weight: f64,
    margin: f64,
    games: usize,
}

struct Table {
    records: Vec<Record>,
    /// The lower place first.
    met: BTreeSet<[usize; 2]>,
    rounds: usize,
    is_weighted: bool,
}

impl Table {
    fn play(&mut self, pairs: &[[usize; 2]], judge: &mut dyn PairJudge) -> Result<(), Error> {
        let ratings =
            judge.rate(pairs).map_err(|cause| cause.downcast().map_or_else(Error::Judge, |own| *own))?;
        if ratings.len() != pairs.len()
            || !ratings.iter().flatten().flatten().all(|it| (0.0..=1.0).contains(it))
        {
            return Err(Error::Judge("it must give each pair two ratings from 0 to 1, or none".into()));
        }
        self.rounds += 1;
        for (&[one, other], ratings) in pairs.iter().zip(ratings) {
            self.met.insert([one.min(other), one.max(other)]);
            let Some([first, second]) = ratings else { continue };
            let weight = if self.is_weighted { (first - second).abs().max(LEAST_WEIGHT) } else { 1.0 };
            for (candidate, margin) in [(one, first - second), (other, second - first)] {
                let record = &mut self.records[candidate];
                record.won += weight * if margin == 0.0 { 0.5 } else { f64::from(margin > 0.0) };
                record.weight += weight;
                record.margin += margin;
                record.games += 1;
            }
        }
        Ok(())
    }

    fn score(&self, candidate: usize) -> Option<f64> {
        let record = self.records[candidate];
        (record.games > 0).then(|| record.won / record.weight)
    }

    /// The best first, and those with no score last.
    fn order(&self) -> Vec<usize> {
        let key = |candidate: usize| {
            let record = self.records[candidate];
            (self.score(candidate).unwrap_or(-1.0), record.margin / record.games.max(1) as f64)
        };
        let mut order: Vec<usize> = (0..self.records.len()).collect();
        order.sort_by(|&a, &b| key(b).0.total_cmp(&key(a).0).then(key(b).1.total_cmp(&key(a).1)));
        order
    }

    /// From the top down, each candidate meets the nearest free one below it that it has not met.
    fn swiss_pairs(&self, most: usize) -> Vec<[usize; 2]> {
        let (order, mut pairs) = (self.order(), Vec::new());
        let mut is_free = vec![true; order.len()];
        for (rank, &one) in order.iter().enumerate() {
            let suits = |&&other: &&usize| {
                is_free[one] && is_free[other] && !self.met.contains(&[one.min(other), one.max(other)])
            };
            if let Some(&other) = order[rank + 1..].iter().take(WINDOW).find(suits) {
                (is_free[one], is_free[other]) = (false, false);
                pairs.push([one, other]);
            }
        }
        pairs.truncate(most);
        pairs
    }
}

impl Tournament {
    /// Plays the tournament among `candidates`. Who meets whom first, and on which side, follows from `seed`. It
    /// fails if the judge abstains from every game.
    pub fn run(self, candidates: usize, seed: u64, judge: &mut impl PairJudge) -> Result<Standings, Error> {
        if !(2..=MOST_CANDIDATES).contains(&candidates) {
            return Err(Error::Setting(format!(
                "a tournament has from 2 to {MOST_CANDIDATES} candidates, not {candidates}"
            )));
        }
        let mut ring: Vec<usize> = (0..candidates).collect();
        ring.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
        // Meeting those further round the ring puts each candidate first about as often as second.
        let at_distance = |distance: usize| {
            let (count, ring) = (if 2 * distance == candidates { distance } else { candidates }, &ring);
            (0..count).map(move |at| [ring[at], ring[(at + distance) % candidates]])
        };
        let records = vec![Record::default(); candidates];
        let mut table =
            Table { records, met: BTreeSet::new(), rounds: 0, is_weighted: self != Self::RoundRobin };
        match self {
            Self::RoundRobin => {
                table.play(&(1..=candidates / 2).flat_map(at_distance).collect::<Vec<_>>(), judge)?
            }
            Self::Swiss { budget } => {
                let mut pairs: Vec<_> = at_distance(1).collect();
                while !pairs.is_empty() {
                    table.play(&pairs, judge)?;
                    pairs =
                        table.swiss_pairs(budget.saturating_mul(candidates).saturating_sub(table.met.len()));
                }
            }
        }
        let best = table.order()[0];
        table.score(best).ok_or_else(|| Error::Judge("it abstained from every comparison".into()))?;
        let scores = (0..candidates).map(|candidate| table.score(candidate)).collect();
        Ok(Standings { scores, best, comparisons: table.met.len(), rounds: table.rounds })
    }
}
