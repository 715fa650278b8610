//! How observations and actions become the networks' inputs and outputs.
//!
//! Precision matters most near the target. An inverse hyperbolic sine stretches the numbers near zero, so
//! that a millimetre there weighs as much as a centimetre far away.

use serde::{Deserialize, Serialize};

use crate::demonstration::Frame;
use crate::{Error, Observation};

/// The stretch is linear within this share of a number's root mean square.
const LINEAR: f32 = 0.1;

/// About the deviation of a stretched number, which is divided by it.
const STRETCHED: f32 = 2.0;

/// Standardised features are cut off here.
const WILDEST: f32 = 8.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Scale {
    mean: f32,
    deviation: f32,
}

impl Scale {
    fn of(numbers: impl Iterator<Item = f32> + Clone) -> Self {
        let count = numbers.clone().count() as f64;
        let mean = numbers.clone().map(f64::from).sum::<f64>() / count;
        let deviation =
            (numbers.map(|number| (f64::from(number) - mean).powi(2)).sum::<f64>() / count).sqrt();
        Self { mean: mean as f32, deviation: if deviation > 1e-9 { deviation as f32 } else { 1.0 } }
    }

    fn unit(self) -> f32 {
        LINEAR * (self.mean * self.mean + self.deviation * self.deviation).sqrt()
    }

    /// `asinh` spelt out, which is several times as fast and loses precision only below a millionth.
    fn stretch(self, number: f32) -> f32 {
        let size = (number / self.unit()).abs();
        (size + (size * size + 1.0).sqrt()).ln().copysign(number) / STRETCHED
    }

    fn unstretch(self, number: f32) -> f32 {
        (number * STRETCHED).sinh() * self.unit()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scales {
    skills: Vec<String>,
    features: Vec<Scale>,
    /// Of actions less their origin.
    actions: Vec<Scale>,
}

fn origin(observation: &Observation, index: usize) -> f32 {
    observation.origin.get(index).copied().unwrap_or(0.0)
}

impl Scales {
    /// The scales of `frames`, if they all fit together.
    pub fn new(frames: &[&Frame]) -> Result<Self, Error> {
        let first = frames.first().filter(|first| !first.action.is_empty());
        let first =
            first.ok_or_else(|| Error::Mismatch("the demonstrations have no action to learn from".into()))?;
        let skills: std::collections::BTreeSet<_> =
            frames.iter().map(|frame| &frame.observation.skill).collect();
        let unit = Scale { mean: 0.0, deviation: 1.0 };
        let mut scales = Self {
            skills: skills.into_iter().cloned().collect(),
            features: vec![unit; first.observation.features.len()],
            actions: vec![unit; first.action.len()],
        };
        for frame in frames {
            scales.check(&frame.observation)?;
            scales.check_action(&frame.action)?;
        }
        for (index, scale) in scales.features.iter_mut().enumerate() {
            *scale = Scale::of(frames.iter().map(|frame| frame.observation.features[index]));
        }
        for (index, scale) in scales.actions.iter_mut().enumerate() {
            *scale =
                Scale::of(frames.iter().map(|frame| frame.action[index] - origin(&frame.observation, index)));
        }
        Ok(scales)
    }

    pub fn check(&self, observation: &Observation) -> Result<(), Error> {
        let Observation { skill, features, origin, .. } = observation;
        Err(Error::Mismatch(if !self.skills.contains(skill) {
            format!("the network knows the skills {:?}, not `{skill}`", self.skills)
        } else if features.len() != self.features.len() {
            format!("an observation has {} features, expected {}", features.len(), self.features.len())
        } else if !origin.is_empty() && origin.len() != self.actions.len() {
            format!("an origin has {} numbers, but an action has {}", origin.len(), self.actions.len())
        } else if features.iter().chain(origin).any(|number| !number.is_finite()) {
            "an observation has a number that is not finite".to_owned()
        } else {
            return Ok(());
        }))
    }

    pub fn check_action(&self, action: &[f32]) -> Result<(), Error> {
        match action.len() == self.actions.len() && action.iter().all(|number| number.is_finite()) {
            true => Ok(()),
            false => Err(Error::Mismatch(format!(
                "an action is not {} finite numbers: {action:?}",
                self.actions.len()
            ))),
        }
    }

    pub fn input_width(&self) -> usize {
        self.skills.len() + 2 * self.features.len()
    }

    pub fn action_width(&self) -> usize {
        self.actions.len()
    }

    /// Appends a checked observation: its skill, then each feature both standardised and stretched.
    pub fn encode(&self, observation: &Observation, row: &mut Vec<f32>) {
        row.extend(self.skills.iter().map(|skill| f32::from(*skill == observation.skill)));
        for (scale, &number) in self.features.iter().zip(&observation.features) {
            row.extend([
                ((number - scale.mean) / scale.deviation).clamp(-WILDEST, WILDEST),
                scale.stretch(number),
            ]);
        }
    }

    /// An action as the networks give it: measured from the observation's origin, and stretched.
    pub fn encode_action(&self, action: &[f32], from: &Observation) -> impl Iterator<Item = f32> {
        self.actions
            .iter()
            .zip(action)
            .enumerate()
            .map(|(index, (scale, number))| scale.stretch(number - origin(from, index)))
    }

    pub fn decode_action(&self, encoded: &[f32], from: &Observation) -> Vec<f32> {
        self.actions
            .iter()
            .zip(encoded)
            .enumerate()
            .map(|(index, (scale, &number))| scale.unstretch(number) + origin(from, index))
            .collect()
    }
}
