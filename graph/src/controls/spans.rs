//! Where a comparison holds along a line on which one control varies.

use smallvec::SmallVec;

use crate::expression::{Arithmetic, Comparison, Expression, Input, Operation, Real, Relation};
use crate::interval::Interval;

/// A strict comparison is kept this far from its boundary, as a share of the value there or of 1.
const MARGIN: f64 = 1e-9;

/// A comparison that is neither linear nor quadratic in a control is looked at in this many pieces of the line.
const PIECES: usize = 32;

/// Intervals in order, none of which meet.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Spans(pub SmallVec<[Interval; 4]>);

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.iter().flat_map(|own| other.0.iter().filter_map(|it| own.intersection(*it))).collect())
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
        self.0.sort_unstable_by(|a, b| a.low.total_cmp(&b.low));
        self.0.dedup_by(|next, kept| {
            let meets = next.low <= kept.high;
            if meets {
                *kept = kept.hull(*next);
            }
            meets
        });
    }

    /// The span that is nearest to `value`.
    pub fn nearest(&self, value: f64) -> Option<Interval> {
        let distance = |span: &Interval| (span.nearest(value) - value).abs();
        self.0.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

/// A polynomial in the control that varies, by its coefficients from the constant up. Anything else has a NaN in the
/// highest.
#[derive(Clone, Copy)]
struct Quadratic([f64; 3]);

impl Quadratic {
    fn is_constant(self) -> bool {
        self.0[1] == 0.0 && self.0[2] == 0.0
    }

    /// The values at which it is zero, in order.
    fn roots(self) -> SmallVec<[f64; 2]> {
        let [c, b, a] = self.0;
        if a == 0.0 {
            return SmallVec::from_slice(&[-c / b]);
        }
        let discriminant = b * b - 4.0 * a * c;
        if discriminant < 0.0 {
            return SmallVec::new();
        }
        // This form loses no digits to cancellation.
        let q = -0.5 * (b + discriminant.sqrt().copysign(b));
        let (one, other) = if q == 0.0 { (0.0, 0.0) } else { (q / a, c / q) };
        SmallVec::from_buf([one.min(other), one.max(other)])
    }
}

impl Arithmetic for Quadratic {
    fn constant(value: f64) -> Self {
        Self([value, 0.0, 0.0])
    }

    #[inline]
    fn combine(self, operation: Operation, other: Self) -> Self {
        let ([a0, a1, a2], [b0, b1, b2]) = (self.0, other.0);
        match operation {
            Operation::Add => Self([a0 + b0, a1 + b1, a2 + b2]),
            Operation::Subtract => Self([a0 - b0, a1 - b1, a2 - b2]),
            Operation::Multiply if a1 * b2 == 0.0 && a2 * b1 == 0.0 && a2 * b2 == 0.0 => {
                Self([a0 * b0, a0 * b1 + a1 * b0, a0 * b2 + a1 * b1 + a2 * b0])
            }
            Operation::Divide if other.is_constant() => Self(self.0.map(|it| it.combine(operation, b0))),
            _ => Self([f64::NAN; 3]),
        }
    }
}

/// The values of one control on one side of an edge.
pub(super) struct HalfSpace {
    pub control: usize,
    pub edge: f64,
    pub is_below: bool,
}

impl HalfSpace {
    /// Where `comparison` holds, if it is an inequality that is linear in the one control that it reads.
    pub fn of(comparison: &Comparison, numbers: &[Real]) -> Option<Self> {
        let (read, reads_several) = (std::cell::Cell::new(None), std::cell::Cell::new(false));
        let side = |side: &Expression| {
            side.evaluate(&|input| match input {
                Input::Number(&number) => Quadratic::constant(numbers[number as usize].get()),
                Input::Control(control) => {
                    let is_another = read.replace(Some(control)).is_some_and(|other| other != control);
                    reads_several.set(reads_several.get() || is_another);
                    Quadratic([0.0, 1.0, 0.0])
                }
            })
        };
        let [c, b, a] = side(&comparison.left).combine(Operation::Subtract, side(&comparison.right)).0;
        let is_below = match comparison.relation {
            Relation::Less | Relation::AtMost => b > 0.0,
            Relation::Greater | Relation::AtLeast => b < 0.0,
            Relation::Equal | Relation::Unequal => return None,
        };
        let (control, edge) = (read.get()?, -c / b);
        (a == 0.0 && edge.is_finite() && !reads_several.get()).then_some(Self { control, edge, is_below })
    }
}

/// The points that differ from `point` in one control alone, within that control's bounds.
pub(super) struct Line<'a> {
    pub numbers: &'a [Real],
    pub point: &'a [f64],
    pub control: usize,
    pub extent: Interval,
}

