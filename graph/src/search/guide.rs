//! A second opinion for a search that has lost its way.
//!
//! A value that is a little too high before a risk that cannot be avoided makes every other subgoal look better than
//! taking it. The search then never reaches the goal, so there is no plan to keep to. The relaxed plan knows no such
//! hesitation, and a way that it finds is carried into the search, which judges it like any other.

use std::sync::Arc;

use subgoal_engine::{Carried, Limits, Options, Search};

use crate::{Heuristic, SearchError, State, SubgoalId, Task};

/// The heuristic gains little from a larger batch.
const BATCH: usize = 4;

/// A search with the heuristic. Its graph outlasts any change of attributes.
pub(super) struct Guide {
    search: Search<Arc<Task>>,
    heuristic: Heuristic<Arc<Task>>,
}

/// What a guide's search found, and what it spent.
pub(super) struct Found {
    /// A way to the goal.
    pub steps: Option<Vec<(State, SubgoalId)>>,
    pub expansions: u64,
}

impl Guide {
    pub fn new(task: &Arc<Task>, options: &Options) -> Result<Self, SearchError> {
        let search = Search::new(Arc::clone(task), options.clone().batch(BATCH))?;
        Ok(Self { search, heuristic: Heuristic::new(Arc::clone(task)) })
    }

    pub fn serves(&self, task: &Task) -> bool {
        self.search.domain().shares_ground_with(task)
    }

    pub fn find_way(&mut self, state: &State, limits: &Limits) -> Result<Found, SearchError> {
        // Any explored way is better here than a guess.
        self.search.carry(Carried::new([]).after_guesses(u32::MAX));
        let answer = self.search.run(state, &mut self.heuristic, limits)?;
        let states = [state].into_iter().chain(self.search.predicted()).cloned();
        let steps = answer.plan_complete.then(|| states.zip(answer.plan).collect());
        Ok(Found { steps, expansions: answer.stats.expansions })
    }
}
