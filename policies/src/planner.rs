//! System 2 as the loop sees it, for any domain and for scene graphs.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use subgoal_engine::{Ask, BoxError, Domain, Evaluator, Limits, Options, Outcomes, Search, Status, Subgoals};
use subgoal_graph::{Change, Fact, Loading, Scene, Skills, State, SubgoalId, Task};

/// A way to the goal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan<Subgoal, Scene> {
    /// The probability of the goal before a failure.
    pub value: f64,
    /// The subgoals, each with the scene that it should bring about if that is known. It is empty where
    /// there is no way.
    pub steps: Vec<(Subgoal, Option<Scene>)>,
}

impl<Subgoal, Scene> Plan<Subgoal, Scene> {
    /// A plan of `steps`.
    pub fn new(value: f64, steps: Vec<(Subgoal, Option<Scene>)>) -> Self {
        Self { value, steps }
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

    /// Searches from `scene` for a plan that uses none of `given_up`.
    fn plan(
        &mut self,
        scene: &Self::Scene,
        given_up: &[Self::Subgoal],
    ) -> Result<Plan<Self::Subgoal, Self::Scene>, BoxError>;

    /// Evaluates an open scene once.
    fn appraise(&mut self, scene: &Self::Scene) -> Result<Appraisal, BoxError>;

    /// Whether `scene` ends the episode.
    fn status(&mut self, scene: &Self::Scene) -> Result<Status, BoxError>;

    /// Whether two scenes are the same as far as a plan is concerned.
    fn same(&self, one: &Self::Scene, other: &Self::Scene) -> bool;
}

/// A domain less the subgoals that a test picks out.
struct Without<'a, D, F>(&'a D, F);

impl<D: Domain, F: Fn(&D::Subgoal) -> bool + Sync> Domain for Without<'_, D, F> {
    type State = D::State;
    type Subgoal = D::Subgoal;

    fn status(&self, state: &D::State) -> Status {
        self.0.status(state)
    }

    fn subgoals(&self, state: &D::State, ask: Ask<D::Subgoal>) -> Result<Subgoals<D::Subgoal>, BoxError> {
        let mut subgoals = self.0.subgoals(state, ask)?;
        if let Subgoals::All(list) | Subgoals::Proposed(list) = &mut subgoals {
            list.retain(|subgoal| !(self.1)(subgoal));
        }
        Ok(subgoals)
    }

    fn outcomes(
        &self,
        state: &D::State,
        subgoal: &D::Subgoal,
        seed: u64,
    ) -> Result<Outcomes<D::State>, BoxError> {
        self.0.outcomes(state, subgoal, seed)
    }

    fn heap_bytes(&self, state: &D::State) -> usize {
        self.0.heap_bytes(state)
    }
}

/// The plan of `search` from `state`, with the states that it predicts.
fn plan_from<D: Domain>(
    search: &mut Search<D>,
    state: &D::State,
    evaluator: &mut (impl Evaluator<D::State, D::Subgoal> + ?Sized),
    limits: &Limits,
) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
    let answer = search.run(state, evaluator, limits)?;
    let predicted = search.predicted().cloned().map(Some).chain(std::iter::repeat(None));
    Ok(Plan::new(answer.value, answer.plan.into_iter().zip(predicted).collect()))
}

/// One expansion, in a search of its own.
fn appraise<D: Domain>(
    domain: &D,
    state: &D::State,
    evaluator: &mut (impl Evaluator<D::State, D::Subgoal> + ?Sized),
) -> Result<Appraisal, BoxError> {
    let answer =
        Search::new(domain, Options::default())?.run(state, evaluator, &Limits::unlimited().budget(1))?;
    Ok(Appraisal::new(answer.value as f32, answer.spread as f32))
}

/// A planner for any [`Domain`] whose states the world reports. Its graph lasts from search to search.
pub struct DomainPlanner<D: Domain, E> {
    search: Search<D>,
    evaluator: E,
    limits: Limits,
}

impl<D: Domain, E> DomainPlanner<D, E> {
    /// A planner that runs `search` with `evaluator`, each time within `limits`.
    pub fn new(search: Search<D>, evaluator: E, limits: Limits) -> Self {
        Self { search, evaluator, limits }
    }
}

