//! System 2 as the loop sees it.

mod domain;
mod experiment;
mod scene;

use subgoal_engine::{Answer, Bans, BoxError, Odds, Status};
use subgoal_graph::Cause;

use crate::Acting;
pub use domain::DomainPlanner;
pub use scene::{Allowed, Finder, ScenePlanner, Subgoal};

/// A way to the goal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan<Subgoal, Scene> {
    /// The probability of the goal before a failure, or NaN if its planner states none.
    pub value: f64,
    /// The subgoals, each with the scene that it should bring about if that is known. It is empty where
    /// there is no way.
    pub steps: Vec<(Subgoal, Option<Scene>)>,
    /// What its search spent.
    pub expansions: u64,
    /// For each step, how likely it is to go otherwise. A step with no entry is taken to be sure.
    pub odds: Vec<Odds>,
    /// Whether the steps are known to end at the goal.
    pub is_complete: bool,
    /// Whether they end where the goal is only likely, and it is best to stop.
    pub(crate) stops: bool,
    /// Which of an episode's searches found it.
    pub(crate) search: Option<usize>,
}

impl<Subgoal, Scene> Plan<Subgoal, Scene> {
    /// A plan of `steps`.
    pub fn new(value: f64, steps: Vec<(Subgoal, Option<Scene>)>) -> Self {
        Self { value, steps, expansions: 0, odds: Vec::new(), is_complete: false, stops: false, search: None }
    }

    /// Sets [`expansions`](Self::expansions).
    pub fn with_expansions(self, expansions: u64) -> Self {
        Self { expansions, ..self }
    }
}

pub(crate) type PlanOf<P> = Plan<<P as Planner>::Subgoal, <P as Planner>::Scene>;

/// A quick opinion of a scene, with no search.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Appraisal {
    /// The probability of the goal before a failure.
    pub value: f32,
    /// How unsure that is.
    pub spread: f32,
}

impl Appraisal {
    /// A value and its spread.
    pub fn new(value: f32, spread: f32) -> Self {
        Self { value, spread }
    }
}

impl<Subgoal> From<Answer<Subgoal>> for Appraisal {
    fn from(answer: Answer<Subgoal>) -> Self {
        Self::new(answer.value as f32, answer.spread as f32)
    }
}

/// Puts back into each scene what perception has missed.
pub trait Tracker<Scene> {
    /// The whole of the scene that was `seen` at a control step.
    fn complete(&mut self, seen: Scene, step: usize) -> Scene;

    /// Whether the last scene lacked nothing.
    fn sees_all(&self) -> bool;

    /// Tells it what the try that now begins should bring about.
    fn expect(&mut self, scene: Option<&Scene>);
}

/// What an [`Agent`](crate::Agent) asks of System 2.
pub trait Planner {
    /// What the world reports.
    type Scene;
    /// What the world can be asked to do.
    type Subgoal;

    /// Searches from `scene` for a plan that keeps to `bans`.
    fn plan(
        &mut self,
        scene: &Self::Scene,
        bans: &Bans<Self::Subgoal>,
    ) -> Result<Plan<Self::Subgoal, Self::Scene>, BoxError>;

    /// The scene that is `seen`, with all that is believed of what it hides. With it comes any subgoal that was `tried` since the
    /// last, and what its sensor said.
    fn believe(
        &mut self,
        seen: Self::Scene,
        _tried: Option<(&Self::Subgoal, Option<bool>)>,
    ) -> Result<Self::Scene, BoxError> {
        Ok(seen)
    }

    /// The most that the probability of a hidden fact differs by, between two scenes.
    fn belief_gap(&self, _one: &Self::Scene, _other: &Self::Scene) -> f64 {
        0.0
    }

    /// Evaluates an open scene once.
    fn appraise(&mut self, scene: &Self::Scene) -> Result<Appraisal, BoxError>;

    /// Whether `scene` ends the episode.
    fn status(&mut self, scene: &Self::Scene) -> Result<Status, BoxError>;

    /// Why `scene` has failed, or what stands in the way of its goal, if it can say.
    fn cause(&mut self, _scene: &Self::Scene) -> Result<Option<Cause>, BoxError> {
        Ok(None)
    }

    /// The objects that `subgoal` acts on, where it has any.
    fn objects(&self, _subgoal: &Self::Subgoal) -> Vec<String> {
        Vec::new()
    }

    /// Whether two scenes are the same as far as a plan is concerned.
    fn same(&self, one: &Self::Scene, other: &Self::Scene) -> bool;

    /// How alike two scenes are, from 0 to 1. Only the [`same`](Self::same) ones have 1.
    fn likeness(&self, one: &Self::Scene, other: &Self::Scene) -> f32 {
        f32::from(self.same(one, other))
    }

    /// How well a scene that is `seen` shows the step from `before` to `predicted` to be done, from 0 to 1.
    fn fit(&self, seen: &Self::Scene, _before: &Self::Scene, predicted: &Self::Scene) -> f32 {
        self.likeness(seen, predicted)
    }

