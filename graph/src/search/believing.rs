//! A search in scenes with hidden facts: the belief that it keeps, and what that makes of its answers.

use subgoal_engine::{Answer, Limits, Status, Stop};

use super::SceneSearch;
use super::filter::{Filter, Sight, Tried};
use super::tree::{TreeStep, tree};
use crate::{Error, Loading, Place, Scene, SearchError, SubgoalId};

impl SceneSearch {
    /// Moves on to what is in `sight`, after a subgoal if one was `tried`, and keeps what it has learned of the hidden facts.
    /// `place` names the facts in errors. On bad input the search stays where it was.
    ///
    /// A confidence that is as it was in the last scene is no new evidence. What the belief had ruled out is taken in all the
    /// same, and is among the next [`warnings`](Self::warnings).
    pub fn update(
        &mut self,
        tried: Option<&Tried>,
        sight: Sight,
        place: &Place,
        loading: &Loading,
    ) -> Result<(), SearchError> {
        if let Some(Tried { did, saw }) = tried {
            self.task.check_call(did)?;
            let observes = self.task.skills().observes(did);
            if saw.is_some() && !observes {
                return Err(place.error(format!("{did} observes nothing, so it takes no `saw`")).into());
            }
            if saw.is_none() && observes && self.filter.is_some() && matches!(sight, Sight::Facts(..)) {
                return Err(place.error(format!("{did} observes, so give what it `saw`")).into());
            }
        }
        match (self.filter.clone(), sight) {
            (Some(mut filter), sight) => {
                filter.update(&self.task, tried, sight, place)?;
                self.follow(*filter, loading)
            }
            (None, Sight::Scene(scene)) => self.observe_scene(*scene, loading),
            (None, Sight::Facts(facts, numbers)) => {
                self.observe_facts_and_numbers(facts, &numbers, place, loading)
            }
        }
    }

    /// The last scene that it was told of, with what it has learned of the hidden facts. A scene with none has no belief.
    pub fn belief(&self) -> Option<&Scene> {
        self.filter.as_deref().map(Filter::belief)
    }

    /// Moves to the belief of `filter`, and keeps that.
    pub(super) fn follow(&mut self, filter: Filter, loading: &Loading) -> Result<(), SearchError> {
        let scene = self.cut.into_iter().fold(filter.belief().clone(), Scene::cut_at);
        let moved = self.move_to(scene, loading);
        if matches!(moved, Ok(()) | Err(SearchError::Input(Error::Interrupted))) {
            self.filter = Some(Box::new(filter));
        }
        moved
    }

    /// The probability that the present scene has not failed unseen.
    pub(super) fn survival(&self) -> Result<f64, Error> {
        let unseen =
            self.belief().filter(|_| self.cut.is_none()).map_or(Ok(1.0), |it| self.task.survival(it))?;
        Ok(unseen * self.task.chance_of_having_won(&self.state)?)
    }

    /// The limits for a search that takes that `survival` for granted.
    pub(super) fn given_survival(&self, limits: &Limits, survival: f64) -> Result<Limits, Error> {
        if limits.steps_left().is_some() && self.task.may_doubt_goal() {
            let cause =
                "a horizon needs a goal that is in sight; count the steps in a number that the skills use up";
            return Err(self.task.frame.place.error(cause));
        }
        let asked = limits.asked_probability().filter(|&asked| survival < 1.0 && asked <= 1.0);
        Ok(asked
            .into_iter()
            .fold(limits.clone(), |limits, asked| limits.at_least((asked / survival).min(1.0))))
    }

    /// Restates the engine's answer for the scene: to stop is no subgoal, and a cut or a sampled belief proves nothing.
    pub(super) fn restate(&mut self, answer: &mut Answer<SubgoalId>, limits: &Limits, survival: f64) {
        self.last_plan = (answer.plan.clone(), limits.steps_left());
        answer.plan.pop_if(|last| *last == SubgoalId::STOP);
        answer.subgoal.take_if(|subgoal| *subgoal == SubgoalId::STOP);
        answer.candidates.retain(|candidate| candidate.subgoal != SubgoalId::STOP);
        let candidates =
            answer.candidates.iter_mut().flat_map(|it| [&mut it.value, &mut it.lower, &mut it.upper]);
        let own = [&mut answer.value, &mut answer.lower, &mut answer.upper];
        candidates.chain(own).chain(answer.interval.iter_mut().flatten()).for_each(|it| *it *= survival);
        answer.reached = answer.reached.map(|it| it && limits.asked_probability() <= Some(survival));

        let is_cut = self.cut.is_some() && self.belief().is_some_and(|scene| !scene.doubts.is_empty());
        answer.calibrated &= !is_cut;
        if is_cut || self.task.is_approximate() {
            answer.certified = false;
            // There may be a way that only the errors open.
            if answer.upper == 0.0 && answer.status != Status::Failed {
                (answer.upper, answer.calibrated) = (1.0, false);
            }
            if answer.stop == Stop::Proved {
                answer.stop = Stop::Exhausted;
            }
            if answer.status == Status::DeadEnd {
                answer.status = Status::Open;
            }
        }
    }

    /// The last answer's plan as a tree. A task with no hidden facts has none.
    pub(super) fn tree(&self) -> Result<Vec<TreeStep>, Error> {
        let (plan, horizon) = &self.last_plan;
        if !self.task.has_beliefs() {
            return Ok(Vec::new());
        }
        tree(&self.task, self.last_search(), &self.state, plan, *horizon)
    }
}
