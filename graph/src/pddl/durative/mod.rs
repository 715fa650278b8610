//! Turns a durative action into an ordinary one that runs from its start to its end with nothing in between.
//!
//! Whatever is read after the start is rewritten to be read before it, by regression through the start's effects. The
//! duration becomes a cost.

mod changes;
mod duration;
mod regression;

use super::Expr;
use super::numeric::TOTAL_TIME;
use crate::skills::Parts;
use crate::{Error, Place};
use changes::{Change, Kind, flatten, head};
use duration::Duration;
use regression::{Rewriter, Time};

/// The duration's name in an action. Where the planner chooses it, it is the action's last control.
pub(crate) const DURATION: &str = "?duration";

/// What a durative action does at its start.
#[derive(Clone, Debug)]
pub(crate) struct Onset {
    changes: Vec<Change>,
    /// The rules that the changes may bear on: each one's predicate, and its variables and condition.
    unsettled: Vec<(String, [Expr; 2])>,
    /// The action's parameters, such as `?x`.
    pub parameters: Vec<String>,
    place: Place,
}

/// A durative action as an ordinary one. Its effect is a list whose first two parts are what its start and its end do.
pub(super) struct Compiled {
    pub precondition: Expr,
    pub effect: Expr,
    pub onset: Onset,
    pub has_free_duration: bool,
}

/// `expr` with its quantified variables renamed apart, so that no rewriting can capture one. No name has a space.
fn renamed_apart(expr: &Expr, mark: &str, count: &mut usize) -> Expr {
    if expr.word().is_some() {
        return expr.clone();
    }
    let mut renamed = expr.with_items(expr.items().iter().map(|item| renamed_apart(item, mark, count)));
    if let Some(("forall" | "exists", [list, _])) = expr.split() {
        *count += 1;
        let is_bound =
            |word: &str| word.starts_with('?') && list.items().iter().any(|it| it.word() == Some(word));
        renamed = renamed.replace(&|part| {
            part.word()
                .filter(|word| is_bound(word))
                .map(|word| part.with_word(&format!("{word} {mark}{count}")))
        });
    }
    renamed
}

/// `given` are the duration, the condition and the effect.
pub(super) fn compile(
    parts: &Parts,
    parameters: Vec<String>,
    given: [&Expr; 3],
    place: &Place,
) -> Result<Compiled, Error> {
    let mut count = 0;
    let [duration, condition, effect] = given.map(|expr| renamed_apart(expr, "#", &mut count));
    if effect.mentions("#t") {
        return Err(place.at(effect.line).error("continuous effects, with `#t`, are not supported"));
    }

    let mut onset = Onset { changes: Vec::new(), unsettled: Vec::new(), parameters, place: place.clone() };
    let mut changes = Vec::new();
    flatten(&Rewriter::new(&onset).effects_at(Time::Start, &effect)?, &mut Vec::new(), &mut changes);
    onset.changes = changes;
    if onset.changes.iter().any(|change| change.is_by_chance) {
        return Err(place.error("chance at the start of a durative action is not supported; put it `at end`"));
    }
    onset.unsettled = unsettled_rules(parts, &onset.changes);

    let rewriter = Rewriter::new(&onset);
    let is_read = effect.mentions(DURATION) || condition.mentions(DURATION);
    let Duration { cases, bounds, is_free } = Duration::read(&duration, is_read, &rewriter, place)?;
    let with =
        |expr: &Expr, value: &Expr| expr.replace(&|it| (it.word() == Some(DURATION)).then(|| value.clone()));
    let fitting =
        cases.iter().map(|(when, value)| duration.form("and", [when.clone(), with(&bounds, value)]));
    let tally = |(when, value): &(Expr, Expr)| {
        effect.form(
            "when",
            [when.clone(), effect.form("increase", [effect.form(TOTAL_TIME, []), value.clone()])],
        )
    };
    // An action that reads its duration has only one case.
    let with_duration = |expr: Expr| with(&expr, &cases[0].1);
    let precondition =
        condition.form("and", [duration.form("or", fitting), with_duration(rewriter.condition(&condition)?)]);
    let ending = rewriter.effects_at(Time::Later, &effect)?;
    let ends = [effect.form("and", rewriter.outlasting(&ending)?), ending].map(with_duration);
    let effect = effect.form("and", ends.into_iter().chain(cases.iter().map(tally)));
    for change in &mut onset.changes {
        change.conditions = change.conditions.drain(..).map(with_duration).collect();
        if let Kind::Update { amount, .. } = &mut change.kind {
            *amount = with_duration(amount.clone());
        }
    }
    Ok(Compiled { precondition, effect, onset, has_free_duration: is_free })
}

/// All the rules of each predicate that `changes` may bear on, directly or through other rules.
fn unsettled_rules(parts: &Parts, changes: &[Change]) -> Vec<(String, [Expr; 2])> {
    let mut changed: Vec<&str> = changes.iter().map(|change| head(&change.subject)).collect();
    let (rules, mut next) = (parts.rules.iter().map(|rule| &*rule.name).zip(&parts.rule_texts), 0);
    while let Some(&name) = changed.get(next) {
        next += 1;
        for (own, [_, body]) in rules.clone() {
            if !changed.contains(&own) && body.mentions(name) {
                changed.push(own);
            }
        }
    }
    rules
        .filter(|rule| changed.contains(&rule.0))
        .map(|(name, text)| (name.to_owned(), text.clone()))
        .collect()
}

impl Onset {
    /// What a `:constraints` entry demands of the scene before the action, for it to hold while the action runs. It is
    /// `None` if the start changes nothing that it reads.
    pub fn constraint(&self, constraint: &Expr) -> Result<Option<Expr>, Error> {
        let constraint = renamed_apart(constraint, "always #", &mut 0);
        let before = Rewriter::new(self).regress(&constraint)?;
        Ok((before.to_string() != constraint.to_string()).then_some(before))
    }
}
