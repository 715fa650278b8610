//! The plan-act-replan loop.

use std::fmt::Display;
use std::sync::Arc;

use pyo3::prelude::*;
use subgoal_engine::Search;
use subgoal_policies::{
    self as policies, DomainPlanner, Executor, Planner, SceneEvaluator, ScenePlanner, Thresholds,
};

use crate::domain::Rules;
use crate::error::{Raise, to_json};
use crate::evaluator::hooked;
use crate::networks::Model;
use crate::policy::{Acting, AnyPolicy, Parts};
use crate::settings::Settings;
use crate::tasks::Skills;
use crate::world::{Language, PythonWorld, SceneGraphs};

enum Task {
    Scenes {
        skills: subgoal_graph::Skills,
        model: Option<subgoal_values::Model>,
        hook: Option<Arc<Py<PyAny>>>,
    },
    Own(Arc<Rules>),
}

#[pyclass(frozen)]
pub struct Agent {
    task: Task,
    settings: Settings,
    parts: Parts,
    acting: Acting,
}

#[pyclass(frozen)]
pub struct Run(policies::Run);

#[pymethods]
impl Run {
    fn json(&self) -> PyResult<String> {
        to_json(&self.0)
    }
}

impl Agent {
    fn play<S, L>(
        &self,
        planner: S,
        executor: Executor<AnyPolicy>,
        mut world: PythonWorld<L>,
        seed: u64,
    ) -> PyResult<Run>
    where
        S: Planner<Subgoal: Clone + PartialEq + Display>,
        L: Language<Scene = S::Scene, Subgoal = S::Subgoal>,
    {
        let agent = policies::Agent::new(planner, executor)
            .retries(self.acting.retries)
            .variants(self.acting.variants);
        let mut agent = match self.acting.replans {
            Some(replans) => agent.replans(replans),
            None => agent.without_replanning(),
        };
        agent.run(&mut world, seed).map(Run).raise()
    }
}

#[pymethods]
impl Agent {
    /// `task` is skills, or the rules of a domain, which hold their own evaluator.
    #[new]
    fn new(
        task: Bound<PyAny>,
        model: Option<&Model>,
        hook: Option<Py<PyAny>>,
        settings: &str,
        parts: Parts,
        acting: &str,
    ) -> PyResult<Self> {
        let task = match task.cast::<Skills>() {
            Ok(skills) => {
                model.iter().try_for_each(|model| model.0.check(&skills.get().0)).raise()?;
                Task::Scenes {
                    skills: skills.get().0.clone(),
                    model: model.map(|model| model.0.clone()),
                    hook: hook.map(Arc::new),
                }
            }
            Err(_) => Task::Own(Arc::new(task.extract()?)),
        };
        Ok(Self {
            task,
            settings: Settings::read(settings)?,
            parts,
            acting: serde_json::from_str(acting).raise()?,
        })
    }

    fn run(&self, py: Python, world: Py<PyAny>, seed: u64, thresholds: [f32; 4]) -> PyResult<Run> {
        crate::jobs::check_not_forked()?;
        let (options, limits) = (self.settings.options(), self.settings.limits());
        let executor = self.parts.executor(py, &self.acting, thresholds);
        match &self.task {
            Task::Scenes { skills, model, hook } => py.detach(|| {
                let evaluator = |task: Arc<_>| {
                    let own = subgoal_values::evaluator(model.as_ref(), Arc::clone(&task))?;
                    Ok(hooked(hook.clone(), own, task) as SceneEvaluator)
                };
                let planner = ScenePlanner::new(skills.clone(), evaluator, options, limits);
                self.play(planner, executor, PythonWorld(world, SceneGraphs), seed)
            }),
            Task::Own(rules) => {
                let search = Search::new(Arc::clone(rules), options.serial(true)).raise()?;
                let planner = DomainPlanner::new(search, Arc::clone(rules).evaluator(), limits);
                self.play(planner, executor, PythonWorld(world, Arc::clone(rules)), seed)
            }
        }
    }
}

#[pyfunction]
pub fn calibrate(runs: Vec<Bound<Run>>, false_alarms: f64) -> PyResult<[f32; 4]> {
    let runs: Vec<_> = runs.iter().map(|run| run.get().0.clone()).collect();
    let Thresholds { gap, disagreement, spread, drop, .. } =
        Thresholds::calibrate(&runs, false_alarms).raise()?;
    Ok([gap, disagreement, spread, drop])
}
