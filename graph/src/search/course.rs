//! The plan that a robot is following, kept from one search to the next whatever becomes of the graph.

use std::sync::Arc;

use subgoal_engine::{Answer, Bans, RiskBudget, Status, WarmStart};

use super::{Steps, TaskSearch};
use crate::{Error, Fact, State, SubgoalId, TOLERANCE, Task};

/// After a surprise, the plan is tried from this many of its steps: those whose states are most like the present one.
const RESTARTS: usize = 3;

#[derive(Clone)]
struct Plan {
    task: Arc<Task>,
    subgoals: Vec<SubgoalId>,
    /// The state before each subgoal, and after the last, as far as they are known.
    states: Vec<State>,
    /// If a probability was asked for: the states on the plan and beside it, each with what the policy counts on from there.
    risk_budgets: Vec<(State, RiskBudget)>,
}

#[derive(Clone, Default)]
pub(super) struct Course {
    /// The last plan that reached the goal. It outlasts answers that had no time to take it in.
    whole: Option<Plan>,
    /// The last answer's plan, if that stopped short of the goal.
    partial: Option<Plan>,
    /// What the whole plan counts on from the present state.
    risk_budget: Option<RiskBudget>,
    /// The state of the last answer, if that passed over an explored way for a guess.
    guess: Option<State>,
    /// The fewest steps of a relaxed plan in any state that a guess has led to.
    nearest: Option<f32>,
    /// The steps for which an explored way was passed over, and which came no nearer than that.
    wasted_guesses: u32,
    /// What a step counted as in the last warm start, if that was cut short.
    pub step_weight: f64,
}

impl Course {
    pub fn set(&mut self, task: &Arc<Task>, state: &State, answer: &Answer<SubgoalId>, search: &TaskSearch) {
        let states = [state].into_iter().chain(search.predicted()).cloned().collect();
        let plan = Plan {
            task: Arc::clone(task),
            subgoals: answer.plan.clone(),
            states,
            risk_budgets: search.risk_budgets().map(|(state, budget)| (state.clone(), budget)).collect(),
        };
        if answer.plan_complete {
            self.whole = Some(plan);
            self.partial = None;
        } else {
            self.partial = Some(plan);
        }
        self.guess = search.took_guess().then(|| state.clone());
        if search.kept_to_plan() {
            self.wasted_guesses = u32::MAX;
        }
    }

    /// Has the whole plan go this `way`, which differs only in its numbers.
    pub fn adjust(&mut self, way: &[(SubgoalId, State)]) {
        if let Some(Plan { subgoals, states, .. }) = &mut self.whole {
            for (own, (subgoal, after)) in subgoals.iter_mut().zip(&mut states[1..]).zip(way) {
                (*own.0, *own.1) = (*subgoal, after.clone());
            }
        }
    }

    /// Whether the last [`rest`](Self::rest) was that of a plan which reaches the goal.
    pub fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// Whether it is kept to, whatever looks better.
    pub fn is_binding(&self) -> bool {
        self.wasted_guesses == u32::MAX
    }

    /// `steps` for a search to start with, which doubts its guesses as far as they have been wasted.
    pub fn carried(&self, steps: Steps) -> WarmStart<State, SubgoalId> {
        WarmStart::new(steps).after_guesses(self.wasted_guesses).within(self.risk_budget)
    }

    /// Notes whether the last guess has led nearer the goal, once the robot has moved on to `state`.
    fn judge_guess(&mut self, task: &Task, state: &State) {
        if self.guess.take_if(|before| before != state).is_some() {
            let distance = task.relaxed_plan(state).map_or(f32::INFINITY, |plan| plan.steps);
            if self.nearest.is_none_or(|nearest| distance < nearest) {
                self.nearest = Some(distance);
            } else {
                self.wasted_guesses = self.wasted_guesses.saturating_add(1);
            }
        }
    }

