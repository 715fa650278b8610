//! Fits the contrastive verifier to successful demonstrations by InfoNCE, and to the policy's own better and worse draws.

use std::path::PathBuf;

use candle_core::Tensor;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use subgoal_learn::{Checkpoints, Device, Part, Progress, Weights, softplus, upload};

use super::contrastive::{Contrastive, Encoders, Manifest, best};
use super::{HISTORY, Rollouts};
use crate::demonstration::Frame;
use crate::fit::fit;
use crate::moment::Moment;
use crate::scales::Scales;
use crate::{Chunk, Demonstration, Error};

const PART_ROWS: usize = 64;
const TEMPERATURE: f64 = 0.03;

/// The spoilt copies of each chunk. Other demonstrations differ from it far more than a policy's draws do, so
/// against those alone the encoders never learn the differences that they are to judge.
const SPOILT: usize = 3;

/// The least and the greatest size of a spoilt chunk's drift, in the networks' units.
const DRIFT: [f32; 2] = [0.03, 0.5];

/// The held-out steps that are scored, and the chunks that each is ranked among.
const SCORED: usize = 1000;
const RIVALS: usize = 8;

/// One draw's rollouts in this many are held out.
const HOLD_OUT: usize = 10;

/// Beside rollouts, the weight of the loss on demonstrations.
const DEMONSTRATED: f64 = 0.1;

/// The pairs of a better and a worse draw in one part of a batch.
const PART_PAIRS: usize = 128;

/// How to train a contrastive verifier.
#[derive(Clone, Debug)]
pub struct VerifierTraining {
    steps: Option<usize>,
    horizon: usize,
    rollouts: Vec<Rollouts>,
    seed: u64,
    device: Device,
    checkpoints: Option<PathBuf>,
}

impl Default for VerifierTraining {
    fn default() -> Self {
        Self {
            steps: None,
            horizon: Self::HORIZON,
            rollouts: Vec::new(),
            seed: 0,
            device: Device::Cpu,
            checkpoints: None,
        }
    }
}

impl VerifierTraining {
    /// The default of [`horizon`](Self::horizon).
    pub const HORIZON: usize = 32;

    /// The gradient steps. Default: one for every 50 frames, from 1,000 to 10,000.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The actions of a chunk that it reads.
    pub fn horizon(self, horizon: usize) -> Self {
        Self { horizon, ..self }
    }

