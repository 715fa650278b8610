//! The conditions that a log has hardly tested, and skills that go without one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::examine::Examination;
use super::findings::Untested;
use super::learner::{Learner, Record};
use super::tries::{Rows, count, less};
use crate::Skills;
use crate::pddl::{Effect, Formula, Writer};
use crate::skills::Skill;

/// A condition is tested once it alone was false in this many tries.
const ENOUGH: usize = 3;

/// No condition of a skill is explored if more than this share of its tries without one have failed.
const FATAL: f64 = 0.1;

impl Examination {
    /// The parts of the precondition that were hardly ever the only false one, each with the tries before which it was false.
    pub fn untested<'a>(&'a self, skill: &Skill) -> impl Iterator<Item = &'a (Formula, Rows)> {
        let is_untested = |(place, (_, unmet)): &(usize, &(Formula, Rows))| {
            let others = self.conditions.iter().enumerate().filter(|it| it.0 != *place);
            count(&others.fold(unmet.clone(), |rows, it| less(&rows, &it.1.1))) < ENOUGH
        };
        self.conditions.iter().enumerate().skip(skill.parameters.len()).filter(is_untested).map(|it| it.1)
    }
}

impl Learner<'_> {
    pub fn untested(
        &self,
        skills: &[Skill],
        examined: &[Option<(&Record, Rows, Examination)>],
    ) -> Vec<Untested> {
        // A fact on which a failure hangs in one skill may well be fatal in another.
        let symbols =
            |formula: &Formula| Vec::from_iter(formula.atoms().into_iter().map(|it| (it.0.symbol, it.1)));
        let forbidden: BTreeSet<_> = self.log.traces.iter().flat_map(|it| symbols(&it.always)).collect();
        let mut risky = forbidden.clone();
        for skill in skills {
            skill.effect.visit(&mut |part| {
                if let Effect::When { condition, effect, .. } = part
                    && effect.atoms().iter().any(|it| forbidden.contains(&(it.0.symbol, it.1)))
                {
                    risky.extend(symbols(condition));
                }
            });
        }
        let fatality = |(record, rows, found): &(&Record, Rows, Examination)| {
            let unmet = less(rows, &found.applicable);
            [unmet.intersection_count(&record.failed) as f64, count(&unmet) as f64]
        };
        let [failed, unmet] =
            [0, 1].map(|side| examined.iter().flatten().map(|it| fatality(it)[side]).sum::<f64>());
        let mut all = Vec::new();
        for (skill, own) in skills.iter().zip(examined).filter_map(|it| Some((it.0, it.1.as_ref()?))) {
            // All the skills' tries count as a few of its own.
            let [own_failed, own_unmet] = fatality(own);
            if own_failed + ENOUGH as f64 * failed / unmet.max(1.0) <= FATAL * (own_unmet + ENOUGH as f64) {
                let is_safe = |(condition, unmet): &&(Formula, Rows)| {
                    unmet.is_disjoint(&own.0.failed)
                        && symbols(condition).iter().all(|it| !risky.contains(it))
                };
                let conditions = own
                    .2
                    .untested(skill)
                    .filter(is_safe)
                    .map(|it| self.log.writer(Some(skill)).formula(&it.0));
                all.extend(conditions.map(|condition| Untested { skill: skill.name.clone(), condition }));
            }
        }
        all
    }
}

impl Skills {
    /// These skills, of which one is applicable just where an `untested` condition alone is false. It is `None` if they have no
    /// such condition.
    pub fn daring(&self, untested: &Untested) -> Option<Self> {
        let mut parts = (*self.parts).clone();
        let place = parts.skills.iter().position(|it| it.name == untested.skill)?;
        let skill = &self.parts.skills[place];
        let writer = Writer::new(&self.parts, &self.parts.constants, Some(skill));
        let mut tests: Vec<_> = skill.precondition.conjuncts().into_iter().cloned().collect();
        let test = tests.iter_mut().find(|it| writer.formula(it) == untested.condition)?;
        *test = test.negated();
        parts.skills[place].precondition = Formula::all(tests);
        parts.digest = parts.digest.rotate_left(1);
        Some(self.with_parts(Arc::new(parts)))
    }
}
