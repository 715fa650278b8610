//! A scorer's evaluator, with what a search on scenes adds to any: novelty, a warm start and shorter plans.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap};
use subgoal_engine::{
    Bans, BoxError, Evaluation, Evaluator, Leaf, Need, Options, Request, Suggestion, Width,
};

use super::Steps;
use super::novelty::Novelty;
use super::warm_start::{Guidance, dive, without_loops};
use crate::ground::Scope;
use crate::{Error, Heuristic, Loading, RiskRule, Scorer, State, SubgoalId, Task, TaskEvaluator};

type TaskLeaf = Leaf<State, SubgoalId>;

/// The subgoals with control values that a warm start draws in a state, unless the width is fixed.
const DRAWS: usize = 16;

/// It lasts for one run.
pub(super) struct Guide<'a> {
    pub task: &'a Arc<Task>,
    pub scorer: &'a dyn Scorer,
    pub evaluator: &'a mut TaskEvaluator,
    pub options: &'a Options,
    pub bans: &'a Bans<SubgoalId>,
    pub novelty: &'a mut Novelty,
    /// The length of the relaxed plan, if the run has no whole plan to start with and a warm start can find one.
    pub distance: Option<u64>,
    /// What is left of an earlier warm start that the limits cut short. The next goes on from its end.
    pub begun: Steps,
    pub weight: &'a mut f64,
    /// What the evaluator has told the warm start, so that it is not asked twice.
    pub evaluated: FxHashMap<State, (Vec<SubgoalId>, Evaluation)>,
}

impl Guide<'_> {
    /// Descents that went straight to the goal would take a batch for each step. A warm start takes one expansion, so it is
    /// due once they have had that many, or if they never will. In beliefs an expansion is dear, and it is due at once.
    fn is_due(&self, distance: u64, request: &Request<State, SubgoalId>) -> bool {
        let straight = distance.saturating_mul(self.options.most_selected() as u64);
        let is_late = request
            .limits
            .deadline()
            .is_some_and(|deadline| deadline.duration_since(Instant::now()) < request.elapsed);
        self.task.has_beliefs()
            || request.expansions >= straight
            || request.limits.most_expansions() < straight
            || is_late
    }

    fn warm_start(
        &mut self,
        request: &Request<State, SubgoalId>,
    ) -> Result<Suggestion<State, SubgoalId>, BoxError> {
        let end = self
            .begun
            .last()
            .map(|(state, subgoal)| self.task.meant_successor(state, *subgoal))
            .transpose()?;
        let start = end.flatten().unwrap_or_else(|| request.state.clone());
        // Stated risk is better known to the heuristic than to any scorer. Yet a fixed width is the scorer's to fill.
        let (rules, is_free) = (self.scorer.risk_rules(), self.options.chosen_width() == Width::Auto);
        let (steps, expansions) =
            if is_free && !rules.is_empty() && self.bans.is_empty() && !self.task.skills().has_controls() {
                self.dive_under(&rules, start, request)?
            } else {
                let is_asked = !self.scorer.is_heuristic() && (self.scorer.needs_all_facts() || !is_free);
                self.dive_in(self.task, &start, is_asked, request)?
            };
        // The search counts the plan's own states as it takes them in.
        let steps = without_loops(steps);
        let expansions = (expansions - steps.len()) as u64;
        Ok(Suggestion {
            steps: without_loops(std::mem::take(&mut self.begun).into_iter().chain(steps)),
            expansions,
        })
    }

    /// By the heuristic's steps, and by its values too unless the evaluator `is_asked`.
    fn dive_in(
        &mut self,
        task: &Task,
        start: &State,
        is_asked: bool,
        request: &Request<State, SubgoalId>,
    ) -> Result<(Steps, usize), BoxError> {
        let sampler = task.skills().has_controls().then(|| self.scorer.learned_sampler(self.task)).flatten();
        let Self { evaluator, options, bans, evaluated, weight, distance, .. } = self;
        let draws = if let Width::Fixed(width) = options.chosen_width() { width } else { DRAWS };
        let mut heuristic = Heuristic::new(task).looking_ahead();
        dive(task, start, distance.unwrap_or(0), weight, options, request.limits, &mut |state| {
            let mut leaf = Leaf::new(state.clone(), task.applicable(state));
            if task.skills().has_controls() {
                leaf.subgoals.extend(task.draw_with(
                    state,
                    draws,
                    FxBuildHasher.hash_one(state),
                    sampler.as_deref(),
                )?);
            }
            leaf.subgoals.extend(task.stop(state)?);
            leaf.subgoals.retain(|subgoal| bans.at(state == request.state).all(|banned| banned != subgoal));
            leaf.width = options.chosen_width();
            if leaf.subgoals.is_empty() {
                return Ok(None);
            }
            let leaves = std::slice::from_ref(&leaf);
            let Some(steps) = heuristic.evaluate(leaves)?.pop() else { return Ok(None) };
            let values = if is_asked { evaluator.evaluate(leaves)?.pop() } else { None };
            if let Some(own) = &values {
                evaluated.insert(state.clone(), (leaf.subgoals.clone(), own.clone()));
            }
            Ok(Some(Guidance { leaf, steps, values }))
        })
    }

    /// In a twin of the task whose skills state `rules`. The steps are then played again in the task itself.
    fn dive_under(
        &mut self,
        rules: &[RiskRule],
        mut state: State,
        request: &Request<State, SubgoalId>,
    ) -> Result<(Steps, usize), BoxError> {
        let (task, limits) = (self.task, request.limits);
        let loading = Loading::default().deadline(limits.deadline()).cancel(limits.switch());
        let loading = loading.scope(task.frame.focus.clone().map_or(Scope::Whole, Scope::Around));
        let twin = match Task::load(task.skills().stating(rules)?, &task.scene(&state), &loading) {
            Err(Error::Interrupted | Error::TooLarge { .. }) => return Ok(Default::default()),
            twin => twin?,
        };
        let (found, expansions) = self.dive_in(&twin, twin.start(), false, request)?;
        let mut steps = Steps::new();
        for (_, subgoal) in found {
            let stop = task.stop(&state)?.filter(|&stop| stop == subgoal);
            let Some(subgoal) = stop.or_else(|| task.applicable_named(&state, &twin.call(subgoal))) else {
                break;
            };
            let Some(next) = task.meant_successor(&state, subgoal)? else { break };
            steps.push((std::mem::replace(&mut state, next), subgoal));
        }
        Ok((steps, expansions))
    }
}

