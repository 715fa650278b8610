//! The search on scene graphs that every front goes through.

mod background;
mod believing;
mod course;
mod deciding;
mod decision;
mod explaining;
mod filter;
mod grounding;
mod guide;
mod lookahead;
mod novelty;
mod plan_file;
mod proposing;
mod tree;
mod undoing;
mod warm_start;
mod widen;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use subgoal_engine::{Answer, Bans, Cache, Limits, Odds, Options, Search, WarmStart, Without};

pub use background::{Background, Latest};
pub use decision::Decision;
pub use explaining::{Failure, StepRisk};
pub use filter::{Filter, Sight, Tried};
pub use tree::{TreeOutcome, TreeStep};

use crate::controls::Draws;
use crate::ground::Scope;
use crate::heuristic::with_stops;
use crate::task::{Located, Way};
use crate::{
    Error, Fact, Loading, Numbers, Place, Scene, Scorer, SearchError, Skills, State, SubgoalId, Task,
    TaskEvaluator, Warning,
};
use course::Course;
use grounding::Grounding;
use guide::Guide;
use lookahead::lookahead;
use novelty::Novelty;
use proposing::Proposing;
use widen::Progress;

/// Drawn subgoals outlast the graph, so a search that has this many bytes of them starts afresh with its plan alone.
const MOST_DRAWN_BYTES: usize = 64 << 20;

/// Each state of a plan, with the subgoal to take in it.
type Steps = Vec<(State, SubgoalId)>;

type TaskSearch = Search<Without<Proposing>>;

/// Plans in a scene, is told what happened, and plans again.
///
/// It keeps as much as each new scene allows:
///
/// | what changed | grounding | search graph | rest of the last plan |
/// |---|---|---|---|
/// | facts and numbers that skills change | kept | kept | carried |
/// | attributes that the scorer does not read | kept | kept | carried |
/// | attributes that it reads | kept | dropped | carried |
/// | objects, fixed facts, fixed numbers that are read, the goal or the failure set | made anew | dropped | carried if it still works |
pub struct SceneSearch {
    scorer: Arc<dyn Scorer>,
    options: Options,
    cache: Option<Arc<Cache<State>>>,
    task: Arc<Task>,
    state: State,
    /// What it was last told, unless that is the task's start. The state lacks the facts that nothing can read.
    seen: Option<Sight>,
    evaluator: TaskEvaluator,
    /// The search with nothing banned.
    search: TaskSearch,
    /// The last search, if it had bans.
    restricted: Option<TaskSearch>,
    course: Course,
    novelty: Novelty,
    /// A scene whose grounding was interrupted. It is the present one, though the task is not yet its own.
    pending: Option<Grounding>,
    /// Whether a large scene is grounded only in part.
    may_focus: bool,
    progress: Progress,
    /// The likely slips in the last scene, if that kept the task.
    later_warnings: Vec<Warning>,
    /// Only a scene with hidden facts has one.
    filter: Option<Box<Filter>>,
    /// See [`Loading::cut`].
    cut: Option<f64>,
    /// The last answer's plan with any stop at its end, and its horizon.
    last_plan: (Vec<SubgoalId>, Option<u32>),
    /// That answer, as its caller got it.
    last_answer: Answer<SubgoalId>,
    /// What was said of its risks and of its having no subgoal, if anything was.
    explained: Option<(Vec<StepRisk>, Option<crate::Cause>)>,
    /// Its plan, if that has been given gaps that the graph does not have.
    loosened: Way,
}

impl SceneSearch {
    /// Grounds `skills` in `scene` as `scorer` needs it, and a large scene [in a focus](Loading::focus). A search may
    /// widen that, which gives it another [`task`](Self::task).
    pub fn new(
        skills: Skills,
        scene: &Scene,
        scorer: Arc<dyn Scorer>,
        options: Options,
        loading: &Loading,
    ) -> Result<Self, SearchError> {
        let task = Self::load(skills, scene, &*scorer, &loading.clone().focus(true))?;
        Ok(Self {
            may_focus: true,
            ..Self::of_task(Arc::new(task), scorer, options)?.cutting(scene, loading)?
        })
    }

