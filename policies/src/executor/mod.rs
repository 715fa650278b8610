//! System 1 at work: the settings of a try at one subgoal.

mod attempt;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use subgoal_engine::Status;

pub(crate) use attempt::Brief;

use crate::{Error, Monitor, Policy, Thresholds, Trace, Verifier, World};

/// How a try ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The policy says that the subgoal is done.
    Done,
    /// The steps ran out.
    Timeout,
    /// The world ended the episode.
    Over(Status),
    /// The gate's alarms ran out.
    AlarmLimit,
    /// The scene became one that the plan did not foresee.
    Surprised,
    /// The drawn chunks differed by this much, which is past the threshold.
    Unsure(f32),
    /// The verifier accepted no chunk, though it found one harmless.
    Doubted,
    /// The verifier found every chunk harmful.
    Rejected,
}

/// How a chunk that was computed under a delay takes over from the running one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Switching {
    /// It is drawn as if there were no delay, and the actions that come too late are skipped.
    Naive,
    /// It is drawn to go on from the actions that run meanwhile, by [`Policy::draw_after`].
    Rtc,
}

impl fmt::Display for Switching {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(if *self == Self::Naive { "naive" } else { "rtc" })
    }
}

impl FromStr for Switching {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Naive, Self::Rtc]
            .into_iter()
            .find(|it| it.to_string() == text)
            .ok_or("expected `naive` or `rtc`")
    }
}

type Rephraser = Box<dyn Fn(&str) -> Vec<String> + Send>;

/// Carries out subgoals with a policy. Nothing else moves the robot.
pub struct Executor<P> {
    policy: P,
    monitor: Option<Box<dyn Monitor + Send>>,
    pub(crate) thresholds: Thresholds,
    chunk: usize,
    draws: usize,
    interval: usize,
    timeout: usize,
    alarms: usize,
    verifier: Option<Box<dyn Verifier + Send>>,
    candidates: usize,
    rephrase: Option<Rephraser>,
    delay: usize,
    switching: Switching,
    done_by_scene: bool,
}

impl<P: Policy> Executor<P> {
    /// An executor with no gate, which runs each chunk to its end.
    pub fn new(policy: P) -> Self {
        Self {
            policy,
            monitor: None,
            thresholds: Thresholds::default(),
            chunk: usize::MAX,
            draws: 4,
            interval: 4,
            timeout: 240,
            alarms: usize::MAX,
            verifier: None,
            candidates: 1,
            rephrase: None,
            delay: 0,
            switching: Switching::Naive,
            done_by_scene: false,
        }
    }

    /// Gates the chunks: one whose gap passes the threshold is discarded, and a new one drawn.
    pub fn monitor(self, monitor: impl Monitor + Send + 'static) -> Self {
        Self { monitor: Some(Box::new(monitor)), ..self }
    }

    /// The thresholds of the gate, and of the agent's triggers. Default: fixed ones.
    pub fn thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds, ..self }
    }

    /// The most actions to run from one chunk, and at least 1. Default: all.
    pub fn chunk(self, chunk: usize) -> Self {
        Self { chunk: chunk.max(1), ..self }
    }

    /// The chunks drawn at a time, and at least 1. They show disagreement, and without a verifier the first runs.
    /// Default: 4.
    pub fn draws(self, draws: usize) -> Self {
        Self { draws: draws.max(1), ..self }
    }

    /// The control steps between looks at the monitor and the done signal, and at least 1. Default: 4.
    pub fn interval(self, interval: usize) -> Self {
        Self { interval: interval.max(1), ..self }
    }

    /// The control steps for one try. Default: 240.
    pub fn timeout(self, timeout: usize) -> Self {
        Self { timeout, ..self }
    }

    /// The alarms that one try recovers from. Default: as many as fit before the timeout.
    pub fn alarms(self, alarms: usize) -> Self {
        Self { alarms, ..self }
    }

    /// For a policy with no done signal: a try is done once the scene matches its subgoal. Default: off.
    pub fn done_by_scene(self, done_by_scene: bool) -> Self {
        Self { done_by_scene, ..self }
    }

    /// Has `verifier` choose among `candidates` chunks, at least 1, at every draw.
    pub fn verifier(self, verifier: impl Verifier + Send + 'static, candidates: usize) -> Self {
        Self { verifier: Some(Box::new(verifier)), candidates: candidates.max(1), ..self }
    }

    /// For a policy that takes text: `rephrase` gives other wordings of an observation's prompt, and the verifier
    /// is offered chunks for each.
    pub fn rephrase(self, rephrase: impl Fn(&str) -> Vec<String> + Send + 'static) -> Self {
        Self { rephrase: Some(Box::new(rephrase)), ..self }
    }

    /// A chunk arrives `steps` control steps after the observation that it is drawn for. Meanwhile the last one
    /// runs on, or where there is none the world [waits](World::wait). Default: 0.
    pub fn delay(self, steps: usize, switching: Switching) -> Self {
        Self { delay: steps, switching, ..self }
    }

    /// Makes one try at `subgoal`, and adds to `trace`. The draws follow from `seed` and the trace so far. To a
    /// verifier that simulates, any end but a failure is as meant.
    pub fn carry_out<W: World>(
        &mut self,
        world: &mut W,
        subgoal: &W::Subgoal,
        seed: u64,
        trace: &mut Trace,
    ) -> Result<Ending, Error> {
        self.carry_out_to(world, subgoal, |_| 1.0, seed, trace)
    }

    /// The same, where `fit` says from 0 to 1 how well a scene matches the subgoal.
    pub fn carry_out_to<W: World>(
        &mut self,
        world: &mut W,
        subgoal: &W::Subgoal,
        fit: impl Fn(&W::Scene) -> f32,
        seed: u64,
        trace: &mut Trace,
    ) -> Result<Ending, Error> {
        let fit = |_, scene: &W::Scene| fit(scene);
        let brief =
            Brief { subgoals: vec![subgoal], fit: &fit, is_surprise: None, may_doubt: false, insists: false };
        Ok(self.attempt(world, &brief, seed, trace)?.0)
    }
}
