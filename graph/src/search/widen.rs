//! Widening the focus of a search in a large scene.

use std::sync::Arc;
use std::time::Instant;

use subgoal_engine::{Answer, Bans, Limits, Stop, Width};

use super::SceneSearch;
use crate::ground::Scope;
use crate::{Error, Fact, Loading, SearchError, SubgoalId, Task};

/// A focus has had its chance after this many expansions for each of its objects.
const PATIENCE: u64 = 256;

/// Lower bounds this close are equal.
const ROUNDING: f64 = 1e-9;

/// How the search has fared in its present focus.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// The expansions since its last whole plan.
    fruitless: u64,
    /// A wider focus is past the limits on grounding.
    is_widest: bool,
    /// The whole scene is known to be of more than moderate size.
    is_large: bool,
}

impl SceneSearch {
    /// Searches in the present focus, and in wider ones while that fails or is exhausted and the limits last.
    pub(super) fn run_widening(
        &mut self,
        limits: &Limits,
        bans: &Bans<Fact>,
    ) -> Result<Answer<SubgoalId>, SearchError> {
        let started = Instant::now();
        let mut answer = self.run_in_focus(limits, bans)?;
        loop {
            let left = limits.after(answer.stats.expansions, started);
            if !self.may_widen() || left.are_spent() {
                return Ok(answer);
            }
            let mut wider = match self.wider_search(&answer, &left) {
                Ok(Some(wider)) => wider,
                Ok(None) if answer.stop != Stop::Budget => return Ok(answer),
                Ok(None) => {
                    answer = self.run(&left, bans)?.after(&answer.stats);
                    continue;
                }
                Err(SearchError::Input(Error::Interrupted)) => {
                    answer.stop = if left.switch().is_cancelled() { Stop::Cancelled } else { Stop::Deadline };
                    return Ok(answer);
                }
                Err(SearchError::Input(Error::TooLarge { .. })) => {
                    self.progress.is_widest = true;
                    return Ok(self.run(&left, bans)?.after(&answer.stats));
                }
                Err(error) => return Err(error),
            };
            let mut other = wider.run_in_focus(&left, bans)?.after(&answer.stats);
            if other.lower + ROUNDING < answer.lower || answer.plan_complete && !other.plan_complete {
                // The limits ended before the wider search had caught up.
                answer.stop = other.stop;
                answer.stats = std::mem::take(&mut other.stats);
                return Ok(answer);
            }
            *self = wider;
            answer = other;
        }
    }

    fn may_widen(&self) -> bool {
        self.task.is_focused() && !self.progress.is_widest
    }

    fn patience_left(&self) -> u64 {
        (PATIENCE * self.task.object_count() as u64).saturating_sub(self.progress.fruitless)
    }

    /// A fixed width cuts the search short itself, so a plan that it has found is left at that.
    fn wants_wider(&self, answer: &Answer<SubgoalId>) -> bool {
        let may_improve = !answer.plan_complete || self.options.chosen_width() == Width::Auto;
        let has_failed = !answer.plan_complete && self.patience_left() == 0;
        answer.stop == Stop::Exhausted && may_improve || has_failed
    }

    /// A search that ends early if the focus has had its chance.
    fn run_in_focus(&mut self, limits: &Limits, bans: &Bans<Fact>) -> Result<Answer<SubgoalId>, SearchError> {
        if !self.may_widen() {
            return self.run(limits, bans);
        }
        let answer = self.run(&limits.clone().within(self.patience_left().max(1)), bans)?;
        self.progress.fruitless =
            if answer.plan_complete { 0 } else { self.progress.fruitless + answer.stats.expansions };
        Ok(answer)
    }

    /// The search that is to follow the one which gave `answer` and left `limits`, if any is.
    fn wider_search(
        &mut self,
        answer: &Answer<SubgoalId>,
        limits: &Limits,
    ) -> Result<Option<Self>, SearchError> {
        // Only a whole scene can prove a value below 1, or merge the states that differ in facts which cannot matter.
        if answer.stop == Stop::Budget && !self.progress.is_large {
            match self.regrounded(Scope::Moderate, limits) {
                Err(SearchError::Input(Error::TooLarge { .. })) => self.progress.is_large = true,
                whole => return whole.map(Some),
            }
        }
        let scope = self.task.frame.focus.clone().map_or(Scope::Whole, Scope::Wider);
        self.wants_wider(answer).then(|| self.regrounded(scope, limits)).transpose()
    }

    /// A search from the same scene and plan, in another scope.
    fn regrounded(&self, scope: Scope, limits: &Limits) -> Result<Self, SearchError> {
        let loading = Loading::default().deadline(limits.deadline()).cancel(limits.switch());
        let loading = loading.keep_all_facts(self.task.keeps_all_facts()).scope(scope);
        let task = Task::load(self.task.skills().clone(), &self.scene(), &loading)?;
        let mut wider = Self::of_task(Arc::new(task), Arc::clone(&self.scorer), self.options.clone())?;
        wider.may_focus = true;
        (wider.filter, wider.cut) = (self.filter.clone(), self.cut);
        wider.progress.is_large = self.progress.is_large;
        wider.course = self.course.clone();
        Ok(self.cache.clone().into_iter().fold(wider, Self::with_cache))
    }
}
