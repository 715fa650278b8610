//! `predicted`, under the conditions that a trial really has.
//!
//! A model knows nothing of a delay, a disturbance or a narrow search. So each prediction is restated by how the episodes before it
//! went. No episode's own ending has a say in it, and the agent acts as it would have.

use crate::drift::Filter;
use crate::{Happening, Outcome, Run};

/// Restates the predictions of a series of episodes, which it must be given in their order.
#[derive(Clone, Debug)]
pub struct Forecaster(Filter);

impl Default for Forecaster {
    fn default() -> Self {
        Self(Filter::new(0.25))
    }
}

impl Forecaster {
    fn restated(&self, value: f64, steps: usize) -> f64 {
        (-self.0.drift().applied(-value.ln(), steps)).exp()
    }

    /// Restates an episode's prediction, and then learns from how it ended.
    pub fn restate(&mut self, outcome: &mut Outcome) {
        let steps = outcome.planned.max(1);
        if let Some(value) = outcome.predicted.filter(|&value| value > 0.0) {
            outcome.predicted = Some(self.restated(value, steps));
            self.0.let_a_try_pass();
            self.0.observe(-value.ln(), steps, !outcome.success);
        }
    }

    /// The same for a whole run, with the value of each of its plans.
    pub fn restate_run(&mut self, run: &mut Run) {
        let mut outcome = Outcome::from(&*run);
        for event in &mut run.trace.events {
            if let Happening::Planned { value, plan } = &mut event.what {
                *value = self.restated(*value, plan.len());
            }
        }
        self.restate(&mut outcome);
        run.predicted = outcome.predicted.unwrap_or(run.predicted);
    }
}
