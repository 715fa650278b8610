//! The loop's last step: saying why the episode has ended.

use std::fmt::Display;

use subgoal_engine::Status;
use subgoal_graph::Cause;

use super::Agent;
use super::episode::Episode;
use crate::{Error, Happening, Planner, Policy, Stop, World};

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// `stop` as the world has it, which may know of a limit or a success that the agent does not.
    pub(super) fn settled(
        &mut self,
        world: &mut impl World,
        episode: &Episode<S>,
        stop: Stop,
    ) -> Result<Stop, Error> {
        Ok(match stop {
            Stop::Failed
                if world.is_cut_off().map_err(Error::World)? && self.scene_ending(episode)? != Some(stop) =>
            {
                Stop::Cutoff
            }
            Stop::Presumed if world.succeeded().map_err(Error::World)? == Some(true) => Stop::Goal,
            _ => stop,
        })
    }

    /// The episode's last event.
    pub(super) fn ended(
        &mut self,
        world: &mut impl World,
        episode: &Episode<S>,
        stop: Stop,
    ) -> Result<Happening, Error> {
        let given_up = episode.patience.bans().at(true).last();
        let subgoal = given_up.filter(|_| stop == Stop::Stuck).or(episode.last_tried.as_ref());
        let mut cause = match self.known_cause(world, episode, stop)? {
            Some(cause) => cause,
            None => Cause::new(self.plain_cause(episode, stop)),
        };
        if cause.objects.is_empty() && stop != Stop::Goal {
            cause = cause.about(subgoal.into_iter().flat_map(|it| self.planner.objects(it)));
        }
        Ok(Happening::Ended { stop, subgoal: subgoal.map(ToString::to_string), cause })
    }

    /// The world's word comes before the planner's, which has only the last scene.
    fn known_cause(
        &mut self,
        world: &mut impl World,
        episode: &Episode<S>,
        stop: Stop,
    ) -> Result<Option<Cause>, Error> {
        if matches!(stop, Stop::Failed | Stop::Cutoff)
            && let Some(cause) = world.cause().map_err(Error::World)?
        {
            return Ok(Some(cause));
        }
        let is_failed = self.planner.status(episode.scene()).map_err(Error::Planner)? == Status::Failed;
        if stop != Stop::NoPlan && (stop != Stop::Failed || !is_failed) {
            return Ok(None);
        }
        let cause = self.planner.cause(episode.scene()).map_err(Error::Planner)?;
        Ok(cause.or(is_failed.then(|| Cause::new("the scene is in the failure set"))))
    }

    fn plain_cause(&self, episode: &Episode<S>, stop: Stop) -> String {
        let last_trouble = episode.trace.events.iter().rev().find_map(|event| match event.what {
            Happening::Fired(trigger) => Some(format!(", the last time because {trigger}")),
            _ => None,
        });
        let last_trouble = last_trouble.unwrap_or_default();
        match stop {
            Stop::Goal => "the goal holds".into(),
            Stop::Failed => "the world ended it, and gave no cause".into(),
            Stop::Cutoff => "the world met a limit from outside the task".into(),
            Stop::NoPlan => "the planner gave no subgoal".into(),
            Stop::Stuck if episode.patience.bans().here.is_empty() => {
                "the subgoal changed nothing in any try, and no plan does without it".into()
            }
            Stop::Stuck => "the verifier refused the subgoal, and no plan does without it".into(),
            Stop::ReplanLimit => format!("it had to plan again too often{last_trouble}"),
            Stop::AlarmLimit => "the gate raised more alarms than one try may have".into(),
            Stop::PlanEnded => format!("replanning is off, and it needed a new plan{last_trouble}"),
            Stop::Presumed => "no further subgoal makes the goal likelier".into(),
        }
    }
}
