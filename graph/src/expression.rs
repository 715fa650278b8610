//! Arithmetic over a scene's numbers and a subgoal's controls.
//!
//! An undefined number is NaN, and so is a division by zero. Operands combine from left to right as they are written,
//! so that another program that checks a plan rounds as this one does.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

/// Numbers this near each other, absolutely or relatively, are equal.
pub(crate) const ROUNDING: f64 = 1e-12;

/// A number that can be part of a key. It has one zero and one NaN, which equals itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Real(f64);

impl Real {
    pub const UNDEFINED: Self = Self(f64::NAN);

    pub fn new(value: f64) -> Self {
        if value.is_nan() { Self::UNDEFINED } else { Self(value + 0.0) }
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Real {}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Real {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl Hash for Real {
    /// Whole numbers differ only in their highest bits, which a multiplicative hash would lose.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let bits = self.0.to_bits();
        hasher.write_u64(bits ^ bits >> 32);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Operation {
    pub fn inverse(self) -> Self {
        match self {
            Self::Add => Self::Subtract,
            Self::Subtract => Self::Add,
            Self::Multiply => Self::Divide,
            Self::Divide => Self::Multiply,
        }
    }
}

/// What an expression can be evaluated in.
pub(crate) trait Arithmetic: Copy {
    fn constant(value: f64) -> Self;
    fn combine(self, operation: Operation, other: Self) -> Self;
}

impl Arithmetic for f64 {
    fn constant(value: f64) -> Self {
        value
    }

    #[inline]
    fn combine(self, operation: Operation, other: Self) -> Self {
        match operation {
            Operation::Add => self + other,
            Operation::Subtract => self - other,
            Operation::Multiply => self * other,
            Operation::Divide if other == 0.0 => f64::NAN,
            Operation::Divide => self / other,
        }
    }
}

/// `Number` is a function with its terms in a skill, and a place among a state's numbers once it is ground.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expression<Number = u32> {
    Constant(Real),
    Number(Number),
    Control(usize),
    /// It has two operands or more.
    Apply(Operation, Box<[Self]>),
}

/// A number or a control that an expression reads.
pub(crate) enum Input<'a, Number> {
    Number(&'a Number),
    Control(usize),
}

/// The ways in which a value may move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trend {
    pub rises: bool,
    pub falls: bool,
}

impl Trend {
    pub const STEADY: Self = Self { rises: false, falls: false };
    pub const RISING: Self = Self { rises: true, falls: false };
    pub const EITHER: Self = Self { rises: true, falls: true };

    pub fn reversed(self) -> Self {
        Self { rises: self.falls, falls: self.rises }
    }

    pub fn or(self, other: Self) -> Self {
        Self { rises: self.rises || other.rises, falls: self.falls || other.falls }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.rises && other.rises || self.falls && other.falls
    }

    /// The trend of its product with `factor`.
    fn times<Number>(self, factor: &Expression<Number>) -> Self {
        match factor.as_constant() {
            Some(factor) if factor < 0.0 => self.reversed(),
            Some(_) => self,
            None => self.or(self.reversed()),
        }
    }
}

impl<Number> Expression<Number> {
    pub fn constant(value: f64) -> Self {
        Self::Constant(Real::new(value))
    }

    /// The operation on `operands`, worked out if they are all constants.
    pub fn apply(operation: Operation, operands: Vec<Self>) -> Self {
        let constants: Option<Vec<f64>> = operands.iter().map(Self::as_constant).collect();
        match constants.and_then(|all| all.into_iter().reduce(|a, b| a.combine(operation, b))) {
            Some(value) => Self::constant(value),
            None => Self::Apply(operation, operands.into()),
        }
    }

    pub fn as_constant(&self) -> Option<f64> {
        if let Self::Constant(value) = self { Some(value.get()) } else { None }
    }

    #[inline]
    pub fn evaluate<V: Arithmetic>(&self, input: &impl Fn(Input<Number>) -> V) -> V {
        match self {
            Self::Constant(value) => V::constant(value.get()),
            Self::Number(number) => input(Input::Number(number)),
            Self::Control(control) => input(Input::Control(*control)),
            Self::Apply(operation, operands) => Self::evaluate_all(*operation, operands, input),
        }
    }

    fn evaluate_all<V: Arithmetic>(
        operation: Operation,
        operands: &[Self],
        input: &impl Fn(Input<Number>) -> V,
    ) -> V {
        let first = operands[0].evaluate(input);
        operands[1..].iter().fold(first, |result, operand| result.combine(operation, operand.evaluate(input)))
    }

    /// Visits each number and control in it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(Input<'a, Number>)) {
        match self {
            Self::Constant(_) => {}
            Self::Number(number) => visit(Input::Number(number)),
            Self::Control(control) => visit(Input::Control(*control)),
            Self::Apply(_, operands) => operands.iter().for_each(|operand| operand.visit(visit)),
        }
    }

    pub fn has_control(&self) -> bool {
        let mut has_control = false;
        self.visit(&mut |input| has_control |= matches!(input, Input::Control(_)));
        has_control
    }

    /// How it may move while the input that `is_rising` picks out rises.
    pub fn trend(&self, is_rising: &impl Fn(Input<Number>) -> bool) -> Trend {
        let (operation, operands) = match self {
            Self::Number(number) if is_rising(Input::Number(number)) => return Trend::RISING,
            Self::Control(control) if is_rising(Input::Control(*control)) => return Trend::RISING,
            Self::Apply(operation, operands) => (operation, operands),
            _ => return Trend::STEADY,
        };
        let mut trend = operands[0].trend(is_rising);
        for (place, operand) in operands.iter().enumerate().skip(1) {
            let own = operand.trend(is_rising);
            trend = match operation {
                Operation::Add => trend.or(own),
                Operation::Subtract => trend.or(own.reversed()),
                Operation::Multiply if place == 1 => trend.times(operand).or(own.times(&operands[0])),
                Operation::Multiply | Operation::Divide => trend.times(operand).or(own).or(own.reversed()),
            };
        }
        trend
    }
}

impl Expression {
    /// Its value. A control that is not given is undefined.
    #[inline]
    pub fn value(&self, numbers: &[Real], controls: &[f64]) -> f64 {
        self.evaluate(&|input| match input {
            Input::Number(&number) => numbers[number as usize].get(),
            Input::Control(control) => controls.get(control).copied().unwrap_or(f64::NAN),
        })
    }

