//! The tries that fail for good, and how a learned skill says so.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::evidence::{rounded, unseen_risk};
use super::features::{Column, literal, nowhere};
use super::log::Log;
use super::tree::{Leaf, grow};
use super::tries::{Rows, Tries, Try};
use crate::pddl::{Atom, Effect, Formula};
use crate::{End, Error, Skills};

/// The fact that stands for a failure whose risk the skills can only estimate. The domain's own constraint forbids it.
pub(super) const UNEXPLAINED: &str = "unexplained-failure";

pub(super) struct Failure {
    /// If every failure set forbids one fact of no object, or its lack, that with the value that fails.
    sign: Option<(Atom, bool)>,
    unexplained: Atom,
    /// Whether the sign says all that can be learned of a failure. It does not if objects have numbers.
    is_explained: bool,
}

impl Failure {
    /// It adds the fact [`UNEXPLAINED`] to `log`, and to each failure set there.
    pub fn of(log: &mut Log) -> Result<Self, Error> {
        let symbol = log.parts.declare_predicate(UNEXPLAINED, 0, &nowhere())?;
        let unexplained = Atom { symbol, terms: Vec::new() };
        let signs = |always: &Formula| -> BTreeSet<_> {
            let sign = |part: &Formula| match part {
                Formula::Atom { atom, positive } if atom.terms.is_empty() && *atom != unexplained => {
                    Some((atom.clone(), !positive))
                }
                _ => None,
            };
            let is_basic = |it: &(Atom, bool)| !log.parts.vocabulary.is_derived(it.0.symbol);
            always.conjuncts().into_iter().filter_map(sign).filter(is_basic).collect()
        };
        let all: BTreeSet<_> = log.traces.iter().map(|it| signs(&it.always)).collect();
        let sign =
            all.first().filter(|it| all.len() == 1 && it.len() == 1).and_then(|it| it.first().cloned());
        let seen_failures =
            log.traces.iter().filter(|it| it.end == End::Failure && it.scenes.len() > it.calls.len());
        let (broken, whole): (Vec<_>, _) = seen_failures
            .partition(|it| !log.view(it, &it.scenes[it.calls.len()], &[]).holds(&it.always, &[]));
        let has_numbers =
            log.traces.iter().any(|it| it.scenes[0].numbers.iter().any(|number| number.0.len() > 1));
        let is_explained = sign.is_some() && !has_numbers && broken.len() >= whole.len();
        for trace in &mut log.traces {
            trace.always = Formula::all(vec![trace.always.clone(), literal(unexplained.clone(), false)]);
        }
        Ok(Self { sign, unexplained, is_explained })
    }

    /// The tries that failed, but for those whose other changes break the failure set. Such changes are effects like any other.
    pub fn rows(&self, tries: &Tries) -> Rows {
        tries.rows(|one: &Try| {
            let Some(after) = one.after() else { return true };
            let shows = |(atom, fails): &(Atom, bool)| {
                [one.before(), after].map(|it| it.has(&[atom.symbol])) == [!fails, *fails]
            };
            self.sign.as_ref().is_some_and(shows)
                || one.ends_in_failure()
                    && tries.log.view(one.trace, after, &[]).holds(&one.trace.always, &[])
        })
    }

    /// The risk of a skill that failed in `yes` and not in `no`, with the cases that it tells apart. If it is `cautious`, a
    /// case with few tries has a risk though none failed.
    pub fn risk(&self, [yes, no]: [&Rows; 2], columns: &[Column], cautious: bool) -> (Effect, Vec<Leaf>) {
        let unexplained = Effect::Set { atom: self.unexplained.clone(), positive: true };
        let sign = self.sign.clone().map(|(atom, positive)| Effect::Set { atom, positive });
        let fails =
            Effect::All(sign.into_iter().chain((!self.is_explained).then(|| unexplained.clone())).collect());
        // No missed fact looks like a failure.
        let leaves = grow(columns, yes, no, super::evidence::Noise(0.0));
        let case = |leaf: &Leaf| {
            let effect = match leaf.counts() {
                [0, safe] if cautious && unseen_risk(safe) > 0.0 => {
                    Effect::maybe(unseen_risk(safe), unexplained.clone())
                }
                [0, _] => return None,
                [failed, safe] => Effect::maybe(
                    rounded((failed as f64 + 0.5) / ((failed + safe) as f64 + 1.0)),
                    fails.clone(),
                ),
            };
            Some(Effect::when(leaf.tests.clone(), effect))
        };
        (Effect::All(leaves.iter().filter_map(case).collect()), leaves)
    }
}

impl Skills {
    /// These skills without their estimates of `(unexplained-failure)`, if they have any. A model that has learned the risk
    /// itself takes the place of those.
    pub fn without_unexplained_failures(&self) -> Option<Self> {
        let symbol = self.parts.vocabulary.predicates.get(UNEXPLAINED)?;
        let fails = |effect: &Effect| {
            let parts =
                if let Effect::All(parts) = effect { &parts[..] } else { std::slice::from_ref(effect) };
            parts.iter().any(|it| matches!(it, Effect::Set { atom, .. } if atom.symbol == symbol))
        };
        let (mut parts, mut has_any) = ((*self.parts).clone(), false);
        for skill in &mut parts.skills {
            skill.effect.edit(&mut |part| {
                let is_estimate = matches!(part, Effect::Chance(it) if fails(&it[0].1) && it[1..].iter().all(|it| it.1.is_empty()));
                has_any |= is_estimate;
                is_estimate.then_some(Effect::NOTHING)
            });
        }
        parts.digest = !parts.digest;
        has_any.then(|| self.with_parts(Arc::new(parts)))
    }
}
