//! How long a durative action takes.

use super::DURATION;
use super::regression::Rewriter;
use crate::pddl::Expr;
use crate::{Error, Place};

/// The least that is taken from a range. To a validator, a start and an end that are much nearer are one moment.
const SHORTEST: f64 = 0.01;

/// The most bounds of one action, since each is compared with every other.
const MOST_BOUNDS: usize = 16;

pub(super) struct Duration {
    /// The values that it may be given, each with the condition under which it is the one.
    pub cases: Vec<(Expr, Expr)>,
    /// What `?duration` must meet.
    pub bounds: Expr,
    /// Whether the planner chooses it. Its one value is then `?duration` itself.
    pub is_free: bool,
}

/// A constraint such as `(at end (<= ?duration 5))`.
struct Bound<'a> {
    sign: &'a str,
    value: &'a Expr,
    is_at_end: bool,
}

impl<'a> Bound<'a> {
    fn read(constraint: &'a Expr, place: &Place) -> Result<Self, Error> {
        let (time, untimed) = match constraint.split() {
            Some(("at", [time, inner])) => (time.word(), inner),
            _ => (None, constraint),
        };
        match untimed.split() {
            Some((sign @ ("=" | ">=" | "<="), [name, value])) if name.word() == Some(DURATION) => {
                Ok(Self { sign, value, is_at_end: time == Some("end") })
            }
            _ => Err(place.at(constraint.line).error(format!(
                "expected a duration such as `(= ?duration 5)`, found `{}`",
                constraint.brief()
            ))),
        }
    }
}

impl Duration {
    /// Reads an action's `:duration`. Unless the action `is_read`ing it, a longer one can gain nothing, so a range gives its
    /// lower end, or with none its upper. An undefined or negative duration makes the action inapplicable.
    pub fn read(expr: &Expr, is_read: bool, rewriter: &Rewriter, place: &Place) -> Result<Self, Error> {
        let listed = if let Some(("and", parts)) = expr.split() { parts } else { std::slice::from_ref(expr) };
        if !(1..=MOST_BOUNDS).contains(&listed.len()) {
            return Err(place.error(format!("a duration has from 1 to {MOST_BOUNDS} bounds")));
        }
        let mut bounds = listed.iter().map(|it| Bound::read(it, place)).collect::<Result<Vec<_>, _>>()?;
        let sign =
            ["=", ">="].into_iter().find(|&sign| bounds.iter().any(|it| it.sign == sign)).unwrap_or("<=");
        let is_brief = |it: &Bound| {
            it.sign == "=" || it.sign == "<=" && it.value.number().is_some_and(|it| it < SHORTEST)
        };
        let least = expr.with_word(&if bounds.iter().any(is_brief) { 0.0 } else { SHORTEST }.to_string());
        bounds.push(Bound { sign: ">=", value: &least, is_at_end: false });

        let (own, always) = (expr.with_word(DURATION), expr.form("and", []));
        let condition = |bound: &Bound| {
            let comparison = expr.form(bound.sign, [own.clone(), bound.value.clone()]);
            if bound.is_at_end { rewriter.regress(&comparison) } else { Ok(comparison) }
        };
        let all = expr.form("and", bounds.iter().map(condition).collect::<Result<Vec<_>, _>>()?);
        if is_read && sign != "=" {
            return Ok(Self { cases: vec![(always, own)], bounds: all, is_free: true });
        }
        let ends = bounds.iter().filter(|it| it.sign == sign).take(if sign == "=" { 1 } else { usize::MAX });
        let value = |it: &Bound| if it.is_at_end { rewriter.value(it.value) } else { Ok(it.value.clone()) };
        let ends = ends.map(value).collect::<Result<Vec<_>, _>>()?;
        // Of ends that are equal, the first is the one.
        let case = |(at, end): (usize, &Expr)| {
            let others = ends.iter().enumerate().filter(|other| other.0 != at);
            let beats = others.map(|(place, other)| {
                expr.form(&sign[..1 + usize::from(place > at)], [end.clone(), other.clone()])
            });
            (expr.form("and", beats), end.clone())
        };
        Ok(Self { cases: ends.iter().enumerate().map(case).collect(), bounds: all, is_free: false })
    }
}
