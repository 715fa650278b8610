//! Fits the head to the differences between a policy's chunks and what the demonstrator then did.

use std::path::PathBuf;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use subgoal_learn::{Checkpoints, Device, Part, Progress, Weights, upload};

use super::{CorrectionHead, Due, Manifest, corrected};
use crate::demonstration::Frame;
use crate::fit::fit;
use crate::moment::Moment;
use crate::scales::Scales;
use crate::{Chunk, Demonstration, Error, Policy};

const PART_ROWS: usize = 128;

/// The share of lessons in which the robot is not as far as the chunk is. Without them, the head learns that a robot
/// that is behind its chunk has a reason to be, and under a delay it waits for ever.
const OUT_OF_STEP: f64 = 0.7;

/// The held-out chunks that are scored, each at one step.
const SCORED: usize = 1000;

/// How to train an A2C2 head.
#[derive(Clone, Debug)]
pub struct CorrectorTraining {
    steps: Option<usize>,
    chunks: usize,
    seed: u64,
    device: Device,
    checkpoints: Option<PathBuf>,
}

impl Default for CorrectorTraining {
    fn default() -> Self {
        Self { steps: None, chunks: 40_000, seed: 0, device: Device::Cpu, checkpoints: None }
    }
}

impl CorrectorTraining {
    /// The gradient steps. Default: one for every 20 frames, from 1,000 to 20,000.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The most chunks that the policy is asked for, to learn from. Default: 40,000.
    pub fn chunks(self, chunks: usize) -> Self {
        Self { chunks, ..self }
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

/// How a head does on demonstrations that it did not see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CorrectorReport {
    /// Demonstrations in all.
    pub demonstrations: usize,
    /// The held-out steps that were scored. With none, the errors are 0.
    pub held_out: usize,
    /// For each number of an action, the mean absolute error of the chunk's own, in the action's units.
    pub chunk_errors: Vec<f32>,
    /// The same once it is corrected.
    pub corrected_errors: Vec<f32>,
}

/// A chunk that the policy drew at a step of a demonstration.
struct Drawn<'a> {
    moment: Moment<'a>,
    chunk: Chunk,
}

impl Drawn<'_> {
    /// One of its actions at random, and what the demonstrator did at that step, or if it is `out_of_step` at any.
    fn lesson(&self, out_of_step: bool, rng: &mut impl Rng) -> (Due<'_>, &[f32]) {
        let (frames, length) = (&self.moment.frames[self.moment.at..], self.chunk.actions.len());
        let reached = rng.random_range(0..frames.len().min(length));
        let step = if out_of_step { rng.random_range(0..length) } else { reached };
        let (now, then) = (&frames[reached].observation, &frames[0].observation);
        (Due { now, then, action: &self.chunk.actions[step], step }, &frames[reached].action)
    }
}

fn draw_chunks<'a>(
    policy: &mut impl Policy,
    moments: &[Moment<'a>],
    most: usize,
    scales: &Scales,
    rng: &mut Pcg64Mcg,
    progress: &dyn Fn(Progress),
) -> Result<Vec<Drawn<'a>>, Error> {
    let (chosen, mut drawn): (Vec<_>, _) =
        (moments.choose_multiple(rng, most).copied().collect(), Vec::new());
    for &moment in &chosen {
        let draws = policy.draw(&moment.frame().observation, 1, rng.random()).map_err(Error::Policy)?;
        let chunk = draws.chunks.into_iter().next().filter(|chunk| !chunk.actions.is_empty());
        let chunk = chunk.ok_or_else(|| Error::Policy("it drew no action".into()))?;
        chunk.actions.iter().try_for_each(|action| scales.check_action(action))?;
        drawn.push(Drawn { moment, chunk });
        progress(Progress::new("drawing chunks", drawn.len(), chosen.len()));
    }
    Ok(drawn)
}

/// Trains a head for `policy`, which stays as it is, on successful `demonstrations`. The same seed gives the same head on
/// any number of threads.
pub fn train_corrector(
    policy: &mut impl Policy,
    demonstrations: &[Demonstration],
    training: &CorrectorTraining,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(CorrectionHead, CorrectorReport), Error> {
    let frames: Vec<&Frame> = demonstrations.iter().flat_map(|demonstration| &demonstration.frames).collect();
    let scales = Scales::new(&frames)?;
    let mut rng = Pcg64Mcg::seed_from_u64(training.seed);
    let [lessons, held_out] = Moment::split(demonstrations, &mut rng);
    let lessons = draw_chunks(policy, &lessons, training.chunks, &scales, &mut rng, progress)?;
    let held_out = draw_chunks(policy, &held_out, SCORED.min(training.chunks), &scales, &mut rng, &|_| {})?;
    let horizon = lessons.iter().map(|drawn| drawn.chunk.actions.len()).max();
    let horizon = horizon.ok_or_else(|| Error::Mismatch("`chunks` is 0, expected 1 or more".into()))?;
    let manifest = Manifest { horizon, policy: policy.checksum(), scales };

    let mut weights = Weights::fresh(training.seed, &training.device.open()?);
    let network = manifest.network(&mut weights)?;
    let steps = training.steps.unwrap_or((frames.len() / 20).clamp(1000, 20_000));
    let checkpoints = training.checkpoints.as_ref().map(|folder| {
        let chunks: Vec<_> = lessons.iter().map(|drawn| &drawn.chunk.actions).collect();
        Checkpoints::new(folder, &(demonstrations, training.seed, chunks))
    });
    fit(&weights, steps, checkpoints.transpose()?, &mut rng, progress, |rng| {
        let (mut inputs, mut shown) = (Vec::new(), Vec::new());
        for _ in 0..PART_ROWS {
            let (due, action) =
                lessons[rng.random_range(0..lessons.len())].lesson(rng.random_bool(OUT_OF_STEP), rng);
            manifest.encode(&due, &mut inputs);
            shown.extend(manifest.scales.encode_action(action, due.now));
        }
        let [inputs, shown] =
            upload([inputs, shown].map(|rows| Part::Rows(PART_ROWS, rows)), weights.device())?;
        // The median keeps a grip that is either open or shut from being averaged.
        (corrected(&network, &inputs)? - shown)?.abs()?.mean_all()
    })?;

    let mut errors = [(); 2].map(|()| vec![0.0; manifest.scales.action_width()]);
    let head = CorrectionHead::new(manifest, weights.frozen()?)?;
    for drawn in &held_out {
        let (due, shown) = drawn.lesson(false, &mut rng);
        for (errors, action) in errors.iter_mut().zip([due.action, &head.action(&due)?]) {
            for (error, (number, shown)) in errors.iter_mut().zip(action.iter().zip(shown)) {
                *error += (number - shown).abs() / held_out.len() as f32;
            }
        }
    }
    let [chunk_errors, corrected_errors] = errors;
    let report = CorrectorReport {
        demonstrations: demonstrations.len(),
        held_out: held_out.len(),
        chunk_errors,
        corrected_errors,
    };
    Ok((head, report))
}
