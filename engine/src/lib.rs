//! Batched Monte Carlo graph search for one question: which subgoal next, and how likely is the goal
//! before a failure?
//!
//! A [`Domain`] says what can be done in a state and what may come of it. An [`Evaluator`] guesses how
//! good a batch of states is. A [`Search`] combines the two into an [`Answer`]: a subgoal, a plan, an
//! estimate, and bounds that rest on no guess.
//!
//! ```
//! use subgoal_engine::*;
//!
//! /// Three stepping stones. A step slips one time in ten; a leap to the far bank fails one time in two.
//! struct Stones;
//!
//! impl Domain for Stones {
//!     type State = Option<u8>;
//!     type Subgoal = &'static str;
//!
//!     fn status(&self, stone: &Option<u8>) -> Status {
//!         match stone {
//!             None => Status::Failed,
//!             Some(3) => Status::Goal,
//!             Some(_) => Status::Open,
//!         }
//!     }
//!
//!     fn subgoals(&self, _: &Option<u8>, _: Ask<&'static str>) -> Result<Subgoals<&'static str>, BoxError> {
//!         Ok(Subgoals::All(vec!["leap", "step"]))
//!     }
//!
//!     fn outcomes(&self, stone: &Option<u8>, subgoal: &&str, _: u64) -> Result<Outcomes<Option<u8>>, BoxError> {
//!         Ok(Outcomes::Listed(match *subgoal {
//!             "leap" => vec![(Some(3), 0.5), (None, 0.5)],
//!             _ => vec![(stone.map(|at| at + 1), 0.9), (None, 0.1)],
//!         }))
//!     }
//! }
//!
//! let mut search = Search::new(Stones, Options::default())?;
//! let answer = search.run(&Some(0), &mut Uninformed, &Limits::default())?;
//! assert_eq!(answer.stop, Stop::Proved);
//! assert_eq!(answer.plan, ["step", "step", "step"]);
//! assert!((answer.value - 0.729).abs() < 1e-9);
//! # Ok::<(), Error>(())
//! ```

mod answer;
mod backup;
mod bans;
mod batcher;
mod cache;
mod choice;
mod compact;
mod decide;
mod domain;
mod error;
mod evaluator;
mod expand;
mod explored;
mod graph;
mod limits;
mod options;
mod pace;
mod rank;
mod reason;
mod search;
mod select;
mod solve;

pub use answer::{Answer, Candidate, Odds, Phases, Stats, Stop};
pub use bans::{Bans, Without};
pub use batcher::Batcher;
pub use cache::Cache;
pub use domain::{Ask, Attempt, Domain, Outcomes, Simulated, Status, Subgoals, UpperBound};
pub use error::{BoxError, Error};
pub use evaluator::{Evaluation, Evaluator, Leaf, Need, Request, Suggestion, Survival, Uninformed};
pub use explored::{Explored, ExploredNode, ExploredOutcome, ExploredSubgoal};
pub use limits::{Cancel, Limits};
pub use options::{Options, Ranking, Strategy, Width};
pub use rank::ordered_bits;
pub use reason::{Merit, Reason};
pub use search::{RiskBudget, Search, WarmStart, appraise};
