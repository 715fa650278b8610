//! Where the hazard of one subgoal comes from.

use std::collections::BTreeMap;

use subgoal_graph::{Cause, State, SubgoalId, Task};

use super::input::Pattern;
use super::model::HazardModel;
use super::situation::Situation;
use super::{Input, Names, Role};
use crate::network::Table;

/// A condition is named if the rules that have it make up this share of their source's hazard. So many are, at most.
const LEAST_SHARE: f32 = 0.3;
const MOST_CONDITIONS: usize = 2;

/// A neighbour, or the subgoal itself.
#[derive(Default)]
struct Source {
    hazard: f32,
    /// For each input and direction, the hazard of the rules that test it.
    conditions: BTreeMap<(usize, bool), f32>,
}

impl HazardModel {
    /// The largest source of the hazard that its rules give `subgoal`.
    pub fn blame(
        &self,
        names: &Names,
        task: &Task,
        state: &State,
        table: &Table,
        subgoal: SubgoalId,
    ) -> Cause {
        let situation = Situation::new(&self.reader, task, state, table);
        let (view, mut sources) = (situation.of(subgoal), BTreeMap::<Option<u32>, Source>::new());
        let rate = self.each_part(&view, |neighbour, hazard, conditions| {
            let source = sources.entry(neighbour).or_default();
            source.hazard += hazard;
            conditions
                .for_each(|it| *source.conditions.entry((it.input, it.to > it.from)).or_default() += hazard);
        });
        let largest = sources.into_iter().max_by(|a, b| a.1.hazard.total_cmp(&b.1.hazard));
        let largest = largest.filter(|it| it.1.hazard > rate && !it.1.conditions.is_empty());
        let Some((neighbour, source)) = largest else {
            let skill = &names.domain.skills[view.skill()].0;
            return Cause::new(format!("mostly the learned base rate of `{skill}`"));
        };

        let mut conditions = Vec::from_iter(source.conditions);
        conditions.sort_by(|a, b| b.1.total_cmp(&a.1));
        conditions.truncate(
            conditions
                .iter()
                .filter(|it| it.1 >= LEAST_SHARE * source.hazard)
                .count()
                .clamp(1, MOST_CONDITIONS),
        );
        let object = |role| view.object_in(role, neighbour).map(|it| task.object_name(it as usize));
        let name = |role| match (role, object(role)) {
            (Role::Moved, Some(name)) => format!("the moved {name}"),
            (_, name) => name.unwrap_or("another object").to_owned(),
        };
        let (names, mut objects) = (Names { role: &name, ..*names }, Vec::from_iter(object(Role::Neighbour)));
        let fact = |Pattern { predicate, roles }| {
            let objects =
                roles.into_iter().flatten().map(|role| format!(" {}", object(role).unwrap_or("?other")));
            format!("({}{})", names.domain.predicates[predicate].0, String::from_iter(objects))
        };
        let words = conditions.into_iter().map(|((input, is_above), _)| {
            let input: Input = self.inputs[input];
            objects.extend(input.roles().into_iter().filter_map(object));
            let (value, sign) =
                (view.number(&input, neighbour), if is_above { "holds" } else { "does not hold" });
            match input {
                Input::Fact(pattern) => return format!("{} {sign}", fact(pattern)),
                Input::Chain(near, own) => return format!("(and {} {}) {sign}", fact(near), fact(own)),
                _ => {}
            }
            names.statement(
                input,
                view.skill(),
                is_above,
                &match (value.is_nan(), is_above) {
                    (true, true) => "high".to_owned(),
                    (true, false) => "low".to_owned(),
                    (false, _) => super::input::rounded(value, 2).to_string(),
                },
            )
        });
        let words = Vec::from_iter(words).join(", and ");
        let beside = object(Role::Neighbour).map(|it| format!(" beside {it}")).unwrap_or_default();
        Cause::new(format!("a learned hazard{beside}, as {words}")).about(objects)
    }
}
