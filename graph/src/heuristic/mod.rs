mod beliefs;
mod ignorance;

use std::hash::BuildHasher;
use std::ops::Deref;

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use subgoal_engine::{BoxError, Domain, Evaluation, Evaluator, Leaf, Simulated, Status, Width};

use crate::condition::Literal;
use crate::{Error, RelaxedPlan, State, SubgoalId, Task};
pub use beliefs::with_stops;

/// The extra steps and the prior of a subgoal that is in the relaxed plan for the nearest part of the goal, of one
/// that is in the rest of the relaxed plan, and of any other.
const STANDINGS: [(f32, f32); 3] = [(0.0, 1.0), (1.0, 0.5), (2.0, 0.2)];

/// A pending part of the goal counts as this many times the longest relaxed plan for one part at the start, so
/// that finishing a part is progress even if the next is far away.
const ERRAND: f32 = 1.5;

/// A subgoal of the relaxed plan for which no control values are found counts as this many steps more.
const BLOCKED: f32 = 8.0;

/// With a noisy simulator, each step to go adds this to the odds against a score. Nothing is ever proved there, and a
/// subgoal that has never been tried would otherwise look better than one that has worked nine times in ten.
const DOUBT_PER_STEP: f32 = 0.12;

/// Below this many relaxed operators in a batch, waking other threads costs more than it saves.
const PARALLEL_OPERATORS: usize = 10_000;

/// The evaluator that needs no model: it ranks subgoals and counts steps by a relaxed plan.
///
/// Its value is a score: the lower of the task's upper bound, and the chance of getting through the risks that the plan
/// cannot avert. A relaxed plan has no control values, so a subgoal with some is judged by the plans from the states that its effect leads to.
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

    /// The same for a search that tries few subgoals.
    pub(crate) fn looking_ahead(mut self) -> Self {
        self.guide.always_looks_ahead = true;
        self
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
    /// The goal's facts, in order. A comparison is no errand, as its distance shows each step's progress.
    parts: Vec<Literal>,
    /// The steps for a pending part.
    errand: f32,
    /// Whether a subgoal is judged by the upper bound after it, whatever the width.
    always_looks_ahead: bool,
}

impl Guide {
    fn new(task: &Task) -> Self {
        let mut parts = task.ground.goal.literals.to_vec();
        parts.retain(|part| part.fact() < task.ground.numeric.first_bit);
        parts.sort_unstable();
        parts.dedup();
        let errand = ERRAND * task.careful.longest_plan(task.start(), &parts);
        Self { parts, errand, always_looks_ahead: false }
    }

    /// The parts that are unmet, or that `plan` may undo.
    fn pending(&self, task: &Task, state: &State, plan: &RelaxedPlan) -> usize {
        let is_unmet = |part: &Literal| !part.holds(state.bits());
        let mut pending: Vec<bool> = self.parts.iter().map(is_unmet).collect();
        for &subgoal in &plan.subgoals {
            task.subgoal(subgoal).effect.visit(&mut |effect| {
                let undone = effect.literals.iter().flat_map(|it| self.parts.binary_search(&it.negated()));
                undone.for_each(|part| pending[part] = true);
            });
        }
        pending.into_iter().filter(|&pending| pending).count()
    }

    /// What the relaxed plans say of `state`. It is `None` at a dead end.
    fn outlook(&self, task: &Task, state: &State) -> Option<Outlook> {
        let [plan, nearest] = task.careful.plans(state, &self.parts)?;
        let later = self.pending(task, state, &plan).saturating_sub(1);
        let mut steps = plan.steps + if later > 0 { nearest.steps + self.errand * later as f32 } else { 0.0 };
        if task.skills().has_controls() {
            steps +=
                BLOCKED * plan.subgoals.iter().filter(|&&it| task.seems_blocked(state, it)).count() as f32;
        }
        let bound = task.bound.at(state).probability() as f32;
        Some(Outlook { score: (-plan.hazard).exp().min(bound).max(1e-30), steps, plan, nearest })
    }

