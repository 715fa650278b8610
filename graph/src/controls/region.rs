//! What a condition asks of a subgoal's controls, once the state has settled all else in it.

use std::borrow::Cow;

use super::spans::{Line, Spans};
use crate::condition::{Condition, Literal, Setting};
use crate::expression::{Comparison, Real};
use crate::ground::Constraint;
use crate::interval::{Bounds, Interval};

/// One control's bounds can narrow another's, so they are gone over this many times.
const NARROWINGS: usize = 3;

#[derive(Clone)]
pub(crate) enum Region<'a> {
    Where(Cow<'a, Comparison>),
    /// With no parts, it is everywhere.
    All(Vec<Region<'a>>),
    /// With no parts, it is nowhere.
    Any(Vec<Region<'a>>),
}

impl<'a> Region<'a> {
    pub fn constant(holds: bool) -> Self {
        if holds { Self::All(Vec::new()) } else { Self::Any(Vec::new()) }
    }

    pub fn as_constant(&self) -> Option<bool> {
        match self {
            Self::All(parts) if parts.is_empty() => Some(true),
            Self::Any(parts) if parts.is_empty() => Some(false),
            _ => None,
        }
    }

    /// The intersection of `parts` if `all`, else their union. It takes no more of them than it needs.
    pub fn join(all: bool, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            match part {
                _ if part.as_constant() == Some(!all) => return part,
                Self::All(inner) if all => kept.extend(inner),
                Self::Any(inner) if !all => kept.extend(inner),
                _ => kept.push(part),
            }
        }
        match <[Self; 1]>::try_from(kept) {
            Ok([only]) => only,
            Err(kept) if all => Self::All(kept),
            Err(kept) => Self::Any(kept),
        }
    }

    pub fn of(condition: &Condition, setting: &Setting<'a>) -> Self {
        let literal = |literal: &Literal| match literal.as_drawn() {
            Some(drawn) => Self::Where(Cow::Borrowed(&setting.drawn[drawn])),
            None => Self::constant(literal.holds(setting.bits)),
        };
        // Most members are one literal, which needs no list.
        let member = |member: &Condition| match (&member.literals[..], &member.alternatives[..]) {
            ([only], []) => literal(only),
            _ => Self::of(member, setting),
        };
        let any = |group: &Vec<Condition>| Self::join(false, group.iter().map(member));
        Self::join(true, condition.literals.iter().map(literal).chain(condition.alternatives.iter().map(any)))
    }

    /// The regions that it is the intersection of.
    pub fn into_parts(self) -> Vec<Self> {
        if let Self::All(parts) = self { parts } else { vec![self] }
    }

    pub fn contains(&self, numbers: &[Real], point: &[f64]) -> bool {
        match self {
            Self::Where(comparison) => comparison.holds(numbers, point),
            Self::All(parts) => parts.iter().all(|part| part.contains(numbers, point)),
            Self::Any(parts) => parts.iter().any(|part| part.contains(numbers, point)),
        }
    }

    /// How far `point` is from it, in the units of its comparisons.
    pub fn gap(&self, numbers: &[Real], point: &[f64]) -> f64 {
        match self {
            Self::Where(it) => {
                let difference = it.left.value(numbers, point) - it.right.value(numbers, point);
                if difference.is_nan() { f64::INFINITY } else { it.relation.gap(Interval::point(difference)) }
            }
            Self::All(parts) => parts.iter().map(|part| part.gap(numbers, point)).sum(),
            Self::Any(parts) => {
                parts.iter().map(|part| part.gap(numbers, point)).fold(f64::INFINITY, f64::min)
            }
        }
    }

    /// Its part of `line`.
    pub(super) fn spans(&self, line: &Line) -> Spans {
        match self {
            Self::Where(comparison) => line.spans(comparison),
            Self::All(parts) => {
                parts.iter().fold(line.whole(), |spans, it| spans.intersection(&it.spans(line)))
            }
            Self::Any(parts) => {
                let mut union = Spans::default();
                for part in parts {
                    let spans = part.spans(line);
                    if spans == line.whole() {
                        return spans;
                    }
                    union.add(&spans);
                }
                union
            }
        }
    }

    /// The same, with each comparison replaced by the region that `replace` gives for it.
    pub(super) fn map(&self, replace: &impl Fn(&Comparison) -> Self) -> Self {
        match self {
            Self::Where(comparison) => replace(comparison),
            Self::All(parts) => Self::join(true, parts.iter().map(|part| part.map(replace))),
            Self::Any(parts) => Self::join(false, parts.iter().map(|part| part.map(replace))),
        }
    }

    /// Visits each comparison in it.
    pub(super) fn visit(&self, visit: &mut impl FnMut(&Comparison)) {
        match self {
            Self::Where(comparison) => visit(comparison),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.visit(visit)),
        }
    }

    /// A box around it, or `None` if it is seen to be empty.
    pub fn bounds(&self, controls: usize, numbers: &[Real]) -> Option<Bounds> {
        let mut bounds = Bounds::from_elem(Interval::ALL, controls);
        for _ in 0..NARROWINGS {
            let before = bounds.clone();
            // Alternatives are slow to go through, and are needed only where nothing else bounds a control.
            self.narrow(numbers, &mut bounds, false)?;
            if bounds.iter().any(|bound| bound.width().is_infinite()) {
                self.narrow(numbers, &mut bounds, true)?;
            }
            if bounds == before {
                break;
            }
        }
        Some(bounds)
    }

    /// The box that the comparisons of `constraint` leave, whatever its alternatives are.
    pub fn plain_bounds(constraint: &Constraint, setting: &Setting) -> Option<Bounds> {
        let mut bounds = Bounds::from_elem(Interval::ALL, constraint.controls);
        for drawn in constraint.condition.literals.iter().filter_map(|literal| literal.as_drawn()) {
            setting.drawn[drawn].narrow(setting.numbers, &mut bounds)?;
        }
        Some(bounds)
    }

    fn narrow(&self, numbers: &[Real], bounds: &mut Bounds, with_alternatives: bool) -> Option<()> {
        match self {
            Self::Where(comparison) => comparison.narrow(numbers, bounds),
            Self::All(parts) => {
                parts.iter().try_for_each(|part| part.narrow(numbers, bounds, with_alternatives))
            }
            Self::Any(parts) if !with_alternatives && !parts.is_empty() => Some(()),
            Self::Any(parts) => {
                let narrowed = parts.iter().filter_map(|part| {
                    let mut own = bounds.clone();
                    part.narrow(numbers, &mut own, true).map(|()| own)
                });
                *bounds =
                    narrowed.reduce(|all, own| all.iter().zip(own).map(|(a, b)| a.hull(b)).collect())?;
                Some(())
            }
        }
    }
}
