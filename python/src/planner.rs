//! The planner for scene graphs, in the foreground and the background.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use subgoal::engine::Stop;
use subgoal::graph::{self};
use subgoal::{Cancel, Config, Decision, Fact, Loading, Place, SceneSearch, Sight, Tried};

use crate::error::{Error, InputError, Raise, to_json};
use crate::evaluator::{Hook, guided};
use crate::jobs;
use crate::networks::Model;
use crate::settings::config;
use crate::tasks::{self, Scene, Skills};

/// Stops a search from another thread.
#[pyclass(frozen)]
pub struct Switch(Cancel);

#[pymethods]
impl Switch {
    #[new]
    fn new() -> Self {
        Self(Cancel::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

#[pyclass]
pub struct Planner {
    /// None while it is in the background. The lock only makes the class shareable; `_planning.py` keeps two calls
    /// apart.
    search: Mutex<Option<SceneSearch>>,
    has_hook: bool,
    threads: usize,
}

impl Planner {
    fn slot(&mut self) -> &mut Option<SceneSearch> {
        self.search.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn inner(&mut self) -> PyResult<&mut SceneSearch> {
        self.slot().as_mut().ok_or_else(is_away)
    }
}

fn tried(did: Option<&str>, saw: Option<bool>) -> PyResult<Option<Tried>> {
    if saw.is_some() && did.is_none() {
        return Err(InputError::new_err("`saw` needs `did`, the subgoal that observed"));
    }
    did.map(|did| Ok(Tried { did: Fact::parse(did, "`did`").raise()?, saw })).transpose()
}

fn is_away() -> PyErr {
    Error::new_err("the planner is searching in the background; use that search, or close it first")
}

#[pymethods]
impl Planner {
    /// If it `is_timed`, loading ends with a `TimeoutError` at the settings' deadline.
    #[new]
    fn new(
        py: Python,
        skills: &Skills,
        scene: &Scene,
        model: Option<&Model>,
        hook: Option<Hook>,
        settings: &str,
        is_timed: bool,
    ) -> PyResult<Self> {
        let (mut config, has_hook) = (config(settings)?, hook.is_some() || tasks::calls_python(&skills.0));
        // Its searches run as jobs, which have their own threads.
        let threads = config.threads.take().unwrap_or(0);
        let config = hooked_if_any(config, model, hook);
        let planner = jobs::run(py, threads, |cancel| {
            let deadline = config.limits().deadline().filter(|_| is_timed);
            let loading = Loading::default().cancel(cancel.clone()).deadline(deadline);
            subgoal::Planner::load(
                skills.0.clone(),
                &scene.0,
                Config { serial: has_hook, ..config },
                &loading,
            )
        })?;
        Ok(Self { search: Some(planner.into_search()).into(), has_hook, threads })
    }

    fn plan(&mut self, py: Python, settings: &str, switch: &Switch) -> PyResult<String> {
        let limits = config(settings)?.limits().since(Instant::now()).cancel(switch.0.clone());
        let (has_hook, threads, search) = (self.has_hook, self.threads, self.inner()?);
        let decision = if has_hook {
            jobs::check_not_forked()?;
            py.detach(|| search.plan(&limits)).raise()?
        } else {
            jobs::run_with_switch(py, threads, &switch.0, || search.plan(&limits))?
        };
        to_json(&decision)
    }

    fn observe_scene(
        &mut self,
        py: Python,
        scene: &Scene,
        did: Option<&str>,
        saw: Option<bool>,
    ) -> PyResult<()> {
        let (tried, threads, search) = (tried(did, saw)?, self.threads, self.inner()?);
        jobs::run(py, threads, |cancel| {
            let loading = Loading::default().cancel(cancel.clone());
            search.update(tried.as_ref(), scene.0.clone().into(), &"the scene".into(), &loading)
        })
    }

    fn observe_facts(
        &mut self,
        py: Python,
        facts: Vec<String>,
        numbers: BTreeMap<String, f64>,
        did: Option<&str>,
        saw: Option<bool>,
    ) -> PyResult<()> {
        let (facts, numbers, place) =
            (tasks::facts(&facts)?, tasks::numbers(numbers)?, Place::new("the facts", 0));
        let (tried, threads, search) = (tried(did, saw)?, self.threads, self.inner()?);
        jobs::run(py, threads, |cancel| {
            let loading = Loading::default().cancel(cancel.clone());
            match tried {
                Some(tried) => search.update(Some(&tried), Sight::Facts(facts, numbers), &place, &loading),
                None => search.observe_facts_and_numbers(facts, &numbers, &place, &loading),
            }
        })
    }

    fn belief(&mut self) -> PyResult<Option<Scene>> {
        Ok(self.inner()?.belief().cloned().map(Scene))
    }

    fn forget(&mut self) -> PyResult<()> {
        self.inner().map(SceneSearch::forget)
    }

    fn warnings(&mut self) -> PyResult<Vec<String>> {
        Ok(self.inner()?.warnings().iter().map(ToString::to_string).collect())
    }

    fn start(&mut self, py: Python, settings: &str) -> PyResult<Background> {
        let limits = config(settings)?.limits();
        let search = self.slot().take().ok_or_else(is_away)?;
        let started = jobs::run(py, self.threads, |_| graph::Background::start(search, limits))?;
        Ok(Background(Some(started).into()))
    }

    /// Ends a search in the background, and takes it back.
    fn resume(&mut self, py: Python, background: &Background) {
        let finish = || {
            let taken = background.0.write().unwrap_or_else(PoisonError::into_inner).take();
            taken.map(graph::Background::finish)
        };
        if let Some(search) = py.detach(finish) {
            *self.slot() = Some(search);
        }
    }
}

#[pyclass(frozen)]
pub struct Background(RwLock<Option<graph::Background>>);

impl Background {
    /// The search may need the GIL for a callback, so no call waits for it while holding that.
    fn with<T: Send>(&self, py: Python, call: impl FnOnce(&graph::Background) -> T + Send) -> PyResult<T> {
        let result = py.detach(|| self.0.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(call));
        result.ok_or_else(|| Error::new_err("this search is closed"))
    }
}

#[pymethods]
impl Background {
    fn observe(&self, py: Python, scene: &Scene, did: Option<&str>, saw: Option<bool>) -> PyResult<()> {
        let tried = tried(did, saw)?;
        self.with(py, |background| match tried {
            Some(tried) => background.observe_after(tried, scene.0.clone()),
            None => background.observe(scene.0.clone()),
        })
    }

    /// The decision as JSON, whether it is current, and whether it is final.
    fn wait(&self, py: Python, seconds: f64) -> PyResult<Option<(String, bool, bool)>> {
        let timeout = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let latest = self.with(py, |background| background.wait(timeout))?.raise()?;
        latest.map(|it| Ok((to_json(&it.decision)?, it.is_current, it.is_final))).transpose()
    }

    fn is_searching(&self, py: Python) -> PyResult<bool> {
        self.with(py, graph::Background::is_searching)
    }

    fn cancel(&self, py: Python) -> PyResult<()> {
        self.with(py, graph::Background::cancel)
    }
}

/// Each scene's decision as JSON, or its exception, with its warnings.
#[pyfunction]
pub fn plan_many(
    py: Python,
    skills: &Skills,
    scenes: Vec<Bound<Scene>>,
    model: Option<&Model>,
    hook: Option<Hook>,
    settings: &str,
) -> PyResult<Vec<(Py<PyAny>, Vec<String>)>> {
    let (mut config, scenes) =
        (config(settings)?, Vec::from_iter(scenes.iter().map(|it| it.borrow().0.clone())));
    let (threads, serial) =
        (config.threads.take().unwrap_or(0), hook.is_some() || tasks::calls_python(&skills.0));
    let config = Config { serial, ..hooked_if_any(config, model, hook) };
    let decisions = jobs::run(py, threads, |cancel| subgoal::plan_many(&skills.0, &scenes, &config, cancel))?;
    let described = |decision: Result<Decision, subgoal::Error>| match decision.raise() {
        Ok(it) => Ok((to_json(&it)?.into_py_any(py)?, it.warnings.iter().map(ToString::to_string).collect())),
        Err(error) => Ok((error.into_value(py).into_any(), Vec::new())),
    };
    decisions.into_iter().map(described).collect()
}

fn hooked_if_any(config: Config, model: Option<&Model>, hook: Option<Hook>) -> Config {
    match hook {
        Some(_) => guided(config, model, hook),
        None => Config { model: model.map(|it| it.0.clone()), ..config },
    }
}

/// The decision where the deadline fell during loading.
#[pyfunction]
pub fn unknown_decision() -> PyResult<String> {
    to_json(&Decision::unknown(Stop::Deadline))
}

#[pyfunction]
pub fn is_on_search_thread() -> bool {
    rayon::current_thread_index().is_some()
}