    /// The policy's own draws. A chunk that ended worse than another of its draw is a negative for that one. Default: none.
    pub fn rollouts(self, rollouts: Vec<Rollouts>) -> Self {
        Self { rollouts, ..self }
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

/// How a verifier does on demonstrations that it did not see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VerifierReport {
    /// Demonstrations in all.
    pub demonstrations: usize,
    /// The held-out steps that were scored.
    pub held_out: usize,
    /// Those on which the demonstrated chunk scored above 7 spoilt copies.
    pub recognised: usize,
    /// The draws that were rolled out.
    pub draws: usize,
    /// Those whose chunks did not all end alike.
    pub mixed_draws: usize,
    /// The held-out pairs of chunks that ended differently.
    pub pairs: usize,
    /// Those in which the better chunk scored higher.
    pub ordered_pairs: usize,
}

/// A demonstrated chunk, and the actions before it.
fn motion(moment: Moment, horizon: usize, past: usize) -> (Vec<Vec<f32>>, Vec<Vec<f32>>) {
    let history = &moment.frames[moment.at.saturating_sub(past)..moment.at];
    (
        history.iter().map(|frame| frame.action.clone()).collect(),
        moment.actions(horizon).map(Vec::from).collect(),
    )
}

/// Adds to encoded actions a drift that changes slowly along the chunk.
fn spoil(encoded: &mut [f32], width: usize, rng: &mut impl Rng) {
    let size = DRIFT[0] * (DRIFT[1] / DRIFT[0]).powf(rng.random());
    let steps = encoded.len() / width;
    for axis in 0..width {
        let [start, middle, end] = [(); 3].map(|()| size * rng.sample::<f32, _>(StandardNormal));
        for (step, number) in encoded.iter_mut().skip(axis).step_by(width).enumerate() {
            let along = 2.0 * step as f32 / steps as f32 - 1.0;
            *number += middle + along.abs() * (if along < 0.0 { start } else { end } - middle);
        }
    }
}

/// Trains a verifier on `demonstrations`, which must all have succeeded. The same seed gives the same verifier on
/// any number of threads.
pub fn train_verifier(
    demonstrations: &[Demonstration],
    training: &VerifierTraining,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Contrastive, VerifierReport), Error> {
    let frames: Vec<&Frame> = demonstrations.iter().flat_map(|demonstration| &demonstration.frames).collect();
    let manifest = Manifest { horizon: training.horizon, scales: Scales::new(&frames)? };
    manifest.check().map_err(Error::Mismatch)?;
    let mut rng = Pcg64Mcg::seed_from_u64(training.seed);
    let [lessons, held_out] = Moment::split(demonstrations, &mut rng);

    let mut weights = Weights::fresh(training.seed, &training.device.open()?);
    let encoders = Encoders::new(&mut weights, &manifest)?;
    let steps = training.steps.unwrap_or((frames.len() / 50).clamp(1000, 10_000));
    let mixed: Vec<&Rollouts> = training.rollouts.iter().filter(|rollouts| rollouts.is_mixed()).collect();
    mixed.iter().try_for_each(|rollouts| rollouts.check(&manifest.scales))?;
    // They come episode by episode, so the held-out ones are from other episodes, but for one.
    let (held_out_draws, draws) = mixed.split_at(mixed.len() / HOLD_OUT);
    let job = (demonstrations, training.seed, training.horizon);
    let checkpoints = training.checkpoints.as_ref().map(|folder| {
        if draws.is_empty() {
            Checkpoints::new(folder, &job)
        } else {
            Checkpoints::new(folder, &(job, draws))
        }
    });
    fit(&weights, steps, checkpoints.transpose()?, &mut rng, progress, |rng| {
        let loss = info_nce(&encoders, &manifest, &lessons, rng, weights.device())?;
        if draws.is_empty() {
            return Ok(loss);
        }
        (loss * DEMONSTRATED)? + ranking_loss(&encoders, &manifest, draws, rng, weights.device())?
    })?;

    let (verifier, scales) = (Contrastive::new(manifest.clone(), weights.frozen()?)?, &manifest.scales);
    let scored: Vec<_> = held_out.choose_multiple(&mut rng, SCORED).copied().collect();
    let mut recognised = 0;
    for &moment in &scored {
        let (observation, (history, shown)) =
            (&moment.frame().observation, motion(moment, training.horizon, HISTORY));
        let rival = |_| {
            let mut encoded: Vec<f32> =
                shown.iter().flat_map(|action| scales.encode_action(action, observation)).collect();
            spoil(&mut encoded, scales.action_width(), &mut rng);
            Chunk::new(
                encoded
                    .chunks(scales.action_width())
                    .map(|it| scales.decode_action(it, observation))
                    .collect(),
            )
        };
        let chunks: Vec<_> = (1..RIVALS).map(rival).chain([Chunk::new(shown.clone())]).collect();
        recognised += usize::from(best(verifier.scores(observation, &history, &chunks)?) == RIVALS - 1);
    }
    let mut report = VerifierReport {
        demonstrations: demonstrations.len(),
        held_out: scored.len(),
        recognised,
        draws: training.rollouts.len(),
        mixed_draws: mixed.len(),
        pairs: 0,
        ordered_pairs: 0,
    };
    for rollouts in held_out_draws {
        let [ordered, pairs] = rollouts.ordered_pairs(&verifier)?;
        report.ordered_pairs += ordered;
        report.pairs += pairs;
    }
    Ok((verifier, report))
}

/// Of two chunks of one draw, the one that ended better must score higher.
fn ranking_loss(
    encoders: &Encoders,
    manifest: &Manifest,
    draws: &[&Rollouts],
    rng: &mut Pcg64Mcg,
    device: &candle_core::Device,
) -> candle_core::Result<Tensor> {
    let (mut situations, mut motions) = (Vec::new(), Vec::new());
    for _ in 0..PART_PAIRS {
        let rollouts = draws[rng.random_range(0..draws.len())];
        let (Rollouts { observation, history, chunks, .. }, pairs) = (rollouts, rollouts.pairs());
        manifest.scales.encode(observation, &mut situations);
        for place in pairs[rng.random_range(0..pairs.len())] {
            manifest.encode_motion(observation, history, &chunks[place], &mut motions);
        }
    }
    let [situations, motions] =
        upload([Part::Rows(PART_PAIRS, situations), Part::Rows(2 * PART_PAIRS, motions)], device)?;
    let logits = (encoders.own_cosines(&situations, &motions)? / TEMPERATURE)?;
    softplus(&(logits.narrow(1, 1, 1)? - logits.narrow(1, 0, 1)?)?)?.mean_all()
}

/// Each situation must pick its own chunk from those of the batch and their spoilt copies, and each chunk its own
/// situation.
fn info_nce(
    encoders: &Encoders,
    manifest: &Manifest,
    lessons: &[Moment],
    rng: &mut Pcg64Mcg,
    device: &candle_core::Device,
) -> candle_core::Result<Tensor> {
    let (width, mut situations, mut motions) = (manifest.scales.action_width(), Vec::new(), Vec::new());
    for _ in 0..PART_ROWS {
        let moment = lessons[rng.random_range(0..lessons.len())];
        // A try starts with no history, wherever the robot is.
        let (history, chunk) = motion(moment, manifest.horizon, if rng.random() { HISTORY } else { 0 });
        manifest.scales.encode(&moment.frame().observation, &mut situations);
        manifest.encode_motion(&moment.frame().observation, &history, &chunk, &mut motions);
    }
    let row = motions.len() / PART_ROWS;
    let mut motions = motions.repeat(1 + SPOILT);
    for copy in motions.chunks_exact_mut(row).skip(PART_ROWS) {
        spoil(&mut copy[row - manifest.horizon * width..], width, rng);
    }
    let [situations, motions] =
        upload([Part::Rows(PART_ROWS, situations), Part::Rows(PART_ROWS * (1 + SPOILT), motions)], device)?;
    // Cosines are bounded, so their exponentials need no shift.
    let logits = ((encoders.cosines(&situations, &motions)? - 1.0)? / TEMPERATURE)?;
    let (odds, own) = (logits.exp()?, Tensor::eye(PART_ROWS, logits.dtype(), device)?);
    let matched = (logits.narrow(1, 0, PART_ROWS)? * own)?.sum(1)?;
    let totals = (odds.sum(1)?.log()? + odds.narrow(1, 0, PART_ROWS)?.sum(0)?.log()?)?;
    ((totals * 0.5)? - matched)?.mean_all()
}
