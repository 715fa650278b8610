//! What each head should say in each state.
//!
//! A proved value is its own target. Elsewhere a subgoal's target is the plain mean of what followed it, so
//! luck is averaged, and a state's target is its best subgoal's, so only the choice is optimistic. Both
//! stay within the bounds that the search found.

use subgoal_engine::Survival;

use super::replay::{Fate, Known, Next, Replay};
use crate::model::Prediction;

/// How much of a return comes from the logged future and not from the network, while the log plays well.
const TRACE: f32 = 0.9;

/// A logged subgoal plays well if it is predicted to be within this of the best.
const NEAR_BEST: f32 = 0.05;

/// A subgoal with less than this share of the top prior was hardly tried, so its value is not trusted.
const TRIED: f32 = 0.1;

/// Beside one logged try, this is what an earlier model's view of all the untried subgoals of a state counts.
const REMINDER: f32 = 0.25;

/// A number to fit, and how much it counts. A weight of 0 means no target.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Target {
    pub mean: f32,
    pub weight: f32,
}

impl Target {
    pub fn of(value: Option<f32>) -> Self {
        value.map_or_else(Self::default, |mean| Self { mean, weight: 1.0 })
    }

    fn add(&mut self, value: f32) {
        self.weight += 1.0;
        self.mean += (value - self.mean) / self.weight;
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct CandidateTargets {
    /// How often the log chose it.
    pub chosen: f32,
    /// The weights of its being achieved, changing nothing, failing, and being lost in a way that the skills state.
    pub fates: [f32; 4],
    /// The probability that the skills give to that last.
    pub stated_loss: f32,
    pub value: Target,
    pub detour: Target,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Targets {
    pub value: Target,
    pub steps: Target,
    pub candidates: Vec<CandidateTargets>,
}

impl Targets {
    pub fn keep_only_risk(&mut self) {
        self.value = Target::default();
        self.steps = Target::default();
        for candidate in &mut self.candidates {
            let CandidateTargets { fates, stated_loss, .. } = *candidate;
            *candidate = CandidateTargets { fates, stated_loss, ..CandidateTargets::default() };
        }
    }
}

/// The best value among the subgoals that the log supports or the search bounds.
fn best_value(prediction: &Prediction, known: &[Known]) -> f32 {
    let top = prediction.candidates.iter().map(|candidate| candidate.prior).fold(0.0, f32::max);
    let values = prediction.candidates.iter().zip(known).map(|(candidate, known)| {
        if candidate.prior >= TRIED * top { known.clamp(candidate.value) } else { known.lower }
    });
    values.fold(0.0, f32::max)
}

/// The targets of every node. With no `predictions` yet, they are the logged policy's own returns.
pub(super) fn targets(replay: &Replay, predictions: Option<&[Prediction]>) -> Vec<Targets> {
    let blank =
        |count| Targets { candidates: vec![CandidateTargets::default(); count], ..Targets::default() };
    let mut all: Vec<Targets> = replay.nodes.iter().map(|node| blank(node.subgoals.len())).collect();
    let best: Option<Vec<f32>> = predictions.map(|predictions| {
        let nodes = replay.nodes.iter().zip(predictions);
        nodes
            .map(|(node, prediction)| node.known.clamp(best_value(prediction, &node.known_subgoals)))
            .collect()
    });
    for episode in &replay.episodes {
        // The return of the move after this one, if the trace runs through it, and the steps to the goal.
        let (mut onward, mut steps): (Option<f32>, Option<f32>) = (None, None);
        for step in episode.iter().rev() {
            let value = match (step.next, &best) {
                (Next::Won, _) => Some(1.0),
                (Next::Lost, _) => Some(0.0),
                (Next::At(next), None) => replay.nodes[next].known.exact().or(onward),
                (Next::At(next), Some(best)) => {
                    let mixed =
                        onward.map_or(best[next], |onward| best[next] + TRACE * (onward - best[next]));
                    Some(replay.nodes[next].known.exact().unwrap_or(mixed))
                }
            };
            steps = if matches!(step.next, Next::Won) { Some(1.0) } else { steps.map(|steps| steps + 1.0) };
            let targets = &mut all[step.node];
            let candidate = &mut targets.candidates[step.candidate];
            candidate.chosen += 1.0;
            candidate.stated_loss = step.stated_loss;
            // The search has no outcome for a surprise. Like a try that changes nothing, it is not the end.
            candidate.fates[if step.fate == Fate::Other { Fate::Unchanged } else { step.fate } as usize] +=
                1.0;
            if let Some(value) = value {
                candidate.value.add(value);
                targets.value.add(value);
            }
            steps.into_iter().for_each(|steps| targets.steps.add(steps));
            let plays_well = predictions.zip(best.as_ref()).is_none_or(|(predictions, best)| {
                predictions[step.node].candidates[step.candidate].value >= best[step.node] - NEAR_BEST
            });
            onward = value.filter(|_| plays_well);
        }
    }
    for (number, (targets, node)) in all.iter_mut().zip(&replay.nodes).enumerate() {
        let logged = (targets.value.weight > 0.0).then(|| node.known.clamp(targets.value.mean));
        targets.value = Target::of(node.known.exact().or(best.as_ref().map(|best| best[number])).or(logged));
        targets.steps =
            Target::of(node.known.steps.or((targets.steps.weight > 0.0).then_some(targets.steps.mean)));
        for (index, (candidate, known)) in targets.candidates.iter_mut().zip(&node.known_subgoals).enumerate()
        {
            // A move that the log repeats counts for more, but not so much that it swamps a batch.
            candidate.fates = candidate.fates.map(|count| count / candidate.chosen.max(1.0).sqrt());
            let predicted = predictions.map(|predictions| predictions[number].candidates[index].value);
            if let Some(exact) = known.exact() {
                candidate.value = Target::of(Some(exact));
            } else if candidate.value.weight == 0.0 {
                // An untried subgoal is only pushed back inside its bounds.
                candidate.value = Target::of(
                    predicted.map(|value| known.clamp(value)).filter(|&value| Some(value) != predicted),
                );
            }
            candidate.detour = Target::of(known.steps.zip(node.known.steps).map(|(own, best)| own - best));
        }
    }
    all
}

/// Weighs good news by `expectile` and bad news by the rest. At 0.5 it changes nothing.
pub(super) fn lean(targets: &mut [Targets], predictions: Option<&[Prediction]>, expectile: f32) {
    let [good, bad] = [2.0 * expectile, 2.0 - 2.0 * expectile];
    for (node, targets) in targets.iter_mut().enumerate() {
        for (index, candidate) in targets.candidates.iter_mut().enumerate() {
            candidate
                .fates
                .iter_mut()
                .zip([good, bad, bad, bad])
                .for_each(|(count, weight)| *count *= weight);
            let predicted = predictions.map_or(0.5, |predictions| predictions[node].candidates[index].value);
            // The loss takes the square root of this weight.
            candidate.value.weight *= if candidate.value.mean > predicted { good } else { bad }.powi(2);
        }
    }
}

/// Holds the risk of each untried subgoal to what an `earlier` model said of it. A good planner's log has few of the
/// failures that it has learned to avoid, and training on it alone would forget them.
pub(super) fn remind(targets: &mut [Targets], earlier: &[Prediction]) {
    for (targets, earlier) in targets.iter_mut().zip(earlier) {
        let weight = REMINDER / targets.candidates.len() as f32;
        for (candidate, earlier) in targets.candidates.iter_mut().zip(&earlier.candidates) {
            if candidate.chosen == 0.0 {
                let Survival { achieved, unchanged, failed } = earlier.survival;
                candidate.fates[..3]
                    .copy_from_slice(&[achieved, unchanged, failed].map(|chance| weight * chance));
            }
        }
    }
}
