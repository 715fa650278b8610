//! The loop: plan, act, notice trouble, and plan again.

use std::collections::VecDeque;
use std::fmt::Display;

use subgoal_engine::Status;

use crate::executor::Brief;
use crate::shortlist::shortlist;
use crate::{
    Bans, Ending, Error, Event, Executor, Happening, Plan, PlanJudge, Planner, Policy, Run, Stop, Trace,
    Trigger, World,
};

/// A plan within this much of the best one's value, and no longer, is as good.
const AS_GOOD: f64 = 0.01;

/// To get round a subgoal that the verifier only doubts, a plan may lose this much of the value.
const WORTH_A_DOUBT: f64 = 0.05;

/// The verifier's refusals take no step, so those of this many subgoals in one scene count as one replan.
const REFUSALS_AS_ONE: usize = 8;

type Steps<S> = VecDeque<(<S as Planner>::Subgoal, Option<<S as Planner>::Scene>)>;
type Judge<S> = Box<dyn PlanJudge<<S as Planner>::Subgoal, <S as Planner>::Scene> + Send>;

/// System 2 and System 1 together.
pub struct Agent<S: Planner, P> {
    planner: S,
    executor: Executor<P>,
    replans: Option<usize>,
    retries: usize,
    variants: usize,
    /// With the number of plans that it chooses among.
    judge: Option<(Judge<S>, usize)>,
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
    plan: Steps<S>,
    /// The evaluator's value of the scene after the last search or achieved subgoal.
    value: f32,
    /// The subgoal of each try since the scene last changed.
    idle: Vec<S::Subgoal>,
    /// Anywhere, the subgoals whose tries ran out. Here, those that the verifier has rejected since the scene
    /// last changed.
    bans: Bans<S::Subgoal>,
    /// How often, since the scene last changed, the rejected subgoals have had another chance.
    pardons: usize,
    /// Whether the verifier found a harmless chunk for one of them.
    may_insist: bool,
    /// Whether the policy's disagreement has had its search since the scene last changed.
    doubted: bool,
}

