//! The easy front: skills, an optional model, and a search that lasts from scene to scene.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};
use subgoal_engine::{Answer, Cache, Candidate, Evaluator, Limits, Options, Search, Stop};
use subgoal_graph::{
    Change, Fact, Heuristic, Loading, Place, Scene, SearchView, Skills, State, SubgoalId, Task,
};

use crate::language::Proposer;
use crate::{Error, Model};

/// What a deadline keeps back for each candidate, to name it and to say what it changes.
const TIME_TO_DESCRIBE: Duration = Duration::from_micros(8);

/// An answer with its subgoals by name. It serializes as `subgoal plan --json` prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// The search's answer.
    pub answer: Answer<String>,
    /// For each of the answer's candidates, the relations that it should bring about.
    pub changes: Vec<Change>,
}

impl Decision {
    /// The decision that knows nothing, because `stop` came before the task was loaded.
    pub fn unknown(stop: Stop) -> Self {
        Self { answer: Answer::unknown(stop), changes: Vec::new() }
    }
}

impl Serialize for Decision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Described<'a> {
            #[serde(flatten)]
            candidate: Candidate<String>,
            #[serde(flatten)]
            change: &'a Change,
        }

        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            answer: Answer<String>,
            candidates: Vec<Described<'a>>,
        }

        let mut answer = self.answer.clone();
        let candidates = std::mem::take(&mut answer.candidates).into_iter().zip(&self.changes);
        let candidates = candidates.map(|(candidate, change)| Described { candidate, change }).collect();
        Whole { answer, candidates }.serialize(serializer)
    }
}

/// An evaluator that is set up for one task.
pub type TaskEvaluator = Box<dyn Evaluator<State, SubgoalId> + Send>;

type Wrap = Arc<dyn Fn(TaskEvaluator, Arc<Task>) -> TaskEvaluator + Send + Sync>;

/// Grounds `skills` in `scene` as `model` needs it. It fails if the model is for other skills.
pub fn load_task(
    skills: Skills,
    scene: &Scene,
    model: Option<&Model>,
    loading: &Loading,
) -> Result<Arc<Task>, Error> {
    model.iter().try_for_each(|model| model.check(&skills))?;
    let loading = model.iter().fold(loading.clone(), |loading, model| {
        if model.learned_risk() { loading.keep_all_facts(true) } else { loading }
    });
    Ok(Arc::new(Task::load(skills, scene, &loading)?))
}

/// The evaluator for `task`: the network of `model`, or with none the relaxed-plan heuristic.
pub fn evaluator(model: Option<&Model>, task: Arc<Task>) -> Result<TaskEvaluator, Error> {
    Ok(match model {
        Some(model) => Box::new(model.evaluator(task)?),
        None => Box::new(Heuristic::new(task)),
    })
}

