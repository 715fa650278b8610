//! How far the world has drifted from a model: a Bayesian filter over a grid of changes to its hazards.

use serde::{Deserialize, Serialize};

/// The changes that are told apart, in quarters of a doubling: factors from 1/8 to 16, and further hazards from 1/128 to 4.
const FACTORS: std::ops::RangeInclusive<i32> = -12..=16;
const FURTHER: std::ops::RangeInclusive<i32> = -28..=8;

/// The chance at each try that the world becomes another. Most of those are the model's own again, so a skill that was
/// given up for a change is tried again in the end.
pub(crate) const TURNOVER: f64 = 0.005;
const CHANGED: f64 = 0.4;

/// A model is never so sure of a try that one failure would be impossible.
const LEAST_HAZARD: f64 = 1e-4;

/// A change to a hazard, which is minus the logarithm of the chance of getting through. A worn gripper multiplies the risk that
/// there was. A new delay adds some where there was none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Drift {
    pub factor: f64,
    /// For each try.
    pub further: f64,
}

impl Drift {
    pub const NONE: Self = Self { factor: 1.0, further: 0.0 };

    /// No change comes first.
    fn grid() -> impl Iterator<Item = Self> {
        let size = |quarters: i32| (f64::from(quarters) / 4.0).exp2();
        let factors = FACTORS.filter(|&it| it != 0).map(move |it| Self { factor: size(it), further: 0.0 });
        [Self::NONE]
            .into_iter()
            .chain(factors)
            .chain(FURTHER.map(move |it| Self { factor: 1.0, further: size(it) }))
    }

    /// `self` with this `share` of `other`.
    pub fn mixed(self, other: Self, share: f64) -> Self {
        let [factor, further] = [(self.factor, other.factor), (self.further, other.further)]
            .map(|(own, other)| own + share * (other - own));
        Self { factor, further }
    }

    pub fn applied(self, hazard: f64, tries: usize) -> f64 {
        self.factor * hazard + self.further * tries as f64
    }

    /// The hazard of one try before the change.
    pub fn undone(self, hazard: f64) -> f64 {
        (hazard - self.further).max(0.0) / self.factor
    }
}

/// A probability for each change of the grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Filter(Vec<f64>);

impl Filter {
    /// With this probability that there is some change.
    pub fn new(changed: f64) -> Self {
        let changes = Drift::grid().count() - 1;
        Self(
            [1.0 - changed]
                .into_iter()
                .chain(std::iter::repeat_n(changed / changes as f64, changes))
                .collect(),
        )
    }

    /// Whether one that was read from a file is a distribution over the grid.
    pub fn is_whole(&self) -> bool {
        let is_distribution =
            self.0.iter().all(|&it| it >= 0.0) && (self.0.iter().sum::<f64>() - 1.0).abs() < 1e-6;
        self.0.len() == Drift::grid().count() && is_distribution
    }

    /// `self` with this `share` of `other`.
    pub fn mixed(&self, other: &Self, share: f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(own, other)| own + share * (other - own)).collect())
    }

    pub fn let_a_try_pass(&mut self) {
        *self = self.mixed(&Self::new(CHANGED), TURNOVER);
    }

    /// Learns how so many `tries` ended, to which the model gave this `hazard` in all. Returns the probability that it gave that.
    pub fn observe(&mut self, hazard: f64, tries: usize, is_lost: bool) -> f64 {
        for (weight, drift) in self.0.iter_mut().zip(Drift::grid()) {
            let spared = (-drift.applied(hazard.clamp(LEAST_HAZARD, -LEAST_HAZARD.ln()), tries)).exp();
            *weight *= if is_lost { 1.0 - spared } else { spared }.max(1e-12);
        }
        let total: f64 = self.0.iter().sum();
        self.0.iter_mut().for_each(|weight| *weight /= total);
        total
    }

    /// The probability that there is some change.
    pub fn changed(&self) -> f64 {
        1.0 - self.0[0]
    }

    /// So many equally likely changes, evenly spaced over the probabilities.
    pub fn draws(&self, count: usize) -> Vec<Drift> {
        let (mut draws, mut total) = (Vec::new(), 0.0);
        for (weight, drift) in self.0.iter().zip(Drift::grid()) {
            total += weight;
            draws.resize((total * count as f64).round() as usize, drift);
        }
        draws
    }

    /// The model stands until a change is likelier than none. Then this is the mean of the changes.
    pub fn drift(&self) -> Drift {
        if self.changed() <= 0.5 {
            return Drift::NONE;
        }
        let changes = || self.0.iter().zip(Drift::grid()).skip(1);
        let mean = |of: fn(Drift) -> f64| {
            changes().map(|(weight, it)| weight * of(it)).sum::<f64>() / self.changed()
        };
        Drift { factor: mean(|it| it.factor), further: mean(|it| it.further) }
    }
}