impl<S: Planner<Subgoal: Clone + PartialEq + Display>, P: Policy> Agent<S, P> {
    /// An agent that replans up to 20 times and retries twice.
    pub fn new(planner: S, executor: Executor<P>) -> Self {
        Self { planner, executor, replans: Some(20), retries: 2, variants: 1, judge: None }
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

    /// Offers the executor's verifier up to this many equally good subgoals at the start of each try, at the price
    /// of as many searches. Default: 1, the plan's own.
    pub fn variants(self, variants: usize) -> Self {
        Self { variants, ..self }
    }

    /// Has `judge` choose among up to `plans` plans at every search: the best, the best that starts otherwise, and
    /// so on.
    pub fn judge(self, judge: impl PlanJudge<S::Subgoal, S::Scene> + Send + 'static, plans: usize) -> Self {
        Self { judge: Some((Box::new(judge), plans)), ..self }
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
            bans: Bans::default(),
            pardons: 0,
            may_insist: false,
            doubted: false,
        };
        let predicted = self.search(&mut episode)?;
        let (mut replans, mut counted) = (0, 0);
        let stop = loop {
            let next = match self.ended(&episode.scene)? {
                Some(stop) => Next::Stop(stop),
                None if episode.plan.is_empty() && episode.bans.at(true).next().is_none() => {
                    Next::Stop(Stop::NoPlan)
                }
                None if episode.plan.is_empty() => Next::Stop(Stop::Stuck),
                None => self.step(world, &mut episode)?,
            };
            match next {
                Next::GoOn => {}
                Next::Stop(stop) => break stop,
                Next::Search(trigger) => {
                    episode.trace.note(Happening::Fired(trigger));
                    let refused = episode.bans.here.len();
                    let is_repeat = (refused, episode.pardons) != (1, 0) && refused <= REFUSALS_AS_ONE;
                    if !(trigger == Trigger::Unverified && is_repeat) {
                        if Some(counted) == self.replans {
                            break Stop::ReplanLimit;
                        }
                        counted += 1;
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

    /// The plan to follow: the best, or the judge's choice.
    fn choose(&mut self, episode: &mut Episode<S>) -> Result<Plan<S::Subgoal, S::Scene>, Error> {
        let Episode { scene, bans, trace, .. } = episode;
        let count = self.judge.as_ref().map_or(1, |judge| judge.1);
        let mut plans = shortlist(&mut self.planner, scene, bans, count, |_, _| true, trace)?;
        let chosen = match &mut self.judge {
            Some((judge, _)) if plans.len() > 1 => {
                let chosen = trace.verifier.time(|| judge.choose(scene, &plans)).map_err(Error::Verifier)?;
                trace.overruled += usize::from(chosen != 0);
                chosen
            }
            _ => 0,
        };
        match chosen < plans.len() {
            true => Ok(plans.swap_remove(chosen)),
            false => Err(Error::Verifier(format!("it chose plan {chosen} of {}", plans.len()).into())),
        }
    }

    fn search(&mut self, episode: &mut Episode<S>) -> Result<f64, Error> {
        let mut plan = self.choose(episode)?;
        // With no other way, or only a much worse one, the subgoals that the verifier refused get new draws.
        let is_worse = episode.may_insist && plan.value < f64::from(episode.value) - WORTH_A_DOUBT;
        if (plan.steps.is_empty() || is_worse)
            && !episode.bans.here.is_empty()
            && episode.pardons < self.retries.max(1)
        {
            episode.pardons += 1;
            episode.bans.here.clear();
            plan = self.choose(episode)?;
        }
        if episode.trace.events.is_empty() {
            episode.trace.latency = episode.trace.search.seconds + episode.trace.verifier.seconds;
        }
        let names = plan.steps.iter().map(|(subgoal, _)| subgoal.to_string()).collect();
        episode.trace.note(Happening::Planned { value: plan.value, plan: names });
        episode.plan = plan.steps.into();
        if self.replans.is_some() && !episode.plan.is_empty() {
            episode.value = self.planner.appraise(&episode.scene).map_err(Error::Planner)?.value;
        }
        Ok(plan.value)
    }

    /// The plans that are as good as the best from here, and start otherwise than the present one.
    fn alternatives(&mut self, episode: &mut Episode<S>) -> Result<Vec<Steps<S>>, Error> {
        if self.variants < 2 {
            return Ok(Vec::new());
        }
        let Episode { scene, bans, trace, plan, .. } = episode;
        let is_as_good = |best: &Plan<_, _>, other: &Plan<_, _>| {
            other.value >= best.value - AS_GOOD && other.steps.len() <= best.steps.len()
        };
        let plans = shortlist(&mut self.planner, scene, bans, self.variants, is_as_good, trace)?;
        let others = plans.into_iter().filter(|it| it.steps.first().is_some_and(|step| step.0 != plan[0].0));
        Ok(others.take(self.variants - 1).map(|it| it.steps.into()).collect())
    }

    /// Makes one try at the plan's first subgoal, or at one as good that the verifier prefers.
    fn step<W>(&mut self, world: &mut W, episode: &mut Episode<S>) -> Result<Next, Error>
    where
        W: World<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        let others = self.alternatives(episode)?;
        let mut plans: Vec<_> = [std::mem::take(&mut episode.plan)].into_iter().chain(others).collect();
        let (Self { planner, executor, replans, .. }, before) = (&mut *self, &episode.scene);
        // Where the plan predicts no scene, any change will do.
        let fit = |variant: usize, scene: &S::Scene| match &plans[variant][0].1 {
            Some(predicted) => planner.likeness(scene, predicted),
            None => f32::from(!planner.same(scene, before)),
        };
        let is_surprise =
            |variant, scene: &S::Scene| !planner.same(scene, before) && fit(variant, scene) < 1.0;
        let brief = Brief {
            subgoals: plans.iter().map(|plan| &plan[0].0).collect(),
            fit: &fit,
            is_surprise: replans.map(|_| &is_surprise as _),
            may_doubt: replans.is_some() && !episode.doubted,
            insists: episode.pardons > 0,
        };
        episode.trace.note(Happening::Began { subgoal: plans[0][0].0.to_string() });
        let (began, step) = (episode.trace.events.len(), episode.trace.steps);
        let (ending, variant) = executor.attempt(world, &brief, episode.seed, &mut episode.trace)?;
        if variant > 0 {
            let what = Happening::Switched { subgoal: plans[variant][0].0.to_string() };
            episode.trace.events.insert(began, Event { step, what });
        }

        let after = world.scene().map_err(Error::World)?;
        let (achieved, unchanged) = (fit(variant, &after) == 1.0, planner.same(&after, before));
        episode.plan = plans.swap_remove(variant);
        episode.scene = after;
        if !unchanged {
            episode.doubted = false;
            episode.idle.clear();
            episode.bans.here.clear();
            (episode.pardons, episode.may_insist) = (0, false);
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
            (Ending::Doubted | Ending::Rejected, _) if unchanged => {
                episode.may_insist |= ending == Ending::Doubted;
                episode.bans.here.push(episode.plan[0].0.clone());
                return Ok(Next::Search(Trigger::Unverified));
            }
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
                episode.bans.anywhere.push(subgoal);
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
