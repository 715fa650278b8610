//! Fitting a planned subgoal to a scene whose numbers are not quite the planned ones.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{SubgoalId, Task};
use crate::{Fact, Slack, State};

/// A gap of less than this share of a control's range is taken to be meant.
const MEANT_GAP: f64 = 0.12;

/// A gap that has changed by more than this share is to another neighbour than the planned one.
const SAME_GAP: f64 = 0.05;

impl Task {
    /// The subgoal that is written as `call` if it is applicable in `state`, or else the same with control values near
    /// its own that are. The user's sampler may know of limits that the precondition does not, so values are never moved
    /// where there is one.
    pub fn mend(&self, state: &State, call: &Fact) -> Option<SubgoalId> {
        self.subgoals_named(call).into_iter().find_map(|subgoal| self.nearest_applicable(state, subgoal))
    }

    /// The same, but a small gap that the subgoal had in its `planned` slack is kept. If a neighbour has come to stand a
    /// millimetre nearer, the place moves by a millimetre too, and stays as safe as it was planned to be.
    pub fn mend_keeping_gaps(&self, state: &State, call: &Fact, planned: &[Slack]) -> Option<SubgoalId> {
        let mut subgoal = self.mend(state, call)?;
        for (control, planned) in planned.iter().enumerate().filter(|_| !self.skills().has_sampler()) {
            let Some(&now) = self.slack(state, &[subgoal])[0].get(control) else { break };
            let mut values = self.control(subgoal).to_vec();
            values[control] = shifted(values[control], planned, &now);
            let moved = self.with_control(self.without_control(subgoal), &values);
            if self.is_applicable(state, moved) {
                subgoal = moved;
            }
        }
        Some(subgoal)
    }

    fn nearest_applicable(&self, state: &State, subgoal: SubgoalId) -> Option<SubgoalId> {
        if self.is_applicable(state, subgoal) {
            return Some(subgoal);
        }
        let (plain, control) = (self.without_control(subgoal), self.control(subgoal));
        if control.is_empty()
            || self.skills().has_sampler()
            || !self.subgoal(plain).precondition.holds(state.bits())
        {
            return None;
        }
        let sampler = self.built_in_sampler(state, plain).filter(|it| it.unbounded().is_none())?;
        Some(self.with_control(plain, &sampler.near(control, &mut Pcg64Mcg::seed_from_u64(0))?))
    }
}

/// `value`, moved so that the room on its two sides has the planned proportions.
fn shifted(value: f64, planned: &Slack, now: &Slack) -> f64 {
    let least = planned.room[0].min(planned.room[1]);
    if least <= 1e-9 * planned.range || least >= MEANT_GAP * planned.range {
        return value;
    }
    let [below, above] = [0, 1].map(|side| {
        let change = now.room[side] - planned.room[side];
        if change.abs() < SAME_GAP * planned.range { change } else { 0.0 }
    });
    let shift = (below + above) * planned.room[0] / (planned.room[0] + planned.room[1]) - below;
    let scale = 10_f64.powf(5.0 - planned.range.log10().floor());
    if (shift * scale).abs() < 1.0 { value } else { ((value + shift) * scale).round() / scale }
}
