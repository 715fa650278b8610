//! The thresholds of the gate and the triggers.

use super::Trial;
use crate::defaults::CALIBRATION_EPISODES;
use crate::{Calibrated, Case, Error, Model, Policy, Purpose, Thresholds};

impl Trial {
    /// The thresholds stored with the policy, if they were calibrated for this very system.
    pub fn suitable_thresholds(&self) -> Option<Thresholds> {
        let config = self.config();
        let stored = config
            .policy
            .as_ref()?
            .stored_thresholds()
            .filter(|_| config.equip.is_none() && config.monitor.is_none())?;
        let model = config.model.as_ref().map(Model::fingerprint);
        stored.suits(config.false_alarms(), &config.acting, model).then_some(stored.thresholds)
    }

    /// The trial with thresholds for its rate of false alarms: the policy's own if they suit, or else new ones.
    pub fn calibrated(&self) -> Result<Self, Error> {
        let thresholds = match self.suitable_thresholds() {
            Some(stored) => stored,
            None => self.calibration()?.thresholds,
        };
        self.with(|config| config.thresholds = Some(thresholds))
    }

    /// New thresholds, from undisturbed seen worlds that no test or training uses. A flow policy can store them.
    pub fn calibration(&self) -> Result<Calibrated, Error> {
        let (config, false_alarms) = (self.config(), self.config().false_alarms());
        // A late chunk is further off than a fresh one, so a threshold that was set by hand does not hold under a delay.
        let is_prompt = config.acting.delay.unwrap_or(0) == 0;
        let stored = config.policy.as_ref().and_then(Policy::stored_thresholds);
        let fixed = stored
            .filter(|stored| is_prompt && stored.gap_is_fixed && config.monitor.is_none())
            .map(|stored| stored.thresholds.gap);
        let quiet = self.with(|quiet| {
            *quiet = config.for_calibration();
            quiet.thresholds =
                Some(fixed.map_or(Thresholds::OFF, |gap| Calibrated::fixed_gap(gap).thresholds));
        })?;
        // No number of readings can promise a rate of 0, so then every threshold is off and nothing is played.
        let episodes = if false_alarms == 0.0 { 0 } else { CALIBRATION_EPISODES };
        let runs =
            self.each(0..episodes, |episode| quiet.run_case(&Case::new(Purpose::Calibration, 0, episode)))?;
        let mut thresholds = Thresholds::calibrate(&runs, false_alarms)?;
        if thresholds.gap.is_infinite() && false_alarms > 0.0 {
            thresholds.gap = config.first_threshold();
        }
        thresholds.gap = fixed.unwrap_or(thresholds.gap);
        let model = config.model.as_ref().map(Model::fingerprint);
        let mut calibrated = Calibrated::new(thresholds, false_alarms, &config.acting, model);
        calibrated.gap_is_fixed = fixed.is_some();
        Ok(calibrated)
    }
}