    /// What is left to do from `state`, as far as `bans` allow.
    pub fn rest(&mut self, task: &Task, state: &State, bans: &Bans<SubgoalId>) -> Result<Steps, Error> {
        let is_allowed =
            |(before, subgoal): &(State, SubgoalId)| bans.at(before == state).all(|it| it != subgoal);
        let (mut rest, mut risk_budget) = (None, None);
        if let Some(whole) = &self.whole {
            rest = whole.resume(task, state)?;
            let is_barred = rest.iter().flatten().any(|step| !is_allowed(step));
            risk_budget = whole.risk_budget_at(task, state, rest.is_some()).filter(|_| !is_barred);
            if rest.is_none() && task.skills().is_simulated() {
                rest = whole.next_step(task, state);
            }
        }
        if rest.is_none() {
            self.whole = None;
            rest = self.partial.as_ref().and_then(|partial| partial.after(task, state));
        }
        if rest.is_none() {
            *self = Self::default();
        }
        self.risk_budget = risk_budget;
        self.judge_guess(task, state);
        Ok(rest.into_iter().flatten().take_while(is_allowed).collect())
    }
}

impl Plan {
    /// What it counts on from the foreseen state that is most like `state`. Where the facts differ and the plan no longer `holds`,
    /// this is taken for a new episode.
    fn risk_budget_at(&self, task: &Task, state: &State, holds: bool) -> Option<RiskBudget> {
        self.risk_budgets.first()?;
        let (own, seen) = (&self.task, task.numbers(state));
        let bits = own.translate(task, state);
        let distance = |foreseen: &State| {
            let facts =
                foreseen.bits().ones_where(&bits, |a, b| a ^ b).filter(|&it| own.ground.is_basic(it)).count();
            let gap = |(term, value): (Fact, f64)| {
                seen.get(&term).map_or(0.0, |seen| (seen - value).abs() / value.abs().max(1.0))
            };
            (facts, own.numbers(foreseen).into_iter().map(gap).fold(0.0, f64::max))
        };
        let all = self.risk_budgets.iter().map(|(foreseen, budget)| (distance(foreseen), *budget));
        match all.min_by(|a, b| a.0.0.cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)))? {
            ((0, gap), budget) if gap <= TOLERANCE => Some(budget),
            ((facts, _), budget) => (facts == 0 || holds).then(|| budget.cautious()),
        }
    }

    /// The steps from `state` on, if the plan predicted that state. In a task that was grounded anew there are none.
    fn after(&self, task: &Task, state: &State) -> Option<Steps> {
        if !task.shares_ground_with(&self.task) {
            return None;
        }
        let done = self.states.iter().position(|predicted| predicted == state)?;
        Some(self.states.iter().cloned().zip(self.subgoals.iter().copied()).skip(done).collect())
    }

    /// An end of the plan that leads from `state` to the goal, if there is one.
    fn resume(&self, task: &Task, state: &State) -> Result<Option<Steps>, Error> {
        if let Some(steps) = self.after(task, state) {
            return Ok(Some(steps));
        }
        // In another belief the same steps might still reach the goal, but only as a gamble.
        if task.skills().is_simulated() || state.is_unsure() {
            return Ok(None);
        }
        let bits = self.task.translate(task, state);
        let mut starts: Vec<usize> = (0..self.subgoals.len()).rev().collect();
        starts.sort_by_cached_key(|&step| self.states[step].bits().ones_where(&bits, |a, b| a ^ b).count());
        for start in starts.into_iter().take(RESTARTS) {
            if let Some(steps) = self.replay(task, state, start)? {
                return Ok(Some(steps));
            }
        }
        Ok(None)
    }

    /// Only a simulator can say where a plan leads from a state that it did not predict, so just its next step is kept.
    fn next_step(&self, task: &Task, state: &State) -> Option<Steps> {
        let subgoal = task.mend(state, &self.task.call(*self.subgoals.get(1)?))?;
        Some(vec![(state.clone(), subgoal)])
    }

    /// Plays the subgoals from number `start` on, each with its likeliest useful outcome, until the goal holds.
    /// Control values are mended.
    fn replay(&self, task: &Task, state: &State, start: usize) -> Result<Option<Steps>, Error> {
        let (mut state, mut steps) = (state.clone(), Vec::new());
        for (&subgoal, planned) in self.subgoals.iter().zip(&self.states).skip(start) {
            if state.status() != Status::Open {
                break;
            }
            let (call, slack) = (self.task.call(subgoal), self.task.slack(planned, &[subgoal]).remove(0));
            let Some(subgoal) = task.mend_keeping_gaps(&state, &call, &slack) else { break };
            let Some(next) = task.meant_successor(&state, subgoal)? else { break };
            steps.push((state, subgoal));
            state = next;
        }
        Ok((state.status() == Status::Goal).then_some(steps))
    }
}
