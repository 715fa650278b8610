//! A planner for scene graphs.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use subgoal_engine::{BoxError, Domain, Evaluator, Limits, Options, Search, Status};
use subgoal_graph::{Change, Fact, Loading, Scene, SearchView, Skills, State, SubgoalId, Task};

use super::domain::{Without, appraise, plan_from};
use super::{Appraisal, Bans, Plan, Planner};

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
    /// A skill with its arguments, and its target.
    pub fn new(call: Fact, change: Change) -> Self {
        Self { call, change }
    }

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

impl Plan<SubgoalId, State> {
    /// The same plan from the start of `task`, with its subgoals by name and its states as scenes.
    pub fn named(&self, task: &Task) -> Result<Plan<Subgoal, Scene>, subgoal_graph::Error> {
        let (mut before, mut steps) = (task.start(), Vec::new());
        for (subgoal, after) in &self.steps {
            steps.push((Subgoal::of(task, before, *subgoal)?, after.as_ref().map(|after| task.scene(after))));
            before = after.as_ref().unwrap_or(before);
        }
        Ok(Plan::new(self.value, steps).with_expansions(self.expansions))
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
    view_nodes: Option<usize>,
    views: Vec<SearchView>,
}

impl<F: FnMut(Arc<Task>) -> Result<SceneEvaluator, BoxError>> ScenePlanner<F> {
    /// A planner with `skills`. `evaluator` sets up an evaluator for each scene's task.
    pub fn new(skills: Skills, evaluator: F, options: Options, limits: Limits) -> Self {
        Self { skills, evaluator, options, limits, view_nodes: None, views: Vec::new() }
    }

    /// Keeps the graph of each search: its plan, and the most visited other states up to `nodes` in all.
    pub fn keep_views(self, nodes: usize) -> Self {
        Self { view_nodes: Some(nodes), ..self }
    }

    /// The graphs kept since the last call, in order.
    pub fn take_views(&mut self) -> Vec<SearchView> {
        std::mem::take(&mut self.views)
    }

    fn task(&self, scene: &Scene) -> Result<Arc<Task>, BoxError> {
        Ok(Arc::new(Task::load(self.skills.clone(), scene, &Loading::default().keep_all_facts(true))?))
    }
}

impl<F: FnMut(Arc<Task>) -> Result<SceneEvaluator, BoxError>> Planner for ScenePlanner<F> {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn plan(&mut self, scene: &Scene, bans: &Bans<Subgoal>) -> Result<Plan<Subgoal, Scene>, BoxError> {
        let task = self.task(scene)?;
        let domain = Without(&*task, |at: &State, &id: &SubgoalId| {
            bans.at(at == task.start()).any(|subgoal| subgoal.call == task.call(id))
        });
        let mut search = Search::new(domain, self.options.clone())?;
        let plan =
            plan_from(&mut search, task.start(), &mut *(self.evaluator)(Arc::clone(&task))?, &self.limits)?;
        self.views.extend(self.view_nodes.map(|nodes| SearchView::new(&task, search.explored(nodes))));
        Ok(plan.named(&task)?)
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
        self.likeness(one, other) == 1.0
    }

    /// The share of their changeable facts that both have.
    fn likeness(&self, one: &Scene, other: &Scene) -> f32 {
        let [one, other] = [one, other].map(|scene| {
            scene.facts().filter(|fact| self.skills.changes(&fact.predicate)).collect::<BTreeSet<_>>()
        });
        1.0 - one.symmetric_difference(&other).count() as f32 / one.union(&other).count().max(1) as f32
    }
}
