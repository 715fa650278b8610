//! The plan-act-replan loop.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use subgoal_engine::Search;
use subgoal_graph::Scorer;
use subgoal_pages::{Filmed, PAGE_NODES, episode_page};
use subgoal_policies::{
    self as policies, Acting, AnyPolicy, Calibrated, DomainPlanner, Event, Executor, ScenePlanner, Thresholds,
};

use crate::domain::Rules;
use crate::error::{InputError, Raise, to_json};
use crate::evaluator::scorer;
use crate::networks::{FlowPolicy, Model, Rollouts};
use crate::policy::Parts;
use crate::settings::Settings;
use crate::tasks::Skills;
use crate::world::{PythonWorld, SceneGraphs};

enum Task {
    Scenes { skills: subgoal_graph::Skills, scorer: Arc<dyn Scorer> },
    Own(Arc<Rules>),
}

#[pyclass(frozen)]
pub struct Agent {
    task: Task,
    /// The fingerprint of its value network.
    model: Option<u64>,
    settings: Settings,
    parts: Parts,
    acting: Acting,
}

/// What differs from one episode of an agent to the next.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Playing {
    seed: u64,
    thresholds: [f32; 4],
    /// In place of the agent's own share.
    explore: Option<f64>,
    logs: bool,
    /// Where to write a replay, and the control steps in a second.
    report: Option<(PathBuf, f64)>,
    events: Option<Py<Events>>,
}

impl Playing {
    fn agent<S>(&self, planner: S, executor: Executor<AnyPolicy>) -> policies::Agent<S, AnyPolicy>
    where
        S: policies::Planner<Subgoal: Clone + PartialEq + std::fmt::Display>,
    {
        let agent = policies::Agent::new(planner, executor);
        match &self.events {
            Some(events) => agent.listener(events.get().sender.clone()),
            None => agent,
        }
    }
}

/// The events of an episode that is under way.
#[pyclass(frozen)]
pub struct Events {
    sender: Sender<Event>,
    receiver: Mutex<Receiver<Event>>,
}

#[pymethods]
impl Events {
    #[new]
    fn new() -> Self {
        let (sender, receiver) = channel();
        Self { sender, receiver: receiver.into() }
    }

    /// Those since the last call, each as JSON and in words.
    fn take(&self) -> PyResult<Vec<(String, String)>> {
        let receiver = self.receiver.lock().unwrap_or_else(PoisonError::into_inner);
        receiver.try_iter().map(|event| Ok((to_json(&event)?, event.to_string()))).collect()
    }
}

#[pyclass(frozen)]
pub struct Run {
    run: policies::Run,
    episode: Option<subgoal_values::Episode>,
}

#[pymethods]
impl Run {
    fn json(&self) -> PyResult<String> {
        to_json(&self.run)
    }

    /// The version and the rest of its line of a log, if that was asked for.
    fn episode(&self) -> PyResult<String> {
        to_json(&self.episode.as_ref().map(|episode| (episode.version(), episode)))
    }
}

fn numbers(Thresholds { gap, disagreement, spread, drop, .. }: Thresholds) -> [f32; 4] {
    [gap, disagreement, spread, drop]
}

fn thresholds([gap, disagreement, spread, drop]: [f32; 4]) -> Thresholds {
    let mut thresholds = Thresholds::OFF;
    thresholds.gap = gap;
    thresholds.disagreement = disagreement;
    thresholds.spread = spread;
    thresholds.drop = drop;
    thresholds
}

fn play_in_scenes(
    skills: &subgoal_graph::Skills,
    planner: ScenePlanner,
    executor: Executor<AnyPolicy>,
    mut world: PythonWorld<SceneGraphs>,
    playing: &Playing,
) -> PyResult<Run> {
    let (run, journal) = match &playing.report {
        None => playing.agent(planner, executor).run_with_journal(&mut world, playing.seed).raise()?,
        Some((path, steps_per_second)) => {
            subgoal_learn::store::Draft::new(path).raise()?;
            let (mut planner, mut filmed) = (planner.keep_views(PAGE_NODES), Filmed::new(world).raise()?);
            let mut agent = playing.agent(&mut planner, executor);
            let (run, journal) = agent.run_with_journal(&mut filmed, playing.seed).raise()?;
            drop(agent);
            let recording = filmed.finish(run, planner.take_views(), *steps_per_second);
            let page = episode_page(&format!("An episode of {}", skills.name()), &recording);
            subgoal_learn::store::write(path, page.as_bytes()).raise()?;
            (recording.run, journal)
        }
    };
    let episode =
        playing.logs.then(|| subgoal_trials::logged(skills, journal, run.stop)).transpose().raise()?;
    Ok(Run { run, episode })
}

