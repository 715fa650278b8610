//! A first whole plan, by lazy weighted best-first search over each subgoal's likeliest outcome.
//!
//! A value that is a little too high before a risk that cannot be avoided makes every other subgoal look better than taking
//! it, and a search by value alone never gets to the goal. Here a subgoal's priority is its hazard, so far and to come, plus
//! a weight times its steps to go. The weight doubles while the search comes no nearer, so the first step forward to win is
//! the one that risks the least. The search then commits to it, and comes back only from a dead end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use subgoal_engine::{BoxError, Evaluation, Leaf, Limits, Options, Status};

use super::Steps;
use crate::{Error, State, SubgoalId, Task};

/// The hazard that a step counts as at first, and at most just after a step forward.
const LEAST_WEIGHT: f64 = 1e-5;
const USUAL_WEIGHT: f64 = 0.01;

/// At this weight the steps alone decide.
const MOST_WEIGHT: f64 = 16.0;

/// The expansions for each doubling of the weight: as many as the budget could spare at every step, within these bounds.
const PATIENCE: [u64; 2] = [2, 16];

/// After this many expansions with no step forward, the task is too hard for so simple a search.
const MOST_FRUITLESS: u64 = 1024;

/// What guides the search in one state.
pub(super) struct Guidance {
    /// The subgoals that may be taken.
    pub leaf: Leaf<State, SubgoalId>,
    /// The heuristic's evaluation, whose steps tell progress.
    pub steps: Evaluation,
    /// Another evaluator's, if its values and its risk are to be used.
    pub values: Option<Evaluation>,
}

struct Node {
    state: State,
    from: Option<(usize, SubgoalId)>,
    /// Of the way here.
    hazard: f64,
    steps: f32,
}

/// A subgoal that has yet to be tried.
struct Entry {
    node: usize,
    subgoal: SubgoalId,
    /// Its own learned hazard.
    learned: f64,
    /// Of the best way to the goal through it, and the steps from its node on.
    hazard: f64,
    steps: f32,
}

/// The entries since some commitment, in the order of one weight.
#[derive(Default)]
struct Queue(BinaryHeap<Reverse<(u64, usize)>>);

struct Dive<'a> {
    task: &'a Task,
    options: &'a Options,
    nodes: Vec<Node>,
    entries: Vec<Entry>,
    /// Since the last commitment. A precaution may lie back the way that it came.
    seen: FxHashSet<State>,
    /// The last is the present one.
    queues: Vec<Queue>,
    weight: f64,
    /// The node that it has committed to.
    anchor: usize,
}

/// The way from `start` to the goal, which is about `distance` steps off, or as far as `limits` allow. With it comes the count
/// of expansions. It starts from `weight`, and leaves its own there if it is cut short, so that short ones add up.
pub(super) fn dive(
    task: &Task,
    start: &State,
    distance: u64,
    weight: &mut f64,
    options: &Options,
    limits: &Limits,
    guide: &mut dyn FnMut(&State) -> Result<Option<Guidance>, BoxError>,
) -> Result<(Steps, usize), BoxError> {
    let (nodes, entries, seen) = (Vec::new(), Vec::new(), FxHashSet::from_iter([start.clone()]));
    let mut dive = Dive {
        task,
        options,
        nodes,
        entries,
        seen,
        queues: vec![Queue::default()],
        weight: std::mem::take(weight).max(LEAST_WEIGHT),
        anchor: 0,
    };
    let (mut next, mut fruitless) =
        (Some(Node { state: start.clone(), from: None, hazard: 0.0, steps: 0.0 }), 0);
    let (mut end, [least, most]) = (None, PATIENCE);
    let patience = (limits.most_expansions() / (most * distance.max(1))).clamp(least, most);
    while let Some(node) = next {
        if node.state.status() == Status::Goal {
            end = node.from;
            break;
        }
        if dive.nodes.len() as u64 >= limits.most_expansions() || limits.are_spent() {
            end = dive.nodes.get(dive.anchor).and_then(|anchor| anchor.from);
            *weight = dive.weight;
            break;
        }
        let (guidance, anchor) = (guide(&node.state)?, dive.anchor);
        dive.expand(node, guidance)?;
        next = dive.advance()?.filter(|_| fruitless < MOST_FRUITLESS);
        fruitless = if dive.anchor == anchor { fruitless + 1 } else { 0 };
        if fruitless > 0 && fruitless % patience == 0 && dive.weight < MOST_WEIGHT {
            dive.reweigh(2.0 * dive.weight);
        }
    }
    let way = std::iter::successors(end, |&(node, _)| dive.nodes[node].from);
    let mut steps: Vec<_> = way.map(|(node, subgoal)| (dive.nodes[node].state.clone(), subgoal)).collect();
    steps.reverse();
    Ok((steps, dive.nodes.len()))
}

