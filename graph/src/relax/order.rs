//! A relaxed plan in an order in which it may really be carried out.

use rustc_hash::FxHashSet;

use super::costs::{COSTS, Costs, NONE};
use super::{NO_SUBGOAL, Relaxation};
use crate::condition::Literal;
use crate::{State, SubgoalId};

/// A step of a relaxed plan.
pub(crate) struct Intent {
    pub subgoal: SubgoalId,
    /// What it is for, unless that is only to move a number.
    pub aim: Option<Literal>,
    pub repeats: usize,
}

impl Relaxation {
    /// The relaxed plan from `state`, a part of the goal at a time and the nearest first. Each step follows those that it needs.
    /// Given one `part`, it is for that alone, and reads little of a large task if it can.
    pub fn ordered_plan(&self, state: &State, part: Option<Literal>) -> Option<Vec<Intent>> {
        COSTS.with_borrow_mut(|costs| {
            part.and_then(|part| costs.explore_around(self, state, part.0))
                .or_else(|| costs.explore(self, state))?;
            let (mut plan, mut stack) = (Vec::new(), vec![(part.map_or(self.goal, |it| it.0), NONE)]);
            while let Some((proposition, prepared)) = stack.pop() {
                if let Some(operator) = self.operators.get(prepared as usize) {
                    let repeats = costs.repeats.get(proposition as usize).map_or(1, |it| it.ceil() as usize);
                    let (subgoal, aim) = (SubgoalId(operator.subgoal), self.literal(proposition));
                    plan.extend((operator.subgoal != NO_SUBGOAL).then_some(Intent { subgoal, aim, repeats }));
                    continue;
                }
                let achiever = std::mem::replace(&mut costs.propositions[proposition as usize].1, NONE);
                if let Some(operator) = self.operators.get(achiever as usize) {
                    stack.push((proposition, achiever));
                    stack
                        .extend(self.in_order(&operator.needs, costs).into_iter().rev().map(|it| (it, NONE)));
                }
            }
            Some(plan)
        })
    }

    pub(super) fn literal(&self, proposition: u32) -> Option<Literal> {
        (proposition < 2 * self.ground.bit_count() as u32).then_some(Literal(proposition))
    }

    /// The cheapest come first. Yet a fact comes last if another need takes one of its predicate, as fetching a thing takes
    /// being somewhere else.
    fn in_order(&self, needs: &[u32], costs: &Costs) -> Vec<u32> {
        let predicate = |it: u32| Some(self.ground.facts.list.get(self.literal(it)?.fact() as usize)?[0]);
        let mut unsteady = FxHashSet::default();
        for &need in needs {
            let achiever = self.operators.get(costs.propositions[need as usize].1 as usize);
            let further = achiever.into_iter().flat_map(|it| &it.needs).filter_map(|&it| predicate(it));
            unsteady.extend(further.filter(|&it| Some(it) != predicate(need)));
        }
        let mut needs = needs.to_vec();
        needs.sort_by_cached_key(|&need| {
            (predicate(need).is_some_and(|it| unsteady.contains(&it)), costs.propositions[need as usize].0)
        });
        needs
    }
}
