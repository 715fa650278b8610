//! A policy's own draws, each with how it ended, for a verifier to learn from.

use std::sync::mpsc;

use serde::Serialize;

use super::{Offers, Rollout, Verdict, Verifier};
use crate::scales::Scales;
use crate::{Error, Observation};

/// A draw is worse than another if it takes this many more control steps to the same end.
const SLOWER: usize = 12;

/// The chunks of one draw, each run to the end of its try in a copy of the world.
#[derive(Clone, Debug, Serialize)]
pub struct Rollouts {
    pub(super) observation: Observation,
    pub(super) history: Vec<Vec<f32>>,
    pub(super) chunks: Vec<Vec<Vec<f32>>>,
    endings: Vec<Ending>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Ending {
    Achieved { steps: usize },
    Missed,
    Failed,
}

impl Rollouts {
    /// A verifier that rolls every draw out and then takes its first chunk, and where the rollouts arrive.
    pub fn recorder() -> (impl Verifier + Send + use<>, mpsc::Receiver<Self>) {
        let (sender, receiver) = mpsc::channel();
        let record = move |offers: Offers| {
            sender.send(Self::of(offers)?)?;
            Ok(Verdict::accept(0, 0))
        };
        (record, receiver)
    }

    /// Rolls out every chunk that is offered for the plan's own subgoal.
    fn of(offers: Offers) -> Result<Self, Error> {
        let offer = &offers.offers[0];
        let mut endings = Vec::new();
        for chunk in &offer.chunks {
            endings.push(match (offers.roll_out)(offer, chunk)? {
                Rollout { fit: Some(1.0..), steps } => Ending::Achieved { steps },
                Rollout { fit: Some(_), .. } => Ending::Missed,
                Rollout { fit: None, .. } => Ending::Failed,
            });
        }
        Ok(Self {
            observation: Observation { attachment: None, ..offer.observation.clone() },
            history: offers.history.to_vec(),
            chunks: offer.chunks.iter().map(|chunk| chunk.actions.clone()).collect(),
            endings,
        })
    }

    /// Fails if it is of another world than `scales` are.
    pub(super) fn check(&self, scales: &Scales) -> Result<(), Error> {
        scales.check(&self.observation)?;
        self.chunks.iter().flatten().chain(&self.history).try_for_each(|action| scales.check_action(action))
    }

    /// Whether the chunk at `place` ended worse than the one at `other`: it failed, missed the subgoal or was slower.
    fn is_worse(&self, place: usize, other: usize) -> bool {
        match (self.endings[place], self.endings[other]) {
            (Ending::Achieved { steps }, Ending::Achieved { steps: others }) => steps >= others + SLOWER,
            (ending, others) => ending > others,
        }
    }

    /// Whether the choice among the chunks makes a difference.
    pub fn is_mixed(&self) -> bool {
        !self.pairs().is_empty()
    }

    /// Of the pairs of chunks that ended differently, how many `verifier` puts in the right order, and how many there are.
    pub fn ordered_pairs(&self, verifier: &super::Contrastive) -> Result<[usize; 2], Error> {
        let chunks: Vec<_> = self.chunks.iter().cloned().map(crate::Chunk::new).collect();
        let scores = verifier.scores(&self.observation, &self.history, &chunks)?;
        let pairs = self.pairs();
        let right = pairs.iter().filter(|[better, worse]| scores[*better] > scores[*worse]).count();
        Ok([right, pairs.len()])
    }

    /// Each pair of chunks that ended differently, the better one first.
    pub(super) fn pairs(&self) -> Vec<[usize; 2]> {
        let count = self.chunks.len();
        let all = (0..count).flat_map(|better| (0..count).map(move |worse| [better, worse]));
        all.filter(|&[better, worse]| self.is_worse(worse, better)).collect()
    }
}
