//! Fits the flow, the done signal and the monitor to successful demonstrations.

use std::path::PathBuf;

use candle_core::Tensor;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use subgoal_learn::{Checkpoints, Device, Part, Progress, Weights, softplus, upload};

use super::networks::{Networks, prefix_features, time_features};
use super::score::{PolicyReport, score};
use super::{FlowPolicy, Manifest};
use crate::demonstration::Frame;
use crate::fit::{default_steps, fit};
use crate::moment::Moment;
use crate::scales::Scales;
use crate::small::Small;
use crate::{Demonstration, Error, monitor};

const PART_ROWS: usize = 128;

/// The velocity's error grows as one over the time left. Its weight stops growing at this time left.
const LEAST_TIME_LEFT: f32 = 0.5;

/// How often a policy that trains for a delay gets no prefix, as at the start of every subgoal.
const NO_PREFIX: f64 = 0.4;

/// How to train a policy.
#[derive(Clone, Debug)]
pub struct PolicyTraining {
    steps: Option<usize>,
    horizon: usize,
    delay: usize,
    seed: u64,
    device: Device,
    checkpoints: Option<PathBuf>,
}

impl Default for PolicyTraining {
    fn default() -> Self {
        Self {
            steps: None,
            horizon: Self::HORIZON,
            delay: 0,
            seed: 0,
            device: Device::Cpu,
            checkpoints: None,
        }
    }
}

impl PolicyTraining {
    /// The default of [`horizon`](Self::horizon).
    pub const HORIZON: usize = 64;

    /// The gradient steps. Default: 30 times the square root of the frames, from 1,000 to 20,000.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The actions in a chunk.
    pub fn horizon(self, horizon: usize) -> Self {
        Self { horizon, ..self }
    }

    /// Training-time RTC: the policy learns to go on from a prefix of up to this many actions, which is at most
    /// half a chunk. Default: 0.
    pub fn delay(self, delay: usize) -> Self {
        Self { delay, ..self }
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

/// Trains a policy on `demonstrations`, which must all have succeeded. The same seed gives the same policy
/// on any number of threads.
pub fn train_policy(
    demonstrations: &[Demonstration],
    training: &PolicyTraining,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(FlowPolicy, PolicyReport), Error> {
    let frames: Vec<&Frame> = demonstrations.iter().flat_map(|demonstration| &demonstration.frames).collect();
    let manifest =
        Manifest { horizon: training.horizon, delay: training.delay, scales: Scales::new(&frames)? };
    manifest.check().map_err(Error::Mismatch)?;
    let mut rng = Pcg64Mcg::seed_from_u64(training.seed);
    let [lessons, held_out] = Moment::split(demonstrations, &mut rng);

    let mut weights = Weights::fresh(training.seed, &training.device.open()?);
    let networks = Networks::new(&mut weights, &manifest)?;
    let watched = manifest.of_monitor();
    let monitor = (&watched, &watched.network(&mut weights)?);
    let steps = training.steps.unwrap_or(default_steps(frames.len()));
    let checkpoints = training.checkpoints.as_ref().map(|folder| {
        Checkpoints::new(folder, &(demonstrations, training.seed, training.horizon, training.delay))
    });
    fit(&weights, steps, checkpoints.transpose()?, &mut rng, progress, |rng| {
        loss(&networks, &manifest, monitor, &lessons, rng, weights.device())
    })?;

    let mut policy = FlowPolicy::new(manifest, weights.frozen()?)?;
    let report = score(&mut policy, demonstrations, [&lessons, &held_out], &mut rng)?;
    Ok((policy, report))
}

/// The weight in the loss of each action of a chunk, but for a factor. The first actions are the ones that run, and they can be known
/// exactly. With equal weights, the errors of the later ones, which mostly cannot be helped, drown theirs.
fn emphasis(place: usize) -> f32 {
    (1.0 + place as f32).powi(-2)
}

fn loss(
    networks: &Networks,
    manifest: &Manifest,
    (watched, monitor): (&monitor::Manifest, &Small),
    lessons: &[Moment],
    rng: &mut Pcg64Mcg,
    device: &candle_core::Device,
) -> candle_core::Result<Tensor> {
    let scales = &manifest.scales;
    let mean_emphasis = (0..manifest.horizon).map(emphasis).sum::<f32>() / manifest.horizon as f32;
    let mut columns: [Vec<f32>; 7] = Default::default();
    let [inputs, clean, noisy, weights, done, sights, due] = &mut columns;
    for _ in 0..PART_ROWS {
        let moment = lessons[rng.random_range(0..lessons.len())];
        let frame = moment.frame();
        scales.encode(&frame.observation, inputs);
        done.push(f32::from(frame.done));

        // A point on the straight line from noise to the chunk. Early times decide most, so they come more often.
        let (start, time) = (clean.len(), rng.random::<f32>().powf(1.5));
        clean.extend(
            moment
                .actions(manifest.horizon)
                .flat_map(|action| scales.encode_action(action, &frame.observation)),
        );
        // The prefix is given clean, and takes no part in the loss.
        let has_prefix = manifest.delay > 0 && !rng.random_bool(NO_PREFIX);
        let given = if has_prefix { rng.random_range(1..=manifest.delay) } else { 0 };
        let (prefix, rest) = clean[start..].split_at(given * scales.action_width());
        noisy.extend(prefix);
        noisy.extend(
            rest.iter().map(|number| time * number + (1.0 - time) * rng.sample::<f32, _>(StandardNormal)),
        );
        noisy.extend(time_features(time));
        noisy.extend(prefix_features(given, manifest.delay));
        weights.resize(start + prefix.len(), 0.0);
        let weight = (1.0 - time).max(LEAST_TIME_LEFT).powi(-2) / mean_emphasis;
        weights.extend((0..rest.len()).map(|number| weight * emphasis(number / scales.action_width())));

        monitor::lesson(watched, moment, rng, sights, due);
    }
    let [inputs, clean, noisy, weights, done, sights, due] =
        upload(columns.map(|column| Part::Rows(PART_ROWS, column)), device)?;
    let destination = networks.destination(&noisy, &networks.condition.forward(&inputs)?)?;
    let flow = ((destination - clean)?.sqr()? * weights)?.mean_all()?;
    let logit = networks.done.forward(&inputs)?;
    let done = (softplus(&logit)? - (done * logit)?)?.mean_all()?;
    let monitor = (monitor.forward(&sights)? - due)?.abs()?.mean_all()?;
    // The three share no weight, so the factors only keep the small ones from ruling the clipped gradient.
    flow + ((done + monitor)? * 0.1)?
}