    /// The same with no focus, however large the scene is. Any subgoal that is applicable in it can then be named.
    pub fn unfocused(
        skills: Skills,
        scene: &Scene,
        scorer: Arc<dyn Scorer>,
        options: Options,
        loading: &Loading,
    ) -> Result<Self, SearchError> {
        Self::of_task(Arc::new(Self::load(skills, scene, &*scorer, loading)?), scorer, options)?
            .cutting(scene, loading)
    }

    /// Keeps the doubts of the first `scene`, if `loading` has cut them out of the task.
    fn cutting(self, scene: &Scene, loading: &Loading) -> Result<Self, SearchError> {
        if loading.cut.is_none() {
            return Ok(self);
        }
        Ok(Self { cut: loading.cut, filter: Filter::of(self.task.skills(), scene)?.map(Box::new), ..self })
    }

    /// A task as `scorer` needs it, for several searches to share.
    pub fn load(
        skills: Skills,
        scene: &Scene,
        scorer: &dyn Scorer,
        loading: &Loading,
    ) -> Result<Task, SearchError> {
        scorer.check(&skills).map_err(SearchError::Scorer)?;
        let skills = scorer
            .learns_failures()
            .then(|| skills.without_unexplained_failures())
            .flatten()
            .unwrap_or(skills);
        Ok(Task::load(skills, scene, &loading.keeping_all_facts_if(scorer.needs_all_facts()))?)
    }

    /// A search at the start of a task from [`load`](Self::load). Unless that is focused, later scenes are grounded whole.
    pub fn of_task(task: Arc<Task>, scorer: Arc<dyn Scorer>, options: Options) -> Result<Self, SearchError> {
        if scorer.needs_all_facts() && !task.keeps_all_facts() {
            return Err(SearchError::Scorer("the scorer needs a task loaded with `keep_all_facts`".into()));
        }
        Ok(Self {
            filter: task.has_beliefs().then(|| Box::new(Filter::new(task.start_scene()))),
            cut: None,
            last_plan: Default::default(),
            last_answer: Answer::unknown(subgoal_engine::Stop::Cancelled),
            explained: None,
            seen: None,
            loosened: Way::new(),
            evaluator: evaluator(&task, &*scorer)?,
            search: Search::new(unrestricted(&task, &*scorer), suited(&options, &task, &*scorer))?,
            state: task.start().clone(),
            may_focus: task.is_focused(),
            progress: Progress::default(),
            later_warnings: Vec::new(),
            task,
            scorer,
            options,
            cache: None,
            restricted: None,
            course: Course::default(),
            novelty: Novelty::default(),
            pending: None,
        })
    }

    /// Shares evaluations with other searches, and with this one's later graphs, through `cache`.
    pub fn with_cache(mut self, cache: Arc<Cache<State>>) -> Self {
        if let Some(key) = self.cache_key(&self.task) {
            self.search = self.search.with_cache(Arc::clone(&cache), key);
        }
        Self { cache: Some(cache), ..self }
    }

    /// With controls an evaluation depends on the search so far, by its novelty.
    fn cache_key(&self, task: &Task) -> Option<u64> {
        self.scorer.cache_key(task).filter(|_| !task.skills().has_controls())
    }

    /// The task that the search is in.
    pub fn task(&self) -> &Arc<Task> {
        &self.task
    }

    /// The likely slips in the skills and the scene, and the scorer's doubts about the scene.
    pub fn warnings(&self) -> Vec<Warning> {
        let doubts = self.scorer.doubts(&self.task).into_iter().map(|it| self.task.frame.place.warning(it));
        let own = self.task.warnings();
        let later =
            self.later_warnings.iter().filter(|it| own.iter().all(|known| known.message != it.message));
        own.iter()
            .chain(later)
            .chain(self.filter.iter().flat_map(|it| it.surprises()))
            .cloned()
            .chain(doubts)
            .collect()
    }

    /// The state that it is at.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Whether the grounding of the present scene was interrupted, and has yet to be taken up.
    pub fn is_grounding(&self) -> bool {
        self.pending.is_some()
    }

    /// The same task, with the present state as its start. It needs no grounding.
    fn task_from_here(&self) -> Result<Task, Error> {
        let scene = self.scene();
        let (frame, _) = self.task.frame_of(&scene)?;
        Ok(self.task.reframed(frame, scene, self.state.clone()))
    }

