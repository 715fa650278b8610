//! A task whose draws follow a learned sampler. Searches with other scorers may share the task itself.

use std::sync::Arc;

use subgoal_engine::{Ask, Attempt, BoxError, Domain, Limits, Outcomes, Simulated, Status, Steps, Subgoals};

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
        Ok(self.task.offer(state, ask.count, ask.known, ask.seed, self.learned_sampler.as_deref())?)
    }

    fn outcomes(&self, state: &State, subgoal: &SubgoalId, seed: u64) -> Result<Outcomes<State>, BoxError> {
        self.task.outcomes(state, subgoal, seed)
    }

    fn cost(&self, state: &State, subgoal: &SubgoalId) -> Option<f64> {
        self.task.cost(state, subgoal)
    }

    fn shorten(
        &self,
        state: &State,
        plan: &[SubgoalId],
        expansions: u64,
        limits: &Limits,
    ) -> Result<Option<Steps<Self>>, BoxError> {
        self.task.shorten(state, plan, expansions, limits)
    }

    fn simulated(&self) -> Simulated {
        self.task.simulated()
    }

    fn simulate(&self, batch: &[Attempt<State, SubgoalId>]) -> Result<Vec<Outcomes<State>>, BoxError> {
        self.task.simulate(batch)
    }

    fn allows(&self, state: &State, subgoal: &SubgoalId) -> bool {
        self.task.allows(state, subgoal)
    }

    fn cell(&self, state: &State) -> Option<u64> {
        self.task.cell(state)
    }

    fn district(&self, state: &State) -> Option<u64> {
        self.task.district(state)
    }

    fn family(&self, subgoal: &SubgoalId) -> Option<u64> {
        self.task.family(subgoal)
    }

    fn proposal_bytes(&self) -> usize {
        self.task.proposal_bytes()
    }

    fn heap_bytes(&self, state: &State) -> usize {
        self.task.heap_bytes(state)
    }

    fn fingerprint(&self) -> u64 {
        self.task.fingerprint()
    }
}
