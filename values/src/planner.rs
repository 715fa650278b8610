//! The easy front: a [`SceneSearch`] that is guided by a model, or with none by the heuristic.

use std::sync::Arc;

use subgoal_engine::{BoxError, Cache, Limits, Options};
use subgoal_graph::{
    Decision, Fact, HeuristicScorer, Loading, Numbers, Place, Scene, SceneSearch, Scorer, SearchView, Skills,
    State, Task, TaskEvaluator, Warning,
};

use crate::language::Proposer;
use crate::{Error, Model};

/// The network of `model` as a scorer, or with none the relaxed-plan heuristic.
pub fn scorer(model: Option<&Model>) -> Arc<dyn Scorer> {
    match model {
        Some(model) => Arc::new(model.clone()),
        None => Arc::new(HeuristicScorer),
    }
}

/// Grounds `skills` in `scene` as `model` needs it. It fails if the model is for other skills.
pub fn load_task(
    skills: Skills,
    scene: &Scene,
    model: Option<&Model>,
    loading: &Loading,
) -> Result<Arc<Task>, Error> {
    Ok(Arc::new(SceneSearch::load(skills, scene, &*scorer(model), loading)?))
}

/// The evaluator for `task`: the network of `model`, or with none the relaxed-plan heuristic.
pub fn evaluator(model: Option<&Model>, task: Arc<Task>) -> Result<TaskEvaluator, Error> {
    scorer(model).evaluator(task).map_err(Error::from_evaluator)
}

/// Plans in a scene, is told what happened, and plans again. [`SceneSearch`] says what it keeps from scene to scene.
pub struct Planner {
    search: SceneSearch,
    model: Option<Model>,
}

impl Planner {
    /// A planner at the start of `scene`. With no model it uses the relaxed-plan heuristic.
    pub fn new(
        skills: Skills,
        scene: &Scene,
        model: Option<Model>,
        options: Options,
        loading: &Loading,
    ) -> Result<Self, Error> {
        Ok(Self { search: SceneSearch::new(skills, scene, scorer(model.as_ref()), options, loading)?, model })
    }

    /// Shares evaluations with other planners, and with this one's later searches, through `cache`.
    pub fn with_cache(self, cache: Arc<Cache<State>>) -> Self {
        Self { search: self.search.with_cache(cache), ..self }
    }

    /// Searches with `wrap(evaluator, task)` in place of the model's or the heuristic's own `evaluator`, in this task
    /// and all later ones. It sees all facts. The planner drops its search graph, and no longer uses a cache.
    pub fn with_evaluator(
        self,
        wrap: impl Fn(TaskEvaluator, Arc<Task>) -> TaskEvaluator + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let own = scorer(self.model.as_ref());
        let wrapped = move |task: Arc<Task>| Ok::<_, BoxError>(wrap(own.evaluator(Arc::clone(&task))?, task));
        Ok(Self { search: self.search.with_scorer(Arc::new(wrapped))?, ..self })
    }

    /// Takes the priors from `proposer`. The planner drops its search graph, and no longer uses a cache.
    pub fn with_proposer(self, proposer: Proposer) -> Result<Self, Error> {
        Ok(Self { search: self.search.with_scorer(proposer.over(scorer(self.model.as_ref())))?, ..self })
    }

    /// The search behind it, to run in the [`Background`](subgoal_graph::Background) for example.
    pub fn into_search(self) -> SceneSearch {
        self.search
    }

    /// The task that the planner is in.
    pub fn task(&self) -> &Task {
        self.search.task()
    }

    /// The likely slips in the skills and the scene, and where the scene is unlike those that the model knows.
    pub fn warnings(&self) -> Vec<Warning> {
        self.search.warnings()
    }

    /// Moves to `scene`, which keeps the present goal if it has none. On bad input the planner stays
    /// where it was. If loading is interrupted, the next observation takes it up again.
    pub fn observe_scene(&mut self, scene: Scene, loading: &Loading) -> Result<(), Error> {
        Ok(self.search.observe_scene(scene, loading)?)
    }

    /// Moves to the state in which `facts` are the changeable facts that hold. `place` names them in errors.
    pub fn observe_facts(&mut self, facts: Vec<Fact>, place: &Place, loading: &Loading) -> Result<(), Error> {
        Ok(self.search.observe_facts(facts, place, loading)?)
    }

    /// The same with `numbers`, which must have all that skills change.
    pub fn observe_facts_and_numbers(
        &mut self,
        facts: Vec<Fact>,
        numbers: &Numbers,
        place: &Place,
        loading: &Loading,
    ) -> Result<(), Error> {
        Ok(self.search.observe_facts_and_numbers(facts, numbers, place, loading)?)
    }

    /// Drops the search graph and the last plan, so that the next decision starts afresh.
    pub fn forget(&mut self) {
        self.search.forget();
    }

    /// Searches from where the planner is. It fails while the loading of a scene stands interrupted.
    pub fn plan(&mut self, limits: &Limits) -> Result<Decision, Error> {
        if self.search.is_grounding() {
            return Err(subgoal_graph::Error::Interrupted.into());
        }
        Ok(self.search.plan(limits)?)
    }

    /// The graph behind the last decision: its plan, and the most visited other states up to `nodes` in all.
    pub fn view(&self, nodes: usize) -> SearchView {
        self.search.view(nodes)
    }
}
