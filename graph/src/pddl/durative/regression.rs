//! Rewrites what is read after a durative action's start, so that it reads the scene before it.

use std::cell::Cell;

use super::changes::{Change, Kind, UPDATES, flatten, head};
use super::{DURATION, Onset, renamed_apart};
use crate::Error;
use crate::limits::REWRITING;
use crate::pddl::Expr;

const COMPARISONS: [&str; 5] = ["<", "<=", "=", ">=", ">"];

/// Marks a part of an expression that is not to be rewritten again. No name has a space.
const SEALED: &str = "before the start";

/// The most rules within each other that are written out.
const DEEPEST_RULE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Time {
    Start,
    Later,
}

/// `(at start X)`, `(at end X)` or `(over all X)`. A fact of a predicate `at` has no list among its arguments.
fn timed(expr: &Expr) -> Option<(Time, &Expr)> {
    let (head, [time, inner]) = expr.split()? else { return None };
    match (head, time.word()?) {
        _ if inner.word().is_some() => None,
        ("at", "start") => Some((Time::Start, inner)),
        ("at", "end") | ("over", "all") => Some((Time::Later, inner)),
        _ => None,
    }
}

pub(super) struct Rewriter<'a> {
    onset: &'a Onset,
    /// The size of what it has compared and written.
    work: Cell<usize>,
    /// The rules that it is within.
    depth: Cell<usize>,
}

impl<'a> Rewriter<'a> {
    pub fn new(onset: &'a Onset) -> Self {
        Self { onset, work: Cell::new(0), depth: Cell::new(0) }
    }

    fn count(&self, work: usize) -> Result<(), Error> {
        self.work.set(self.work.get() + work);
        REWRITING.check(self.work.get(), &self.onset.place)
    }

    fn refuse<T>(&self, at: &Expr, cause: String) -> Result<T, Error> {
        Err(self.onset.place.error(format!("{cause} (`{}`), which is not supported", at.brief())))
    }

    /// `expr` with `rewrite` applied to its items from number `first` on.
    fn within(
        expr: &Expr,
        first: usize,
        rewrite: impl Fn(&Expr) -> Result<Expr, Error>,
    ) -> Result<Expr, Error> {
        let items = expr.items().iter().enumerate();
        let items = items.map(|(place, item)| if place < first { Ok(item.clone()) } else { rewrite(item) });
        Ok(if expr.word().is_some() {
            expr.clone()
        } else {
            expr.with_items(items.collect::<Result<Vec<_>, _>>()?)
        })
    }

    /// A condition with times in it, as one on the scene before the start. A part with no time is read at the start.
    pub fn condition(&self, expr: &Expr) -> Result<Expr, Error> {
        match (timed(expr), head(expr)) {
            (Some((Time::Start, inner)), _) => Ok(inner.clone()),
            (Some((Time::Later, inner)), _) => self.regress(inner),
            (None, "and" | "or" | "not" | "imply") => Self::within(expr, 1, |it| self.condition(it)),
            (None, "forall" | "exists") => Self::within(expr, 2, |it| self.condition(it)),
            (None, _) => Ok(expr.clone()),
        }
    }

    /// The effects that happen at `time`, reading the scene before the start. One with no time happens at the end.
    pub fn effects_at(&self, time: Time, expr: &Expr) -> Result<Expr, Error> {
        let nothing = expr.form("and", []);
        match (timed(expr), expr.split()) {
            (Some((Time::Start, inner)), _) => Ok(if time == Time::Start { inner.clone() } else { nothing }),
            (Some((Time::Later, inner)), _) if time == Time::Later => self.regress_effect(inner),
            (Some(_), _) => Ok(nothing),
            (None, _) if expr.number().is_some() => Ok(expr.clone()),
            (None, Some(("and" | "probabilistic" | "oneof", _))) => {
                Self::within(expr, 1, |it| self.effects_at(time, it))
            }
            (None, Some(("forall", _))) => Self::within(expr, 2, |it| self.effects_at(time, it)),
            (None, Some(("when", [condition, inner]))) => {
                Ok(expr.form("when", [self.condition(condition)?, self.effects_at(time, inner)?]))
            }
            (None, _) if time == Time::Later => self.regress_effect(expr),
            (None, _) => Ok(nothing),
        }
    }

