//! System 1, and the loop that joins it to the search.
//!
//! A [`World`] is a simulator or a robot. An [`Executor`] carries out one subgoal in it with a [`Policy`],
//! such as the [`FlowPolicy`], while a [`Monitor`] checks each running chunk and a [`Verifier`]
//! chooses among drawn ones. An [`Agent`] asks a
//! [`Planner`] for subgoals, hands them to the executor, and searches again when something goes wrong.
//! [`Acting`] holds the options of both.
//!
//! ```
//! use subgoal_engine::{Domain, Evaluator, Limits, Search};
//! use subgoal_policies::{Agent, DomainPlanner, Error, Executor, FlowPolicy, Stop, World};
//!
//! /// Runs one episode of any domain in any world.
//! fn succeeds<D: Domain<Subgoal: std::fmt::Display>>(
//!     search: Search<D>,
//!     evaluator: impl Evaluator<D::State, D::Subgoal>,
//!     policy: &FlowPolicy,
//!     world: &mut impl World<Scene = D::State, Subgoal = D::Subgoal>,
//! ) -> Result<bool, Error> {
//!     let planner = DomainPlanner::new(search, evaluator, Limits::default());
//!     let executor = Executor::new(policy.clone()).monitor(policy.monitor());
//!     Ok(Agent::new(planner, executor).run(world, 0)?.stop == Stop::Goal)
//! }
//! ```

mod acting;
mod agent;
mod any_policy;
mod correct;
mod demonstration;
#[cfg(feature = "vision")]
mod encoder;
mod error;
mod executor;
mod fit;
mod flow;
mod moment;
mod monitor;
mod paint;
mod planner;
mod policy;
mod scales;
mod small;
mod thresholds;
mod trace;
mod trust;
mod verify;
mod world;

pub use acting::{Acting, Switching, Verify};
pub use agent::{Agent, Journal, PlanJudge};
pub use any_policy::AnyPolicy;
pub use correct::{CorrectionHead, CorrectorReport, CorrectorTraining, train_corrector};
pub use demonstration::{Demonstration, read_demonstrations, write_demonstrations};
#[cfg(feature = "vision")]
pub use encoder::{Encoder, Image};
pub use error::Error;
pub use executor::{Ending, Executor};
pub use flow::{FlowPolicy, PolicyReport, PolicyTraining, train_policy};
#[cfg(feature = "ablations")]
pub use monitor::Blind;
pub use monitor::{LearnedMonitor, MonitorReport, MonitorTraining, train_monitor};
pub use paint::{Flow, paint};
pub use planner::{Allowed, Appraisal, DomainPlanner, Finder, Plan, Planner, ScenePlanner, Subgoal, Tracker};
pub use policy::{Check, Chunk, Corrector, Draws, Monitor, Policy};
pub use subgoal_engine::Bans;
pub use thresholds::{Calibrated, FALSE_ALARMS, Readings, Thresholds};
pub use trace::{Cost, Event, Happening, Run, Source, Stop, Trace, Trigger};
pub use trust::Trust;
pub use verify::{
    Contrastive, Offer, Offers, Rollouts, Simulating, Verdict, Verifier, VerifierReport, VerifierTraining,
    train_verifier,
};
pub use world::{Attachment, Embedding, Fork, Observation, Solid, World};
