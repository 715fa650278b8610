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
    /// A skill may give it a value where it has none.
    pub is_assigned: bool,
}

/// The role of each function. `goal_and_always` are the goal and the failure set.
pub(super) fn roles(skills: &Skills, goal_and_always: [&Formula; 2], metric: &Metric) -> Vec<Role> {
    let functions = &skills.parts.vocabulary.functions;
    let mut roles = vec![Role { is_assigned: skills.is_simulated(), ..Role::default() }; functions.len()];
    let mut conditions = goal_and_always.to_vec();
    let mut updates = Vec::new();
    for skill in skills.parts.skills.iter().chain(&skills.parts.rules) {
        conditions.push(&skill.precondition);
        skill.effect.visit(&mut |effect| match effect {
            Effect::When { condition, .. } => conditions.push(condition),
            Effect::Update(update, _) => updates.push(update),
            _ => {}
        });
    }

    let mut read = Vec::new();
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
    while let Some(function) = read.pop() {
        let role = &mut roles[function as usize];
        if !role.is_read {
            role.is_read = true;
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
