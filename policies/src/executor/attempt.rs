//! One try at one subgoal: draw a chunk, run it under the gate, and draw again until it is done.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::Status;

use super::{Ending, Executor};
use crate::trust::{Approach, Span};
use crate::verify::{HISTORY, Rollout, Standing};
use crate::{
    Check, Chunk, Draws, Error, Event, Happening, Observation, Offer, Offers, Policy, Switching, Trace,
    Trust, Verdict, World, paint,
};

/// After this many alarms in a row, drawing again is taken not to help.
const FUTILE_ALARMS: usize = 2;

type AnyWorld<'a, Scene, Subgoal> = dyn World<Scene = Scene, Subgoal = Subgoal> + 'a;

/// Something known of a scene, for the subgoal at a place in a [`Brief`].
type Test<'a, Scene, T> = &'a dyn Fn(usize, &Scene) -> T;

/// What a try is for, and when it is broken off.
pub(crate) struct Brief<'a, Scene, Subgoal> {
    /// One or more that are equally good. The first is the plan's.
    pub subgoals: Vec<&'a Subgoal>,
    /// How well a scene matches the subgoal, from 0 to 1.
    pub fit: Test<'a, Scene, f32>,
    /// Asked after an alarm, and after each whole chunk's worth of steps. Without it there is no other plan to be had, so a chunk runs even if
    /// the verifier accepts none.
    pub is_surprise: Option<Test<'a, Scene, bool>>,
    /// Asked when the done signal fires. If it holds, the try goes on.
    pub is_too_soon: Option<Test<'a, Scene, bool>>,
    /// Whether the last try at the subgoal changed nothing, against the model's expectation.
    pub is_stalled: bool,
    /// Whether the policy's disagreement ends the try.
    pub may_doubt: bool,
    /// Whether a chunk that the verifier doubts runs all the same.
    pub insists: bool,
}

#[derive(Clone)]
struct Running {
    /// The observation that the chunk was drawn for.
    then: Observation,
    chunk: Chunk,
    /// The place of the action that is due.
    step: usize,
    span: Span,
}

/// A try under way. A rollout goes on from a clone, so it makes the draws that the real try will.
#[derive(Clone)]
struct Try {
    rng: Pcg64Mcg,
    /// The place of its subgoal in the brief.
    variant: usize,
    taken: usize,
    /// The step at which it last asked whether the try should go on.
    reviewed: usize,
    /// Whether the verifier has rolled the rest of the try out. Its draws then need no verifying until the next review.
    is_foreseen: bool,
    alarms: usize,
    /// The alarms since the monitor last agreed with a chunk. A try after a stall starts as if they had been futile.
    alarms_in_a_row: usize,
    running: Option<Running>,
    /// The chunk being computed, and the steps until it arrives.
    coming: Option<(Running, usize)>,
    approach: Approach,
    /// The last actions, oldest first.
    history: Vec<Vec<f32>>,
}

impl Try {
    /// Takes on a chunk that arrives in `delay` steps. If the robot stands still until then, no action of it is late.
    fn expect(
        &mut self,
        variant: usize,
        then: &Observation,
        chunk: Chunk,
        delay: usize,
        trust: Option<&Trust>,
    ) {
        let step = if self.running.is_some() { delay } else { 0 };
        let span =
            trust.map_or(Span::WHOLE, |trust| self.approach.span(trust, &chunk, step, delay, self.taken));
        self.variant = variant;
        self.coming = Some((Running { then: then.clone(), chunk, step, span }, delay));
        self.receive();
    }

    fn receive(&mut self) {
        if let Some((arrived, _)) = self.coming.take_if(|(_, left)| *left == 0) {
            self.running = Some(arrived);
        }
    }

    /// Takes one control step, with the action that is due or its `correction`.
    fn advance<Scene, Subgoal>(
        &mut self,
        correction: Option<Vec<f32>>,
        world: &mut AnyWorld<Scene, Subgoal>,
        trace: &mut Trace,
    ) -> Result<Option<Ending>, Error> {
        let status = match &mut self.running {
            Some(Running { chunk, step, .. }) => {
                let action = correction.as_ref().unwrap_or(&chunk.actions[*step]);
                *step += 1;
                if self.history.len() == HISTORY {
                    self.history.remove(0);
                }
                self.history.push(action.clone());
                world.act(action)
            }
            None => world.wait(),
        };
        let status = status.map_err(Error::World)?;
        self.taken += 1;
        trace.tick(world)?;
        if let Some((_, left)) = &mut self.coming {
            *left -= 1;
        }
        self.receive();
        Ok(Some(status).filter(|&status| status != Status::Open).map(Ending::Over))
    }
}

