//! The whole system, set up for a [`Scenario`](subgoal_policies::Scenario) of your own or of the fixtures.
//!
//! [`record_demonstrations`] gives the data for a policy. A [`Trial`] runs the loop with that policy, calibrates its
//! thresholds, and [records](Trial::record) the episodes that a value network learns from. It also
//! [improves](Trial::improve) that network on its own play.
//!
//! ```
//! use std::sync::Arc;
//! use subgoal_policies::{PolicyTraining, Scenario, train_policy};
//! use subgoal_trials::{FALSE_ALARMS, Trial, record_demonstrations};
//! use subgoal_values::{Training, train};
//!
//! /// From a scenario with an expert to an episode of the trained system.
//! fn learn(scenario: Arc<dyn Scenario>) -> Result<bool, Box<dyn std::error::Error>> {
//!     let demonstrations = record_demonstrations(&*scenario, 500, 0, &|_| {})?;
//!     let (policy, _) = train_policy(&demonstrations, &PolicyTraining::default(), &|_| {})?;
//!     let mut trial = Trial::new(Arc::clone(&scenario), policy);
//!     trial.acting_mut().explore = 0.5;
//!     let episodes = trial.record(2000, &|_| {})?;
//!     let (model, _) = train(&scenario.skills(), &episodes, &Training::default(), &|_| {})?;
//!     trial.acting_mut().explore = 0.0;
//!     Ok(trial.model(model).calibrated(FALSE_ALARMS)?.run(0)?.success)
//! }
//! ```

mod choices;
mod improve;
mod record;
mod trial;

pub use choices::{Choices, Intention, demonstrate};
pub use improve::{Assignment, ImproveError, Improving, Player, Round};
pub use record::{logged, on_cases, record_demonstrations, record_numbered_demonstrations};
pub use trial::{FALSE_ALARMS, Trial};
