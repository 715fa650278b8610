//! Holds one skill against its tries.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::Accounted;
use super::evaluate::{Outcome, Site};
use super::features::{Feature, Scope};
use super::learner::Record;
use super::preconditions::{MARGIN, typing};
use super::tries::{Rows, count, less};
use super::updates::{Jitters, is_near};
use crate::ground::Tuple;
use crate::pddl::{Effect, Formula, TALLIES};
use crate::skills::Skill;

/// What a try costs the score for each fact that it has wrong: as much as an outcome of one in a thousand.
pub(super) const MISMATCH: f64 = 7.0;

pub(super) struct Examination {
    /// The types of the parameters and then the parts of the precondition, each with the tries before which it was false.
    pub conditions: Vec<(Formula, Rows)>,
    pub applicable: Rows,
    /// The applicable tries that changed nothing, and those that failed, where the skill has no such outcome.
    pub idle: Rows,
    pub failed: Rows,
    /// Those that changed other objects by no rule.
    pub stray: Rows,
    /// The applicable tries that are none of these, and did not fail. Each is taken for its nearest outcome.
    pub matched: Rows,
    /// What those outcomes set, and the branches that each took.
    pub accounted: Accounted,
    pub branches: Vec<Vec<(Site, usize)>>,
    /// For each fact or number that the skill sets, the tries that show that missing and those that show it done.
    pub stated: BTreeMap<Site, [Rows; 2]>,
    /// For each `probabilistic`, how often the tries that tell took each branch, and those that may have.
    pub odds: BTreeMap<Site, BTreeMap<usize, (f64, Rows)>>,
    /// For each try, the probability that the skill gives to any change.
    activity: Vec<f64>,
    /// The log-likelihood of the applicable tries.
    pub score: f64,
}

/// How an outcome stands to what was seen.
#[derive(Default)]
struct Fit {
    /// Each part that would have changed something, with whether that came about.
    parts: Vec<(Site, bool)>,
    unexplained: usize,
}

impl Fit {
    fn distance(&self) -> usize {
        2 * self.unexplained + self.parts.iter().filter(|it| !it.1).count()
    }
}

/// The part of `effect` at `site`.
pub(super) fn part_at(effect: &Effect, site: Site) -> &Effect {
    let mut parts = Vec::new();
    effect.visit(&mut |part| parts.push(part));
    parts[site]
}

