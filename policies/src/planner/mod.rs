//! System 2 as the loop sees it.

mod domain;
mod scene;

use subgoal_engine::{BoxError, Status};

pub use domain::DomainPlanner;
pub use scene::{SceneEvaluator, ScenePlanner, Subgoal};

/// A way to the goal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan<Subgoal, Scene> {
    /// The probability of the goal before a failure.
    pub value: f64,
    /// The subgoals, each with the scene that it should bring about if that is known. It is empty where
    /// there is no way.
    pub steps: Vec<(Subgoal, Option<Scene>)>,
    /// What its search spent.
    pub expansions: u64,
}

impl<Subgoal, Scene> Plan<Subgoal, Scene> {
    /// A plan of `steps`.
    pub fn new(value: f64, steps: Vec<(Subgoal, Option<Scene>)>) -> Self {
        Self { value, steps, expansions: 0 }
    }

    /// Sets [`expansions`](Self::expansions).
    pub fn with_expansions(self, expansions: u64) -> Self {
        Self { expansions, ..self }
    }
}

/// The subgoals that a plan must do without.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bans<Subgoal> {
    /// Those that it may not use at all.
    pub anywhere: Vec<Subgoal>,
    /// Those that it may not use in the scene that it starts from.
    pub here: Vec<Subgoal>,
}

impl<Subgoal> Default for Bans<Subgoal> {
    fn default() -> Self {
        Self { anywhere: Vec::new(), here: Vec::new() }
    }
}

impl<Subgoal> Bans<Subgoal> {
    /// Those that hold in the starting scene, or in any other.
    pub fn at(&self, is_start: bool) -> impl Iterator<Item = &Subgoal> {
        self.anywhere.iter().chain(self.here.iter().filter(move |_| is_start))
    }
}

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

    /// Evaluates an open scene once.
    fn appraise(&mut self, scene: &Self::Scene) -> Result<Appraisal, BoxError>;

    /// Whether `scene` ends the episode.
    fn status(&mut self, scene: &Self::Scene) -> Result<Status, BoxError>;

    /// Whether two scenes are the same as far as a plan is concerned.
    fn same(&self, one: &Self::Scene, other: &Self::Scene) -> bool;

    /// How alike two scenes are, from 0 to 1. Only the [`same`](Self::same) ones have 1.
    fn likeness(&self, one: &Self::Scene, other: &Self::Scene) -> f32 {
        f32::from(self.same(one, other))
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

    fn appraise(&mut self, scene: &P::Scene) -> Result<Appraisal, BoxError> {
        P::appraise(self, scene)
    }

    fn status(&mut self, scene: &P::Scene) -> Result<Status, BoxError> {
        P::status(self, scene)
    }

    fn same(&self, one: &P::Scene, other: &P::Scene) -> bool {
        P::same(self, one, other)
    }

    fn likeness(&self, one: &P::Scene, other: &P::Scene) -> f32 {
        P::likeness(self, one, other)
    }
}
