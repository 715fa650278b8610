//! The loss of one member on a batch. Every probability is fitted by its log-likelihood, whose best
//! answer is the true rate.

use candle_core::{Result, Tensor};
use subgoal_learn::{Part, Pattern, Sparse, softplus, upload};

use super::targets::{CandidateTargets, Targets};
use crate::model::TINY;
use crate::network::{ADVANTAGE, DETOUR, Heads, PRIOR, SURVIVAL};

/// How much the heads that only guide the search count, beside the probabilities.
const GUIDE_WEIGHT: f64 = 0.1;

/// Logits beyond this are cut off before they are raised to a power.
const MOST_LOGIT: f64 = 30.0;

pub(super) fn loss(heads: &Heads, targets: &[&Targets], learned_risk: bool) -> Result<Tensor> {
    // A state's candidates count as much together as the state does, times how often the log tried each.
    let share = |state: &Targets| {
        (state.candidates.iter().filter(|it| it.value.weight > 0.0).count().max(1) as f32).recip()
    };
    let visits = |state: &Targets| state.candidates.iter().map(|it| it.chosen).sum::<f32>().max(1.0);
    let by_state =
        |entry: fn(&Targets) -> f32| Part::Rows(targets.len(), targets.iter().map(|it| entry(it)).collect());
    let candidates = || targets.iter().flat_map(|&state| state.candidates.iter().map(move |it| (state, it)));
    let by_candidate = |entry: &dyn Fn(&Targets, &CandidateTargets) -> f32| {
        Part::Rows(candidates().count(), candidates().map(|(state, it)| entry(state, it)).collect())
    };
    // A move that the log repeats counts for more, but not so much that it swamps a batch.
    let fates = candidates().flat_map(|(_, it)| it.fates.map(|count| count / it.chosen.max(1.0).sqrt()));
    let owners =
        targets.iter().zip(0..).flat_map(|(state, at)| std::iter::repeat_n(at, state.candidates.len()));
    let to_candidates = Pattern::regular(owners.collect(), 1, targets.len());
    let of_state = to_candidates.transposed();
    let parts = [
        to_candidates.part(),
        of_state.part(),
        by_state(|it| it.value.mean),
        by_state(|it| it.value.weight),
        by_state(|it| it.steps.mean),
        by_state(|it| it.steps.weight / (1.0 + it.steps.mean).sqrt()),
        by_candidate(&|_, it| it.value.mean),
        by_candidate(&|state, it| it.value.weight.sqrt() * share(state)),
        by_candidate(&|_, it| it.detour.mean),
        by_candidate(&|state, it| it.detour.weight * share(state)),
        by_candidate(&|state, it| if it.chosen > 0.0 { it.chosen / visits(state) } else { 0.0 }),
        by_candidate(&|_, it| it.stated_loss),
        Part::Rows(candidates().count(), fates.collect()),
    ];
    let [for_to_candidates, for_of_state, numbers @ ..] = upload(parts, heads.states.device())?;
    let (to_candidates, of_state) =
        (Sparse::new(to_candidates, for_to_candidates)?, Sparse::new(of_state, for_of_state)?);
    let [truth, truth_weights, steps, step_weights, for_candidates @ ..] = numbers;
    let [returns, return_weights, detours, detour_weights, choices, stated_loss, fates] = for_candidates;

    let output = |column: usize| heads.candidates.narrow(1, column, 1)?.contiguous();
    let weighted = |losses: Tensor, weights: Tensor| (losses * weights)?.sum_all();
    let spread = |per_state: &Tensor| to_candidates.multiply(per_state);
    // Quadratic near 0 and linear beyond, so that a wild count of steps does not rule the gradient.
    let robust = |error: Tensor| (error.sqr()? + 1.0)?.sqrt()? - 1.0;

    let hazard = heads.states.narrow(1, 0, 1)?;
    let value = hazard.neg()?.exp()?;
    let log_against = value.affine(-1.0, 1.0 + f64::from(TINY))?.log()?;
    let surprise = ((&truth * &hazard)? - (truth.affine(-1.0, 1.0)? * &log_against)?)?;
    let mut total = weighted(surprise, truth_weights)?;

    let state_logit = ((value + f64::from(TINY))?.log()? - log_against)?.detach();
    let logit = (output(ADVANTAGE)? + spread(&state_logit)?)?;
    total = (total + weighted((softplus(&logit)? - (returns * logit)?)?, return_weights)?)?;

    let mut guides = weighted(robust((heads.states.narrow(1, 1, 1)? - steps)?)?, step_weights)?;
    guides = (guides + weighted(robust((output(DETOUR)? - detours)?)?, detour_weights)?)?;
    let prior = output(PRIOR)?.clamp(-MOST_LOGIT, MOST_LOGIT)?;
    let surprise = (spread(&of_state.multiply(&prior.exp()?)?.log()?)? - prior)?;
    total = (total + ((guides + weighted(surprise, choices)?)? * GUIDE_WEIGHT)?)?;

    if learned_risk {
        let logits = heads.candidates.narrow(1, SURVIVAL, 3)?.clamp(-MOST_LOGIT, MOST_LOGIT)?;
        let surprise = logits.exp()?.sum_keepdim(1)?.log()?.broadcast_sub(&logits)?;
        // A stated loss is either the skill's own outcome or unstated risk, so it has the chance of both.
        let chance = |fate| surprise.narrow(1, fate, 1)?.neg()?.exp();
        let either = ((chance(0)? * stated_loss)? + (chance(2)? + 1e-9)?)?;
        let surprise = Tensor::cat(&[&surprise, &either.log()?.neg()?], 1)?;
        total = (total + weighted(surprise, fates)?)?;
    }
    total / targets.len() as f64
}
