//! The phases of a run, and the plans that an evaluator may suggest between them.

use super::refine::Frontier;
use super::{Run, Search, WarmStart};
use crate::backup::Lane;
use crate::{Domain, Error, Need, Request, Simulated, Stop, Suggestion, Width};

/// A run that has a plan and no proof has it shortened once one part in this many of its budget or time is left.
const LAST_PART: u32 = 5;

pub(super) enum Phase {
    /// A plan's states are being expanded: the rest of the last answer's, or a suggested one.
    WarmStart,
    /// The strategy is looking for a safer policy, or for the proof that there is none.
    Search,
    /// The value is settled, and uniform-cost search is looking for a cheaper policy.
    Refine(Frontier),
}

/// What a run has yet to try. Each is done once at most.
pub(super) struct Agenda<Subgoal> {
    whole_plan: bool,
    /// Before the value is settled, and after.
    shorter_plan: [bool; 2],
    refinement: bool,
    /// The plan that the run was handed, if it has kept the graph too. An earlier run has done what can be done for it.
    followed: Vec<Subgoal>,
}

impl<Subgoal> Agenda<Subgoal> {
    pub fn new(followed: Vec<Subgoal>) -> Self {
        Self { whole_plan: true, shorter_plan: [true; 2], refinement: true, followed }
    }
}

/// Where a run gets its suggestions.
pub(super) type Suggest<'a, D> = dyn FnMut(
        Request<<D as Domain>::State, <D as Domain>::Subgoal>,
    ) -> Result<Option<Suggestion<<D as Domain>::State, <D as Domain>::Subgoal>>, Error>
    + 'a;

impl<D: Domain> Run<D> {
    /// Whether it goes on though the value is settled.
    pub(super) fn is_refining(&self) -> bool {
        match self.phase {
            Phase::WarmStart => self.agenda.shorter_plan != [true; 2],
            Phase::Search => false,
            Phase::Refine(_) => true,
        }
    }

    fn is_nearly_spent(&self) -> bool {
        self.limits.budget - self.stats.expansions <= self.limits.budget / u64::from(LAST_PART)
            || self.clock.seconds_left() < (self.limits.time / LAST_PART).as_secs_f64()
    }
}

impl<D: Domain> Search<D> {
    /// Moves on to the next phase, if it is time for that.
    pub(super) fn change_phase(&mut self, run: &mut Run<D>, suggest: &mut Suggest<D>) -> Result<(), Error> {
        match &run.phase {
            Phase::WarmStart if run.carried.is_in_graph() => {
                run.carried.drop_steps();
                run.phase = Phase::Search;
                self.change_phase(run, suggest)?;
            }
            Phase::Search if self.graph[run.root].asks > 0 => {
                self.seek_whole_plan(run, suggest)?;
                self.seek_cheaper_policy(run, suggest)?;
            }
            Phase::Refine(frontier) if frontier.is_exhausted() => self.end_refinement(run),
            _ => {}
        }
        Ok(())
    }

    fn is_settled(&self, run: &Run<D>) -> bool {
        matches!(self.verdict(run), Some(Stop::Proved | Stop::Reached))
    }

    fn ask(&self, run: &mut Run<D>, need: Need<D::Subgoal>, suggest: &mut Suggest<D>) -> Result<bool, Error> {
        let Run { limits, stats, clock, root, .. } = &*run;
        if clock.interruption().is_some() {
            return Ok(false);
        }
        let half = std::time::Duration::try_from_secs_f64(clock.seconds_left() / 2.0);
        let limits = limits.clone().budget(limits.budget - stats.expansions);
        let limits = limits.at_most(half.unwrap_or(std::time::Duration::MAX));
        let (state, elapsed) = (self.graph.state(*root), clock.started.elapsed());
        let suggestion =
            suggest(Request { state, need, expansions: stats.expansions, elapsed, limits: &limits })?;
        run.stats.phases.select += (run.clock.started.elapsed() - elapsed).as_secs_f64();
        let Some(suggestion) = suggestion else { return Ok(false) };
        let spent = suggestion.expansions.min(limits.budget);
        run.stats.expansions += spent;
        run.suggested += spent;
        if !suggestion.steps.is_empty() {
            run.carried = WarmStart::new(suggestion.steps).after_guesses(run.carried.guesses);
            run.phase = Phase::WarmStart;
        }
        Ok(true)
    }

    fn seek_whole_plan(&mut self, run: &mut Run<D>, suggest: &mut Suggest<D>) -> Result<(), Error> {
        if run.agenda.whole_plan && self.verdict(run).is_none() && self.ask(run, Need::WholePlan, suggest)? {
            run.agenda.whole_plan = false;
            // Guesses that have not led to the goal by now would only lead the robot away from this plan.
            if self.graph[run.root].values[Lane::Lower] == 0.0 && matches!(run.phase, Phase::WarmStart) {
                run.carried.guesses = u32::MAX;
            }
        }
        Ok(())
    }

    fn wants_cheaper_policy(&self, run: &Run<D>) -> bool {
        let is_priced = self.graph.is_priced(&self.domain, run.root);
        let is_wanted = run.limits.economise.unwrap_or(is_priced || run.limits.at_least.is_some());
        // Draws have no end, so there would be no cheapest among them to find.
        is_wanted && self.domain.simulated() == Simulated::No && (is_priced || !self.graph.basis.proposed)
    }

    fn seek_cheaper_policy(&mut self, run: &mut Run<D>, suggest: &mut Suggest<D>) -> Result<(), Error> {
        if !matches!(run.phase, Phase::Search) || self.graph[run.root].values[Lane::Lower] == 0.0 {
            return Ok(());
        }
        let is_settled = self.is_settled(run);
        let is_due = if is_settled {
            run.agenda.refinement
        } else {
            run.agenda.shorter_plan[0] && run.is_nearly_spent()
        };
        if !is_due {
            return Ok(());
        }
        if !self.wants_cheaper_policy(run) || run.clock.interruption().is_some() {
            run.agenda.refinement = false;
            run.agenda.shorter_plan = [false; 2];
            return Ok(());
        }
        if std::mem::take(&mut run.agenda.shorter_plan[usize::from(is_settled)]) {
            self.graph.route(&self.domain, vec![run.root], &run.clock);
            let plan = self.graph.explored_plan(run.root);
            if plan == run.agenda.followed && run.limits.at_least.is_none() {
                run.agenda.refinement &= !is_settled;
                return Ok(());
            }
            // A fixed width is a cap on what the search may try, and a shortcut knows nothing of it or of learned risk.
            if self.options.width == Width::Auto && !self.graph.basis.learned {
                self.ask(run, Need::ShorterPlan(&plan), suggest)?;
            }
        }
        if is_settled && matches!(run.phase, Phase::Search) {
            run.agenda.refinement = false;
            run.phase = Phase::Refine(self.frontier(run));
        }
        Ok(())
    }
}