/// The outcomes of `subgoal` that move on and may still win, and the hazard of trying it until something changes.
pub(super) fn onward(
    task: &Task,
    state: &State,
    subgoal: SubgoalId,
) -> Result<(Vec<(State, f64)>, f64), Error> {
    let mut outcomes = task.successors(state, subgoal)?;
    outcomes.retain(|(after, _)| after != state);
    let moved: f64 = outcomes.iter().map(|it| it.1).sum();
    outcomes.retain(|(after, _)| matches!(after.status(), Status::Open | Status::Goal));
    let spared: f64 = outcomes.iter().map(|it| it.1).sum();
    Ok((outcomes, (moved / spared).ln()))
}

/// `steps`, less those that only lead back to an earlier state.
pub(super) fn without_loops(steps: impl IntoIterator<Item = (State, SubgoalId)>) -> Steps {
    let steps: Steps = steps.into_iter().collect();
    let last: FxHashMap<&State, usize> = steps.iter().map(|step| &step.0).zip(0..).collect();
    let leaving = |place: usize| steps.get(place).map(|step| last[&step.0]);
    std::iter::successors(leaving(0), |&place| leaving(place + 1)).map(|place| steps[place].clone()).collect()
}

impl Dive<'_> {
    fn push(&mut self, number: usize) {
        let Entry { hazard, steps, .. } = self.entries[number];
        // The bits of floats that are not negative sort as the floats do.
        let priority = (hazard + self.weight * f64::from(steps)).abs().to_bits();
        self.queues.last_mut().into_iter().for_each(|queue| queue.0.push(Reverse((priority, number))));
    }

    fn reweigh(&mut self, weight: f64) {
        self.weight = weight;
        let waiting = self.queues.last_mut().map(std::mem::take).unwrap_or_default();
        waiting.0.into_iter().for_each(|Reverse((_, number))| self.push(number));
    }

    fn expand(&mut self, mut node: Node, guidance: Option<Guidance>) -> Result<(), BoxError> {
        if let Some(Guidance { leaf, steps, values }) = guidance {
            node.steps = steps.steps;
            let (values, seed) = (values.as_ref().unwrap_or(&steps), FxBuildHasher.hash_one(&node.state));
            for place in self.options.kept(values, leaf.subgoals.len(), seed)? {
                let value = values.subgoal_values.as_ref().map_or(values.value, |all| all[place]);
                let survival = values.survival.as_ref().map(|all| all[place]);
                let entry = Entry {
                    node: self.nodes.len(),
                    subgoal: leaf.subgoals[place],
                    learned: survival.map_or(0.0, |it| f64::from(it.failed / it.achieved).ln_1p()),
                    hazard: node.hazard - f64::from(value).ln(),
                    steps: steps.subgoal_steps.as_ref().map_or(steps.steps, |all| all[place]),
                };
                if (entry.hazard + entry.learned).is_finite() {
                    self.entries.push(entry);
                    self.push(self.entries.len() - 1);
                }
            }
        }
        self.nodes.push(node);
        Ok(())
    }

    /// Tries the best entries until one leads to a new state.
    fn advance(&mut self) -> Result<Option<Node>, BoxError> {
        while let Some(queue) = self.queues.last_mut() {
            let Some(Reverse((_, number))) = queue.0.pop() else {
                self.queues.pop();
                self.reweigh(self.weight);
                continue;
            };
            let Entry { node, subgoal, learned, .. } = self.entries[number];
            let before = &self.nodes[node];
            let (mut outcomes, stated) = onward(self.task, &before.state, subgoal)?;
            let hazard = before.hazard + learned + stated;
            outcomes.retain(|(after, _)| !self.has_seen(after));
            // In a belief it follows the likeliest world. The likeliest reading of each look may be "no" for ever.
            let weight = |(after, chance): &(State, f64)| chance * after.peak();
            let Some((state, _)) = outcomes.into_iter().max_by(|a, b| weight(a).total_cmp(&weight(b))) else {
                continue;
            };
            // To have grown surer is a step forward, though the way may now be longer.
            let anchor = &self.nodes[self.anchor];
            if before.steps < anchor.steps || before.state.peak() > anchor.state.peak() {
                self.commit(node);
            }
            self.seen.insert(state.clone());
            return Ok(Some(Node { state, from: Some((node, subgoal)), hazard, steps: 0.0 }));
        }
        Ok(None)
    }

    /// Control values give endless states, so there those with the same facts count as one.
    fn has_seen(&self, state: &State) -> bool {
        match self.task.skills().has_controls() {
            true => self.seen.iter().any(|seen| seen.bits() == state.bits()),
            false => self.seen.contains(state),
        }
    }

    /// Sets aside all entries but those of `node`.
    fn commit(&mut self, node: usize) {
        self.anchor = node;
        self.seen = FxHashSet::from_iter([self.nodes[node].state.clone()]);
        let mut own = Queue::default();
        if let Some(queue) = self.queues.last_mut() {
            (own.0, queue.0) = queue.0.drain().partition(|entry| self.entries[entry.0.1].node == node);
        }
        self.queues.push(own);
        self.reweigh((self.weight / 2.0).clamp(LEAST_WEIGHT, USUAL_WEIGHT));
    }
}
