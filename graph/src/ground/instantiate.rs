//! Turns a formula or effect into its ground form under one binding, settling all that is fixed.

use super::{Facts, Frame, Tuple};
use crate::condition::{Condition, Literal};
use crate::effect::Effect;
use crate::limits::{BINDINGS, LITERALS};
use crate::pddl::{self, Atom, Formula, Term, Variable};
use crate::{Error, Loading, Place};

pub(super) struct Instantiator<'a> {
    frame: &'a Frame,
    /// The facts that can come to hold. While they are still being found, any may.
    facts: Option<&'a Facts>,
    loading: &'a Loading,
    binding: Vec<u32>,
    blame: &'a Place,
    steps: usize,
    literals: usize,
    /// While the facts are still being found: those that the effects so far can add.
    pub added: Vec<Tuple>,
}

impl<'a> Instantiator<'a> {
    pub fn new(frame: &'a Frame, facts: Option<&'a Facts>, loading: &'a Loading) -> Self {
        Self {
            frame,
            facts,
            loading,
            binding: Vec::new(),
            blame: &frame.place,
            steps: 0,
            literals: 0,
            added: Vec::new(),
        }
    }

    pub fn bind(&mut self, arguments: &[u32], blame: &'a Place) {
        self.binding.clear();
        self.binding.extend(arguments);
        self.blame = blame;
    }

    /// Counts a step of work against the limit and the deadline.
    pub fn step(&mut self, blame: &Place) -> Result<(), Error> {
        self.steps += 1;
        self.loading.poll(self.steps)?;
        BINDINGS.check(self.steps, blame)
    }

    fn count_literal(&mut self) -> Result<(), Error> {
        self.literals += 1;
        self.step(self.blame)?;
        LITERALS.check(self.literals, self.blame)
    }

    fn object(&self, term: Term) -> u32 {
        match term {
            Term::Variable(slot) => self.binding[slot],
            Term::Object(object) => object,
        }
    }

    fn tuple(&self, atom: &Atom) -> Tuple {
        std::iter::once(atom.predicate).chain(atom.terms.iter().map(|&term| self.object(term))).collect()
    }

    /// Calls `body` for each binding of `variables` while it returns true. Returns whether it always did.
    fn each(
        &mut self,
        variables: &[Variable],
        body: &mut dyn FnMut(&mut Self) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let Some((variable, rest)) = variables.split_first() else { return body(self) };
        for object in self.frame.range(variable) {
            self.step(self.blame)?;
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
                return Ok((self.object(*left) == self.object(*right)) == *positive);
            }
            Formula::Atom { atom, positive } if !self.frame.is_fluent(atom.predicate) => {
                return Ok(self.frame.fixed.get(&self.tuple(atom)).is_some() == *positive);
            }
            Formula::Atom { atom, positive } => {
                // While the facts are unknown, any literal will do to keep the condition undecided.
                let Some(fact) = self.facts.map_or(Some(0), |facts| facts.get(&self.tuple(atom))) else {
                    return Ok(!positive);
                };
                self.count_literal()?;
                into.literals.push(Literal::new(fact, *positive));
                return Ok(true);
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
        match group.len() {
            _ if !unsettled => {}
            0 => return Ok(false),
            1 => {
                into.literals.append(&mut group[0].literals);
                into.alternatives.append(&mut group[0].alternatives);
            }
            _ => into.alternatives.push(group),
        }
        Ok(true)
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
                let tuple = self.tuple(atom);
                match self.facts {
                    Some(facts) => {
                        into.literals.extend(facts.get(&tuple).map(|fact| Literal::new(fact, *positive)))
                    }
                    None => self.added.extend(positive.then_some(tuple)),
                }
            }
            pddl::Effect::All(parts) => parts.iter().try_for_each(|part| self.add_effect(part, into))?,
            pddl::Effect::Forall(variables, body) => {
                self.each(variables, &mut |inner| inner.add_effect(body, into).map(|()| true))?;
            }
            pddl::Effect::When(formula, body) => match self.condition(formula)? {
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
