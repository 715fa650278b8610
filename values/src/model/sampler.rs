//! A model as the learned sampler of control values.

use subgoal_engine::BoxError;
use subgoal_graph::{LearnedSampler, Proposal, State, SubgoalId, Task};

use super::Model;
use super::pass::Pass;
use super::prediction::softmax;
use crate::network::{Frame, Terms};

/// This share of the draws is spread evenly over the skills and arguments, so that a wrong favourite is not the end.
const EVEN_SHARE: f64 = 0.1;

/// A model set up to propose control values in one task. States come one at a time, so it runs on the processor.
pub(super) struct NetworkSampler {
    pub model: Model,
    pub frame: Frame,
}

impl LearnedSampler for NetworkSampler {
    fn propose(&self, task: &Task, state: &State, subgoals: &[SubgoalId]) -> Result<Vec<Proposal>, BoxError> {
        let (model, layout) = (&self.model, self.model.layout());
        let frame = layout.encode_state(task, &self.frame, &model.shown(task, state));
        let (all, terms) = (Pass::new(model, frame.rows)?.terms()?, Terms::of(layout));
        let sum = |&subgoal: &SubgoalId| {
            let mut sums = vec![0.0; terms.width()];
            for row in layout.terms(task.subgoal_atom(subgoal)) {
                sums.iter_mut().zip(&all[row * terms.width()..]).for_each(|(sum, term)| *sum += term);
            }
            sums
        };
        let rows: Vec<Vec<f32>> = subgoals.iter().map(sum).collect();
        let weights = softmax(rows.iter().map(|row| row[0]));
        let propose = |((&subgoal, row), weight): ((&SubgoalId, &Vec<f32>), f32)| {
            let weight = (1.0 - EVEN_SHARE) * f64::from(weight) + EVEN_SHARE / subgoals.len() as f64;
            let usual_log_gaps: Vec<f64> = layout.usual_log_gaps(task.subgoal_atom(subgoal).symbol).collect();
            proposal(terms, row, weight, &usual_log_gaps)
        };
        Ok(subgoals.iter().zip(&rows).zip(weights).map(propose).collect())
    }
}

fn proposal(terms: Terms, row: &[f32], weight: f64, usual_log_gaps: &[f64]) -> Proposal {
    let term = |start: usize, row_of_block: usize, control: usize| {
        f64::from(row[start + row_of_block * terms.controls + control])
    };
    let deviation =
        |kind: usize, term: f64| Terms::LEAST_DEVIATIONS[kind] + Terms::FURTHER_DEVIATIONS[kind] * term.exp();
    let start = |(component, weight): (usize, f32)| {
        let share = |control| {
            let mean = terms.centre(component, control) + term(terms.means(), component, control);
            [mean, deviation(0, term(terms.deviations(), component, control))]
        };
        (f64::from(weight), (0..usual_log_gaps.len()).map(share).collect())
    };
    let slide = |(control, usual): (usize, &f64)| {
        let [logit, mean, spread] = [0, 1, 2].map(|part| term(terms.slides(), part, control));
        (1.0 / (1.0 + (-logit).exp()), [usual + mean, deviation(1, spread)])
    };
    let weights = softmax(row[terms.weights()..][..Terms::COMPONENTS].iter().copied());
    Proposal::new(
        weight,
        weights.into_iter().enumerate().map(start).collect(),
        usual_log_gaps.iter().enumerate().map(slide).collect(),
    )
}