impl Agent {
    fn executor(&self, py: Python, playing: &Playing) -> PyResult<Executor<AnyPolicy>> {
        let mut acting = self.acting.clone();
        acting.explore = playing.explore.unwrap_or(acting.explore);
        acting.check().raise()?;
        Ok(self.parts.executor(py, acting).thresholds(thresholds(playing.thresholds)))
    }

    fn play(
        &self,
        py: Python,
        executor: Executor<AnyPolicy>,
        world: Py<PyAny>,
        playing: Playing,
    ) -> PyResult<Run> {
        crate::jobs::check_not_forked()?;
        let (options, limits) = (self.settings.options(), self.settings.limits());
        match &self.task {
            Task::Scenes { skills, scorer } => py.detach(|| {
                let options = options.serial(crate::tasks::calls_python(skills));
                let planner = ScenePlanner::with_scorer(skills.clone(), Arc::clone(scorer), options, limits);
                play_in_scenes(skills, planner, executor, PythonWorld(world, SceneGraphs), &playing)
            }),
            Task::Own(_) if playing.logs || playing.report.is_some() => Err(InputError::new_err(
                "a log or a replay needs scene graphs, and this agent has a domain of its own",
            )),
            Task::Own(rules) => {
                let search = Search::new(Arc::clone(rules), options.serial(true)).raise()?;
                let planner = DomainPlanner::new(search, Arc::clone(rules).evaluator(), limits);
                let mut world = PythonWorld(world, Arc::clone(rules));
                let run = playing.agent(planner, executor).run(&mut world, playing.seed).raise()?;
                Ok(Run { run, episode: None })
            }
        }
    }
}

#[pymethods]
impl Agent {
    /// `task` is skills, or the rules of a domain, which hold their own evaluator.
    #[new]
    fn new(
        py: Python,
        task: Bound<PyAny>,
        model: Option<&Model>,
        hook: Option<Py<PyAny>>,
        settings: &str,
        parts: Parts,
        acting: &str,
    ) -> PyResult<Self> {
        let task = match task.cast::<Skills>() {
            Ok(skills) => {
                let (skills, scorer) = (skills.get().0.clone(), scorer(model, hook));
                scorer.check(&skills).raise()?;
                Task::Scenes { skills, scorer }
            }
            Err(_) => Task::Own(Arc::new(task.extract()?)),
        };
        let acting = Acting::from_map(&serde_json::from_str(acting).raise()?).raise()?;
        parts.executor(py, acting.clone()).check().raise()?;
        let model = model.map(|model| model.0.fingerprint());
        Ok(Self { task, model, settings: Settings::read(settings)?, parts, acting })
    }

    fn run(&self, py: Python, world: Py<PyAny>, playing: Playing) -> PyResult<Run> {
        self.play(py, self.executor(py, &playing)?, world, playing)
    }

    /// Runs an episode in which every draw is rolled out.
    fn rollouts(&self, py: Python, world: Py<PyAny>, playing: Playing) -> PyResult<Vec<Rollouts>> {
        let (recorder, recorded) = policies::Rollouts::recorder();
        let executor = self.executor(py, &playing)?.verifier(recorder, self.acting.candidates());
        self.play(py, executor, world, playing)?;
        Ok(recorded.try_iter().map(Rollouts).collect())
    }

    /// The thresholds that `policy` stores, as far as they hold for this agent's network.
    fn stored_thresholds(&self, policy: &FlowPolicy) -> Option<[f32; 4]> {
        policies::Policy::stored_thresholds(&policy.0).map(|stored| numbers(stored.for_model(self.model)))
    }

    /// `policy` with thresholds that were calibrated for this agent.
    fn store_thresholds(&self, policy: &FlowPolicy, numbers: [f32; 4], false_alarms: f64) -> FlowPolicy {
        let calibrated = Calibrated::new(thresholds(numbers), false_alarms, &self.acting, self.model);
        FlowPolicy(policy.0.clone().with_thresholds(calibrated))
    }
}

#[pyfunction]
pub fn calibrate(runs: Vec<Bound<Run>>, false_alarms: f64) -> PyResult<[f32; 4]> {
    let runs: Vec<_> = runs.iter().map(|run| run.get().run.clone()).collect();
    Thresholds::calibrate(&runs, false_alarms).map(numbers).raise()
}
