//! Calibration on the planner's own episodes.
//!
//! A search takes the best of many noisy guesses at the risk, so its plans are riskier than they look. One factor on every
//! hazard mends that, and changes no ranking.

use super::prediction::Prediction;
use super::{Manifest, Model};
use crate::Error;

/// The factor is sought within this many doublings of 1, in steps of this many.
const MOST_DOUBLINGS: f64 = 4.0;
const STEP: f64 = 0.02;

/// Before any episode, the factor's standard deviation in doublings. It keeps a few episodes from moving it far.
const PRIOR_DEVIATION: f64 = 1.0;

impl Model {
    /// Whether [`calibrated`](Self::calibrated) can change it.
    fn can_be_calibrated(&self) -> bool {
        self.learned_risk() && !self.is_format_1()
    }

    /// The model as it was trained, with no calibration.
    pub fn uncalibrated(&self) -> Result<Self, Error> {
        Self::new(Manifest { calibration_scale: None, ..self.manifest().clone() }, self.weights().frozen()?)
    }

    /// The model with its hazards scaled to fit `outcomes`. Each is the first search's value in an episode that this very
    /// model planned, and whether it reached the goal. A model of format 1, or with no learned risk, stays as it is.
    pub fn calibrated(&self, outcomes: &[(f64, bool)]) -> Result<Self, Error> {
        if !self.can_be_calibrated() {
            return Ok(self.clone());
        }
        let calibration_scale =
            Some(self.manifest().calibration_scale.unwrap_or(1.0) * likeliest_factor(outcomes) as f32);
        Self::new(Manifest { calibration_scale, ..self.manifest().clone() }, self.weights().frozen()?)
    }
}

fn likeliest_factor(outcomes: &[(f64, bool)]) -> f64 {
    let surprise = |doublings: f64| {
        let each = outcomes.iter().filter(|outcome| outcome.0 > 0.0).map(|&(value, reached)| {
            let chance = value.powf(doublings.exp2()).clamp(0.005, 0.995);
            -(if reached { chance } else { 1.0 - chance }).ln()
        });
        each.sum::<f64>() + (doublings / PRIOR_DEVIATION).powi(2) / 2.0
    };
    let steps = (MOST_DOUBLINGS / STEP) as i32;
    let tried =
        (-steps..=steps).map(|step| f64::from(step) * STEP).map(|doublings| (surprise(doublings), doublings));
    tried.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |best| best.1.exp2())
}

impl Prediction {
    /// Multiplies every hazard by `factor`.
    pub(super) fn scale_hazards(&mut self, factor: f32) {
        self.value = self.value.powf(factor);
        for candidate in &mut self.candidates {
            candidate.value = candidate.value.powf(factor);
            candidate.survival = candidate.survival.ending_well(candidate.survival.in_the_end().powf(factor));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_factor_makes_the_values_true_and_needs_evidence() {
        let outcomes: Vec<_> = (0..1000).map(|episode| (0.9, episode < 729)).collect();
        assert!((likeliest_factor(&outcomes) - 3.0).abs() < 0.06);
        assert_eq!(likeliest_factor(&[]), 1.0);
        assert!(likeliest_factor(&[(0.9, false)]) < 2.0);
    }
}