impl<P: Policy> Executor<P> {
    /// Makes one try. It returns how that ended, and which of the brief's subgoals it was at.
    pub(crate) fn attempt<Scene, Subgoal>(
        &mut self,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
        seed: u64,
        trace: &mut Trace,
    ) -> Result<(Ending, usize), Error> {
        self.check_parts()?;
        // A rejection takes no step, and the draws after it must still be new ones.
        let moment = trace.steps as u64 ^ (trace.rejections as u64) << 24;
        let mut state = Try {
            rng: Pcg64Mcg::seed_from_u64(seed.rotate_left(32) ^ moment),
            variant: 0,
            taken: 0,
            reviewed: 0,
            is_foreseen: false,
            alarms: 0,
            alarms_in_a_row: if brief.is_stalled { FUTILE_ALARMS } else { 0 },
            running: None,
            coming: None,
            approach: Approach::default(),
            history: Vec::new(),
        };
        Ok((self.finish(&mut state, world, brief, trace)?, state.variant))
    }

    fn finish<Scene, Subgoal>(
        &mut self,
        state: &mut Try,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
        trace: &mut Trace,
    ) -> Result<Ending, Error> {
        while state.taken < self.acting.timeout {
            if let Some(ending) = self.look(state, world, brief, trace)? {
                return Ok(ending);
            }
            if let Some(ending) = self.step(state, world, brief, trace)? {
                return Ok(ending);
            }
        }
        Ok(Ending::Timeout)
    }

    /// Takes one control step, after any corrector has had its say.
    fn step<Scene, Subgoal>(
        &mut self,
        state: &mut Try,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
        trace: &mut Trace,
    ) -> Result<Option<Ending>, Error> {
        let Some((corrector, Running { then, chunk, step, .. })) =
            self.corrector.as_mut().zip(state.running.as_ref())
        else {
            return state.advance(None, world, trace);
        };
        let now = world.observe(brief.subgoals[state.variant]).map_err(Error::World)?;
        let check = Check { now: &now, then, chunk, step: *step };
        let action = trace.corrector.time(|| corrector.correct(check)).map_err(Error::Policy)?;
        let width = chunk.actions[*step].len();
        if action.len() != width || action.iter().any(|number| !number.is_finite()) {
            return Err(Error::Mismatch(format!(
                "the corrector gave {action:?}, expected {width} finite numbers"
            )));
        }
        state.advance(Some(action), world, trace)
    }

    /// When it is time to: looks at the done signal and the gate, and asks for the next chunk.
    fn look<Scene, Subgoal>(
        &mut self,
        state: &mut Try,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
        trace: &mut Trace,
    ) -> Result<Option<Ending>, Error> {
        // Far from what it was shown, a policy's chunks often start badly and end well. Drawing again and again then
        // runs only their starts, which can stall the robot or lead it further astray.
        let is_futile = state.alarms_in_a_row >= FUTILE_ALARMS;
        let follows_through = self.acting.follow_through && (brief.is_stalled || is_futile);
        let given = self.acting.chunk.map(usize::from);
        let whole = |it: &Running| {
            (it.chunk.actions.len() - self.latency())
                .min(given.filter(|_| !follows_through).unwrap_or(usize::MAX))
        };
        let runs_whole = follows_through && brief.is_stalled;
        let trusted = |it: &Running| {
            let wanted = if runs_whole { usize::MAX } else { given.unwrap_or(0).max(it.span.trusted) };
            wanted.min(it.span.most)
        };
        let is_past = |end: &dyn Fn(&Running) -> usize| {
            state.coming.is_none() && state.running.as_ref().is_none_or(|it| it.step >= end(it))
        };
        let (spent, stale) = (is_past(&whole), is_past(&trusted));
        // Half way through a grasp or a release, many a scene is neither the old one nor the predicted one. So drawing often
        // does not make it ask more often whether the try should go on.
        let mut reviews =
            spent || state.running.as_ref().is_some_and(|it| state.taken - state.reviewed >= whole(it));
        let is_due = state.taken.is_multiple_of(self.acting.interval.get());
        if !spent && !stale && !is_due {
            return Ok(None);
        }
        let now = world.observe(brief.subgoals[state.variant]).map_err(Error::World)?;
        if state.taken > 0 && trace.done.time(|| self.is_done(state.variant, &now, world, brief))? {
            return Ok(Some(Ending::Done));
        }
        if !spent && is_due && self.raises_alarm(state, &now, follows_through && is_futile, trace)? {
            if self.acting.alarms.is_some_and(|most| state.alarms > most) {
                return Ok(Some(Ending::AlarmLimit));
            }
            reviews = true;
        } else if !spent && !stale {
            return Ok(None);
        }
        if reviews {
            state.reviewed = state.taken;
            if let Some(is_surprise) = brief.is_surprise.filter(|_| state.taken > 0)
                && is_surprise(state.variant, &world.scene().map_err(Error::World)?)
            {
                return Ok(Some(Ending::Surprised));
            }
        }
        self.request(state, now, world, brief, trace)
    }