    fn scene(&self) -> Scene {
        if self.state == *self.task.start() {
            self.task.start_scene().clone()
        } else {
            self.task.scene(&self.state)
        }
    }

    /// Moves to `scene`, which keeps the present goal, failure set and metric, each if it has none. It brings its own
    /// belief; see [`update`](Self::update). On bad input the search stays where it was.
    ///
    /// If the deadline of `loading` falls during grounding, the error is [`Error::Interrupted`] and grounding goes on
    /// in the background. A search, or a later scene with the same objects and goal, takes it up.
    pub fn observe_scene(&mut self, mut scene: Scene, loading: &Loading) -> Result<(), SearchError> {
        scene.inherit_goal(self.pending.as_ref().map_or(self.task.start_scene(), |pending| pending.scene()));
        if let Cow::Owned(read) = scene.read_flags(self.task.skills())? {
            scene = read;
        }
        if let Some(filter) = Filter::of(self.task.skills(), &scene)? {
            return self.follow(filter, loading);
        }
        let moved = self.move_to(scene, loading);
        self.filter.take_if(|_| matches!(moved, Ok(()) | Err(SearchError::Input(Error::Interrupted))));
        moved
    }

    fn move_to(&mut self, scene: Scene, loading: &Loading) -> Result<(), SearchError> {
        self.later_warnings.clear();
        match self.task.locate(&scene)? {
            Located::At(state, warnings) => {
                (self.state, self.seen) = (state, Some(scene.into()));
                self.later_warnings = warnings;
            }
            Located::WithOtherAttributes(task) => self.change_attributes(Arc::new(*task))?,
            Located::Outside => return self.ground(scene, loading),
        }
        self.pending = None;
        Ok(())
    }

    /// Moves to the state in which `facts` are the changeable facts that hold. `place` names them in errors. Hidden facts are
    /// as the last whole scene had them.
    pub fn observe_facts(
        &mut self,
        facts: Vec<Fact>,
        place: &Place,
        loading: &Loading,
    ) -> Result<(), SearchError> {
        if self.filter.is_some() {
            return self.observe_facts_and_numbers(facts, &Numbers::new(), place, loading);
        }
        let scene = match &self.pending {
            Some(pending) => pending.scene(),
            None => {
                if let Some(state) = self.task.state(&facts, place)? {
                    (self.state, self.seen) = (state, Some(Sight::Facts(facts, Numbers::new())));
                    return Ok(());
                }
                self.task.start_scene()
            }
        };
        self.ground(scene.with_facts(self.task.skills(), facts), loading)
    }

    /// The same with `numbers`, which must have all that skills change.
    pub fn observe_facts_and_numbers(
        &mut self,
        facts: Vec<Fact>,
        numbers: &Numbers,
        place: &Place,
        loading: &Loading,
    ) -> Result<(), SearchError> {
        if let Some(mut filter) = self.filter.as_deref().map(Filter::restarted) {
            filter.update(&self.task, None, Sight::Facts(facts, numbers.clone()), place)?;
            return self.follow(filter, loading);
        }
        if numbers.is_empty() && !self.task.has_numbers() {
            return self.observe_facts(facts, place, loading);
        }
        let scene = match &self.pending {
            Some(pending) => {
                pending.scene().with_facts(self.task.skills(), facts).with_numbers(numbers.clone())
            }
            None => self.task.scene_with(&facts, numbers, place)?,
        };
        self.observe_scene(scene, loading)
    }

    /// Moves to a state of the present task.
    pub fn observe_state(&mut self, state: State) {
        self.filter = self.task.has_beliefs().then(|| Box::new(Filter::new(&self.task.scene(&state))));
        (self.state, self.seen) = (state, None);
        self.pending = None;
    }

    fn change_attributes(&mut self, task: Arc<Task>) -> Result<(), SearchError> {
        if task.attributes_that_differ(&self.task).any(|attribute| self.scorer.reads(attribute)) {
            return self.start_afresh(task);
        }
        (self.state, self.seen) = (task.start().clone(), None);
        self.task = task;
        Ok(())
    }

