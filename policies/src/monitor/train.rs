//! Fits a monitor to successful demonstrations, and finds its first threshold.

use std::path::PathBuf;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use subgoal_learn::{Checkpoints, Device, Part, Progress, Weights, upload};

use super::{Blind, LearnedMonitor, Manifest, Sight};
use crate::fit::{default_steps, fit};
use crate::moment::Moment;
use crate::scales::Scales;
use crate::thresholds::{FALSE_ALARMS, conformal_quantile};
use crate::{Check, Chunk, Demonstration, Error, PolicyTraining};

const PART_ROWS: usize = 128;

/// How often the monitor trains without its context, and without its observation.
const BLIND: f64 = 0.1;

/// The held-out steps that the threshold is found from.
const READINGS: usize = 1000;

/// How to train a monitor.
#[derive(Clone, Debug)]
pub struct MonitorTraining {
    steps: Option<usize>,
    horizon: usize,
    seed: u64,
    device: Device,
    checkpoints: Option<PathBuf>,
}

impl Default for MonitorTraining {
    fn default() -> Self {
        Self {
            steps: None,
            horizon: PolicyTraining::HORIZON,
            seed: 0,
            device: Device::Cpu,
            checkpoints: None,
        }
    }
}

impl MonitorTraining {
    /// The gradient steps. Default: as for a [policy](PolicyTraining::steps).
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The actions in the chunks that it is to watch. Default: as for a [policy](PolicyTraining::HORIZON).
    pub fn horizon(self, horizon: usize) -> Self {
        Self { horizon, ..self }
    }

    /// The seed. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Writes checkpoints into `folder`, and goes on from one that the same training left there. Default: none.
    pub fn checkpoints(self, folder: impl Into<PathBuf>) -> Self {
        Self { checkpoints: Some(folder.into()), ..self }
    }

    /// Where to train. Default: the processor.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }
}

/// What a monitor was trained on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MonitorReport {
    /// Demonstrations in all.
    pub demonstrations: usize,
    /// The steps of those that were held out.
    pub held_out: usize,
    /// The gate's first threshold. With too few held-out steps there is none.
    pub threshold: Option<f32>,
}

/// Trains a monitor on `demonstrations`, which must all have succeeded. It needs no policy. The same seed gives the same
/// monitor on any number of threads.
pub fn train_monitor(
    demonstrations: &[Demonstration],
    training: &MonitorTraining,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(LearnedMonitor, MonitorReport), Error> {
    let frames = Vec::from_iter(demonstrations.iter().flat_map(|demonstration| &demonstration.frames));
    let manifest = Manifest { horizon: training.horizon, scales: Scales::new(&frames)? };
    manifest.check().map_err(Error::Mismatch)?;
    let mut rng = Pcg64Mcg::seed_from_u64(training.seed);
    let [lessons, held_out] = Moment::split(demonstrations, &mut rng);

    let mut weights = Weights::fresh(training.seed, &training.device.open()?);
    let network = manifest.network(&mut weights)?;
    let job = (demonstrations, training.seed, training.horizon);
    let checkpoints = training.checkpoints.as_ref().map(|folder| Checkpoints::new(folder, &job));
    let steps = training.steps.unwrap_or(default_steps(frames.len()));
    fit(&weights, steps, checkpoints.transpose()?, &mut rng, progress, |rng| {
        let (mut sights, mut due) = (Vec::new(), Vec::new());
        for _ in 0..PART_ROWS {
            lesson(&manifest, lessons[rng.random_range(0..lessons.len())], rng, &mut sights, &mut due);
        }
        let [sights, due] = upload([sights, due].map(|it| Part::Rows(PART_ROWS, it)), weights.device())?;
        (network.forward(&sights)? - due)?.abs()?.mean_all()
    })?;

    let mut monitor = LearnedMonitor::new(manifest, weights.frozen()?)?;
    let threshold = first_threshold(&monitor, &held_out, &mut rng)?;
    monitor.threshold = threshold;
    Ok((monitor, MonitorReport { demonstrations: demonstrations.len(), held_out: held_out.len(), threshold }))
}

/// The start of a chunk that is under way at `moment`.
fn start<'a>(moment: Moment<'a>, horizon: usize, rng: &mut impl Rng) -> Moment<'a> {
    Moment { at: moment.at - rng.random_range(0..=moment.at.min(horizon - 1)), ..moment }
}

/// Appends what the monitor sees at `moment`, and what it should say.
pub(crate) fn lesson(
    manifest: &Manifest,
    moment: Moment,
    rng: &mut impl Rng,
    sights: &mut Vec<f32>,
    due: &mut Vec<f32>,
) {
    let then = start(moment, manifest.horizon, rng);
    let blind =
        rng.random_bool(2.0 * BLIND).then(|| if rng.random() { Blind::Context } else { Blind::Observation });
    let sight = Sight {
        now: &moment.frame().observation,
        then: &then.frame().observation,
        first_action: &then.frame().action,
        step: moment.at - then.at,
        blind,
    };
    sight.encode(manifest, sights);
    due.extend(manifest.scales.encode_action(&moment.frame().action, sight.frame()));
}

/// A gap that the demonstrator's own chunks seldom pass.
pub(crate) fn first_threshold(
    monitor: &LearnedMonitor,
    held_out: &[Moment],
    rng: &mut impl Rng,
) -> Result<Option<f32>, Error> {
    let (horizon, mut gaps) = (monitor.parts.manifest.horizon, Vec::new());
    for &now in Vec::from_iter(held_out.choose_multiple(rng, READINGS)) {
        let then = start(now, horizon, rng);
        gaps.push(monitor.measure(Check {
            now: &now.frame().observation,
            then: &then.frame().observation,
            chunk: &Chunk::new(then.actions(horizon).map(Vec::from).collect()),
            step: now.at - then.at,
        })?);
    }
    Ok(conformal_quantile(gaps, FALSE_ALARMS))
}