    /// Holds the running chunk against the monitor, and discards it if they disagree.
    fn raises_alarm(
        &mut self,
        state: &mut Try,
        now: &Observation,
        is_muted: bool,
        trace: &mut Trace,
    ) -> Result<bool, Error> {
        // A chunk that was waited for gets to start. If the gate could discard it at once, the robot might never move.
        let Some(Running { then, chunk, step: step @ 1.., .. }) = &state.running else { return Ok(false) };
        let Some(gap) = self.gap_past_threshold(Check { now, then, chunk, step: *step }, trace)? else {
            state.alarms_in_a_row = 0;
            return Ok(false);
        };
        // A limit on alarms asks for a stop instead, and a gap that is no number is never overruled.
        if is_muted && self.acting.alarms.is_none() && !gap.is_nan() {
            return Ok(false);
        }
        let threshold = Some(self.thresholds.gap).filter(|threshold| threshold.is_finite());
        trace.add(Event { threshold, ..trace.event(Happening::Alarm { reading: gap }) });
        state.alarms_in_a_row += 1;
        state.running = None;
        state.coming = None;
        state.alarms += 1;
        Ok(true)
    }

    fn is_done<Scene, Subgoal>(
        &mut self,
        variant: usize,
        now: &Observation,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
    ) -> Result<bool, Error> {
        let is_too_soon = |scene: &Scene| brief.is_too_soon.is_some_and(|test| test(variant, scene));
        if self.acting.done_by_scene || !self.policy.has_done_signal() {
            let scene = world.scene().map_err(Error::World)?;
            return Ok((brief.fit)(variant, &scene) >= 1.0 && !is_too_soon(&scene));
        }
        let signal = self.policy.done(now).map_err(Error::Policy)?;
        if signal.is_nan() {
            return Err(Error::Mismatch("the policy's `done` gave NaN, expected a probability".into()));
        }
        let is_signalled = signal > 0.5;
        if is_signalled && brief.is_too_soon.is_some() {
            return Ok(!is_too_soon(&world.scene().map_err(Error::World)?));
        }
        Ok(is_signalled)
    }

    /// The monitor's gap, if it is past the gate's threshold or no number.
    fn gap_past_threshold(&mut self, check: Check, trace: &mut Trace) -> Result<Option<f32>, Error> {
        let Some(monitor) = self.monitor.as_mut().filter(|_| self.acting.gate) else { return Ok(None) };
        let gap = trace.monitor.time(|| monitor.gap(check)).map_err(Error::Policy)?;
        if let Some(largest) = trace.readings.gaps.last_mut() {
            *largest = largest.max(gap);
        }
        Ok((gap.is_nan() || gap > self.thresholds.gap).then_some(gap))
    }

    /// Draws chunks, and takes on the first or the verifier's choice.
    fn request<Scene, Subgoal>(
        &mut self,
        state: &mut Try,
        now: Observation,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
        trace: &mut Trace,
    ) -> Result<Option<Ending>, Error> {
        let seed = state.rng.random();
        let draws = self.draw(state, &now, seed, trace)?;
        let reviews = state.reviewed == state.taken;
        trace.readings.disagreements.extend(reviews.then_some(draws.disagreement));
        if reviews && brief.may_doubt && draws.disagreement > self.thresholds.disagreement {
            return Ok(Some(Ending::Unsure(draws.disagreement)));
        }
        let mut offers = vec![Offer { observation: now, chunks: draws.chunks, subgoal: state.variant }];
        let mut verdict = Verdict::accept(0, 0);
        if self.verifier.is_some() && (reviews || !state.is_foreseen) {
            for (subgoal, observation) in
                self.other_instructions(state, &offers[0].observation, world, brief)?
            {
                let chunks = self.draw(state, &observation, seed, trace)?.chunks;
                offers.push(Offer { observation, chunks, subgoal });
            }
            let simulated = trace.rollout_steps;
            verdict = self.verify(state, &offers, world, brief, trace)?;
            state.is_foreseen = trace.rollout_steps > simulated;
            match verdict.standing {
                _ if brief.is_surprise.is_none() || !reviews => {}
                Standing::Doubted if !brief.insists => return Ok(Some(Ending::Doubted)),
                Standing::Rejected => return Ok(Some(Ending::Rejected)),
                _ => {}
            }
        }
        if reviews && self.monitor.is_some() && self.acting.gate {
            trace.readings.gaps.push(f32::MIN);
        }
        let Offer { observation, mut chunks, subgoal } = offers.swap_remove(verdict.offer);
        state.expect(
            subgoal,
            &observation,
            chunks.swap_remove(verdict.chunk),
            self.latency(),
            self.policy.trust(),
        );
        Ok(None)
    }

