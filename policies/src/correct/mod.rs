//! A2C2: a small head that corrects each action of a chunk from the latest observation.

mod train;

use std::f32::consts::PI;
use std::path::Path;
use std::sync::Arc;

use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use subgoal_engine::BoxError;
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Weights};

pub use train::{CorrectorReport, CorrectorTraining, train_corrector};

use crate::scales::Scales;
use crate::small::Small;
use crate::{Check, Corrector, Error, Observation};

const FORMAT: Format = Format::new("corrector", 2);

const HIDDEN: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    /// The longest chunk that it learned from.
    horizon: usize,
    /// The checksum of the policy that drew them.
    policy: Option<u64>,
    #[serde(flatten)]
    scales: Scales,
}

/// An action that is due, as the head sees it. The observation that the chunk was drawn for stands in for features of
/// the policy, so that any policy will do.
struct Due<'a> {
    now: &'a Observation,
    then: &'a Observation,
    action: &'a [f32],
    step: usize,
}

impl Manifest {
    fn network(&self, weights: &mut Weights) -> Result<Small, subgoal_learn::Error> {
        let action = self.scales.action_width();
        Small::new(weights, "head", [2 * self.scales.input_width() + 2 + action, HIDDEN, action], 0.2)
    }

    /// Appends the head's input, which ends with the action.
    fn encode(&self, due: &Due, row: &mut Vec<f32>) {
        self.scales.encode(due.now, row);
        self.scales.encode(due.then, row);
        let (sine, cosine) = (PI * (due.step as f32 / self.horizon as f32).min(1.0)).sin_cos();
        row.extend([sine, cosine]);
        row.extend(self.scales.encode_action(due.action, due.now));
    }
}

/// The corrected actions: each row's own, and the head's residual.
fn corrected(network: &Small, inputs: &Tensor) -> candle_core::Result<Tensor> {
    let residuals = network.forward(inputs)?;
    let width = residuals.dim(1)?;
    inputs.narrow(1, inputs.dim(1)? - width, width)? + residuals
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    network: Small,
    weights: Weights,
    checksum: u32,
}

/// A trained A2C2 head, for the policy whose chunks it learned from. Clones share one copy.
#[derive(Clone, Debug)]
pub struct CorrectionHead(Arc<Parts>);

impl CorrectionHead {
    fn new(manifest: Manifest, mut weights: Weights) -> Result<Self, Error> {
        let network = manifest.network(&mut weights)?;
        Ok(Self(Arc::new(Parts { checksum: weights.checksum(&manifest)?, manifest, network, weights })))
    }

    /// Reads the head in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        Self::from_files(&Files::read(folder)?, device)
    }

    /// Opens a head whose files are already in memory.
    pub fn from_files(files: &Files, device: Device) -> Result<Self, Error> {
        let (manifest, weights): (Manifest, _) = files.open(FORMAT, &device.open()?)?;
        if manifest.horizon == 0 || manifest.scales.action_width() == 0 {
            return Err(files.unusable("its chunks or its actions are empty").into());
        }
        Self::new(manifest, weights)
    }

    /// Writes the head into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        Ok(store::save(folder, FORMAT, &self.0.manifest, &self.0.weights)?)
    }

    /// A number that tells this head from others.
    pub fn fingerprint(&self) -> u64 {
        self.0.checksum.into()
    }

    fn action(&self, due: &Due) -> Result<Vec<f32>, Error> {
        let Parts { manifest, network, weights, .. } = &*self.0;
        manifest.scales.check(due.now)?;
        manifest.scales.check(due.then)?;
        manifest.scales.check_action(due.action)?;
        let mut row = Vec::new();
        manifest.encode(due, &mut row);
        let input = Tensor::from_vec(row, (1, ()), weights.device())?;
        Ok(manifest.scales.decode_action(&corrected(network, &input)?.flatten_all()?.to_vec1()?, due.now))
    }
}

impl Corrector for CorrectionHead {
    fn correct(&mut self, Check { now, then, chunk, step }: Check) -> Result<Vec<f32>, BoxError> {
        let action = chunk.actions.get(step).ok_or("the chunk has run out")?;
        Ok(self.action(&Due { now, then, action, step })?)
    }

    fn policy_checksum(&self) -> Option<u64> {
        self.0.manifest.policy
    }
}
