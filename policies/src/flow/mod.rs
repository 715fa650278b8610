//! A conditional flow-matching policy: it integrates noise into a chunk of actions.

mod monitor;
mod networks;
mod scales;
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

#[cfg(feature = "ablations")]
pub use monitor::Blind;
pub use monitor::FlowMonitor;
pub use train::{PolicyReport, PolicyTraining, train_policy};

use crate::{Chunk, Draws, Error, Observation, Policy};
use networks::{Networks, time_features};
use scales::Scales;

const FORMAT: Format = Format::new("policy", 1);

/// Euler steps from noise to a chunk.
const FLOW_STEPS: usize = 6;

/// The longest chunk.
const MOST_HORIZON: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    horizon: usize,
    #[serde(flatten)]
    scales: Scales,
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    networks: Networks,
    weights: Weights,
    checksum: u32,
}

/// A trained flow-matching policy, with its done signal and its monitor. Clones share one copy.
#[derive(Clone, Debug)]
pub struct FlowPolicy(Arc<Parts>);

impl FlowPolicy {
    fn new(manifest: Manifest, mut weights: Weights) -> Result<Self, Error> {
        let networks = Networks::new(&mut weights, &manifest.scales, manifest.horizon)?;
        Ok(Self(Arc::new(Parts { checksum: weights.checksum(&manifest)?, manifest, networks, weights })))
    }

    /// Reads the policy in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        Self::from_files(&Files::read(folder)?, device)
    }

    /// Opens a policy whose files are already in memory.
    pub fn from_files(files: &Files, device: Device) -> Result<Self, Error> {
        let (manifest, weights): (Manifest, _) = files.open(FORMAT, &device.open()?)?;
        if !(1..=MOST_HORIZON).contains(&manifest.horizon) || manifest.scales.action_width() == 0 {
            return Err(files
                .unusable(format!("a chunk is empty, or past the limit of {MOST_HORIZON} actions"))
                .into());
        }
        Self::new(manifest, weights)
    }

    /// Writes the policy into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        Ok(store::save(folder, FORMAT, &self.0.manifest, &self.0.weights)?)
    }

    /// A number that tells this policy from others.
    pub fn fingerprint(&self) -> u64 {
        self.0.checksum.into()
    }

    /// The monitor that was trained with this policy.
    pub fn monitor(&self) -> FlowMonitor {
        FlowMonitor::new(self.clone())
    }

    fn row(&self, numbers: Vec<f32>) -> candle_core::Result<Tensor> {
        Tensor::from_vec(numbers, (1, ()), self.0.weights.device())
    }

    fn encode(&self, observation: &Observation) -> Result<Vec<f32>, Error> {
        let (scales, mut row) = (&self.0.manifest.scales, Vec::new());
        scales.check(observation)?;
        scales.encode(observation, &mut row);
        Ok(row)
    }

    /// `[count, horizon * action]` chunks as the network gives them, all in one batch.
    fn integrate(&self, observation: &Observation, count: usize, seed: u64) -> Result<Vec<Vec<f32>>, Error> {
        let Parts { manifest, networks, weights, .. } = &*self.0;
        let width = manifest.horizon * manifest.scales.action_width();
        let noise = StandardNormal.sample_iter(Pcg64Mcg::seed_from_u64(seed)).take(count * width);
        let times =
            (0..FLOW_STEPS).flat_map(|step| time_features(step as f32 / FLOW_STEPS as f32).repeat(count));
        let parts = [
            Part::Rows(1, self.encode(observation)?),
            Part::Rows(count, noise.collect()),
            Part::Rows(FLOW_STEPS * count, times.collect()),
        ];
        let [input, mut chunks, times] = upload(parts, weights.device())?;
        let condition = networks.condition.forward(&input)?.repeat((count, 1))?;
        for step in 0..FLOW_STEPS {
            let noisy = Tensor::cat(&[&chunks, &times.narrow(0, step * count, count)?], 1)?;
            let velocity = (networks.destination(&noisy, &condition)? - &chunks)?;
            chunks = (chunks + (velocity / (FLOW_STEPS - step) as f64)?)?;
        }
        Ok(chunks.to_vec2()?)
    }
}

impl Policy for FlowPolicy {
    /// The disagreement is the mean distance of the chunks from their mean, in the network's own units.
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError> {
        let scales = &self.0.manifest.scales;
        let encoded = self.integrate(observation, count.max(1), seed)?;
        let distance = |index: usize| {
            let mean = encoded.iter().map(|chunk| chunk[index]).sum::<f32>() / encoded.len() as f32;
            encoded.iter().map(|chunk| (chunk[index] - mean).abs()).sum::<f32>() / encoded.len() as f32
        };
        let disagreement = (0..encoded[0].len()).map(distance).sum::<f32>() / encoded[0].len() as f32;
        let decode = |chunk: &Vec<f32>| {
            Chunk::new(
                chunk
                    .chunks_exact(scales.action_width())
                    .map(|action| scales.decode_action(action, observation))
                    .collect(),
            )
        };
        Ok(Draws::new(encoded.iter().take(count).map(decode).collect(), disagreement))
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        let logit =
            self.0.networks.done.forward(&self.row(self.encode(observation)?)?)?.to_vec2::<f32>()?[0][0];
        Ok(1.0 / (1.0 + (-logit).exp()))
    }
}
