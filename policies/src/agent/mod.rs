//! The loop: plan, act, check, recover.

mod act;
mod ending;
mod episode;
mod patience;
mod plan;
mod shortlist;
mod timing;
mod watch;

use std::fmt::Display;
use std::sync::mpsc::Sender;

use subgoal_engine::Status;

pub use episode::Journal;
pub use shortlist::PlanJudge;

use crate::{Acting, Ending, Error, Event, Executor, Happening, Planner, Policy, Run, Stop, Trigger, World};
use act::Tried;
use episode::Episode;
use patience::Occasion;
use watch::{Watch, Watched};

type Judge<S> = Box<dyn PlanJudge<<S as Planner>::Subgoal, <S as Planner>::Scene> + Send>;

type JournalOf<S> = Journal<<S as Planner>::Scene, <S as Planner>::Subgoal>;

/// System 2 and System 1 together. Its options are its executor's [`Acting`].
pub struct Agent<S: Planner, P> {
    planner: S,
    executor: Executor<P>,
    judge: Option<Judge<S>>,
    listener: Option<Sender<Event>>,
}

/// What the check after a try finds.
enum Finding {
    OnCourse,
    Trouble(Trigger),
    Over(Stop),
}

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// An agent that asks `planner` for subgoals, and has `executor` carry them out.
    pub fn new(planner: S, executor: Executor<P>) -> Self {
        Self { planner, executor, judge: None, listener: None }
    }

    /// Has `judge` choose among up to [`Acting::plans`] plans at every search: the best, the best that starts
    /// otherwise, and so on.
    pub fn judge(self, judge: impl PlanJudge<S::Subgoal, S::Scene> + Send + 'static) -> Self {
        Self { judge: Some(Box::new(judge)), ..self }
    }

    /// Sends each event to `listener` as it happens. A switch of subgoal is sent only once its try has ended.
    pub fn listener(self, listener: Sender<Event>) -> Self {
        Self { listener: Some(listener), ..self }
    }

    fn acting(&self) -> &Acting {
        &self.executor.acting
    }

    /// Runs one episode in `world`. The policy's draws follow from `seed`.
    pub fn run<W>(&mut self, world: &mut W, seed: u64) -> Result<Run, Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        Ok(self.run_with_journal(world, seed)?.0)
    }

    /// The same, with what it tried and saw, which a value network can learn from.
    pub fn run_with_journal<W>(&mut self, world: &mut W, seed: u64) -> Result<(Run, JournalOf<S>), Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        self.run_and_learn(world, seed, |_, _| Vec::new())
    }

    /// The same, where `learn` sees the episode once it is over. What it returns comes before the last event.
    pub fn run_and_learn<W>(
        &mut self,
        world: &mut W,
        seed: u64,
        learn: impl FnOnce(&JournalOf<S>, Stop) -> Vec<Happening>,
    ) -> Result<(Run, JournalOf<S>), Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        self.planner.begin_episode(&self.executor.acting);
        let watch = Watch::new(self.planner.tracker(self.acting().remember));
        let mut world = Watched { world, watch: &watch };
        let start =
            self.planner.believe(world.look().map_err(Error::World)?, None).map_err(Error::Planner)?;
        let mut episode = Episode::new(start, seed);
        episode.trace.listener = self.listener.clone();

        let predicted = self.plan(&mut episode, None)?;
        let mut may_experiment = self.acting().explore > 0.0;
        let stop = loop {
            let plans = match self.reason_to_stop(&episode)? {
                None => self.waited_for(&mut episode, Self::plans_on_offer)?,
                // What stands in the way may be a condition that was only never tested.
                Some(Stop::NoPlan) if std::mem::take(&mut may_experiment) => {
                    match self.experiment(&mut episode)? {
                        Some(experiment) => vec![experiment],
                        None => break Stop::NoPlan,
                    }
                }
                Some(stop) => break stop,
            };
            if let Some(stop) = episode.wait_for_search(&mut world)? {
                break stop;
            }
            self.search_ahead(&mut episode, &plans[0])?;
            let tried = self.act(&mut world, &mut episode, plans)?;
            let stop = match self.check(&mut episode, &tried)? {
                Finding::OnCourse => None,
                Finding::Trouble(trigger) => self.recover(&mut episode, &tried, trigger)?,
                Finding::Over(stop) => Some(stop),
            };
            if let Some(stop) = stop.filter(|&it| it != Stop::NoPlan) {
                break stop;
            }
        };
        let stop = self.settled(world.world, &episode, stop)?;
        let ended = self.ended(world.world, &episode, stop)?;
        learn(&episode.journal, stop).into_iter().chain([ended]).for_each(|what| episode.trace.note(what));
        episode.trace.listener = None;
        let Episode { replans, trace, journal, .. } = episode;
        Ok((
            Run {
                predicted,
                success: stop == Stop::Goal,
                stop,
                replans,
                warnings: self.planner.take_warnings(),
                trace,
            },
            journal,
        ))
    }

    /// How the present scene ends the episode, if it does.
    fn scene_ending(&mut self, episode: &Episode<S>) -> Result<Option<Stop>, Error> {
        Ok(match self.planner.status(episode.scene()).map_err(Error::Planner)? {
            Status::Goal => Some(Stop::Goal),
            Status::Failed => Some(Stop::Failed),
            Status::DeadEnd => Some(Stop::NoPlan),
            Status::Open => None,
        })
    }

    /// Why there is nothing to try, if there is not.
    fn reason_to_stop(&mut self, episode: &Episode<S>) -> Result<Option<Stop>, Error> {
        let ending = self.scene_ending(episode)?;
        if ending.is_some() || !episode.plan.is_empty() {
            return Ok(ending);
        }
        Ok(Some(match episode.patience.bans().is_empty() {
            true if episode.stops => Stop::Presumed,
            true => Stop::NoPlan,
            false => Stop::Stuck,
        }))
    }

    /// Holds what came of a try against the plan.
    fn check(&mut self, episode: &mut Episode<S>, tried: &Tried) -> Result<Finding, Error> {
        let scene_ending = self.scene_ending(episode)?;
        Ok(match (tried.ending, scene_ending) {
            (Ending::Over(Status::Goal), _) => Finding::Over(Stop::Goal),
            (Ending::Over(_), _) => Finding::Over(Stop::Failed),
            (Ending::AlarmLimit, _) => Finding::Over(Stop::AlarmLimit),
            (_, Some(stop)) => Finding::Over(stop),
            _ if tried.is_achieved => self.review(episode)?,
            (Ending::Unsure(reading), _) => Finding::Trouble(Trigger::Disagreement { reading }),
            (Ending::Doubted | Ending::Rejected, _) if tried.is_idle => Finding::Trouble(Trigger::Unverified),
            (Ending::Timeout, _) => Finding::Trouble(Trigger::Timeout),
            _ => Finding::Trouble(Trigger::Mismatch),
        })
    }

    /// After an achieved subgoal the plan goes on, unless it no longer holds or the evaluator has second thoughts.
    fn review(&mut self, episode: &mut Episode<S>) -> Result<Finding, Error> {
        self.take_plan_ahead(episode);
        let holds = self.mend(episode)?;
        if !self.acting().replan {
            return Ok(if episode.plan.is_empty() && !episode.stops {
                Finding::Over(Stop::PlanEnded)
            } else {
                Finding::OnCourse
            });
        }
        if episode.plan.is_empty() {
            let is_over = episode.stops && !episode.has_explored;
            return Ok(if is_over { Finding::OnCourse } else { Finding::Trouble(Trigger::PlanEnded) });
        }
        if !holds {
            return Ok(Finding::Trouble(Trigger::Mismatch));
        }
        let appraisal = self.planner.appraise(episode.scene()).map_err(Error::Planner)?;
        let drop = episode.value - appraisal.value;
        episode.value = appraisal.value;
        episode.trace.readings.drops.push(drop);
        episode.trace.readings.spreads.push(appraisal.spread);
        Ok(if drop > self.executor.thresholds.drop {
            Finding::Trouble(Trigger::ValueDrop { reading: drop })
        } else if appraisal.spread > self.executor.thresholds.spread {
            Finding::Trouble(Trigger::Spread { reading: appraisal.spread })
        } else {
            Finding::OnCourse
        })
    }

    /// Searches again, or with replanning off makes do with the plan. Returns why the episode ends, if it does.
    fn recover(
        &mut self,
        episode: &mut Episode<S>,
        tried: &Tried,
        trigger: Trigger,
    ) -> Result<Option<Stop>, Error> {
        if !self.acting().replan {
            episode.trace.add(self.firing(episode, tried, trigger));
            // A changed scene may be the subgoal achieved and something else besides, so the plan goes on.
            if !tried.is_idle || !self.may_retry(episode, tried) {
                episode.plan.pop_front();
            }
            return Ok(episode.plan.is_empty().then_some(Stop::PlanEnded));
        }
        let occasion = self.take_note(episode, tried, trigger);
        episode.trace.add(self.firing(episode, tried, trigger));
        // A search does not know what it costs to drop a subgoal half done, so the policy draws anew and goes on.
        let is_half_done = matches!(trigger, Trigger::Disagreement { .. }) && !tried.is_idle;
        if is_half_done && !episode.has_explored && self.mend(episode)? {
            return Ok(None);
        }
        let is_same_replan = trigger == Trigger::Unverified && occasion == Occasion::Retry;
        if episode.allowance.is_spent(self.acting()) && !is_same_replan {
            let is_retry = tried.is_idle && occasion != Occasion::Obstacle;
            let is_on_course = tried.is_achieved && trigger != Trigger::Mismatch;
            let plan_holds = !episode.plan.is_empty() && (is_on_course || is_retry);
            return Ok((!plan_holds).then_some(Stop::ReplanLimit));
        }
        episode.replans += 1;
        self.plan(episode, Some(occasion))?;
        Ok(None)
    }

    /// The event of `trigger`, with its cause.
    fn firing(&self, episode: &Episode<S>, tried: &Tried, trigger: Trigger) -> Event {
        let (mut event, thresholds) =
            (episode.trace.event(Happening::Fired(trigger)), self.executor.thresholds);
        event.threshold = match trigger {
            Trigger::Timeout => Some(self.acting().timeout as f32),
            Trigger::ValueDrop { .. } => Some(thresholds.drop),
            Trigger::Spread { .. } => Some(thresholds.spread),
            Trigger::Disagreement { .. } => Some(thresholds.disagreement),
            _ => None,
        };
        if trigger == Trigger::Mismatch && tried.is_achieved {
            event
                .differences
                .push("it is near enough, but the rest of the plan does not work from it".into());
        } else if matches!(trigger, Trigger::Mismatch | Trigger::Timeout)
            && let Some(predicted) = episode.plan.front().and_then(|step| step.predicted.as_ref())
        {
            event.differences = self.planner.differences(episode.scene(), predicted);
        }
        event
    }

    /// Applies the rules on retries and refusals to a try, and says what kind of replan follows.
    fn take_note(&self, episode: &mut Episode<S>, tried: &Tried, trigger: Trigger) -> Occasion {
        match trigger {
            Trigger::Unverified => {
                episode.patience.refuse(episode.plan[0].subgoal.clone(), tried.ending == Ending::Doubted);
                return if episode.patience.is_repeated_refusal() {
                    Occasion::Retry
                } else {
                    Occasion::Obstacle
                };
            }
            Trigger::Timeout | Trigger::Mismatch
                if tried.is_idle && !tried.is_achieved && !self.may_retry(episode, tried) =>
            {
                let subgoal = episode.plan[0].subgoal.clone();
                episode.trace.note(Happening::GaveUp { subgoal: subgoal.to_string() });
                episode.patience.give_up(subgoal);
                return Occasion::Obstacle;
            }
            Trigger::Disagreement { .. } => episode.patience.doubt(),
            _ => {}
        }
        if episode.has_explored {
            Occasion::Exploring
        } else if !episode.has_moved && !tried.is_achieved {
            let step = &episode.plan[0];
            let is_casting_about = episode.patience.is_casting_about(&step.subgoal, step.odds, self.acting());
            if is_casting_about { Occasion::Obstacle } else { Occasion::Retry }
        } else {
            self.after_a_move(episode)
        }
    }

    fn after_a_move(&self, episode: &Episode<S>) -> Occasion {
        let differs = |earlier| {
            !self.planner.same(earlier, episode.scene())
                || self.planner.belief_gap(earlier, episode.scene()) > 1e-6
        };
        let is_new = episode.journal.earlier_scenes().all(differs);
        Occasion::Moved { is_new }
    }

    /// Notes that the plan's first subgoal changed nothing, and returns whether it may have another try.
    fn may_retry(&self, episode: &mut Episode<S>, tried: &Tried) -> bool {
        let step = &episode.plan[0];
        episode.patience.may_retry(&step.subgoal, step.odds, tried.is_in_doubt, self.acting())
    }
}
