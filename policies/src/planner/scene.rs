//! A planner for scene graphs.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;
use rayon::ThreadPool;
use subgoal_engine::{BoxError, Domain, Limits, Options, Simulated, Status, Without};
use subgoal_graph::{
    Cause, Change, Fact, Filter, Loading, ObjectMemory, Scene, SceneSearch, Scorer, SearchError, SearchView,
    Skills, Slack, State, SubgoalId, TOLERANCE, Task, Tried,
};

use super::domain::{cause, plan_of, random_step};
use super::{Appraisal, Bans, Plan, Planner, Tracker};
use crate::Acting;

/// A random subgoal is one of those with no controls and of this many draws.
const LOOSE_DRAWS: usize = 8;

/// A skill with its arguments, and the relations that it should bring about.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Subgoal {
    /// The skill and its arguments, and after them any control values as text.
    pub call: Fact,
    /// Its target.
    pub change: Change,
    /// Its control values.
    pub control: Vec<f64>,
    /// The room that they were planned to have.
    slack: Vec<Slack>,
}

/// No control value is NaN.
impl Eq for Subgoal {}

impl Subgoal {
    /// A skill with its arguments, and its target.
    pub fn new(call: Fact, change: Change) -> Self {
        Self { call, change, control: Vec::new(), slack: Vec::new() }
    }

    /// The subgoal `id` of `task`, as it is meant to go in `state`.
    pub fn of(task: &Task, state: &State, id: SubgoalId) -> Result<Self, subgoal_graph::Error> {
        Self::towards(task, state, id, None)
    }

    /// The same in a plan that goes on from `after`.
    fn towards(
        task: &Task,
        state: &State,
        id: SubgoalId,
        after: Option<&State>,
    ) -> Result<Self, subgoal_graph::Error> {
        let (control, slack) = (task.control(id).to_vec(), task.slack(state, &[id]).remove(0));
        Ok(Self { call: task.call(id), change: task.change_to(state, id, after)?, control, slack })
    }
}

impl fmt::Display for Subgoal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.call.fmt(formatter)
    }
}

impl Plan<SubgoalId, State> {
    /// The same plan from `start`, with its subgoals by name and its states as scenes.
    fn named_from(&self, task: &Task, start: &State) -> Result<Plan<Subgoal, Scene>, subgoal_graph::Error> {
        let (mut before, mut steps, mut stops) = (start, Vec::new(), self.is_complete);
        let mut odds = self.odds.clone();
        for (subgoal, after) in &self.steps {
            if *subgoal == SubgoalId::STOP {
                stops = true;
                break;
            }
            if let Some(odds) = odds.get_mut(steps.len()).filter(|_| task.has_beliefs()) {
                odds.idle = Some(task.idle_chance(before, *subgoal)?)
                    .filter(|&it| it < 1.0)
                    .unwrap_or(0.0)
                    .max(odds.idle);
            }
            let subgoal = Subgoal::towards(task, before, *subgoal, after.as_ref())?;
            let mut predicted = after.as_ref().map(|after| task.scene(after));
            // A noisy simulator's outcome is one draw of many, and the world is asked for the numbers that are meant.
            if task.simulated() == Simulated::WithNoise {
                predicted = predicted.map(|scene| scene.with_numbers(subgoal.change.numbers.clone()));
            }
            steps.push((subgoal, predicted));
            before = after.as_ref().unwrap_or(before);
        }
        stops &= task.status(before) == Status::Open && task.goal_chance(before)? > 0.0;
        Ok(Plan {
            stops,
            value: self.value,
            steps,
            expansions: self.expansions,
            odds,
            is_complete: stops || task.status(before) == Status::Goal,
            search: self.search,
        })
    }
}

/// Whether a subgoal may be taken in a state.
pub type Allowed<'a> = &'a dyn Fn(&State, SubgoalId) -> bool;

/// Finds a plan from the start of a task, in place of the search.
pub type Finder = Box<dyn FnMut(&Arc<Task>, Allowed) -> Result<Plan<SubgoalId, State>, BoxError> + Send>;

