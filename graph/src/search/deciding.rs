//! A search's answer as a user gets it: economised, given gaps, named and described.

use std::time::{Duration, Instant};

use subgoal_engine::{Answer, Bans, Limits, Status};

use super::{Decision, SceneSearch, tree};
use crate::pddl::DURATION;
use crate::{Error, SearchError, SearchView, SubgoalId};

/// What a deadline keeps back for each candidate, to name it and to say what it changes.
const TIME_TO_DESCRIBE: Duration = Duration::from_micros(8);

/// And for the causes of the plan's risks: this share of the time, up to so much.
const TIME_TO_EXPLAIN: (f64, Duration) = (0.01, Duration::from_millis(20));

/// With no costs, only a task with no more ground subgoals gets all of [`Limits::ECONOMY_FLOOR`].
const TINY_TASK: u64 = 128;

impl SceneSearch {
    /// Searches from where it is, and names and describes the subgoals. Unless `limits` say otherwise, it
    /// [economises](Limits::economise) even if the task has no costs, to save steps.
    pub fn plan(&mut self, limits: &Limits) -> Result<Decision, SearchError> {
        let deadline = limits.deadline();
        let candidates = deadline.map_or(0, |_| self.task.applicable(&self.state).len());
        let branches = if self.task.has_beliefs() { 4 * tree::MOST_STEPS } else { 0 };
        let reserve = TIME_TO_DESCRIBE * (branches + candidates.min(self.options.most_kept())) as u32;
        let left = deadline.map_or(Duration::ZERO, |it| it.saturating_duration_since(Instant::now()));
        let reserved = reserve + left.mul_f64(TIME_TO_EXPLAIN.0).min(TIME_TO_EXPLAIN.1);
        let mut answer = self.run_widening(&self.economising(limits).reserve(reserved), &Bans::default())?;
        if self.task.has_costs() && answer.status == Status::Goal {
            answer.cost = Some(0.0);
        }

        let searched = Instant::now();
        let is_time = || deadline.is_none_or(|deadline| Instant::now() + reserve < deadline);
        if is_time() {
            self.task.spare_idle_candidates(&self.state, &mut answer)?;
        }
        self.loosen(&mut answer, is_time)?;
        let mut changes =
            self.task.changes(&self.state, answer.candidates.iter().map(|it| it.subgoal), is_time)?;
        if let Some((change, subgoal)) = changes.first_mut().zip(answer.subgoal) {
            *change = self.task.change_to(&self.state, subgoal, self.predicted().next())?;
        }
        let control = answer.subgoal.map_or(Vec::new(), |subgoal| self.task.control(subgoal).to_vec());
        let steps = [&self.state].into_iter().chain(self.predicted()).zip(&answer.plan);
        let durations = steps.map_while(|(state, &subgoal)| self.task.duration(state, subgoal)).collect();
        let chooses_duration = |&it: &SubgoalId| {
            self.task
                .skills()
                .controls(self.task.subgoal_atom(it).symbol)
                .last()
                .is_some_and(|it| it == DURATION)
        };
        let (chosen_durations, warnings) =
            (answer.plan.iter().map(chooses_duration).collect(), self.warnings());
        let (steps, cause) =
            (self.step_risks(&answer.plan, deadline), self.cause_of(&answer, limits.steps_left(), deadline)?);
        (self.last_answer, self.explained) = (answer.clone(), Some((steps.clone(), cause.clone())));
        let mut answer = answer.map(|subgoal| self.task.named(subgoal));
        let tree = self.tree()?;
        answer.stats.seconds += searched.elapsed().as_secs_f64();
        Ok(Decision { changes, answer, control, steps, cause, durations, chosen_durations, tree, warnings })
    }

    /// Gives a whole plan gaps. Where risk is learned or deviations are given, the search has chosen its own.
    fn loosen(&mut self, answer: &mut Answer<SubgoalId>, is_time: impl Fn() -> bool) -> Result<(), Error> {
        let (task, skills) = (&self.task, self.task.skills());
        let is_plain = self.scorer.is_heuristic() && !task.has_beliefs() && !task.is_approximate();
        let is_drawn = skills.has_controls() && !skills.has_sampler() && !skills.is_simulated();
        if is_plain
            && is_drawn
            && answer.plan_complete
            && answer.reached.is_none()
            && !answer.candidates.is_empty()
        {
            let way = answer.plan.iter().copied().zip(self.predicted().cloned()).collect();
            self.loosened = task.loosened(&self.state, way, is_time)?;
            answer.plan.iter_mut().zip(&self.loosened).for_each(|(subgoal, step)| *subgoal = step.0);
            answer.subgoal = answer.plan.first().copied();
            answer.candidates[0].subgoal = answer.plan[0];
            self.course.adjust(&self.loosened);
        }
        Ok(())
    }

    /// Sets how many subgoals may be opened for a cheaper policy, however short the proof was. A network gets a tenth. A
    /// large task, or an evaluator that may be far slower, gets none unless costs are stated.
    fn economising(&self, limits: &Limits) -> Limits {
        let is_asked = self.task.has_costs() || limits.asked_probability().is_some();
        // An expansion takes the longer, the more subgoals the task has.
        let scaled =
            Limits::ECONOMY_FLOOR * TINY_TASK / TINY_TASK.max(self.task.ground.subgoals.len() as u64);
        let floor = if is_asked {
            Limits::ECONOMY_FLOOR
        } else if !self.task.is_small() || self.scorer.needs_all_facts() {
            0
        } else if self.scorer.is_heuristic() {
            scaled
        } else {
            scaled / 10
        };
        limits.clone().economise_by_default(floor)
    }

    /// The graph behind the last answer: its plan, and the most visited other states up to `nodes` in all.
    pub fn view(&self, nodes: usize) -> SearchView {
        let tree = self.tree().unwrap_or_default();
        let mut explored = self.last_search().explored(nodes);
        for (step, (subgoal, after)) in self.loosened.iter().enumerate() {
            let chosen =
                explored.nodes.get_mut(step).and_then(|node| node.subgoals.iter_mut().find(|it| it.chosen));
            chosen.into_iter().for_each(|chosen| chosen.candidate.subgoal = *subgoal);
            explored.nodes.get_mut(step + 1).into_iter().for_each(|node| node.state = Some(after.clone()));
        }
        let (answer, horizon) = (&self.last_answer, self.last_plan.1);
        let (steps, cause) = self.explained.clone().unwrap_or_else(|| {
            (self.step_risks(&answer.plan, None), self.cause_of(answer, horizon, None).ok().flatten())
        });
        SearchView {
            tree,
            steps,
            cause,
            ..SearchView::new(&self.task, explored, &self.whole_state(), answer)
        }
    }
}
