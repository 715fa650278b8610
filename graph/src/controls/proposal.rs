//! Control values from a learned proposal distribution.
//!
//! The values that work are often a small step from where a comparison is tight, such as a finger's width from a
//! neighbour. No small network can name those places to the millimetre, but it need not. It says roughly where to start and
//! how large that step should be, and the precondition gives the rest.

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use subgoal_engine::BoxError;

use crate::interval::Interval;
use crate::{State, SubgoalId, Task};

/// An uninformed proposal leaves gaps of about this share of a control's range.
const USUAL_GAP: f64 = 0.03;

/// A learned sampler. A [`Scorer`](crate::Scorer) may bring one.
pub trait LearnedSampler: Send + Sync {
    /// A proposal distribution for each of `subgoals`, which have controls and no values for them yet.
    fn propose(&self, task: &Task, state: &State, subgoals: &[SubgoalId]) -> Result<Vec<Proposal>, BoxError>;
}

/// A proposal distribution: how to draw control values for a skill with its arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// Its share of a state's draws, on any scale.
    pub weight: f64,
    /// A Gaussian mixture for where a draw starts. Each component has a weight, and for each control a share of the way
    /// from its lower bound to its upper.
    pub starts: Vec<(f64, Vec<Normal>)>,
    /// For each control: the chance that it then slides to the nearest value that is tight, and the logarithm of the gap
    /// that it leaves there.
    pub slides: Vec<(f64, Normal)>,
}

/// A normal distribution: its mean, and its standard deviation.
pub type Normal = [f64; 2];

/// A draw's start and gaps, before the precondition has its say.
pub(super) struct Intent {
    pub shares: Vec<f64>,
    pub gaps: Vec<Option<f64>>,
}

impl Proposal {
    /// A distribution of these parts.
    pub fn new(weight: f64, starts: Vec<(f64, Vec<Normal>)>, slides: Vec<(f64, Normal)>) -> Self {
        Self { weight, starts, slides }
    }

    /// Its mode, or else a draw. It is none if the distribution is not for so many controls.
    pub(super) fn intent(&self, controls: usize, is_mode: bool, rng: &mut impl Rng) -> Option<Intent> {
        let (_, start) = if is_mode {
            self.starts.iter().max_by(|a, b| a.0.total_cmp(&b.0))?
        } else {
            self.starts.choose_weighted(rng, |start| start.0).ok()?
        };
        let mut intent = Intent { shares: Vec::new(), gaps: Vec::new() };
        for (&share, &(chance, log_gap)) in start.iter().zip(&self.slides) {
            let mut draw = |[mean, deviation]: Normal| {
                if is_mode { mean } else { mean + deviation * rng.sample::<f64, _>(StandardNormal) }
            };
            let (share, gap) = (draw(share), draw(log_gap).exp());
            let slides = chance > if is_mode { 0.5 } else { rng.random() };
            intent.shares.push(share);
            intent.gaps.push(slides.then_some(gap));
        }
        (intent.shares.len() == controls).then_some(intent)
    }
}

/// A sampler that has learned nothing: start anywhere, and often end near a tight value, with gaps of many sizes.
pub(crate) struct Uninformed;

impl LearnedSampler for Uninformed {
    fn propose(&self, task: &Task, state: &State, subgoals: &[SubgoalId]) -> Result<Vec<Proposal>, BoxError> {
        let propose = |&subgoal: &SubgoalId| {
            let sampler = task.built_in_sampler(state, subgoal);
            let bounds = sampler.as_ref().map_or(&[][..], |it| it.bounds());
            let slide = |bound: &Interval| (0.75, [(USUAL_GAP * bound.width()).ln(), 0.8]);
            Proposal::new(
                1.0,
                vec![(1.0, vec![[0.5, 0.35]; bounds.len()])],
                bounds.iter().map(slide).collect(),
            )
        };
        Ok(subgoals.iter().map(propose).collect())
    }
}

/// How a control's value lies in what its precondition allows, with the other controls as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Slack {
    /// The distance between its bounds.
    pub range: f64,
    /// The share of that which lies below it.
    pub share: f64,
    /// How far it can fall, and how far it can rise, before a comparison is tight.
    pub room: [f64; 2],
}
