//! The training loop of the networks that learn from demonstrations.

use candle_core::Tensor;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_learn::{Checkpoints, Progress, Trainer, Weights};

use crate::Error;

/// The parts of a batch, which run in parallel.
const PARTS: usize = 2;
const PEAK_RATE: f64 = 2e-3;
const STEPS_PER_CHECKPOINT: usize = 250;

/// The gradient steps for demonstrations of so many frames in all.
pub(crate) fn default_steps(frames: usize) -> usize {
    (30 * frames.isqrt()).clamp(1000, 20_000)
}

/// `loss` draws one part of a batch from the generator that it is given.
pub(crate) fn fit(
    weights: &Weights,
    steps: usize,
    checkpoints: Option<Checkpoints>,
    rng: &mut Pcg64Mcg,
    progress: &(dyn Fn(Progress) + Sync),
    loss: impl Fn(&mut Pcg64Mcg) -> candle_core::Result<Tensor> + Sync,
) -> Result<(), Error> {
    let mut trainer = Trainer::new(weights, steps, PEAK_RATE)?;
    trainer.resume(weights, checkpoints.as_ref(), "training", progress)?;
    for step in 1..=steps {
        let seeds: [u64; PARTS] = rng.random();
        trainer.step(PARTS, |part| loss(&mut Pcg64Mcg::seed_from_u64(seeds[part])))?;
        if step % STEPS_PER_CHECKPOINT == 0 {
            trainer.checkpoint()?;
        }
        progress(Progress::new("training", step, steps));
    }
    Ok(())
}
