//! The planner for scene graphs.

use std::sync::Arc;
use std::time::Instant;

use pyo3::prelude::*;
use subgoal_engine::{Cancel, Stop};
use subgoal_graph::{Fact, Loading, Place};
use subgoal_values::{self as values, Decision};

use crate::error::{Raise, to_json};
use crate::evaluator::hooked;
use crate::jobs;
use crate::networks::Model;
use crate::settings::Settings;
use crate::tasks::{Scene, Skills};

#[pyclass]
pub struct Planner {
    /// The lock only makes the class shareable; Python's borrow flag keeps two calls apart.
    planner: std::sync::Mutex<values::Planner>,
    has_hook: bool,
    threads: usize,
}

fn loading(has_hook: bool, cancel: &Cancel) -> Loading {
    // A user's evaluator may read any fact.
    Loading::default().keep_all_facts(has_hook).cancel(cancel.clone())
}

impl Planner {
    fn inner(&mut self) -> &mut values::Planner {
        self.planner.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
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
        hook: Option<Py<PyAny>>,
        settings: &str,
        is_timed: bool,
    ) -> PyResult<Self> {
        let (settings, has_hook) = (Settings::read(settings)?, hook.is_some());
        let planner = jobs::run(py, settings.threads, |cancel| {
            let loading =
                loading(has_hook, cancel).deadline(settings.limits().deadline().filter(|_| is_timed));
            let (model, options) = (model.map(|model| model.0.clone()), settings.options().serial(has_hook));
            let planner = values::Planner::new(skills.0.clone(), &scene.0, model, options, &loading)?;
            match hook.map(Arc::new) {
                Some(hook) => {
                    planner.with_evaluator(move |own, task| hooked(Some(Arc::clone(&hook)), own, task))
                }
                None => Ok(planner),
            }
        })?;
        Ok(Self { planner: planner.into(), has_hook, threads: settings.threads })
    }

    fn plan(&mut self, py: Python, settings: &str) -> PyResult<String> {
        let limits = Settings::read(settings)?.limits().since(Instant::now());
        let (has_hook, threads, planner) = (self.has_hook, self.threads, self.inner());
        to_json(&match has_hook {
            true => jobs::check_not_forked().and_then(|()| py.detach(|| planner.plan(&limits)).raise()),
            false => jobs::run(py, threads, |cancel| planner.plan(&limits.cancel(cancel.clone()))),
        }?)
    }

    fn observe_scene(&mut self, py: Python, scene: &Scene) -> PyResult<()> {
        let (has_hook, threads, planner) = (self.has_hook, self.threads, self.inner());
        jobs::run(py, threads, |cancel| planner.observe_scene(scene.0.clone(), &loading(has_hook, cancel)))
    }

    fn observe_facts(&mut self, py: Python, facts: Vec<String>) -> PyResult<()> {
        let place = Place::new("the facts", 0);
        let facts =
            facts.iter().map(|fact| Fact::parse(fact, place.clone())).collect::<Result<_, _>>().raise()?;
        let (has_hook, threads, planner) = (self.has_hook, self.threads, self.inner());
        jobs::run(py, threads, |cancel| planner.observe_facts(facts, &place, &loading(has_hook, cancel)))
    }

    fn forget(&mut self) {
        self.inner().forget();
    }

    fn warnings(&mut self) -> Vec<String> {
        self.inner().task().warnings().iter().map(ToString::to_string).collect()
    }
}

/// The decision where the deadline fell during loading.
#[pyfunction]
pub fn unknown_decision() -> PyResult<String> {
    to_json(&Decision::unknown(Stop::Deadline))
}