/// Plans in a scene, is told what happened, and plans again. It keeps its search while only changeable facts
/// change, and grounds the skills anew when the objects, attributes or goal do.
pub struct Planner {
    model: Option<Model>,
    wrap: Option<Wrap>,
    options: Options,
    cache: Option<Arc<Cache<State>>>,
    search: Search<Arc<Task>>,
    evaluator: TaskEvaluator,
    state: State,
    /// A scene whose grounding was interrupted. It is the present one, though the task is not yet its own.
    pending: Option<Scene>,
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
        let task = load_task(skills, scene, model.as_ref(), loading)?;
        let evaluator = evaluator(model.as_ref(), Arc::clone(&task))?;
        Ok(Self {
            state: task.start().clone(),
            search: Search::new(task, options.clone())?,
            evaluator,
            model,
            options,
            cache: None,
            wrap: None,
            pending: None,
        })
    }

    /// Shares evaluations with other planners, and with this one's later searches, through `cache`.
    pub fn with_cache(self, cache: Arc<Cache<State>>) -> Self {
        if self.wrap.is_some() {
            return self;
        }
        let model =
            self.model.as_ref().map_or_else(|| Heuristic::new(self.task()).fingerprint(), Model::fingerprint);
        Self { search: self.search.with_cache(Arc::clone(&cache), model), cache: Some(cache), ..self }
    }

    /// Searches with `wrap(evaluator, task)` in place of the model's or the heuristic's own `evaluator`, in this task
    /// and all later ones. It drops the search graph, and no longer uses a cache.
    pub fn with_evaluator(
        self,
        wrap: impl Fn(TaskEvaluator, Arc<Task>) -> TaskEvaluator + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        self.wrapped(Arc::new(wrap))
    }

    fn wrapped(self, wrap: Wrap) -> Result<Self, Error> {
        let task = Arc::clone(self.search.domain());
        let evaluator = wrap(evaluator(self.model.as_ref(), Arc::clone(&task))?, Arc::clone(&task));
        Ok(Self {
            search: Search::new(task, self.options.clone())?,
            evaluator,
            wrap: Some(wrap),
            cache: None,
            ..self
        })
    }

    /// Takes the priors from `proposer`, as [`with_evaluator`](Self::with_evaluator) would.
    pub fn with_proposer(self, proposer: Proposer) -> Result<Self, Error> {
        self.with_evaluator(move |evaluator, task| Box::new(proposer.around(evaluator, task)))
    }

    /// The task that the planner is in.
    pub fn task(&self) -> &Task {
        self.search.domain()
    }

    /// Moves to `scene`, which keeps the present goal if it has none. On bad input the planner stays
    /// where it was. If loading is interrupted, the next observation takes it up again.
    pub fn observe_scene(&mut self, mut scene: Scene, loading: &Loading) -> Result<(), Error> {
        scene.inherit_goal(self.pending.as_ref().unwrap_or(self.task().start_scene()));
        match self.task().state_of(&scene)? {
            Some(state) => (self.state, self.pending) = (state, None),
            None => self.reground(&scene, loading)?,
        }
        Ok(())
    }

    /// Moves to the state in which `facts` are the changeable facts that hold. `place` names them in errors.
    pub fn observe_facts(&mut self, facts: Vec<Fact>, place: &Place, loading: &Loading) -> Result<(), Error> {
        let task = self.task();
        if let Some(pending) = &self.pending {
            return self.reground(&pending.with_facts(task.skills(), facts), loading);
        }
        match task.state(&facts, place)? {
            Some(state) => self.state = state,
            None => self.reground(&task.start_scene().with_facts(task.skills(), facts), loading)?,
        }
        Ok(())
    }

    fn reground(&mut self, scene: &Scene, loading: &Loading) -> Result<(), Error> {
        let fresh =
            Self::new(self.task().skills().clone(), scene, self.model.clone(), self.options.clone(), loading);
        if let Err(Error::Input(subgoal_graph::Error::Interrupted)) = fresh {
            self.pending = Some(scene.clone());
        }
        let fresh = self.wrap.iter().cloned().try_fold(fresh?, Self::wrapped)?;
        *self = match self.cache.take() {
            Some(cache) => fresh.with_cache(cache),
            None => fresh,
        };
        Ok(())
    }

    /// Drops the search graph, so that the next decision starts afresh.
    pub fn forget(&mut self) {
        self.search.clear();
    }

    /// Searches from where the planner is.
    pub fn plan(&mut self, limits: &Limits) -> Result<Decision, Error> {
        if self.pending.is_some() {
            return Err(subgoal_graph::Error::Interrupted.into());
        }
        let deadline = limits.deadline();
        let candidates = deadline.map_or(0, |_| self.task().applicable(&self.state).len());
        let reserve = TIME_TO_DESCRIBE * candidates.min(self.options.most_kept()) as u32;
        let limits = limits.clone().reserve(reserve);
        let answer = self.search.run(&self.state, &mut *self.evaluator, &limits)?;
        let (searched, task) = (Instant::now(), self.task());
        let change = |(place, candidate): (usize, &Candidate<SubgoalId>)| match place > 0
            && deadline.is_some_and(|deadline| Instant::now() + reserve >= deadline)
        {
            true => task.quick_change(&self.state, candidate.subgoal),
            false => task.change(&self.state, candidate.subgoal),
        };
        let changes = answer.candidates.iter().enumerate().map(change).collect::<Result<_, _>>()?;
        let mut answer = answer.map(|subgoal| task.name(subgoal));
        answer.stats.seconds += searched.elapsed().as_secs_f64();
        Ok(Decision { changes, answer })
    }

    /// The graph behind the last decision: its plan, and the most visited other states up to `nodes` in all.
    pub fn view(&self, nodes: usize) -> SearchView {
        SearchView::new(self.task(), self.search.explored(nodes))
    }
}
