//! Choosing among drawn chunks before one runs.

mod contrastive;
mod rollouts;
mod simulate;
mod train;

use subgoal_engine::BoxError;

pub use contrastive::Contrastive;
pub use rollouts::Rollouts;
pub use simulate::Simulating;
pub use train::{VerifierReport, VerifierTraining, train_verifier};

use crate::{Chunk, Error, Observation};

/// The past actions that a verifier is shown.
pub(crate) const HISTORY: usize = 8;

/// The chunks drawn for one variant of the instruction: a wording of the subgoal, or another subgoal as good.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Offer {
    /// What they were drawn for.
    pub observation: Observation,
    /// One or more.
    pub chunks: Vec<Chunk>,
    pub(crate) subgoal: usize,
}

/// How a try went on from a chunk, in a copy of the world.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rollout {
    /// How well the last scene matches the subgoal, or none after a failure.
    pub fit: Option<f32>,
    pub steps: usize,
}

type RollOut<'a> = &'a mut dyn FnMut(&Offer, &Chunk) -> Result<Rollout, Error>;

/// All that a verifier has to go on.
#[non_exhaustive]
pub struct Offers<'a> {
    /// One or more. The first is for the instruction as the plan has it.
    pub offers: &'a [Offer],
    /// Up to 8 actions that this try has just taken, oldest first.
    pub history: &'a [Vec<f32>],
    pub(crate) roll_out: RollOut<'a>,
}

impl Offers<'_> {
    /// Runs `chunk` in a [fork](crate::World::fork) of the world, and after it the policy until the try ends. It
    /// returns how well the resulting scene matches the offer's subgoal, up to 1 for a match, or `None` after a failure.
    pub fn roll_out(&mut self, offer: &Offer, chunk: &Chunk) -> Result<Option<f32>, Error> {
        Ok((self.roll_out)(offer, chunk)?.fit)
    }
}

/// A verifier's choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The place of the best offer.
    pub offer: usize,
    /// The place of its best chunk.
    pub chunk: usize,
    pub(crate) standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Accepted,
    Doubted,
    Rejected,
}

impl Verdict {
    /// This chunk should run.
    pub fn accept(offer: usize, chunk: usize) -> Self {
        Self { offer, chunk, standing: Standing::Accepted }
    }

    /// No chunk does what it should, but this one does no harm. An agent replans, and runs it only if there is no
    /// other plan about as good.
    pub fn doubt(offer: usize, chunk: usize) -> Self {
        Self { offer, chunk, standing: Standing::Doubted }
    }

    /// Every chunk is harmful. An agent replans; one that may not runs this one.
    pub fn reject(offer: usize, chunk: usize) -> Self {
        Self { offer, chunk, standing: Standing::Rejected }
    }
}

/// Chooses the chunk to run. A closure is one.
pub trait Verifier {
    /// The best of the chunks offered.
    fn choose(&mut self, offers: Offers) -> Result<Verdict, BoxError>;
}

impl<F: FnMut(Offers) -> Result<Verdict, BoxError>> Verifier for F {
    fn choose(&mut self, offers: Offers) -> Result<Verdict, BoxError> {
        self(offers)
    }
}
