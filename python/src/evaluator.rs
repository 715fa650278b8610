//! A Python evaluator or proposer, called once a batch.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use subgoal::engine::{Evaluation, Leaf, Survival};
use subgoal::graph::{LearnedSampler, Posterior, State, SubgoalId, TaskEvaluator};
use subgoal::{BoxError, Config, Scorer, Skills, Task};

use crate::batch::Batch;
use crate::error::callback;
use crate::networks::Model;

/// Single-precision arrays in the machine's byte order, whose shapes `_hooks.py` has checked. The first three have
/// a number for each leaf, and the others a row.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Columns {
    values: Option<PyBackedBytes>,
    steps: Option<PyBackedBytes>,
    spread: Option<PyBackedBytes>,
    priors: Option<PyBackedBytes>,
    subgoal_values: Option<PyBackedBytes>,
    subgoal_steps: Option<PyBackedBytes>,
    calibrated: bool,
    /// For each subgoal, three numbers: the evaluator's own survival, and that of a risk function.
    survival: Option<PyBackedBytes>,
    risk: Option<PyBackedBytes>,
}

impl Columns {
    /// The evaluations of `leaves`. Without values of its own, it lays its columns over those of `fallback`.
    pub fn evaluations<S, G>(
        &self,
        leaves: &[Leaf<S, G>],
        fallback: impl FnOnce() -> Result<Vec<Evaluation>, BoxError>,
    ) -> Result<Vec<Evaluation>, BoxError> {
        let mut evaluations = match self.values {
            Some(_) if self.calibrated => vec![Evaluation::probability(0.0); leaves.len()],
            Some(_) => vec![Evaluation::score(0.0); leaves.len()],
            None => fallback()?,
        };
        let row = |column: &Option<PyBackedBytes>, place: usize, count: usize| {
            let (numbers, _) = column.as_ref()?.as_chunks::<4>();
            let row = numbers.iter().skip(place * (numbers.len() / leaves.len())).take(count);
            Some(row.copied().map(f32::from_ne_bytes).collect::<Vec<_>>())
        };
        for (place, (evaluation, leaf)) in evaluations.iter_mut().zip(leaves).enumerate() {
            for (number, column) in [
                (&mut evaluation.value, &self.values),
                (&mut evaluation.steps, &self.steps),
                (&mut evaluation.spread, &self.spread),
            ] {
                *number = row(column, place, 1).and_then(|row| row.first().copied()).unwrap_or(*number);
            }
            for (list, column) in [
                (&mut evaluation.priors, &self.priors),
                (&mut evaluation.subgoal_values, &self.subgoal_values),
                (&mut evaluation.subgoal_steps, &self.subgoal_steps),
            ] {
                *list = row(column, place, leaf.subgoals.len()).or(list.take());
            }
        }
        let with_risks = |(place, (mut evaluation, leaf)): (usize, (Evaluation, &Leaf<S, G>))| {
            let count = leaf.subgoals.len();
            let survivals = |column: &Option<PyBackedBytes>| {
                let numbers = row(column, place, 3 * count)?;
                let each = numbers.as_chunks().0.iter();
                Some(
                    each.map(|&[achieved, unchanged, failed]| Survival { achieved, unchanged, failed })
                        .collect(),
                )
            };
            if let Some(own) = survivals(&self.survival) {
                // The evaluator's values allow for its own risks already.
                let weighed = evaluation.clone().with_further_risk(count, own)?;
                evaluation.survival = weighed.survival;
                evaluation.subgoal_values = evaluation.subgoal_values.or(weighed.subgoal_values);
            }
            Ok(survivals(&self.risk)
                .into_iter()
                .try_fold(evaluation, |it, risk| it.with_further_risk(count, risk))?)
        };
        evaluations.into_iter().zip(leaves).enumerate().map(with_risks).collect()
    }
}

/// A callable from `_hooks.scene_hook`, and whether it adds a risk that the model knows nothing of.
pub type Hook = (Py<PyAny>, bool);

/// `config` with the network or the heuristic under `hook`, which gets the leaves as a [`Batch`]. With no hook it only looks out for Ctrl-C.
pub fn guided(config: Config, model: Option<&Model>, hook: Option<Hook>) -> Config {
    let config = Config { model: model.map(|model| model.0.clone()), ..config };
    let adds_risk = hook.as_ref().is_some_and(|hook| hook.1);
    let hooked = Hooked { own: config.scorer(), hook: hook.map(|hook| Arc::new(hook.0)), adds_risk };
    Config { batch: Some(config.batch()), scorer: Some(Arc::new(hooked)), ..config }
}

struct Hooked {
    own: Arc<dyn Scorer>,
    hook: Option<Arc<Py<PyAny>>>,
    adds_risk: bool,
}

/// A hook may read any fact or attribute.
#[deny(clippy::missing_trait_methods, reason = "a default would hide what it wraps")]
impl Scorer for Hooked {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        Ok(hooked(self.hook.clone(), self.own.evaluator(Arc::clone(&task))?, task))
    }

    fn check(&self, skills: &Skills) -> Result<(), BoxError> {
        self.own.check(skills)
    }

    fn learned_sampler(&self, task: &Task) -> Option<Arc<dyn LearnedSampler>> {
        self.own.learned_sampler(task)
    }

    fn risk_rules(&self) -> Vec<subgoal::graph::RiskRule> {
        if self.adds_risk { Vec::new() } else { self.own.risk_rules() }
    }

    fn posterior(&self, task: &Task, steps: &[(&State, SubgoalId)]) -> Posterior {
        let own = self.own.posterior(task, steps);
        if self.adds_risk { Posterior { draws: Vec::new(), ..own } } else { own }
    }

    fn blame(&self, task: &Task, state: &State, subgoal: SubgoalId, risk: f64) -> Option<subgoal::Cause> {
        self.own.blame(task, state, subgoal, risk)
    }

    fn learns_failures(&self) -> bool {
        self.own.learns_failures()
    }

    fn untested(&self) -> &[subgoal::graph::Untested] {
        self.own.untested()
    }

    fn doubts(&self, task: &Task) -> Vec<String> {
        self.own.doubts(task)
    }

    fn needs_all_facts(&self) -> bool {
        self.hook.is_some() || self.own.needs_all_facts()
    }

    fn reads(&self, attribute: &str) -> bool {
        self.hook.is_some() || self.own.reads(attribute)
    }

    fn cache_key(&self, task: &Task) -> Option<u64> {
        self.own.cache_key(task).filter(|_| self.hook.is_none())
    }

    fn is_heuristic(&self) -> bool {
        self.hook.is_none() && self.own.is_heuristic()
    }
}

fn hooked(hook: Option<Arc<Py<PyAny>>>, mut own: TaskEvaluator, task: Arc<Task>) -> TaskEvaluator {
    Box::new(move |leaves: &[Leaf<State, SubgoalId>]| {
        let Some(hook) = &hook else { return callback(|_| Ok(())).and_then(|()| own.evaluate(leaves)) };
        let batch = Batch::new(Arc::clone(&task), leaves.to_vec());
        let columns: Columns = callback(|py| hook.bind(py).call1((batch,))?.extract())?;
        columns.evaluations(leaves, || own.evaluate(leaves))
    })
}
