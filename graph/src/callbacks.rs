//! The user's own parts of a skill: where its control values come from, and what comes of it.

use rayon::prelude::*;
use subgoal_engine::BoxError;

use crate::{Fact, Scene};

/// Draws control values, as a grasp generator does. A closure with the arguments of [`sample`](Self::sample) is one.
///
/// It is called from several threads at once. Its scenes hold the derived facts too.
pub trait Sampler: Send + Sync {
    /// Up to `count` rows for `subgoal`, which is a skill with its arguments. A row has a value for each control, and
    /// one that fails the precondition is dropped. `None` leaves this subgoal to the built-in sampler.
    ///
    /// Draw any randomness from `seed`, so that the search repeats exactly.
    fn sample(
        &self,
        scene: &Scene,
        subgoal: &Fact,
        count: usize,
        seed: u64,
    ) -> Result<Option<Vec<Vec<f64>>>, BoxError>;
}

impl<F> Sampler for F
where
    F: Fn(&Scene, &Fact, usize, u64) -> Result<Option<Vec<Vec<f64>>>, BoxError> + Send + Sync,
{
    fn sample(
        &self,
        scene: &Scene,
        subgoal: &Fact,
        count: usize,
        seed: u64,
    ) -> Result<Option<Vec<Vec<f64>>>, BoxError> {
        self(scene, subgoal, count, seed)
    }
}

/// A subgoal for a [`Simulator`] to try.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// The scene before it, with the derived facts too.
    pub scene: Scene,
    /// The skill and its arguments.
    pub subgoal: Fact,
    /// Its control values.
    pub control: Vec<f64>,
    /// Draw any randomness from this. The subgoals of one scene get the same seeds, so they meet the same luck.
    pub seed: u64,
}

/// Says what comes of a subgoal, in place of the skills' effects. A closure with the arguments of
/// [`simulate`](Self::simulate) is one.
pub trait Simulator: Send + Sync {
    /// The next scene, or `None` for a failure. It has the same objects, and any facts and numbers may differ.
    fn simulate(&self, simulation: &Simulation) -> Result<Option<Scene>, BoxError>;

    /// The results of a batch, in order. By default they are simulated side by side, on the current rayon pool.
    fn simulate_all(&self, batch: &[Simulation]) -> Result<Vec<Option<Scene>>, BoxError> {
        batch.par_iter().map(|simulation| self.simulate(simulation)).collect()
    }

    /// Whether the seed matters. If not, each subgoal is simulated once, and an answer can be proved.
    fn is_noisy(&self) -> bool {
        true
    }
}

impl<F: Fn(&Simulation) -> Result<Option<Scene>, BoxError> + Send + Sync> Simulator for F {
    fn simulate(&self, simulation: &Simulation) -> Result<Option<Scene>, BoxError> {
        self(simulation)
    }
}
