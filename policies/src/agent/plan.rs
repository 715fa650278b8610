//! The loop's first step: finding the plan to follow.

use std::fmt::Display;

use super::Agent;
use super::episode::{Episode, Steps, steps};
use super::patience::{Occasion, prediction};
use super::shortlist::shortlist;
use crate::planner::PlanOf;
use crate::{Bans, Error, Event, Happening, Planner, Policy, Source, Trace};

/// To get round a subgoal that the verifier only doubts, a plan may lose this much of the value.
const WORTH_A_DOUBT: f64 = 0.05;

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// Searches, takes on the plan, and returns the probability of the goal. The first search has no `occasion`.
    pub(super) fn plan(
        &mut self,
        episode: &mut Episode<S>,
        occasion: Option<Occasion>,
    ) -> Result<f64, Error> {
        let plan = self.waited_for(episode, Self::search)?;
        if occasion.is_none() {
            episode.trace.latency = episode.trace.search.seconds + episode.trace.verifier.seconds;
        }
        let value = self.adopt(episode, plan, occasion);
        if self.acting().replan && !episode.plan.is_empty() {
            episode.value = self.planner.appraise(episode.scene()).map_err(Error::Planner)?.value;
        }
        Ok(value)
    }

    fn search(&mut self, episode: &mut Episode<S>) -> Result<PlanOf<S>, Error> {
        let Episode { journal, patience, trace, value, .. } = episode;
        let plan = self.choose(journal.last_scene(), patience.bans(), trace)?;
        // With no other way, or only a much worse one, the subgoals that the verifier refused get new draws.
        let is_much_worse = patience.has_harmless_refusal() && plan.value < f64::from(*value) - WORTH_A_DOUBT;
        if (plan.steps.is_empty() || is_much_worse) && patience.pardon(self.acting()) {
            return self.choose(journal.last_scene(), patience.bans(), trace);
        }
        Ok(plan)
    }

    /// Takes on `plan`, and returns its probability of the goal.
    pub(super) fn adopt(&self, episode: &mut Episode<S>, plan: PlanOf<S>, occasion: Option<Occasion>) -> f64 {
        episode.allowance.note(&plan, occasion);
        episode.has_moved = false;
        episode.has_explored = false;

        let value = prediction(self.acting(), &plan);
        let names = plan.steps.iter().map(|(subgoal, _)| subgoal.to_string()).collect();
        let source = plan.search.map(|search| Source { search, plan_step: 0 });
        episode.trace.add(Event { source, ..episode.trace.event(Happening::Planned { value, plan: names }) });
        episode.stops = plan.stops;
        episode.plan = steps(plan);
        value
    }

    /// Holds the rest of the plan against the real scene, and returns whether it still holds.
    pub(super) fn mend(&mut self, episode: &mut Episode<S>) -> Result<bool, Error> {
        let names = |plan: &Steps<S>| plan.iter().map(|step| step.subgoal.to_string()).collect::<Vec<_>>();
        let before = names(&episode.plan);
        let mut steps: Vec<_> =
            episode.plan.iter_mut().map(|step| (&mut step.subgoal, &mut step.predicted)).collect();
        let holds = self.planner.mend(episode.journal.last_scene(), &mut steps).map_err(Error::Planner)?;
        let plan = names(&episode.plan);
        if holds && plan != before {
            episode.trace.note(Happening::Mended { plan });
        }
        Ok(holds)
    }

    /// The best plan, or the judge's choice.
    pub(super) fn choose(
        &mut self,
        scene: &S::Scene,
        bans: &Bans<S::Subgoal>,
        trace: &mut Trace,
    ) -> Result<PlanOf<S>, Error> {
        let count = if self.judge.is_some() { self.acting().judged_plans() } else { 1 };
        let mut plans = shortlist(&mut self.planner, scene, bans, count, |_, _| true, trace)?;
        let mut chosen = 0;
        if let Some(judge) = &mut self.judge
            && plans.len() > 1
        {
            chosen = trace.verifier.time(|| judge.choose(scene, &plans)).map_err(Error::Verifier)?;
            trace.overruled += usize::from(chosen != 0);
        }
        if chosen >= plans.len() {
            return Err(Error::Verifier(format!("it chose plan {chosen} of {}", plans.len()).into()));
        }
        Ok(plans.swap_remove(chosen))
    }
}
