//! The ground numbers of a task, and its comparisons of them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Facts, Frame, Start, Tuple};
use crate::condition::Literal;
use crate::expression::{Arithmetic, Comparison, Expression, Input, Operation, Real};
use crate::limits::NUMBERS;
use crate::pddl::Atom;
use crate::state::Bits;
use crate::{Error, Place, Warning};

#[derive(Default)]
pub(crate) struct Numeric {
    /// The numbers in a state, each as its function and arguments.
    pub numbers: Facts,
    /// Whether each had a value at the start. No subgoal tests those for being defined.
    pub is_given: Vec<bool>,
    /// For each, the least constant amount that a subgoal adds to it or takes from it. With none it is infinite.
    pub steps: Vec<f64>,
    /// The comparisons that read no control. Each has a bit in a state.
    pub comparisons: Vec<Comparison>,
    /// The bit of the first of those, which follows the last fact's.
    pub first_bit: u32,
    /// For each number, those that read it.
    pub readers: Vec<Vec<u32>>,
    /// The comparisons that read a control.
    pub drawn: Vec<Comparison>,
    /// For each function that is read where a skill has yet to give it a value, the first such number and its line.
    pub unset: Vec<(Tuple, Place)>,
}

impl Numeric {
    /// The comparison that has the bit `fact`, unless a fact has it.
    pub fn comparison(&self, fact: u32) -> Option<&Comparison> {
        self.comparisons.get(fact.checked_sub(self.first_bit)? as usize)
    }

    /// A state's numbers. It is `None` if one that had a value at the start has none in `values`.
    pub fn read(&self, values: &FxHashMap<Tuple, Real>) -> Option<Vec<Real>> {
        let read = |(term, &is_given): (&Tuple, &bool)| match values.get(term) {
            Some(&value) => Some(value),
            None if is_given => None,
            None => Some(Real::UNDEFINED),
        };
        self.numbers.list.iter().zip(&self.is_given).map(read).collect()
    }

    /// Sets the bits of the comparisons. If they are right for the numbers `before`, only those are looked at that read
    /// one which has changed.
    pub fn compare(&self, bits: &mut Bits, numbers: &[Real], before: Option<&[Real]>) {
        let mut test = |comparison: u32| {
            bits.set(self.first_bit + comparison, self.comparisons[comparison as usize].holds(numbers, &[]));
        };
        let Some(before) = before else { return (0..self.comparisons.len() as u32).for_each(test) };
        for (number, readers) in self.readers.iter().enumerate() {
            if numbers[number] != before[number] {
                readers.iter().for_each(|&comparison| test(comparison));
            }
        }
    }
}

/// Grounds expressions, and numbers what they mention in the order first seen.
pub(super) struct Numberer<'a> {
    frame: &'a Frame,
    start: &'a Start,
    literals: FxHashMap<Comparison, Literal>,
    warned: FxHashSet<String>,
    /// The numbers that were read and have no value at the start.
    pub missing: FxHashSet<Tuple>,
    pub numeric: Numeric,
    pub warnings: Vec<Warning>,
}

impl<'a> Numberer<'a> {
    pub fn new(frame: &'a Frame, start: &'a Start, first_bit: u32) -> Self {
        let numeric = Numeric { first_bit, ..Numeric::default() };
        let (literals, warned, missing) = Default::default();
        Self { frame, start, literals, warned, missing, numeric, warnings: Vec::new() }
    }

    /// The place of a tracked number in a state.
    pub fn number(&mut self, term: Tuple, place: &Place) -> Result<u32, Error> {
        let numeric = &mut self.numeric;
        if let Some(number) = numeric.numbers.get(&term) {
            return Ok(number);
        }
        NUMBERS.check(numeric.readers.len() + 1, place)?;
        numeric.is_given.push(self.start.numbers.contains_key(&term));
        numeric.steps.push(f64::INFINITY);
        numeric.numbers.add(term);
        numeric.readers.push(Vec::new());
        Ok(numeric.readers.len() as u32 - 1)
    }

