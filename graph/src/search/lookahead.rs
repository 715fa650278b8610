//! A whole plan for a long task, by carrying out its relaxed plan: lookahead, as in YAHSP.

use rustc_hash::FxHashSet;
use subgoal_engine::{Limits, Options, Status};

use super::Steps;
use super::warm_start::{onward, without_loops};
use crate::condition::Literal;
use crate::relax::Intent;
use crate::{Error, RelaxedPlan, State, Task};

/// A plan that is patched together from several relaxed ones may be far longer than a search's. So that is done only where a search
/// would read this many operators and nodes, even if it went straight to the goal.
const TOO_DEAR: f64 = 2e6;

/// What a step weighs besides its state, here and in the search's graph and answer.
const STEP_BYTES: usize = 1024;

/// A way from `start` to the goal, if its `relaxed` plan is long and leads there as safely as it promises. With it comes how often that
/// plan was made anew.
pub(super) fn lookahead(
    task: &Task,
    start: &State,
    relaxed: &RelaxedPlan,
    limits: &Limits,
) -> Result<(Option<Steps>, u64), Error> {
    let room = limits.most_bytes() / (STEP_BYTES + 3 * start.heap_bytes());
    let most_steps = limits.steps_left().map_or(room, |left| room.min(left as usize));
    let mut plan = Vec::new();
    if relaxed.steps >= Options::LONG_PLAN as f32 {
        plan = task.careful.ordered_plan(start, None).unwrap_or_default();
    }
    let length: usize = plan.iter().map(|it| it.repeats).sum();
    if !(Options::LONG_PLAN..=most_steps).contains(&length) {
        return Ok((None, 0));
    }
    let promised = f64::from(relaxed.hazard).max(-task.bound.at(start).probability().ln());
    let (state, hazard_left) = (start.clone(), promised * 1.001 + 1e-9);
    let mut walk = Walk { task, limits, state, steps: Steps::new(), most_steps, hazard_left, replans: 0 };
    while walk.follow(&plan)? == Halt::Stale && walk.may_replan() {
        plan = walk.replan(None);
    }
    if length as f64 * (length + task.careful.size()) as f64 > TOO_DEAR {
        let wanted = FxHashSet::from_iter(&task.ground.goal.literals);
        let parts = plan.iter().filter_map(|it| it.aim).filter(|it| wanted.contains(it));
        for part in parts.map(Some).chain([None]) {
            if !walk.pursue(part)? {
                break;
            }
        }
    }
    let is_won = walk.state.status() == Status::Goal && walk.hazard_left >= 0.0;
    Ok((is_won.then(|| without_loops(walk.steps)), walk.replans))
}

/// Why a walk has left a relaxed plan.
#[derive(PartialEq)]
enum Halt {
    /// It is done, or a step cannot be taken.
    Ended,
    /// It has repeated one step so often that a better one may have come in reach.
    Stale,
}

struct Walk<'a> {
    task: &'a Task,
    limits: &'a Limits,
    state: State,
    steps: Steps,
    most_steps: usize,
    /// A relaxed plan does not see the risk that its own steps build up, such as wear. A search does better there.
    hazard_left: f64,
    replans: u64,
}

impl Walk<'_> {
    fn may_go_on(&self) -> bool {
        let is_within = self.hazard_left >= 0.0 && self.steps.len() < self.most_steps;
        is_within && self.state.status() == Status::Open && !self.limits.are_spent()
    }

    fn may_replan(&self) -> bool {
        self.may_go_on() && self.replans < self.limits.most_expansions()
    }

    fn replan(&mut self, part: Option<Literal>) -> Vec<Intent> {
        self.replans += 1;
        self.task.careful.ordered_plan(&self.state, part).unwrap_or_default()
    }

    /// Follows new relaxed plans for one `part` of the goal, or for all of it. Returns whether that part holds in the end.
    fn pursue(&mut self, part: Option<Literal>) -> Result<bool, Error> {
        let mut stuck_at = FxHashSet::default();
        while !holds(part, &self.state) {
            if !self.may_replan() || !stuck_at.insert(self.state.clone()) {
                return Ok(false);
            }
            let plan = self.replan(part);
            self.follow(&plan)?;
        }
        Ok(true)
    }

    /// No step is repeated more often than the walk has had steps, so it looks up at every doubling.
    fn follow(&mut self, plan: &[Intent]) -> Result<Halt, Error> {
        for intent in plan {
            let trusted = self.steps.len().max(1);
            for _ in 0..intent.repeats.min(trusted) {
                if !self.may_go_on() || !self.take(intent)? {
                    return Ok(Halt::Ended);
                }
            }
            if intent.repeats > trusted {
                return Ok(Halt::Stale);
            }
        }
        Ok(Halt::Ended)
    }

    /// Returns whether `intent` could be carried out, or was needless.
    fn take(&mut self, intent: &Intent) -> Result<bool, Error> {
        let (task, state) = (self.task, &self.state);
        let subgoal = if task.subgoal(intent.subgoal).constraint.is_some() {
            // The sampler knows better which of the plan's subgoals has to come first, as the largest box does.
            task.draw(state, 1, self.steps.len() as u64)?.pop()
        } else if holds(intent.aim, state) {
            return Ok(true);
        } else {
            Some(intent.subgoal).filter(|&it| task.is_applicable(state, it))
        };
        let Some(subgoal) = subgoal else { return Ok(false) };
        let (outcomes, hazard) = onward(task, state, subgoal)?;
        let is_met = |(after, _): &(State, f64)| holds(intent.aim, after);
        let wanted = outcomes.into_iter().max_by(|a, b| is_met(a).cmp(&is_met(b)).then(a.1.total_cmp(&b.1)));
        let Some((after, _)) = wanted else { return Ok(false) };
        self.hazard_left -= hazard;
        self.steps.push((std::mem::replace(&mut self.state, after), subgoal));
        Ok(true)
    }
}

fn holds(literal: Option<Literal>, state: &State) -> bool {
    literal.is_some_and(|it| it.holds(state.bits()))
}
