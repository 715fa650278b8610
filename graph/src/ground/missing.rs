//! Refuses a task whose start, goal or rules hang on a number that the scene lacks.
//!
//! No comparison of such a number holds. That errs on the safe side, except in a rule whose fact is wanted false.

use super::query::Effort;
use super::{Frame, Ground, Start, Tuple};
use crate::expression::Input;
use crate::limits::BINDINGS;
use crate::pddl::{Effect, Formula, Variable};
use crate::state::Bits;
use crate::{Error, Loading, Place};

/// What a formula comes to, in Kleene's three values.
#[derive(Clone)]
enum Truth {
    No,
    Yes,
    /// It turns on this number, which is read here.
    Hangs(Tuple, Place),
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    /// Whether it holds at the start.
    Now,
    /// Whether it may come to hold, as all that can change might.
    Ever,
    /// The same, but a way that needs no missing number does not hide one that does.
    InAnyWay,
}

struct Inquiry<'a> {
    frame: &'a Frame,
    start: &'a Start,
    ground: &'a Ground,
    bits: &'a Bits,
    effort: Effort<'a>,
    binding: Vec<u32>,
    question: Question,
}

impl Inquiry<'_> {
    fn join(&self, all: bool, one: Truth, other: Truth) -> Truth {
        let rank = |truth: &Truth| match truth {
            Truth::No => {
                if all {
                    3
                } else {
                    0
                }
            }
            Truth::Yes => {
                if all || self.question == Question::InAnyWay {
                    1
                } else {
                    3
                }
            }
            Truth::Hangs(..) => 2,
        };
        if rank(&other) > rank(&one) { other } else { one }
    }

    fn over(&mut self, all: bool, variables: &[Variable], body: &Formula) -> Result<Truth, Error> {
        let Some((variable, rest)) = variables.split_first() else { return self.truth(body) };
        let mut sum = if all { Truth::Yes } else { Truth::No };
        for object in self.frame.range(variable) {
            self.effort.step(&self.frame.place)?;
            self.binding.push(object);
            let own = self.over(all, rest, body)?;
            self.binding.pop();
            sum = self.join(all, sum, own);
        }
        Ok(sum)
    }

    fn truth(&mut self, formula: &Formula) -> Result<Truth, Error> {
        let (frame, is_now) = (self.frame, self.question == Question::Now);
        let holds = match formula {
            Formula::Equal { terms: [left, right], positive } => {
                (left.bound(&self.binding) == right.bound(&self.binding)) == *positive
            }
            Formula::Atom { atom, positive } => {
                let fact = atom.bound(&self.binding);
                match self.ground.facts.get(&fact) {
                    Some(bit) => !is_now || self.bits.get(bit) == *positive,
                    None => frame.fixed.get(&fact).is_some() == *positive,
                }
            }
            Formula::Comparison { comparison, place } => {
                let (mut missing, mut may_change) = (None, false);
                comparison.visit(&mut |input| {
                    let Input::Number(atom) = input else { return };
                    let term = atom.bound(&self.binding);
                    may_change |= !is_now && frame.is_tracked(atom.symbol);
                    if frame.first_value(self.start, &term).is_none()
                        && (is_now || !frame.is_assigned(atom.symbol))
                    {
                        missing.get_or_insert(term);
                    }
                });
                if let Some(term) = missing {
                    return Ok(Truth::Hangs(term, place.clone()));
                }
                let [left, right] = [&comparison.left, &comparison.right].map(|side| {
                    side.evaluate(&|input| match input {
                        Input::Number(atom) => {
                            frame.first_value(self.start, &atom.bound(&self.binding)).unwrap_or(f64::NAN)
                        }
                        Input::Control(_) => f64::NAN,
                    })
                });
                may_change || comparison.relation.holds(left, right)
            }
            Formula::Join { all, parts } => {
                let none = if *all { Truth::Yes } else { Truth::No };
                return parts
                    .iter()
                    .try_fold(none, |sum, part| self.truth(part).map(|own| self.join(*all, sum, own)));
            }
            Formula::Quantified { all, variables, body } => return self.over(*all, variables, body),
        };
        Ok(if holds { Truth::Yes } else { Truth::No })
    }

    /// Refuses `formula`, which is `what`, if it hangs on a number under any binding of `variables`.
    fn check(
        &mut self,
        question: Question,
        variables: &[Variable],
        formula: &Formula,
        what: &str,
    ) -> Result<(), Error> {
        self.question = question;
        let Some((variable, rest)) = variables.split_first() else {
            let Truth::Hangs(term, place) = self.truth(formula)? else { return Ok(()) };
            let term = self.frame.describe_number(&term);
            return Err(place.error(format!("{term} has no value, and {what} depends on it")));
        };
        for object in self.frame.range(variable) {
            self.effort.step(&self.frame.place)?;
            self.binding.push(object);
            self.check(question, rest, formula, what)?;
            self.binding.pop();
        }
        Ok(())
    }
}

pub(super) fn check(
    frame: &Frame,
    start: &Start,
    ground: &Ground,
    bits: &Bits,
    loading: &Loading,
) -> Result<(), Error> {
    let effort = Effort::new(BINDINGS, loading);
    let mut inquiry =
        Inquiry { frame, start, ground, bits, effort, binding: Vec::new(), question: Question::Now };
    inquiry.check(Question::Now, &[], &frame.always, "the failure set")?;
    inquiry.check(Question::Ever, &[], &frame.goal, "the goal")?;
    let (parts, wanted_false) = (&frame.skills.parts, frame.wanted_false());
    for rule in &parts.rules {
        if parts.vocabulary.predicates.get(&rule.name).is_some_and(|head| wanted_false[head as usize]) {
            for question in [Question::Now, Question::InAnyWay] {
                inquiry.check(question, &rule.parameters, &rule.precondition, &format!("`{}`", rule.name))?;
            }
        }
    }
    Ok(())
}

impl Frame {
    /// For each predicate, whether a scene could look better than it is for lack of one of its facts.
    pub(super) fn wanted_false(&self) -> Vec<bool> {
        let parts = &self.skills.parts;
        let mut formulas = vec![&self.goal, &self.always];
        for skill in parts.skills.iter().chain(&parts.rules) {
            formulas.push(&skill.precondition);
            skill.effect.visit(&mut |effect| {
                if let Effect::When { condition, otherwise, .. } = effect {
                    formulas.extend([condition, otherwise]);
                }
            });
        }
        let mut wanted = vec![false; parts.fluent.len()];
        let mut open: Vec<_> = formulas.into_iter().map(|formula| (formula, false)).collect();
        while let Some((formula, sign)) = open.pop() {
            formula.visit(&mut |part| {
                if let Formula::Atom { atom, positive } = part
                    && *positive == sign
                    && !std::mem::replace(&mut wanted[atom.symbol as usize], true)
                {
                    let name = parts.vocabulary.predicates.name(atom.symbol);
                    open.extend(
                        parts
                            .rules
                            .iter()
                            .filter(|rule| rule.name == name)
                            .map(|rule| (&rule.precondition, true)),
                    );
                }
            });
        }
        wanted
    }
}
