//! Finds the condition that best narrows a rule, from histograms of every input at once, as a decision tree finds a split.
//! Drawing conditions blindly would take thousands of tries to hit one.

use std::ops::Range;

use rand::Rng;
use rand_distr::Exp1;

use crate::train::hazards::lanes::log_chance;
use crate::train::hazards::prior::{Prior, Threshold};
use crate::train::hazards::tries::{BINS, Tries};

/// The hazards that the narrowed rule is tried with.
const HAZARDS: [f32; 4] = [0.04, 0.16, 0.64, 2.56];

/// About this many of the spared tries, or of their neighbours, stand for all.
const SAMPLE: usize = 2000;

/// A new threshold's ramp spans this share of its input's values.
const WIDTH: f32 = 0.08;

/// Conditions within about this much log probability of the best are drawn too, so that chains find different rules.
const TEMPERATURE: f64 = 2.0;

type Gains = [f32; HAZARDS.len()];

/// What a rule has to explain.
pub(super) struct Residual<'a> {
    pub tries: &'a Tries,
    pub weights: &'a [f32],
    pub events: Range<usize>,
    /// What all else gives each event.
    pub hazards: &'a [f32],
}

/// Where a rule holds, as places in a column.
#[derive(Default)]
struct Support {
    /// Each event, with what it gains if the rule still holds at any of its places.
    events: Vec<(Vec<usize>, Gains)>,
    spared: Vec<(usize, f32)>,
}

impl Residual<'_> {
    /// `shares` has how far the rule holds, in each slot and row.
    fn support(&self, shares: &[f32], rng: &mut impl Rng) -> Support {
        let (rows, mut support) = (self.tries.rows(), Support::default());
        for row in (self.events.start..rows).filter(|&row| self.weights[row] > 0.0) {
            let places = (row..shares.len()).step_by(rows);
            if row >= self.events.end {
                support.spared.extend(
                    places.filter(|&it| shares[it] > 0.0).map(|it| (it, self.weights[row] * shares[it])),
                );
                continue;
            }
            let (places, others) = (
                Vec::from_iter(places.filter(|&it| shares[it] > 0.5)),
                self.hazards[row - self.events.start],
            );
            if let Some(&first) = places.first() {
                let gain = |hazard| {
                    self.weights[row] * (log_chance(others + hazard * shares[first]) - log_chance(others))
                };
                support.events.push((places, HAZARDS.map(gain)));
            }
        }
        let stride = support.spared.len() / SAMPLE + 1;
        let sample = support.spared.iter().skip(rng.random_range(0..stride)).step_by(stride);
        support.spared = sample.map(|&(place, weight)| (place, weight * stride as f32)).collect();
        support
    }

    /// A good condition to add to those of a rule, with a hazard for the rule. The better it is, the likelier it is drawn.
    pub fn narrowing(
        &self,
        when: &[Threshold],
        prior: &Prior,
        used: &[usize],
        rng: &mut impl Rng,
    ) -> Option<(Threshold, f64)> {
        let conditions = &Vec::from_iter(when.iter().map(|it| it.condition(self.tries)));
        let mut counts = vec![0.0; self.tries.rows()];
        self.tries.count(conditions, &mut counts);
        let supports = [counts, self.tries.shares(conditions)].map(|shares| self.support(&shares, rng));
        let mut best = None;
        for (input, column) in self.tries.columns.iter().enumerate() {
            let support = &supports[usize::from(column.input.reads_neighbour())];
            // The last bin has the missing numbers. An event is kept by its lowest bin, or by its highest.
            let (mut exposures, mut gains) = ([0.0; BINS + 1], [[Gains::default(); BINS + 1]; 2]);
            support
                .spared
                .iter()
                .for_each(|&(place, weight)| exposures[usize::from(column.bins[place])] += weight);
            for (places, own) in &support.events {
                let bins =
                    places.iter().map(|&place| usize::from(column.bins[place])).filter(|&bin| bin < BINS);
                let (low, high) = bins.fold((BINS, 0), |(low, high), bin| (low.min(bin), high.max(bin)));
                for (gains, bin) in gains.iter_mut().zip([low, high.max(low)]) {
                    gains[bin] = std::array::from_fn(|at| gains[bin][at] + own[at]);
                }
            }
            for (is_rising, gains) in [false, true].into_iter().zip(&gains) {
                let (mut sums, mut top) = (Gains::default(), (f32::MIN, 0, 0.0));
                for kept in 1..BINS {
                    let bin = if is_rising { BINS - kept } else { kept - 1 };
                    for (at, hazard) in HAZARDS.into_iter().enumerate() {
                        sums[at] += gains[bin][at] - hazard * exposures[bin];
                        if sums[at] > top.0 {
                            top = (sums[at], kept, hazard);
                        }
                    }
                }
                let share = top.1 as f32 / BINS as f32;
                let centre = if is_rising { 1.0 - share } else { share };
                let threshold = Threshold { input, is_rising, centre, width: WIDTH, tilt: None };
                // Minus the logarithm of an exponential draw is a Gumbel draw.
                let score = f64::from(top.0)
                    - prior.price(&threshold, used)
                    - TEMPERATURE * rng.sample::<f64, _>(Exp1).ln();
                if best.is_none_or(|(best, _)| score > best)
                    && when.iter().all(|it| prior.go_together(it, &threshold))
                {
                    best = Some((score, (threshold, top.2.into())));
                }
            }
        }
        best.map(|best| best.1)
    }
}
