//! The loss of the state's heads and the full head on a batch. Every probability is fitted by its log-likelihood, whose best
//! answer is the true rate.

use candle_core::{Result, Tensor};
use subgoal_engine::Survival;
use subgoal_learn::{Part, Pattern, Sparse, softplus, upload};

use super::targets::{CandidateTargets, Targets};
use crate::model::TINY;
use crate::network::{ADVANTAGE, DETOUR, PRIOR, SHIFT, SURVIVAL};

/// How much the heads that only guide the search count, beside the probabilities.
const GUIDE_WEIGHT: f64 = 0.1;

/// The pull on the trunk to leave the risk to the contacts, in every state that training sees. It biases a probability by
/// about this much at most.
const SHIFT_WEIGHT: f32 = 0.005;

/// Logits beyond this are cut off before they are raised to a power.
pub(super) const MOST_LOGIT: f64 = 30.0;

/// Minus the logarithm of the softmax of `logits` `[members, 1]` within each group. `to_members` is `[members, groups]`,
/// and `of_group` its transpose.
pub(super) fn surprise_within(logits: &Tensor, to_members: &Sparse, of_group: &Sparse) -> Result<Tensor> {
    let logits = logits.clamp(-MOST_LOGIT, MOST_LOGIT)?;
    to_members.multiply(&(of_group.multiply(&logits.exp()?)? + 1e-30)?.log()?)? - logits
}

/// How much a head learns from a state, which is 1 on average. Each slights its own third of them, so that they differ
/// where data is scarce.
fn attention(digest: u64, head: usize) -> f32 {
    if (digest >> (8 * (head % 8)) & 0xff).is_multiple_of(3) { 0.3 } else { 1.35 }
}

