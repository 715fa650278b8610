//! The trained networks, and their training.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use subgoal::policies::{self};
use subgoal::values::{self};
use subgoal::{
    Chunk, Collecting, CorrectorTraining, Demonstration, Episode, MonitorTraining, Place, Policy,
    PolicyTraining, Risk, Training, VerifierTraining,
};

use crate::error::{Raise, to_json};
use crate::jobs;
use crate::policy::any_policy;
use crate::settings::device;
use crate::tasks::{Scene, Skills};
use crate::world::{Seen, observation, seen};

type Actions = Vec<Vec<f32>>;

/// Each control step of a demonstration: what was seen and done, and whether the subgoal was complete.
pub type Steps = Vec<(Seen, Vec<f32>, bool)>;

#[pyclass(frozen)]
pub struct Model(pub values::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(folder: PathBuf, on: &str) -> PyResult<Self> {
        values::Model::load(&folder, device(on)?).map(Self).raise()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        self.0.save(&folder).raise()
    }

    fn serves(&self, skills: &Skills) -> bool {
        self.0.check(&skills.0).is_ok()
    }

    fn skills(&self) -> Option<Skills> {
        self.0.skills().cloned().map(Skills)
    }

    fn risk(&self, py: Python, skills: &Skills, scene: &Scene, subgoal: &str) -> PyResult<String> {
        let call = subgoal::Fact::parse(subgoal, Place::new("the subgoal", 0)).raise()?;
        to_json(&jobs::run(py, 0, |_| self.0.risk(&skills.0, &scene.0, &call))?)
    }
}

#[pyclass(frozen)]
pub struct FlowPolicy(pub policies::FlowPolicy);

#[pymethods]
impl FlowPolicy {
    #[new]
    fn new(folder: PathBuf, on: &str) -> PyResult<Self> {
        policies::FlowPolicy::load(&folder, device(on)?).map(Self).raise()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        self.0.save(&folder).raise()
    }

    fn draw(
        &self,
        py: Python,
        now: Seen,
        prefix: Actions,
        count: usize,
        seed: u64,
    ) -> PyResult<Vec<Actions>> {
        jobs::check_not_forked()?;
        let draws =
            py.detach(|| self.0.clone().draw_after(&observation(now), &prefix, count, seed)).raise()?;
        Ok(draws.chunks.into_iter().map(|chunk| chunk.actions).collect())
    }

    fn done(&self, now: Seen) -> PyResult<f32> {
        self.0.clone().done(&observation(now)).raise()
    }
}

#[pyclass(frozen)]
pub struct LearnedMonitor(pub policies::LearnedMonitor);

#[pymethods]
impl LearnedMonitor {
    #[new]
    fn new(folder: PathBuf, on: &str) -> PyResult<Self> {
        policies::LearnedMonitor::load(&folder, device(on)?).map(Self).raise()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        self.0.save(&folder).raise()
    }
}

#[pyclass(frozen)]
pub struct Contrastive(pub policies::Contrastive);

#[pymethods]
impl Contrastive {
    #[new]
    fn new(folder: PathBuf, on: &str) -> PyResult<Self> {
        policies::Contrastive::load(&folder, device(on)?).map(Self).raise()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        self.0.save(&folder).raise()
    }

    fn scores(&self, now: Seen, history: Actions, chunks: Vec<Actions>) -> PyResult<Vec<f32>> {
        jobs::check_not_forked()?;
        self.0
            .scores(&observation(now), &history, &chunks.into_iter().map(Chunk::new).collect::<Vec<_>>())
            .raise()
    }
}

#[pyclass(frozen)]
pub struct CorrectionHead(pub policies::CorrectionHead);

#[pymethods]
impl CorrectionHead {
    #[new]
    fn new(folder: PathBuf, on: &str) -> PyResult<Self> {
        policies::CorrectionHead::load(&folder, device(on)?).map(Self).raise()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        self.0.save(&folder).raise()
    }
}

#[pyclass(frozen)]
pub struct Rollouts(pub policies::Rollouts);

/// The keyword arguments of the trainings. Each reads those that it has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fitting {
    steps: Option<usize>,
    seed: u64,
    device: String,
    threads: usize,
    checkpoints: Option<PathBuf>,
    horizon: Option<usize>,
    delay: usize,
    chunks: Option<usize>,
    risk: Risk,
    strategy: Option<subgoal::Strategy>,
    budget: Option<u64>,
}

/// Sets what every kind of training has.
macro_rules! fitted {
    ($kind:ty, $fitting:ident) => {{
        let training = <$kind>::default().seed($fitting.seed).device(device(&$fitting.device)?);
        let training = $fitting.steps.into_iter().fold(training, <$kind>::steps);
        $fitting.checkpoints.iter().fold(training, <$kind>::checkpoints)
    }};
}

fn demonstrations(all: Vec<Steps>) -> Vec<Demonstration> {
    let one = |steps: Steps| {
        let mut demonstration = Demonstration::default();
        steps.into_iter().for_each(|(now, action, done)| demonstration.push(observation(now), action, done));
        demonstration
    };
    all.into_iter().map(one).collect()
}

pub fn steps(py: Python, demonstration: &Demonstration) -> Steps {
    let step = |(now, action, done): (_, &[f32], _)| {
        let (skill, features, origin, images, ..) = seen(py, now);
        ((skill, features, origin, images, String::new(), None), action.to_vec(), done)
    };
    demonstration.steps().map(step).collect()
}

#[pyfunction]
pub fn read_demonstrations(py: Python, path: PathBuf) -> PyResult<Vec<Steps>> {
    Ok(policies::read_demonstrations(&path).raise()?.iter().map(|it| steps(py, it)).collect())
}

