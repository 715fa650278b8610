//! A verifier that needs no simulator, after CoVer: two encoders, and the cosine between them.

use std::path::Path;
use std::sync::Arc;

use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use subgoal_engine::BoxError;
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Part, Weights, upload};

use super::{HISTORY, Offers, Verdict, Verifier};
use crate::flow::MOST_HORIZON;
use crate::scales::Scales;
use crate::small::Small;
use crate::{Chunk, Error, Observation};

const FORMAT: Format = Format::new("verifier", 2);

const HIDDEN: usize = 160;
const EMBEDDING: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The actions of a chunk that it reads.
    pub horizon: usize,
    #[serde(flatten)]
    pub scales: Scales,
}

impl Manifest {
    pub fn check(&self) -> Result<(), String> {
        match (1..=MOST_HORIZON).contains(&self.horizon) && self.scales.action_width() > 0 {
            true => Ok(()),
            false => Err(format!("a verifier reads from 1 to {MOST_HORIZON} actions, not {}", self.horizon)),
        }
    }

    fn motion_width(&self) -> usize {
        HISTORY * (1 + self.scales.action_width()) + self.horizon * self.scales.action_width()
    }

    /// Appends the past actions, latest first and each with a flag for being there, then the chunk. Past its end a
    /// chunk's last action repeats.
    pub fn encode_motion(
        &self,
        from: &Observation,
        history: &[Vec<f32>],
        chunk: &[Vec<f32>],
        row: &mut Vec<f32>,
    ) {
        let end = row.len() + HISTORY * (1 + self.scales.action_width());
        for action in history.iter().rev().take(HISTORY) {
            row.push(1.0);
            row.extend(self.scales.encode_action(action, from));
        }
        row.resize(end, 0.0);
        for action in chunk.iter().chain(chunk.last().into_iter().cycle()).take(self.horizon) {
            row.extend(self.scales.encode_action(action, from));
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Encoders {
    situation: Small,
    motion: Small,
}

impl Encoders {
    pub fn new(weights: &mut Weights, manifest: &Manifest) -> Result<Self, subgoal_learn::Error> {
        let mut encoder = |name, inputs| Small::new(weights, name, [inputs, HIDDEN, EMBEDDING], 1.0);
        Ok(Self {
            situation: encoder("situation", manifest.scales.input_width())?,
            motion: encoder("motion", manifest.motion_width())?,
        })
    }

    /// `[situations, motions]`
    pub fn cosines(&self, situations: &Tensor, motions: &Tensor) -> candle_core::Result<Tensor> {
        unit(self.situation.forward(situations)?)?.matmul(&unit(self.motion.forward(motions)?)?.t()?)
    }

    /// `[situations, each]`, where each situation has equally many motions of its own, in a row.
    pub fn own_cosines(&self, situations: &Tensor, motions: &Tensor) -> candle_core::Result<Tensor> {
        let motions = unit(self.motion.forward(motions)?)?.reshape((situations.dim(0)?, (), EMBEDDING))?;
        motions.broadcast_mul(&unit(self.situation.forward(situations)?)?.unsqueeze(1)?)?.sum(2)
    }
}

fn unit(rows: Tensor) -> candle_core::Result<Tensor> {
    rows.broadcast_div(&(rows.sqr()?.sum_keepdim(1)? + 1e-8)?.sqrt()?)
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    encoders: Encoders,
    weights: Weights,
    checksum: u32,
}

/// A trained contrastive verifier. It takes the variant of the instruction whose chunks score best on average, and
/// then that variant's best chunk. It rejects nothing. Clones share one copy.
#[derive(Clone, Debug)]
pub struct Contrastive(Arc<Parts>);

impl Contrastive {
    pub(super) fn new(manifest: Manifest, mut weights: Weights) -> Result<Self, Error> {
        let encoders = Encoders::new(&mut weights, &manifest)?;
        Ok(Self(Arc::new(Parts { checksum: weights.checksum(&manifest)?, manifest, encoders, weights })))
    }

    /// Reads the verifier in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        Self::from_files(&Files::read(folder)?, device)
    }

    /// Opens a verifier whose files are already in memory.
    pub fn from_files(files: &Files, device: Device) -> Result<Self, Error> {
        let (manifest, weights): (Manifest, _) = files.open(FORMAT, &device.open()?)?;
        manifest.check().map_err(|cause| files.unusable(cause))?;
        Self::new(manifest, weights)
    }

    /// Writes the verifier into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        Ok(store::save(folder, FORMAT, &self.0.manifest, &self.0.weights)?)
    }

    /// A number that tells this verifier from others.
    pub fn fingerprint(&self) -> u64 {
        self.0.checksum.into()
    }

    /// For each chunk, from -1 to 1, how well it suits `observation` after the actions of `history`, oldest first.
    pub fn scores(
        &self,
        observation: &Observation,
        history: &[Vec<f32>],
        chunks: &[Chunk],
    ) -> Result<Vec<f32>, Error> {
        let Parts { manifest, encoders, weights, .. } = &*self.0;
        if chunks.is_empty() || chunks.iter().any(|chunk| chunk.actions.is_empty()) {
            return Err(Error::Mismatch("there is no action to score".into()));
        }
        manifest.scales.check(observation)?;
        let actions = history.iter().chain(chunks.iter().flat_map(|chunk| &chunk.actions));
        actions.into_iter().try_for_each(|action| manifest.scales.check_action(action))?;
        let (mut situation, mut motions) = (Vec::new(), Vec::new());
        manifest.scales.encode(observation, &mut situation);
        for chunk in chunks {
            manifest.encode_motion(observation, history, &chunk.actions, &mut motions);
        }
        let [situation, motions] =
            upload([Part::Rows(1, situation), Part::Rows(chunks.len(), motions)], weights.device())?;
        Ok(encoders.cosines(&situation, &motions)?.flatten_all()?.to_vec1()?)
    }
}

/// The place of the first greatest number.
pub(super) fn best(numbers: impl IntoIterator<Item = f32>) -> usize {
    numbers.into_iter().enumerate().min_by(|a, b| b.1.total_cmp(&a.1)).map_or(0, |best| best.0)
}

impl Verifier for Contrastive {
    fn choose(&mut self, Offers { offers, history, .. }: Offers) -> Result<Verdict, BoxError> {
        let scores = offers.iter().map(|offer| self.scores(&offer.observation, history, &offer.chunks));
        let scores: Vec<Vec<f32>> = scores.collect::<Result<_, _>>()?;
        let offer = best(scores.iter().map(|scores| scores.iter().sum::<f32>() / scores.len() as f32));
        Ok(Verdict::accept(offer, best(scores[offer].iter().copied())))
    }
}
