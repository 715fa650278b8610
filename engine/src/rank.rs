//! Turns an evaluation into a node's choices, best first.

use std::cmp::Reverse;

use rand::SeedableRng;
use rand_distr::{Distribution, Exp1};
use rand_pcg::Pcg64Mcg;

use crate::choice::Choice;
use crate::{Error, Evaluation, Options, Ranking};

/// A prior is at least this share of the uniform one, so that exploration reaches every subgoal in the end.
const LEAST_PRIOR: f32 = 0.01;

/// What an evaluation says of each subgoal, with the defaults filled in.
struct Guesses<'a> {
    evaluation: &'a Evaluation,
    count: usize,
    prior_sum: f64,
}

impl<'a> Guesses<'a> {
    #[inline]
    fn new(evaluation: &'a Evaluation, count: usize) -> Self {
        let prior_sum =
            evaluation.priors.as_ref().map_or(0.0, |priors| priors.iter().map(|&it| f64::from(it)).sum());
        Self { evaluation, count, prior_sum }
    }

    #[inline]
    fn are_alike(&self) -> bool {
        let Evaluation { priors, subgoal_values, subgoal_steps, survival, .. } = self.evaluation;
        priors.is_none() && subgoal_values.is_none() && subgoal_steps.is_none() && survival.is_none()
    }

    #[inline]
    fn prior(&self, index: usize) -> f32 {
        match &self.evaluation.priors {
            Some(priors) if self.prior_sum > 0.0 => (f64::from(priors[index]) / self.prior_sum) as f32,
            _ => 1.0 / self.count as f32,
        }
    }

    #[inline]
    fn value(&self, index: usize) -> f32 {
        self.evaluation.subgoal_values.as_ref().map_or(self.evaluation.value, |values| values[index]).min(1.0)
    }

    #[inline]
    fn steps(&self, index: usize) -> f32 {
        self.evaluation.subgoal_steps.as_ref().map_or(self.evaluation.steps, |steps| steps[index])
    }

    /// The prior, the value and the steps of a choice.
    #[inline]
    fn of(&self, index: usize) -> [f32; 3] {
        [self.prior(index).max(LEAST_PRIOR / self.count as f32), self.value(index), self.steps(index)]
    }

    /// The places of the `kept` best subgoals, in order.
    fn best(&self, kept: usize, options: &Options, mut rng: Option<Pcg64Mcg>) -> Vec<usize> {
        let tied =
            (0..self.count).map(|it| self.value(it)).fold(0.0, f32::max) * (1.0 - options.ties() as f32);
        let key = |index: usize| {
            let mut parts = match options.ranking {
                Ranking::Value => [self.value(index).min(tied), -self.steps(index), self.prior(index)],
                Ranking::Prior => [self.prior(index), 0.0, 0.0],
            };
            if let Some(rng) = &mut rng {
                // Minus the logarithm of an exponential draw is a Gumbel draw.
                let exponential: f32 = Exp1.sample(rng);
                parts[0] =
                    parts[0].max(f32::MIN_POSITIVE).ln() - options.temperature as f32 * exponential.ln();
            }
            // One integer compares several times as fast as its four parts.
            let packed = parts.iter().fold(0, |packed, &part| packed << 32 | u128::from(ordered_bits(part)));
            Reverse(packed << 32 | u128::from(!(index as u32)))
        };
        let mut keys: Vec<_> = (0..self.count).map(key).collect();
        if kept < keys.len() {
            keys.select_nth_unstable(kept);
            keys.truncate(kept);
        }
        keys.sort_unstable();
        keys.iter().map(|key| !(key.0 as u32) as usize).collect()
    }
}

impl Options {
    /// The places of the subgoals that the width keeps of `count` that were evaluated, best first. `seed` is for a temperature.
    pub fn kept(&self, evaluation: &Evaluation, count: usize, seed: u64) -> Result<Vec<usize>, Error> {
        evaluation.check(count)?;
        let rng = (self.temperature > 0.0).then(|| Pcg64Mcg::seed_from_u64(self.seed ^ seed));
        Ok(Guesses::new(evaluation, count).best(self.most_kept().min(count), self, rng))
    }
}

/// An integer that is ordered as [`f32::total_cmp`] orders the number.
#[doc(hidden)]
#[inline]
pub fn ordered_bits(number: f32) -> u32 {
    let bits = number.to_bits();
    if number.is_sign_negative() { !bits } else { bits | 1 << 31 }
}

/// The choices that the node stores: the best, up to `most`, and the `carried` one.
#[inline]
pub(crate) fn rank<Subgoal: Clone>(
    subgoals: &[Subgoal],
    evaluation: &Evaluation,
    options: &Options,
    most: usize,
    carried: Option<usize>,
    seed: impl FnOnce() -> u64,
) -> Vec<Choice<Subgoal>> {
    let (guesses, kept) = (Guesses::new(evaluation, subgoals.len()), most.min(subgoals.len()));
    let rng = (options.temperature > 0.0).then(|| Pcg64Mcg::seed_from_u64(seed()));
    if guesses.are_alike() && rng.is_none() && carried.is_none() {
        let guess = guesses.of(0);
        return subgoals[..kept].iter().map(|subgoal| Choice::new(subgoal.clone(), guess, None)).collect();
    }
    let mut order = guesses.best(kept, options, rng);
    order.extend(carried.filter(|carried| !order.contains(carried)));
    let choice = |index: usize| {
        let survival = evaluation.survival.as_ref().map(|survival| survival[index]);
        Choice::new(subgoals[index].clone(), guesses.of(index), survival)
    };
    order.into_iter().map(choice).collect()
}