#[pyfunction]
pub fn write_demonstrations(path: PathBuf, shown: Vec<Steps>) -> PyResult<()> {
    policies::write_demonstrations(&path, &demonstrations(shown)).raise()
}

pub fn episodes(lines: &[String]) -> Result<Vec<Episode>, values::Error> {
    let read = |(place, text): (usize, &String)| {
        Episode::from_json(text, Place::new(&format!("episodes[{place}]"), 0))
    };
    Ok(lines.iter().enumerate().map(read).collect::<Result<_, _>>()?)
}

/// Each episode of a log as its version and the rest of its line, and then what is said of a last line that is cut off.
#[pyfunction]
pub fn read_episodes(path: PathBuf) -> PyResult<(String, Option<String>)> {
    let log = values::read_episodes(&path).raise()?;
    let lines: Vec<_> = log.episodes.iter().map(|episode| (episode.version(), episode)).collect();
    Ok((
        to_json(&lines)?,
        log.cut_off.map(|place| format!("{place}: the last line is cut off, and is left out")),
    ))
}

#[pyfunction]
pub fn write_episodes(path: PathBuf, lines: Vec<String>) -> PyResult<()> {
    values::write_episodes(&path, &episodes(&lines).raise()?).raise()
}

#[pyfunction]
pub fn train_policy(py: Python, shown: Vec<Steps>, fitting: &str) -> PyResult<(FlowPolicy, String)> {
    let fitting: Fitting = serde_json::from_str(fitting).raise()?;
    let training = fitted!(PolicyTraining, fitting).delay(fitting.delay);
    let training = fitting.horizon.into_iter().fold(training, PolicyTraining::horizon);
    let (policy, report) = jobs::run_reporting(py, fitting.threads, |progress| {
        policies::train_policy(&demonstrations(shown), &training, progress)
    })?;
    Ok((FlowPolicy(policy), to_json(&report)?))
}

#[pyfunction]
pub fn train_monitor(py: Python, shown: Vec<Steps>, fitting: &str) -> PyResult<(LearnedMonitor, String)> {
    let fitting: Fitting = serde_json::from_str(fitting).raise()?;
    let training =
        fitting.horizon.into_iter().fold(fitted!(MonitorTraining, fitting), MonitorTraining::horizon);
    let (monitor, report) = jobs::run_reporting(py, fitting.threads, |progress| {
        policies::train_monitor(&demonstrations(shown), &training, progress)
    })?;
    Ok((LearnedMonitor(monitor), to_json(&report)?))
}

#[pyfunction]
pub fn train_verifier(
    py: Python,
    shown: Vec<Steps>,
    rollouts: Vec<Bound<Rollouts>>,
    fitting: &str,
) -> PyResult<(Contrastive, String)> {
    let fitting: Fitting = serde_json::from_str(fitting).raise()?;
    let rollouts = rollouts.iter().map(|draw| draw.get().0.clone()).collect();
    let training = fitted!(VerifierTraining, fitting).rollouts(rollouts);
    let training = fitting.horizon.into_iter().fold(training, VerifierTraining::horizon);
    let (verifier, report) = jobs::run_reporting(py, fitting.threads, |progress| {
        policies::train_verifier(&demonstrations(shown), &training, progress)
    })?;
    Ok((Contrastive(verifier), to_json(&report)?))
}

#[pyfunction]
pub fn train_corrector(
    py: Python,
    policy: Bound<PyAny>,
    shown: Vec<Steps>,
    fitting: &str,
) -> PyResult<(CorrectionHead, String)> {
    let (policy, fitting): (_, Fitting) = (any_policy(&policy)?, serde_json::from_str(fitting).raise()?);
    let training =
        fitting.chunks.into_iter().fold(fitted!(CorrectorTraining, fitting), CorrectorTraining::chunks);
    let (head, report) = jobs::run_reporting(py, fitting.threads, |progress| {
        policies::train_corrector(&mut policy.clone(), &demonstrations(shown), &training, progress)
    })?;
    Ok((CorrectionHead(head), to_json(&report)?))
}

#[pyfunction]
pub fn train_value(
    py: Python,
    skills: &Skills,
    lines: Vec<String>,
    from: Option<&Model>,
    fitting: &str,
) -> PyResult<(Model, String)> {
    let fitting: Fitting = serde_json::from_str(fitting).raise()?;
    let training = fitting
        .budget
        .into_iter()
        .fold(fitted!(Training, fitting).risk(fitting.risk).strategy(fitting.strategy), Training::budget);
    let training = from.map(|model| model.0.clone()).into_iter().fold(training, Training::from_model);
    let (model, report) = jobs::run_reporting(py, fitting.threads, |progress| {
        values::train(&skills.0, &episodes(&lines)?, &training, progress)
    })?;
    Ok((Model(model), to_json(&report)?))
}

#[pyfunction]
pub fn collect(
    py: Python,
    skills: &Skills,
    scenes: Vec<Bound<Scene>>,
    episodes: usize,
    seed: u64,
    threads: usize,
    whole_scenes: bool,
) -> PyResult<String> {
    let scenes: Vec<_> = scenes.iter().map(|scene| scene.get().0.clone()).collect();
    let collecting = Collecting::new(episodes).seed(seed).whole_scenes(whole_scenes);
    let played = jobs::run(py, threads, |cancel| {
        values::collect(&skills.0, &scenes, &collecting.cancel(cancel.clone()), &|_| {})
    })?;
    to_json(&played.iter().map(|episode| (episode.version(), episode)).collect::<Vec<_>>())
}
