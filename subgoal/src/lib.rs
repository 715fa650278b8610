//! A search backend for robot planners: which subgoal next, and how likely is the goal before a failure?
//!
//! [`Skills`] say what a robot can do, and a [`Scene`] what is so now. A [`Planner`] answers scene after scene with a
//! [`Decision`]. An [`Agent`] also has a policy carry each subgoal out in a [`World`], and plans again when it must. A
//! [`Trial`] is an agent in the worlds of a [`Scenario`], where it records, improves and is evaluated. Each of the three
//! is set up by one [`Config`].
//!
//! ```
//! use subgoal::{Config, Object, Planner, Scene, Skills};
//!
//! let skills = Skills::from_pddl(
//!     "(define (domain shelf) (:predicates (held ?x) (shelved ?x))
//!        (:action shelve :parameters (?x) :precondition (held ?x)
//!          :effect (and (not (held ?x)) (probabilistic 0.9 (shelved ?x)))))",
//!     "shelf.pddl",
//! )?;
//! let mut scene = Scene::default();
//! scene.add_object(Object::new("cup", "object").flag("held"));
//! scene.set_goal("(shelved cup)")?;
//!
//! let decision = Planner::new(skills, &scene, Config { budget: Some(1000), ..Config::default() })?.plan()?;
//! assert_eq!((decision.plan[0].skill(), decision.plan[0].arguments()), ("shelve", vec!["cup"]));
//! assert!((decision.value - 0.9).abs() < 1e-9);
//! # Ok::<(), subgoal::Error>(())
//! ```
//!
//! [`plan_many`] plans in many scenes at once. [`train_skills`] learns skills from a log, and [`check_log`] holds written ones against it. [`train_policy`] and
//! [`train_value`] make the networks. A [`Study`] measures success against the width, [`Profiling`]
//! times searches, and [`episode_page`] replays an episode. The algorithms beneath are in [`engine`], [`graph`],
//! [`values`] and [`policies`].

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Tutorial;

mod agent;
mod choices;
mod config;
pub mod defaults;
mod drift;
mod error;
mod experience;
mod forecast;
mod improve;
mod machine;
mod many;
mod pages;
mod planner;
mod plot;
mod profile;
mod results;
mod risk;
mod scenario;
mod statistics;
mod study;
mod trial;

pub use agent::{Agent, logged};
pub use choices::{Choices, Intention, demonstrate};
pub use config::{Config, Equip, Propose};
pub use error::Error;
pub use experience::Experience;
pub use forecast::Forecaster;
pub use improve::{Assignment, Improving, Player, Round};
pub use machine::Machine;
pub use many::{or_unknown, plan_many};
pub use pages::{Filmed, Recording, decision_page, dot, episode_page};
pub use planner::Planner;
pub use plot::{Plot, Point, Scale, figure};
pub use profile::{Profile, Profiling, Row};
pub use results::{Outcome, Results};
pub use risk::RiskFunction;
pub use scenario::{Case, Mixture, Purpose, Scenario, SceneWorld, Split};
pub use statistics::{Calibration, Difference, Rate, quantile};
pub use study::Study;
pub use trial::{Trial, record_demonstrations, record_numbered_demonstrations};

pub use subgoal_engine::{
    Answer, BoxError, Cancel, Domain, Limits, Options, Search, Status, Strategy, Survival, Width,
};
pub use subgoal_graph::{
    Audit, Background, Call, Cause, Change, Decision, Fact, Failure, Latest, Learned, Loading, Numbers,
    Object, Place, Sampler, Scene, SceneSearch, Scorer, SearchView, Sight, Simulator, Skills, StepRisk, Task,
    TreeOutcome, TreeStep, Tried, Warning, check_log, read_scene, read_skills, read_task, train_skills,
};
pub use subgoal_learn::{Device, Progress, store};
pub use subgoal_policies::{
    Acting, AnyPolicy, Calibrated, Chunk, Contrastive, CorrectionHead, CorrectorTraining, Demonstration,
    Draws, Embedding, Event, Executor, FlowPolicy, Happening, LearnedMonitor, MonitorTraining, Observation,
    Policy, PolicyTraining, Rollouts, Run, Solid, Subgoal, Switching, Thresholds, Verifier, VerifierTraining,
    Verify, World, read_demonstrations, train_corrector, train_monitor, train_policy, train_verifier,
    write_demonstrations,
};
#[cfg(feature = "vision")]
pub use subgoal_policies::{Encoder, Image};
pub use subgoal_values::language::Interpreter;
pub use subgoal_values::{
    Collecting, End, Episode, Estimate, Model, PairJudge, Risk, Tournament, Training, collect, language,
    read_episodes, train as train_value, write_episodes,
};
pub use {
    petgraph, subgoal_engine as engine, subgoal_graph as graph, subgoal_learn as learn,
    subgoal_policies as policies, subgoal_values as values,
};
