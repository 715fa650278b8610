//! The plan-act-replan loop.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use subgoal::defaults::PAGE_NODES;
use subgoal::policies::{self, DomainPlanner};
use subgoal::{
    Acting, AnyPolicy, Calibrated, Config, Episode, Event, Executor, Experience, Recording, Search,
    Thresholds, episode_page, store,
};

use crate::domain::Rules;
use crate::error::{InputError, Raise, to_json};
use crate::evaluator::{Hook, guided};
use crate::networks::{FlowPolicy, Model, Rollouts};
use crate::policy::Parts;
use crate::settings::config;
use crate::tasks::{Skills, calls_python, plan_of};
use crate::world::{PythonWorld, SceneGraphs};

#[derive(Clone)]
enum Kind {
    Scenes(subgoal::Agent),
    /// The rules of a domain hold their own evaluator.
    Own(Arc<Rules>, Config),
}

#[pyclass(frozen)]
pub struct Agent(Kind);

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
    episode: Option<Episode>,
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

fn needs_scenes() -> PyErr {
    InputError::new_err(
        "a log, a replay, an evaluation or experience needs scene graphs, and this agent has a domain of its own",
    )
}

/// An episode in a domain of the user's, with the executor as `adapt` leaves it.
fn run_own(
    rules: &Arc<Rules>,
    config: &Config,
    world: Py<PyAny>,
    seed: u64,
    adapt: impl FnOnce(Executor<AnyPolicy>) -> Executor<AnyPolicy>,
    listener: Option<Sender<Event>>,
) -> PyResult<policies::Run> {
    let search = Search::new(Arc::clone(rules), config.options().serial(true)).raise()?;
    let planner = DomainPlanner::new(search, Arc::clone(rules).evaluator(), config.limits());
    let agent = policies::Agent::new(planner, adapt(config.executor().raise()?));
    let mut agent = listener.into_iter().fold(agent, policies::Agent::listener);
    agent.run(&mut PythonWorld(world, Arc::clone(rules)), seed).raise()
}

fn run_in_scenes(
    agent: &subgoal::Agent,
    mut world: PythonWorld<SceneGraphs>,
    seed: u64,
    logs: bool,
    report: Option<(PathBuf, f64)>,
) -> Result<Run, subgoal::Error> {
    let (run, journal) = match report {
        None => agent.run_with_journal(&mut world, seed)?,
        Some((path, steps_per_second)) => {
            store::Draft::new(&path)?;
            let (recording, journal) = Recording::in_world(agent, world, seed, PAGE_NODES, steps_per_second)?;
            let page = episode_page(&format!("An episode of {}", agent.skills().name()), &recording);
            store::write(&path, page.as_bytes())?;
            (recording.run, journal)
        }
    };
    Ok(Run { episode: logs.then(|| subgoal::logged(agent.skills(), journal, run.stop)).transpose()?, run })
}

impl Agent {
    pub fn in_scenes(&self) -> PyResult<subgoal::Agent> {
        match &self.0 {
            Kind::Scenes(agent) => Ok(agent.clone()),
            Kind::Own(..) => Err(needs_scenes()),
        }
    }

    fn config(&self) -> &Config {
        match &self.0 {
            Kind::Scenes(agent) => agent.config(),
            Kind::Own(_, config) => config,
        }
    }

    fn model(&self) -> Option<u64> {
        self.config().model.as_ref().map(subgoal::Model::fingerprint)
    }
}

#[pymethods]
impl Agent {
    /// `task` is skills, or the rules of a domain.
    #[new]
    fn new(
        task: Bound<PyAny>,
        model: Option<&Model>,
        hook: Option<Hook>,
        planner: Option<Py<PyAny>>,
        settings: &str,
        parts: Parts,
        acting: &str,
    ) -> PyResult<Self> {
        let acting = Acting::from_map(&serde_json::from_str(acting).raise()?).raise()?;
        let config = parts.put_into(task.py(), Config { acting, ..config(settings)? });
        if config.threads.is_some() {
            crate::jobs::check_not_forked()?;
        }
        let Ok(skills) = task.cast::<Skills>() else {
            config.executor().raise()?;
            return Ok(Self(Kind::Own(Arc::new(task.extract()?), config)));
        };
        let skills = skills.get().0.clone();
        let config = Config { serial: calls_python(&skills), ..guided(config, model, hook) };
        let agent = subgoal::Agent::new(skills, config).raise()?;
        Ok(Self(Kind::Scenes(match planner {
            Some(hook) => agent.with_planner(move |scene, seed| plan_of(&hook, scene, seed)),
            None => agent,
        })))
    }