impl Evaluator<State, SubgoalId> for Guide<'_> {
    fn evaluate(&mut self, leaves: &[TaskLeaf]) -> Result<Vec<Evaluation>, BoxError> {
        let known = |leaf: &TaskLeaf| self.evaluated.get(&leaf.state).filter(|it| it.0 == leaf.subgoals);
        let mut evaluations = if leaves.iter().any(|leaf| known(leaf).is_some()) {
            let new: Vec<_> = leaves.iter().filter(|leaf| known(leaf).is_none()).cloned().collect();
            let mut new =
                if new.is_empty() { Vec::new() } else { self.evaluator.evaluate(&new)? }.into_iter();
            leaves
                .iter()
                .filter_map(|leaf| known(leaf).map(|it| it.1.clone()).or_else(|| new.next()))
                .collect()
        } else {
            self.evaluator.evaluate(leaves)?
        };
        if let Some(cells) = self.task.cells() {
            for (leaf, evaluation) in leaves.iter().zip(&mut evaluations) {
                self.novelty.count(cells, &leaf.state, evaluation, self.options.is_greedy());
            }
        }
        Ok(evaluations)
    }

    fn suggest(
        &mut self,
        request: Request<State, SubgoalId>,
    ) -> Result<Option<Suggestion<State, SubgoalId>>, BoxError> {
        match (request.need, self.distance) {
            (Need::WholePlan, Some(distance)) => {
                self.is_due(distance, &request).then(|| self.warm_start(&request)).transpose()
            }
            (Need::ShorterPlan(plan), _) => {
                let steps = self.task.shortened(request.state, plan, request.expansions, request.limits)?;
                Ok(steps.map(|steps| Suggestion { steps, expansions: 0 }))
            }
            _ => Ok(Some(Suggestion::nothing())),
        }
    }

    fn feature_time(&self) -> Duration {
        self.evaluator.feature_time()
    }
}
