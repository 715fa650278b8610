//! Turns an evaluation into a node's choices, best first.

use rand::SeedableRng;
use rand_distr::{Distribution, Exp1};
use rand_pcg::Pcg64Mcg;

use crate::choice::Choice;
use crate::{Evaluation, Options, Ranking};

/// The choices that the node stores: all of them, or under a fixed width the top K and the `carried` one.
pub(crate) fn rank<Subgoal: Clone>(
    subgoals: &[Subgoal],
    evaluation: &Evaluation,
    options: &Options,
    carried: Option<usize>,
    seed: impl FnOnce() -> u64,
) -> Vec<Choice<Subgoal>> {
    let entry = |column: &Option<Vec<f32>>, index: usize, default: f32| {
        column.as_ref().map_or(default, |column| column[index])
    };
    let total: f64 = evaluation.priors.iter().flatten().map(|&prior| f64::from(prior)).sum();
    let prior = |index| {
        if total > 0.0 {
            (f64::from(entry(&evaluation.priors, index, 0.0)) / total) as f32
        } else {
            1.0 / subgoals.len() as f32
        }
    };
    let value = |index| entry(&evaluation.subgoal_values, index, evaluation.value).min(1.0);
    let steps = |index| entry(&evaluation.subgoal_steps, index, evaluation.steps);

    // A floor under the prior lets exploration reach every subgoal in the end.
    let floor = 0.01 / subgoals.len() as f32;
    let choice = |index: usize| {
        let survival = evaluation.survival.as_ref().map(|survival| survival[index]);
        Choice::new(subgoals[index].clone(), [prior(index).max(floor), value(index), steps(index)], survival)
    };
    let kept = options.most_kept().min(subgoals.len());
    let columns = [&evaluation.priors, &evaluation.subgoal_values, &evaluation.subgoal_steps];
    if options.temperature == 0.0 && columns.iter().all(|column| column.is_none()) {
        return (0..kept).chain(carried.filter(|&index| index >= kept)).map(choice).collect();
    }

    let tied = (0..subgoals.len()).map(value).fold(0.0, f32::max) * (1.0 - options.tolerance as f32);
    let mut rng = (options.temperature > 0.0).then(|| Pcg64Mcg::seed_from_u64(seed()));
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
    if kept < order.len() {
        order.select_nth_unstable_by(kept, best_first);
        order.truncate(kept);
    }
    order.sort_unstable_by(best_first);
    let cut = carried.filter(|&carried| order.iter().all(|&(_, index)| index != carried));
    order.into_iter().map(|(_, index)| index).chain(cut).map(choice).collect()
}
