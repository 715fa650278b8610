//! The plan as a tree: what to do after each thing that the robot may see.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use subgoal_engine::Status;

use super::TaskSearch;
use crate::belief::{Belief, CERTAIN};
use crate::{Call, Error, Fact, Numbers, State, SubgoalId, Task};

/// A tree has the likeliest steps up to this many.
pub(super) const MOST_STEPS: usize = 256;

/// A step of a plan that branches. Branches that lead to the same belief share their steps, and a retry leads back to its own.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TreeStep {
    /// What to do. With none the robot stops, and wins if the goal holds.
    pub subgoal: Option<Call>,
    /// What may come of it.
    pub outcomes: Vec<TreeOutcome>,
}

/// One thing that the robot may see after a step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TreeOutcome {
    /// Its probability, once the step is taken.
    pub probability: f64,
    /// What the sensor says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saw: Option<bool>,
    /// The facts in sight that become true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<Fact>,
    /// Those that become false.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<Fact>,
    /// The numbers that change, with their new values.
    #[serde(skip_serializing_if = "Numbers::is_empty")]
    pub numbers: Numbers,
    /// Whether it ends the episode.
    pub status: Status,
    /// The place of the next step. An open outcome has none if the search or the tree ends here: ask again from there.
    pub next: Option<usize>,
}

impl TreeOutcome {
    fn ending(probability: f64, status: Status) -> Self {
        Self {
            probability,
            saw: None,
            add: Vec::new(),
            remove: Vec::new(),
            numbers: Numbers::new(),
            status,
            next: None,
        }
    }

    fn seen(task: &Task, before: &State, after: &Belief) -> Self {
        let is_seen = |&fact: &u32| task.ground.is_basic(fact) && task.ground.senses().is_in_sight(fact);
        let spelt = |fact| task.start_scene().spelt(&task.fact(fact));
        let [add, remove] = [(&after.bits, before.bits()), (before.bits(), &after.bits)]
            .map(|(one, other)| one.ones_where(other, |a, b| a & !b).filter(is_seen).map(spelt).collect());
        let moved =
            task.number_terms().zip(after.numbers.iter().zip(before.numbers())).filter(|(_, (a, b))| a != b);
        let numbers =
            moved.map(|(term, (number, _))| (task.start_scene().spelt(&term), number.get())).collect();
        Self { add, remove, numbers, ..Self::ending(0.0, Status::Open) }
    }
}

/// The policy of `search` from `root`, where it has this `plan` and `horizon`. The first step is the root's.
pub(super) fn tree(
    task: &Task,
    search: &TaskSearch,
    root: &State,
    plan: &[SubgoalId],
    horizon: Option<u32>,
) -> Result<Vec<TreeStep>, Error> {
    let planned: FxHashMap<&State, SubgoalId> =
        [root].into_iter().chain(search.predicted()).zip(plan.iter().copied()).collect();
    let (mut steps, mut places) = (Vec::<TreeStep>::new(), FxHashMap::default());
    // Each entry has a state, the steps left there, and the outcome that leads to it. The bits of probabilities sort as they do.
    let (mut entries, mut queue) =
        (vec![(root.clone(), horizon, None)], BinaryHeap::from([(1_f64.to_bits(), 0)]));
    while let Some((chance, entry)) = queue.pop() {
        let (state, left, from): (State, Option<u32>, Option<(usize, usize)>) = entries[entry].clone();
        let (key, policy) = ((state.clone(), left), search.policy(&state, left));
        let subgoal = if left.is_some() && from.is_some() { policy } else { planned.get(&state).or(policy) };
        if let Some(&subgoal) = subgoal.filter(|_| steps.len() < MOST_STEPS && !places.contains_key(&key)) {
            let mut outcomes = Vec::new();
            if subgoal == SubgoalId::STOP {
                outcomes.push(TreeOutcome::ending(task.goal_chance(&state)?, Status::Goal));
            } else {
                for outcome in task.sightings(task.belief(&state), subgoal, true)? {
                    let (seen, probability) =
                        (TreeOutcome::seen(task, &state, &outcome.after), outcome.probability);
                    let after = task.settle_belief(outcome.after)?;
                    outcomes.push(TreeOutcome {
                        probability,
                        saw: outcome.saw,
                        status: after.status(),
                        ..seen
                    });
                    queue.push(((f64::from_bits(chance) * probability).to_bits(), entries.len()));
                    entries.push((
                        after,
                        left.map(|it| it.saturating_sub(1)),
                        Some((steps.len(), outcomes.len() - 1)),
                    ));
                }
            }
            let survival: f64 = outcomes.iter().map(|outcome| outcome.probability).sum();
            outcomes
                .extend((survival < CERTAIN).then(|| TreeOutcome::ending(1.0 - survival, Status::Failed)));
            places.insert(key.clone(), steps.len());
            steps.push(TreeStep {
                subgoal: (subgoal != SubgoalId::STOP).then(|| task.named(subgoal)),
                outcomes,
            });
        }
        from.into_iter()
            .for_each(|(step, outcome)| steps[step].outcomes[outcome].next = places.get(&key).copied());
    }
    Ok(steps)
}
