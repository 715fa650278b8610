use std::hash::BuildHasher;
use std::ops::Deref;

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use subgoal_engine::{BoxError, Evaluation, Evaluator, Leaf};

use crate::condition::Literal;
use crate::{RelaxedPlan, State, SubgoalId, Task};

/// The extra steps and the prior of a subgoal that is in the relaxed plan for the nearest part of the goal, of one
/// that is in the rest of the relaxed plan, and of any other.
const STANDINGS: [(f32, f32); 3] = [(0.0, 1.0), (1.0, 0.5), (2.0, 0.2)];

/// A pending part of the goal counts as this many times the longest relaxed plan for one part at the start, so
/// that finishing a part is progress even if the next is far away.
const ERRAND: f32 = 1.5;

/// Below this many relaxed operators in a batch, waking other threads costs more than it saves.
const PARALLEL_OPERATORS: usize = 10_000;

/// The evaluator that needs no model: it ranks subgoals and counts steps by a relaxed plan.
///
/// Its value is a score. It counts only the risk of failing at once along that plan.
#[derive(Clone, Debug)]
pub struct Heuristic<T> {
    task: T,
    guide: Guide,
}

impl<T: Deref<Target = Task>> Heuristic<T> {
    /// An evaluator for `task`, which may be a reference or an `Arc`.
    pub fn new(task: T) -> Self {
        Self { guide: Guide::new(&task), task }
    }

    /// A number that tells this evaluator from others in a [`Cache`](subgoal_engine::Cache). Its costs follow from
    /// the task's start, which the task's own fingerprint leaves out.
    pub fn fingerprint(&self) -> u64 {
        fingerprint(&self.task)
    }
}

pub(crate) fn fingerprint(task: &Task) -> u64 {
    FxBuildHasher.hash_one(task.start())
}

/// A relaxed plan does every errand at once, so its length stays flat while the robot does one of them. The steps
/// therefore also count the way to the nearest unmet part of the goal, and a round of work for each part pending.
#[derive(Clone, Debug)]
struct Guide {
    /// The goal's literals, in order.
    parts: Vec<Literal>,
    /// The steps for a pending part.
    errand: f32,
}

impl Guide {
    fn new(task: &Task) -> Self {
        let mut parts = task.ground.goal.literals.to_vec();
        parts.sort_unstable();
        parts.dedup();
        let errand = ERRAND * task.relaxation.longest_plan(&task.start().bits, &parts);
        Self { parts, errand }
    }

    /// The parts that are unmet, or that `plan` may undo.
    fn pending(&self, task: &Task, state: &State, plan: &RelaxedPlan) -> usize {
        let is_unmet = |part: &Literal| state.bits.get(part.fact()) != part.is_positive();
        let mut pending: Vec<bool> = self.parts.iter().map(is_unmet).collect();
        for &subgoal in &plan.subgoals {
            task.subgoal(subgoal).effect.visit(&mut |effect| {
                let undone = effect.literals.iter().flat_map(|it| self.parts.binary_search(&it.negated()));
                undone.for_each(|part| pending[part] = true);
            });
        }
        pending.into_iter().filter(|&pending| pending).count()
    }

    fn evaluate(&self, task: &Task, leaf: &Leaf<State, SubgoalId>) -> Evaluation {
        let Some([plan, nearest]) = task.relaxation.plans(&leaf.state.bits, &self.parts) else {
            return Evaluation::score(0.0);
        };
        let later = self.pending(task, &leaf.state, &plan).saturating_sub(1);
        let steps = plan.steps + if later > 0 { nearest.steps + self.errand * later as f32 } else { 0.0 };
        let safety = |subgoal: SubgoalId| task.safety(&leaf.state, subgoal) as f32;
        // The floor keeps a step that is fatal now, but may not be when its turn comes, from erasing the ranking.
        let score = plan.subgoals.iter().map(|&subgoal| safety(subgoal).max(0.1)).product::<f32>().max(1e-30);
        let (mut priors, mut values, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for &subgoal in &leaf.subgoals {
            let standing =
                [&nearest, &plan].iter().position(|plan| plan.subgoals.binary_search(&subgoal).is_ok());
            let (detour, prior) = STANDINGS[standing.unwrap_or(2)];
            priors.push(prior);
            values.push(if standing.is_some() { score } else { score * safety(subgoal) });
            lengths.push(steps + detour);
        }
        Evaluation::score(score)
            .with_steps(steps)
            .with_priors(priors)
            .with_subgoal_values(values)
            .with_subgoal_steps(lengths)
    }
}

impl<T: Deref<Target = Task>> Evaluator<State, SubgoalId> for Heuristic<T> {
    fn evaluate(&mut self, leaves: &[Leaf<State, SubgoalId>]) -> Result<Vec<Evaluation>, BoxError> {
        let (task, guide) = (&*self.task, &self.guide);
        Ok(match leaves.len() > 1 && leaves.len() * task.relaxation.size() > PARALLEL_OPERATORS {
            true => leaves.par_iter().map(|leaf| guide.evaluate(task, leaf)).collect(),
            false => leaves.iter().map(|leaf| guide.evaluate(task, leaf)).collect(),
        })
    }
}