/// A [`SceneSearch`] as an agent's planner. It grounds the skills in each episode's first scene.
pub struct ScenePlanner {
    skills: Skills,
    scorer: Arc<dyn Scorer>,
    options: Options,
    limits: Limits,
    finder: Option<Finder>,
    pool: Option<Arc<ThreadPool>>,
    search: Option<SceneSearch>,
    /// Only an episode with hidden facts has one.
    filter: Option<Filter>,
    cut: Option<f64>,
    tolerance: f64,
    view_nodes: Option<usize>,
    views: Vec<SearchView>,
    warnings: BTreeSet<String>,
}

impl ScenePlanner {
    /// A planner with `skills` that `scorer` guides.
    pub fn new(skills: Skills, scorer: Arc<dyn Scorer>, options: Options, limits: Limits) -> Self {
        Self {
            skills,
            scorer,
            options,
            limits,
            finder: None,
            pool: None,
            search: None,
            filter: None,
            cut: None,
            tolerance: TOLERANCE,
            view_nodes: None,
            views: Vec::new(),
            warnings: BTreeSet::new(),
        }
    }

    /// Takes its plans from `finder`. It still holds scenes against them, and mends them.
    pub fn finder(self, finder: Finder) -> Self {
        Self { finder: Some(finder), ..self }
    }

    /// Takes each hidden fact for true from this probability on, and else for false. It still learns from what is sensed.
    pub fn cut(self, cut: Option<f64>) -> Self {
        Self { cut, ..self }
    }

    /// Searches on these threads. Default: the current rayon pool.
    pub fn pool(self, pool: Arc<ThreadPool>) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// Keeps the graph of each search: its plan, and the most visited other states up to `nodes` in all.
    pub fn keep_views(self, nodes: usize) -> Self {
        Self { view_nodes: Some(nodes), ..self }
    }

    /// The graphs kept since the last call, in order.
    pub fn take_views(&mut self) -> Vec<SearchView> {
        std::mem::take(&mut self.views)
    }

    /// The search, moved to `scene`.
    fn search_at(&mut self, scene: &Scene) -> Result<&mut SceneSearch, BoxError> {
        // The agent holds whole scenes against the predicted ones, so no fact may be dropped.
        let loading = Loading::default().keep_all_facts(true);
        match &mut self.search {
            Some(search) => {
                search.observe_scene(scene.clone(), &loading).map_err(search_cause)?;
                Ok(search)
            }
            empty => {
                let (skills, scorer) = (self.skills.clone(), Arc::clone(&self.scorer));
                let search = SceneSearch::new(skills, scene, scorer, self.options.clone(), &loading);
                Ok(empty.insert(search.map_err(search_cause)?))
            }
        }
    }
}

/// The error of the input or the scorer as itself, so that a caller can tell what kind it is.
fn search_cause(error: SearchError) -> BoxError {
    match error {
        SearchError::Input(error) => error.into(),
        SearchError::Scorer(cause) => cause,
        SearchError::Search(error) => cause(error),
        other => other.into(),
    }
}

impl Planner for ScenePlanner {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn plan(&mut self, scene: &Scene, bans: &Bans<Subgoal>) -> Result<Plan<Subgoal, Scene>, BoxError> {
        if let Some(find) = &mut self.finder {
            let loading = Loading::default().keep_all_facts(true);
            let task = Arc::new(Task::load(self.skills.clone(), scene, &loading)?);
            self.warnings.extend(task.warnings().iter().map(ToString::to_string));
            let allowed = |at: &State, id| bans.at(at == task.start()).all(|it| it.call != task.call(id));
            return Ok(find(&task, &allowed)?.named_from(&task, task.start())?);
        }
        let (limits, view_nodes, pool) = (self.limits.clone(), self.view_nodes, self.pool.clone());
        let (bans, search) = (bans.flat_map(|subgoal| [subgoal.call.clone()]), self.search_at(scene)?);
        let answer = match pool {
            Some(pool) => pool.install(|| search.search(&limits, &bans)),
            None => search.search(&limits, &bans),
        };
        let plan = plan_of(answer.map_err(search_cause)?, search.predicted(), search.odds());
        let plan = plan.named_from(search.task(), search.state())?;
        let (view, warnings) = (view_nodes.map(|nodes| search.view(nodes)), search.warnings());
        self.warnings.extend(warnings.iter().map(ToString::to_string));
        self.views.extend(view);
        Ok(plan)
    }

