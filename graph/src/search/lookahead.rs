//! A whole plan for a long task, by carrying out its relaxed plan: lookahead, as in YAHSP.

use rustc_hash::FxHashSet;
use subgoal_engine::{Limits, Options, Status};

use super::Steps;
use super::warm_start::without_loops;
use crate::relax::Intent;
use crate::{Error, State, Task};

/// A plan that is patched together from several relaxed ones may be far longer than a search's. So that is done only where a search
/// would read this many operators and nodes, even if it went straight to the goal.
const TOO_DEAR: usize = 1 << 24;

/// A way from `start` to the goal, if the relaxed plan is long and leads there, and how often that had to be made anew.
pub(super) fn lookahead(task: &Task, start: &State, limits: &Limits) -> Result<(Option<Steps>, u64), Error> {
    let mut plan = task.careful.ordered_plan(start).unwrap_or_default();
    let length: usize = plan.iter().map(|it| it.repeats).sum();
    if length < Options::LONG_PLAN {
        return Ok((None, 0));
    }
    let may_replan = length.saturating_mul(length + task.careful.size()) > TOO_DEAR;
    let mut walk = Walk { task, limits, state: start.clone(), steps: Steps::new() };
    let mut stuck_at = FxHashSet::from_iter([start.clone()]);
    loop {
        walk.follow(&plan)?;
        let replans = stuck_at.len() as u64 - 1;
        if walk.state.status() == Status::Goal {
            return Ok((Some(without_loops(walk.steps)), replans));
        }
        let may_go_on = may_replan && replans < limits.most_expansions() && !limits.are_spent();
        if !may_go_on || !stuck_at.insert(walk.state.clone()) {
            return Ok((None, replans));
        }
        plan = task.careful.ordered_plan(&walk.state).unwrap_or_default();
    }
}

struct Walk<'a> {
    task: &'a Task,
    limits: &'a Limits,
    state: State,
    steps: Steps,
}

impl Walk<'_> {
    /// Goes on until a step of `plan` cannot be taken.
    fn follow(&mut self, plan: &[Intent]) -> Result<(), Error> {
        for intent in plan {
            for _ in 0..intent.repeats {
                if self.state.status() != Status::Open || self.limits.are_spent() || !self.take(intent)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Returns whether `intent` could be carried out, or was needless.
    fn take(&mut self, intent: &Intent) -> Result<bool, Error> {
        let (task, state) = (self.task, &self.state);
        let is_met =
            |state: &State| intent.aim.is_some_and(|aim| state.bits().get(aim.fact()) == aim.is_positive());
        let subgoal = if task.subgoal(intent.subgoal).constraint.is_some() {
            // The sampler knows better which of the plan's subgoals has to come first, as the largest box does.
            task.draw(state, 1, self.steps.len() as u64)?.pop()
        } else if is_met(state) {
            return Ok(true);
        } else {
            Some(intent.subgoal).filter(|&it| task.is_applicable(state, it))
        };
        let Some(subgoal) = subgoal else { return Ok(false) };
        let mut outcomes = task.successors(state, subgoal)?;
        outcomes.retain(|(after, _)| after != state && matches!(after.status(), Status::Open | Status::Goal));
        let wanted =
            outcomes.into_iter().max_by(|a, b| is_met(&a.0).cmp(&is_met(&b.0)).then(a.1.total_cmp(&b.1)));
        let Some((after, _)) = wanted else { return Ok(false) };
        self.steps.push((std::mem::replace(&mut self.state, after), subgoal));
        Ok(true)
    }
}
