//! A task's numbers by their places, for evaluators.

use super::{Atom, SubgoalId, Task};
use crate::{Slack, State};

impl Task {
    /// The numbers of `state` in a fixed order, NaN where one is undefined. An atom's symbol is a place among the
    /// [functions](crate::Skills::functions).
    pub fn number_atoms<'a>(&'a self, state: &'a State) -> impl Iterator<Item = (Atom<'a>, f64)> {
        self.ground
            .numeric
            .numbers
            .list
            .iter()
            .zip(state.numbers())
            .filter(|(term, _)| self.frame.is_about_focus(term))
            .map(|(term, it)| (Atom::new(term), it.get()))
    }

    /// The numbers that something reads and no skill changes.
    pub fn fixed_number_atoms(&self) -> impl Iterator<Item = (Atom<'_>, f64)> {
        self.frame
            .fixed_numbers
            .iter()
            .filter(|(term, _)| self.frame.is_about_focus(term))
            .map(|(term, it)| (Atom::new(term), it.get()))
    }

    /// The numbers that a subgoal changes, with their new values, in its likeliest outcome that changes any.
    pub fn changed_numbers(&self, state: &State, subgoal: SubgoalId) -> Vec<(Atom<'_>, f64)> {
        let setting = self.setting(state, subgoal);
        let branches = self.subgoal(subgoal).effect.typical_branches(&setting, self.skill_place(subgoal));
        let mut branches = branches.unwrap_or_default();
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let mut after = branches.iter().map(|branch| branch.apply(&setting).1);
        let Some(after) = after.find(|after| after != state.numbers()) else { return Vec::new() };
        let all = self.ground.numeric.numbers.list.iter().zip(state.numbers()).zip(after);
        all.filter(|((term, old), new)| *old != new && self.frame.is_about_focus(term))
            .map(|((term, _), new)| (Atom::new(term), new.get()))
            .collect()
    }

    /// For each of `subgoals`, the slack of each control. A subgoal with an unbounded control has none.
    pub fn slack(&self, state: &State, subgoals: &[SubgoalId]) -> Vec<Vec<Slack>> {
        let mut all = Vec::with_capacity(subgoals.len());
        for alike in subgoals.chunk_by(|&a, &b| self.without_control(a) == self.without_control(b)) {
            let sampler = self.built_in_sampler(state, self.without_control(alike[0]));
            let sampler = sampler.filter(|sampler| sampler.unbounded().is_none());
            all.extend(
                alike
                    .iter()
                    .map(|&it| sampler.as_ref().map_or(Vec::new(), |own| own.slack(self.control(it)))),
            );
        }
        all
    }
}
