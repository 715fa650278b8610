//! A task whose draws follow a learned sampler. Searches with other scorers may share the task itself.

use std::sync::Arc;

use subgoal_engine::{Ask, Attempt, BoxError, Domain, Outcomes, Simulated, Status, Subgoals, UpperBound};

use crate::{LearnedSampler, State, SubgoalId, Task};

#[derive(Clone)]
pub(super) struct Proposing {
    pub task: Arc<Task>,
    pub learned_sampler: Option<Arc<dyn LearnedSampler>>,
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide what it wraps")]
impl Domain for Proposing {
    type State = State;
    type Subgoal = SubgoalId;

    fn status(&self, state: &State) -> Status {
        self.task.status(state)
    }

    fn subgoals(&self, state: &State, ask: Ask<SubgoalId>) -> Result<Subgoals<SubgoalId>, BoxError> {
        Ok(self.task.answer(state, ask, self.learned_sampler.as_deref())?)
    }

    fn outcomes(&self, state: &State, subgoal: &SubgoalId, seed: u64) -> Result<Outcomes<State>, BoxError> {
        self.task.outcomes(state, subgoal, seed)
    }

    fn cost(&self, state: &State, subgoal: &SubgoalId) -> Option<f64> {
        self.task.cost(state, subgoal)
    }

    fn upper_bound(&self, state: &State) -> UpperBound {
        self.task.upper_bound(state)
    }

    fn simulated(&self) -> Simulated {
        self.task.simulated()
    }

    fn simulate(&self, batch: &[Attempt<State, SubgoalId>]) -> Result<Vec<Outcomes<State>>, BoxError> {
        self.task.simulate(batch)
    }

    fn family(&self, subgoal: &SubgoalId) -> Option<u64> {
        self.task.family(subgoal)
    }

    fn states_recur(&self) -> bool {
        self.task.states_recur()
    }

    fn heap_bytes(&self, state: &State) -> usize {
        self.task.heap_bytes(state)
    }

    fn fingerprint(&self) -> u64 {
        self.task.fingerprint()
    }
}
