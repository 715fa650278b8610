use candle_core::{Tensor, Var};
use rayon::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::{Checkpoints, Error, Weights, download};

const MOMENTUM: f64 = 0.9;
const VARIANCE_MOMENTUM: f64 = 0.99;
const WEIGHT_DECAY: f64 = 0.02;

/// The share of the steps over which the rate rises from 0.
const WARM_UP: f64 = 0.03;

/// The longest gradient that is followed as it is.
const CLIP: f64 = 2.0;

/// How far a long job has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, in a word or two.
    pub stage: &'static str,
    /// The units done in this stage.
    pub done: usize,
    /// The units in this stage.
    pub total: usize,
}

impl Progress {
    /// The stage that is reported once when a training takes up a checkpoint, with the steps that it spares.
    pub const RESUMED: &str = "resumed";

    /// `done` of `total` in `stage`.
    pub fn new(stage: &'static str, done: usize, total: usize) -> Self {
        Self { stage, done, total }
    }
}

struct Slot {
    variable: Var,
    mean: Tensor,
    square: Tensor,
}

/// AdamW with a warm-up, a cosine decay and clipped gradients.
pub struct Trainer {
    slots: Vec<Slot>,
    step: usize,
    steps: usize,
    peak_rate: f64,
    checkpoint: Option<Checkpoint>,
    /// The steps that a checkpoint already holds.
    restored: usize,
}

impl Trainer {
    /// A trainer for all the layers taken from `weights` so far, scheduled for `steps` steps.
    pub fn new(weights: &Weights, steps: usize, peak_rate: f64) -> Result<Self, Error> {
        let slot = |variable: &Var| {
            Ok(Slot {
                variable: variable.clone(),
                mean: variable.zeros_like()?,
                square: variable.zeros_like()?,
            })
        };
        Ok(Self {
            slots: weights.variables().iter().map(slot).collect::<Result<_, Error>>()?,
            step: 0,
            steps,
            peak_rate,
            checkpoint: None,
            restored: 0,
        })
    }

    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.slots.iter().flat_map(|slot| [slot.variable.as_tensor(), &slot.mean, &slot.square])
    }

    /// Keeps the checkpoints of `stage` in `checkpoints`, and takes up one that is there. The steps that it holds
    /// then do nothing, so a caller that makes the same calls as before ends with the same weights.
    pub fn resume(
        &mut self,
        weights: &Weights,
        checkpoints: Option<&Checkpoints>,
        stage: &str,
        progress: &dyn Fn(Progress),
    ) -> Result<(), Error> {
        let Some(checkpoints) = checkpoints else { return Ok(()) };
        let checkpoint = checkpoints.file(stage, weights.checksum(&self.steps)?);
        if let Some((step, tensors)) =
            checkpoint.read(&self.tensors().collect::<Vec<_>>(), weights.device())?
        {
            for (slot, stored) in self.slots.iter_mut().zip(tensors.chunks(3)) {
                slot.variable.set(&stored[0])?;
                (slot.mean, slot.square) = (stored[1].clone(), stored[2].clone());
            }
            self.restored = step;
            progress(Progress::new(Progress::RESUMED, step, self.steps));
        }
        self.checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Whether the next step is one that a checkpoint already holds.
    pub fn is_catching_up(&self) -> bool {
        self.step < self.restored
    }

    /// Writes a checkpoint, if [`resume`](Self::resume) gave it a place for one.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.checkpoint
            .iter()
            .filter(|_| self.step > self.restored)
            .try_for_each(|it| it.write(self.step, self.tensors()))
    }

    /// One step down the mean of `loss(0)` to `loss(parts - 1)`, which it returns. The parts run in
    /// parallel and are summed in order, so the result does not depend on the number of threads.
    pub fn step(
        &mut self,
        parts: usize,
        loss: impl Fn(usize) -> candle_core::Result<Tensor> + Sync,
    ) -> Result<f32, Error> {
        if self.is_catching_up() {
            self.step += 1;
            return Ok(0.0);
        }
        let backward = |part| {
            let loss = (loss(part)? / parts as f64)?;
            Ok((loss.detach(), loss.backward()?))
        };
        let results: Vec<_> = (0..parts).into_par_iter().map(backward).collect::<Result<_, Error>>()?;
        let sum = |slot: &Slot| {
            let mut gradients = results.iter().filter_map(|(_, gradients)| gradients.get(&slot.variable));
            let first =
                gradients.next().map_or_else(|| slot.variable.zeros_like(), |first| Ok(first.detach()))?;
            let gradient = gradients.try_fold(first, |sum, next| sum + next.detach())?;
            Ok((gradient.sqr()?.sum_all()?, gradient))
        };
        let gradients: Vec<_> = self.slots.par_iter().map(sum).collect::<Result<_, Error>>()?;
        let scalars = results.iter().map(|it| it.0.clone()).chain(gradients.iter().map(|it| it.0.clone()));
        let scalars = download(&scalars.collect::<Vec<_>>())?;
        let (losses, squares) = scalars.split_at(parts);
        let length = squares.iter().copied().map(f64::from).sum::<f64>().sqrt();
        self.step += 1;
        if !length.is_finite() {
            return Err(Error::Diverged(self.step));
        }

        let share = (self.step as f64 / self.steps.max(1) as f64).min(1.0);
        let rate = self.peak_rate
            * (share / WARM_UP).min(1.0)
            * (0.51 + 0.49 * (std::f64::consts::PI * share).cos());
        let [mean_debias, square_debias] =
            [MOMENTUM, VARIANCE_MOMENTUM].map(|keep| 1.0 - keep.powf(self.step as f64));
        let scale = (CLIP / length).min(1.0);
        self.slots.par_iter_mut().zip(gradients).try_for_each(|(slot, (_, gradient))| {
            slot.mean = ((&slot.mean * MOMENTUM)? + (&gradient * (scale * (1.0 - MOMENTUM)))?)?;
            slot.square = ((&slot.square * VARIANCE_MOMENTUM)?
                + (gradient.sqr()? * (scale * scale * (1.0 - VARIANCE_MOMENTUM)))?)?;
            // The tiny terms keep the moments of a dead unit from decaying into slow subnormal numbers.
            (slot.mean, slot.square) = ((&slot.mean + 1e-20)?, (&slot.square + 1e-20)?);
            let change = (&slot.mean / slot.square.sqrt()?.affine(square_debias.sqrt().recip(), 1e-8)?)?;
            let decayed = (slot.variable.detach() * (1.0 - rate * WEIGHT_DECAY))?;
            slot.variable.set(&(decayed - (change * (rate / mean_debias))?)?)
        })?;
        Ok(losses.iter().sum())
    }
}
