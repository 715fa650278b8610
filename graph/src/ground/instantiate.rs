//! Turns a formula or effect into its ground form under one binding, settling all that is fixed.

use super::numeric::Numberer;
use super::query::Effort;
use super::{Facts, Frame, Start, Tuple};
use crate::condition::{Condition, Literal};
use crate::effect::Effect;
use crate::expression::{Comparison, Expression, Input, Update};
use crate::limits::{BINDINGS, LITERALS};
use crate::pddl::{self, Atom, Formula, Variable};
use crate::skills::Skill;
use crate::{Error, Loading, Place};

pub(super) struct Instantiator<'a> {
    pub frame: &'a Frame,
    /// The facts that can come to hold. While they are still being found, any may.
    facts: Option<&'a Facts>,
    pub effort: Effort<'a>,
    pub binding: Vec<u32>,
    blame: &'a Place,
    literals: usize,
    /// How many comparisons so far may be of an undefined number.
    doubts: usize,
    /// While the facts are still being found: those that the effects so far can add. A simulator can add any that is
    /// mentioned.
    pub added: Vec<Tuple>,
    pub numberer: Numberer<'a>,
}

impl<'a> Instantiator<'a> {
    pub fn new(frame: &'a Frame, start: &'a Start, facts: Option<&'a Facts>, loading: &'a Loading) -> Self {
        Self {
            frame,
            facts,
            effort: Effort::new(BINDINGS, loading),
            binding: Vec::new(),
            blame: &frame.place,
            literals: 0,
            doubts: 0,
            added: Vec::new(),
            numberer: Numberer::new(frame, start, facts.map_or(0, |facts| facts.list.len() as u32)),
        }
    }

    pub fn bind(&mut self, arguments: &[u32], blame: &'a Place) {
        self.binding.clear();
        self.binding.extend(arguments);
        self.blame = blame;
    }

    pub fn count_literal(&mut self) -> Result<(), Error> {
        self.literals += 1;
        self.effort.step(self.blame)?;
        LITERALS.check(self.literals, self.blame)
    }