    /// While the goal stays, so do the objects that are in focus.
    fn scope_for(&self, scene: &Scene) -> Scope {
        match &self.task.frame.focus {
            _ if !self.may_focus => Scope::Whole,
            Some(focus) if scene.goal() == self.task.start_scene().goal() => Scope::Around(Arc::clone(focus)),
            _ => Scope::Needed,
        }
    }

    fn ground(&mut self, scene: Scene, loading: &Loading) -> Result<(), SearchError> {
        let loading = loading.keeping_all_facts_if(self.task.keeps_all_facts()).scope(self.scope_for(&scene));
        let task = grounding::load(self.task.skills(), scene, &loading, &mut self.pending)?;
        self.start_afresh(Arc::new(task))
    }

    /// Moves to the start of `task`, with a new evaluator and an empty graph.
    fn start_afresh(&mut self, task: Arc<Task>) -> Result<(), SearchError> {
        self.evaluator = evaluator(&task, &*self.scorer)?;
        let search =
            Search::new(unrestricted(&task, &*self.scorer), suited(&self.options, &task, &*self.scorer))?;
        self.search = match self.cache.clone().zip(self.cache_key(&task)) {
            Some((cache, key)) => search.with_cache(cache, key),
            None => search,
        };
        self.restricted = None;
        self.novelty = Novelty::default();
        if task.frame.focus != self.task.frame.focus {
            self.progress = Progress::default();
        }
        (self.state, self.seen) = (task.start().clone(), None);
        self.task = task;
        Ok(())
    }

    /// Drops the search graph and the last plan, so that the next decision starts afresh.
    pub fn forget(&mut self) {
        self.search.clear();
        self.restricted = None;
        self.course = Course::default();
        self.novelty = Novelty::default();
    }

    /// Searches from where it is, without the subgoals that `bans` name. The answer's are the task's own numbers.
    pub fn search(&mut self, limits: &Limits, bans: &Bans<Fact>) -> Result<Answer<SubgoalId>, SearchError> {
        (self.last_answer, self.explained) = (self.run_widening(limits, bans)?, None);
        Ok(self.last_answer.clone())
    }

    fn run(&mut self, limits: &Limits, bans: &Bans<Fact>) -> Result<Answer<SubgoalId>, SearchError> {
        let started = Instant::now();
        self.loosened.clear();
        if let Some(scene) = self.pending.as_ref().map(|pending| pending.scene().clone()) {
            self.ground(scene, &Loading::default().deadline(limits.deadline()).cancel(limits.switch()))?;
        }
        if self.task.drawn_bytes() > MOST_DRAWN_BYTES {
            self.start_afresh(Arc::new(self.task_from_here()?.without_draws()))?;
        }
        let bans = bans.flat_map(|call| self.task.subgoals_named(call));
        let survival = self.survival()?;
        let own_limits = self.given_survival(limits, survival)?.after(0, started);
        let steps = self.course.rest(&self.task, &self.state, &bans)?;
        // A warm start would spend the simulator's calls, which are the caller's to count. Among drawn subgoals it is needed only
        // where a risk that the heuristic does not see can be put off for ever.
        let (skills, has_plan) = (self.task.skills(), self.course.is_whole() && bans.is_empty());
        let may_dawdle = || self.scorer.needs_all_facts() && undoing::can_undo_draws(skills);
        let may_dive = !has_plan && !skills.is_simulated() && (!skills.has_controls() || may_dawdle());
        let may_look_ahead = !has_plan && bans.is_empty() && self.search.takes_plans_lazily();
        let plan = (may_dive || may_look_ahead).then(|| self.task.careful.plan(&self.state)).flatten();
        let (ahead, replans) = match plan.as_ref().filter(|_| may_look_ahead) {
            Some(plan) => lookahead(&self.task, &self.state, plan, &own_limits.halved())?,
            None => (None, 0),
        };
        let begun =
            if may_dive && ahead.is_none() && self.course.is_binding() { steps.clone() } else { Vec::new() };
        let carried = match ahead {
            Some(ahead) => WarmStart::new(ahead).after_guesses(u32::MAX),
            None => self.course.carried(steps),
        };
        // In a belief, the explored policy may only be the gamble that was quickest to explore.
        let carried = if self.state.is_unsure() { carried.after_guesses(u32::MAX) } else { carried };
        self.novelty.start(&self.state);
        let mut guide = Guide {
            task: &self.task,
            scorer: &*self.scorer,
            evaluator: &mut self.evaluator,
            options: &self.options,
            bans: &bans,
            novelty: &mut self.novelty,
            distance: plan.filter(|_| may_dive).map(|plan| plan.subgoals.len() as u64),
            begun,
            weight: &mut self.course.step_weight,
            evaluated: Default::default(),
        };

        let kept = self.restricted.take().filter(|it| it.domain().has_bans(&bans, &self.state));
        let search = match kept {
            Some(kept) => self.restricted.insert(kept),
            None if bans.is_empty() => &mut self.search,
            None => {
                let domain =
                    Without::new(proposing(&self.task, &*self.scorer), bans.clone(), self.state.clone());
                self.restricted.insert(Search::new(domain, self.search.options().clone())?)
            }
        };
        search.carry(carried);
        let mut answer = search.run(&self.state, &mut guide, &own_limits.after(replans, started))?;
        answer.stats.expansions += replans;
        self.restate(&mut answer, limits, survival);
        let search = self.restricted.as_ref().unwrap_or(&self.search);
        if answer.interval.is_some() {
            let states = [&self.state].into_iter().chain(search.predicted());
            let steps: Vec<_> = states.zip(answer.plan.iter().copied()).collect();
            self.scorer.posterior(&self.task, &steps).qualify(&mut answer);
        }
        answer.cost = answer.cost.map(|cost| cost - self.task.potential(&self.state));
        answer.calibrated &=
            !self.task.skills().parts.has_oneof || answer.upper == 0.0 || answer.lower >= 1.0 - 1e-9;
        // Learned risk may come from an object that the network was not shown.
        answer.calibrated &= answer.certified || !self.task.is_focused();
        answer.certified &= !self.task.skills().is_learned();
        // With a ban on this scene alone, the answer is one of several that the caller chooses among.
        if bans.here.is_empty() {
            self.course.set(&self.task, &self.state, &answer, search);
        }
        Ok(answer)
    }

