//! The heads' raw outputs as probabilities, and those as the search wants them.

use subgoal_engine::{Evaluation, Survival};

use super::Model;
use super::pass::Pass;
use crate::Error;
use crate::network::{ADVANTAGE, CANDIDATE_OUTPUTS, Candidates, DETOUR, PRIOR, SURVIVAL, StateBatch, States};

/// Keeps logits finite.
pub(crate) const TINY: f32 = 1e-4;

/// The model's mean opinion of one state, with each head as it was trained.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prediction {
    pub value: f32,
    pub spread: f32,
    pub steps: f32,
    pub candidates: Vec<CandidatePrediction>,
}

/// The probability of the goal, and the steps to go.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlook {
    pub value: f32,
    pub steps: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CandidatePrediction {
    pub prior: f32,
    pub value: f32,
    /// Steps beyond the state's own.
    pub detour: f32,
    pub survival: Survival,
    /// By the network alone.
    pub own_survival: Survival,
}

impl Model {
    pub(crate) fn predict(&self, states: States, candidates: Candidates) -> Result<Vec<Prediction>, Error> {
        self.predict_from(Pass::new(self, states)?, candidates)
    }

    /// The outlook of each state, and nothing else.
    pub(crate) fn outlooks(&self, states: States) -> Result<Vec<Outlook>, Error> {
        let batch = StateBatch::new(states, self.layout(), self.device())?;
        let heads = self.0.bodies[0].read(&batch)?.states()?.to_vec2::<f32>()?;
        let mean = |heads: &Vec<f32>| {
            let (pairs, count) = (|| heads.chunks_exact(2), (heads.len() / 2) as f32);
            Outlook {
                value: pairs().map(|head| (-head[0]).exp()).sum::<f32>() / count,
                steps: pairs().map(|head| head[1]).sum::<f32>() / count,
            }
        };
        Ok(heads.iter().map(mean).collect())
    }

    pub(super) fn predict_from(&self, pass: Pass, candidates: Candidates) -> Result<Vec<Prediction>, Error> {
        let mut predictions = vec![Prediction::default(); candidates.states];
        for own in candidates.owners.chunk_by(|a, b| a == b) {
            predictions[own[0] as usize].candidates = vec![CandidatePrediction::default(); own.len()];
        }
        let all = predictions.iter_mut().flat_map(|prediction| &mut prediction.candidates);
        all.zip(&candidates.survivals).for_each(|(candidate, &by_hazards)| candidate.survival = by_hazards);
        for [states, candidates] in pass.heads(candidates)?.as_chunks().0 {
            let (per_state, mut rest) = (states.len() / predictions.len(), &candidates[..]);
            for (prediction, heads) in predictions.iter_mut().zip(states.chunks_exact(per_state)) {
                let own;
                (own, rest) = rest.split_at(prediction.candidates.len() * CANDIDATE_OUTPUTS);
                self.add(prediction, heads, own);
            }
        }
        for prediction in &mut predictions {
            prediction.spread = (prediction.spread - prediction.value.powi(2)).max(0.0).sqrt();
            for candidate in prediction.candidates.iter_mut().filter(|_| self.learned_risk()) {
                let (share, by_hazards) = (self.network_share(), std::mem::take(&mut candidate.survival));
                add_to(&mut candidate.survival, 1.0 - share, by_hazards);
                add_to(&mut candidate.survival, share, candidate.own_survival);
                if !self.is_format_1() {
                    // The head gives the value of going on, so a candidate is never worth more than its survival.
                    candidate.value *= candidate.survival.in_the_end();
                }
            }
        }
        Ok(predictions)
    }

    /// Adds the outputs of one trunk's heads. Until all are in, `spread` holds the mean square of the value.
    fn add(&self, prediction: &mut Prediction, heads: &[f32], candidates: &[f32]) {
        let (head_share, share) =
            (1.0 / self.manifest().size.members as f32, 1.0 / self.0.bodies.len() as f32);
        let mut own_value = 0.0;
        for head in heads.chunks_exact(2) {
            let value = (-head[0]).exp();
            own_value += value / (heads.len() / 2) as f32;
            prediction.value += head_share * value;
            prediction.spread += head_share * value * value;
            prediction.steps += head_share * head[1];
        }
        let rows = || candidates.chunks_exact(CANDIDATE_OUTPUTS);
        let priors = softmax(rows().map(|row| row[PRIOR]));
        let odds_against = (1.0 - own_value + TINY) / (own_value + TINY);
        for ((candidate, row), prior) in prediction.candidates.iter_mut().zip(rows()).zip(priors) {
            if self.learned_risk() {
                let logits = [0, 1, 2].map(|fate| row[SURVIVAL + fate]);
                let odds = logits.map(|logit| (logit - logits[0].max(logits[1]).max(logits[2])).exp());
                let [achieved, unchanged, failed] = odds.map(|own| own / odds.iter().sum::<f32>());
                add_to(&mut candidate.own_survival, share, Survival { achieved, unchanged, failed });
            }
            candidate.prior += share * prior;
            candidate.value += share / (1.0 + odds_against * (-row[ADVANTAGE]).min(60.0).exp());
            candidate.detour += share * row[DETOUR];
        }
    }
}

fn add_to(sum: &mut Survival, share: f32, part: Survival) {
    sum.achieved += share * part.achieved;
    sum.unchanged += share * part.unchanged;
    sum.failed += share * part.failed;
}

pub(super) fn softmax(logits: impl Iterator<Item = f32> + Clone) -> Vec<f32> {
    let top = logits.clone().fold(f32::MIN, f32::max);
    let mut weights: Vec<f32> = logits.map(|logit| (logit - top).exp()).collect();
    let total: f32 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

impl Prediction {
    fn column(&self, entry: impl Fn(&CandidatePrediction) -> f32) -> Vec<f32> {
        self.candidates.iter().map(entry).collect()
    }

    /// The best of many noisy guesses is too high, so the candidates only rank each other: they are scaled so that the
    /// best is worth what the value head says. If they are only `drawn`, the best may be missing, and none is scaled up.
    pub(super) fn evaluation(&self, learned_risk: bool, drawn: bool) -> Evaluation {
        let least = if drawn { self.value } else { 0.0 }.max(f32::MIN_POSITIVE);
        let best = self.candidates.iter().map(|candidate| candidate.value).fold(least, f32::max);
        let mut evaluation = Evaluation::probability(self.value)
            .with_steps(self.steps)
            .with_spread(self.spread)
            .with_priors(self.column(|candidate| candidate.prior))
            .with_subgoal_values(self.column(|candidate| candidate.value / best * self.value))
            .with_subgoal_steps(self.column(|candidate| (self.steps + candidate.detour).max(1.0)));
        evaluation.survival = learned_risk.then(|| self.candidates.iter().map(|it| it.survival).collect());
        evaluation
    }
}