impl Line<'_> {
    pub fn whole(&self) -> Spans {
        Spans(SmallVec::from_slice(&[self.extent]))
    }

    /// The left side of `comparison` less the right, where the control is `own`.
    fn difference<V: Arithmetic>(&self, comparison: &Comparison, own: V) -> V {
        let side = |side: &Expression| {
            side.evaluate(&|input| match input {
                Input::Number(&number) => V::constant(self.numbers[number as usize].get()),
                Input::Control(control) if control == self.control => own,
                Input::Control(control) => V::constant(self.point[control]),
            })
        };
        side(&comparison.left).combine(Operation::Subtract, side(&comparison.right))
    }

    /// Where the two sides of a quadratic `comparison` are nearest or farthest.
    pub fn vertex(&self, comparison: &Comparison) -> Option<f64> {
        let [_, b, a] = self.difference(comparison, Quadratic([0.0, 1.0, 0.0])).0;
        Some(-b / (2.0 * a)).filter(|vertex| vertex.is_finite())
    }

    pub fn spans(&self, comparison: &Comparison) -> Spans {
        let relation = comparison.relation;
        let polynomial = self.difference(comparison, Quadratic([0.0, 1.0, 0.0]));
        let [c, b, a] = polynomial.0;
        if polynomial.is_constant() {
            return if relation.holds(c, 0.0) { self.whole() } else { Spans::default() };
        }
        if a.is_nan() {
            let difference = |value: f64| self.difference(comparison, value);
            return self.between(&self.scan(difference), relation, difference);
        }
        self.between(&polynomial.roots(), relation, |value| (a * value + b) * value + c)
    }

    /// The values at which `difference` is seen to change its sign, in order.
    fn scan(&self, difference: impl Fn(f64) -> f64) -> Vec<f64> {
        let at = |piece: usize| self.extent.low + self.extent.width() * piece as f64 / PIECES as f64;
        let mut roots = Vec::new();
        for piece in 0..PIECES {
            let (mut low, mut high) = (at(piece), at(piece + 1));
            let sign = difference(low).partial_cmp(&0.0);
            if difference(high).partial_cmp(&0.0) != sign {
                for _ in 0..f64::MANTISSA_DIGITS {
                    let middle = low.midpoint(high);
                    if difference(middle).partial_cmp(&0.0) == sign { low = middle } else { high = middle }
                }
                roots.push(high);
            }
        }
        roots
    }

    /// Where `relation` holds of `difference`, which keeps its sign between one of `roots` and the next.
    fn between(&self, roots: &[f64], relation: Relation, difference: impl Fn(f64) -> f64) -> Spans {
        let margin = |root: f64| if relation.is_strict() { MARGIN * root.abs().max(1.0) } else { 0.0 };
        let mut spans = Spans::default();
        for place in 0..=roots.len() {
            let low =
                place.checked_sub(1).map_or(f64::NEG_INFINITY, |last| roots[last] + margin(roots[last]));
            let high = roots.get(place).map_or(f64::INFINITY, |&root| root - margin(root));
            if let Some(piece) = self.extent.intersection(Interval::new(low, high))
                && relation.holds(difference(piece.low.midpoint(piece.high)), 0.0)
            {
                spans.0.push(piece);
            }
        }
        if !relation.is_strict() {
            let boundary = roots.iter().filter_map(|&root| self.extent.intersection(Interval::point(root)));
            spans.add(&Spans(boundary.collect()));
        }
        spans
    }
}
