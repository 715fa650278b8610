//! Sample, simulate, align, after Do What You Say.

use subgoal_engine::BoxError;

use super::{Offers, Verdict, Verifier};

/// Rolls out the chunks in turn in copies of the world, and takes the first whose resulting scene matches the
/// subgoal. If none does, it doubts the nearest, or rejects them all if each ends in a failure.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Simulating {}

impl Verifier for Simulating {
    fn choose(&mut self, mut offers: Offers) -> Result<Verdict, BoxError> {
        let mut best = (f32::MIN, Verdict::reject(0, 0));
        for (place, offer) in offers.offers.iter().enumerate() {
            for (number, chunk) in offer.chunks.iter().enumerate() {
                match offers.roll_out(offer, chunk)? {
                    Some(1.0..) => return Ok(Verdict::accept(place, number)),
                    Some(fit) if fit > best.0 => best = (fit, Verdict::doubt(place, number)),
                    _ => {}
                }
            }
        }
        Ok(best.1)
    }
}
