//! PAINT: finding the noise from which an unchanged flow draws a chunk that starts with the actions under way.

use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::BoxError;

use crate::{Chunk, Draws, Observation};

/// The velocity field of a flow-matching policy, which is all that [`paint`] needs of it.
///
/// A point is a whole chunk as `horizon * action` numbers, in units of the flow's own. It is standard normal noise at
/// the time 0, and a chunk at 1.
pub trait Flow {
    /// The actions in a chunk, and the numbers of the flow for each.
    fn shape(&self) -> [usize; 2];

    /// The Euler steps from noise to a chunk.
    fn steps(&self) -> usize;

    /// The velocity at each of `points`, at a `time` from 0 to below 1.
    fn velocities(
        &mut self,
        observation: &Observation,
        points: &[Vec<f32>],
        time: f32,
    ) -> Result<Vec<Vec<f32>>, BoxError>;

    /// Actions in the flow's units. By default those are the world's.
    fn encode(
        &mut self,
        _observation: &Observation,
        actions: &[Vec<f32>],
    ) -> Result<Vec<Vec<f32>>, BoxError> {
        Ok(actions.to_vec())
    }

    /// The inverse of [`encode`](Self::encode).
    fn decode(
        &mut self,
        _observation: &Observation,
        actions: &[Vec<f32>],
    ) -> Result<Vec<Vec<f32>>, BoxError> {
        Ok(actions.to_vec())
    }
}

/// A flow for one observation.
struct Field<'a, F: ?Sized> {
    flow: &'a mut F,
    observation: &'a Observation,
}

impl<F: Flow + ?Sized> Field<'_, F> {
    /// Takes the Euler step numbered `step`: forwards with a `sign` of 1, and backwards with -1.
    fn advance(&mut self, points: &mut [Vec<f32>], step: usize, sign: f32) -> Result<(), BoxError> {
        let steps = self.flow.steps() as f32;
        let velocities = self.flow.velocities(self.observation, points, step as f32 / steps)?;
        if !velocities.iter().map(Vec::len).eq(points.iter().map(Vec::len)) {
            return Err("its flow's velocities are not of the same shape as their points".into());
        }
        for (number, velocity) in points.iter_mut().flatten().zip(velocities.into_iter().flatten()) {
            *number += sign * velocity / steps;
        }
        Ok(())
    }
}

/// Draws `count` chunks that start with `prefix`, from a flow that was never trained to.
pub fn paint<F: Flow + ?Sized>(
    flow: &mut F,
    observation: &Observation,
    prefix: &[Vec<f32>],
    count: usize,
    seed: u64,
) -> Result<Draws, BoxError> {
    let ([horizon, width], steps) = (flow.shape(), flow.steps());
    let given = flow.encode(observation, prefix)?.concat();
    if horizon * width * steps == 0 || prefix.len() > horizon || given.len() != prefix.len() * width {
        let cause = format!(
            "a flow of {steps} steps, with {horizon} actions of {width} numbers, cannot go on from {} numbers",
            given.len()
        );
        return Err(cause.into());
    }
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    let draw_noise = |_| StandardNormal.sample_iter(&mut rng).take(horizon * width).collect();
    let mut noise: Vec<Vec<f32>> = (0..count.max(1)).map(draw_noise).collect();
    let (mut field, start) = (Field { flow, observation }, ..given.len());

    // The chunks that the noise gives as it is, and the same with the prefix put in.
    let mut points = noise.clone();
    (0..steps).try_for_each(|step| field.advance(&mut points, step, 1.0))?;
    points.extend_from_within(..);
    points[noise.len()..].iter_mut().for_each(|point| point[start].copy_from_slice(&given));

    // Euler steps backwards do not retrace those forwards, but they miss by much the same for both.
    (0..steps).rev().try_for_each(|step| field.advance(&mut points, step, -1.0))?;
    let (plain, prefixed) = points.split_at(noise.len());
    for ((noise, plain), prefixed) in noise.iter_mut().zip(plain).zip(prefixed) {
        (0..given.len()).for_each(|at| noise[at] += prefixed[at] - plain[at]);
    }

    // Repainting: after each step, the prefix is put back on the straight line from its noise.
    let mut points = noise.clone();
    for step in 0..steps {
        field.advance(&mut points, step, 1.0)?;
        let time = (step + 1) as f32 / steps as f32;
        for (point, noise) in points.iter_mut().zip(&noise) {
            (0..given.len()).for_each(|at| point[at] = time * given[at] + (1.0 - time) * noise[at]);
        }
    }

    let mut chunks = Vec::new();
    for point in points.iter().take(count) {
        let rest: Vec<Vec<f32>> = point[given.len()..].chunks(width).map(Vec::from).collect();
        chunks.push(Chunk::new([prefix, &field.flow.decode(observation, &rest)?].concat()));
    }
    Ok(Draws::new(chunks, disagreement(&points)))
}

/// The mean distance of `points` from their mean. There is at least one.
pub(crate) fn disagreement(points: &[Vec<f32>]) -> f32 {
    let distance = |index: usize| {
        let mean = points.iter().map(|point| point[index]).sum::<f32>() / points.len() as f32;
        points.iter().map(|point| (point[index] - mean).abs()).sum::<f32>() / points.len() as f32
    };
    (0..points[0].len()).map(distance).sum::<f32>() / points[0].len() as f32
}