    /// The ground form of `lifted`, with all that is fixed worked out.
    pub fn expression(
        &mut self,
        lifted: &Expression<Atom>,
        binding: &[u32],
        place: &Place,
    ) -> Result<Expression, Error> {
        Ok(match lifted {
            Expression::Constant(value) => Expression::Constant(*value),
            Expression::Control(control) => Expression::Control(*control),
            Expression::Number(atom) if self.frame.is_tracked(atom.symbol) => {
                Expression::Number(self.number(atom.bound(binding), place)?)
            }
            Expression::Number(atom) => {
                Expression::Constant(self.frame.fixed_number(&atom.bound(binding)).unwrap_or(Real::UNDEFINED))
            }
            Expression::Apply(operation, operands) => {
                let operands = operands.iter().map(|operand| self.expression(operand, binding, place));
                let operands: Vec<Expression> = operands.collect::<Result<_, _>>()?;
                let mut constants = operands.iter().map(Expression::as_constant);
                let is_undefined = constants.clone().flatten().any(f64::is_nan)
                    || *operation == Operation::Divide
                        && constants.by_ref().skip(1).any(|it| it == Some(0.0));
                if is_undefined {
                    Expression::Constant(Real::UNDEFINED)
                } else {
                    Expression::apply(*operation, operands)
                }
            }
        })
    }

    /// Whether `expression` may be undefined in some state.
    pub fn is_doubtful(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Constant(value) => value.get().is_nan(),
            Expression::Control(_) => false,
            Expression::Number(number) => !self.numeric.is_given[*number as usize],
            Expression::Apply(operation, operands) => {
                let has_free_divisor = operands[1..].iter().any(|operand| operand.as_constant().is_none());
                *operation == Operation::Divide && has_free_divisor
                    || operands.iter().any(|operand| self.is_doubtful(operand))
            }
        }
    }

    /// The literal that stands for `comparison`.
    pub fn literal(&mut self, comparison: Comparison) -> Literal {
        let numeric = &mut self.numeric;
        *self.literals.entry(comparison).or_insert_with_key(|comparison| {
            if comparison.has_control() {
                numeric.drawn.push(comparison.clone());
                return Literal::drawn(numeric.drawn.len() as u32 - 1);
            }
            let index = numeric.comparisons.len() as u32;
            comparison.numbers().into_iter().for_each(|number| numeric.readers[number as usize].push(index));
            numeric.comparisons.push(comparison.clone());
            Literal::new(numeric.first_bit + index, true)
        })
    }

    /// Returns whether `lifted` has a value at the start, or may be given one. If not, it warns, once for each line.
    pub fn check_defined(
        &mut self,
        lifted: &Expression<Atom>,
        binding: &[u32],
        place: &Place,
    ) -> Result<bool, Error> {
        let mut terms = Vec::new();
        lifted.visit(&mut |input| {
            if let Input::Number(atom) = input {
                terms.push(atom.bound(binding));
            }
        });
        for term in terms.into_iter().filter(|term| self.frame.first_value(self.start, term).is_none()) {
            if self.missing.insert(term.clone()) {
                self.frame.check_missing_number(&term, place)?;
            }
            if self.frame.is_assigned(term[0]) && self.numeric.unset.iter().all(|it| it.0[0] != term[0]) {
                self.numeric.unset.push((term, place.clone()));
            }
        }
        let Err(cause) = self.start_value(lifted, binding) else { return Ok(true) };
        if self.warned.insert(place.to_string()) {
            let message =
                format!("{cause}, so a subgoal that needs it is inapplicable and no comparison of it holds");
            self.warnings.push(place.warning(message));
        }
        Ok(false)
    }

    /// Its value at the start, or the slip that leaves it with none. A control, and a number that a skill is yet to
    /// assign, are NaN and no slip.
    fn start_value(&self, lifted: &Expression<Atom>, binding: &[u32]) -> Result<f64, String> {
        match lifted {
            Expression::Constant(value) => Ok(value.get()),
            Expression::Control(_) => Ok(f64::NAN),
            Expression::Number(atom) => {
                let term = atom.bound(binding);
                match self.frame.first_value(self.start, &term) {
                    Some(value) => Ok(value),
                    None if self.frame.is_assigned(atom.symbol) => Ok(f64::NAN),
                    None => Err(format!("{} has no value", self.frame.describe_number(&term))),
                }
            }
            Expression::Apply(operation, operands) => {
                let mut result = self.start_value(&operands[0], binding)?;
                for operand in &operands[1..] {
                    let value = self.start_value(operand, binding)?;
                    if *operation == Operation::Divide && value == 0.0 {
                        let divisor = match operand {
                            Expression::Number(atom) => {
                                self.frame.describe_number(&atom.bound(binding)).to_string()
                            }
                            _ => "the divisor".to_owned(),
                        };
                        return Err(format!("a division by zero: {divisor} is 0"));
                    }
                    result = result.combine(*operation, value);
                }
                Ok(result)
            }
        }
    }
}