impl Record<'_> {
    pub fn examine(&self, skill: &Skill, rows: &Rows) -> Examination {
        let tries = &self.tries;
        let conditions =
            typing(&skill.parameters).into_iter().chain(skill.precondition.conjuncts().into_iter().cloned());
        let conditions: Vec<_> = conditions
            .map(|it| (less(rows, &tries.satisfying(&it, rows)), it))
            .map(|it| (it.1, it.0))
            .collect();
        let mut found = Examination {
            applicable: conditions.iter().fold(rows.clone(), |rows, it| less(&rows, &it.1)),
            conditions,
            idle: tries.none(),
            failed: tries.none(),
            stray: tries.none(),
            matched: tries.none(),
            accounted: Accounted::nothing(tries),
            branches: vec![Vec::new(); tries.all.len()],
            stated: BTreeMap::new(),
            odds: BTreeMap::new(),
            activity: vec![0.0; tries.all.len()],
            score: 0.0,
        };
        let jitters = tries.jitters(&skill.effect, &(&found.applicable & &self.worked));
        for row in found.applicable.clone().ones() {
            let one = &tries.all[row];
            let (outcomes, are_all) =
                tries.view(one).outcomes(&skill.effect, &one.binding, one.after().unwrap_or(one.before()));
            self.judge(row, &outcomes, are_all, &jitters, &mut found);
        }
        found
    }

    fn judge(
        &self,
        row: usize,
        outcomes: &[Outcome],
        are_all: bool,
        jitters: &Jitters,
        found: &mut Examination,
    ) {
        let (one, log, fits) = (&self.tries.all[row], self.tries.log, self.fits(row, outcomes, jitters));
        let all = are_all.then_some(outcomes);
        found.activity[row] =
            outcomes.iter().zip(&fits).filter(|it| !it.1.parts.is_empty()).map(|it| it.0.chance).sum();
        if self.failed[row] {
            let fails = |outcome: &&Outcome| {
                let mut after = outcome.applied_to(one.before());
                log.derive(one.trace, &mut after, Some(one.before()));
                !log.view(one.trace, &after, &[]).holds(&one.trace.always, &[])
            };
            let fatal: Vec<_> = outcomes.iter().filter(fails).collect();
            found.failed.set(row, fatal.is_empty() && are_all);
            return found.count(row, &fatal, all);
        }
        let least = fits.iter().map(Fit::distance).min().unwrap_or(0);
        let nearest: Vec<_> = outcomes.iter().zip(&fits).filter(|it| it.1.distance() == least).collect();
        let Some(&(best, fit)) = nearest.iter().max_by(|a, b| a.0.chance.total_cmp(&b.0.chance)) else {
            return;
        };
        if self.stray[row] && least > 0 {
            return found.stray.insert(row);
        } else if !self.worked[row] && !fit.parts.is_empty() && fit.parts.iter().all(|it| !it.1) {
            found.idle.insert(row);
            return found.count(row, &[], all);
        }
        found.matched.insert(row);
        found.score -= MISMATCH * (fit.unexplained + fit.parts.iter().filter(|it| !it.1).count()) as f64;
        found.count(row, &Vec::from_iter(nearest.iter().map(|it| it.0)), all);
        for &(site, came) in &fit.parts {
            found.stated.entry(site).or_insert_with(|| [(); 2].map(|()| self.tries.none()))
                [usize::from(came)]
            .insert(row);
        }
        let is_right = |fact: &&Tuple| {
            let is_telling = best.leaves(fact) != Some(one.before().has(fact))
                || fact[1..].iter().all(|it| one.binding.contains(it));
            is_telling && one.after().map(|it| it.has(fact)) == best.leaves(fact)
        };
        found.accounted.facts[row] = best.sets.iter().map(|it| &it.0).filter(is_right).cloned().collect();
        found.accounted.numbers[row] = best.updates.iter().map(|it| it.0.clone()).collect();
        found.branches[row].clone_from(&best.branches);
    }

    fn fits(&self, row: usize, outcomes: &[Outcome], jitters: &Jitters) -> Vec<Fit> {
        let (one, log) = (&self.tries.all[row], self.tries.log);
        let (before, after) = (one.before(), one.after().unwrap_or(one.before()));
        let changes: Vec<_> = one.changes(log).collect();
        // A logger seldom keeps the tallies up to date.
        let is_logged = |term: &Tuple| {
            !TALLIES.contains(&log.parts.vocabulary.functions.name(term[0]))
                && !(before.number(term) + after.number(term)).is_nan()
        };
        let is_within_jitter = |outcome: &Outcome, term: &Tuple, measured: f64| {
            (outcome.number(term, before) - measured).abs() <= jitters.get(&term[0]).copied().unwrap_or(0.0)
        };
        let comes = |outcome: &Outcome, term: &Tuple| {
            is_near(outcome.number(term, before), before.number(term), after.number(term))
                || is_within_jitter(outcome, term, after.number(term))
        };
        let moves = |outcome: &Outcome, term: &Tuple| {
            is_logged(term) && !is_within_jitter(outcome, term, before.number(term))
        };
        let updates =
            outcomes.iter().flat_map(|outcome| outcome.updates.iter().map(move |it| (outcome, &it.0)));
        let moved: BTreeSet<&Tuple> =
            updates.filter(|it| moves(it.0, it.1) && comes(it.0, it.1)).map(|it| it.1).collect();
        let fit = |outcome: &Outcome| {
            let Outcome { sets, updates, .. } = outcome;
            let sets = sets.iter().filter(|it| outcome.leaves(&it.0) == Some(it.1));
            let sets = sets
                .filter(|it| before.has(&it.0) != it.1 || after.has(&it.0) != it.1)
                .map(|it| (it.2, after.has(&it.0) == it.1));
            let numbers =
                updates.iter().filter(|it| moves(outcome, &it.0)).map(|it| (it.3, comes(outcome, &it.0)));
            let facts = changes.iter().filter(|it| outcome.leaves(it.0).is_none()).count();
            Fit {
                parts: sets.chain(numbers).collect(),
                unexplained: facts + moved.iter().filter(|it| !moves(outcome, it)).count(),
            }
        };
        outcomes.iter().map(fit).collect()
    }

    /// The conditions that the skill lacks, each with the tries that it would have ruled out. None of those worked.
    pub fn missing_conditions(&self, found: &Examination, scope: &Scope) -> Vec<(Formula, Rows)> {
        let (tries, mut missing) = (&self.tries, Vec::new());
        let foreseen =
            found.stated.values().fold(less(&self.failed, &found.failed), |rows, it| &rows | &it[1]);
        let yes = &found.applicable & &(&self.worked | &foreseen);
        let mut no = tries.none();
        no.extend(less(&found.applicable, &yes).ones().filter(|&row| found.activity[row] > 0.0));
        if no.is_clear() || yes.is_clear() {
            return missing;
        }
        let (all, features) = (&yes | &no, tries.features(&(&yes | &no), scope));
        let price = (4.0 * features.len() as f64 + 1.0).ln();
        // Of two bounds that the tries do not tell apart, the one that they have borne out comes first.
        let ranges =
            tries.ranges(&yes, scope).into_iter().map(|formula| Feature { formula, price, is_plain: false });
        let signed = ranges
            .chain(features.into_iter().flat_map(|it| [Feature { formula: it.formula.negated(), ..it }, it]));
        let columns = tries.columns(signed.filter(|it| tries.always_has(&it.formula, &yes)).collect(), &all);
        loop {
            let worthy = columns.iter().rev().filter_map(|column| {
                let out = less(&no, &column.rows);
                let gain = tries.noise().gain([count(&yes), count(&no) - count(&out)], [0, count(&out)])
                    - column.feature.price;
                // The skill itself may say that little happens there.
                let surprise: f64 = out.ones().map(|row| -(-found.activity[row].min(1.0)).ln_1p()).sum();
                (gain > MARGIN / 2.0 && surprise > MARGIN).then_some((gain, column, out))
            });
            let Some((_, column, out)) = worthy.max_by(|a, b| a.0.total_cmp(&b.0)) else { return missing };
            no = less(&no, &out);
            missing.push((column.feature.formula.clone(), out));
        }
    }
}
