//! Moving a plan's places off what they touch.
//!
//! The search packs flush, which finds the tightest plans. Where a whole plan turns out to have room to spare, it gets gaps.

use subgoal_engine::{Domain, Status};

use super::{SubgoalId, Task};
use crate::{Error, State};

/// The gaps that are tried, as shares of a control's range.
const GAPS: [f64; 3] = [0.03, 0.01, 0.002];

/// Each try plays the rest of the plan, so only one with no more steps is loosened.
const LONGEST: usize = 48;

/// Each subgoal, with the state after it.
pub(crate) type Way = Vec<(SubgoalId, State)>;

impl Task {
    /// `way` with gaps, as far as it stays as safe and as cheap, and there `is_time`. The last step moves first, and so makes
    /// room for those before it.
    pub(crate) fn loosened(
        &self,
        start: &State,
        mut way: Way,
        is_time: impl Fn() -> bool,
    ) -> Result<Way, Error> {
        for step in
            (0..way.len()).rev().filter(|_| is_time()).take(if way.len() > LONGEST { 0 } else { LONGEST })
        {
            let before = step.checked_sub(1).map_or(start, |last| &way[last].1).clone();
            for control in 0..self.control(way[step].0).len() {
                let subgoal = way[step].0;
                let Some(&slack) = self.slack(&before, &[subgoal])[0].get(control) else { break };
                let [below, above] = slack.room;
                if below.min(above) > 1e-6 * slack.range || below.max(above) <= 1e-6 * slack.range {
                    continue;
                }
                let scale = 10_f64.powf(5.0 - slack.range.log10().floor());
                let moved_by = |gap: f64| {
                    let mut values = self.control(subgoal).to_vec();
                    values[control] =
                        ((values[control] + gap.copysign(above - below)) * scale).round() / scale;
                    self.replayed(
                        &before,
                        &way[step..],
                        self.with_control(self.without_control(subgoal), &values),
                    )
                };
                // If twice the gap works, then there is as much on the other side.
                for gap in GAPS.map(|share| (share * slack.range).min(0.499 * below.max(above))) {
                    if let Some(rest) = moved_by(2.0 * gap)?.map_or(Ok(None), |_| moved_by(gap))? {
                        way.splice(step.., rest);
                        break;
                    }
                }
            }
        }
        Ok(way)
    }

    /// `way` with another `first` subgoal, if each step then has the same chances and cost, and the last reaches the goal.
    fn replayed(
        &self,
        start: &State,
        way: &[(SubgoalId, State)],
        first: SubgoalId,
    ) -> Result<Option<Way>, Error> {
        let mut new = Way::new();
        for (step, (planned, _)) in way.iter().enumerate() {
            let [old, own] = [way, &new].map(|way| step.checked_sub(1).map_or(start, |last| &way[last].1));
            let subgoal = if step == 0 { first } else { *planned };
            if own.status() != Status::Open
                || !self.is_applicable(own, subgoal)
                || self.cost(own, &subgoal) != self.cost(old, planned)
            {
                return Ok(None);
            }
            match (self.sole_way_on(own, subgoal)?, self.sole_way_on(old, *planned)?) {
                (Some((after, chances)), Some((_, known))) if chances == known => new.push((subgoal, after)),
                _ => return Ok(None),
            }
        }
        Ok(new.last().is_some_and(|last| last.1.status() == Status::Goal).then_some(new))
    }

    /// The one new state that a subgoal may go on from, with its probability and that of no change.
    fn sole_way_on(&self, state: &State, subgoal: SubgoalId) -> Result<Option<(State, [f64; 2])>, Error> {
        let mut outcomes = self.successors(state, subgoal)?;
        let idle = outcomes.extract_if(.., |it| it.0 == *state).map(|it| it.1).sum();
        outcomes.retain(|it| matches!(it.0.status(), Status::Open | Status::Goal));
        Ok(<[_; 1]>::try_from(outcomes).ok().map(|[(after, chance)]| (after, [chance, idle])))
    }
}
