//! What a decision says of its risks, and of having no plan.

use std::time::Instant;

use serde::Serialize;
use subgoal_engine::{Answer, Status};

use super::{SceneSearch, Sight};
use crate::explain::Explainer;
use crate::{Cause, Error, State, SubgoalId};

/// The causes of a risk take about as long to find as a few expansions, so at most this many steps of a plan get them.
const MOST_EXPLAINED: usize = 64;

/// The outcomes of one step that get their own causes.
const MOST_LOSSES: usize = 16;

/// What one step of a plan risks.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StepRisk {
    /// The probability that it leaves no way to the goal, if it is repeated until something changes.
    pub risk: f64,
    /// How that may happen, the likeliest first. A late step of a long plan may have none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
}

/// One way to lose an episode by a step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its part of the step's risk.
    pub probability: f64,
    /// The rule that it breaks, the part of the goal that it puts out of reach, or where a learned hazard comes from.
    #[serde(flatten)]
    pub cause: Cause,
}

impl SceneSearch {
    /// The present state, with the facts that it has dropped since nothing reads them.
    pub(super) fn whole_state(&self) -> State {
        match &self.seen {
            Some(Sight::Scene(scene)) => self.task.with_dropped(&self.state, scene.facts()),
            Some(Sight::Facts(facts, _)) => self.task.with_dropped(&self.state, facts),
            None if self.state == *self.task.start() => {
                self.task.with_dropped(&self.state, self.task.start_scene().facts())
            }
            None => self.state.clone(),
        }
    }

    /// Why the present scene has failed, or what stands in the way of its goal. It is none if nothing can be found to.
    pub fn cause(&self, deadline: Option<Instant>) -> Result<Option<Cause>, Error> {
        let is_cut = self.cut.is_some() && self.belief().is_some();
        Ok(self
            .plain_cause(deadline)?
            .map(|it| it.within(if is_cut { "with doubts cut away, {}" } else { "{}" })))
    }

    fn plain_cause(&self, deadline: Option<Instant>) -> Result<Option<Cause>, Error> {
        let (task, state, whole) = (&*self.task, &self.state, self.whole_state());
        let explainer = Explainer::new(task, deadline);
        if state.status() == Status::Failed {
            return Ok(explainer.broken_rules(state));
        } else if task.is_focused() {
            return Ok(None);
        } else if let Some(cause) = explainer.out_of_reach(&whole, true) {
            return Ok(Some(cause));
        }
        let is_plain = !(task.has_beliefs() || task.skills().has_controls() || task.skills().is_simulated());
        if is_plain { explainer.end_of_direct_way(state, &whole) } else { Ok(None) }
    }

    /// Why `answer` has no subgoal, unless that is good news or a limit's doing.
    pub(super) fn cause_of(
        &self,
        answer: &Answer<SubgoalId>,
        horizon: Option<u32>,
        deadline: Option<Instant>,
    ) -> Result<Option<Cause>, Error> {
        if answer.subgoal.is_some() || answer.plan_complete || self.is_grounding() {
            return Ok(None);
        }
        let (task, found) = (&self.task, self.cause(deadline)?);
        let needed = task.relaxed_plan(&self.state).map(|plan| plan.subgoals).unwrap_or_default();
        let undrawn =
            task.enabled(&self.state).into_iter().filter(|&it| task.subgoal(it).constraint.is_some());
        let cause = match (answer.status, horizon, undrawn.min_by_key(|it| !needed.contains(it))) {
            (Status::Failed, ..) => found.or(Some(Cause::new("the scene is in the failure set"))),
            (Status::DeadEnd, Some(steps), _) if self.state.status() == Status::Open => {
                let late = Cause::new(format!("no way reaches the goal within the horizon of {steps}"));
                Cause::joined([late].into_iter().chain(found), "; ")
            }
            (Status::DeadEnd, ..) => found.or(Some(Cause::new("the search has ruled out every way"))),
            (.., undrawn) => found
                .or(undrawn
                    .map(|it| Cause::new(format!("no control values were found for {}", task.named(it))))),
        };
        Ok(cause)
    }

    /// The risk of each step of the last answer's `plan`. A deadline that has passed leaves room for the first causes, if they are quick to find.
    pub(super) fn step_risks(&self, plan: &[SubgoalId], deadline: Option<Instant>) -> Vec<StepRisk> {
        let (search, mut explainer, mut explained) = (self.last_search(), None, 0);
        let mut steps = vec![StepRisk::default(); plan.len()];
        let states = [&self.state].into_iter().chain(search.predicted());
        for ((step, &subgoal), (state, mut losses)) in
            steps.iter_mut().zip(plan).zip(states.zip(search.losses()))
        {
            step.risk = losses.iter().fold(0.0, |sum, it| sum + it.1).min(1.0);
            let is_late = explained > 0 && deadline.is_some_and(|it| it < Instant::now());
            if step.risk == 0.0
                || explained == MOST_EXPLAINED
                || is_late
                || explainer.as_ref().is_some_and(Explainer::is_spent)
            {
                continue;
            }
            explained += 1;
            let explainer = explainer.get_or_insert_with(|| Explainer::new(&self.task, deadline));
            losses.sort_by(|a, b| b.1.total_cmp(&a.1));
            for (place, (lost, probability)) in losses.into_iter().enumerate() {
                let causes = match lost {
                    _ if place >= MOST_LOSSES => vec![(1.0, Cause::new("one of its rarer outcomes"))],
                    Some(lost) => explainer.loss(state, subgoal, lost, probability),
                    None => vec![(1.0, self.unstated_cause(state, subgoal, probability))],
                };
                for (share, cause) in causes {
                    match step.failures.iter_mut().find(|known| known.cause == cause) {
                        Some(known) => known.probability += share * probability,
                        None => step.failures.push(Failure { probability: share * probability, cause }),
                    }
                }
            }
            step.failures.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        }
        steps
    }

    fn unstated_cause(&self, state: &State, subgoal: SubgoalId, risk: f64) -> Cause {
        let otherwise = match (self.task.skills().is_simulated(), self.scorer.is_heuristic()) {
            (true, true) => "the simulator reports a failure",
            (true, false) => "the simulator's failures, or learned risk",
            _ => "learned risk, with no one source",
        };
        self.scorer.blame(&self.task, state, subgoal, risk).unwrap_or(Cause::new(otherwise))
    }
}
