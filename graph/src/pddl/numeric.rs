//! Reads numeric expressions, comparisons and updates, and a skill's controls.

use super::{Atom, Compiler, Effect, Expr, Formula};
use crate::Error;
use crate::expression::{Comparison, Expression, Operation, Relation, Update};
use crate::limits::CONTROLS;

pub(crate) const REWARD: &str = "reward";
pub(crate) const TOTAL_COST: &str = "total-cost";
pub(crate) const TOTAL_TIME: &str = "total-time";

/// The functions that a domain may use without declaring them.
pub(crate) const TALLIES: [&str; 3] = [REWARD, TOTAL_COST, TOTAL_TIME];

impl Compiler<'_> {
    /// Brings a skill's `:control` list into scope.
    pub fn declare_controls(&mut self, list: &Expr) -> Result<(), Error> {
        if list.word().is_some() {
            return Err(self.malformed(list, "a bracketed list such as `(?x ?y - number)`"));
        }
        let controls = self.controls.get_or_insert_default();
        for typed in Expr::typed_list(list.items(), self.file)? {
            let (name, place) = (typed.name, self.file.at(typed.line));
            if !name.starts_with('?') {
                return Err(place.error(format!("expected a control such as `?x`, found `{name}`")));
            }
            if let Some(other) = typed.types.iter().find(|&&kind| kind != "number") {
                return Err(place.error(format!("a control is a `number`, but `{name}` is a `{other}`")));
            }
            if self.scope.iter().chain(&*controls).any(|known| known == name) {
                return Err(place.error(format!("the variable `{name}` is declared twice")));
            }
            controls.push(name.to_owned());
            CONTROLS.check(controls.len(), &place)?;
        }
        Ok(())
    }

    /// The place of the control `name`, unless a quantified variable hides it.
    pub(super) fn control(&self, name: &str) -> Option<usize> {
        let place = self.controls.as_ref()?.iter().position(|control| control == name);
        place.filter(|_| self.scope.iter().all(|variable| variable != name))
    }

    /// Whether `(= left right)` is about objects, and not about numbers.
    pub(super) fn are_objects(&self, left: &Expr, right: &Expr) -> bool {
        let (Some(one), Some(other)) = (left.word(), right.word()) else { return false };
        let is_number = |name: &str, expr: &Expr| {
            self.objects.get(name).is_none()
                && (expr.number().is_some() || self.vocabulary.functions.get(name).is_some())
        };
        let has_control = self.control(one).or(self.control(other)).is_some();
        !(has_control || is_number(one, left) && is_number(other, right))
    }

    /// A comparison of an undefined number never holds, and nor does its negation.
    pub(super) fn comparison(&mut self, expr: &Expr, positive: bool) -> Result<Formula, Error> {
        let Some((sign, [left, right])) = expr.split() else {
            return Err(self.malformed(expr, "a comparison of two numbers"));
        };
        let relation = match sign {
            "<" => Relation::Less,
            "<=" => Relation::AtMost,
            ">=" => Relation::AtLeast,
            ">" => Relation::Greater,
            _ => Relation::Equal,
        };
        let relation = if positive { relation } else { relation.opposite() };
        let comparison =
            Comparison { relation, left: self.expression(left)?, right: self.expression(right)? };
        Ok(Formula::Comparison { comparison: Box::new(comparison), place: self.file.at(expr.line) })
    }

    pub(super) fn update(&mut self, expr: &Expr) -> Result<Effect, Error> {
        let Some((verb, [target, amount])) = expr.split() else {
            return Err(self.malformed(expr, "an update such as `(increase (FUNCTION ...) AMOUNT)`"));
        };
        let operation = match verb {
            "increase" => Some(Operation::Add),
            "decrease" => Some(Operation::Subtract),
            "scale-up" => Some(Operation::Multiply),
            "scale-down" => Some(Operation::Divide),
            _ => None,
        };
        let update = Update { amount: self.expression(amount)?, target: self.function(target)?, operation };
        Ok(Effect::Update(Box::new(update), self.file.at(expr.line)))
    }

    fn function(&mut self, expr: &Expr) -> Result<Atom, Error> {
        let (name, arguments) =
            expr.split().ok_or_else(|| self.malformed(expr, "a number such as `2.5` or `(width ?b)`"))?;
        let symbol = self.vocabulary.resolve_function(name, arguments.len(), &self.file.at(expr.line))?;
        Ok(Atom { symbol, terms: arguments.iter().map(|term| self.term(term)).collect::<Result<_, _>>()? })
    }

    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Expression<Atom>, Error> {
        if let Some(value) = expr.number() {
            return Ok(Expression::constant(value));
        }
        if let Some(name) = expr.word().filter(|word| word.starts_with('?')) {
            if let Some(control) = self.control(name) {
                return Ok(Expression::Control(control));
            }
            self.term(expr)?;
            let cause =
                format!("`{name}` is an object, but a number belongs here; a free number is a `:control`");
            return Err(self.error(expr, cause));
        }
        let (operation, operands) = match expr.split() {
            Some(("+", operands)) => (Operation::Add, operands),
            Some(("-", operands)) => (Operation::Subtract, operands),
            Some(("*", operands)) => (Operation::Multiply, operands),
            Some(("/", operands)) => (Operation::Divide, operands),
            _ => return self.function(expr).map(Expression::Number),
        };
        let mut operands: Vec<_> = operands.iter().map(|it| self.expression(it)).collect::<Result<_, _>>()?;
        match (operation, operands.len()) {
            (_, 0) | (Operation::Divide, 1) => Err(self.malformed(expr, "an operation on two numbers")),
            (Operation::Subtract, 1) => {
                operands.insert(0, Expression::constant(0.0));
                Ok(Expression::apply(operation, operands))
            }
            (_, 1) => Ok(operands.remove(0)),
            _ => Ok(Expression::apply(operation, operands)),
        }
    }
}