/// The sum over the states. `states` and `outputs` are the heads' for them and their candidates, and each of `digests`
/// tells a state from the others. The survival head is left out where `known` has each candidate's survival.
pub(super) fn loss(
    states: &Tensor,
    outputs: &Tensor,
    targets: &[&Targets],
    digests: &[u64],
    learned_risk: bool,
    known: Option<&[Survival]>,
) -> Result<Tensor> {
    let learned_risk = learned_risk && known.is_none();
    let heads = states.dim(1)? / 2;
    // A state's candidates count as much together as the state does, times how often the log tried each.
    let share = |state: &Targets| {
        (state.candidates.iter().filter(|it| it.value.weight > 0.0).count().max(1) as f32).recip()
    };
    let visits = |state: &Targets| state.candidates.iter().map(|it| it.chosen).sum::<f32>().max(1.0);
    let by_head = |entry: &dyn Fn(&Targets, f32) -> f32| {
        let row = |(state, &digest): (&&Targets, &u64)| {
            let weight = |head| attention(digest, head) / heads as f32;
            (0..heads).map(|head| entry(state, weight(head))).collect::<Vec<_>>()
        };
        Part::Rows(targets.len() * heads, targets.iter().zip(digests).flat_map(row).collect())
    };
    let candidates = || targets.iter().flat_map(|&state| state.candidates.iter().map(move |it| (state, it)));
    let by_candidate = |entry: &dyn Fn(&Targets, &CandidateTargets) -> f32| {
        Part::Rows(candidates().count(), candidates().map(|(state, it)| entry(state, it)).collect())
    };
    let fates = candidates().flat_map(|(_, it)| it.fates);
    let owners =
        targets.iter().zip(0..).flat_map(|(state, at)| std::iter::repeat_n(at, state.candidates.len()));
    let to_candidates = Pattern::regular(owners.collect(), 1, targets.len());
    let of_state = to_candidates.transposed();
    let parts = [
        to_candidates.part(),
        of_state.part(),
        by_head(&|it, _| it.value.mean),
        by_head(&|it, weight| weight * it.value.weight),
        by_head(&|it, _| it.steps.mean),
        by_head(&|it, weight| weight * it.steps.weight / (1.0 + it.steps.mean).sqrt()),
        by_candidate(&|_, it| it.value.mean),
        by_candidate(&|state, it| it.value.weight.sqrt() * share(state)),
        by_candidate(&|_, it| it.detour.mean),
        by_candidate(&|state, it| it.detour.weight * share(state)),
        by_candidate(&|state, it| if it.chosen > 0.0 { it.chosen / visits(state) } else { 0.0 }),
        by_candidate(&|_, it| it.stated_loss),
        by_candidate(&|state, _| SHIFT_WEIGHT / state.candidates.len() as f32),
        Part::Rows(candidates().count(), fates.collect()),
    ];
    let [for_to_candidates, for_of_state, numbers @ ..] = upload(parts, states.device())?;
    let (to_candidates, of_state) =
        (Sparse::new(to_candidates, for_to_candidates)?, Sparse::new(of_state, for_of_state)?);
    let [truth, truth_weights, steps, step_weights, for_candidates @ ..] = numbers;
    let [returns, return_weights, detours, detour_weights, choices, stated_loss, shift_weights, fates] =
        for_candidates;

    let output = |column: usize| outputs.narrow(1, column, 1)?.contiguous();
    let weighted = |losses: Tensor, weights: Tensor| (losses * weights)?.sum_all();
    // Quadratic near 0 and linear beyond, so that a wild count of steps does not rule the gradient.
    let robust = |error: Tensor| (error.sqr()? + 1.0)?.sqrt()? - 1.0;

    let log_against = |chance: &Tensor| chance.affine(-1.0, 1.0 + f64::from(TINY))?.log();
    // The cross-entropy of a probability that is given as its hazard.
    let cross_entropy = |hazard: &Tensor, truth: &Tensor| {
        (truth * hazard)? - (truth.affine(-1.0, 1.0)? * log_against(&hazard.neg()?.exp()?)?)?
    };

    let states = states.reshape(((), 2))?;
    let hazard = states.narrow(1, 0, 1)?;
    let mut total = weighted(cross_entropy(&hazard, &truth)?, truth_weights)?;

    let value = hazard.detach().neg()?.exp()?.reshape(((), heads))?.mean_keepdim(1)?;
    let state_logit = ((&value + f64::from(TINY))?.log()? - log_against(&value)?)?;
    let mut hazard = softplus(&(output(ADVANTAGE)? + to_candidates.multiply(&state_logit)?)?.neg()?)?;
    if learned_risk {
        hazard = (hazard + softplus(&(output(SURVIVAL + 2)? - output(SURVIVAL)?)?.detach())?)?;
    } else if let Some(known) = known {
        let own = known.iter().map(|it| -it.in_the_end().max(TINY).ln()).collect();
        hazard = (hazard + Tensor::from_vec(own, (known.len(), 1), outputs.device())?)?;
    }
    total = (total + weighted(cross_entropy(&hazard, &returns)?, return_weights)?)?;

    let mut guides = weighted(robust((states.narrow(1, 1, 1)? - steps)?)?, step_weights)?;
    guides = (guides + weighted(robust((output(DETOUR)? - detours)?)?, detour_weights)?)?;
    let surprise = surprise_within(&output(PRIOR)?, &to_candidates, &of_state)?;
    total = (total + ((guides + weighted(surprise, choices)?)? * GUIDE_WEIGHT)?)?;

    if learned_risk {
        let logits = outputs.narrow(1, SURVIVAL, 3)?.clamp(-MOST_LOGIT, MOST_LOGIT)?;
        let surprise = logits.exp()?.sum_keepdim(1)?.log()?.broadcast_sub(&logits)?;
        // A stated loss is either the skill's own outcome or unstated risk, so it has the chance of both.
        let chance = |fate| surprise.narrow(1, fate, 1)?.neg()?.exp();
        let either = ((chance(0)? * stated_loss)? + (chance(2)? + 1e-9)?)?;
        let surprise = Tensor::cat(&[&surprise, &either.log()?.neg()?], 1)?;
        total = ((total + weighted(surprise, fates)?)? + weighted(robust(output(SHIFT)?)?, shift_weights)?)?;
    }
    Ok(total)
}