    /// The same, with each number and control replaced by what `replace` gives for it.
    pub fn substitute(&self, replace: &impl Fn(Input<u32>) -> Self) -> Self {
        match self {
            Self::Number(number) => replace(Input::Number(number)),
            Self::Control(control) => replace(Input::Control(*control)),
            Self::Apply(operation, operands) => {
                Self::Apply(*operation, operands.iter().map(|operand| operand.substitute(replace)).collect())
            }
            Self::Constant(value) => Self::Constant(*value),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

impl Relation {
    /// No relation holds of an undefined number. Two that differ by rounding alone are equal.
    #[inline]
    pub fn holds(self, left: f64, right: f64) -> bool {
        let slack = ROUNDING * left.abs().max(right.abs()).clamp(1.0, f64::MAX);
        let difference = if left == right { 0.0 } else { left - right };
        match self {
            Self::Less => difference < -slack,
            Self::AtMost => difference <= slack,
            Self::Equal => difference.abs() <= slack,
            Self::Unequal => difference.abs() > slack,
            Self::AtLeast => difference >= -slack,
            Self::Greater => difference > slack,
        }
    }

    /// The relation that holds of two defined numbers just where this one does not.
    pub fn opposite(self) -> Self {
        match self {
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::AtLeast => Self::Less,
            Self::Greater => Self::AtMost,
        }
    }

    /// The moves of the left side, against the right, that can make it true.
    pub fn helped_by(self) -> Trend {
        match self {
            Self::Less | Self::AtMost => Trend::RISING.reversed(),
            Self::Equal | Self::Unequal => Trend::EITHER,
            Self::AtLeast | Self::Greater => Trend::RISING,
        }
    }

    pub fn is_strict(self) -> bool {
        matches!(self, Self::Less | Self::Unequal | Self::Greater)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Comparison<Number = u32> {
    pub relation: Relation,
    pub left: Expression<Number>,
    pub right: Expression<Number>,
}

impl<Number> Comparison<Number> {
    /// The comparison that holds wherever `expression` is defined.
    pub fn is_defined(expression: Expression<Number>) -> Self {
        Self { relation: Relation::AtMost, left: expression, right: Expression::constant(f64::INFINITY) }
    }

    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(Input<'a, Number>)) {
        self.left.visit(visit);
        self.right.visit(visit);
    }

    pub fn has_control(&self) -> bool {
        self.left.has_control() || self.right.has_control()
    }
}

impl Comparison {
    #[inline]
    pub fn holds(&self, numbers: &[Real], controls: &[f64]) -> bool {
        self.relation.holds(self.left.value(numbers, controls), self.right.value(numbers, controls))
    }

    /// The left side less the right.
    pub fn difference(&self, numbers: &[Real]) -> f64 {
        self.left.value(numbers, &[]) - self.right.value(numbers, &[])
    }

    /// Its relation, or the one that holds where it fails.
    pub fn wanted(&self, positive: bool) -> Relation {
        if positive { self.relation } else { self.relation.opposite() }
    }

    /// The moves of `number` that can make it hold, or make it fail.
    pub fn helpful_moves(&self, number: u32, positive: bool) -> Trend {
        let is_number = |input: Input<u32>| matches!(input, Input::Number(&read) if read == number);
        let trend = self.left.trend(&is_number).or(self.right.trend(&is_number).reversed());
        let helped_by = self.wanted(positive).helped_by();
        Trend { rises: trend.overlaps(helped_by), falls: trend.reversed().overlaps(helped_by) }
    }

    /// The numbers that it reads, each once.
    pub fn numbers(&self) -> Vec<u32> {
        let mut numbers = Vec::new();
        self.visit(&mut |input| {
            if let Input::Number(&number) = input {
                numbers.push(number);
            }
        });
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}

/// A numeric effect: `assign` has no operation, `increase` adds, and so on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Update<Number = u32> {
    pub target: Number,
    pub operation: Option<Operation>,
    pub amount: Expression<Number>,
}

impl<Number: Clone> Update<Number> {
    /// Whether it is an `increase` or a `decrease`. Any number of those may meet in one step.
    pub fn is_additive(&self) -> bool {
        matches!(self.operation, Some(Operation::Add | Operation::Subtract))
    }

    /// The target's new value, where `before` is its old one.
    pub fn result(&self, before: Expression<Number>) -> Expression<Number> {
        match self.operation {
            Some(operation) => Expression::Apply(operation, [before, self.amount.clone()].into()),
            None => self.amount.clone(),
        }
    }

    /// The ways in which it may move its target.
    pub fn trend(&self) -> Trend {
        match self.operation {
            Some(Operation::Add) => Trend::RISING.times(&self.amount),
            Some(Operation::Subtract) => Trend::RISING.times(&self.amount).reversed(),
            _ => Trend::EITHER,
        }
    }
}

impl Update {
    /// Works out the amount, which is always read in the scene before the subgoal.
    pub fn revision(&self, numbers: &[Real], controls: &[f64]) -> Revision {
        let amount = Real::new(self.amount.value(numbers, controls));
        Revision { target: self.target, operation: self.operation, amount }
    }
}

/// An update whose amount is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Revision {
    pub target: u32,
    operation: Option<Operation>,
    amount: Real,
}

impl Revision {
    pub fn apply(self, numbers: &mut [Real]) {
        let number = &mut numbers[self.target as usize];
        *number = match self.operation {
            Some(operation) => Real::new(number.get().combine(operation, self.amount.get())),
            None => self.amount,
        };
    }
}
