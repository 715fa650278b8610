//! The condition that blocks a part of the goal, by regression through the skills that could bring it about.

use rustc_hash::FxHashSet;

use super::judge::{Fault, Judge};
use super::{Cause, Explainer};
use crate::ground::Tuple;
use crate::pddl::{Atom, Effect, Formula, Term, Variable};
use crate::skills::Skill;

/// The bindings of each effect, or the alternatives of a condition, that are followed up.
const MOST_WAYS: usize = 8;

/// The conditions that are followed one behind another.
const LONGEST_CHAIN: usize = 256;

/// A fact, and whether it is wanted true.
type Wanted = (Tuple, bool);

/// One effect of a skill or a rule that sets a fact.
#[derive(Clone)]
struct Achiever<'a> {
    skill: &'a Skill,
    /// The skill's parameters, and then the variables of each `forall` around the effect.
    variables: Vec<&'a Variable>,
    /// The conjuncts of the precondition and of each `when` around it, each with the variables in its scope.
    conditions: Vec<(&'a Formula, usize)>,
}

impl<'a> Achiever<'a> {
    fn within(&self, condition: &'a Formula) -> Self {
        let mut inner = self.clone();
        inner.conditions.extend(condition.conjuncts().into_iter().map(|it| (it, self.variables.len())));
        inner
    }

    fn collect(&self, effect: &'a Effect, wanted: &Wanted, all: &mut Vec<(Self, &'a Atom)>) {
        match effect {
            Effect::Set { atom, positive } if (atom.symbol, *positive) == (wanted.0[0], wanted.1) => {
                all.push((self.clone(), atom));
            }
            Effect::Set { .. } | Effect::Update(..) => {}
            Effect::All(parts) => parts.iter().for_each(|part| self.collect(part, wanted, all)),
            Effect::Chance(branches) => branches.iter().for_each(|it| self.collect(&it.1, wanted, all)),
            Effect::When { condition, effect, .. } => self.within(condition).collect(effect, wanted, all),
            Effect::Forall(variables, body) => {
                let mut inner = self.clone();
                inner.variables.extend(variables);
                inner.collect(body, wanted, all);
            }
        }
    }
}

/// A subgoal or a rule that would bring a fact about, with what it lacks.
struct Way<'a> {
    skill: &'a Skill,
    binding: Vec<u32>,
    faults: Vec<Fault<'a>>,
    /// How many of those no skill changes. A way with one is mostly a senseless choice of arguments, so it comes last.
    fixed: usize,
}

struct Regression<'a, 'j> {
    explainer: &'a Explainer<'a>,
    judge: &'j Judge<'j>,
    /// The facts that are being explained, and those that led only in a circle.
    followed: FxHashSet<Wanted>,
    /// Whether a circle will do, since there is nothing else.
    takes_circles: bool,
}

fn wanted(fault: &Fault) -> Option<Wanted> {
    let Formula::Atom { atom, positive } = fault.formula else { return None };
    Some((atom.bound(&fault.binding), *positive))
}

