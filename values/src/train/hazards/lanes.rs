//! The sums that a chain spends its time in, written so that the compiler can vectorise them.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use subgoal_learn::vectorised;

const LANES: usize = 16;

/// The sum of each of `weights` times `of` its entry in `numbers`.
#[inline(always)]
fn weighted(numbers: &[f32], weights: &[f32], of: impl Fn(f32) -> f32) -> f64 {
    let ((numbers, rest), (weights, rest_weights)) =
        (numbers.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
    vectorised(
        #[inline(always)]
        || {
            let mut sums = [0.0_f64; LANES];
            for (numbers, weights) in numbers.iter().zip(weights) {
                for lane in 0..LANES {
                    sums[lane] += f64::from(weights[lane] * of(numbers[lane]));
                }
            }
            sums.into_iter()
                .chain(rest.iter().zip(rest_weights).map(|(&it, weight)| f64::from(weight * of(it))))
                .sum()
        },
    )
}

pub(super) fn dot(numbers: &[f32], weights: &[f32]) -> f64 {
    weighted(numbers, weights, |number| number)
}

pub(super) fn add(sums: &mut [f32], factor: f32, numbers: &[f32]) {
    sums.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += factor * number);
}

/// Of events with these `hazards` and `weights`.
pub(super) fn log_likelihood(hazards: &[f32], weights: &[f32]) -> f64 {
    weighted(hazards, weights, log_chance)
}

/// `ln(1 - exp(-hazard))`, by two series.
#[inline(always)]
pub(super) fn log_chance(hazard: f32) -> f32 {
    // `exp(x) - 1` for an eighth of the hazard, which is then doubled three times.
    let eighth = hazard.clamp(1e-7, 16.0) / 8.0;
    let odds = eighth * (1.0 + eighth * (1.0 / 2.0 + eighth * (1.0 / 6.0 + eighth * (1.0 / 24.0))));
    let odds = (0..3).fold(odds, |odds, _| odds * (odds + 2.0));
    let bits = (odds / (1.0 + odds)).to_bits() as i32;
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((bits - (exponent << 23)) as u32);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 * LN_2 + ratio * (2.0 + ratio * ratio * (2.0 / 3.0 + ratio * ratio * (2.0 / 5.0)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_series_match_the_logarithm() {
        for hazard in (-60..20).map(|power| 1.25_f32.powi(power)) {
            let exact = (-(-hazard).exp_m1()).ln();
            assert!((super::log_chance(hazard) - exact).abs() < 1e-4, "{hazard}");
        }
    }
}
