//! Which of a domain's functions a task reads, and which of those its states must hold.

use crate::Skills;
use crate::expression::{Expression, Input};
use crate::pddl::{Atom, Effect, Formula, Metric, TALLIES};

/// What a function is to a task.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Role {
    /// A condition or a cost reads it, or an update of a function that is read does.
    pub is_read: bool,
    /// It is read and may change.
    pub is_tracked: bool,
    /// Only the amount of an update that nothing reads has it, so all that matters is whether it has a value.
    pub is_checked: bool,
    /// A skill may give it a value where it has none.
    pub is_assigned: bool,
}

impl Role {
    pub fn is_needed(&self) -> bool {
        self.is_read || self.is_checked
    }
}

/// The role of each function. `goal_and_always` are the goal and the failure set. Where numbers `are_evidence`, the robot reads those
/// that change under a condition.
pub(super) fn roles(
    skills: &Skills,
    goal_and_always: [&Formula; 2],
    metric: &Metric,
    are_evidence: bool,
) -> Vec<Role> {
    let functions = &skills.parts.vocabulary.functions;
    let mut roles = vec![Role { is_assigned: skills.is_simulated(), ..Role::default() }; functions.len()];
    let mut conditions = goal_and_always.to_vec();
    let (mut updates, mut read) = (Vec::new(), Vec::new());
    for skill in skills.parts.skills.iter().chain(&skills.parts.rules) {
        conditions.push(&skill.precondition);
        skill.effect.visit(&mut |effect| match effect {
            Effect::When { condition, effect, .. } => {
                conditions.push(condition);
                effect.visit(&mut |inner| match inner {
                    Effect::Update(update, _)
                        if are_evidence && !TALLIES.contains(&functions.name(update.target.symbol)) =>
                    {
                        read.extend(
                            Some(update.target.symbol)
                                .filter(|&it| metric.iter().all(|own| own.0.symbol != it)),
                        );
                    }
                    _ => {}
                });
            }
            Effect::Update(update, _) => updates.push(update),
            _ => {}
        });
    }

    for condition in conditions {
        condition.visit(&mut |part| {
            if let Formula::Comparison { comparison, .. } = part {
                read.extend([&comparison.left, &comparison.right].into_iter().flat_map(functions_in));
            }
        });
    }
    for update in &updates {
        let target = update.target.symbol;
        roles[target as usize].is_assigned |= update.operation.is_none();
        if metric.iter().any(|(number, _)| number.symbol == target) {
            read.extend(functions_in(&update.amount));
        }
        // The user's sampler and simulator are shown the scene, and may read any number in it.
        if (skills.has_sampler() || skills.is_simulated()) && !TALLIES.contains(&functions.name(target)) {
            read.push(target);
        }
    }
    for amount in updates.iter().map(|update| functions_in(&update.amount)) {
        amount.iter().for_each(|&function| roles[function as usize].is_checked = true);
        // Whether such an amount has a value may change.
        if !skills.is_simulated() && amount.iter().any(|&it| roles[it as usize].is_assigned) {
            read.extend(amount);
        }
    }
    while let Some(function) = read.pop() {
        let role = &mut roles[function as usize];
        if !role.is_read {
            (role.is_read, role.is_checked) = (true, false);
            role.is_tracked = skills.is_updated(function);
            let own = updates.iter().filter(|update| update.target.symbol == function);
            read.extend(own.flat_map(|update| functions_in(&update.amount)));
        }
    }
    roles
}

fn functions_in(expression: &Expression<Atom>) -> Vec<u32> {
    let mut functions = Vec::new();
    expression.visit(&mut |input| {
        if let Input::Number(atom) = input {
            functions.push(atom.symbol);
        }
    });
    functions
}
