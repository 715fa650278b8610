//! What an episode of expert iteration teaches, read from its last decision back to its first.

use subgoal_engine::{Answer, Candidate, Domain, Status, Strategy, Survival};
use subgoal_graph::{State, SubgoalId, Task};

use super::expert_iteration::{Decision, Lessons, WIDTH};
use super::lesson::Lesson;
use super::targets::{CandidateTargets, Target, Targets};
use crate::model::Outlook;
use crate::network::Frame;
use crate::{Error, Model};

/// How much of a state's target comes from what followed, and not from its own search: λ in TD(λ).
const TRACE: f32 = 0.6;

/// What a target from one step of looking ahead counts, beside one from the search.
const LOOK_AHEAD_WEIGHT: f32 = 0.5;

/// The steps that a subgoal is taken to waste if the simulator refuses it: as many as a move and its undoing.
const REFUSED_DETOUR: f32 = 2.0;

/// The chance that a candidate is achieved before it fails.
fn survival(candidate: &Candidate<SubgoalId>) -> f32 {
    candidate.survival.map_or(1.0, Survival::in_the_end)
}

/// The model's view of one task.
struct Viewer<'a> {
    model: &'a Model,
    task: &'a Task,
    frame: Frame,
}

impl Viewer<'_> {
    fn outlook(&self, state: &State) -> Result<Outlook, Error> {
        Ok(match self.task.status(state) {
            Status::Goal => Outlook { value: 1.0, steps: 0.0 },
            Status::Open => {
                self.model.outlooks(self.model.layout().encode_state(self.task, &self.frame, state).rows)?[0]
            }
            Status::Failed | Status::DeadEnd => Outlook::default(),
        })
    }

    /// The outlook of what a subgoal is expected to lead to. Its steps count that subgoal too.
    fn one_step_on(&self, state: &State, subgoal: SubgoalId) -> Result<Outlook, Error> {
        let (mut value, mut steps) = (0.0, 0.0);
        for (after, probability) in self.task.expected_successors(state, subgoal)? {
            let onward = self.outlook(&after)?;
            value += probability as f32 * onward.value;
            steps += probability as f32 * onward.value * onward.steps;
        }
        Ok(Outlook { value: value.min(1.0), steps: 1.0 + steps / value.max(f32::MIN_POSITIVE) })
    }

    /// What each candidate is worth.
    fn values(&self, Decision { state, answer, .. }: &Decision) -> Result<Vec<CandidateTargets>, Error> {
        let mut candidates = Vec::new();
        for candidate in &answer.candidates {
            // One that the search never looked into has only the model's own guess.
            let value = if candidate.visits > 0 || candidate.lower > 0.0 || candidate.upper == 0.0 {
                Target::of(Some(candidate.value as f32))
            } else {
                let onward = self.one_step_on(state, candidate.subgoal)?.value;
                Target { mean: survival(candidate) * onward, weight: LOOK_AHEAD_WEIGHT }
            };
            candidates.push(CandidateTargets { value, ..CandidateTargets::default() });
        }
        Ok(candidates)
    }

    /// Some subgoals with no controls that the width has cut. One that is mostly useless would otherwise never be seen
    /// where it helps.
    fn cut(&self, state: &State, kept: &[SubgoalId]) -> Vec<SubgoalId> {
        let is_plain =
            |&it: &SubgoalId| self.task.skills().controls(self.task.subgoal_atom(it).symbol).is_empty();
        self.task
            .enabled(state)
            .into_iter()
            .filter(|it| is_plain(it) && !kept.contains(it))
            .take(WIDTH)
            .collect()
    }

    /// On a plateau: how many steps each of `subgoals` wastes and what it is worth, and the fewest steps to go after any.
    /// One that the simulator refuses costs a search only that call, so it is taught as a detour and not as a loss.
    fn detours(
        &self,
        Decision { state, answer, .. }: &Decision,
        subgoals: &[SubgoalId],
    ) -> Result<(Vec<CandidateTargets>, f32), Error> {
        let own = self.outlook(state)?.steps;
        let (mut candidates, mut fewest) = (Vec::new(), None::<f32>);
        for &subgoal in subgoals {
            let onward = self.one_step_on(state, subgoal)?;
            let mut targets = CandidateTargets::default();
            if onward.value == 0.0 {
                targets.detour = Target::of(Some(REFUSED_DETOUR));
            } else {
                let candidate = answer.candidates.iter().find(|it| it.subgoal == subgoal);
                targets.value = Target::of(Some(candidate.map_or(1.0, survival) * onward.value));
                targets.detour = Target::of(Some(onward.steps - own));
                fewest = Some(fewest.map_or(onward.steps, |fewest| fewest.min(onward.steps)));
            }
            candidates.push(targets);
        }
        Ok((candidates, fewest.unwrap_or(own + REFUSED_DETOUR)))
    }

    /// What a decision teaches away from a plateau, where the search's own values tell the candidates apart.
    fn lesson(
        &self,
        decision: &Decision,
        value: f32,
        steps: Option<f32>,
    ) -> Result<(Lesson, Targets), Error> {
        let Decision { state, answer, .. } = decision;
        let subgoals: Vec<_> = answer.candidates.iter().map(|it| it.subgoal).collect();
        let mut lesson = Lesson::new(self.model.layout(), self.task, &self.frame, state, &subgoals);
        let mut candidates = self.values(decision)?;
        if let Some(chosen) = chosen(answer) {
            candidates[0].value = Target::of(Some(value));
            candidates[0].chosen = 1.0;
            candidates[0].detour = Target::of(Some(0.0));
            lesson.prefer(self.model.layout(), self.task, state, chosen);
        }
        let steps = Target::of(steps.or(planned_steps(answer)));
        Ok((lesson, Targets { value: Target::of(Some(value)), steps, candidates }))
    }

    /// What a decision teaches on a plateau. An episode may wander there for ever, so the steps are learned by value
    /// iteration too.
    fn lesson_on_plateau(
        &self,
        decision: &Decision,
        value: f32,
        steps: Option<f32>,
    ) -> Result<(Lesson, Targets), Error> {
        let Decision { state, answer, .. } = decision;
        let mut subgoals: Vec<_> = answer.candidates.iter().map(|it| it.subgoal).collect();
        subgoals.extend(self.cut(state, &subgoals));
        let mut lesson = Lesson::new(self.model.layout(), self.task, &self.frame, state, &subgoals);
        let (mut candidates, fewest) = self.detours(decision, &subgoals)?;
        if let Some(chosen) = chosen(answer) {
            candidates[0].value = Target::of(Some(value));
            candidates[0].chosen = 1.0;
            // A sampler that copied a search which has lost its way would narrow itself on useless draws.
            if answer.plan_complete {
                lesson.prefer(self.model.layout(), self.task, state, chosen);
            }
        }
        let traced = steps.map_or(fewest, |steps| fewest + TRACE * (steps - fewest));
        let steps = Target::of(Some(planned_steps(answer).unwrap_or(traced)));
        Ok((lesson, Targets { value: Target::of(Some(value)), steps, candidates }))
    }
}

