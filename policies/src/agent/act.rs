//! The loop's second step: one try at the plan's first subgoal.

use std::fmt::Display;

use rand::Rng;
use subgoal_engine::Status;

use super::Agent;
use super::episode::{Episode, Step, Steps, steps};
use super::shortlist::shortlist;
use super::watch::Watched;
use crate::executor::Brief;
use crate::{Ending, Error, Event, Happening, Plan, Planner, Policy, World};

/// A plan within this much of the best one's value, and no longer, is as good.
const AS_GOOD: f64 = 0.01;

/// A detector's confidences wander from frame to frame, so beliefs this near are the same. A sensor's reading leaves no such slack.
const SAME_BELIEF: f64 = 0.1;

/// What came of a try.
pub(super) struct Tried {
    pub ending: Ending,
    /// The scene is the predicted one, and the subgoal has left the plan.
    pub is_achieved: bool,
    /// The scene is as it was before.
    pub is_idle: bool,
    /// Part of the scene is only remembered.
    pub is_in_doubt: bool,
}

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// Makes one try at the plan's first subgoal, or at one as good that the verifier prefers.
    pub(super) fn act<W>(
        &mut self,
        world: &mut Watched<W>,
        episode: &mut Episode<S>,
        mut plans: Vec<Steps<S>>,
    ) -> Result<Tried, Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        let (planner, watch, replans) = (&self.planner, world.watch, self.executor.acting.replan);
        let (before, first) = (episode.journal.last_scene(), &plans[0][0]);
        watch.expect(first.predicted.as_ref());

        // Where the plan predicts no scene, any change will do.
        let fit = |variant: usize, scene: &S::Scene| match &plans[variant][0].predicted {
            Some(predicted) => planner.fit(scene, before, predicted),
            None => f32::from(!planner.same(scene, before)),
        };
        let is_surprise = |variant: usize, scene: &S::Scene| {
            let predicted = plans[variant][0].predicted.as_ref();
            !watch.flickers() && !planner.is_between(scene, before, predicted) && fit(variant, scene) < 1.0
        };
        // A done signal that was wrong in the last try is likely to be wrong again from the same place.
        let is_stalled = episode.patience.is_stalled(&first.subgoal, first.odds, &self.executor.acting);
        let is_too_soon = |_, scene: &S::Scene| {
            watch.flickers()
                || is_stalled
                    && planner.same(scene, before)
                    && planner.belief_gap(scene, before) <= SAME_BELIEF
        };
        let brief = Brief {
            subgoals: plans.iter().map(|plan| &plan[0].subgoal).collect(),
            fit: &fit,
            is_surprise: replans.then_some(&is_surprise),
            is_too_soon: (is_stalled || watch.is_tracking()).then_some(&is_too_soon),
            is_stalled,
            may_doubt: replans && episode.patience.may_doubt(),
            insists: episode.patience.insists(),
        };

        let trace = &mut episode.trace;
        let what = Happening::Began { subgoal: first.subgoal.to_string() };
        trace.add(Event { source: first.source, ..trace.event(what) });
        let (began, step) = (trace.events.len(), trace.steps);
        let (ending, variant) = self.executor.attempt(world, &brief, episode.seed, trace)?;
        if variant > 0 {
            let what = Happening::Switched { subgoal: plans[variant][0].subgoal.to_string() };
            trace.insert(began, Event { source: plans[variant][0].source, ..Event::new(step, what) });
        }

        let (seen, Step { subgoal, predicted, .. }) =
            (world.look().map_err(Error::World)?, &plans[variant][0]);
        let saw = world.world.sensed(subgoal).map_err(Error::World)?;
        saw.into_iter().for_each(|saw| trace.note(Happening::Sensed { saw }));
        let was_done = ending == Ending::Done || saw.is_some() || !planner.same(&seen, before);
        let after = self.planner.believe(seen, was_done.then_some((subgoal, saw))).map_err(Error::Planner)?;
        let is_as =
            |other| self.planner.belief_gap(&after, other) <= if saw.is_some() { 1e-6 } else { SAME_BELIEF };
        let is_idle = is_as(before) && self.planner.same(&after, before);
        let is_achieved = match predicted {
            _ if matches!(ending, Ending::Over(Status::Failed | Status::DeadEnd)) => false,
            Some(predicted) => is_as(predicted) && self.planner.fit(&after, before, predicted) == 1.0,
            None => !is_idle,
        };
        let tried = Tried { ending, is_achieved, is_idle, is_in_doubt: watch.is_partial() };
        episode.last_tried = Some(subgoal.clone());
        episode.plan = plans.swap_remove(variant);
        if episode.trace.steps > step {
            episode.note_try(after, tried.is_idle);
        } else {
            *episode.journal.last_scene_mut() = after;
        }
        if !tried.is_idle {
            episode.has_moved = true;
            episode.patience.scene_changed();
        }
        if tried.is_achieved {
            episode.trace.note(Happening::Achieved);
            episode.plan.pop_front();
        }
        Ok(tried)
    }

    /// A try that tests one of the planner's assumptions, if it has one to test.
    pub(super) fn experiment(&mut self, episode: &mut Episode<S>) -> Result<Option<Steps<S>>, Error> {
        let (scene, bans) = (episode.journal.last_scene(), episode.patience.bans());
        let experiment =
            self.planner.experiment(scene, bans, episode.rng.random()).map_err(Error::Planner)?;
        episode.has_explored |= experiment.is_some();
        Ok(experiment.map(steps))
    }

    /// The episode's plan, which it gives away, and those as good that start otherwise. Or a random subgoal.
    pub(super) fn plans_on_offer(&mut self, episode: &mut Episode<S>) -> Result<Vec<Steps<S>>, Error> {
        let own = std::mem::take(&mut episode.plan);
        let (scene, bans) = (episode.journal.last_scene(), episode.patience.bans());
        if episode.rng.random::<f64>() < self.acting().explore {
            let random = self.planner.explore(scene, bans, episode.rng.random()).map_err(Error::Planner)?;
            if !random.steps.is_empty() {
                episode.has_explored = true;
                return Ok(vec![steps(random)]);
            }
        }
        let variants = self.acting().variants.unwrap_or(1);
        if variants < 2 {
            return Ok(vec![own]);
        }
        let is_as_good = |best: &Plan<_, _>, other: &Plan<_, _>| {
            other.value >= best.value - AS_GOOD && other.steps.len() <= best.steps.len()
        };
        let mut others = shortlist(&mut self.planner, scene, bans, variants, is_as_good, &mut episode.trace)?;
        others.retain(|other| other.steps.first().is_some_and(|(subgoal, _)| *subgoal != own[0].subgoal));
        Ok([own].into_iter().chain(others.into_iter().map(steps)).take(variants).collect())
    }
}
