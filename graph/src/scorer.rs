//! What guides a search on scene graphs.

use std::sync::Arc;

use subgoal_engine::{BoxError, Evaluator};

use crate::{
    Cause, Heuristic, LearnedSampler, Posterior, RiskRule, Skills, State, SubgoalId, Task, Untested,
};

/// An evaluator that is set up for one task.
pub type TaskEvaluator = Box<dyn Evaluator<State, SubgoalId> + Send>;

/// Makes an evaluator for each task, and says what that evaluator must see. A closure from a task to an evaluator is
/// one, and sees everything.
pub trait Scorer: Send + Sync {
    /// The evaluator for `task`.
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError>;

    /// Fails if it cannot serve `skills`. It is asked before the slow work of grounding.
    fn check(&self, _skills: &Skills) -> Result<(), BoxError> {
        Ok(())
    }

    /// Its learned sampler of control values for `task`, if it has one.
    fn learned_sampler(&self, _task: &Task) -> Option<Arc<dyn LearnedSampler>> {
        None
    }

    /// All the risk that it has learned, if it has that as rules. A warm start then plans as if the skills stated them.
    fn risk_rules(&self) -> Vec<RiskRule> {
        Vec::new()
    }

    /// Whether its risk takes the place of any [estimate in learned skills](Skills::without_unexplained_failures).
    fn learns_failures(&self) -> bool {
        false
    }

    /// The conditions of its skills that an exploring agent should try to do without.
    fn untested(&self) -> &[Untested] {
        &[]
    }

    /// How sure it is of the risk that it has learned for each of `steps`.
    fn posterior(&self, _task: &Task, _steps: &[(&State, SubgoalId)]) -> Posterior {
        Posterior::none()
    }

    /// Where most of the `risk` that it has learned for a subgoal comes from, if it can say.
    fn blame(&self, _task: &Task, _state: &State, _subgoal: SubgoalId, _risk: f64) -> Option<Cause> {
        None
    }

    /// Why it cannot be trusted in the start scene of `task`, if it cannot.
    fn doubts(&self, _task: &Task) -> Vec<String> {
        Vec::new()
    }

    /// Whether states must keep the facts that no skill or goal can read again. Dropping those merges states.
    fn needs_all_facts(&self) -> bool {
        true
    }

    /// Whether its evaluations depend on `attribute`. A search outlasts a change of any other.
    fn reads(&self, _attribute: &str) -> bool {
        true
    }

    /// A number that tells its evaluator for `task` from others in a [`Cache`](subgoal_engine::Cache). With none,
    /// its evaluations are not cached.
    fn cache_key(&self, _task: &Task) -> Option<u64> {
        None
    }

    /// Whether it is the [`HeuristicScorer`].
    fn is_heuristic(&self) -> bool {
        false
    }
}

impl<F: Fn(Arc<Task>) -> Result<TaskEvaluator, BoxError> + Send + Sync> Scorer for F {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        self(task)
    }
}

/// The scorer that needs no model: it gives each task its [`Heuristic`].
#[derive(Clone, Copy, Debug, Default)]
pub struct HeuristicScorer;

impl Scorer for HeuristicScorer {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        Ok(Box::new(Heuristic::new(task)))
    }

    fn needs_all_facts(&self) -> bool {
        false
    }

    fn reads(&self, _: &str) -> bool {
        false
    }

    fn cache_key(&self, task: &Task) -> Option<u64> {
        Some(crate::heuristic::fingerprint(task))
    }

    fn is_heuristic(&self) -> bool {
        true
    }
}
