//! What comes of a subgoal where numbers have standard deviations.
//!
//! A state keeps each number's mean. A step is judged in fixed samples of the errors, anew at each step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use subgoal_engine::Status;

use super::{SubgoalId, Task};
use crate::condition::Condition;
use crate::controls::BuiltInSampler;
use crate::expression::{Comparison, Real};
use crate::{Error, State};

/// The samples are a Korobov lattice, of a prime size and with a multiplier that spreads it well.
const SAMPLES: usize = 1021;
const MULTIPLIER: usize = 331;

/// A comparison is sure if its sides are this many standard deviations apart.
const SURE: f64 = 4.5;

/// The room that draws leave in turn, in standard deviations. A tight fit may need the less.
const ROOM: [f64; 4] = [5.0, 5.0, 2.5, 0.0];

/// The middles of equally likely strata of the normal distribution.
static STRATA: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let draws = Pcg64Mcg::seed_from_u64(0).sample_iter(StandardNormal).take(32 * SAMPLES);
    let mut all: Vec<f64> = draws.flat_map(|draw: f64| [draw, -draw]).collect();
    all.sort_unstable_by(f64::total_cmp);
    all.into_iter().skip(32).step_by(64).collect()
});

/// Some numbers, each with its error in standard deviations.
type Errors = Vec<(u32, f64)>;

impl Task {
    fn shifted(&self, numbers: &[Real], errors: &Errors) -> Vec<Real> {
        let mut real = numbers.to_vec();
        for &(number, error) in errors {
            real[number as usize] =
                Real::new(numbers[number as usize].get() + error * self.ground.deviation(number, numbers));
        }
        real
    }

    /// For each way that `tests` may go together, errors under which they do, and its probability.
    fn cases(&self, mut tests: Vec<(&Comparison, &[Real])>, controls: &[f64]) -> Vec<(Errors, f64)> {
        tests.retain(|(it, numbers)| {
            let gap = it.left.value(numbers, controls) - it.right.value(numbers, controls);
            gap.abs() < SURE * self.ground.spread(it, numbers, controls)
        });
        if tests.is_empty() {
            return vec![(Errors::new(), 1.0)];
        }
        let numbers: BTreeSet<u32> = tests.iter().flat_map(|test| test.0.numbers()).collect();
        let numbers = numbers.into_iter().filter(|&it| self.ground.deviations[it as usize].is_some());
        let strides = std::iter::successors(Some(1), |stride| Some(stride * MULTIPLIER % SAMPLES));
        let columns: Vec<(u32, usize)> = numbers.zip(strides).collect();
        let mut cases = BTreeMap::<Vec<bool>, (Errors, f64)>::new();
        for sample in 0..SAMPLES {
            let error = |&(number, stride): &(u32, usize)| {
                (number, STRATA[(sample * stride + SAMPLES / 2) % SAMPLES])
            };
            let errors: Errors = columns.iter().map(error).collect();
            let results =
                tests.iter().map(|(it, numbers)| it.holds(&self.shifted(numbers, &errors), controls));
            cases.entry(results.collect()).or_insert((errors, 0.0)).1 += 1.0 / SAMPLES as f64;
        }
        cases.into_values().collect()
    }

    fn needs(&self, subgoal: SubgoalId) -> Vec<&Condition> {
        let own = self.subgoal(subgoal);
        [&own.precondition].into_iter().chain(own.constraint.iter().map(|it| &it.condition)).collect()
    }

    fn needed_comparisons(&self, subgoal: SubgoalId) -> Vec<&Comparison> {
        self.needs(subgoal).into_iter().flat_map(|it| self.ground.comparisons_in(it)).collect()
    }

    /// `state` as it is under these `errors`.
    fn real_state(&self, state: &State, errors: &Errors) -> State {
        let mut real = self.belief(state);
        real.numbers = self.shifted(state.numbers(), errors);
        self.ground.numeric.compare(&mut real.bits, &real.numbers, Some(state.numbers()));
        real.derive();
        State::believing(real, Status::Open)
    }

    /// What errors in the numbers leave of the probability that `conditions` have by the means.
    fn share_left(&self, state: &State, conditions: &[&Condition], controls: &[f64]) -> Result<f64, Error> {
        if self.ground.deviations.is_empty() {
            return Ok(1.0);
        }
        let own = conditions.iter().flat_map(|it| self.ground.comparisons_in(it));
        let tests = own.chain(self.ground.watched()).map(|it| (it, state.numbers()));
        let mut all = Condition::default();
        conditions.iter().for_each(|&it| all.add(it.clone()));
        let (by_means, mut share) = (self.chance(&self.belief(state), &all, controls)?, 0.0);
        for (errors, chance) in self.cases(tests.collect(), controls) {
            let real = self.chance(&self.belief(&self.real_state(state, &errors)), &all, controls)?;
            share += if real < by_means { chance * real / by_means } else { chance };
        }
        Ok(share.min(1.0))
    }