    /// The condition before the start under which `expr` holds after it.
    pub fn regress(&self, expr: &Expr) -> Result<Expr, Error> {
        match head(expr) {
            "and" | "or" | "not" | "imply" | "always" => Self::within(expr, 1, |it| self.regress(it)),
            "forall" | "exists" => Self::within(expr, 2, |it| self.regress(it)),
            sign if COMPARISONS.contains(&sign) => {
                let mut cases = self.cases(expr)?;
                if cases.len() == 1 {
                    return Ok(cases.remove(0).1);
                }
                Ok(expr.form("or", cases.into_iter().map(|(guard, case)| expr.form("and", [guard, case]))))
            }
            name if self.onset.unsettled.iter().any(|rule| rule.0 == name) => self.regress_derived(expr),
            _ => {
                let mut holds = expr.clone();
                if let Some(deleted) =
                    self.touching(&self.onset.changes, expr, |kind| matches!(kind, Kind::Delete))?
                {
                    holds = expr.form("and", [holds, expr.form("not", [deleted])]);
                }
                if let Some(added) =
                    self.touching(&self.onset.changes, expr, |kind| matches!(kind, Kind::Add))?
                {
                    holds = expr.form("or", [holds, added]);
                }
                Ok(holds)
            }
        }
    }

    /// A derived fact is written out as its rules' conditions.
    fn regress_derived(&self, fact: &Expr) -> Result<Expr, Error> {
        if self.depth.replace(self.depth.get() + 1) == DEEPEST_RULE {
            return self.refuse(
                fact,
                "a derived fact that rests on itself must hold after a start that may change it".into(),
            );
        }
        let (name, arguments) = fact.split().unwrap_or_default();
        let slots: Vec<String> = (0..arguments.len()).map(|place| format!("argument {place}")).collect();
        let mut ways = Vec::new();
        for (_, [variables, body]) in self.onset.unsettled.iter().filter(|rule| rule.0 == name) {
            self.count(body.size())?;
            let names: Vec<_> = variables
                .items()
                .iter()
                .filter(|it| it.word().is_some_and(|it| it.starts_with('?')))
                .collect();
            if names.len() != slots.len() {
                return Err(self
                    .onset
                    .place
                    .at(fact.line)
                    .error(format!("`{name}` does not take {} arguments", slots.len())));
            }
            let bound = names
                .into_iter()
                .zip(&slots)
                .map(|(name, slot)| fact.form("=", [name.clone(), fact.with_word(slot)]));
            let rule =
                fact.form("exists", [variables.clone(), fact.form("and", bound.chain([body.clone()]))]);
            let argument =
                |it: &Expr| Some(arguments[slots.iter().position(|slot| it.word() == Some(slot))?].clone());
            ways.push(self.regress(
                &renamed_apart(&rule, &format!("rule {} #", self.depth.get()), &mut 0).replace(&argument),
            )?);
        }
        self.depth.set(self.depth.get() - 1);
        Ok(fact.form("or", ways))
    }

    /// The value that `expr` has after the start, where that depends on no condition and not on the duration.
    pub fn value(&self, expr: &Expr) -> Result<Expr, Error> {
        match &self.cases(expr)?[..] {
            [(_, only)] if !only.mentions(DURATION) => Ok(only.clone()),
            _ => self
                .refuse(expr, "the duration is set at the end by a number that the start may change".into()),
        }
    }

    fn regress_effect(&self, expr: &Expr) -> Result<Expr, Error> {
        match expr.split() {
            Some(("and" | "probabilistic" | "oneof", _)) => {
                Self::within(expr, 1, |it| self.regress_effect(it))
            }
            Some(("forall", _)) => Self::within(expr, 2, |it| self.regress_effect(it)),
            Some(("when", [condition, inner])) => {
                Ok(expr.form("when", [self.regress(condition)?, self.regress_effect(inner)?]))
            }
            // Updates of one number are applied in order, so only the amount needs rewriting.
            Some((verb, [number, amount])) if UPDATES.contains(&verb) => {
                let update =
                    |(guard, amount)| expr.form("when", [guard, expr.form(verb, [number.clone(), amount])]);
                Ok(expr.form("and", self.cases(amount)?.into_iter().map(update)))
            }
            _ => Ok(expr.clone()),
        }
    }

    /// The condition that one of the `wanted` ones among `changes` is of `subject`, if any can be.
    fn touching(
        &self,
        changes: &[Change],
        subject: &Expr,
        wanted: impl Fn(&Kind) -> bool,
    ) -> Result<Option<Expr>, Error> {
        self.count(changes.len())?;
        let ways =
            changes.iter().filter(|change| wanted(&change.kind)).filter_map(|change| change.is_of(subject));
        let ways: Vec<Expr> = ways.collect();
        self.count(ways.iter().map(Expr::size).sum())?;
        Ok((!ways.is_empty()).then(|| subject.form("or", ways)))
    }

