//! A failure-aware value network for scene graphs.
//!
//! [`collect`] plays [`Episode`]s, [`train`] turns successes and failures into a [`Model`], which guides a
//! search as its [`scorer`]. A [`Tournament`] or a [`language`] model picks the best of several candidates.
//!
//! ```
//! use subgoal_engine::{Limits, Options};
//! use subgoal_graph::{Loading, Scene, SceneSearch, Skills};
//! use subgoal_values::{Collecting, Training, collect, scorer, train};
//!
//! let skills = Skills::from_pddl(
//!     "(define (domain shelf) (:predicates (held ?x) (shelved ?x))
//!        (:action shelve :parameters (?x) :precondition (held ?x)
//!          :effect (and (not (held ?x)) (probabilistic 0.9 (shelved ?x)))))",
//!     "shelf.pddl",
//! )?;
//! let scene = Scene::from_json(
//!     r#"{"graph": {"goal": "(shelved cup)"}, "nodes": [{"id": "cup", "held": true}]}"#,
//!     "scene.json",
//! )?;
//! let episodes = collect(&skills, &[scene.clone()], &Collecting::new(50), &|_| {})?;
//! let (model, _report) = train(&skills, &episodes, &Training::default().steps(20), &|_| {})?;
//!
//! let mut search = SceneSearch::new(skills, &scene, scorer(Some(&model)), Options::default(), &Loading::default())?;
//! let decision = search.plan(&Limits::default())?;
//! assert_eq!(decision.answer.subgoal.as_deref(), Some("(shelve cup)"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collect;
mod error;
mod hazard;
pub mod language;
mod log;
mod model;
mod network;
mod tournament;
mod train;

pub use collect::{Collecting, collect, collect_each};
pub use error::Error;
pub use log::{Log, read_episodes, write_episodes};
pub use model::{Estimate, Model, Network, scorer};
pub use subgoal_graph::{End, Episode, Step};
pub use subgoal_learn::{Device, Progress};
pub use tournament::{PairJudge, Standings, Tournament};
pub use train::{Report, Risk, Score, SkillRisk, Training, train};
