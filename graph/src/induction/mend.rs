//! Mends a written skill, one kind of fault after another, and leaves the rest of it as it is.

use std::collections::BTreeSet;

use super::changes::Change;
use super::effects::{arrange, either};
use super::evaluate::Site;
use super::evidence::rounded;
use super::examine::{Examination, part_at};
use super::features::{self, Column};
use super::learner::{Learner, Record};
use super::tree::{Leaf, grow};
use super::tries::{Rows, Tries, count, less};
use crate::expression::Relation;
use crate::pddl::{Effect, Formula};
use crate::skills::Skill;

/// The most times that one kind of mend is repeated.
const ROUNDS: usize = 8;

/// The most steps that fit one `probabilistic`.
const FITTING_STEPS: usize = 40;

/// A learned effect replaces a mended one if its log-likelihood is higher by this much for each of its parts.
const PRICE_OF_A_PART: f64 = 2.0;

pub(super) struct Mender<'a> {
    learner: &'a Learner<'a>,
    record: &'a Record<'a>,
    skill: Skill,
    mends: Vec<String>,
    found: Examination,
}

impl<'a> Mender<'a> {
    /// The mended skill, and in words what was changed.
    pub fn mend(learner: &'a Learner<'a>, shape: usize, skill: &Skill) -> (Skill, Vec<String>) {
        let record = &learner.records[shape];
        let found = record.examine(skill, &record.tries.rows(|_| true));
        let mut mender = Self { learner, record, skill: skill.clone(), mends: Vec::new(), found };
        mender.drop_false_conditions();
        mender.add_missing_conditions();
        let (tries, applicable, of_conditions) =
            (&record.tries, mender.found.applicable.clone(), mender.mends.len());
        let columns = tries.columns(tries.features(&applicable, &learner.scope), &applicable);
        mender.drop_missing_changes();
        (0..ROUNDS).take_while(|_| mender.add_changes(&columns)).count();
        mender.add_idling(&columns);
        mender.add_failures(&columns);
        (0..ROUNDS).take_while(|_| mender.split_odds()).count();
        (0..ROUNDS).take_while(|_| mender.refit_odds()).count();

        let learned = Skill { effect: learner.effect(shape, &applicable, false).0, ..mender.skill.clone() };
        let lead = record.examine(&learned, &applicable).score - mender.found.score;
        if lead > super::preconditions::MARGIN + PRICE_OF_A_PART * learned.effect.size() as f64 {
            mender.mends.truncate(of_conditions);
            mender.skill = learned;
            mender.note(format!(
                "learned its effect anew from {} tries, which no smaller change explains",
                count(&applicable)
            ));
        }
        (mender.skill, mender.mends)
    }

    fn note(&mut self, mend: String) {
        self.mends.push(mend);
        self.found = self.record.examine(&self.skill, &self.record.tries.rows(|_| true));
    }

    fn text_at(&self, site: Site, effect: &Effect) -> String {
        self.learner.log.writer(Some(&self.skill)).at(&self.skill.effect, site).effect(effect)
    }

    fn drop_false_conditions(&mut self) {
        let record @ Record { tries, worked, .. } = self.record;
        let is_false = |found: &Examination| {
            let times = found.conditions.iter().map(|it| it.1.intersection_count(worked)).enumerate();
            let mut real = times.filter(|it| !tries.noise().explains(it.1, count(worked)));
            real.find(|it| !record.is_prudent(&found.conditions[it.0].1, &found.applicable))
        };
        while let Some((place, times)) = is_false(&self.found) {
            let mend = if let Some(own) = self.skill.parameters.get(place) {
                let seen = tries.types(&(worked & &self.found.conditions[place].1)).remove(place);
                self.skill.parameters[place] = tries.log.variable(own.iter().copied().chain(seen));
                format!(
                    "widened the type of {}, which {times} tries that worked did not keep to",
                    self.skill.variables[place]
                )
            } else {
                let mut tests: Vec<_> = self.skill.precondition.conjuncts().into_iter().cloned().collect();
                let (old, writer) =
                    (tests.remove(place - self.skill.parameters.len()), tries.log.writer(Some(&self.skill)));
                let (text, new) = (writer.formula(&old), loosened(tries, &old, worked));
                let mend = match &new {
                    Some(new) => format!(
                        "loosened {text} to {}, as it was false in {times} tries that worked",
                        writer.formula(new)
                    ),
                    None => {
                        format!("dropped the condition {text}, which was false in {times} tries that worked")
                    }
                };
                self.skill.precondition = Formula::all(tests.into_iter().chain(new).collect());
                mend
            };
            self.note(mend);
        }
    }