    /// The values of `expr` after the start, each with the condition under which it is the right one.
    fn cases(&self, expr: &Expr) -> Result<Vec<(Expr, Expr)>, Error> {
        let mut cases = vec![(expr.form("and", []), expr.clone())];
        self.count(self.onset.changes.len() * expr.size())?;
        for number in numbers_in(expr) {
            let (text, mut values) = (number.to_string(), vec![(expr.form("and", []), number.clone())]);
            for change in &self.onset.changes {
                let (Kind::Update { verb, amount }, Some(is_it)) = (&change.kind, change.is_of(number))
                else {
                    continue;
                };
                if !change.variables.is_empty() {
                    return self
                        .refuse(number, "a number is read after a `forall` at the start changes it".into());
                }
                let is_certain = change.conditions.is_empty() && change.subject.to_string() == text;
                for (guard, before) in std::mem::take(&mut values) {
                    self.count(guard.size() + before.size() + is_it.size() + amount.size())?;
                    let after = updated(&before, verb, amount);
                    if is_certain {
                        values.push((guard, after));
                    } else {
                        values.push((expr.form("and", [guard.clone(), is_it.clone()]), after));
                        values.push((expr.form("and", [guard, expr.form("not", [is_it.clone()])]), before));
                    }
                }
            }
            // A value reads the scene before the start, so it is kept from later replacements until all are made.
            for (guard, case) in std::mem::take(&mut cases) {
                for (own, value) in &values {
                    self.count(guard.size() + own.size() + case.size() * value.size())?;
                    let sealed = expr.form(SEALED, [value.clone()]);
                    let case = case.replace(&|it| match head(it) {
                        SEALED => Some(it.clone()),
                        _ => (it.to_string() == text).then(|| sealed.clone()),
                    });
                    let guard = if values.len() == 1 {
                        guard.clone()
                    } else {
                        expr.form("and", [guard.clone(), own.clone()])
                    };
                    cases.push((guard, case));
                }
            }
        }
        let unsealed = |case: Expr| case.replace(&|it| (head(it) == SEALED).then(|| it.items()[1].clone()));
        Ok(cases.into_iter().map(|(guard, case)| (guard, unsealed(case))).collect())
    }

    /// The start's effects. A fact that both ends change is left to the `ending`, or adding would win over deleting.
    pub fn outlasting(&self, ending: &Expr) -> Result<Vec<Expr>, Error> {
        let (mut later, mut effects) = (Vec::new(), Vec::new());
        flatten(ending, &mut Vec::new(), &mut later);
        for change in &self.onset.changes {
            let (subject, mut conditions) = (&change.subject, change.conditions.clone());
            self.count(later.len() + conditions.iter().map(Expr::size).sum::<usize>())?;
            let effect = match &change.kind {
                Kind::Delete => subject.form("not", [subject.clone()]),
                Kind::Update { verb, amount } => subject.form(verb, [subject.clone(), amount.clone()]),
                Kind::Add => {
                    let is_delete = |kind: &Kind| matches!(kind, Kind::Delete);
                    if later
                        .iter()
                        .any(|it| it.is_by_chance && is_delete(&it.kind) && it.is_of(subject).is_some())
                    {
                        return self
                            .refuse(subject, "a fact is added at the start and deleted by chance".into());
                    }
                    let deleted = self.touching(&later, subject, is_delete)?;
                    conditions.extend(deleted.map(|deleted| subject.form("not", [deleted])));
                    subject.clone()
                }
            };
            if let Kind::Update { .. } = change.kind
                && !conditions.is_empty()
                && later.iter().any(|it| it.is_of(subject).is_some())
            {
                return self.refuse(
                    subject,
                    "a number changes under a `when` at the start, and again at the end".into(),
                );
            }
            let guarded = subject.form("when", [subject.form("and", conditions), effect]);
            effects.push(
                change
                    .variables
                    .iter()
                    .rfold(guarded, |body, list| subject.form("forall", [list.clone(), body])),
            );
        }
        Ok(effects)
    }
}

/// The functions with their arguments that a comparison or an amount reads.
fn numbers_in(expr: &Expr) -> Vec<&Expr> {
    match head(expr) {
        "+" | "-" | "*" | "/" | "<" | "<=" | "=" | ">=" | ">" => {
            expr.items().iter().skip(1).flat_map(numbers_in).collect()
        }
        name if name.starts_with('?') || expr.number().is_some() => Vec::new(),
        _ => vec![expr],
    }
}

fn updated(before: &Expr, verb: &str, amount: &Expr) -> Expr {
    let sign = match verb {
        "increase" => "+",
        "decrease" => "-",
        "scale-up" => "*",
        "scale-down" => "/",
        _ => return amount.clone(),
    };
    before.form(sign, [before.clone(), amount.clone()])
}
