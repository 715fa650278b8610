//! Only increases and decreases of a number may meet in one step. Any other two updates of it make a subgoal inapplicable.

use super::Tuple;
use super::instantiate::Instantiator;
use crate::Error;
use crate::condition::Condition;
use crate::pddl::Effect;
use crate::skills::Skill;

/// What lies around an update.
#[derive(Clone, Default)]
struct Around {
    /// The conditions of its `when`s, and their negations as far as those can hold.
    conditions: Vec<Condition>,
    escapes: Vec<Condition>,
    /// For each chance, its number and the branch.
    branches: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Updates {
    /// Each one's number, and whether it only adds to it.
    list: Vec<(Tuple, bool, Around)>,
    chances: usize,
}

/// Whether any binding could make two updates of `effect` clash.
pub(super) fn may_clash(effect: &Effect) -> bool {
    let (mut updates, mut has_forall) = (Vec::new(), false);
    effect.visit(&mut |part| match part {
        Effect::Update(update, _) => updates.push(update),
        Effect::Forall(..) => has_forall = true,
        _ => {}
    });
    let count = |symbol| updates.iter().filter(|it| it.target.symbol == symbol).count();
    updates.iter().any(|it| !it.is_additive() && (has_forall || count(it.target.symbol) > 1))
}

impl Instantiator<'_> {
    /// Adds to what `into` requires that no two updates of `skill` clash. Returns whether that can hold.
    pub(super) fn avoid_clashes(&mut self, skill: &Skill, into: &mut Condition) -> Result<bool, Error> {
        // A durative action's ends are steps of their own.
        let steps = match &skill.effect {
            Effect::All(ends) if skill.onset.is_some() => &ends[..],
            whole => std::slice::from_ref(whole),
        };
        for step in steps.iter().filter(|step| may_clash(step)) {
            let mut updates = Updates::default();
            self.list_updates(step, &Around::default(), &mut updates)?;
            updates.list.sort_by(|a, b| a.0.cmp(&b.0));
            for alike in updates.list.chunk_by(|a, b| a.0 == b.0) {
                for (place, (_, is_additive, own)) in alike.iter().enumerate() {
                    for (_, _, other) in alike[..place].iter().filter(|other| !(*is_additive && other.1)) {
                        self.count_literal()?;
                        let are_apart = own
                            .branches
                            .iter()
                            .any(|a| other.branches.iter().any(|b| a.0 == b.0 && a.1 != b.1))
                            || own.conditions.iter().any(|it| other.escapes.contains(it));
                        if !are_apart {
                            let escapes = [&own.escapes[..], &other.escapes].concat();
                            if escapes.is_empty() {
                                return Ok(false);
                            }
                            into.add_group(escapes);
                        }
                    }
                }
            }
        }
        Ok(true)
    }

    fn list_updates(&mut self, effect: &Effect, around: &Around, updates: &mut Updates) -> Result<(), Error> {
        match effect {
            Effect::Set { .. } => {}
            Effect::Update(update, _) => {
                updates.list.push((update.target.bound(&self.binding), update.is_additive(), around.clone()))
            }
            Effect::All(parts) => {
                parts.iter().try_for_each(|part| self.list_updates(part, around, updates))?
            }
            Effect::Forall(variables, body) => {
                self.each(variables, &mut |inner| inner.list_updates(body, around, updates).map(|()| true))?;
            }
            Effect::When { condition, otherwise, effect } => {
                if let Some(condition) = self.condition(condition)? {
                    let mut within = around.clone();
                    within.conditions.push(condition);
                    within.escapes.extend(self.condition(otherwise)?);
                    self.list_updates(effect, &within, updates)?;
                }
            }
            Effect::Chance(branches) => {
                updates.chances += 1;
                let chance = updates.chances;
                for (place, (_, branch)) in branches.iter().enumerate() {
                    let mut within = around.clone();
                    within.branches.push((chance, place));
                    self.list_updates(branch, &within, updates)?;
                }
            }
        }
        Ok(())
    }
}
