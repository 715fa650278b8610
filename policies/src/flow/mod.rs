//! A conditional flow-matching policy: it integrates noise into a chunk of actions.

mod field;
mod networks;
mod score;
mod train;

use std::path::Path;
use std::sync::Arc;

use candle_core::Tensor;
use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};
use subgoal_engine::BoxError;
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Part, Weights, upload};

pub use score::PolicyReport;
pub use train::{PolicyTraining, train_policy};

use crate::paint::disagreement;
use crate::scales::Scales;
use crate::{
    Calibrated, Chunk, Draws, Error, Flow, LearnedMonitor, Monitor, Observation, Policy, Trust, monitor,
};
use networks::{Networks, prefix_features, time_features};

const FORMAT: Format = Format::new("policy", 2);

/// Euler steps from noise to a chunk.
const FLOW_STEPS: usize = 6;

/// The longest chunk.
pub(crate) const MOST_HORIZON: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    horizon: usize,
    /// The longest prefix that it was trained to go on from.
    #[serde(default)]
    delay: usize,
    #[serde(flatten)]
    scales: Scales,
}

impl Manifest {
    fn of_monitor(&self) -> monitor::Manifest {
        monitor::Manifest { horizon: self.horizon, scales: self.scales.clone() }
    }

    fn check(&self) -> Result<(), String> {
        let Self { horizon, delay, scales } = self;
        if !(1..=MOST_HORIZON).contains(horizon) || scales.action_width() == 0 {
            Err(format!("a chunk has from 1 to {MOST_HORIZON} actions, not {horizon}, and none is empty"))
        } else if *delay > horizon / 2 {
            Err(format!("a delay of {delay} is more than half a chunk of {horizon}"))
        } else {
            Ok(())
        }
    }
}

/// How a policy is to be run. That is no part of the network, so it stays out of its fingerprint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<Trust>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_threshold: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calibrated: Option<Calibrated>,
}

/// The manifest's file.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    manifest: Manifest,
    #[serde(flatten)]
    usage: Usage,
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    networks: Networks,
    monitor: LearnedMonitor,
    weights: Weights,
    checksum: u32,
}

/// A trained flow-matching policy, with its done signal and its monitor. Clones share one copy.
#[derive(Clone, Debug)]
pub struct FlowPolicy {
    parts: Arc<Parts>,
    usage: Usage,
}

impl FlowPolicy {
    fn new(manifest: Manifest, mut weights: Weights) -> Result<Self, Error> {
        let networks = Networks::new(&mut weights, &manifest)?;
        let checksum = weights.checksum(&manifest)?;
        let monitor = LearnedMonitor::with_checksum(checksum, manifest.of_monitor(), weights.clone())?;
        let parts = Parts { manifest, networks, monitor, weights, checksum };
        Ok(Self { parts: Arc::new(parts), usage: Usage::default() })
    }

