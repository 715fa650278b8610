//! The effects of skills and rules, listed by what they can bring about.

use crate::pddl::{Atom, Effect, Formula, Variable};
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

pub(super) fn achievers(parts: &Parts) -> Vec<Achiever<'_>> {
    let mut all = Vec::new();
    for skill in parts.skills.iter().chain(&parts.rules) {
        let conditions = vec![(&skill.precondition, skill.parameters.len())];
        add(&skill.effect, &Context { skill, variables: skill.parameters.clone(), conditions }, &mut all);
    }
    all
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