    fn explore(
        &mut self,
        scene: &Scene,
        bans: &Bans<Subgoal>,
        seed: u64,
    ) -> Result<Plan<Subgoal, Scene>, BoxError> {
        // Half of the tries test the skills, where there is anything to test. The others learn the risk.
        if seed.is_multiple_of(2)
            && let Some(experiment) = self.experiment(scene, bans, seed)?
        {
            return Ok(experiment);
        }
        let scorer = Arc::clone(&self.scorer);
        let search = self.search_at(scene)?;
        let (task, state) = (&**search.task(), search.state());
        let bans = bans.flat_map(|subgoal| task.applicable_named(state, &subgoal.call));
        let mut subgoals = [task.applicable(state), task.draw_loosely(state, LOOSE_DRAWS, seed)?].concat();
        subgoals.retain(|subgoal| bans.at(true).all(|banned| banned != subgoal));
        let steps: Vec<_> = subgoals.iter().map(|&subgoal| (state, subgoal)).collect();
        // One model plays many episodes, so always taking the most telling subgoal would ask one question in all of them.
        let weights: Vec<_> = subgoals.iter().zip(scorer.posterior(task, &steps).information()).collect();
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let chosen = match weights.choose_weighted(rng, |it| it.1.powi(2)) {
            Ok(telling) => Some(*telling.0),
            Err(_) if task.skills().has_controls() => subgoals.choose(rng).copied(),
            Err(_) => {
                let plan = random_step(Without::new(task, bans, state.clone()), state, seed)?;
                return Ok(plan.named_from(task, state)?);
            }
        };
        let step = chosen.map(|it| task.meant_successor(state, it).map(|after| (it, after))).transpose()?;
        Ok(Plan::new(0.0, step.into_iter().collect()).named_from(task, state)?)
    }

    fn experiment(
        &mut self,
        scene: &Scene,
        bans: &Bans<Subgoal>,
        seed: u64,
    ) -> Result<Option<Plan<Subgoal, Scene>>, BoxError> {
        let step = super::experiment::draw(&self.skills, self.scorer.untested(), scene, bans, seed)?;
        Ok(step.map(|it| Plan::new(0.0, vec![it])))
    }

    fn believe(&mut self, seen: Scene, tried: Option<(&Subgoal, Option<bool>)>) -> Result<Scene, BoxError> {
        if let Some((filter, search)) = self.filter.as_mut().zip(self.search.as_ref()) {
            let tried = tried.map(|(subgoal, saw)| Tried { did: subgoal.call.clone(), saw });
            filter.update(search.task(), tried.as_ref(), seen.into(), &"the scene".into())?;
            self.warnings.extend(filter.surprises().iter().map(ToString::to_string));
            return Ok(self.cut.into_iter().fold(filter.belief().clone(), Scene::cut_at));
        }
        self.filter = Filter::of(&self.skills, &seen)?;
        Ok(self
            .filter
            .as_ref()
            .map_or(seen, |it| self.cut.into_iter().fold(it.belief().clone(), Scene::cut_at)))
    }

    fn belief_gap(&self, one: &Scene, other: &Scene) -> f64 {
        let gaps = self.filter.iter().flat_map(|_| self.skills.belief_gaps(one, other));
        gaps.map(|(_, [one, other])| (one - other).abs()).fold(0.0, f64::max)
    }

    fn appraise(&mut self, scene: &Scene) -> Result<Appraisal, BoxError> {
        Ok(self.search_at(scene)?.appraise().map_err(search_cause)?.into())
    }

    fn status(&mut self, scene: &Scene) -> Result<Status, BoxError> {
        let search = self.search_at(scene)?;
        Ok(search.task().status(search.state()))
    }

    fn cause(&mut self, scene: &Scene) -> Result<Option<Cause>, BoxError> {
        Ok(self.search_at(scene)?.cause(None)?)
    }

    fn objects(&self, Subgoal { call, control, .. }: &Subgoal) -> Vec<String> {
        call.arguments[..call.arguments.len().saturating_sub(control.len())].to_vec()
    }

