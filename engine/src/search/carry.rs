//! Carrying the rest of an earlier plan into a run.
//!
//! The first rounds expand the plan's states and open its subgoals. It is then a way in the graph like any other,
//! which the explored policy leaves only for a safer one, or a shorter one as safe.

use std::collections::VecDeque;
use std::time::Instant;

use super::{RiskBudget, Run, Search};
use crate::backup::Lane;
use crate::choice::Choice;
use crate::graph::{Kind, NodeId, Rest};
use crate::select::Job;
use crate::{Domain, Error, Options, Simulated, Width};

/// What is left of a plan, for [`Search::carry`].
#[derive(Clone, Debug)]
pub struct WarmStart<State, Subgoal> {
    /// The steps that are not in the graph yet.
    ahead: VecDeque<(State, Subgoal)>,
    /// Those that are, from the root on.
    pub(super) placed: Vec<(NodeId, Subgoal)>,
    /// Those that an earlier round has let go of.
    dropped: Vec<(NodeId, Subgoal)>,
    /// How many of the placed ones have their subgoal open.
    opened: usize,
    pub(super) guesses: u32,
    pub(super) risk_budget: Option<RiskBudget>,
}

impl<State, Subgoal> WarmStart<State, Subgoal> {
    /// Each step is a state and the subgoal to take in it. The first state is the run's own, and each other one is
    /// an outcome of the step before.
    pub fn new(steps: impl IntoIterator<Item = (State, Subgoal)>) -> Self {
        Self {
            ahead: steps.into_iter().collect(),
            placed: Vec::new(),
            dropped: Vec::new(),
            opened: 0,
            guesses: 0,
            risk_budget: None,
        }
    }

    /// How many of the steps that led here [took a guess](Search::took_guess). Each makes the next guess count for
    /// less, so an evaluator that is too hopeful cannot lead the search about for ever. At `u32::MAX` the answer
    /// keeps to the plan, whole or not, until it has explored a safer one. Default: 0.
    pub fn after_guesses(self, guesses: u32) -> Self {
        Self { guesses, ..self }
    }

    /// What the plan [counted on](Search::risk_budgets) from its first step here, for a state that it did not quite predict.
    pub fn within(self, risk_budget: Option<RiskBudget>) -> Self {
        Self { risk_budget, ..self }
    }

    pub(super) fn subgoals(&self) -> impl Iterator<Item = &Subgoal> {
        self.ahead.iter().map(|step| &step.1)
    }

    /// The steps that are in the graph, if no guess is to be preferred to them.
    pub(super) fn binding_steps(&self) -> impl Iterator<Item = &(NodeId, Subgoal)> {
        self.dropped.iter().chain(&self.placed).filter(|_| self.guesses == u32::MAX)
    }

    pub(super) fn is_in_graph(&self) -> bool {
        self.ahead.is_empty() && self.opened == self.placed.len()
    }

    /// Lets go of the steps, so that later rounds do not look at them.
    pub(super) fn drop_steps(&mut self) {
        self.ahead.clear();
        self.dropped.append(&mut self.placed);
        self.opened = 0;
    }
}

impl<D: Domain> Search<D> {
    /// Whether [`Options::lazy_plans`] holds for it.
    pub fn takes_plans_lazily(&self) -> bool {
        self.options.lazy_plans
            && self.options.width == Width::Auto
            && self.domain.simulated() == Simulated::No
    }

    /// Selects the next leaves along the carried plan.
    pub(super) fn select_carried(&mut self, run: &mut Run<D>, batch: usize) -> Result<(), Error> {
        let (mut step, length) = (0, run.carried.placed.len() + run.carried.ahead.len());
        let (is_lazy, started) = (length >= Options::LONG_PLAN && self.takes_plans_lazily(), Instant::now());
        while self.selector.jobs.len() < batch {
            let Some(node) = self.carried_node(run, step) else { break };
            self.selector.enter(&mut self.graph, node);
            if is_lazy && step > 0 && self.graph[node].kind == Kind::Leaf {
                // To solve such a plan and write it out takes a few times as long as to take it in.
                let is_late = run.clock.seconds_left() < 3.0 * started.elapsed().as_secs_f64();
                if is_late || run.clock.interruption().is_some() || self.graph.bytes() > run.limits.memory {
                    break;
                }
                self.take_on_trust(run, step, length - step)?;
            } else if self.graph[node].kind == Kind::Leaf || self.lacks_carried(run, step) {
                self.selector.jobs.push(Job::Expand(node));
            }
            step += 1;
        }
        if self.selector.jobs.is_empty() {
            // The graph has expanded all the states already, though it may not have opened these subgoals.
            self.open_carried(run)?;
            run.carried.drop_steps();
        }
        Ok(())
    }

    /// Gives a carried step's leaf that subgoal alone. Its other outcomes are guessed to be as good as the root.
    fn take_on_trust(&mut self, run: &Run<D>, step: usize, steps_left: usize) -> Result<(), Error> {
        let ((node, subgoal), guess) =
            (&run.carried.placed[step], self.graph[run.root].values[Lane::Estimate]);
        let choice = Choice::new(subgoal.clone(), [1.0, guess as f32, steps_left as f32], None);
        let growth = run.expander(&self.domain, &self.graph, &self.options).expand_by(*node, choice)?;
        self.graph.grow(&self.domain, &self.options, *node, growth, &mut self.round.targets);
        Ok(())
    }

    /// Whether a carried step's node was expanded with other proposals, and has not been asked again for this one.
    fn lacks_carried(&self, run: &Run<D>, step: usize) -> bool {
        let (node, subgoal) = &run.carried.placed[step];
        let stored = &self.graph.choices[self.graph[*node].stored_choices()];
        let rest = self.graph[*node].rest;
        step >= run.carried.opened
            && (rest == Rest::Proposable || rest == Rest::Cut && self.graph.basis.proposed)
            && stored.iter().all(|choice| choice.subgoal != *subgoal)
    }

    /// The node of a carried step, which is added to the graph if need be. The plan ends early at a state that
    /// ends the episode or that it has been in.
    fn carried_node(&mut self, run: &mut Run<D>, step: usize) -> Option<NodeId> {
        let carried = &mut run.carried;
        if let Some(&(node, _)) = carried.placed.get(step) {
            return Some(node);
        }
        let (state, subgoal) = carried.ahead.pop_front()?;
        let left = match carried.placed.last() {
            Some(&(before, _)) => self.graph[before].left_after_step(),
            None => self.graph[run.root].left,
        };
        self.graph.index_all();
        let node = self.graph.node_of(&self.domain, &state, left);
        let has_ended = matches!(self.graph[node].kind, Kind::Goal | Kind::Lost);
        if has_ended || self.selector.has_entered(&self.graph, node) {
            carried.ahead.clear();
            return None;
        }
        carried.placed.push((node, subgoal));
        Some(node)
    }

    /// Gives the carried subgoals of the nodes just expanded their outcomes.
    pub(super) fn open_carried(&mut self, run: &mut Run<D>) -> Result<(), Error> {
        while let Some((node, subgoal)) = run.carried.placed.get(run.carried.opened)
            && self.graph[*node].kind == Kind::Expanded
        {
            let node = *node;
            if self.graph.put_next_in_reserve(node, subgoal) {
                self.open(run, &[(node, 1)])?;
            }
            run.carried.opened += 1;
        }
        Ok(())
    }
}
