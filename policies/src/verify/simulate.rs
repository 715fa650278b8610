//! Sample, simulate, align, after Do What You Say.

use subgoal_engine::BoxError;

use super::{Offers, Verdict, Verifier};

/// Rehearses the chunks in turn in copies of the world, and takes the first whose resulting scene matches the
/// subgoal. If none does, it rejects them all.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Simulating {}

impl Verifier for Simulating {
    fn choose(&mut self, mut offers: Offers) -> Result<Verdict, BoxError> {
        let mut best = (f32::MIN, Verdict::reject(0, 0));
        for (place, offer) in offers.offers.iter().enumerate() {
            for (number, chunk) in offer.chunks.iter().enumerate() {
                match offers.rehearse(offer, chunk)? {
                    1.0.. => return Ok(Verdict::accept(place, number)),
                    fit if fit > best.0 => best = (fit, Verdict::reject(place, number)),
                    _ => {}
                }
            }
        }
        Ok(best.1)
    }
}
