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

/// Variables that are updated as one flat vector, with its moments.
struct Slot {
    variables: Vec<Var>,
    mean: Tensor,
    square: Tensor,
}

impl Slot {
    /// Each variable's part of `flat`, in its own shape.
    fn split(&self, flat: &Tensor) -> candle_core::Result<Vec<Tensor>> {
        let mut end = 0;
        let part = |variable: &Var| {
            end += variable.elem_count();
            flat.narrow(0, end - variable.elem_count(), variable.elem_count())?.reshape(variable.shape())
        };
        self.variables.iter().map(part).collect()
    }
}

fn joined(parts: impl IntoIterator<Item = Tensor>) -> candle_core::Result<Tensor> {
    Tensor::cat(&parts.into_iter().map(|it| it.detach().flatten_all()).collect::<Result<Vec<_>, _>>()?, 0)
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
        // On a GPU the launches set the time. The processor's threads take a variable each.
        let together = if weights.device().is_cpu() { 1 } else { weights.variables().len().max(1) };
        Self::in_slots(weights.variables().chunks(together), steps, peak_rate)
    }

    fn in_slots<'a>(
        slots: impl Iterator<Item = &'a [Var]>,
        steps: usize,
        peak_rate: f64,
    ) -> Result<Self, Error> {
        let slot = |variables: &[Var]| {
            let zeros = joined(variables.iter().map(Var::as_detached_tensor))?.zeros_like()?;
            Ok(Slot { variables: variables.to_vec(), mean: zeros.clone(), square: zeros })
        };
        Ok(Self {
            slots: slots.map(slot).collect::<Result<_, Error>>()?,
            step: 0,
            steps,
            peak_rate,
            checkpoint: None,
            restored: 0,
        })
    }

    /// Each variable, followed by its moments.
    fn tensors(&self) -> Result<Vec<Tensor>, Error> {
        let mut tensors = Vec::new();
        for slot in &self.slots {
            let moments = slot.split(&slot.mean)?.into_iter().zip(slot.split(&slot.square)?);
            tensors.extend(
                slot.variables
                    .iter()
                    .zip(moments)
                    .flat_map(|(own, (mean, square))| [own.as_detached_tensor(), mean, square]),
            );
        }
        Ok(tensors)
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
        if let Some((step, tensors)) = checkpoint.read(&self.tensors()?, weights.device())? {
            let mut rest = tensors.chunks(3);
            for slot in &mut self.slots {
                let stored = Vec::from_iter(rest.by_ref().take(slot.variables.len()));
                slot.variables
                    .iter()
                    .zip(&stored)
                    .try_for_each(|(variable, stored)| variable.set(&stored[0]))?;
                let moment = |place: usize| joined(stored.iter().map(|it| it[place].clone()));
                (slot.mean, slot.square) = (moment(1)?, moment(2)?);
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
            .try_for_each(|it| it.write(self.step, self.tensors()?.iter()))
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
            let of = |variable: &Var| {
                let mut gradients = results.iter().filter_map(|(_, gradients)| gradients.get(variable));
                let first =
                    gradients.next().map_or_else(|| variable.zeros_like(), |first| Ok(first.detach()))?;
                gradients.try_fold(first, |sum, next| sum + next.detach())
            };
            let gradient = joined(slot.variables.iter().map(of).collect::<Result<Vec<_>, _>>()?)?;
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
            let decayed =
                (joined(slot.variables.iter().map(Var::as_detached_tensor))? * (1.0 - rate * WEIGHT_DECAY))?;
            let updated = slot.split(&(decayed - (change * (rate / mean_debias))?)?)?;
            slot.variables.iter().zip(&updated).try_for_each(|(variable, updated)| variable.set(updated))
        })?;
        Ok(losses.iter().sum())
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn one_flat_vector_trains_as_a_slot_for_each_variable_does() {
        let [apart, together] = [1, 4].map(|length| {
            let mut weights = Weights::fresh(0, &Device::Cpu);
            let layers = [("a", 2, 3), ("b", 3, 1)].map(|it| weights.dense(it.0, it.1, it.2, 1.0).unwrap());
            let input = Tensor::new(&[[1.0_f32, -2.0], [0.5, 3.0]], &Device::Cpu).unwrap();
            let mut trainer = Trainer::in_slots(weights.variables().chunks(length), 20, 0.1).unwrap();
            for _ in 0..20 {
                trainer
                    .step(2, |part| {
                        (layers[1].linear(&layers[0].relu(&input)?)? - part as f64)?.sqr()?.mean_all()
                    })
                    .unwrap();
            }
            download(&trainer.tensors().unwrap()).unwrap()
        });
        assert!(
            apart.len() == 3 * 13
                && apart.iter().zip(together).all(|(one, other)| (one - other).abs() < 1e-4)
        );
    }
}
