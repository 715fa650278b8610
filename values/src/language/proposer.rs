use std::ops::Deref;
use std::sync::Arc;

use subgoal_engine::{BoxError, Evaluation, Evaluator, Leaf};
use subgoal_graph::{Scorer, Skills, State, SubgoalId, Task, TaskEvaluator};

use super::{LanguageModel, prompt, shares};
use crate::Error;

/// A language model as the search's proposer. The priors that it gives are the likelihoods of the subgoals' words,
/// given the instruction and the scene. Search with [`Ranking::Prior`](subgoal_engine::Ranking::Prior), so that
/// they decide what the width keeps.
#[derive(Clone)]
pub struct Proposer {
    model: Arc<dyn LanguageModel>,
    instruction: Option<String>,
}

impl std::fmt::Debug for Proposer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Proposer({}, {:?})", self.model.fingerprint(), self.instruction)
    }
}

impl Proposer {
    /// A proposer whose instruction is each scene's goal.
    pub fn new(model: Arc<dyn LanguageModel>) -> Self {
        Self { model, instruction: None }
    }

    /// The task in words, in place of the goal's formula.
    pub fn instruction(self, instruction: impl Into<String>) -> Self {
        Self { instruction: Some(instruction.into()), ..self }
    }

    /// The probability of each of `subgoals` being the next, among those.
    pub fn priors(&self, task: &Task, state: &State, subgoals: &[SubgoalId]) -> Result<Vec<f32>, Error> {
        if subgoals.len() < 2 {
            return Ok(vec![1.0; subgoals.len()]);
        }
        let prompt = prompt::next_step(&prompt::situation(&task.scene(state), self.instruction.as_deref()));
        // The full stop keeps `pick box1` from gaining the likelihood of `pick box12`.
        let answers: Vec<_> = subgoals.iter().map(|&subgoal| task.call(subgoal).words() + ".").collect();
        Ok(shares(&self.model.likelihoods(&prompt, &answers)?)
            .into_iter()
            .map(|share| share as f32)
            .collect())
    }

    /// `scorer` with this proposer's priors in place of its own.
    pub fn over(self, scorer: Arc<dyn Scorer>) -> Arc<dyn Scorer> {
        Arc::new(Proposing { proposer: self, scorer })
    }

    /// `evaluator` with this proposer's priors in place of its own.
    pub fn around<E: Evaluator<State, SubgoalId> + Send + ?Sized, T: Deref<Target = Task> + Send>(
        &self,
        mut evaluator: Box<E>,
        task: T,
    ) -> impl Evaluator<State, SubgoalId> + Send + use<E, T> {
        let proposer = self.clone();
        move |leaves: &[Leaf<State, SubgoalId>]| -> Result<Vec<Evaluation>, BoxError> {
            let with_priors = |(evaluation, leaf): (Evaluation, &Leaf<_, _>)| {
                Ok(evaluation.with_priors(proposer.priors(&task, &leaf.state, &leaf.subgoals)?))
            };
            evaluator.evaluate(leaves)?.into_iter().zip(leaves).map(with_priors).collect()
        }
    }
}

struct Proposing {
    proposer: Proposer,
    scorer: Arc<dyn Scorer>,
}

/// A prompt lists all the facts of a scene, and none of its attributes.
impl Scorer for Proposing {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        Ok(Box::new(self.proposer.around(self.scorer.evaluator(Arc::clone(&task))?, task)))
    }

    fn check(&self, skills: &Skills) -> Result<(), BoxError> {
        self.scorer.check(skills)
    }

    fn learned_sampler(&self, task: &Task) -> Option<Arc<dyn subgoal_graph::LearnedSampler>> {
        self.scorer.learned_sampler(task)
    }

    fn risk_rules(&self) -> Vec<subgoal_graph::RiskRule> {
        self.scorer.risk_rules()
    }

    fn posterior(&self, task: &Task, steps: &[(&State, SubgoalId)]) -> subgoal_graph::Posterior {
        self.scorer.posterior(task, steps)
    }

    fn blame(
        &self,
        task: &Task,
        state: &State,
        subgoal: SubgoalId,
        risk: f64,
    ) -> Option<subgoal_graph::Cause> {
        self.scorer.blame(task, state, subgoal, risk)
    }

    fn learns_failures(&self) -> bool {
        self.scorer.learns_failures()
    }

    fn untested(&self) -> &[subgoal_graph::Untested] {
        self.scorer.untested()
    }

    fn doubts(&self, task: &Task) -> Vec<String> {
        self.scorer.doubts(task)
    }

    fn reads(&self, attribute: &str) -> bool {
        self.scorer.reads(attribute)
    }
}
