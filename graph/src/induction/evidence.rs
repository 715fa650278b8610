//! What counts of tries show.

use std::f64::consts::PI;

use libm::lgamma;

/// Noise may explain any count that it reaches more often than this.
const SIGNIFICANCE: f64 = 1e-3;

/// The log of the probability of at least `count` events in `tries`, each of this `rate`.
pub(super) fn upper_tail(count: usize, tries: usize, rate: f64) -> f64 {
    if count as f64 <= rate * tries as f64 {
        return 0.0;
    } else if rate <= 0.0 || count > tries {
        return f64::NEG_INFINITY;
    }
    let (k, n) = (count as f64, tries as f64);
    let first =
        lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0) + k * rate.ln() + (n - k) * (-rate).ln_1p();
    // The later terms fall at least as fast as a geometric series with the first ratio.
    (first - (-(n - k) / (k + 1.0) * rate / (1.0 - rate)).ln_1p()).min(0.0)
}

/// How often a try shows a fact wrongly.
#[derive(Clone, Copy)]
pub(super) struct Noise(pub f64);

impl Noise {
    /// Whether `count` exceptions in `tries` may all be its doing. With no noise, only none may.
    pub fn explains(self, count: usize, tries: usize) -> bool {
        count == 0 || 4 * count <= tries && upper_tail(count, tries, self.0) > SIGNIFICANCE.ln()
    }

    /// The log of the marginal likelihood of some tries, where an event never comes, always does, or has a rate under
    /// Jeffreys' prior. That is also how well each try is foretold from those before it.
    pub fn evidence(self, yes: usize, no: usize) -> f64 {
        let (yes, no) = (yes as f64, no as f64);
        let sure = |wrong: f64, right: f64| if wrong > 0.0 { wrong * self.0.ln() } else { 0.0 } + right * (-self.0).ln_1p();
        let all = [
            sure(yes, no),
            sure(no, yes),
            lgamma(yes + 0.5) + lgamma(no + 0.5) - lgamma(yes + no + 1.0) - PI.ln(),
        ];
        let most = all.into_iter().fold(f64::MIN, f64::max);
        most + (all.iter().map(|it| (it - most).exp()).sum::<f64>() / 3.0).ln()
    }

    /// How much more evidence two groups have apart than together. Each is given by its counts of yes and no.
    pub fn gain(self, one: [usize; 2], other: [usize; 2]) -> f64 {
        self.evidence(one[0], one[1]) + self.evidence(other[0], other[1])
            - self.evidence(one[0] + other[0], one[1] + other[1])
    }

    /// The probability of an event that came `yes` times. It is 0 or 1 if the exceptions are noise.
    pub fn rate(self, yes: usize, no: usize) -> f64 {
        if self.explains(yes, yes + no) {
            0.0
        } else if self.explains(no, yes + no) {
            1.0
        } else {
            rounded((yes as f64 + 0.5) / ((yes + no) as f64 + 1.0))
        }
    }
}

/// The probability of a failure that `tries` have not shown. Before them, nine skills in ten are taken to fail at some rate,
/// with all rates equally likely. It is 0 once it would be under one in a thousand, from 89 tries on.
pub(super) fn unseen_risk(tries: usize) -> f64 {
    let risk = 9.0 / ((tries as f64 + 10.0) * (tries as f64 + 2.0));
    if risk < 1e-3 { 0.0 } else { rounded(risk) }
}

/// A probability with two significant digits in its distance from 0 or 1.
pub(super) fn rounded(chance: f64) -> f64 {
    let scale = 10f64.powf(1.0 - chance.min(1.0 - chance).max(1e-6).log10().floor());
    (chance * scale).round() / scale
}