    /// The same agent with these thresholds, and with no random tries and no learning if it `calibrates`.
    fn with_thresholds(&self, numbers: [f32; 4], calibrates: bool) -> PyResult<Self> {
        let change = |config: &mut Config| {
            config.thresholds = Some(thresholds(numbers));
            if calibrates {
                (config.acting.explore, config.frozen) = (0.0, true);
            }
        };
        let mut kind = self.0.clone();
        match &mut kind {
            Kind::Scenes(agent) => *agent = agent.with(change).raise()?,
            Kind::Own(_, config) => change(config),
        }
        Ok(Self(kind))
    }

    /// The same agent, going on from the experience in `file`.
    fn with_experience(&self, file: PathBuf) -> PyResult<Self> {
        let experience = Some(Experience::load(&file).raise()?);
        Ok(Self(Kind::Scenes(self.in_scenes()?.with(|config| config.experience = experience).raise()?)))
    }

    fn save_experience(&self, file: PathBuf) -> PyResult<()> {
        self.in_scenes()?.experience().save(&file).raise()
    }

    fn mismatches(&self) -> PyResult<Vec<String>> {
        Ok(self.in_scenes()?.experience().mismatches().iter().map(ToString::to_string).collect())
    }

    /// `report` is where to write a replay, and the control steps in a second.
    fn run(
        &self,
        py: Python,
        world: Py<PyAny>,
        seed: u64,
        logs: bool,
        report: Option<(PathBuf, f64)>,
        events: Option<&Events>,
    ) -> PyResult<Run> {
        crate::jobs::check_not_forked()?;
        let listener = events.map(|events| events.sender.clone());
        match &self.0 {
            Kind::Scenes(agent) => {
                let agent = listener.into_iter().fold(agent.clone(), subgoal::Agent::with_listener);
                py.detach(|| run_in_scenes(&agent, PythonWorld(world, SceneGraphs), seed, logs, report))
                    .raise()
            }
            Kind::Own(..) if logs || report.is_some() => Err(needs_scenes()),
            Kind::Own(rules, config) => {
                Ok(Run { run: run_own(rules, config, world, seed, |it| it, listener)?, episode: None })
            }
        }
    }

    /// Runs an episode in which every draw is rolled out.
    fn rollouts(&self, py: Python, world: Py<PyAny>, seed: u64) -> PyResult<Vec<Rollouts>> {
        crate::jobs::check_not_forked()?;
        let draws = match &self.0 {
            Kind::Scenes(agent) => {
                py.detach(|| agent.rollouts(&mut PythonWorld(world, SceneGraphs), seed)).raise()?
            }
            Kind::Own(rules, config) => {
                let (recorder, recorded) = policies::Rollouts::recorder();
                run_own(
                    rules,
                    config,
                    world,
                    seed,
                    |it| it.verifier(recorder, config.acting.candidates()),
                    None,
                )?;
                recorded.try_iter().collect()
            }
        };
        Ok(draws.into_iter().map(Rollouts).collect())
    }

    /// The thresholds that its networks store, as far as they hold for this agent.
    fn stored_thresholds(&self) -> [f32; 4] {
        numbers(self.config().thresholds())
    }

    fn first_threshold(&self) -> f32 {
        self.config().first_threshold()
    }

    /// `policy` with thresholds that were calibrated for this agent.
    fn store_thresholds(&self, policy: &FlowPolicy, numbers: [f32; 4], false_alarms: f64) -> FlowPolicy {
        let calibrated =
            Calibrated::new(thresholds(numbers), false_alarms, &self.config().acting, self.model());
        FlowPolicy(policy.0.clone().with_thresholds(calibrated))
    }
}

#[pyfunction]
pub fn calibrate(runs: Vec<Bound<Run>>, false_alarms: f64) -> PyResult<[f32; 4]> {
    let runs: Vec<_> = runs.iter().map(|run| run.get().run.clone()).collect();
    Thresholds::calibrate(&runs, false_alarms).map(numbers).raise()
}
