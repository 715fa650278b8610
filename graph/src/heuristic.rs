use std::ops::Deref;

use rayon::prelude::*;
use subgoal_engine::{BoxError, Evaluation, Evaluator, Leaf};

use crate::{State, SubgoalId, Task};

/// A subgoal outside the relaxed plan is taken to cost this many more steps, and gets this share of the
/// prior of one inside it.
const DETOUR: f32 = 2.0;
const OUTSIDER_PRIOR: f32 = 0.2;

/// Below this many relaxed operators in a batch, waking other threads costs more than it saves.
const PARALLEL_OPERATORS: usize = 10_000;

/// The evaluator that needs no model: it ranks subgoals and counts steps by a relaxed plan.
///
/// Its value is a score. It counts only the risk of failing at once along that plan.
#[derive(Clone, Debug)]
pub struct Heuristic<T>(T);

impl<T: Deref<Target = Task>> Heuristic<T> {
    /// An evaluator for `task`, which may be a reference or an `Arc`.
    pub fn new(task: T) -> Self {
        Self(task)
    }
}

fn evaluate(task: &Task, leaf: &Leaf<State, SubgoalId>) -> Evaluation {
    let Some(plan) = task.relaxed_plan(&leaf.state) else { return Evaluation::score(0.0) };
    let safety = |subgoal: SubgoalId| task.safety(&leaf.state, subgoal) as f32;
    // The floor keeps a step that is fatal now, but may not be when its turn comes, from erasing the ranking.
    let score = plan.subgoals.iter().map(|&subgoal| safety(subgoal).max(0.1)).product::<f32>().max(1e-30);
    let column = |entry: &dyn Fn(SubgoalId, bool) -> f32| {
        leaf.subgoals
            .iter()
            .map(|&subgoal| entry(subgoal, plan.subgoals.binary_search(&subgoal).is_ok()))
            .collect()
    };
    Evaluation::score(score)
        .with_steps(plan.steps)
        .with_priors(column(&|_, planned| if planned { 1.0 } else { OUTSIDER_PRIOR }))
        .with_subgoal_steps(column(&|_, planned| if planned { plan.steps } else { plan.steps + DETOUR }))
        .with_subgoal_values(column(&|subgoal, planned| {
            if planned { score } else { score * safety(subgoal) }
        }))
}

impl<T: Deref<Target = Task>> Evaluator<State, SubgoalId> for Heuristic<T> {
    fn evaluate(&mut self, leaves: &[Leaf<State, SubgoalId>]) -> Result<Vec<Evaluation>, BoxError> {
        let task = &*self.0;
        Ok(match leaves.len() > 1 && leaves.len() * task.relaxation.size() > PARALLEL_OPERATORS {
            true => leaves.par_iter().map(|leaf| evaluate(task, leaf)).collect(),
            false => leaves.iter().map(|leaf| evaluate(task, leaf)).collect(),
        })
    }
}
