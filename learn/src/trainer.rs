use candle_core::{Tensor, Var};
use rayon::prelude::*;

use crate::{Error, Weights, download};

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
        })
    }

    /// One step down the mean of `loss(0)` to `loss(parts - 1)`, which it returns. The parts run in
    /// parallel and are summed in order, so the result does not depend on the number of threads.
    pub fn step(
        &mut self,
        parts: usize,
        loss: impl Fn(usize) -> candle_core::Result<Tensor> + Sync,
    ) -> Result<f32, Error> {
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
