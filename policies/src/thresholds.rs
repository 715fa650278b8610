use serde::{Deserialize, Deserializer, Serialize};

use crate::{Acting, Error, Run, Stop};

/// The rate of false alarms that thresholds are set for, unless told otherwise.
pub const FALSE_ALARMS: f64 = 0.05;

/// Every reading that a trigger was judged on in an episode.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Readings {
    /// For each whole chunk's worth of steps, the monitor's largest gap, or [`f32::MIN`] if it was not asked.
    pub gaps: Vec<f32>,
    /// For the first draw of those steps, the disagreement among its chunks.
    pub disagreements: Vec<f32>,
    /// After each subgoal achieved, the evaluator's spread.
    pub spreads: Vec<f32>,
    /// After each subgoal achieved, how far the value fell.
    pub drops: Vec<f32>,
}

/// The readings above which the gate and the triggers fire. Infinity turns one off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Thresholds {
    /// For the monitor's gap.
    #[serde(deserialize_with = "or_off")]
    pub gap: f32,
    /// For the disagreement among drawn chunks.
    #[serde(deserialize_with = "or_off")]
    pub disagreement: f32,
    /// For the evaluator's spread.
    #[serde(deserialize_with = "or_off")]
    pub spread: f32,
    /// For a fall in the value.
    #[serde(deserialize_with = "or_off")]
    pub drop: f32,
}

/// JSON has no infinity, and writes it as null.
fn or_off<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f32::INFINITY))
}

/// Fixed thresholds, for use before any calibration.
impl Default for Thresholds {
    fn default() -> Self {
        Self { gap: 0.2, disagreement: 0.5, spread: 0.2, drop: 0.2 }
    }
}

impl Thresholds {
    /// Nothing fires. Episodes run with these give the readings to [`calibrate`](Self::calibrate) on.
    pub const OFF: Self =
        Self { gap: f32::INFINITY, disagreement: f32::INFINITY, spread: f32::INFINITY, drop: f32::INFINITY };

    /// Thresholds that a fresh reading from a successful episode passes with probability `false_alarms` at
    /// most. One with too few readings to promise that is off.
    pub fn calibrate(runs: &[Run], false_alarms: f64) -> Result<Self, Error> {
        if !(0.0..1.0).contains(&false_alarms) {
            return Err(Error::Mismatch(format!(
                "the false-alarm rate is {false_alarms}, expected 0 to below 1"
            )));
        }
        let quantile = |part: fn(&Readings) -> &Vec<f32>| {
            let successes = runs.iter().filter(|run| run.stop == Stop::Goal);
            let readings = successes.flat_map(|run| part(&run.trace.readings)).copied().collect();
            conformal_quantile(readings, false_alarms).filter(|&it| it > f32::MIN).unwrap_or(f32::INFINITY)
        };
        Ok(Self {
            gap: quantile(|it| &it.gaps),
            disagreement: quantile(|it| &it.disagreements),
            spread: quantile(|it| &it.spreads),
            drop: quantile(|it| &it.drops),
        })
    }
}

/// What a fresh reading passes with the probability `false_alarms` at most, if there are enough `readings` to tell.
pub(crate) fn conformal_quantile(mut readings: Vec<f32>, false_alarms: f64) -> Option<f32> {
    readings.sort_by(f32::total_cmp);
    // A fresh reading is equally likely to take any of the n + 1 ranks.
    let rank = ((readings.len() + 1) as f64 * (1.0 - false_alarms)).ceil() as usize;
    readings.get(rank - 1).copied()
}

/// Thresholds with what they were calibrated for, as a policy stores them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calibrated {
    /// The thresholds.
    pub thresholds: Thresholds,
    /// Their rate of false alarms.
    pub false_alarms: f64,
    /// Whether the gate's threshold was set by hand. A calibration then leaves it as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gap_is_fixed: bool,
    /// The fingerprint of the value network, or none for the heuristic.
    model: Option<u64>,
    /// The options that differed from their defaults.
    acting: serde_json::Map<String, serde_json::Value>,
}

impl Calibrated {
    /// `thresholds` from episodes that were played with `acting`, and with the value network of fingerprint `model`.
    pub fn new(thresholds: Thresholds, false_alarms: f64, acting: &Acting, model: Option<u64>) -> Self {
        Self {
            thresholds,
            false_alarms,
            gap_is_fixed: false,
            model,
            acting: acting.for_calibration().changed(),
        }
    }

    /// A threshold for the gate that is set by hand, and no others.
    pub fn fixed_gap(gap: f32) -> Self {
        Self {
            gap_is_fixed: true,
            ..Self::new(Thresholds { gap, ..Thresholds::OFF }, 0.0, &Acting::default(), None)
        }
    }

    /// Whether calibrating anew with these settings would measure the same thing.
    pub fn suits(&self, false_alarms: f64, acting: &Acting, model: Option<u64>) -> bool {
        self.false_alarms == false_alarms
            && self.model == model
            && self.acting == acting.for_calibration().changed()
    }

    /// The thresholds for an agent with the value network `model`. Those on the value are off for another network.
    pub fn for_model(&self, model: Option<u64>) -> Thresholds {
        if model == self.model {
            return self.thresholds;
        }
        Thresholds { spread: f32::INFINITY, drop: f32::INFINITY, ..self.thresholds }
    }
}
