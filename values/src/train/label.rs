//! Bounds the value of best play in each logged state, by searching from it.
//!
//! The log says which states matter, and the outcomes' probabilities take the luck out of what followed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use subgoal_engine::{Answer, Evaluation, Evaluator, Leaf, Limits, Options, Search};
use subgoal_graph::{Heuristic, State, SubgoalId, Task, TaskEvaluator, with_stops};

use super::replay::{Known, Node, Replay};
use crate::{Error, Model, Progress, scorer};

/// The most expansions that one state gets, and the memory for one task.
const STATE_BUDGET: u64 = 20_000;
const MEMORY: usize = 512 << 20;

/// An expansion of a belief counts as this many. It is far slower, and with a noisy sensor no proof ends the search.
const BELIEF_EXPANSION: u64 = 16;

/// Labels `replay`'s nodes with about `budget` expansions in all. With a model, the bounds are those of
/// its learned risk.
pub(super) fn label(
    replay: &mut Replay,
    model: Option<&Model>,
    budget: u64,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(), Error> {
    let (total, done) = (replay.nodes.len(), AtomicUsize::new(0));
    let mut by_task: Vec<Vec<&mut Node>> = replay.tasks.iter().map(|_| Vec::new()).collect();
    replay.nodes.iter_mut().for_each(|node| by_task[node.task].push(node));
    by_task.into_par_iter().zip(&replay.tasks).with_max_len(1).try_for_each(|(mut nodes, task)| {
        let mut labeller = Labeller {
            search: Search::new(&**task, Options::default().keep_unreachable(true))?,
            evaluator: evaluator(task, model)?,
            left: budget * nodes.len() as u64 / total.max(1) as u64,
            states: FxHashMap::default(),
        };
        // States near the goal are cheap to prove, and the rest build on them.
        nodes.sort_by_cached_key(|node| task.relaxed_plan(&node.state).map_or(0, |plan| plan.subgoals.len()));
        for node in &mut nodes {
            labeller.label_state(node)?;
            progress(Progress::new("labelling", done.fetch_add(1, Ordering::Relaxed) + 1, total));
        }
        // Learned risk is in the search's candidates but not in the task's own outcomes.
        nodes.iter_mut().filter(|_| model.is_none()).try_for_each(|node| labeller.label_subgoals(node))
    })
}

/// Where the hazards give all the risk, the network has nothing to add yet, and the heuristic guides the search.
fn evaluator(task: &Arc<Task>, model: Option<&Model>) -> Result<TaskEvaluator, Error> {
    let Some(model) = model.filter(|model| model.network_share() == 0.0).cloned() else {
        return scorer(model).evaluator(Arc::clone(task)).map_err(Error::from_evaluator);
    };
    let (task, mut heuristic, common) =
        (Arc::clone(task), Heuristic::new(Arc::clone(task)), model.table(task));
    Ok(Box::new(move |leaves: &[Leaf<State, SubgoalId>]| {
        let with_risk = |(evaluation, Leaf { state, subgoals, .. }): (Evaluation, &Leaf<_, _>)| {
            let hazards = model.layout().hazards.iter();
            let risks = hazards.flat_map(|it| it.survivals(&task, state, &common.at(&task, state), subgoals));
            Ok(evaluation.with_further_risk(subgoals.len(), risks.collect())?)
        };
        with_stops(&task, leaves, |leaves| {
            heuristic.evaluate(leaves)?.into_iter().zip(leaves).map(with_risk).collect()
        })
    }))
}

struct Labeller<'a> {
    search: Search<&'a Task>,
    evaluator: TaskEvaluator,
    left: u64,
    states: FxHashMap<State, Known>,
}

impl Labeller<'_> {
    fn search(&mut self, state: &State) -> Result<(Known, Answer<SubgoalId>), Error> {
        let price = if state.is_unsure() { BELIEF_EXPANSION } else { 1 };
        let limits = Limits::unlimited().budget((self.left.min(STATE_BUDGET) / price).max(1)).memory(MEMORY);
        let answer = self.search.run(state, &mut *self.evaluator, &limits)?;
        self.left = self.left.saturating_sub(price * answer.stats.expansions);
        let steps = answer.plan_complete.then_some(answer.plan.len() as f32);
        let known = Known { lower: answer.lower as f32, upper: answer.upper as f32, steps };
        self.states.insert(state.clone(), known);
        Ok((known, answer))
    }

    fn label_state(&mut self, node: &mut Node) -> Result<(), Error> {
        let answer;
        (node.known, answer) = self.search(&node.state)?;
        node.best = answer.subgoal;
        let places: FxHashMap<SubgoalId, usize> = node.subgoals.iter().copied().zip(0..).collect();
        for candidate in answer.candidates {
            if let Some(&index) = places.get(&candidate.subgoal) {
                node.known_subgoals[index] =
                    Known { lower: candidate.lower as f32, upper: candidate.upper as f32, steps: None };
            }
        }
        Ok(())
    }

    /// A proof at a state leaves its worse subgoals open, so search from their outcomes too.
    fn label_subgoals(&mut self, node: &mut Node) -> Result<(), Error> {
        for (&subgoal, known) in node.subgoals.iter().zip(&mut node.known_subgoals) {
            if self.left == 0 {
                break;
            }
            let (mut lower, mut upper, mut steps, mut moved) = (0.0, 0.0, 0.0, 0.0);
            for (outcome, probability) in self.search.domain().expected_successors(&node.state, subgoal)? {
                if outcome != node.state {
                    let after = match self.states.get(&outcome) {
                        Some(&after) => after,
                        None => self.search(&outcome)?.0,
                    };
                    let probability = probability as f32;
                    lower += probability * after.lower;
                    upper += probability * after.upper;
                    steps += probability * after.lower * after.steps.unwrap_or(0.0);
                    moved += probability;
                }
            }
            if moved > 0.0 {
                let steps = (lower > 0.0).then(|| 1.0 + steps / lower);
                *known = Known {
                    lower: known.lower.max(lower / moved),
                    upper: known.upper.min(upper / moved),
                    steps,
                };
            }
        }
        Ok(())
    }
}