impl<D: Domain, E: Evaluator<D::State, D::Subgoal>> Planner for DomainPlanner<D, E> {
    type Scene = D::State;
    type Subgoal = D::Subgoal;

    fn plan(
        &mut self,
        state: &D::State,
        given_up: &[D::Subgoal],
    ) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
        if given_up.is_empty() {
            return plan_from(&mut self.search, state, &mut self.evaluator, &self.limits);
        }
        let domain = Without(self.search.domain(), |subgoal: &D::Subgoal| given_up.contains(subgoal));
        plan_from(
            &mut Search::new(domain, self.search.options().clone())?,
            state,
            &mut self.evaluator,
            &self.limits,
        )
    }

    fn appraise(&mut self, state: &D::State) -> Result<Appraisal, BoxError> {
        appraise(self.search.domain(), state, &mut self.evaluator)
    }

    fn status(&mut self, state: &D::State) -> Result<Status, BoxError> {
        Ok(self.search.domain().status(state))
    }

    fn same(&self, one: &D::State, other: &D::State) -> bool {
        one == other
    }
}

/// A skill with its arguments, and the relations that it should bring about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subgoal {
    /// The skill and its arguments.
    pub call: Fact,
    /// Its target.
    pub change: Change,
}

impl Subgoal {
    /// The subgoal `id` of `task`, as it is meant to go in `state`.
    pub fn of(task: &Task, state: &State, id: SubgoalId) -> Result<Self, subgoal_graph::Error> {
        Ok(Self { call: task.call(id), change: task.change(state, id)? })
    }
}

impl fmt::Display for Subgoal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.call.fmt(formatter)
    }
}

/// An evaluator for one task.
pub type SceneEvaluator = Box<dyn Evaluator<State, SubgoalId>>;

/// A planner for scene graphs. Their geometry changes with every step, so it grounds each one anew.
pub struct ScenePlanner<F> {
    skills: Skills,
    evaluator: F,
    options: Options,
    limits: Limits,
}

impl<F: FnMut(Arc<Task>) -> Result<SceneEvaluator, BoxError>> ScenePlanner<F> {
    /// A planner with `skills`. `evaluator` sets up an evaluator for each scene's task.
    pub fn new(skills: Skills, evaluator: F, options: Options, limits: Limits) -> Self {
        Self { skills, evaluator, options, limits }
    }

    fn task(&self, scene: &Scene) -> Result<Arc<Task>, BoxError> {
        Ok(Arc::new(Task::load(self.skills.clone(), scene, &Loading::default().keep_all_facts(true))?))
    }
}

impl<F: FnMut(Arc<Task>) -> Result<SceneEvaluator, BoxError>> Planner for ScenePlanner<F> {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn plan(&mut self, scene: &Scene, given_up: &[Subgoal]) -> Result<Plan<Subgoal, Scene>, BoxError> {
        let task = self.task(scene)?;
        let domain =
            Without(&*task, |&id: &SubgoalId| given_up.iter().any(|subgoal| subgoal.call == task.call(id)));
        let mut search = Search::new(domain, self.options.clone())?;
        let plan =
            plan_from(&mut search, task.start(), &mut *(self.evaluator)(Arc::clone(&task))?, &self.limits)?;
        let (mut before, mut steps) = (task.start(), Vec::new());
        for (subgoal, after) in &plan.steps {
            steps
                .push((Subgoal::of(&task, before, *subgoal)?, after.as_ref().map(|after| task.scene(after))));
            before = after.as_ref().unwrap_or(before);
        }
        Ok(Plan::new(plan.value, steps))
    }

    fn appraise(&mut self, scene: &Scene) -> Result<Appraisal, BoxError> {
        let task = self.task(scene)?;
        appraise(&*task, task.start(), &mut *(self.evaluator)(Arc::clone(&task))?)
    }

    fn status(&mut self, scene: &Scene) -> Result<Status, BoxError> {
        let task = self.task(scene)?;
        Ok(task.status(task.start()))
    }

    fn same(&self, one: &Scene, other: &Scene) -> bool {
        let [one, other] = [one, other].map(|scene| {
            scene.facts().filter(|fact| self.skills.changes(&fact.predicate)).collect::<BTreeSet<_>>()
        });
        one == other
    }
}
