use std::fmt;

/// The standard normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_964;

/// The bins of equal width that the expected calibration error is taken over.
const BINS: usize = 10;

/// The smallest of `numbers` that at least `share` of them do not exceed. Of none, it is 0.
pub fn quantile(numbers: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<f64> = numbers.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.min(sorted.len()).saturating_sub(1)).copied().unwrap_or(0.0)
}

/// How often something happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rate {
    /// The times that it did.
    pub hits: usize,
    /// The times that it could have.
    pub count: usize,
}

impl Rate {
    /// The rate of true among `trials`.
    pub fn of(trials: impl IntoIterator<Item = bool>) -> Self {
        trials.into_iter().fold(Self { hits: 0, count: 0 }, |rate, hit| Self {
            hits: rate.hits + usize::from(hit),
            count: rate.count + 1,
        })
    }

    /// The share of hits.
    pub fn share(self) -> f64 {
        self.hits as f64 / self.count.max(1) as f64
    }

    /// Wilson's 95% interval.
    pub fn interval(self) -> [f64; 2] {
        let (hits, count) = (self.hits as f64, self.count as f64);
        let half = Z * (hits * (1.0 - self.share()) + Z * Z / 4.0).sqrt();
        [-half, half].map(|side| ((hits + Z * Z / 2.0 + side) / (count + Z * Z)).clamp(0.0, 1.0))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.count == 0 {
            return formatter.write_str("unknown (0 of 0)");
        }
        let [low, high] = self.interval().map(|end| 100.0 * end);
        write!(
            formatter,
            "{:.1}% ({} of {}; 95% interval {low:.1} to {high:.1})",
            100.0 * self.share(),
            self.hits,
            self.count
        )
    }
}

/// How much more often one variant succeeds than another on the same episodes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// The difference of the two rates.
    pub mean: f64,
    /// Its 95% interval, by Agresti and Min's method.
    pub interval: [f64; 2],
}

impl Difference {
    /// The first of each pair less the second.
    pub fn of(pairs: impl IntoIterator<Item = (bool, bool)>) -> Self {
        let (mut ahead, mut behind, mut count) = (0.0, 0.0, 0.0_f64);
        for (first, second) in pairs {
            (ahead, behind, count) =
                (ahead + f64::from(first && !second), behind + f64::from(second && !first), count + 1.0);
        }
        // Half an episode in each cell of the table keeps the interval open when the two always agree.
        let (lead, padded) = (ahead - behind, count + 2.0);
        let half = Z * (ahead + behind + 1.0 - lead * lead / padded).sqrt() / padded;
        Self {
            mean: lead / count.max(1.0),
            interval: [-half, half].map(|side| (lead / padded + side).clamp(-1.0, 1.0)),
        }
    }

    /// Whether its interval includes 0.
    pub fn is_noise(self) -> bool {
        self.interval[0] <= 0.0 && self.interval[1] >= 0.0
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = self.interval.map(|end| 100.0 * end);
        let verdict = if self.is_noise() { ", within noise" } else { "" };
        write!(formatter, "{:+.1} points (95% interval {low:+.1} to {high:+.1}{verdict})", 100.0 * self.mean)
    }
}

/// How true some predicted probabilities were.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The mean prediction.
    pub predicted: f64,
    /// The expected calibration error, over ten bins of equal width.
    pub error: f64,
    /// The Brier score.
    pub brier: f64,
    /// The Brier score of always guessing the observed rate.
    pub constant_brier: f64,
}

impl Calibration {
    /// The calibration of predictions against what happened.
    pub fn of(outcomes: &[(f64, bool)]) -> Self {
        let mean = |sum: f64| sum / outcomes.len().max(1) as f64;
        let misses =
            Self::bins(outcomes).into_iter().map(|(mean, rate)| mean * rate.count as f64 - rate.hits as f64);
        let rate = Rate::of(outcomes.iter().map(|outcome| outcome.1)).share();
        Self {
            predicted: mean(outcomes.iter().map(|outcome| outcome.0).sum()),
            error: mean(misses.map(f64::abs).sum()),
            brier: mean(outcomes.iter().map(|outcome| (outcome.0 - f64::from(outcome.1)).powi(2)).sum()),
            constant_brier: rate * (1.0 - rate),
        }
    }

    /// The mean prediction and the observed rate of each bin that has any.
    pub(crate) fn bins(outcomes: &[(f64, bool)]) -> Vec<(f64, Rate)> {
        let bin = |number: usize| {
            let members =
                || outcomes.iter().filter(|it| ((it.0 * BINS as f64) as usize).min(BINS - 1) == number);
            let rate = Rate::of(members().map(|outcome| outcome.1));
            (rate.count > 0)
                .then(|| (members().map(|outcome| outcome.0).sum::<f64>() / rate.count as f64, rate))
        };
        (0..BINS).filter_map(bin).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_has_wilsons_interval() {
        let rate = Rate::of((0..200).map(|episode| episode < 150));
        assert_eq!(rate.to_string(), "75.0% (150 of 200; 95% interval 68.6 to 80.5)");
        assert_eq!(Rate::of([]).to_string(), "unknown (0 of 0)");
    }

    #[test]
    fn a_paired_difference_counts_only_the_episodes_that_differ() {
        let pairs = [((true, true), 80), ((true, false), 15), ((false, true), 5)];
        let difference =
            Difference::of(pairs.into_iter().flat_map(|(pair, count)| std::iter::repeat_n(pair, count)));
        assert_eq!(difference.to_string(), "+10.0 points (95% interval +1.2 to +18.4)");
        assert!(Difference::of([(true, true); 50]).to_string().contains("within noise"));
        assert_eq!(Difference::of([(false, true); 400]).interval[0], -1.0);
    }

    #[test]
    fn a_quantile_is_one_of_the_numbers() {
        let at = |share| quantile((1..=200).rev().map(f64::from), share);
        assert_eq!([at(0.0), at(0.5), at(0.99), at(1.0), quantile([], 0.5)], [1.0, 100.0, 198.0, 200.0, 0.0]);
    }

    #[test]
    fn errors_in_different_bins_do_not_cancel() {
        let calibration = Calibration::of(&[(0.25, true), (0.25, false), (0.75, true), (0.75, false)]);
        assert_eq!((calibration.error, calibration.brier, calibration.constant_brier), (0.25, 0.3125, 0.25));
    }
}