    fn add_missing_conditions(&mut self) {
        for (condition, rows) in self.record.missing_conditions(&self.found, &self.learner.scope) {
            let text = self.learner.log.writer(Some(&self.skill)).formula(&condition);
            self.skill.precondition = Formula::all(
                self.skill.precondition.conjuncts().into_iter().cloned().chain([condition]).collect(),
            );
            self.note(format!(
                "added the condition {text}, without which none of {} tries worked",
                count(&rows)
            ));
        }
    }

    /// A change that only sometimes comes is then learned again, with its condition or its probability.
    fn drop_missing_changes(&mut self) {
        let noise = self.record.tries.noise();
        let missing = |found: &Examination| {
            let mut counts = found.stated.iter().map(|(&site, rows)| (site, count(&rows[0])));
            counts.find(|it| !noise.explains(it.1, count(&found.matched)))
        };
        while let Some((site, times)) = missing(&self.found) {
            let text = self.text_at(site, part_at(&self.skill.effect, site));
            replace(&mut self.skill, site, Effect::NOTHING);
            self.note(format!("dropped the effect {text}, which {times} tries that worked lacked"));
        }
    }

    /// The branch of a `probabilistic` with the fewest tries that has all those which show `change`, and those tries. With no
    /// branch it is the whole effect.
    fn home(&self, change: &Change) -> (Option<(Site, usize)>, Rows) {
        let (found, tries, mut quantified, mut site) = (&self.found, &self.record.tries, BTreeSet::new(), 0);
        self.skill.effect.visit(&mut |part| {
            quantified.extend((site..site + part.size()).filter(|_| matches!(part, Effect::Forall(..))));
            site += 1;
        });
        let taken: BTreeSet<_> = change
            .yes
            .ones()
            .flat_map(|row| &found.branches[row])
            .filter(|it| !quantified.contains(&it.0))
            .collect();
        let homes = taken.into_iter().filter_map(|branch| {
            let mut rows = tries.none();
            rows.extend(found.matched.ones().filter(|&row| found.branches[row].contains(branch)));
            let [within, beyond] = [&rows, &less(&found.matched, &rows)]
                .map(|rows| [&change.yes, &change.no].map(|it| it.intersection_count(rows)));
            let fits = tries.noise().explains(beyond[0], count(&found.matched))
                && tries.noise().gain(within, beyond) > 0.0;
            fits.then_some((Some(*branch), rows))
        });
        homes.min_by_key(|it| count(&it.1)).unwrap_or((None, found.matched.clone()))
    }

    fn add_changes(&mut self, columns: &[Column]) -> bool {
        let tries = &self.record.tries;
        let mut changes =
            tries.changes(&self.found.matched, self.found.accounted.clone(), &self.learner.scope).all;
        let Some((branch, rows)) = changes.first().map(|it| self.home(it)) else { return false };
        changes.retain(|it| self.home(it).0 == branch);
        let added = arrange(&changes, &rows, columns, tries.noise());
        if added.is_empty() {
            return false;
        }
        let site = branch.map_or(0, |(site, place)| match part_at(&self.skill.effect, site) {
            Effect::Chance(branches) => {
                site + 1 + branches[..place].iter().map(|it| it.1.size()).sum::<usize>()
            }
            _ => site,
        });
        let mend = format!(
            "added the effect {}, which {} tries showed",
            self.text_at(site, &added),
            count(&tries.worked(&changes))
        );
        let both = Effect::All(vec![part_at(&self.skill.effect, site).clone(), added]);
        replace(&mut self.skill, site, both);
        self.note(mend);
        true
    }

    fn add_idling(&mut self, columns: &[Column]) {
        let (noise, idle) = (self.record.tries.noise(), &self.found.idle);
        if noise.explains(count(idle), count(&self.found.applicable)) {
            return;
        }
        let cases = grow(columns, &(&self.found.matched & &self.record.worked), idle, noise).into_iter().map(
            |leaf| {
                let effect = self.skill.effect.clone();
                let [yes, no] = leaf.counts();
                let effect = match noise.rate(yes, no) {
                    0.0 => Effect::NOTHING,
                    1.0 => effect,
                    chance => Effect::maybe(chance, effect),
                };
                Effect::when(leaf.tests, effect)
            },
        );
        let mend = format!(
            "let it change nothing, as {} of {} tries did",
            count(idle),
            count(&self.found.applicable)
        );
        self.skill.effect = Effect::All(cases.collect());
        self.note(mend);
    }