    /// Reads the policy in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        Self::from_files(&Files::read(folder)?, device)
    }

    /// Opens a policy whose files are already in memory.
    pub fn from_files(files: &Files, device: Device) -> Result<Self, Error> {
        let (Stored { manifest, usage }, weights) = files.open(FORMAT, &device.open()?)?;
        manifest.check().map_err(|cause| files.unusable(cause))?;
        Ok(Self { usage, ..Self::new(manifest, weights)? })
    }

    /// Writes the policy into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let stored = Stored { manifest: self.parts.manifest.clone(), usage: self.usage.clone() };
        Ok(store::save(folder, FORMAT, &stored, &self.parts.weights)?)
    }

    /// The same policy with thresholds, which are saved with it.
    pub fn with_thresholds(mut self, calibrated: Calibrated) -> Self {
        self.usage.calibrated = Some(calibrated);
        self
    }

    /// A number that tells this policy from others.
    pub fn fingerprint(&self) -> u64 {
        self.parts.checksum.into()
    }

    /// The longest delay that it was [trained](PolicyTraining::delay) to bridge.
    pub fn delay(&self) -> usize {
        self.parts.manifest.delay
    }

    /// The monitor that was trained with this policy.
    pub fn monitor(&self) -> LearnedMonitor {
        self.parts.monitor.clone()
    }

    fn row(&self, numbers: Vec<f32>) -> candle_core::Result<Tensor> {
        Tensor::from_vec(numbers, (1, ()), self.parts.weights.device())
    }

    fn encode(&self, observation: &Observation) -> Result<Vec<f32>, Error> {
        let (scales, mut row) = (&self.parts.manifest.scales, Vec::new());
        scales.check(observation)?;
        scales.encode(observation, &mut row);
        Ok(row)
    }

    /// `[count, horizon * action]` chunks as the network gives them, all in one batch.
    fn integrate(
        &self,
        observation: &Observation,
        prefix: &[Vec<f32>],
        count: usize,
        seed: u64,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let Parts { manifest, networks, weights, .. } = &*self.parts;
        if prefix.len() > manifest.delay {
            return Err(Error::Mismatch(format!(
                "it was trained for a delay of up to {}, not {}; train it with `--delay`, or switch naively",
                manifest.delay,
                prefix.len()
            )));
        }
        prefix.iter().try_for_each(|action| manifest.scales.check_action(action))?;
        let width = manifest.horizon * manifest.scales.action_width();
        let given: Vec<f32> =
            prefix.iter().flat_map(|action| manifest.scales.encode_action(action, observation)).collect();
        let mut noise: Vec<f32> =
            StandardNormal.sample_iter(Pcg64Mcg::seed_from_u64(seed)).take(count * width).collect();
        noise.chunks_exact_mut(width).for_each(|chunk| chunk[..given.len()].copy_from_slice(&given));
        let time = |step: usize| {
            time_features(step as f32 / FLOW_STEPS as f32)
                .into_iter()
                .chain(prefix_features(prefix.len(), manifest.delay))
        };
        let times = (0..FLOW_STEPS * count).flat_map(|row| time(row / count));
        let parts = [
            Part::Rows(1, self.encode(observation)?),
            Part::Rows(count, noise),
            Part::Rows(1, (0..width).map(|at| f32::from(at >= given.len())).collect()),
            Part::Rows(FLOW_STEPS * count, times.collect()),
        ];
        let [input, mut chunks, free, times] = upload(parts, weights.device())?;
        let condition = networks.condition.forward(&input)?.repeat((count, 1))?;
        for step in 0..FLOW_STEPS {
            let noisy = Tensor::cat(&[&chunks, &times.narrow(0, step * count, count)?], 1)?;
            let velocity = (networks.destination(&noisy, &condition)? - &chunks)?.broadcast_mul(&free)?;
            chunks = (chunks + (velocity / (FLOW_STEPS - step) as f64)?)?;
        }
        Ok(chunks.to_vec2()?)
    }
}

impl Policy for FlowPolicy {
    /// The disagreement is the mean distance of the chunks from their mean, in the network's own units.
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError> {
        self.draw_after(observation, &[], count, seed)
    }

    fn draw_after(
        &mut self,
        observation: &Observation,
        prefix: &[Vec<f32>],
        count: usize,
        seed: u64,
    ) -> Result<Draws, BoxError> {
        let scales = &self.parts.manifest.scales;
        let encoded = self.integrate(observation, prefix, count.max(1), seed)?;
        let decode = |chunk: &Vec<f32>| {
            Chunk::new(
                chunk
                    .chunks_exact(scales.action_width())
                    .map(|action| scales.decode_action(action, observation))
                    .collect(),
            )
        };
        Ok(Draws::new(encoded.iter().take(count).map(decode).collect(), disagreement(&encoded)))
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        let logit =
            self.parts.networks.done.forward(&self.row(self.encode(observation)?)?)?.to_vec2::<f32>()?[0][0];
        Ok(1.0 / (1.0 + (-logit).exp()))
    }

    fn longest_prefix(&self) -> Option<usize> {
        Some(self.delay())
    }

    fn flow(&self) -> Option<Box<dyn Flow + Send>> {
        Some(Box::new(field::Field::new(self.clone())))
    }

    fn own_monitor(&self) -> Option<Box<dyn Monitor + Send>> {
        Some(Box::new(self.monitor()))
    }

    fn trust(&self) -> Option<&Trust> {
        self.usage.trust.as_ref()
    }

    fn first_threshold(&self) -> Option<f32> {
        self.usage.first_threshold
    }

    fn stored_thresholds(&self) -> Option<&Calibrated> {
        self.usage.calibrated.as_ref()
    }

    fn checksum(&self) -> Option<u64> {
        Some(self.fingerprint())
    }
}
