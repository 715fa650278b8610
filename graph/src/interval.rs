//! Interval arithmetic: the values that an expression can take, and the controls that a comparison leaves.
//!
//! Bounds are rounded to nearest, so they guide a search and prove nothing.

use smallvec::SmallVec;

use crate::expression::{Arithmetic, Comparison, Expression, Input, Operation, ROUNDING, Real, Relation};

/// The numbers from `low` to `high`. With a NaN in it, it is that of an undefined number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interval {
    pub low: f64,
    pub high: f64,
}

/// An interval for each control.
pub(crate) type Bounds = SmallVec<[Interval; 4]>;

impl Interval {
    pub const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);

    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    pub fn point(value: f64) -> Self {
        Self::new(value, value)
    }

    pub fn is_defined(self) -> bool {
        !self.low.is_nan() && !self.high.is_nan()
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn contains(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    /// Its member that is nearest to `value`.
    pub fn nearest(self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        if low <= high {
            return Some(Self::new(low, high));
        }
        let is_touching = low.is_finite() && low - high <= ROUNDING * low.abs().max(1.0);
        is_touching.then(|| Self::new(high, low))
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn combine(self, operation: Operation, other: Self) -> Self {
        match operation {
            Operation::Add => Self::new(self.low + other.low, self.high + other.high),
            Operation::Subtract => Self::new(self.low - other.high, self.high - other.low),
            _ if !self.is_defined() || !other.is_defined() => Self::point(f64::NAN),
            Operation::Multiply => {
                let product = |a: f64, b: f64| Self::point(if a == 0.0 || b == 0.0 { 0.0 } else { a * b });
                let times = |a: f64| product(a, other.low).hull(product(a, other.high));
                times(self.low).hull(times(self.high))
            }
            Operation::Divide if other == Self::point(0.0) => Self::point(f64::NAN),
            Operation::Divide if other.contains(0.0) => Self::ALL,
            Operation::Divide => {
                self.combine(Operation::Multiply, Self::new(1.0 / other.high, 1.0 / other.low))
            }
        }
    }

    fn squared(self) -> Self {
        let (near, far) = (self.nearest(0.0), self.low.abs().max(self.high.abs()));
        if self.is_defined() { Self::new(near * near, far * far) } else { self }
    }
}

impl Arithmetic for Interval {
    fn constant(value: f64) -> Self {
        Self::point(value)
    }

    fn combine(self, operation: Operation, other: Self) -> Self {
        Self::combine(self, operation, other)
    }
}

impl Relation {
    /// The values of the left side less the right at which it holds, or is about to.
    pub(crate) fn differences(self) -> Interval {
        match self {
            Self::Less | Self::AtMost => Interval::new(f64::NEG_INFINITY, 0.0),
            Self::Equal => Interval::point(0.0),
            Self::Unequal => Interval::ALL,
            Self::AtLeast | Self::Greater => Interval::new(0.0, f64::INFINITY),
        }
    }

    /// How far the nearest of `differences` is from those at which it holds.
    pub(crate) fn gap(self, differences: Interval) -> f64 {
        let wanted = self.differences();
        (wanted.low - differences.high).max(differences.low - wanted.high).max(0.0)
    }
}

impl Expression {
    /// The values that it can take.
    pub fn range(&self, input: &impl Fn(Input<u32>) -> Interval) -> Interval {
        match self {
            Self::Constant(value) => Interval::point(value.get()),
            Self::Number(number) => input(Input::Number(number)),
            Self::Control(control) => input(Input::Control(*control)),
            Self::Apply(operation, operands) => match self.as_square() {
                Some(root) => root.range(input).squared(),
                None => {
                    let first = operands[0].range(input);
                    operands[1..].iter().fold(first, |result, it| result.combine(*operation, it.range(input)))
                }
            },
        }
    }

    pub fn range_within(&self, numbers: &[Real], bounds: &[Interval]) -> Interval {
        self.range(&|input| match input {
            Input::Number(&number) => Interval::point(numbers[number as usize].get()),
            Input::Control(control) => bounds[control],
        })
    }

    fn as_square(&self) -> Option<&Self> {
        match self {
            Self::Apply(Operation::Multiply, factors) if factors.len() == 2 && factors[0] == factors[1] => {
                Some(&factors[0])
            }
            _ => None,
        }
    }

    /// Narrows `bounds` to the controls that can give it a value in `wanted`. It is `None` if none can.
    fn narrow(&self, wanted: Interval, numbers: &[Real], bounds: &mut Bounds) -> Option<()> {
        let range = Some(self.range_within(numbers, bounds)).filter(|range| range.is_defined())?;
        let wanted = range.intersection(wanted)?;
        if let Some(root) = self.as_square() {
            let most = wanted.high.max(0.0).sqrt();
            return root.narrow(Interval::new(-most, most), numbers, bounds);
        }
        match self {
            Self::Constant(_) | Self::Number(_) => {}
            Self::Control(control) => bounds[*control] = wanted,
            Self::Apply(operation, operands) => {
                for (place, operand) in operands.iter().enumerate().filter(|(_, it)| it.has_control()) {
                    let mut own = wanted;
                    for (_, other) in
                        operands.iter().enumerate().filter(|(other, _)| *other != place && *other > 0)
                    {
                        own = own.combine(operation.inverse(), other.range_within(numbers, bounds));
                    }
                    if place > 0 {
                        let first = operands[0].range_within(numbers, bounds);
                        own = match operation {
                            Operation::Add | Operation::Multiply => own.combine(operation.inverse(), first),
                            Operation::Subtract | Operation::Divide => first.combine(*operation, own),
                        };
                    }
                    operand.narrow(if own.is_defined() { own } else { Interval::ALL }, numbers, bounds)?;
                }
            }
        }
        Some(())
    }
}

impl Comparison {
    /// Narrows `bounds` to the controls for which it can hold. It is `None` if it holds for none.
    pub fn narrow(&self, numbers: &[Real], bounds: &mut Bounds) -> Option<()> {
        let differences = self.relation.differences();
        for (side, operation, other) in
            [(&self.left, Operation::Add, &self.right), (&self.right, Operation::Subtract, &self.left)]
        {
            let wanted = other.range_within(numbers, bounds).combine(operation, differences);
            side.narrow(if wanted.is_defined() { wanted } else { Interval::ALL }, numbers, bounds)?;
        }
        Some(())
    }
}
