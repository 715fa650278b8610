//! A task whose states are beliefs.

use std::collections::BTreeMap;

use subgoal_engine::Status;

use super::{Atom, SubgoalId, Task};
use crate::belief::{Belief, CERTAIN, Doubts, Outcome};
use crate::condition::Condition;
use crate::ground::Start;
use crate::scene::Doubt;
use crate::{Error, Fact, Scene, State};

impl SubgoalId {
    /// To do no more, and win if the goal holds. A search is offered it in a belief that is unsure of the goal.
    pub const STOP: Self = Self(u32::MAX);
}

impl Task {
    /// Whether its states are beliefs: some facts are hidden, or nothing is seen but by sensing.
    #[inline]
    pub fn has_beliefs(&self) -> bool {
        self.ground.senses.is_some()
    }

    /// Whether its outcomes have been estimated: a belief has been sampled, or a number has a deviation.
    pub(crate) fn is_approximate(&self) -> bool {
        self.ground.senses.as_ref().is_some_and(|senses| senses.has_sampled())
            || !self.ground.deviations.is_empty()
    }

    pub(crate) fn belief(&self, state: &State) -> Belief<'_> {
        let doubts = state.doubts().cloned().unwrap_or_else(|| Doubts::none(&self.ground));
        Belief { ground: &self.ground, bits: state.bits().clone(), numbers: state.numbers().to_vec(), doubts }
    }

    pub(super) fn chance(
        &self,
        belief: &Belief,
        condition: &Condition,
        controls: &[f64],
    ) -> Result<f64, Error> {
        Ok(belief.probability(&belief.residual(condition, controls, &self.frame.place)?))
    }

    /// The probability that the goal holds in `state`.
    pub fn goal_chance(&self, state: &State) -> Result<f64, Error> {
        match state.doubts() {
            _ if state.status() != Status::Open => Ok(f64::from(state.status() == Status::Goal)),
            Some(doubts)
                if self
                    .ground
                    .goal
                    .may_hold(&self.ground.setting(state.bits(), &[], &[]), &doubts.unsure) =>
            {
                self.chance(&self.belief(state), &self.ground.goal, &[])
            }
            _ => Ok(0.0),
        }
    }

    /// Whether some state may be unsure of the goal.
    pub(crate) fn may_doubt_goal(&self) -> bool {
        let senses = self.ground.senses.as_ref();
        senses.is_some_and(|it| {
            self.ground.facts_read(&self.ground.goal).into_iter().any(|fact| !it.is_in_sight(fact))
        })
    }

    /// The state of a belief that has nothing of the failure set.
    pub(crate) fn settle_belief(&self, mut belief: Belief) -> Result<State, Error> {
        let may_hold = self.ground.goal.may_hold(&belief.setting(&[]), &belief.doubts.unsure);
        let status = if may_hold && self.chance(&belief, &self.ground.goal, &[])? >= CERTAIN {
            Status::Goal
        } else if self.relaxation.reduce_belief(&mut belief) {
            Status::Open
        } else {
            Status::DeadEnd
        };
        Ok(State::believing(belief, status))
    }

    /// The state of a scene's belief, given that the episode has not failed already, and the probability of that.
    pub(super) fn first_state(&self, mut belief: Belief) -> Result<(State, f64), Error> {
        let prior = belief.clone();
        let survival = belief.require(&belief.residual(&self.ground.always, &[], &self.frame.place)?);
        if survival == 0.0 {
            return Ok((State::believing(prior, Status::Failed), 1.0));
        }
        self.relaxation.mark_dead_ends(&mut belief);
        Ok((self.settle_belief(belief)?, survival))
    }

    /// The probability that `scene`, which is one of its own, is not in the failure set for all that is seen of it.
    pub(crate) fn survival(&self, scene: &Scene) -> Result<f64, Error> {
        let is_seen = |fact| self.ground.senses().is_in_sight(fact);
        if !self.has_beliefs() || self.ground.facts_read(&self.ground.always).into_iter().all(is_seen) {
            return Ok(1.0);
        }
        let start: Start = self.frame_of(scene)?.1;
        self.ground.believe(&start).map_or(Ok(1.0), |belief| Ok(self.first_state(belief)?.1))
    }

    /// What the robot may see come of a subgoal, short of a failure, and with no reading unless it `senses`.
    pub(crate) fn sightings<'a>(
        &'a self,
        belief: Belief<'a>,
        subgoal: SubgoalId,
        senses: bool,
    ) -> Result<Vec<Outcome<'a>>, Error> {
        belief.outcomes(self.subgoal(subgoal), self.control(subgoal), senses, self.skill_place(subgoal))
    }

    /// The state in which the episode has ended from `state`, with nothing else changed.
    pub(super) fn ended(state: &State, status: Status) -> State {
        State::new(state.bits().clone(), state.numbers().to_vec(), status)
    }

    pub(super) fn belief_successors(
        &self,
        state: &State,
        subgoal: SubgoalId,
    ) -> Result<Vec<(State, f64)>, Error> {
        let mut all: Vec<(State, f64)> = Vec::new();
        if subgoal == SubgoalId::STOP {
            all.push((Self::ended(state, Status::Goal), self.goal_chance(state)?));
        } else {
            let fitting = self.chance_of_fitting(state, subgoal)?;
            for Outcome { probability, after, .. } in self.sightings(self.belief(state), subgoal, true)? {
                let (probability, after) = (probability * fitting, self.settle_belief(after)?);
                match all.last_mut().filter(|last| last.0 == after) {
                    Some(last) => last.1 = (last.1 + probability).min(1.0),
                    None => all.push((after, probability.min(1.0))),
                }
            }
        }
        let survival: f64 = all.iter().map(|outcome| outcome.1).sum();
        all.extend((survival < CERTAIN).then(|| (Self::ended(state, Status::Failed), 1.0 - survival)));
        Ok(all)
    }

    /// The probability that a subgoal which observes nothing leaves the likeliest world of `state` as it is. A belief would hide that.
    pub fn idle_chance(&self, state: &State, subgoal: SubgoalId) -> Result<f64, Error> {
        let (own, setting) = (self.subgoal(subgoal), self.setting(state, subgoal));
        let mut branches = own.effect.typical_branches(&setting, self.skill_place(subgoal))?;
        branches.retain(|it| own.sensor.is_none() && it.is_idle(&setting));
        Ok(branches.iter().map(|it| it.probability).sum())
    }

    /// What a subgoal is expected to cost where that hangs on facts in doubt.
    pub(super) fn expected_cost(&self, state: &State, subgoal: SubgoalId, more: f64) -> Option<f64> {
        let (belief, controls) = (self.belief(state), self.control(subgoal));
        let chance = |condition: &Condition| self.chance(&belief, condition, controls).unwrap_or(1.0);
        Some(self.ground.costs.get(&self.subgoal(subgoal).call)?.expected(
            &belief.setting(controls),
            more,
            chance,
        ))
    }

    /// Whether the robot sees `fact` in `state`, or knows it by what it has done.
    pub(super) fn is_plain(&self, state: &State, fact: u32) -> bool {
        self.ground.senses.as_ref().is_none_or(|senses| {
            !senses.hidden.get(fact) && state.doubts().is_none_or(|doubts| !doubts.unsure.get(fact))
        })
    }

    /// What `belief` says of the hidden facts, by name.
    pub(crate) fn named_doubts(&self, belief: &Belief) -> Vec<Doubt> {
        let known = self.ground.senses().hidden.ones().filter(|&fact| !belief.doubts.unsure.get(fact));
        let known = known.map(|fact| Doubt::of_fact(self.fact(fact), f64::from(belief.bits.get(fact)), 0));
        belief
            .doubts
            .factors
            .iter()
            .map(|it| Doubt::new(it, |fact| self.fact(fact), 0))
            .chain(known)
            .collect()
    }

    /// The facts that are out of sight and may hold in `state`, each with its probability.
    pub fn confidences(&self, state: &State) -> BTreeMap<Fact, f64> {
        let hidden = self.believed(state).filter(|&(fact, _)| !self.is_plain(state, fact));
        hidden.map(|(fact, chance)| (self.fact(fact), chance)).collect()
    }

    /// The changeable and the derived facts that may hold in `state`, each with its probability.
    pub fn believed_atoms<'a>(&'a self, state: &'a State) -> impl Iterator<Item = (Atom<'a>, f64)> + 'a {
        let facts =
            self.believed(state).map(|(fact, chance)| (&self.ground.facts.list[fact as usize], chance));
        facts
            .filter(|(fact, _)| self.frame.is_about_focus(fact))
            .map(|(fact, chance)| (Atom::new(fact), chance))
    }

    fn believed<'a>(&'a self, state: &'a State) -> impl Iterator<Item = (u32, f64)> + 'a {
        let unsure = state.doubts().map_or(Vec::new(), |doubts| {
            let belief = self.belief(state);
            let derived = self.ground.rules.heads().iter().filter(|&&head| doubts.unsure.get(head));
            let derived = derived
                .map(|&head| (head, self.chance(&belief, &Condition::of_fact(head), &[]).unwrap_or(0.5)));
            let basic = doubts
                .factors
                .iter()
                .flat_map(|it| it.facts.iter().copied().zip(it.marginals().map(|it| it.0)));
            basic.chain(derived).collect()
        });
        let sure =
            self.holding(state.bits()).filter(|&fact| state.doubts().is_none_or(|it| !it.unsure.get(fact)));
        sure.map(|fact| (fact, 1.0)).chain(unsure)
    }
}
