//! The loop: plan, act, notice trouble, and plan again.

use std::collections::VecDeque;
use std::fmt::Display;

use subgoal_engine::Status;

use crate::executor::Watch;
use crate::{Ending, Error, Executor, Happening, Planner, Policy, Run, Stop, Trace, Trigger, World};

/// System 2 and System 1 together.
pub struct Agent<S, P> {
    planner: S,
    executor: Executor<P>,
    replans: Option<usize>,
    retries: usize,
}

/// What follows a try.
enum Next {
    GoOn,
    Search(Trigger),
    Stop(Stop),
}

/// An episode under way.
struct Episode<S: Planner> {
    seed: u64,
    trace: Trace,
    scene: S::Scene,
    /// The subgoals to come, each with the scene that it should bring about.
    plan: VecDeque<(S::Subgoal, Option<S::Scene>)>,
    /// The evaluator's value of the scene after the last search or achieved subgoal.
    value: f32,
    /// The subgoal of each try since the scene last changed.
    idle: Vec<S::Subgoal>,
    /// The subgoals whose tries ran out. No later plan uses them.
    given_up: Vec<S::Subgoal>,
    /// Whether the policy's disagreement has had its search since the scene last changed.
    doubted: bool,
}

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// An agent that replans up to 20 times and retries twice.
    pub fn new(planner: S, executor: Executor<P>) -> Self {
        Self { planner, executor, replans: Some(20), retries: 2 }
    }

    /// The most searches after the first.
    pub fn replans(self, replans: usize) -> Self {
        Self { replans: Some(replans), ..self }
    }

    /// Runs the first plan to its end whatever happens, with the same retries and gate.
    pub fn without_replanning(self) -> Self {
        Self { replans: None, ..self }
    }

    /// How many more tries follow one that changed nothing. After those, the subgoal is given up.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// Runs one episode in `world`. The policy's draws follow from `seed`.
    pub fn run<W>(&mut self, world: &mut W, seed: u64) -> Result<Run, Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        let scene = world.scene().map_err(Error::World)?;
        let mut episode = Episode {
            seed,
            trace: Trace::default(),
            scene,
            plan: VecDeque::new(),
            value: 0.0,
            idle: Vec::new(),
            given_up: Vec::new(),
            doubted: false,
        };
        let predicted = self.search(&mut episode)?;
        let mut replans = 0;
        let stop = loop {
            let next = match self.ended(&episode.scene)? {
                Some(stop) => Next::Stop(stop),
                None if episode.plan.is_empty() && episode.given_up.is_empty() => Next::Stop(Stop::NoPlan),
                None if episode.plan.is_empty() => Next::Stop(Stop::Stuck),
                None => self.step(world, &mut episode)?,
            };
            match next {
                Next::GoOn => {}
                Next::Stop(stop) => break stop,
                Next::Search(trigger) => {
                    episode.trace.note(Happening::Fired(trigger));
                    if Some(replans) == self.replans {
                        break Stop::ReplanLimit;
                    }
                    replans += 1;
                    self.search(&mut episode)?;
                }
            }
        };
        Ok(Run { predicted, success: stop == Stop::Goal, stop, replans, trace: episode.trace })
    }

    fn ended(&mut self, scene: &S::Scene) -> Result<Option<Stop>, Error> {
        Ok(match self.planner.status(scene).map_err(Error::Planner)? {
            Status::Goal => Some(Stop::Goal),
            Status::Failed => Some(Stop::Failed),
            Status::DeadEnd => Some(Stop::NoPlan),
            Status::Open => None,
        })
    }

    fn search(&mut self, episode: &mut Episode<S>) -> Result<f64, Error> {
        let plan = episode
            .trace
            .search
            .time(|| self.planner.plan(&episode.scene, &episode.given_up))
            .map_err(Error::Planner)?;
        if episode.trace.search.calls == 1 {
            episode.trace.latency = episode.trace.search.seconds;
        }
        episode.trace.expansions += plan.expansions;
        let names = plan.steps.iter().map(|(subgoal, _)| subgoal.to_string()).collect();
        episode.trace.note(Happening::Planned { value: plan.value, plan: names });
        episode.plan = plan.steps.into();
        if self.replans.is_some() && !episode.plan.is_empty() {
            episode.value = self.planner.appraise(&episode.scene).map_err(Error::Planner)?.value;
        }
        Ok(plan.value)
    }

    /// Makes one try at the plan's first subgoal.
    fn step<W>(&mut self, world: &mut W, episode: &mut Episode<S>) -> Result<Next, Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        let Self { planner, executor, replans, .. } = self;
        let ((subgoal, predicted), before) = (&episode.plan[0], &episode.scene);
        // Where the plan predicts no scene, any change will do.
        let as_predicted = |scene: &S::Scene| {
            predicted.as_ref().map_or_else(|| !planner.same(scene, before), |it| planner.same(scene, it))
        };
        let mut is_surprise = |world: &mut W| {
            let scene = replans.map(|_| world.scene()).transpose().map_err(Error::World)?;
            Ok(scene.is_some_and(|scene| !planner.same(&scene, before) && !as_predicted(&scene)))
        };
        episode.trace.note(Happening::Began { subgoal: subgoal.to_string() });
        let watch =
            Watch { disagreement: replans.is_some() && !episode.doubted, is_surprise: &mut is_surprise };
        let ending = executor.attempt(world, subgoal, episode.seed, &mut episode.trace, watch)?;

        let after = world.scene().map_err(Error::World)?;
        let (achieved, unchanged) = (as_predicted(&after), planner.same(&after, before));
        episode.scene = after;
        if !unchanged {
            episode.doubted = false;
            episode.idle.clear();
        }
        if achieved {
            episode.trace.note(Happening::Achieved);
            episode.plan.pop_front();
        }
        let trigger = match (ending, self.ended(&episode.scene)?) {
            (Ending::Over(Status::Goal), _) => return Ok(Next::Stop(Stop::Goal)),
            (Ending::Over(_), _) => return Ok(Next::Stop(Stop::Failed)),
            (Ending::AlarmLimit, _) => return Ok(Next::Stop(Stop::AlarmLimit)),
            (_, Some(stop)) => return Ok(Next::Stop(stop)),
            (Ending::Unsure(reading), _) if !achieved => {
                episode.doubted = true;
                return Ok(Next::Search(Trigger::Disagreement { reading }));
            }
            _ if achieved => return self.review(episode),
            (Ending::Timeout, _) => Trigger::Timeout,
            _ => Trigger::Mismatch,
        };
        Ok(self.recover(episode, trigger, unchanged))
    }

    /// What follows a try that did not achieve its subgoal.
    fn recover(&self, episode: &mut Episode<S>, trigger: Trigger, unchanged: bool) -> Next {
        let subgoal = episode.plan[0].0.clone();
        let may_retry = episode.idle.iter().filter(|&tried| *tried == subgoal).count() < self.retries;
        episode.idle.extend(unchanged.then(|| subgoal.clone()));
        if self.replans.is_some() {
            if unchanged && !may_retry {
                episode.trace.note(Happening::GaveUp { subgoal: subgoal.to_string() });
                episode.given_up.push(subgoal);
            }
            return Next::Search(trigger);
        }
        episode.trace.note(Happening::Fired(trigger));
        // A changed scene may be the subgoal achieved and something else besides, so the plan goes on.
        if !may_retry || !unchanged {
            episode.plan.pop_front();
        }
        if episode.plan.is_empty() { Next::Stop(Stop::PlanEnded) } else { Next::GoOn }
    }

    /// What follows an achieved subgoal: the plan goes on unless the evaluator has second thoughts.
    fn review(&mut self, episode: &mut Episode<S>) -> Result<Next, Error> {
        match (self.replans, episode.plan.is_empty()) {
            (None, true) => return Ok(Next::Stop(Stop::PlanEnded)),
            (None, false) => return Ok(Next::GoOn),
            (Some(_), true) => return Ok(Next::Search(Trigger::PlanEnded)),
            (Some(_), false) => {}
        }
        let appraisal = self.planner.appraise(&episode.scene).map_err(Error::Planner)?;
        let (drop, spread) =
            (std::mem::replace(&mut episode.value, appraisal.value) - appraisal.value, appraisal.spread);
        episode.trace.readings.drops.push(drop);
        episode.trace.readings.spreads.push(spread);
        Ok(match self.executor.thresholds {
            thresholds if drop > thresholds.drop => Next::Search(Trigger::ValueDrop { reading: drop }),
            thresholds if spread > thresholds.spread => Next::Search(Trigger::Spread { reading: spread }),
            _ => Next::GoOn,
        })
    }
}
