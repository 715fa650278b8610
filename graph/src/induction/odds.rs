//! Holds the probabilities that a skill states against the branches that its tries took.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::evaluate::{Outcome, Site};
use super::evidence::upper_tail;
use super::examine::{Examination, MISMATCH, part_at};
use super::tree::{Leaf, grow};
use super::tries::{Rows, Tries, count};
use crate::pddl::Effect;

/// A probability is rejected if chance gives a count so far from it less often than this.
const REJECTION: f64 = 1e-4;

fn either_tail(count: usize, tries: usize, rate: f64) -> f64 {
    upper_tail(count, tries, rate).min(upper_tail(tries - count, tries, 1.0 - rate))
}

/// A branch of a `probabilistic` that the log rejects.
pub(super) struct Rejected {
    pub site: Site,
    pub branch: usize,
    pub count: usize,
    pub of: usize,
    /// A try that took the branch which came most in excess.
    pub example: usize,
    /// Whether that branch does nothing, or ends in failures.
    pub is_excess_risk: bool,
}

impl Examination {
    /// Shares a try among the outcomes that are `consistent` with it, if `all` are known.
    pub fn count(&mut self, row: usize, consistent: &[&Outcome], all: Option<&[Outcome]>) {
        let total: f64 = consistent.iter().map(|it| it.chance).sum();
        self.score += total.ln().max(-MISMATCH);
        let Some(all) = all else { return };
        let mut shares: BTreeMap<(Site, usize), [f64; 2]> = BTreeMap::new();
        let weighted = consistent
            .iter()
            .map(|&it| (it, 0, it.chance / total))
            .chain(all.iter().map(|it| (it, 1, it.chance)));
        for (outcome, side, share) in weighted {
            outcome.branches.iter().for_each(|&branch| shares.entry(branch).or_default()[side] += share);
        }
        let seen = |site: Site| shares.range((site, 0)..(site + 1, 0)).map(|it| it.1);
        for (&(site, branch), [share, _]) in &shares {
            let totals = [0, 1].map(|side| seen(site).map(|it| it[side]).sum::<f64>());
            if *share > 0.0 && seen(site).any(|it| (it[0] / totals[0] - it[1] / totals[1]).abs() > 1e-9) {
                let taken = self
                    .odds
                    .entry(site)
                    .or_default()
                    .entry(branch)
                    .or_insert_with(|| (0.0, Rows::with_capacity(self.applicable.len())));
                taken.0 += share;
                taken.1.insert(row);
            }
        }
    }

    /// For each `probabilistic` of `effect`, the branch that the log rejects most, if it rejects any. `failed` are the tries that did.
    pub fn rejected(&self, effect: &Effect, failed: &Rows) -> Vec<Rejected> {
        let of_site = |(&site, taken): (&Site, &BTreeMap<usize, (f64, Rows)>)| {
            let Effect::Chance(branches) = part_at(effect, site) else { return None };
            let of = taken.values().map(|it| it.0).sum::<f64>().round() as usize;
            let count = |branch: usize| taken.get(&branch).map_or(0, |it| it.0.round() as usize).min(of);
            let tail = |it: usize| either_tail(count(it), of, branches[it].0);
            let written = (0..branches.len()).filter(|&it| !branches[it].1.is_empty());
            let branch = written
                .min_by(|&a, &b| tail(a).total_cmp(&tail(b)))
                .filter(|&it| tail(it) < REJECTION.ln())?;
            let excess = |it: usize| count(it) as f64 - branches[it].0 * of as f64;
            let (&most, (_, rows)) = taken.iter().max_by(|a, b| excess(*a.0).total_cmp(&excess(*b.0)))?;
            let example = rows.minimum()?;
            let is_excess_risk = failed[example] || branches[most].1.is_empty() && !self.changed_in(example);
            Some(Rejected { site, branch, count: count(branch), of, example, is_excess_risk })
        };
        self.odds.iter().filter_map(of_site).collect()
    }

    /// For each `probabilistic` of `effect` with two branches, the cases in which its first has clearly different odds, if it has such.
    pub fn dependent(&self, effect: &Effect, tries: &Tries) -> Vec<(Site, Vec<Leaf>)> {
        let columns = LazyCell::new(|| tries.plain_columns(&self.applicable));
        let of_site = |(&site, taken): (&Site, &BTreeMap<usize, (f64, Rows)>)| {
            let (yes, no) = (&taken.get(&0)?.1, &taken.get(&1)?.1);
            // A try that may have taken either, as where another part has the same effect, would make up a difference.
            if !matches!(part_at(effect, site), Effect::Chance(it) if it.len() == 2) || !yes.is_disjoint(no) {
                return None;
            }
            let (leaves, pooled) =
                (grow(&columns, yes, no, tries.noise()), count(yes) as f64 / count(&(yes | no)) as f64);
            let differs = |[yes, no]: [usize; 2]| either_tail(yes, yes + no, pooled) < REJECTION.ln();
            leaves.iter().any(|it| differs(it.counts())).then_some((site, leaves))
        };
        self.odds.iter().filter_map(of_site).collect()
    }

    fn changed_in(&self, row: usize) -> bool {
        self.stated.values().any(|it| it[1][row])
    }
}