/// The subgoal that the search chose, if it saw any hope.
fn chosen(answer: &Answer<SubgoalId>) -> Option<SubgoalId> {
    answer.subgoal.filter(|_| answer.value > 0.0)
}

fn planned_steps(answer: &Answer<SubgoalId>) -> Option<f32> {
    answer.plan_complete.then_some(answer.plan.len() as f32)
}

pub(super) fn lessons(model: &Model, task: &Task, decisions: &[Decision]) -> Result<Lessons, Error> {
    let viewer = Viewer { model, task, frame: model.layout().encode_task(task) };
    let mut lessons = Vec::new();
    // The next decision's target, and its steps to the goal.
    let (mut onward, mut steps) = (None, None);
    for decision @ Decision { answer, followed_by, .. } in decisions.iter().rev() {
        (onward, steps) = match followed_by {
            Some(Status::Open) => (onward, steps.map(|steps: f32| steps + 1.0)),
            Some(Status::Goal) => (Some(1.0), Some(1.0)),
            Some(Status::Failed | Status::DeadEnd) => (Some(0.0), None),
            None => (None, None),
        };
        let mut value = answer.value as f32;
        if let Some((onward, chosen)) = onward.zip(answer.candidates.first()) {
            value += TRACE * (survival(chosen) * onward - value);
        }
        onward = Some(value);
        if answer.candidates.is_empty() {
            continue;
        }

        if answer.strategy == Strategy::Greedy {
            let (lesson, targets) = viewer.lesson_on_plateau(decision, value, steps)?;
            steps = Some(targets.steps.mean);
            lessons.push((lesson, targets));
        } else {
            lessons.push(viewer.lesson(decision, value, steps)?);
        }
    }
    Ok(lessons)
}
