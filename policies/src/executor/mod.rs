//! System 1 at work: the settings of a try at one subgoal.

mod attempt;

use subgoal_engine::Status;

pub(crate) use attempt::Brief;

use crate::{
    Acting, Contrastive, Corrector, Error, Flow, Monitor, Policy, Simulating, Switching, Thresholds, Trace,
    Verifier, Verify, World,
};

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

type Rephraser = Box<dyn Fn(&str) -> Vec<String> + Send>;

/// Carries out subgoals with a policy. Nothing else moves the robot.
pub struct Executor<P> {
    policy: P,
    flow: Option<Box<dyn Flow + Send>>,
    corrector: Option<Box<dyn Corrector + Send>>,
    monitor: Option<Box<dyn Monitor + Send>>,
    verifier: Option<Box<dyn Verifier + Send>>,
    rephrase: Option<Rephraser>,
    pub(crate) thresholds: Thresholds,
    pub(crate) acting: Acting,
}

impl<P: Policy> Executor<P> {
    /// An executor with the default options and no gate.
    pub fn new(policy: P) -> Self {
        Self {
            flow: policy.flow(),
            policy,
            corrector: None,
            monitor: None,
            verifier: None,
            rephrase: None,
            thresholds: Thresholds::default(),
            acting: Acting::default(),
        }
    }

    /// An executor that acts as `acting` says, gated by the policy's own monitor. `contrastive` is the network for
    /// [`Verify::Contrastive`].
    pub fn with_acting(policy: P, acting: Acting, contrastive: Option<Contrastive>) -> Self {
        let verifier: Option<Box<dyn Verifier + Send>> = match acting.verify {
            None => None,
            Some(Verify::Simulate) => Some(Box::new(Simulating::default())),
            Some(Verify::Contrastive) => contrastive.map(|network| Box::new(network) as _),
        };
        Self { monitor: policy.own_monitor(), verifier, acting, ..Self::new(policy) }
    }

    /// Fails now, and not in mid-episode, if its options do not fit each other or the policy.
    pub fn check(&self) -> Result<(), Error> {
        self.acting.check()?;
        self.check_parts()?;
        let delay = self.latency();
        match self.policy.longest_prefix() {
            Some(longest) if self.switching() == Switching::Rtc && longest < delay => {
                Err(Error::Mismatch(format!(
                    "the policy can bridge a delay of up to {longest}, not {delay}; train one with `--delay`, or set `switching` to `naive` or `paint`"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Fails if an option lacks the part that it needs.
    fn check_parts(&self) -> Result<(), Error> {
        let refuse = |cause: &str| Err(Error::Mismatch(cause.into()));
        if self.acting.verify.is_some() && self.verifier.is_none() {
            return refuse("`verify` set to `contrastive` needs a `verifier`");
        }
        let taught_by = self.corrector.as_ref().and_then(|corrector| corrector.policy_checksum());
        let is_foreign =
            taught_by.zip(self.policy.checksum()).is_some_and(|(taught_by, own)| taught_by != own);
        match (self.switching(), &self.corrector) {
            (Switching::A2c2, None) => refuse("`switching` set to `a2c2` needs a `corrector`"),
            (Switching::A2c2, Some(_)) if is_foreign => {
                refuse("the `corrector` was trained for another policy")
            }
            (Switching::A2c2, Some(_)) => Ok(()),
            (_, Some(_)) => refuse("a `corrector` needs `switching` set to `a2c2`"),
            (Switching::Paint, _) if self.flow.is_none() => {
                refuse("`switching` set to `paint` needs a policy that has a `flow`")
            }
            _ => Ok(()),
        }
    }

    /// Has `corrector` mend every action, as [`Switching::A2c2`], which is then the default.
    pub fn corrector(self, corrector: impl Corrector + Send + 'static) -> Self {
        Self { corrector: Some(Box::new(corrector)), ..self }
    }

    /// Gates the chunks: one whose gap passes the threshold is discarded, and a new one drawn.
    pub fn monitor(self, monitor: impl Monitor + Send + 'static) -> Self {
        Self { monitor: Some(Box::new(monitor)), ..self }
    }

    /// The thresholds of the gate, and of the agent's triggers. Default: fixed ones.
    pub fn thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds, ..self }
    }

    /// Its options, and those of an agent around it.
    pub fn acting(self, acting: Acting) -> Self {
        Self { acting, ..self }
    }

    /// Has `verifier` choose among `candidates` chunks, at least 1, at every draw.
    pub fn verifier(mut self, verifier: impl Verifier + Send + 'static, candidates: usize) -> Self {
        self.acting.draws = Some(candidates.max(1));
        Self { verifier: Some(Box::new(verifier)), ..self }
    }

    /// For a policy that takes text: `rephrase` gives other wordings of an observation's prompt, and the verifier
    /// is offered chunks for each.
    pub fn rephrase(self, rephrase: impl Fn(&str) -> Vec<String> + Send + 'static) -> Self {
        Self { rephrase: Some(Box::new(rephrase)), ..self }
    }

    /// The control steps that a chunk takes to arrive.
    fn latency(&self) -> usize {
        self.acting.delay.unwrap_or(0)
    }

    fn switching(&self) -> Switching {
        let can_bridge = self.policy.longest_prefix().is_some_and(|longest| longest >= self.latency());
        match self.acting.switching {
            Some(switching) => switching,
            None if self.corrector.is_some() => Switching::A2c2,
            None if can_bridge => Switching::Rtc,
            None => Switching::Naive,
        }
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
        let brief = Brief {
            subgoals: vec![subgoal],
            fit: &fit,
            is_surprise: None,
            is_too_soon: None,
            is_stalled: false,
            may_doubt: false,
            insists: false,
        };
        Ok(self.attempt(world, &brief, seed, trace)?.0)
    }
}
