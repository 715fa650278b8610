//! The effects of skills and rules, listed by what they can bring about.

use rustc_hash::FxHashMap;

use crate::ground::Tuple;
use crate::pddl::{Atom, Effect, Formula, Term, Variable};
use crate::skills::{Parts, Skill};

/// What can be asked of a fact or a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Change {
    Becomes(bool),
    Rises,
    Falls,
}

/// One effect, with all that must hold for it to happen.
#[derive(Clone)]
pub(super) struct Context<'a> {
    pub skill: &'a Skill,
    /// The parameters, and then the variables of each `forall` around the effect.
    pub variables: Vec<Variable>,
    /// The precondition and the condition of each `when` around it, each with the number of variables in its scope.
    pub conditions: Vec<(&'a Formula, usize)>,
}

pub(super) struct Achiever<'a> {
    pub change: Change,
    pub atom: &'a Atom,
    pub context: Context<'a>,
}

/// The achievers by their change, their symbol, and their first argument if that is a constant.
pub(super) struct Achievers<'a>(FxHashMap<(Change, u32, Option<u32>), Vec<Achiever<'a>>>);

impl<'a> Achievers<'a> {
    pub fn new(parts: &'a Parts) -> Self {
        let mut all = Vec::new();
        for skill in parts.skills.iter().chain(&parts.rules) {
            let conditions = vec![(&skill.precondition, skill.parameters.len())];
            add(&skill.effect, &Context { skill, variables: skill.parameters.clone(), conditions }, &mut all);
        }
        let mut lists = FxHashMap::<_, Vec<_>>::default();
        for achiever in all {
            let first =
                if let Some(&Term::Object(first)) = achiever.atom.terms.first() { Some(first) } else { None };
            lists.entry((achiever.change, achiever.atom.symbol, first)).or_default().push(achiever);
        }
        Self(lists)
    }

    /// Those that may bring about `change` in the fact or number `subject`.
    pub fn of(&self, change: Change, subject: &Tuple) -> impl Iterator<Item = &Achiever<'a>> + use<'_, 'a> {
        let general = self.0.get(&(change, subject[0], None));
        let particular = subject.get(1).and_then(|&first| self.0.get(&(change, subject[0], Some(first))));
        general.into_iter().chain(particular).flatten()
    }
}

fn add<'a>(effect: &'a Effect, context: &Context<'a>, all: &mut Vec<Achiever<'a>>) {
    match effect {
        Effect::Set { atom, positive } => {
            all.push(Achiever { change: Change::Becomes(*positive), atom, context: context.clone() });
        }
        Effect::Update(update, _) => {
            let trend = update.trend();
            for change in [trend.rises.then_some(Change::Rises), trend.falls.then_some(Change::Falls)] {
                all.extend(change.map(|change| Achiever {
                    change,
                    atom: &update.target,
                    context: context.clone(),
                }));
            }
        }
        Effect::All(parts) => parts.iter().for_each(|part| add(part, context, all)),
        Effect::Chance(branches) => branches.iter().for_each(|branch| add(&branch.1, context, all)),
        Effect::When { condition, effect, .. } => {
            let mut inner = context.clone();
            inner.conditions.push((condition, context.variables.len()));
            add(effect, &inner, all);
        }
        Effect::Forall(variables, effect) => {
            let mut inner = context.clone();
            inner.variables.extend(variables.iter().cloned());
            add(effect, &inner, all);
        }
    }
}
