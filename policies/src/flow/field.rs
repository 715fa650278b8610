//! A policy's flow as a velocity field, for PAINT to run both ways.

use candle_core::Tensor;
use subgoal_engine::BoxError;
use subgoal_learn::{Part, upload};

use super::networks::{prefix_features, time_features};
use super::{FLOW_STEPS, FlowPolicy};
use crate::{Error, Flow, Observation};

pub(super) struct Field {
    policy: FlowPolicy,
    /// The last observation and what it conditions the flow on, as a draw asks for many velocities.
    condition: Option<(Observation, Tensor)>,
}

impl Field {
    pub fn new(policy: FlowPolicy) -> Self {
        Self { policy, condition: None }
    }

    fn condition(&mut self, observation: &Observation) -> Result<Tensor, Error> {
        if let Some((_, condition)) = self.condition.as_ref().filter(|(last, _)| last == observation) {
            return Ok(condition.clone());
        }
        let input = self.policy.row(self.policy.encode(observation)?)?;
        let condition = self.policy.parts.networks.condition.forward(&input)?;
        self.condition = Some((observation.clone(), condition.clone()));
        Ok(condition)
    }
}

impl Flow for Field {
    fn shape(&self) -> [usize; 2] {
        let manifest = &self.policy.parts.manifest;
        [manifest.horizon, manifest.scales.action_width()]
    }

    fn steps(&self) -> usize {
        FLOW_STEPS
    }

    fn velocities(
        &mut self,
        observation: &Observation,
        points: &[Vec<f32>],
        time: f32,
    ) -> Result<Vec<Vec<f32>>, BoxError> {
        let condition = self.condition(observation)?.repeat((points.len(), 1))?;
        let (parts, mut rows) = (&*self.policy.parts, Vec::new());
        for point in points {
            rows.extend(point);
            rows.extend(time_features(time));
            rows.extend(prefix_features(0, parts.manifest.delay));
        }
        let [noisy] = upload([Part::Rows(points.len(), rows)], parts.weights.device())?;
        let mut velocities = parts.networks.destination(&noisy, &condition)?.to_vec2::<f32>()?;
        for (number, point) in velocities.iter_mut().flatten().zip(points.iter().flatten()) {
            *number = (*number - point) / (1.0 - time);
        }
        Ok(velocities)
    }

    fn encode(&mut self, observation: &Observation, actions: &[Vec<f32>]) -> Result<Vec<Vec<f32>>, BoxError> {
        let scales = &self.policy.parts.manifest.scales;
        actions.iter().try_for_each(|action| scales.check_action(action))?;
        Ok(actions.iter().map(|action| scales.encode_action(action, observation).collect()).collect())
    }

    fn decode(&mut self, observation: &Observation, actions: &[Vec<f32>]) -> Result<Vec<Vec<f32>>, BoxError> {
        let scales = &self.policy.parts.manifest.scales;
        Ok(actions.iter().map(|action| scales.decode_action(action, observation)).collect())
    }
}