    /// The score and the steps of a subgoal, by its outcomes.
    fn look_ahead(&self, task: &Task, state: &State, subgoal: SubgoalId) -> Result<Option<[f32; 2]>, Error> {
        let (mut moved, mut score, mut steps) = (0.0, 0.0, 0.0);
        for (after, probability) in task.successors(state, subgoal)?.into_iter().filter(|it| it.0 != *state) {
            let onward = match after.status() {
                Status::Goal => Some([1.0, 0.0]),
                Status::Open => self.outlook(task, &after).map(|outlook| [outlook.score, outlook.steps]),
                Status::Failed | Status::DeadEnd => None,
            };
            let [own_score, own_steps] = onward.unwrap_or_default();
            moved += probability as f32;
            score += probability as f32 * own_score;
            steps += probability as f32 * own_score * own_steps;
        }
        Ok((moved > 0.0).then(|| [score / moved, 1.0 / moved + steps / score.max(f32::MIN_POSITIVE)]))
    }

    fn evaluate(&self, task: &Task, leaf: &Leaf<State, SubgoalId>) -> Result<Evaluation, Error> {
        let Some(outlook) = self.outlook(task, &leaf.state) else { return Ok(Evaluation::score(0.0)) };
        if let Some(doubts) = leaf.state.doubts() {
            return self.evaluate_belief(task, leaf, doubts, &outlook);
        }
        let Outlook { plan, nearest, score, steps } = outlook;
        let doubt = if task.simulated() == Simulated::WithNoise { DOUBT_PER_STEP } else { 0.0 };
        let trust = |steps: f32| 1.0 / (1.0 + doubt * steps);
        let (mut priors, mut values, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        // Where every subgoal is kept, each gets its bound as it is opened. One that looked bad already would stay shut, and
        // so hold up the proof.
        let looks_ahead = self.always_looks_ahead || leaf.width != Width::Auto;
        let bounds = if task.bound.is_trivial() || !looks_ahead {
            leaf.subgoals.iter().map(|&subgoal| task.safety(&leaf.state, subgoal)).collect()
        } else {
            task.bounds_after(&leaf.state, &leaf.subgoals)?
        };
        for (&subgoal, bound) in leaf.subgoals.iter().zip(bounds) {
            let plain = task.without_control(subgoal);
            let standing =
                [&nearest, &plan].iter().position(|plan| plan.subgoals.binary_search(&plain).is_ok());
            let (detour, prior) = STANDINGS[standing.unwrap_or(2)];
            let ahead = if plain == subgoal { None } else { self.look_ahead(task, &leaf.state, subgoal)? };
            let [value, length] = ahead.unwrap_or_else(|| {
                let safety = if standing.is_some() { 1.0 } else { task.safety(&leaf.state, subgoal) as f32 };
                [(score * safety).min(bound as f32), steps + detour]
            });
            priors.push(prior);
            values.push(trust(length) * value);
            lengths.push(length);
        }
        Ok(Evaluation::score(trust(steps) * score)
            .with_steps(steps)
            .with_priors(priors)
            .with_subgoal_values(values)
            .with_subgoal_steps(lengths))
    }
}

struct Outlook {
    /// The relaxed plans for the whole goal, and for its nearest part.
    plan: RelaxedPlan,
    nearest: RelaxedPlan,
    score: f32,
    steps: f32,
}

impl<T: Deref<Target = Task>> Evaluator<State, SubgoalId> for Heuristic<T> {
    fn evaluate(&mut self, leaves: &[Leaf<State, SubgoalId>]) -> Result<Vec<Evaluation>, BoxError> {
        let (task, guide) = (&*self.task, &self.guide);
        let is_slow = task.skills().has_controls()
            || task.has_beliefs()
            || leaves.len() * task.careful.size() > PARALLEL_OPERATORS;
        let evaluations: Result<_, Error> = if leaves.len() > 1 && is_slow {
            leaves.par_iter().with_max_len(1).map(|leaf| guide.evaluate(task, leaf)).collect()
        } else {
            leaves.iter().map(|leaf| guide.evaluate(task, leaf)).collect()
        };
        Ok(evaluations?)
    }
}
