//! What is left of a condition once all that the robot knows is filled in.

use super::{Belief, Facts};
use crate::condition::{Condition, Literal};
use crate::limits::RESIDUAL;
use crate::{Error, Place};

/// A formula of basic facts that are in doubt.
pub(crate) enum Residual {
    Literal(Literal),
    /// A conjunction if `all`, else a disjunction. With no parts it is true or false.
    Join {
        all: bool,
        parts: Vec<Residual>,
    },
}

impl Residual {
    fn constant(holds: bool) -> Self {
        Self::Join { all: holds, parts: Vec::new() }
    }

    pub fn as_constant(&self) -> Option<bool> {
        match self {
            Self::Join { all, parts } if parts.is_empty() => Some(*all),
            _ => None,
        }
    }

    /// It takes no more of `parts` than it needs.
    fn join(all: bool, parts: impl Iterator<Item = Result<Self, Error>>) -> Result<Self, Error> {
        let mut kept = Vec::new();
        for part in parts {
            match part? {
                Self::Join { all: own, parts } if own == all => kept.extend(parts),
                part if part.as_constant().is_some() => return Ok(part),
                part => kept.push(part),
            }
        }
        Ok(match <[Self; 1]>::try_from(kept) {
            Ok([only]) => only,
            Err(parts) => Self::Join { all, parts },
        })
    }

    pub fn holds(&self, is_true: &impl Fn(u32) -> bool) -> bool {
        match self {
            Self::Literal(literal) => is_true(literal.fact()) == literal.is_positive(),
            Self::Join { all, parts } => parts.iter().any(|part| part.holds(is_true) != *all) != *all,
        }
    }

    /// Adds the facts that it reads.
    pub fn add_facts(&self, facts: &mut Facts) {
        match self {
            Self::Literal(literal) => facts.push(literal.fact()),
            Self::Join { parts, .. } => parts.iter().for_each(|part| part.add_facts(facts)),
        }
    }
}

/// Fills in one condition. A derived fact gives way to the bodies of its rules.
struct Filling<'a> {
    belief: &'a Belief<'a>,
    controls: &'a [f64],
    blame: &'a Place,
    /// The derived facts that are being unfolded. None can be a reason for itself.
    path: Vec<u32>,
    unfolded: usize,
}

impl Filling<'_> {
    fn condition(&mut self, condition: &Condition, holds: bool) -> Result<Residual, Error> {
        let Condition { literals, alternatives } = condition;
        let parts = (0..literals.len() + alternatives.len()).map(|place| match literals.get(place) {
            Some(&literal) => self.literal(if holds { literal } else { literal.negated() }),
            None => {
                let members = alternatives[place - literals.len()].iter();
                Residual::join(!holds, members.map(|member| self.condition(member, holds)))
            }
        });
        Residual::join(holds, parts)
    }

    fn literal(&mut self, literal: Literal) -> Result<Residual, Error> {
        let (belief, fact, positive) = (self.belief, literal.fact(), literal.is_positive());
        if literal.as_drawn().is_some() || !belief.doubts.unsure.get(fact) {
            let holds = belief.setting(self.controls).holds(Literal::new(fact, true));
            return Ok(Residual::constant(holds == positive));
        }
        if belief.ground.is_basic(fact) {
            return Ok(Residual::Literal(literal));
        }
        if self.path.contains(&fact) {
            return Ok(Residual::constant(!positive));
        }
        self.path.push(fact);
        self.unfolded += self.path.len();
        RESIDUAL.check(self.unfolded, self.blame)?;
        let bodies = belief.ground.rules.of(fact).iter().map(|rule| self.condition(&rule.body, positive));
        let unfolded = Residual::join(!positive, bodies);
        self.path.pop();
        unfolded
    }
}

impl Belief<'_> {
    /// What is left of `condition`, for a subgoal with these `controls`.
    pub fn residual(
        &self,
        condition: &Condition,
        controls: &[f64],
        blame: &Place,
    ) -> Result<Residual, Error> {
        Filling { belief: self, controls, blame, path: Vec::new(), unfolded: 0 }.condition(condition, true)
    }
}