    /// The probability that no error in a number makes the subgoal's precondition false.
    pub(super) fn chance_of_fitting(&self, state: &State, subgoal: SubgoalId) -> Result<f64, Error> {
        self.share_left(state, &self.needs(subgoal), self.control(subgoal))
    }

    /// The probability that its precondition is false, by a hidden fact or by such an error.
    pub(crate) fn chance_of_misfit(&self, state: &State, subgoal: SubgoalId) -> Result<f64, Error> {
        let mut all = Condition::default();
        self.needs(subgoal).into_iter().for_each(|it| all.add(it.clone()));
        let by_facts = self.chance(&self.belief(state), &all, self.control(subgoal))?;
        Ok(1.0 - by_facts * self.chance_of_fitting(state, subgoal)?)
    }

    /// The probability that a scene whose means meet the goal does so itself.
    pub(crate) fn chance_of_having_won(&self, state: &State) -> Result<f64, Error> {
        if state.status() == Status::Goal {
            self.share_left(state, &[&self.ground.goal, &self.ground.always], &[])
        } else {
            Ok(1.0)
        }
    }

    /// It is a failure if the real numbers break the precondition or the failure set, or miss a goal that the means reach.
    pub(super) fn deviating_successors(
        &self,
        state: &State,
        subgoal: SubgoalId,
    ) -> Result<Vec<(State, f64)>, Error> {
        let (ground, effect, blame) =
            (&self.ground, &self.subgoal(subgoal).effect, self.skill_place(subgoal));
        let (setting, watched) = (self.setting(state, subgoal), ground.watched());
        let means: Vec<_> = effect.branches(&setting, blame)?.iter().map(|it| it.apply(&setting).1).collect();
        let mut before = [self.needed_comparisons(subgoal), watched.clone()].concat();
        effect.visit(&mut |part| {
            part.conditional.iter().for_each(|it| before.extend(ground.comparisons_in(&it.0)))
        });
        let after = means.iter().flat_map(|numbers| watched.iter().map(move |&it| (it, &numbers[..])));
        let tests = before.into_iter().map(|it| (it, state.numbers())).chain(after);

        let (mut all, mut total) = (Vec::<(State, f64)>::new(), 0.0);
        let mut add = |after: State, chance: f64| match all.iter_mut().find(|known| known.0 == after) {
            Some(known) => known.1 += chance,
            None => all.push((after, chance)),
        };
        let failed = Self::ended(state, Status::Failed);
        for (errors, chance) in self.cases(tests.collect(), setting.controls) {
            let real = self.real_state(state, &errors);
            let has_failed = !ground.always.holds(real.bits());
            // The step that led here has paid for that.
            if has_failed && *state != self.start {
                continue;
            }
            total += chance;
            if has_failed || !self.is_applicable(&real, subgoal) {
                add(failed.clone(), chance);
                continue;
            }
            for branch in effect.settled(&self.setting(&real, subgoal)).branches(&setting, blame)? {
                let (mut bits, numbers) = branch.apply(&setting);
                let after = self.settle_after(state, (bits.clone(), numbers.clone()));
                ground.complete(&mut bits, &self.shifted(&numbers, &errors), None);
                let is_lost = !ground.always.holds(&bits)
                    || after.status() == Status::Goal && !ground.goal.holds(&bits);
                add(if is_lost { failed.clone() } else { after }, chance * branch.probability);
            }
        }
        if total == 0.0 {
            return Ok(vec![(failed, 1.0)]);
        }
        Ok(all.into_iter().map(|(after, chance)| (after, (chance / total).min(1.0))).collect())
    }

    /// Moves a subgoal's draw of this `turn` away from the ends that an error in a number could move.
    pub(super) fn leave_room(
        &self,
        state: &State,
        subgoal: SubgoalId,
        sampler: &BuiltInSampler,
        turn: usize,
        point: &mut [f64],
    ) {
        if !self.ground.deviations.is_empty() {
            let spreads = self
                .needed_comparisons(subgoal)
                .into_iter()
                .map(|it| self.ground.spread(it, state.numbers(), point));
            let room = ROOM[turn % ROOM.len()] * spreads.fold(0.0, f64::max);
            sampler.keep_clear(point, room);
        }
    }
}
