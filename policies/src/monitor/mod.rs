//! SV-VLA's gate: a small network says what action is due, and the chunk is held against that.

mod train;

use std::path::Path;
use std::sync::Arc;

use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use subgoal_engine::BoxError;
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Weights};

pub use train::{MonitorReport, MonitorTraining, train_monitor};
pub(crate) use train::{first_threshold, lesson};

use crate::flow::MOST_HORIZON;
use crate::scales::Scales;
use crate::small::Small;
use crate::{Check, Error, Monitor, Observation};

const FORMAT: Format = Format::new("monitor", 1);

const HIDDEN: usize = 64;

/// A chunk that is only this many steps early or late is still on course.
const SLACK: usize = 3;

/// An input that the monitor goes without. Training hides each now and then, so one network serves for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blind {
    /// The plan's context: what the chunk was drawn for, how it starts, and how far it has run.
    Context,
    /// The observation now.
    Observation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The longest chunk that it learned from.
    pub horizon: usize,
    #[serde(flatten)]
    pub scales: Scales,
}

impl Manifest {
    fn check(&self) -> Result<(), String> {
        match (1..=MOST_HORIZON).contains(&self.horizon) && self.scales.action_width() > 0 {
            true => Ok(()),
            false => Err(format!("a monitor watches from 1 to {MOST_HORIZON} actions, not {}", self.horizon)),
        }
    }

    /// From an observation and a chunk's context to the action that should be due.
    pub fn network(&self, weights: &mut Weights) -> Result<Small, subgoal_learn::Error> {
        let action = self.scales.action_width();
        Small::new(
            weights,
            "monitor",
            [self.scales.input_width() + self.scales.state_width() + action + 1, HIDDEN, action],
            0.5,
        )
    }
}

/// The manifest's file.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    manifest: Manifest,
    threshold: Option<f32>,
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    network: Small,
    weights: Weights,
    checksum: u32,
}

/// A monitor that was trained on demonstrations. It reads nothing of a policy but its chunks, so it serves any policy. Clones
/// share one copy.
#[derive(Clone, Debug)]
pub struct LearnedMonitor {
    parts: Arc<Parts>,
    threshold: Option<f32>,
    blind: Option<Blind>,
}

impl LearnedMonitor {
    fn new(manifest: Manifest, weights: Weights) -> Result<Self, Error> {
        Self::with_checksum(weights.checksum(&manifest)?, manifest, weights)
    }

    /// A policy's monitor shares its weights, and so their checksum.
    pub(crate) fn with_checksum(
        checksum: u32,
        manifest: Manifest,
        mut weights: Weights,
    ) -> Result<Self, Error> {
        let network = manifest.network(&mut weights)?;
        let parts = Parts { manifest, network, weights, checksum };
        Ok(Self { parts: Arc::new(parts), threshold: None, blind: None })
    }

    /// Reads the monitor in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        let files = Files::read(folder)?;
        let (Stored { manifest, threshold }, weights) = files.open(FORMAT, &device.open()?)?;
        manifest.check().map_err(|cause| files.unusable(cause))?;
        Ok(Self { threshold, ..Self::new(manifest, weights)? })
    }

    /// Writes the monitor into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let stored = Stored { manifest: self.parts.manifest.clone(), threshold: self.threshold };
        Ok(store::save(folder, FORMAT, &stored, &self.parts.weights)?)
    }

    /// A number that tells this monitor from others.
    pub fn fingerprint(&self) -> u64 {
        self.parts.checksum.into()
    }

    /// The gate's threshold before any calibration, if [`train_monitor`] found one.
    pub fn threshold(&self) -> Option<f32> {
        self.threshold
    }

    /// The same monitor without one of its inputs.
    #[cfg(feature = "ablations")]
    pub fn blind(self, blind: Blind) -> Self {
        Self { blind: Some(blind), ..self }
    }

    /// The mean absolute difference from the reference action, in the network's own units.
    fn measure(&self, Check { now, then, chunk, step }: Check) -> Result<f32, Error> {
        let Parts { manifest, network, weights, .. } = &*self.parts;
        let scales = &manifest.scales;
        let first_action =
            chunk.actions.first().ok_or_else(|| Error::Mismatch("the chunk is empty".into()))?;
        scales.check(now)?;
        scales.check(then)?;
        scales.check_action(first_action)?;
        let (sight, mut row) = (Sight { now, then, first_action, step, blind: self.blind }, Vec::new());
        sight.encode(manifest, &mut row);
        let reference: Vec<f32> =
            network.forward(&Tensor::from_vec(row, (1, ()), weights.device())?)?.flatten_all()?.to_vec1()?;
        let near = chunk.actions.iter().take(step + SLACK + 1).skip(step.saturating_sub(SLACK));
        let gaps = near.map(|action| {
            let due = scales.encode_action(action, sight.frame());
            due.zip(&reference).map(|(due, wanted)| (due - wanted).abs()).sum::<f32>()
        });
        Ok(gaps.fold(f32::INFINITY, f32::min) / reference.len() as f32)
    }
}

impl Monitor for LearnedMonitor {
    fn gap(&mut self, check: Check) -> Result<f32, BoxError> {
        Ok(self.measure(check)?)
    }
}

/// A chunk in mid-run, as far as the monitor sees it.
struct Sight<'a> {
    now: &'a Observation,
    then: &'a Observation,
    first_action: &'a [f32],
    step: usize,
    blind: Option<Blind>,
}

impl<'a> Sight<'a> {
    fn encode(&self, manifest: &Manifest, row: &mut Vec<f32>) {
        let start = row.len();
        manifest.scales.encode(self.now, row);
        let middle = row.len();
        // An earlier image would double its weights, and say little that the first action does not.
        manifest.scales.encode_state(self.then, row);
        row.extend(manifest.scales.encode_action(self.first_action, self.then));
        row.push(4.0 * self.step.min(manifest.horizon) as f32 / manifest.horizon as f32);
        match self.blind {
            Some(Blind::Observation) => row[start..middle].fill(0.0),
            Some(Blind::Context) => row[middle..].fill(0.0),
            None => {}
        }
    }

    /// The observation whose origin the reference action is measured from.
    fn frame(&self) -> &'a Observation {
        if self.blind == Some(Blind::Observation) { self.then } else { self.now }
    }
}
