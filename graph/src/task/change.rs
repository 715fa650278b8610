//! What a subgoal is meant to do.

use serde::Serialize;
use subgoal_engine::{Answer, Status};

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
        let setting = self.setting(state, subgoal);
        self.change_if(state, subgoal, |branch| {
            matches!(self.settle_after(state, branch.apply(&setting)).status(), Status::Open | Status::Goal)
        })
    }

    /// The same in far less time, at the price of passing over only outcomes that fail, and not dead ends.
    pub fn quick_change(&self, state: &State, subgoal: SubgoalId) -> Result<Change, Error> {
        self.change_if(state, subgoal, |branch| {
            let (mut bits, numbers) = branch.apply(&self.setting(state, subgoal));
            self.ground.complete(&mut bits, &numbers, Some(state.numbers()));
            self.ground.always.holds(&bits)
        })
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
            Some(branch) => Ok(self.describe(state, subgoal, &branch)),
            None => self.change(state, subgoal),
        }
    }

    /// The likeliest way for a subgoal to lead from `state` to `after`, as far as that is in sight.
    fn branch_to(&self, state: &State, subgoal: SubgoalId, after: &State) -> Result<Option<Branch>, Error> {
        if subgoal == SubgoalId::STOP {
            return Ok(None);
        }
        let setting = self.setting(state, subgoal);
        let mut branches = self.subgoal(subgoal).effect.branches(&setting, self.skill_place(subgoal))?;
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let is_only = branches.len() == 1;
        let leads_there = |branch: &Branch| {
            let (bits, numbers) = branch.apply(&setting);
            let is_dropped =
                |fact| bits.get(fact) && after.status() == Status::Open && self.would_drop(after, fact);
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

    fn change_if(
        &self,
        state: &State,
        subgoal: SubgoalId,
        is_meant: impl Fn(&Branch) -> bool,
    ) -> Result<Change, Error> {
        if subgoal == SubgoalId::STOP {
            return Ok(Change::default());
        }
        let setting = self.setting(state, subgoal);
        let mut branches =
            self.subgoal(subgoal).effect.typical_branches(&setting, self.skill_place(subgoal))?;
        // A look is meant to change nothing, unless it has some effect that does no harm.
        let is_look = self.subgoal(subgoal).sensor.is_some()
            && branches.iter().all(|it| it.is_idle(&setting) || !is_meant(it));
        branches.retain(|branch| is_look || !branch.is_idle(&setting));
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let meant = branches.iter().find(|branch| branches.len() == 1 || is_meant(branch));
        Ok(meant.or(branches.first()).map_or_else(Change::default, |it| self.describe(state, subgoal, it)))
    }

    fn describe(&self, state: &State, subgoal: SubgoalId, branch: &Branch) -> Change {
        let (before, (mut after, numbers)) = (state.bits(), branch.apply(&self.setting(state, subgoal)));
        self.ground.complete(&mut after, &numbers, Some(state.numbers()));

        let added = after.ones_where(before, |now, before| now & !before);
        // A fact that was dropped from the state may still hold in the world.
        let may_hold =
            |fact: u32| before.get(fact) || !self.is_plain(state, fact) || self.would_drop(state, fact);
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

    /// Whether `fact` would be dropped from `state`, so that its absence says nothing.
    fn would_drop(&self, state: &State, fact: u32) -> bool {
        let mut belief = self.belief(state);
        belief.bits.set(fact, true);
        let is_open = match self.has_beliefs() {
            true => self.relaxation.reduce_belief(&mut belief),
            false => self.relaxation.reduce(&mut belief.bits, None),
        };
        is_open && !belief.bits.get(fact)
    }
}
