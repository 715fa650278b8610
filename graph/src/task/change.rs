//! What a subgoal is meant to do.

use serde::Serialize;
use subgoal_engine::Status;

use super::{SubgoalId, Task};
use crate::state::Bits;
use crate::{Error, Fact, State};

/// The relations that a subgoal should bring about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The facts that become true.
    pub add: Vec<Fact>,
    /// The facts that become false.
    pub remove: Vec<Fact>,
}

impl Task {
    /// Of a subgoal's outcomes that change something and keep the goal in reach, the likeliest.
    pub fn meant_successor(&self, state: &State, subgoal: SubgoalId) -> Result<Option<State>, Error> {
        let mut outcomes = self.successors(state, subgoal)?;
        outcomes.retain(|(after, _)| after != state && matches!(after.status, Status::Open | Status::Goal));
        Ok(outcomes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(after, _)| after))
    }

    /// What a subgoal is meant to do: of its outcomes that change something, the likeliest that keeps the goal in
    /// reach, or failing that the likeliest.
    pub fn change(&self, state: &State, subgoal: SubgoalId) -> Result<Change, Error> {
        self.change_if(state, subgoal, |after| {
            matches!(self.settle(after, Some(state)).status, Status::Open | Status::Goal)
        })
    }

    /// The same in far less time, at the price of passing over only outcomes that fail, and not dead ends.
    pub fn quick_change(&self, state: &State, subgoal: SubgoalId) -> Result<Change, Error> {
        self.change_if(state, subgoal, |after| self.ground.always.holds(&after))
    }

    fn change_if(
        &self,
        state: &State,
        subgoal: SubgoalId,
        is_meant: impl Fn(Bits) -> bool,
    ) -> Result<Change, Error> {
        let mut branches =
            self.subgoal(subgoal).effect.typical_branches(&state.bits, self.skill_place(subgoal))?;
        branches.retain(|branch| branch.apply(&state.bits) != state.bits);
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let meant = branches.iter().find(|branch| branches.len() == 1 || is_meant(branch.apply(&state.bits)));
        let Some(branch) = meant.or(branches.first()) else { return Ok(Change::default()) };
        let after = branch.apply(&state.bits);
        let added = after.ones_where(&state.bits, |now, before| now & !before);
        // A fact that was dropped from the state may still hold in the world.
        let may_hold = |fact: u32| state.bits.get(fact) || self.would_drop(state, fact);
        let mut removed: Vec<u32> = branch
            .literals
            .iter()
            .map(|literal| literal.fact())
            .filter(|&fact| !after.get(fact) && may_hold(fact))
            .collect();
        removed.sort_unstable();
        removed.dedup();
        Ok(Change {
            add: added.map(|fact| self.fact(fact)).collect(),
            remove: removed.into_iter().map(|fact| self.fact(fact)).collect(),
        })
    }

    /// Whether `fact` would be dropped from `state`, so that its absence says nothing.
    fn would_drop(&self, state: &State, fact: u32) -> bool {
        let mut bits = state.bits.clone();
        bits.set(fact, true);
        self.relaxation.reduce(&mut bits, None) && !bits.get(fact)
    }
}
