//! System 2 alone: a decision for scene after scene.

use std::sync::Arc;

use subgoal_engine::Cache;
use subgoal_graph::State;

use crate::config::Threads;
use crate::defaults::PAGE_NODES;
use crate::{
    Background, Config, Decision, Error, Fact, Limits, Loading, Numbers, Scene, SceneSearch, Sight, Skills,
    Tried, decision_page,
};

/// Plans in a scene, is told what happened, and plans again. [`SceneSearch`] says what it keeps from scene to scene.
pub struct Planner {
    search: SceneSearch,
    limits: Limits,
    threads: Threads,
    /// Whether it has been told of a later scene, for which the settings' horizon no longer holds.
    has_moved: bool,
}

impl Planner {
    /// A planner at the start of `scene`.
    pub fn new(skills: Skills, scene: &Scene, config: Config) -> Result<Self, Error> {
        Self::load(skills, scene, config, &Loading::default())
    }

    /// The same, where `loading` may cut the grounding short.
    pub fn load(skills: Skills, scene: &Scene, config: Config, loading: &Loading) -> Result<Self, Error> {
        config.check()?;
        let loading = loading.clone().cut(config.cut);
        let search = SceneSearch::new(skills, scene, config.scorer(), config.options(), &loading)?;
        Ok(Self { search, limits: config.limits(), threads: Threads::new(config.threads)?, has_moved: false })
    }

    /// Shares evaluations with other planners, and with this one's later searches, through `cache`.
    pub fn with_cache(self, cache: Arc<Cache<State>>) -> Self {
        Self { search: self.search.with_cache(cache), ..self }
    }

    /// Moves to `scene`, which keeps the present goal and failure set, each if it has none. On bad input the planner stays where it was.
    pub fn observe(&mut self, scene: Scene) -> Result<(), Error> {
        self.search.observe_scene(scene, &Loading::default())?;
        self.has_moved = true;
        Ok(())
    }

    /// Moves to the state in which `facts` are all that hold, of the predicates that some skill changes. `numbers` must
    /// have each number that a skill changes and something reads.
    pub fn observe_facts(&mut self, facts: Vec<Fact>, numbers: &Numbers) -> Result<(), Error> {
        self.search.observe_facts_and_numbers(facts, numbers, &"the facts".into(), &Loading::default())?;
        self.has_moved = true;
        Ok(())
    }

    /// Moves on to what is in `sight` after a subgoal, and keeps what it has learned of the hidden facts. See
    /// [`SceneSearch::update`].
    pub fn observe_after(&mut self, tried: &Tried, sight: impl Into<Sight>) -> Result<(), Error> {
        self.search.update(Some(tried), sight.into(), &"the facts".into(), &Loading::default())?;
        self.has_moved = true;
        Ok(())
    }

    /// Searches from where it is, until a proof or a limit.
    pub fn plan(&mut self) -> Result<Decision, Error> {
        if self.has_moved && self.limits.steps_left().is_some() {
            return Err(Error::Setting(
                "`horizon` holds for the first scene; give a later one its steps left through `plan_within`"
                    .into(),
            ));
        }
        self.plan_within(&self.limits.clone())
    }

    /// The same under other limits. It fails while the loading of a scene stands interrupted.
    pub fn plan_within(&mut self, limits: &Limits) -> Result<Decision, Error> {
        if self.search.is_grounding() {
            return Err(subgoal_graph::Error::Interrupted.into());
        }
        Ok(self.threads.install(|| self.search.plan(limits))?)
    }

    /// An offline page that shows why its last decision was made.
    pub fn page(&self, title: &str) -> String {
        decision_page(title, &self.search.view(PAGE_NODES))
    }

    /// Searches in the background, beside a control loop. Its limits hold for each scene.
    pub fn start(self) -> Result<Background, Error> {
        Ok(self.threads.install(|| Background::start(self.search, self.limits))?)
    }

    /// The search behind it, which has the warnings, the grounded task and the graph.
    pub fn search(&mut self) -> &mut SceneSearch {
        &mut self.search
    }

    /// That search, to keep.
    pub fn into_search(self) -> SceneSearch {
        self.search
    }
}
