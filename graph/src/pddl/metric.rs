//! Reads a `:metric`, which says what a policy costs.

use super::{Atom, Compiler, Expr};
use crate::Error;
use crate::expression::{Expression, Operation};

/// What is to be minimised: a weighted sum of numbers.
pub(crate) type Metric = Vec<(Atom, f64)>;

impl Compiler<'_> {
    /// Reads `(minimize EXPRESSION)` or `(maximize EXPRESSION)`.
    pub fn metric(&mut self, expr: &Expr) -> Result<Metric, Error> {
        let (sign, body) = match expr.split() {
            Some(("minimize" | "minimise", [body])) => (1.0, body),
            Some(("maximize" | "maximise", [body])) => (-1.0, body),
            _ => return Err(self.malformed(expr, "a metric: `minimize` or `maximize`, and a number")),
        };
        let mut metric = Metric::new();
        add_terms(&self.expression(body)?, sign, &mut metric)
            .ok_or_else(|| self.malformed(body, "a metric that is a weighted sum of numbers"))?;
        Ok(metric)
    }
}

/// Adds `weight` times `expression` to `metric`, if that is linear.
fn add_terms(expression: &Expression<Atom>, weight: f64, metric: &mut Metric) -> Option<()> {
    match expression {
        Expression::Constant(_) => {}
        Expression::Control(_) => return None,
        Expression::Number(atom) => metric.push((atom.clone(), Some(weight).filter(|it| it.is_finite())?)),
        Expression::Apply(operation @ (Operation::Add | Operation::Subtract), operands) => {
            for (place, operand) in operands.iter().enumerate() {
                let is_subtracted = place > 0 && *operation == Operation::Subtract;
                add_terms(operand, if is_subtracted { -weight } else { weight }, metric)?;
            }
        }
        Expression::Apply(Operation::Multiply, operands) => {
            let factor: f64 = operands.iter().filter_map(Expression::as_constant).product();
            let mut others = operands.iter().filter(|operand| operand.as_constant().is_none());
            let (Some(only), None) = (others.next(), others.next()) else { return None };
            add_terms(only, weight * factor, metric)?;
        }
        Expression::Apply(Operation::Divide, operands) => {
            let divisor: Option<f64> = operands[1..].iter().map(Expression::as_constant).product();
            add_terms(&operands[0], weight / divisor?, metric)?;
        }
    }
    Some(())
}
