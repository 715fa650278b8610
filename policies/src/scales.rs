//! How observations and actions become the networks' inputs and outputs.
//!
//! Precision matters most near the target. An inverse hyperbolic sine stretches the numbers near zero, so
//! that a millimetre there weighs as much as a centimetre far away.

use serde::{Deserialize, Serialize};

use crate::demonstration::Frame;
use crate::trust::Switch;
use crate::{Error, Observation};

/// The stretch is linear within this share of a number's root mean square.
const LINEAR: f32 = 0.1;

/// About the deviation of a stretched number, which is divided by it.
const STRETCHED: f32 = 2.0;

/// Standardised features are cut off here.
const WILDEST: f32 = 8.0;

/// An action's number is measured from a feature if that leaves at most this share of its deviation.
const FOLLOWED: f32 = 0.5;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Scale {
    mean: f32,
    deviation: f32,
}

impl Scale {
    fn of(numbers: impl Iterator<Item = f32> + Clone) -> Self {
        let Self { mean, deviation } = Self::exact(numbers);
        Self { mean, deviation: if deviation > 1e-9 { deviation } else { 1.0 } }
    }

    fn exact(numbers: impl Iterator<Item = f32> + Clone) -> Self {
        let count = numbers.clone().count() as f64;
        let mean = numbers.clone().map(f64::from).sum::<f64>() / count;
        let deviation =
            (numbers.map(|number| (f64::from(number) - mean).powi(2)).sum::<f64>() / count).sqrt();
        Self { mean: mean as f32, deviation: deviation as f32 }
    }

    fn standardise(self, number: f32) -> f32 {
        ((number - self.mean) / self.deviation).clamp(-WILDEST, WILDEST)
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
    /// For each number of an action, the feature that is its origin where an observation gives none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    followed: Vec<Option<usize>>,
    /// The embedding's source, and the scales of its numbers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    images: Option<(u64, Vec<Scale>)>,
}

/// Where actions are setpoints, some feature is close to each of their numbers, such as the position now. A network that had to
/// copy that through would lose the millimetres that a grasp needs.
fn followed(frames: &[&Frame]) -> Vec<Option<usize>> {
    let switches = Switch::all(frames);
    let of = |axis: usize| {
        let own = Scale::exact(frames.iter().map(|frame| frame.action[axis])).deviation;
        let left = |feature: usize| {
            let rest =
                Scale::exact(frames.iter().map(|it| it.action[axis] - it.observation.features[feature]));
            (feature, rest.mean.hypot(rest.deviation))
        };
        let (feature, left) =
            (0..frames[0].observation.features.len()).map(left).min_by(|a, b| a.1.total_cmp(&b.1))?;
        (left < FOLLOWED * own && switches.iter().all(|switch| switch.axis != axis)).then_some(feature)
    };
    let found = Vec::from_iter((0..frames[0].action.len()).map(of));
    if found.iter().any(Option::is_some) { found } else { Vec::new() }
}

fn embedded(observation: &Observation) -> &[f32] {
    observation.images.as_ref().map_or(&[], |images| &images.numbers)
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
            followed: Vec::new(),
            images: first.observation.images.as_ref().map(|it| (it.source, vec![unit; it.numbers.len()])),
        };
        for frame in frames {
            if scales.images.is_none() && frame.observation.images.is_some() {
                return Err(Error::Mismatch("only some steps of the demonstrations have `images`".into()));
            }
            scales.check(&frame.observation)?;
            scales.check_action(&frame.action)?;
        }
        for (index, scale) in scales.features.iter_mut().enumerate() {
            *scale = Scale::of(frames.iter().map(|frame| frame.observation.features[index]));
        }
        for (index, scale) in scales.images.iter_mut().flat_map(|it| &mut it.1).enumerate() {
            *scale = Scale::of(frames.iter().map(|frame| embedded(&frame.observation)[index]));
        }
        if frames.iter().all(|frame| frame.observation.origin.is_empty()) {
            scales.followed = followed(frames);
        }
        let of =
            |axis| Scale::of(frames.iter().map(|it| it.action[axis] - scales.origin(&it.observation, axis)));
        Ok(Self { actions: (0..first.action.len()).map(of).collect(), ..scales })
    }

    fn origin(&self, observation: &Observation, axis: usize) -> f32 {
        let followed = || observation.features.get((*self.followed.get(axis)?)?);
        observation.origin.get(axis).or_else(followed).copied().unwrap_or(0.0)
    }

    fn image_scales(&self) -> &[Scale] {
        self.images.as_ref().map_or(&[], |images| &images.1)
    }

    pub fn check(&self, observation: &Observation) -> Result<(), Error> {
        let Observation { skill, features, origin, images, .. } = observation;
        let given = images.as_ref().map(|it| (it.source, it.numbers.len()));
        let wanted = self.images.as_ref().map(|(source, scales)| (*source, scales.len()));
        Err(Error::Mismatch(if !self.skills.contains(skill) {
            format!("the network knows the skills {:?}, not `{skill}`", self.skills)
        } else if features.len() != self.features.len() {
            format!("an observation has {} features, expected {}", features.len(), self.features.len())
        } else if !origin.is_empty() && origin.len() != self.actions.len() {
            format!("an origin has {} numbers, but an action has {}", origin.len(), self.actions.len())
        } else if wanted.is_some() && given.is_none() {
            "an observation has no `images`, and the demonstrations have".to_owned()
        } else if wanted.is_some() && given != wanted {
            "an observation's `images` are from other cameras than the demonstrations', or from another encoder".to_owned()
        } else if features.iter().chain(origin).chain(embedded(observation)).any(|number| !number.is_finite())
        {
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
        self.state_width() + self.image_scales().len()
    }

    pub fn state_width(&self) -> usize {
        self.skills.len() + 2 * self.features.len()
    }

    pub fn action_width(&self) -> usize {
        self.actions.len()
    }

    /// Appends a checked observation.
    pub fn encode(&self, observation: &Observation, row: &mut Vec<f32>) {
        self.encode_state(observation, row);
        row.extend(
            self.image_scales().iter().zip(embedded(observation)).map(|(scale, &it)| scale.standardise(it)),
        );
    }

    /// The same without its images: its skill, then each feature both standardised and stretched.
    pub fn encode_state(&self, observation: &Observation, row: &mut Vec<f32>) {
        row.extend(self.skills.iter().map(|skill| f32::from(*skill == observation.skill)));
        for (scale, &number) in self.features.iter().zip(&observation.features) {
            row.extend([scale.standardise(number), scale.stretch(number)]);
        }
    }

    /// An action as the networks give it: measured from the observation's origin, and stretched.
    pub fn encode_action(&self, action: &[f32], from: &Observation) -> impl Iterator<Item = f32> {
        self.actions
            .iter()
            .zip(action)
            .enumerate()
            .map(|(index, (scale, number))| scale.stretch(number - self.origin(from, index)))
    }

    pub fn decode_action(&self, encoded: &[f32], from: &Observation) -> Vec<f32> {
        self.actions
            .iter()
            .zip(encoded)
            .enumerate()
            .map(|(index, (scale, &number))| scale.unstretch(number) + self.origin(from, index))
            .collect()
    }
}