    fn add_failures(&mut self, columns: &[Column]) {
        let failed = self.found.failed.clone();
        if !failed.is_clear() {
            let (risk, _) = self.learner.failure.risk(
                [&failed, &less(&self.found.applicable, &self.record.failed)],
                columns,
                false,
            );
            let mend =
                format!("added the risk {}, as {} tries failed", self.text_at(0, &risk), count(&failed));
            self.skill.effect = Effect::All(vec![self.skill.effect.clone(), risk]);
            self.note(mend);
        }
    }

    fn split_odds(&mut self) -> bool {
        let tries = &self.record.tries;
        let Some((site, cases)) = self.found.dependent(&self.skill.effect, tries).pop() else { return false };
        let old @ Effect::Chance(branches) = part_at(&self.skill.effect, site) else { return false };
        let case = |leaf: Leaf| {
            let [yes, no] = leaf.counts();
            Effect::when(
                leaf.tests,
                either(tries.noise().rate(yes, no), branches[0].1.clone(), branches[1].1.clone()),
            )
        };
        let new = Effect::All(cases.into_iter().map(case).collect());
        let mend = format!("changed {} to {}", self.text_at(site, old), self.text_at(site, &new));
        replace(&mut self.skill, site, new);
        self.note(mend);
        true
    }

    /// Fits the one rejected `probabilistic` that gains most by it. Where two can cause the same change, that is often enough.
    fn refit_odds(&mut self) -> bool {
        let rejected = self.found.rejected(&self.skill.effect, &self.record.failed);
        let refits = rejected.iter().map(|it| (it, self.refitted(it.site)));
        let Some((rejected, (_, new))) = refits.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { return false };
        let (site, Effect::Chance(old)) = (rejected.site, part_at(&self.skill.effect, rejected.site)) else {
            return false;
        };
        let changed = old.iter().zip(&new).filter(|it| !it.0.1.is_empty());
        let changed = changed.map(|((from, effect), to)| {
            format!("{} from {} to {}", self.text_at(site, effect), *from as f32, to.0 as f32)
        });
        let mend = format!(
            "changed the probability of {}, by {} tries",
            Vec::from_iter(changed).join(", and of "),
            rejected.of
        );
        replace(&mut self.skill, site, Effect::Chance(new));
        self.note(mend);
        true
    }

    /// The branches at `site` with their likeliest probabilities, by expectation-maximisation, after the score that those give.
    fn refitted(&self, site: Site) -> (f64, Vec<(f64, Effect)>) {
        let (mut skill, mut score) = (self.skill.clone(), f64::MIN);
        let Effect::Chance(mut branches) = part_at(&skill.effect, site).clone() else {
            return (score, Vec::new());
        };
        for _ in 0..FITTING_STEPS {
            let found = self.record.examine(&skill, &self.found.applicable);
            let Some(taken) = found.odds.get(&site).filter(|_| found.score > score + 0.01) else { break };
            let (total, prior) = (taken.values().map(|it| it.0).sum::<f64>(), 1.0 / branches.len() as f64);
            for (place, branch) in branches.iter_mut().enumerate() {
                branch.0 = (taken.get(&place).map_or(0.0, |it| it.0) + prior) / (total + 1.0);
            }
            replace(&mut skill, site, Effect::Chance(branches.clone()));
            score = found.score;
        }
        branches.iter_mut().for_each(|it| it.0 = rounded(it.0));
        let excess = branches.iter().map(|it| it.0).sum::<f64>() - 1.0;
        branches.iter_mut().max_by(|a, b| a.0.total_cmp(&b.0)).into_iter().for_each(|it| it.0 -= excess);
        (score, branches)
    }
}

/// A bound by a constant, moved as far as the tries that `worked` went.
fn loosened(tries: &Tries, bound: &Formula, worked: &Rows) -> Option<Formula> {
    let Formula::Comparison { comparison, .. } = bound else { return None };
    let (values, helpful) = (tries.values(&comparison.left, worked), comparison.relation.helped_by());
    let (relation, end) =
        if helpful.rises { (Relation::AtLeast, values.first()?) } else { (Relation::AtMost, values.last()?) };
    let is_bound = comparison.right.as_constant().is_some()
        && helpful.rises != helpful.falls
        && values.iter().all(|it| it.is_finite());
    is_bound.then(|| features::bound(comparison.left.clone(), relation, *end))
}

fn replace(skill: &mut Skill, site: Site, effect: Effect) {
    let (mut sites, mut effect) = (0.., Some(effect));
    skill.effect.edit(&mut |_| if sites.next() == Some(site) { effect.take() } else { None });
}