    /// The other wordings of the subgoal, and before the first step the other subgoals, each with its place.
    fn other_instructions<Scene, Subgoal>(
        &self,
        state: &Try,
        now: &Observation,
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
    ) -> Result<Vec<(usize, Observation)>, Error> {
        let wordings = self.rephrase.iter().flat_map(|rephrase| rephrase(&now.prompt));
        let mut others: Vec<_> =
            wordings.map(|prompt| (state.variant, now.clone().with_prompt(prompt))).collect();
        for (place, subgoal) in brief.subgoals.iter().enumerate().skip(1).filter(|_| state.taken == 0) {
            others.push((place, world.observe(subgoal).map_err(Error::World)?));
        }
        Ok(others)
    }

    /// The candidates for one instruction. Each can be run.
    fn draw(&mut self, state: &Try, now: &Observation, seed: u64, trace: &mut Trace) -> Result<Draws, Error> {
        let switching = self.switching();
        let running =
            state.running.as_ref().filter(|_| matches!(switching, Switching::Rtc | Switching::Paint));
        let prefix = running.map_or(&[][..], |it| &it.chunk.actions[it.step..it.step + self.latency()]);
        let candidates = if self.verifier.is_some() { self.acting.candidates() } else { 1 };
        let count = self.acting.samples.max(candidates);
        let draws = trace.policy.time(|| match &mut self.flow {
            Some(flow) if switching == Switching::Paint && !prefix.is_empty() => {
                paint(&mut **flow, now, prefix, count, seed)
            }
            _ => self.policy.draw_after(now, prefix, count, seed),
        });
        let mut draws = draws.map_err(Error::Policy)?;
        draws.chunks.truncate(candidates);
        let shortest = draws.chunks.iter().map(|chunk| chunk.actions.len()).min().unwrap_or(0);
        if shortest == 0 {
            return Err(Error::Policy("it drew no action".into()));
        }
        if draws.chunks.iter().flat_map(|chunk| &chunk.actions).flatten().any(|number| !number.is_finite()) {
            return Err(Error::Policy("it drew an action that is not a finite number".into()));
        }
        let longest = self.acting.chunk.map_or(usize::MAX, usize::from).min(shortest / 2);
        if self.latency() > longest {
            return Err(Error::Mismatch(format!(
                "a delay of {} is past {longest}: it may be at most half a chunk, and at most the actions run from one",
                self.latency()
            )));
        }
        Ok(draws)
    }

    fn verify<Scene, Subgoal>(
        &mut self,
        state: &Try,
        offers: &[Offer],
        world: &mut AnyWorld<Scene, Subgoal>,
        brief: &Brief<Scene, Subgoal>,
        trace: &mut Trace,
    ) -> Result<Verdict, Error> {
        // While the verifier is out of the executor, rollouts take every first draw.
        let Some(mut verifier) = self.verifier.take() else { return Ok(Verdict::accept(0, 0)) };
        let (mut rollouts, taken) = (Trace::default(), state.taken);
        let mut roll_out = |offer: &Offer, chunk: &Chunk| {
            let (mut copy, mut state) = (world.fork().map_err(Error::World)?, state.clone());
            state.expect(
                offer.subgoal,
                &offer.observation,
                chunk.clone(),
                self.latency(),
                self.policy.trust(),
            );
            let brief = Brief { subgoals: brief.subgoals.clone(), may_doubt: false, ..*brief };
            let ending = match self.step(&mut state, &mut *copy, &brief, &mut rollouts)? {
                Some(ending) => ending,
                None => self.finish(&mut state, &mut *copy, &brief, &mut rollouts)?,
            };
            let fit = match ending {
                Ending::Over(status) => (status == Status::Goal).then_some(1.0),
                _ => Some((brief.fit)(offer.subgoal, &copy.scene().map_err(Error::World)?)),
            };
            Ok(Rollout { fit, steps: state.taken - taken })
        };
        let verdict = trace
            .verifier
            .time(|| verifier.choose(Offers { offers, history: &state.history, roll_out: &mut roll_out }));
        self.verifier = Some(verifier);
        let verdict = verdict.map_err(|cause| cause.downcast().map_or_else(Error::Verifier, |own| *own))?;
        if offers.get(verdict.offer).is_none_or(|offer| verdict.chunk >= offer.chunks.len()) {
            return Err(Error::Verifier("it chose a chunk that was not offered".into()));
        }
        trace.rollout_steps += rollouts.steps;
        trace.rejections += usize::from(verdict.standing != Standing::Accepted);
        trace.overruled += usize::from((verdict.offer, verdict.chunk) != (0, 0));
        Ok(verdict)
    }
}
