//! The relational network: one member of the ensemble.

mod features;
mod gather;
mod messages;
#[cfg(test)]
mod testing;

use candle_core::{Device, Result, Tensor};
use serde::{Deserialize, Serialize};
use subgoal_learn::{Dense, Part, Pattern, Sparse, Weights, softplus, upload};

pub(crate) use features::{Column, Features, Frame, Layout};
use gather::Gather;
use messages::{Links, Wiring};

/// The columns of [`Heads::candidates`]. The three from `SURVIVAL` are achieved, unchanged and failed.
pub(crate) const PRIOR: usize = 0;
pub(crate) const ADVANTAGE: usize = 1;
pub(crate) const DETOUR: usize = 2;
pub(crate) const SURVIVAL: usize = 3;
pub(crate) const CANDIDATE_OUTPUTS: usize = 8;

/// An untrained object adds a hazard of about `e` to the power of this.
const HAZARD_BIAS: f64 = -3.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Size {
    /// Members of the ensemble.
    pub members: usize,
    /// Rounds of messages.
    pub rounds: usize,
    /// Numbers that describe an object.
    pub width: usize,
}

/// [`Features`] on the device.
pub(crate) struct Batch {
    objects: Tensor,
    pairs: Option<Tensor>,
    wiring: Wiring,
    candidates: Tensor,
    gather: Gather,
    /// `[objects, states]`: gives each object its state's row.
    to_objects: Sparse,
    /// `[states, objects]`: sums the rows of each state's objects.
    by_state: Sparse,
    /// `[states, 1]`: one over each state's number of objects.
    shares: Tensor,
}

impl Batch {
    pub fn new(mut features: Features, layout: &Layout, device: &Device) -> Result<Self> {
        let (objects, pairs, candidates) =
            (features.object_states.len(), features.ends.len(), features.candidate_states.len());
        let shares =
            features.object_states.chunk_by(|a, b| a == b).map(|run| 1.0 / run.len() as f32).collect();
        // No part may be empty, so a batch with no related pair gets one that nothing reads.
        features.pairs.resize(pairs.max(1) * layout.pair_width, 0.0);
        features.ends.resize(pairs.max(1), [0, 0]);
        let links = Links::new(&features.ends, objects);
        let [ends, received, scales] = links.parts();
        let gathered = gather::pattern(&features, layout);
        let to_objects = Pattern::regular(features.object_states, 1, features.states);
        let by_state = to_objects.transposed();
        let parts = [
            Part::Rows(objects, features.objects),
            Part::Rows(pairs.max(1), features.pairs),
            Part::Rows(candidates, features.candidates),
            Part::Rows(features.states, shares),
            gathered.part(),
            to_objects.part(),
            by_state.part(),
            ends,
            received,
            scales,
        ];
        let [objects, pair_rows, candidates, shares, indices @ ..] = upload(parts, device)?;
        let [for_gathered, for_to_objects, for_by_state, for_links @ ..] = indices;
        Ok(Self {
            objects,
            pairs: (pairs > 0).then_some(pair_rows),
            wiring: Wiring::new(links, for_links)?,
            candidates,
            gather: Gather(Sparse::new(gathered, for_gathered)?),
            to_objects: Sparse::new(to_objects, for_to_objects)?,
            by_state: Sparse::new(by_state, for_by_state)?,
            shares,
        })
    }

    fn mean_by_state(&self, objects: &Tensor) -> Result<Tensor> {
        self.by_state.multiply(objects)?.broadcast_mul(&self.shares)
    }
}

/// A member's raw outputs.
pub(crate) struct Heads {
    /// `[states, 2]`: the hazard, which is minus the logarithm of the value, and the steps to go. Both are
    /// sums over objects, so they carry over to scenes larger than any seen in training.
    pub states: Tensor,
    /// `[candidates, CANDIDATE_OUTPUTS]`: logits, but for the detour.
    pub candidates: Tensor,
}

#[derive(Clone, Debug)]
struct Round {
    send: Dense,
    pair: Dense,
    scene: Dense,
    mix: Dense,
    update: Dense,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    embed: Dense,
    rounds: Vec<Round>,
    state_hidden: Dense,
    state_out: Dense,
    /// Its first layer in parts: for each argument, for the scene, and for the candidate's own row.
    candidate_first: Vec<Dense>,
    candidate_hidden: Dense,
    candidate_out: Dense,
}

impl Member {
    pub fn new(
        weights: &mut Weights,
        number: usize,
        layout: &Layout,
        size: Size,
    ) -> std::result::Result<Self, subgoal_learn::Error> {
        let width = size.width;
        let mut dense = |name: &str, inputs, outputs, gain| {
            weights.dense(&format!("{number}.{name}"), inputs, outputs, gain)
        };
        let round = |round: usize| {
            Ok(Round {
                send: dense(&format!("{round}.send"), width, 2 * width, 0.7)?,
                pair: dense(&format!("{round}.pair"), layout.pair_width, width, 2.0)?,
                scene: dense(&format!("{round}.scene"), width, width, 0.5)?,
                mix: dense(&format!("{round}.mix"), 2 * width, width, 1.4)?,
                update: dense(&format!("{round}.update"), width, width, 0.4)?,
            })
        };
        let rounds = (0..size.rounds).map(round).collect::<std::result::Result<_, subgoal_learn::Error>>()?;
        let runs = std::iter::repeat_n(width, layout.arguments + 1).chain([layout.candidate_width]);
        Ok(Self {
            rounds,
            embed: dense("embed", layout.object_width, width, 1.4)?,
            state_hidden: dense("state.hidden", width, width, 1.4)?,
            state_out: dense("state.out", width, 2, 0.1)?,
            candidate_first: dense("candidate.0", runs.clone().sum(), width, 1.4)?.split(runs)?,
            candidate_hidden: dense("candidate.1", width, width, 1.4)?,
            candidate_out: dense("candidate.out", width, CANDIDATE_OUTPUTS, 0.1)?,
        })
    }

    pub fn forward(&self, batch: &Batch) -> Result<Heads> {
        let mut objects = self.embed.linear(&batch.objects)?;
        for round in &self.rounds {
            let mut heard =
                batch.to_objects.multiply(&round.scene.linear(&batch.mean_by_state(&objects)?)?)?;
            if let Some(pairs) = &batch.pairs {
                let messages =
                    batch.wiring.pass(&round.send.linear(&objects)?, &round.pair.linear(pairs)?)?;
                heard = (heard + messages)?;
            }
            objects =
                (round.update.linear(&round.mix.relu(&Tensor::cat(&[&objects, &heard], 1)?)?)? + objects)?;
        }
        let shares = softplus(&(self.state_out.linear(&self.state_hidden.relu(&objects)?)? + HAZARD_BIAS)?)?;

        let [for_arguments @ .., for_scene, for_own] = &self.candidate_first[..] else { unreachable!() };
        let table = for_arguments.iter().map(|layer| layer.linear(&objects));
        let table: Vec<_> =
            table.chain([for_scene.linear(&batch.mean_by_state(&objects)?)]).collect::<Result<_>>()?;
        let first = batch.gather.add(&Tensor::cat(&table, 0)?, &for_own.linear(&batch.candidates)?)?;
        let hidden = self.candidate_hidden.relu(&first)?;
        Ok(Heads {
            states: batch.by_state.multiply(&shares)?,
            candidates: self.candidate_out.linear(&hidden)?,
        })
    }
}
