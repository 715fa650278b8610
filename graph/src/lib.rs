//! Scene graphs, and the tasks that they make for `subgoal-engine`.
//!
//! [`Skills`] are a PDDL or PPDDL domain. A [`Scene`] holds objects, facts, a goal and a failure set, from
//! a PDDL problem or node-link JSON. A [`SceneSearch`] plans in scene after scene, guided by a [`Scorer`]. Under it, a
//! [`Task`] grounds the skills in a scene and is a search [`Domain`](subgoal_engine::Domain).
//!
//! ```
//! use std::sync::Arc;
//! use subgoal_engine::{Limits, Options};
//! use subgoal_graph::{HeuristicScorer, Loading, Scene, SceneSearch, Skills};
//!
//! let skills = Skills::from_pddl(
//!     "(define (domain shelf) (:predicates (held ?x) (shelved ?x) (broken ?x))
//!        (:action shelve :parameters (?x) :precondition (held ?x)
//!          :effect (and (not (held ?x)) (probabilistic 0.9 (shelved ?x) 0.1 (broken ?x)))))",
//!     "shelf.pddl",
//! )?;
//! let scene = Scene::from_json(
//!     r#"{"graph": {"goal": "(shelved cup)"}, "nodes": [{"id": "cup", "held": true}]}"#,
//!     "scene.json",
//! )?;
//! let mut search = SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())?;
//! let answer = search.plan(&Limits::default())?.answer;
//! assert_eq!(answer.subgoal.as_deref(), Some("(shelve cup)"));
//! assert!((answer.value - 0.9).abs() < 1e-9);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod belief;
mod bound;
mod callbacks;
mod condition;
mod controls;
mod effect;
mod episode;
mod error;
mod explain;
mod expression;
mod files;
mod ground;
mod heuristic;
mod induction;
mod interval;
mod json;
mod limits;
mod measure;
mod memory;
mod node_link;
mod pddl;
mod posterior;
mod relax;
mod risk;
mod scene;
mod scorer;
mod search;
mod skills;
mod spelling;
mod state;
mod summary;
mod task;
mod view;

pub use callbacks::{Sampler, Simulation, Simulator};
pub use controls::{LearnedSampler, Normal, Proposal, Slack};
pub use episode::{End, Episode, Step};
pub use error::{Error, Place, SearchError, Warning};
pub use explain::Cause;
pub use files::{read_lone_skills, read_scene, read_skills, read_task, read_task_or, read_text};
pub use heuristic::{Heuristic, with_stops};
pub use induction::{Audit, Fault, Finding, Learned, SkillAudit, Untested, check_log, train_skills};
pub use json::{MOST_JSON_VALUES, check_json};
pub use limits::Loading;
pub use measure::{Measure, Reading};
pub use memory::ObjectMemory;
pub use posterior::Posterior;
pub use relax::RelaxedPlan;
pub use risk::{Feature, RiskRule};
pub use scene::{Fact, Numbers, Object, Scene};
pub use scorer::{HeuristicScorer, Scorer, TaskEvaluator};
pub use search::{
    Background, Decision, Failure, Filter, Latest, SceneSearch, Sight, StepRisk, TreeOutcome, TreeStep, Tried,
};
pub use skills::{Signature, Skills};
pub use state::State;
pub use summary::Summary;
pub use task::{Atom, Call, Change, SubgoalId, TOLERANCE, Task};
pub use view::SearchView;
