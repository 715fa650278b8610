//! What a subgoal is meant to do.

use serde::Serialize;
use subgoal_engine::{Answer, Status};

use super::dropped::Dropped;
use super::{SubgoalId, Task};
use crate::effect::Branch;
use crate::{Error, Fact, Numbers, State};

/// The relations and numbers that a subgoal should bring about. Derived facts are among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The facts that become true.
    pub add: Vec<Fact>,
    /// The facts that become false.
    pub remove: Vec<Fact>,
    /// The numbers that change, with their new values.
    #[serde(skip_serializing_if = "Numbers::is_empty")]
    pub numbers: Numbers,
}

/// None of its numbers is NaN.
impl Eq for Change {}

impl Task {
    /// Of a subgoal's outcomes that change something and keep the goal in reach, the likeliest.
    pub fn meant_successor(&self, state: &State, subgoal: SubgoalId) -> Result<Option<State>, Error> {
        let mut outcomes = self.expected_successors(state, subgoal)?;
        outcomes.retain(|(after, _)| after != state && matches!(after.status(), Status::Open | Status::Goal));
        Ok(outcomes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(after, _)| after))
    }

    /// What a subgoal is meant to do: of its outcomes that change something, the likeliest that keeps the goal in
    /// reach, or failing that the likeliest.
    pub fn change(&self, state: &State, subgoal: SubgoalId) -> Result<Change, Error> {
        self.meant_change(&self.dropped_from(state), subgoal, true)
    }

    /// The same for each of `subgoals`. Once it is no longer `thorough`, it passes over only outcomes that fail, and not dead ends,
    /// which takes far less time.
    pub(crate) fn changes(
        &self,
        state: &State,
        subgoals: impl Iterator<Item = SubgoalId>,
        thorough: impl Fn() -> bool,
    ) -> Result<Vec<Change>, Error> {
        let dropped = self.dropped_from(state);
        subgoals.map(|subgoal| self.meant_change(&dropped, subgoal, thorough())).collect()
    }

    /// What a subgoal is meant to do in a plan that goes on from `after`, which may not be its likeliest outcome.
    pub fn change_to(
        &self,
        state: &State,
        subgoal: SubgoalId,
        after: Option<&State>,
    ) -> Result<Change, Error> {
        let after = after.filter(|_| !self.has_beliefs() && !self.ground.is_simulated);
        match after.map(|after| self.branch_to(state, subgoal, after)).transpose()?.flatten() {
            Some(branch) => Ok(self.describe(&self.dropped_from(state), subgoal, &branch)),
            None => self.change(state, subgoal),
        }
    }

    fn meant_change(&self, dropped: &Dropped, subgoal: SubgoalId, thorough: bool) -> Result<Change, Error> {
        if subgoal == SubgoalId::STOP {
            return Ok(Change::default());
        }
        let (state, setting) = (dropped.state, self.setting(dropped.state, subgoal));
        let is_meant = |branch: &Branch| {
            let (mut bits, numbers) = branch.apply(&setting);
            if thorough {
                return matches!(
                    self.settle_after(state, (bits, numbers)).status(),
                    Status::Open | Status::Goal
                );
            }
            self.ground.complete(&mut bits, &numbers, Some(state.numbers()));
            self.ground.always.holds(&bits)
        };
        let mut branches =
            self.subgoal(subgoal).effect.typical_branches(&setting, self.skill_place(subgoal))?;
        // A look is meant to change nothing, unless it has some effect that does no harm.
        let is_look = self.subgoal(subgoal).sensor.is_some()
            && branches.iter().all(|it| it.is_idle(&setting) || !is_meant(it));
        branches.retain(|branch| is_look || !branch.is_idle(&setting));
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let meant = branches.iter().find(|branch| branches.len() == 1 || is_meant(branch));
        Ok(meant.or(branches.first()).map_or_else(Change::default, |it| self.describe(dropped, subgoal, it)))
    }

    fn describe(&self, dropped: &Dropped, subgoal: SubgoalId, branch: &Branch) -> Change {
        let state = dropped.state;
        let (before, (mut after, numbers)) = (state.bits(), branch.apply(&self.setting(state, subgoal)));
        self.ground.complete(&mut after, &numbers, Some(state.numbers()));

        let added = after.ones_where(before, |now, before| now & !before);
        // A fact that was dropped from the state may still hold in the world.
        let may_hold = |fact: u32| before.get(fact) || !self.is_plain(state, fact) || dropped.has(fact);
        let named = branch.literals.iter().map(|literal| literal.fact());
        let mut removed: Vec<u32> = named.filter(|&fact| !after.get(fact) && may_hold(fact)).collect();
        removed
            .extend(self.ground.rules.heads().iter().filter(|&&fact| before.get(fact) && !after.get(fact)));
        removed.sort_unstable();
        removed.dedup();
        let spelt = |fact| self.scene.spelt(&self.fact(fact));
        let mut change = Change {
            add: added.filter(|&fact| fact < self.ground.numeric.first_bit).map(spelt).collect(),
            remove: removed.into_iter().map(spelt).collect(),
            numbers: Numbers::new(),
        };
        for (place, term) in self.ground.numeric.numbers.list.iter().enumerate() {
            if numbers[place] != state.numbers()[place] && numbers[place].get().is_finite() {
                change
                    .numbers
                    .insert(self.scene.spelt(&self.frame.describe_number(term)), numbers[place].get());
            }
        }
        change
    }

    /// The search values a subgoal by repeating it until the state changes, so one that changes nothing that is read looks hopeless.
    /// This gives it the worth of one try, and then the answer's.
    pub(crate) fn spare_idle_candidates(
        &self,
        state: &State,
        answer: &mut Answer<SubgoalId>,
    ) -> Result<(), Error> {
        if self.ground.is_simulated || answer.upper == 0.0 || answer.candidates.is_empty() {
            return Ok(());
        }
        for candidate in answer.candidates[1..].iter_mut().filter(|it| it.upper == 0.0) {
            let outcomes = self.successors(state, candidate.subgoal)?;
            let idle = outcomes.iter().filter(|it| it.0 == *state).fold(0.0, |sum, it| sum + it.1);
            let spared = idle * candidate.survival.map_or(1.0, |it| 1.0 - f64::from(it.failed));
            [candidate.value, candidate.lower, candidate.upper] =
                [answer.value, answer.lower, answer.upper].map(|it| spared * it);
        }
        answer.candidates[1..].sort_by(|a, b| b.value.total_cmp(&a.value));
        Ok(())
    }
}