    /// What it has found odd about the scenes since it was last asked.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// In words, what keeps the scene that is `seen` from being the [`same`](Self::same) as the `predicted` one.
    fn differences(&self, _seen: &Self::Scene, _predicted: &Self::Scene) -> Vec<String> {
        Vec::new()
    }

    /// Whether `scene` may be passed through on the way from `start` to `end`, as while a number is changing.
    fn is_between(&self, scene: &Self::Scene, start: &Self::Scene, _end: Option<&Self::Scene>) -> bool {
        self.same(scene, start)
    }

    /// Holds the rest of a plan against `scene`, which is the predicted one only within a tolerance. It may adjust the
    /// subgoals and their predicted scenes. Returns whether the plan still holds.
    fn mend(
        &mut self,
        _scene: &Self::Scene,
        _steps: &mut [(&mut Self::Subgoal, &mut Option<Self::Scene>)],
    ) -> Result<bool, BoxError> {
        Ok(true)
    }

    /// A plan of one subgoal to learn from, for [`Acting::explore`](crate::Acting::explore). If it is empty, the agent keeps
    /// to its plan.
    fn explore(
        &mut self,
        _scene: &Self::Scene,
        _bans: &Bans<Self::Subgoal>,
        _seed: u64,
    ) -> Result<Plan<Self::Subgoal, Self::Scene>, BoxError> {
        Err("it cannot draw a random subgoal, which `explore` needs".into())
    }

    /// A plan of one subgoal that it takes for impossible, though nothing has shown that. An exploring agent tries one where it
    /// has no plan.
    fn experiment(
        &mut self,
        _scene: &Self::Scene,
        _bans: &Bans<Self::Subgoal>,
        _seed: u64,
    ) -> Result<Option<PlanOf<Self>>, BoxError> {
        Ok(None)
    }

    /// Tells it that the next scene does not follow from the last, and how the agent acts.
    fn begin_episode(&mut self, _acting: &Acting) {}

    /// What keeps an unseen object for `steps` control steps, where scenes have objects.
    fn tracker(&self, _steps: usize) -> Option<Box<dyn Tracker<Self::Scene>>> {
        None
    }
}

/// An agent may borrow its planner, so that the planner can be looked at after an episode.
impl<P: Planner + ?Sized> Planner for &mut P {
    type Scene = P::Scene;
    type Subgoal = P::Subgoal;

    fn plan(
        &mut self,
        scene: &P::Scene,
        bans: &Bans<P::Subgoal>,
    ) -> Result<Plan<P::Subgoal, P::Scene>, BoxError> {
        P::plan(self, scene, bans)
    }

    fn believe(
        &mut self,
        seen: P::Scene,
        tried: Option<(&P::Subgoal, Option<bool>)>,
    ) -> Result<P::Scene, BoxError> {
        P::believe(self, seen, tried)
    }

    fn belief_gap(&self, one: &P::Scene, other: &P::Scene) -> f64 {
        P::belief_gap(self, one, other)
    }

    fn appraise(&mut self, scene: &P::Scene) -> Result<Appraisal, BoxError> {
        P::appraise(self, scene)
    }

    fn status(&mut self, scene: &P::Scene) -> Result<Status, BoxError> {
        P::status(self, scene)
    }

    fn cause(&mut self, scene: &P::Scene) -> Result<Option<Cause>, BoxError> {
        P::cause(self, scene)
    }

    fn objects(&self, subgoal: &P::Subgoal) -> Vec<String> {
        P::objects(self, subgoal)
    }

    fn same(&self, one: &P::Scene, other: &P::Scene) -> bool {
        P::same(self, one, other)
    }

    fn likeness(&self, one: &P::Scene, other: &P::Scene) -> f32 {
        P::likeness(self, one, other)
    }

    fn fit(&self, seen: &P::Scene, before: &P::Scene, predicted: &P::Scene) -> f32 {
        P::fit(self, seen, before, predicted)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        P::take_warnings(self)
    }

    fn differences(&self, seen: &P::Scene, predicted: &P::Scene) -> Vec<String> {
        P::differences(self, seen, predicted)
    }

    fn explore(
        &mut self,
        scene: &P::Scene,
        bans: &Bans<P::Subgoal>,
        seed: u64,
    ) -> Result<Plan<P::Subgoal, P::Scene>, BoxError> {
        P::explore(self, scene, bans, seed)
    }

    fn experiment(
        &mut self,
        scene: &P::Scene,
        bans: &Bans<P::Subgoal>,
        seed: u64,
    ) -> Result<Option<PlanOf<P>>, BoxError> {
        P::experiment(self, scene, bans, seed)
    }

    fn is_between(&self, scene: &P::Scene, start: &P::Scene, end: Option<&P::Scene>) -> bool {
        P::is_between(self, scene, start, end)
    }

    fn mend(
        &mut self,
        scene: &P::Scene,
        steps: &mut [(&mut P::Subgoal, &mut Option<P::Scene>)],
    ) -> Result<bool, BoxError> {
        P::mend(self, scene, steps)
    }

    fn begin_episode(&mut self, acting: &Acting) {
        P::begin_episode(self, acting);
    }

    fn tracker(&self, steps: usize) -> Option<Box<dyn Tracker<P::Scene>>> {
        P::tracker(self, steps)
    }
}
