//! One try at one subgoal: draw a chunk, run it under the gate, and draw again until it is done.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::Status;

use crate::{Check, Chunk, Error, Happening, Monitor, Observation, Policy, Thresholds, Trace, World};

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
}

/// When an agent wants a try broken off.
pub(crate) struct Watch<'a, W> {
    pub disagreement: bool,
    /// Asked before every chunk but the first.
    pub is_surprise: &'a mut dyn FnMut(&mut W) -> Result<bool, Error>,
}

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

    /// The chunks drawn at a time, and at least 1. The first runs; the rest show disagreement. Default: 4.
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

    /// Makes one try at `subgoal`, and adds to `trace`. The draws follow from `seed` and the trace's steps.
    pub fn carry_out<W: World>(
        &mut self,
        world: &mut W,
        subgoal: &W::Subgoal,
        seed: u64,
        trace: &mut Trace,
    ) -> Result<Ending, Error> {
        self.attempt(
            world,
            subgoal,
            seed,
            trace,
            Watch { disagreement: false, is_surprise: &mut |_| Ok(false) },
        )
    }

    pub(crate) fn attempt<W: World>(
        &mut self,
        world: &mut W,
        subgoal: &W::Subgoal,
        seed: u64,
        trace: &mut Trace,
        watch: Watch<W>,
    ) -> Result<Ending, Error> {
        let mut rng = Pcg64Mcg::seed_from_u64(seed.rotate_left(32) ^ trace.steps as u64);
        let mut running: Option<(Observation, Chunk, usize)> = None;
        let mut alarms = 0;
        for taken in 0..self.timeout {
            let spent =
                running.as_ref().is_none_or(|(_, chunk, step)| *step == chunk.actions.len().min(self.chunk));
            if spent || taken % self.interval == 0 {
                let now = world.observe(subgoal).map_err(Error::World)?;
                if taken > 0 && trace.done.time(|| self.policy.done(&now)).map_err(Error::Policy)? > 0.5 {
                    return Ok(Ending::Done);
                }
                let alarmed = match &running {
                    Some((then, chunk, step)) if !spent => {
                        self.check(Check { now: &now, then, chunk, step: *step }, trace)?
                    }
                    _ => false,
                };
                alarms += usize::from(alarmed);
                if alarms > self.alarms {
                    return Ok(Ending::AlarmLimit);
                }
                if spent || alarmed {
                    if taken > 0 && (watch.is_surprise)(world)? {
                        return Ok(Ending::Surprised);
                    }
                    let (chunk, disagreement) = self.draw(&now, rng.random(), trace)?;
                    if watch.disagreement && disagreement > self.thresholds.disagreement {
                        return Ok(Ending::Unsure(disagreement));
                    }
                    trace.readings.gaps.extend(self.monitor.as_ref().map(|_| 0.0));
                    running = Some((now, chunk, 0));
                }
            }
            if let Some((_, chunk, step)) = &mut running {
                let status = world.act(&chunk.actions[*step]).map_err(Error::World)?;
                (*step, trace.steps) = (*step + 1, trace.steps + 1);
                if status != Status::Open {
                    return Ok(Ending::Over(status));
                }
            }
        }
        Ok(Ending::Timeout)
    }

    /// Whether the gate discards the chunk. A gap that is no number does.
    fn check(&mut self, check: Check, trace: &mut Trace) -> Result<bool, Error> {
        let Some(monitor) = &mut self.monitor else { return Ok(false) };
        let gap = trace.monitor.time(|| monitor.gap(check)).map_err(Error::Policy)?;
        trace.readings.gaps.last_mut().into_iter().for_each(|largest| *largest = largest.max(gap));
        let alarmed = gap.is_nan() || gap > self.thresholds.gap;
        if alarmed {
            trace.note(Happening::Alarm { reading: gap });
        }
        Ok(alarmed)
    }

    fn draw(&mut self, now: &Observation, seed: u64, trace: &mut Trace) -> Result<(Chunk, f32), Error> {
        let draws = trace.policy.time(|| self.policy.draw(now, self.draws, seed)).map_err(Error::Policy)?;
        trace.readings.disagreements.push(draws.disagreement);
        match draws.chunks.into_iter().next().filter(|chunk| !chunk.actions.is_empty()) {
            Some(chunk) if chunk.actions.iter().flatten().all(|number| number.is_finite()) => {
                Ok((chunk, draws.disagreement))
            }
            Some(_) => Err(Error::Policy("it drew an action that is not a finite number".into())),
            None => Err(Error::Policy("it drew no action".into())),
        }
    }
}
