//! The search's own time as a delay, and hiding it by searching the next decision while a subgoal runs.
//!
//! As with a chunk's delay, the work is done at once and the world is then made to live through its time.

use std::fmt::Display;

use subgoal_engine::Status;

use super::Agent;
use super::episode::{Episode, Steps};
use crate::planner::PlanOf;
use crate::{Bans, Error, Planner, Policy, Stop, Trace, World};

/// A plan from the scene that the running subgoal should bring about.
pub(super) struct Ahead<S: Planner> {
    plan: PlanOf<S>,
    /// The subgoal that it follows.
    after: S::Subgoal,
    /// The control step at which its search ends.
    ready_at: usize,
}

impl<S: Planner> Episode<S> {
    /// Has the robot stand still until the searches have ended. Returns how the world ends the episode, if it does.
    pub(super) fn wait_for_search(&mut self, world: &mut impl World) -> Result<Option<Stop>, Error> {
        while self.trace.steps < self.searching_until {
            let status = world.wait().map_err(Error::World)?;
            self.last_tried = None;
            self.trace.waited += 1;
            self.trace.tick(world)?;
            match status {
                Status::Open => {}
                Status::Goal => return Ok(Some(Stop::Goal)),
                _ => return Ok(Some(Stop::Failed)),
            }
        }
        Ok(None)
    }
}

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// The control steps that all the searches and judgements so far have taken.
    fn search_time(&self, trace: &Trace) -> f64 {
        let by_the_clock = trace.search.seconds + trace.verifier.seconds;
        let seconds = self.acting().search_rate.map_or(by_the_clock, |rate| trace.expansions as f64 / rate);
        seconds * self.acting().control_rate.unwrap_or(0.0)
    }

    /// Runs `search`, and has the robot wait for the whole control steps that it takes.
    pub(super) fn waited_for<T>(
        &mut self,
        episode: &mut Episode<S>,
        search: impl FnOnce(&mut Self, &mut Episode<S>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let before = self.search_time(&episode.trace);
        let found = search(self, episode)?;
        let steps = (self.search_time(&episode.trace) - before) as usize;
        episode.searching_until = episode.searching_until.max(episode.trace.steps) + steps;
        Ok(found)
    }

    /// Searches from the scene that the first subgoal of `plan` should bring about.
    pub(super) fn search_ahead(&mut self, episode: &mut Episode<S>, plan: &Steps<S>) -> Result<(), Error> {
        episode.ahead = None;
        let may_search = self.acting().plans_ahead() && !episode.allowance.is_spent(self.acting());
        let Some(predicted) = plan[0].predicted.as_ref().filter(|_| may_search) else { return Ok(()) };
        if self.planner.status(predicted).map_err(Error::Planner)? != Status::Open {
            return Ok(());
        }
        let mut bans = Bans::default();
        bans.anywhere.clone_from(&episode.patience.bans().anywhere);
        let before = self.search_time(&episode.trace);
        let found = self.choose(predicted, &bans, &mut episode.trace)?;
        let ready_at = episode.trace.steps + (self.search_time(&episode.trace) - before) as usize;
        if !found.steps.is_empty() {
            episode.ahead = Some(Ahead { plan: found, after: plan[0].subgoal.clone(), ready_at });
        }
        Ok(())
    }

    /// After an achieved subgoal, takes on the plan that was searched meanwhile. If that search has not ended, the robot
    /// waits for it only where the old plan has no more steps.
    pub(super) fn take_plan_ahead(&self, episode: &mut Episode<S>) {
        let Some(Ahead { plan, after, ready_at }) = episode.ahead.take() else { return };
        let was_tried = episode.journal.tries.last().is_some_and(|(tried, _)| *tried == after);
        if was_tried && (ready_at <= episode.trace.steps || episode.plan.is_empty()) {
            episode.searching_until = ready_at;
            episode.replans += 1;
            self.adopt(episode, plan, Some(self.after_a_move(episode)));
        }
    }
}
