//! Turns an evaluation into a node's choices, best first.

use rand::SeedableRng;
use rand_distr::{Distribution, Exp1};
use rand_pcg::Pcg64Mcg;

use crate::graph::Choice;
use crate::{Evaluation, Options, Ranking, Width};

/// The choices that the node stores: all of them, or the top K under a fixed width.
pub(crate) fn rank<Subgoal: Clone>(
    subgoals: &[Subgoal],
    evaluation: &Evaluation,
    options: &Options,
    seed: u64,
) -> Vec<Choice<Subgoal>> {
    let entry = |column: &Option<Vec<f32>>, index: usize, default: f32| {
        column.as_ref().map_or(default, |column| column[index])
    };
    let total: f64 = evaluation.priors.iter().flatten().map(|&prior| f64::from(prior)).sum();
    let prior = |index| match total > 0.0 {
        true => (f64::from(entry(&evaluation.priors, index, 0.0)) / total) as f32,
        false => 1.0 / subgoals.len() as f32,
    };
    let value = |index| entry(&evaluation.subgoal_values, index, evaluation.value).min(1.0);
    let steps = |index| entry(&evaluation.subgoal_steps, index, evaluation.steps);

    let tied = (0..subgoals.len()).map(value).fold(0.0, f32::max) * (1.0 - options.tolerance as f32);
    let mut rng = (options.temperature > 0.0).then(|| Pcg64Mcg::seed_from_u64(seed));
    let mut order: Vec<([f32; 3], usize)> = (0..subgoals.len())
        .map(|index| {
            let mut key = match options.ranking {
                Ranking::Value => [value(index).min(tied), -steps(index), prior(index)],
                Ranking::Prior => [prior(index), 0.0, 0.0],
            };
            if let Some(rng) = &mut rng {
                // Minus the logarithm of an exponential draw is a Gumbel draw.
                let exponential: f32 = Exp1.sample(rng);
                key[0] = key[0].max(f32::MIN_POSITIVE).ln() - options.temperature as f32 * exponential.ln();
            }
            (key, index)
        })
        .collect();
    let best_first = |a: &([f32; 3], usize), b: &([f32; 3], usize)| {
        (0..3)
            .fold(std::cmp::Ordering::Equal, |order, part| order.then(b.0[part].total_cmp(&a.0[part])))
            .then(a.1.cmp(&b.1))
    };
    if let Width::Fixed(width) = options.width
        && width < order.len()
    {
        order.select_nth_unstable_by(width, best_first);
        order.truncate(width);
    }
    order.sort_unstable_by(best_first);

    // A floor under the prior lets exploration reach every subgoal in the end.
    let floor = 0.01 / subgoals.len() as f32;
    (order.into_iter())
        .map(|(_, index)| {
            let survival = evaluation.survival.as_ref().map(|survival| survival[index]);
            Choice {
                subgoal: subgoals[index].clone(),
                prior: prior(index).max(floor),
                value: value(index),
                steps: steps(index),
                visits: 0,
                first: 0,
                count: 0,
                risk: survival.map_or([0.0; 2], |survival| [survival.unchanged, survival.failed]),
                learned: survival.is_some(),
                sampled: false,
            }
        })
        .collect()
}