    /// Calls `body` for each binding of `variables` while it returns true. Returns whether it always did.
    pub fn each(
        &mut self,
        variables: &[Variable],
        body: &mut dyn FnMut(&mut Self) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let Some((variable, rest)) = variables.split_first() else { return body(self) };
        for object in self.frame.range(variable) {
            self.effort.step(self.blame)?;
            self.binding.push(object);
            let go_on = self.each(rest, body)?;
            self.binding.pop();
            if !go_on {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The ground condition, or `None` if it can never hold.
    pub fn condition(&mut self, formula: &Formula) -> Result<Option<Condition>, Error> {
        let mut condition = Condition::default();
        Ok(self.require(formula, &mut condition)?.then_some(condition))
    }

    /// Adds `formula` to what `into` requires. Returns whether it can hold.
    fn require(&mut self, formula: &Formula, into: &mut Condition) -> Result<bool, Error> {
        let mut group = Vec::new();
        let unsettled = match formula {
            Formula::Equal { terms: [left, right], positive } => {
                return Ok((left.bound(&self.binding) == right.bound(&self.binding)) == *positive);
            }
            Formula::Atom { atom, positive }
                if self.frame.is_fixed(atom.symbol, atom.terms.iter().map(|it| it.bound(&self.binding))) =>
            {
                return Ok(self.frame.fixed.get(&atom.bound(&self.binding)).is_some() == *positive);
            }
            Formula::Atom { atom, positive } => {
                if self.facts.is_none() && self.frame.skills.is_simulated() {
                    self.added.push(atom.bound(&self.binding));
                }
                // While the facts are unknown, any literal will do to keep the condition undecided.
                let Some(fact) = self.facts.map_or(Some(0), |facts| facts.get(&atom.bound(&self.binding)))
                else {
                    return Ok(!positive);
                };
                self.count_literal()?;
                into.literals.push(Literal::new(fact, *positive));
                return Ok(true);
            }
            Formula::Comparison { comparison, place } => {
                let left = self.expression(&comparison.left, place)?;
                let right = self.expression(&comparison.right, place)?;
                return self.compare(Comparison { relation: comparison.relation, left, right }, into);
            }
            Formula::Join { all: true, parts } => {
                return parts.iter().try_fold(true, |holds, part| Ok(holds && self.require(part, into)?));
            }
            Formula::Quantified { all: true, variables, body } => {
                return self.each(variables, &mut |inner| inner.require(body, into));
            }
            Formula::Join { parts, .. } => parts.iter().try_fold(true, |unsettled, part| {
                Ok::<_, Error>(unsettled && self.offer(part, &mut group)?)
            })?,
            Formula::Quantified { variables, body, .. } => {
                self.each(variables, &mut |inner| inner.offer(body, &mut group))?
            }
        };
        if unsettled {
            if group.is_empty() {
                return Ok(false);
            }
            into.add_group(group);
        }
        Ok(true)
    }

    fn expression(&mut self, lifted: &Expression<Atom>, place: &Place) -> Result<Expression, Error> {
        let ground = self.numberer.expression(lifted, &self.binding, place)?;
        if self.numberer.is_doubtful(&ground) {
            self.doubts += 1;
            self.numberer.check_defined(lifted, &self.binding, place)?;
        }
        Ok(ground)
    }

    /// Adds a comparison to what `into` requires. Returns whether it can hold.
    fn compare(&mut self, comparison: Comparison, into: &mut Condition) -> Result<bool, Error> {
        let sides = [&comparison.left, &comparison.right].map(Expression::as_constant);
        if let [Some(left), Some(right)] = sides {
            return Ok(comparison.relation.holds(left, right));
        }
        if sides.into_iter().flatten().any(f64::is_nan) {
            return Ok(false);
        }
        self.count_literal()?;
        into.literals.push(self.numberer.literal(comparison));
        Ok(true)
    }

    /// The ground precondition of `skill`, which includes that its effect meets no undefined number and has no clash.
    pub fn precondition(&mut self, skill: &Skill) -> Result<Option<Condition>, Error> {
        let mut condition = Condition::default();
        let needs_guards = self.frame.reads_numbers() && !self.frame.skills.is_simulated();
        let midway = skill.onset.map(|onset| &self.frame.midway[onset]);
        let can_hold = self.require(&skill.precondition, &mut condition)?
            && midway.map_or(Ok(true), |midway| self.require(midway, &mut condition))?
            && (!needs_guards
                || self.guard(&skill.effect, &mut condition)?
                    && self.avoid_clashes(skill, &mut condition)?);
        Ok(can_hold.then_some(condition))
    }

    /// Adds to what `into` requires that `effect` meets no undefined number. Returns whether that can hold.
    fn guard(&mut self, effect: &pddl::Effect, into: &mut Condition) -> Result<bool, Error> {
        match effect {
            pddl::Effect::Update(update, place) => {
                let is_tracked = self.frame.is_tracked(update.target.symbol);
                let result = is_tracked.then(|| update.result(Expression::Number(update.target.clone())));
                let (lifted, mut is_read) = (result.as_ref().unwrap_or(&update.amount), true);
                lifted.visit(&mut |input| {
                    is_read &=
                        !matches!(input, Input::Number(atom) if self.frame.is_only_checked(atom.symbol))
                });
                if !is_read {
                    let is_defined = self.numberer.check_defined(lifted, &self.binding, place)?;
                    self.doubts += usize::from(!is_defined);
                    return Ok(is_defined);
                }
                let result = self.expression(lifted, place)?;
                Ok(!self.numberer.is_doubtful(&result)
                    || self.compare(Comparison::is_defined(result), into)?)
            }
            pddl::Effect::Set { .. } => Ok(true),
            pddl::Effect::All(parts) => {
                parts.iter().try_fold(true, |holds, it| Ok(holds && self.guard(it, into)?))
            }
            pddl::Effect::Chance(branches) => {
                branches.iter().try_fold(true, |holds, it| Ok(holds && self.guard(&it.1, into)?))
            }
            pddl::Effect::Forall(variables, body) => {
                self.each(variables, &mut |inner| inner.guard(body, into))
            }
            pddl::Effect::When { condition, otherwise, effect } => {
                let doubts = self.doubts;
                let mut taken = self.condition(condition)?;
                if let Some(guarded) = &mut taken
                    && !self.guard(effect, guarded)?
                {
                    taken = None;
                }
                if self.doubts == doubts {
                    return Ok(true);
                }
                let group: Vec<Condition> = taken.into_iter().chain(self.condition(otherwise)?).collect();
                let can_hold = !group.is_empty();
                into.add_group(group);
                Ok(can_hold)
            }
        }
    }

    /// Adds an alternative to `group`. Returns false if it always holds, which settles the group.
    fn offer(&mut self, formula: &Formula, group: &mut Vec<Condition>) -> Result<bool, Error> {
        let member = self.condition(formula)?;
        let always = member.as_ref().is_some_and(Condition::is_trivial);
        group.extend(member);
        Ok(!always)
    }

    pub fn effect(&mut self, effect: &pddl::Effect) -> Result<Effect, Error> {
        let mut ground = Effect::default();
        self.add_effect(effect, &mut ground)?;
        Ok(ground)
    }

    fn add_effect(&mut self, effect: &pddl::Effect, into: &mut Effect) -> Result<(), Error> {
        match effect {
            pddl::Effect::Set { atom, positive } => {
                self.count_literal()?;
                let tuple = atom.bound(&self.binding);
                match self.facts {
                    Some(facts) => {
                        into.literals.extend(facts.get(&tuple).map(|fact| Literal::new(fact, *positive)))
                    }
                    None => self.added.extend(positive.then_some(tuple)),
                }
            }
            pddl::Effect::Update(update, place) if self.frame.is_tracked(update.target.symbol) => {
                self.count_literal()?;
                let target = self.numberer.number(update.target.bound(&self.binding), place)?;
                let amount = self.expression(&update.amount, place)?;
                if let Some(size) =
                    amount.as_constant().map(f64::abs).filter(|&it| it > 0.0 && update.is_additive())
                {
                    let step = &mut self.numberer.numeric.steps[target as usize];
                    *step = step.min(size);
                }
                into.updates.push(Update { target, operation: update.operation, amount });
            }
            pddl::Effect::Update(..) => {}
            pddl::Effect::All(parts) => parts.iter().try_for_each(|part| self.add_effect(part, into))?,
            pddl::Effect::Forall(variables, body) => {
                self.each(variables, &mut |inner| inner.add_effect(body, into).map(|()| true))?;
            }
            pddl::Effect::When { condition, effect: body, .. } => match self.condition(condition)? {
                None => {}
                Some(condition) if condition.is_trivial() => self.add_effect(body, into)?,
                Some(condition) => {
                    let body = self.effect(body)?;
                    into.conditional.extend((!body.is_empty()).then_some((condition, body)));
                }
            },
            pddl::Effect::Chance(branches) => {
                let ground =
                    branches.iter().map(|(probability, branch)| Ok((*probability, self.effect(branch)?)));
                let ground: Vec<_> = ground.collect::<Result<_, Error>>()?;
                if ground.iter().any(|(_, branch)| !branch.is_empty()) {
                    into.chances.push(ground);
                }
            }
        }
        Ok(())
    }
}