impl<'a> Regression<'a, '_> {
    /// Binds the rest of the variables so that `atom` is `fact`, and keeps the ways that lack the least.
    fn bind(
        &self,
        of: (&Achiever<'a>, &Atom),
        fact: &Tuple,
        binding: &mut Vec<u32>,
        ways: &mut Vec<Way<'a>>,
    ) {
        let ((achiever, atom), frame) = (of, &self.explainer.task.frame);
        let is_bound = |(formula, scope): &&(&Formula, usize)| {
            let is_free =
                |it: &Term| matches!(*it, Term::Variable(slot) if (binding.len()..*scope).contains(&slot));
            !formula.terms().iter().any(is_free)
        };
        let faults = |&(formula, scope): &(&'a Formula, usize)| {
            let padded = binding.iter().copied().chain(std::iter::repeat(0));
            self.judge.faults(formula, &Vec::from_iter(padded.take(scope)), 1)
        };
        let faults: Vec<_> = achiever.conditions.iter().filter(is_bound).flat_map(faults).collect();
        let fixed = faults.iter().filter(|it| self.judge.is_fixed(it.formula)).count();
        let place = ways.partition_point(|it| (it.fixed, it.faults.len()) <= (fixed, faults.len()));
        let is_circular = faults.iter().filter_map(wanted).any(|it| self.followed.contains(&it));
        if place == MOST_WAYS || is_circular && !self.takes_circles {
            return;
        }
        let Some(variable) = achiever.variables.get(binding.len()) else {
            let is_fact = atom.bound(binding) == *fact;
            if is_fact && !faults.is_empty() {
                ways.insert(place, Way { skill: achiever.skill, binding: binding.clone(), faults, fixed });
                ways.truncate(MOST_WAYS);
            }
            return;
        };
        let given =
            atom.terms.iter().position(|&it| it == Term::Variable(binding.len())).map(|it| fact[it + 1]);
        let objects: Vec<u32> = match given {
            Some(object) => frame.has_type(object, variable).then_some(object).into_iter().collect(),
            None => frame.range(variable).collect(),
        };
        // A binding takes about as long here as sixteen of a quantifier's.
        for object in objects.into_iter().take_while(|_| !self.explainer.effort.spend(16)) {
            binding.push(object);
            self.bind(of, fact, binding, ways);
            binding.pop();
        }
    }

    /// Why `fault` cannot come to hold: each "this needs that", and then how the last one ends.
    fn chain(&mut self, fault: &Fault, depth: usize) -> Option<(Vec<Cause>, String)> {
        let end = |words: &str| Some((Vec::new(), words.to_owned()));
        if let Some(numbers) = self.explainer.numbers(self.judge, fault) {
            return end(&format!("{numbers}, and nothing within reach changes that enough"));
        } else if self.judge.is_fixed(fault.formula) {
            return end("that is false, and no skill changes it");
        }
        let Some(wanted) = wanted(fault) else { return self.among_alternatives(fault, depth) };
        let (parts, mut achievers) = (&self.explainer.task.skills().parts, Vec::new());
        for skill in parts.skills.iter().chain(&parts.rules) {
            let whole =
                Achiever { skill, variables: skill.parameters.iter().collect(), conditions: Vec::new() };
            whole.within(&skill.precondition).collect(&skill.effect, &wanted, &mut achievers);
        }
        let frame = &self.explainer.task.frame;
        // A durative action, or a chance of 0, may leave an effect under a condition that is plainly false.
        let is_never =
            |it: &(&Formula, usize)| matches!(it.0, Formula::Join { all: false, parts } if parts.is_empty());
        achievers.retain(|(achiever, atom)| {
            !achiever.conditions.iter().any(is_never)
                && atom.terms.iter().zip(&wanted.0[1..]).all(|(&term, &object)| match term {
                    Term::Object(constant) => constant == object,
                    Term::Variable(slot) => frame.has_type(object, achiever.variables[slot]),
                })
        });
        if achievers.is_empty() && !parts.vocabulary.is_derived(wanted.0[0]) {
            return end("no skill brings that about");
        } else if achievers.is_empty() || depth == LONGEST_CHAIN || self.explainer.is_spent() {
            return end("nothing within reach brings that about");
        }
        if !self.followed.insert(wanted.clone()) {
            return end("those wait for each other").filter(|_| self.takes_circles);
        }
        let mut ways = Vec::new();
        achievers
            .iter()
            .for_each(|(own, atom)| self.bind((own, atom), &wanted.0, &mut Vec::new(), &mut ways));
        if ways.is_empty() && self.takes_circles {
            return end("nothing within reach brings that about");
        }
        ways.into_iter().find_map(|mut way| {
            way.faults.sort_by_key(|it| !self.judge.is_fixed(it.formula));
            let (fault, (mut links, end)) =
                way.faults.iter().find_map(|it| Some((it, self.chain(it, depth + 1)?)))?;
            let subject = match parts.vocabulary.is_derived(wanted.0[0]) {
                true => self.explainer.call(parts.vocabulary.predicates.name(wanted.0[0]), &wanted.0[1..]),
                false => self.explainer.call(&way.skill.name, &way.binding[..way.skill.parameters.len()]),
            };
            links.splice(
                0..0,
                Cause::joined([subject, self.explainer.condition(fault, Some(way.skill))], " needs "),
            );
            Some((links, end))
        })
    }

    /// The chain of the alternative that lacks the least.
    fn among_alternatives(&mut self, fault: &Fault, depth: usize) -> Option<(Vec<Cause>, String)> {
        let mut all = Vec::new();
        let mut add = |part, binding: &[u32]| {
            let faults = self.judge.faults(part, binding, MOST_WAYS);
            if !faults.iter().any(|it| self.judge.is_fixed(it.formula)) {
                all.push(faults);
            }
            all.len() == MOST_WAYS
        };
        match fault.formula {
            Formula::Join { parts, .. } => parts.iter().any(|part| add(part, &fault.binding)),
            Formula::Quantified { variables, body, .. } => {
                self.judge.any(variables, &mut fault.binding.clone(), &mut |inner| add(body, inner))
            }
            _ => false,
        };
        all.sort_by_key(Vec::len);
        let chain = all.iter().flatten().find_map(|it| self.chain(it, depth).filter(|own| !own.0.is_empty()));
        chain.or(Some((Vec::new(), "nothing within reach brings that about".to_owned())))
    }
}

impl Explainer<'_> {
    /// What keeps `fault` from ever holding, by a `judge` that is hopeful.
    pub(super) fn blocker(&self, judge: &Judge, fault: &Fault) -> Option<Cause> {
        let chain = |takes_circles| {
            Regression { explainer: self, judge, followed: FxHashSet::default(), takes_circles }
                .chain(fault, 0)
        };
        let (mut links, end) = chain(false).or_else(|| chain(true))?;
        if links.len() > 4 {
            links.splice(1..links.len() - 2, [Cause::new("and so on")]);
        }
        Some(
            Cause::joined(links, ", ")
                .map_or(Cause::new(&end), |it| Cause { words: format!("{it}, but {end}"), ..it }),
        )
    }
}
