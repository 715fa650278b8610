//! The facts that a state drops, since nothing can read them any more. A person still wants to see them.

use std::cell::OnceCell;

use subgoal_engine::Status;

use super::{SubgoalId, Task};
use crate::effect::Branch;
use crate::state::Bits;
use crate::{Error, Fact, State};

/// The facts whose absence from one state says nothing. Finding them takes a whole exploration, so that is put off and done once.
pub(super) struct Dropped<'a> {
    task: &'a Task,
    pub state: &'a State,
    facts: OnceCell<Bits>,
}

impl Dropped<'_> {
    pub fn has(&self, fact: u32) -> bool {
        let (relaxation, state) = (&self.task.relaxation, self.state);
        let unread = || relaxation.unread(state.bits(), &self.task.belief(state).doubts.unsure);
        state.status() == Status::Open
            && relaxation.may_drop(fact)
            && self.facts.get_or_init(unread).get(fact)
    }
}

impl Task {
    pub(super) fn dropped_from<'a>(&'a self, state: &'a State) -> Dropped<'a> {
        Dropped { task: self, state, facts: OnceCell::new() }
    }

    /// The likeliest way for a subgoal to lead from `state` to `after`, as far as that is in sight.
    pub(super) fn branch_to(
        &self,
        state: &State,
        subgoal: SubgoalId,
        after: &State,
    ) -> Result<Option<Branch>, Error> {
        if subgoal == SubgoalId::STOP {
            return Ok(None);
        }
        let setting = self.setting(state, subgoal);
        let mut branches = self.subgoal(subgoal).effect.branches(&setting, self.skill_place(subgoal))?;
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let (is_only, dropped) = (branches.len() == 1, self.dropped_from(after));
        let leads_there = |branch: &Branch| {
            let (bits, numbers) = branch.apply(&setting);
            let is_dropped = |fact| bits.get(fact) && dropped.has(fact);
            let differs =
                |fact| self.ground.is_basic(fact) && self.is_plain(after, fact) && !is_dropped(fact);
            numbers == after.numbers()
                && !bits.ones_where(after.bits(), |own, other| own ^ other).any(differs)
        };
        Ok(branches.into_iter().find(|it| is_only || leads_there(it)))
    }

    /// `state` with those of `facts` put back that it has dropped.
    pub(crate) fn with_dropped<'a>(&self, state: &State, facts: impl IntoIterator<Item = &'a Fact>) -> State {
        let predicates = &self.skills().parts.vocabulary.predicates;
        let number =
            |fact: &Fact| self.ground.facts.get(&self.frame.tuple(predicates.get(&fact.predicate), fact)?);
        self.putting_back(state, facts.into_iter().filter_map(number))
    }

    /// The same for the state `after` a subgoal, from the one before it, as a search has that and `whole`.
    pub(crate) fn whole_after(
        &self,
        [before, whole]: [&State; 2],
        subgoal: SubgoalId,
        after: &State,
    ) -> Result<State, Error> {
        let drops = !self.keeps_all_facts && !self.ground.is_simulated;
        let branch = if drops { self.branch_to(before, subgoal, after)? } else { None };
        let bits = branch.map(|it| it.apply(&self.setting(whole, subgoal)).0);
        Ok(self.putting_back(after, bits.iter().flat_map(|bits| bits.ones())))
    }

    fn putting_back(&self, state: &State, facts: impl Iterator<Item = u32>) -> State {
        let mut whole = self.belief(state);
        let is_dropped =
            |&it: &u32| !state.bits().get(it) && self.ground.is_basic(it) && self.is_plain(state, it);
        facts.filter(is_dropped).for_each(|fact| whole.bits.set(fact, true));
        if whole.bits == *state.bits() { state.clone() } else { State::believing(whole, state.status()) }
    }
}
