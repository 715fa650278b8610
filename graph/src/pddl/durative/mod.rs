//! Turns a durative action into an ordinary one that runs from its start to its end with nothing in between.
//!
//! Whatever is read after the start is rewritten to be read before it, by regression through the start's effects. The
//! duration becomes a cost.

mod changes;
mod regression;

use super::numeric::TOTAL_TIME;
use super::{Expr, Formula};
use crate::skills::Parts;
use crate::{Error, Place};
use changes::{Change, Kind, flatten, head};
use regression::{Rewriter, Time};

/// What a durative action does at its start.
#[derive(Clone, Debug)]
pub(crate) struct Onset {
    changes: Vec<Change>,
    /// The names of the derived predicates, if the changes may bear on any rule.
    unsettled: Vec<String>,
    /// The action's parameters, such as `?x`.
    pub parameters: Vec<String>,
    place: Place,
}

/// A durative action as an ordinary one.
pub(super) struct Compiled {
    pub precondition: Expr,
    pub effect: Expr,
    pub onset: Onset,
    /// Whether what it does depends on a duration that was fixed here, out of a range.
    pub reads_free_duration: bool,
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
    let is_free = duration.mentions(">=") || duration.mentions("<=");
    let reads_free_duration = is_free && (effect.mentions("?duration") || condition.mentions("?duration"));
    let (duration, bounds) = least_duration(&duration, place)?;
    let with_duration =
        |expr: Expr| expr.replace(&|it| (it.word() == Some("?duration")).then(|| duration.clone()));

    let mut onset = Onset { changes: Vec::new(), unsettled: Vec::new(), parameters, place: place.clone() };
    let mut changes = Vec::new();
    flatten(&Rewriter::new(&onset).effects_at(Time::Start, &effect)?, &mut Vec::new(), &mut changes);
    onset.changes = changes;
    if onset.changes.iter().any(|change| change.is_by_chance) {
        return Err(place.error("chance at the start of a durative action is not supported; put it `at end`"));
    }
    if onset.changes.iter().any(|change| is_read_by_a_rule(parts, head(&change.subject))) {
        onset.unsettled = parts.rules.iter().map(|rule| rule.name.clone()).collect();
    }

    let rewriter = Rewriter::new(&onset);
    let precondition = condition.form("and", bounds.into_iter().chain([rewriter.condition(&condition)?]));
    let ending = rewriter.effects_at(Time::Later, &effect)?;
    let mut effects = rewriter.outlasting(&ending)?;
    effects.extend([ending, effect.form("increase", [effect.form(TOTAL_TIME, []), duration.clone()])]);
    let (precondition, effect) = (with_duration(precondition), with_duration(effect.form("and", effects)));
    for change in &mut onset.changes {
        change.conditions = change.conditions.drain(..).map(with_duration).collect();
        if let Kind::Update { amount, .. } = &mut change.kind {
            *amount = with_duration(amount.clone());
        }
    }
    Ok(Compiled { precondition, effect, onset, reads_free_duration })
}

fn is_read_by_a_rule(parts: &Parts, name: &str) -> bool {
    let (predicate, mut is_read) = (parts.vocabulary.predicates.get(name), false);
    for rule in &parts.rules {
        rule.precondition.visit(&mut |part| match part {
            Formula::Atom { atom, .. } => is_read |= Some(atom.symbol) == predicate,
            Formula::Comparison { .. } => is_read |= predicate.is_none(),
            _ => {}
        });
    }
    is_read
}

/// The duration that the action is given, and the conditions under which that meets all its constraints.
fn least_duration(expr: &Expr, place: &Place) -> Result<(Expr, Vec<Expr>), Error> {
    let constraints =
        if let Some(("and", parts)) = expr.split() { parts } else { std::slice::from_ref(expr) };
    let mut bounds = Vec::new();
    for constraint in constraints {
        let untimed = if let Some(("at", [_, inner])) = constraint.split() { inner } else { constraint };
        match untimed.split() {
            Some((sign @ ("=" | ">=" | "<="), [name, bound])) if name.word() == Some("?duration") => {
                bounds.push((sign, bound));
            }
            _ => {
                let cause =
                    format!("expected a duration such as `(= ?duration 5)`, found `{}`", constraint.brief());
                return Err(place.at(constraint.line).error(cause));
            }
        }
    }
    bounds.sort_by(|a, b| b.1.number().unwrap_or(f64::MAX).total_cmp(&a.1.number().unwrap_or(f64::MAX)));
    let with_sign = |wanted: &str| bounds.iter().position(|bound| bound.0 == wanted);
    let chosen = with_sign("=").or(with_sign(">=")).or(with_sign("<="));
    let duration = bounds.remove(chosen.ok_or_else(|| place.error("this action has no duration"))?).1;
    // An action whose duration is undefined or negative is inapplicable.
    let zero = expr.with_word("0");
    let others = bounds
        .into_iter()
        .chain([(">=", &zero)])
        .map(|(sign, bound)| expr.form(sign, [duration.clone(), bound.clone()]));
    Ok((duration.clone(), others.collect()))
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
