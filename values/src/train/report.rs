use serde::Serialize;

use super::replay::{Fate, Next, Replay};
use crate::model::Prediction;
use crate::{End, Episode};

/// A model's error on held-out data, beside that of the best constant guess on the same data.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// How many cases were held out.
    pub count: usize,
    /// The model's error.
    pub error: f64,
    /// The constant's error.
    pub constant_error: f64,
}

impl Score {
    /// The mean absolute error of `(guess, truth)` pairs. The best constant is the median.
    fn absolute(mut pairs: Vec<(f32, f32)>) -> Option<Self> {
        pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let median = pairs.get(pairs.len() / 2)?.1;
        Some(Self::new(&pairs, median, f32::abs))
    }

    /// The mean squared error, or Brier score. The best constant is the mean.
    fn squared(pairs: Vec<(f32, f32)>) -> Option<Self> {
        let mean = pairs.iter().map(|pair| pair.1).sum::<f32>() / pairs.len() as f32;
        (!pairs.is_empty()).then(|| Self::new(&pairs, mean, |error| error * error))
    }

    fn new(pairs: &[(f32, f32)], constant: f32, size: fn(f32) -> f32) -> Self {
        let mean = |guess: &dyn Fn(f32) -> f32| {
            pairs.iter().map(|&(own, truth)| f64::from(size(guess(own) - truth))).sum::<f64>()
                / pairs.len() as f64
        };
        Self { count: pairs.len(), error: mean(&|own| own), constant_error: mean(&|_| constant) }
    }
}

/// What training saw, and how the model does on what it did not see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Episodes that reached the goal.
    pub successes: usize,
    /// Episodes that ended in a failure or a dead end.
    pub failures: usize,
    /// Episodes that were cut off.
    pub cutoffs: usize,
    /// Distinct states.
    pub states: usize,
    /// States whose value the search settled, to within 0.01.
    pub settled: usize,
    /// Whether the model learned risk that the skills do not state.
    pub learned_risk: bool,
    /// Whether whole scenes were held out. With few scenes, single states are.
    pub held_out_scenes: bool,
    /// The mean absolute error of the value, on held-out states that the search settled. There is none with learned
    /// risk, where what the search settles rests on the model itself.
    pub value: Option<Score>,
    /// The Brier score of a subgoal's value against how its episode ended, on held-out moves. The value is that of best
    /// play, so it scores badly on a careless log.
    pub returns: Option<Score>,
    /// The Brier score of the probability of failing, on held-out moves, if risk was learned.
    pub failure: Option<Score>,
}

impl Report {
    pub(super) fn new(episodes: &[Episode], replay: &Replay, learned_risk: bool) -> Self {
        let ending = |ends: &[End]| episodes.iter().filter(|episode| ends.contains(&episode.end)).count();
        Self {
            successes: ending(&[End::Goal]),
            failures: ending(&[End::Failure, End::DeadEnd]),
            cutoffs: ending(&[End::Cutoff]),
            states: replay.nodes.len(),
            settled: replay.nodes.iter().filter(|node| node.known.exact().is_some()).count(),
            learned_risk,
            held_out_scenes: replay.holds_out_scenes(),
            value: None,
            returns: None,
            failure: None,
        }
    }

    pub(super) fn scored(mut self, replay: &Replay, held_out: &[usize], predictions: &[Prediction]) -> Self {
        let (mut values, mut returns, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for &node in held_out.iter().filter(|_| !self.learned_risk) {
            values.extend(replay.nodes[node].known.exact().map(|exact| (predictions[node].value, exact)));
        }
        for episode in &replay.episodes {
            let ending = match episode.last().map(|step| step.next) {
                Some(Next::Won) => Some(1.0),
                Some(Next::Lost) => Some(0.0),
                _ => None,
            };
            for step in episode.iter().filter(|step| held_out.binary_search(&step.node).is_ok()) {
                let guess = predictions[step.node].candidates[step.candidate];
                returns.extend(ending.map(|ending| (guess.value, ending)));
                let has_failed = matches!(step.fate, Fate::Failed | Fate::StatedLoss);
                failures
                    .push((guess.survival[2] + guess.survival[0] * step.stated_loss, f32::from(has_failed)));
            }
        }
        self.value = Score::absolute(values);
        self.returns = Score::squared(returns).filter(|_| self.value.is_none());
        self.failure = Score::squared(failures).filter(|_| self.learned_risk);
        self
    }
}