    /// The scorer's opinion of the present state: one expansion, in a graph of its own.
    pub fn appraise(&mut self) -> Result<Answer<SubgoalId>, SearchError> {
        Ok(subgoal_engine::appraise(self.search.domain(), &self.state, &mut *self.evaluator)?)
    }

    fn last_search(&self) -> &TaskSearch {
        self.restricted.as_ref().unwrap_or(&self.search)
    }

    /// The state after each subgoal of the last answer's plan, as far as they are known.
    pub fn predicted(&self) -> impl Iterator<Item = &State> {
        self.loosened
            .iter()
            .map(|step| &step.1)
            .chain(self.last_search().predicted().skip(self.loosened.len()))
    }

    /// For each subgoal of that plan, how likely it is to go otherwise.
    pub fn odds(&self) -> impl Iterator<Item = Odds> {
        self.last_search().odds()
    }
}

fn evaluator(task: &Arc<Task>, scorer: &dyn Scorer) -> Result<TaskEvaluator, SearchError> {
    let mut own = scorer.evaluator(Arc::clone(task)).map_err(SearchError::Scorer)?;
    if !task.may_doubt_goal() {
        return Ok(own);
    }
    let task = Arc::clone(task);
    Ok(Box::new(move |leaves: &[_]| with_stops(&task, leaves, |leaves| own.evaluate(leaves))))
}

fn suited(options: &Options, task: &Task, scorer: &dyn Scorer) -> Options {
    let options = options.clone().lazy_plans(scorer.is_heuristic() && !task.has_beliefs());
    let options = if task.skills().has_controls() { options.proposal_bytes(Draws::BYTES) } else { options };
    // Layers take each step for progress, so they would follow a thing that is put down and picked up again to any depth.
    if undoing::can_undo_draws(task.skills()) {
        options.or_strategy(subgoal_engine::Strategy::Puct)
    } else {
        options
    }
}

fn proposing(task: &Arc<Task>, scorer: &dyn Scorer) -> Proposing {
    Proposing { task: Arc::clone(task), learned_sampler: scorer.learned_sampler(task) }
}

fn unrestricted(task: &Arc<Task>, scorer: &dyn Scorer) -> Without<Proposing> {
    Without::new(proposing(task, scorer), Bans::default(), task.start().clone())
}
