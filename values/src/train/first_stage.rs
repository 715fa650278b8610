//! The loss of the cheap score and the learned sampler: the negative log-likelihood of the preferred subgoal.

use candle_core::{Result, Tensor};
use subgoal_learn::{Part, Pattern, Sparse, softplus, upload};

use super::lesson::{Lesson, PreferredControl};
use super::loss::{MOST_LOGIT, surprise_within};
use crate::network::{Layout, Reading, Terms};

/// The sum over those `lessons` that prefer a subgoal, if any does.
pub(super) fn loss(reading: &Reading, lessons: &[&Lesson], layout: &Layout) -> Result<Option<Tensor>> {
    let (mut rows, mut owners, mut choices) = (Vec::new(), Vec::new(), Vec::new());
    let (mut preferred_rows, mut preferred_controls, mut first_row) = (Vec::new(), Vec::new(), 0);
    for (lesson, number) in lessons.iter().zip(0..) {
        if let Some(preferred) = &lesson.preferred {
            let (start, count) = (rows.len(), lesson.terms.len() / layout.arguments);
            rows.extend(lesson.terms.iter().map(|row| row + first_row));
            owners.extend(std::iter::repeat_n(number, count));
            choices.extend((0..count).map(|place| f32::from(place == preferred.place)));
            preferred_rows.extend(&rows[start + preferred.place * layout.arguments..][..layout.arguments]);
            preferred_controls.push(&preferred.controls[..]);
        }
        first_row += (lesson.states.owners.len() * layout.slots()) as u32;
    }
    if owners.is_empty() {
        return Ok(None);
    }
    let terms = reading.terms()?;
    let [sums, preferred] =
        [rows, preferred_rows].map(|it| Pattern::regular(it, layout.arguments, first_row as usize));
    let to_subgoals = Pattern::regular(owners, 1, lessons.len());
    let of_state = to_subgoals.transposed();
    let parts = [
        sums.part(),
        preferred.part(),
        to_subgoals.part(),
        of_state.part(),
        Part::Rows(choices.len(), choices),
    ];
    let [for_sums, for_preferred, for_to_subgoals, for_of_state, choices] = upload(parts, terms.device())?;

    let scores = Sparse::new(sums, for_sums)?.multiply(&terms.narrow(1, 0, 1)?)?;
    let groups = (Sparse::new(to_subgoals, for_to_subgoals)?, Sparse::new(of_state, for_of_state)?);
    let mut total = (surprise_within(&scores, &groups.0, &groups.1)? * choices)?.sum_all()?;
    if layout.controls > 0 {
        let rows = Sparse::new(preferred, for_preferred)?.multiply(&terms)?;
        total = (total + sampler_loss(&rows, &preferred_controls, Terms::of(layout))?)?;
    }
    Ok(Some(total))
}

/// `rows` is `[preferred subgoals, terms]`.
fn sampler_loss(rows: &Tensor, preferred: &[&[PreferredControl]], terms: Terms) -> Result<Tensor> {
    let (count, controls) = (preferred.len(), terms.controls);
    // `[count, repeats * controls]`, with 0 for a control that the skill lacks.
    let table = |repeats: usize, entry: &dyn Fn(&PreferredControl, usize, usize) -> f32| {
        let places = || (0..repeats).flat_map(|repeat| (0..controls).map(move |control| (repeat, control)));
        let row = |own: &&[PreferredControl]| {
            places()
                .map(|(repeat, at)| own.get(at).map_or(0.0, |it| entry(it, repeat, at)))
                .collect::<Vec<_>>()
        };
        Part::Rows(count, preferred.iter().flat_map(row).collect())
    };
    let parts = [
        table(Terms::COMPONENTS, &|it, component, control| {
            it.share - terms.centre(component, control) as f32
        }),
        table(Terms::COMPONENTS, &|_, _, _| 1.0),
        table(1, &|_, _, _| 1.0),
        table(1, &|it, _, _| f32::from(it.log_gap.is_some())),
        table(1, &|it, _, _| it.log_gap.unwrap_or(0.0)),
    ];
    let [shares, has_share, has_control, slid, log_gaps] = upload(parts, rows.device())?;
    let block = |start: usize, length: usize| rows.narrow(1, start, length)?.contiguous();
    let normal_surprise = |kind: usize, mean: Tensor, deviation: Tensor, seen: &Tensor| {
        let factor = deviation.clamp(-MOST_LOGIT, MOST_LOGIT)?.exp()?;
        let deviation = factor.affine(Terms::FURTHER_DEVIATIONS[kind], Terms::LEAST_DEVIATIONS[kind])?;
        (((mean - seen)? / &deviation)?.sqr()? * 0.5)? + deviation.log()?
    };
    let log_sum_exp = |logits: &Tensor| {
        let top = logits.max_keepdim(1)?.detach();
        logits.broadcast_sub(&top)?.exp()?.sum_keepdim(1)?.log()? + top
    };

    let all = Terms::COMPONENTS * controls;
    let by_control =
        (normal_surprise(0, block(terms.means(), all)?, block(terms.deviations(), all)?, &shares)?
            * has_share)?;
    let by_component = by_control.reshape((count, Terms::COMPONENTS, controls))?.sum(2)?;
    let weights = block(terms.weights(), Terms::COMPONENTS)?;
    let starts = (log_sum_exp(&weights)? - log_sum_exp(&(weights - by_component)?)?)?.sum_all()?;

    let [logits, means, deviations] = [0, 1, 2].map(|part| block(terms.slides() + part * controls, controls));
    let logits = logits?;
    let slides = ((softplus(&logits)? - (&slid * logits)?)? * has_control)?;
    let gaps = (normal_surprise(1, means?, deviations?, &log_gaps)? * slid)?;
    starts + (slides + gaps)?.sum_all()?
}