    fn is_between(&self, scene: &Scene, start: &Scene, end: Option<&Scene>) -> bool {
        [start].into_iter().chain(end).any(|either| self.skills.likeness(scene, either) == 1.0)
    }

    /// Plays the plan from the real numbers, and mends its control values.
    fn mend(
        &mut self,
        scene: &Scene,
        steps: &mut [(&mut Subgoal, &mut Option<Scene>)],
    ) -> Result<bool, BoxError> {
        let search = self.search_at(scene)?;
        let (task, mut state) = (search.task(), search.state().clone());
        if !task.has_numbers() {
            return Ok(true);
        }
        // The rest of the plan follows from one draw, which the world has not repeated.
        if task.simulated() == Simulated::WithNoise {
            return Ok(false);
        }
        let end = steps
            .last()
            .and_then(|step| step.1.as_ref())
            .map(|end| task.state_of(end))
            .transpose()?
            .flatten();
        for (subgoal, predicted) in steps {
            let Some(id) = task.mend_keeping_gaps(&state, &subgoal.call, &subgoal.slack) else {
                return Ok(false);
            };
            **subgoal = Subgoal { slack: subgoal.slack.clone(), ..Subgoal::of(task, &state, id)? };
            // Only a search may call the simulator, so the later steps wait for their turn.
            let Some(predicted) = predicted.as_mut().filter(|_| !task.skills().is_simulated()) else {
                return Ok(true);
            };
            let mut outcomes = task.successors(&state, id)?;
            outcomes.retain(|(after, _)| matches!(task.status(after), Status::Open | Status::Goal));
            let outcomes = outcomes.into_iter().map(|(after, _)| (task.scene(&after), after));
            let fit = |scene: &Scene| task.likeness(scene, predicted, TOLERANCE);
            let Some((scene, after)) = outcomes.max_by(|a, b| fit(&a.0).total_cmp(&fit(&b.0))) else {
                return Ok(false);
            };
            subgoal.change = task.change_to(&state, id, Some(&after))?;
            *predicted = scene;
            state = after;
            if task.status(&state) == Status::Goal {
                return Ok(true);
            }
        }
        Ok(end.is_none_or(|end| task.status(&end) != Status::Goal))
    }

    fn begin_episode(&mut self, acting: &Acting) {
        self.tolerance = acting.tolerance;
        self.search = None;
        self.filter = None;
    }

    fn tracker(&self, steps: usize) -> Option<Box<dyn Tracker<Scene>>> {
        (steps > 0).then(|| Box::new(ObjectMemory::new(self.skills.clone(), steps)) as _)
    }

    fn same(&self, one: &Scene, other: &Scene) -> bool {
        self.likeness(one, other) == 1.0
    }

    fn likeness(&self, one: &Scene, other: &Scene) -> f32 {
        match &self.search {
            Some(search) => search.task().likeness(one, other, self.tolerance),
            None => self.skills.likeness(one, other),
        }
    }

    fn fit(&self, seen: &Scene, before: &Scene, predicted: &Scene) -> f32 {
        let Some(task) = self.search.as_ref().map(SceneSearch::task) else {
            return self.likeness(seen, predicted);
        };
        task.likeness(seen, predicted, task.tolerance_between(before, predicted, self.tolerance))
    }

    fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings).into_iter().collect()
    }

    fn differences(&self, seen: &Scene, predicted: &Scene) -> Vec<String> {
        let plain =
            self.search.iter().flat_map(|search| search.task().differences(seen, predicted, self.tolerance));
        let hidden =
            self.skills.belief_gaps(seen, predicted).into_iter().filter(|(_, [a, b])| (a - b).abs() >= 0.01);
        plain
            .chain(hidden.map(|(fact, [a, b])| format!("{fact} has a probability of {a:.2} and not {b:.2}")))
            .collect()
    }
}

impl Tracker<Scene> for ObjectMemory {
    fn complete(&mut self, seen: Scene, step: usize) -> Scene {
        Self::complete(self, seen, step)
    }

    fn sees_all(&self) -> bool {
        Self::sees_all(self)
    }

    fn expect(&mut self, scene: Option<&Scene>) {
        Self::expect(self, scene.cloned());
    }
}
