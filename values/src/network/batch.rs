//! States and candidates on the device.

use candle_core::{Device, Result, Tensor};
use subgoal_learn::{Part, Pattern, Sparse, upload};

use super::messages::{Links, Wiring};
use super::{Candidates, Layout, States};

pub(crate) struct StateBatch {
    pub(super) objects: Tensor,
    pub(super) pairs: Option<Tensor>,
    pub(super) wiring: Wiring,
    /// `[objects, states]`: gives each object its state's row.
    pub(super) to_objects: Sparse,
    /// `[states, objects]`: sums the rows of each state's objects.
    pub(super) by_state: Sparse,
    /// `[states, 1]`: one over each state's number of objects.
    shares: Tensor,
}

impl StateBatch {
    pub fn new(mut states: States, layout: &Layout, device: &Device) -> Result<Self> {
        let (objects, pairs) = (states.owners.len(), states.ends.len());
        let shares = states.owners.chunk_by(|a, b| a == b).map(|run| 1.0 / run.len() as f32).collect();
        // No part may be empty, so a batch with no related pair gets one that nothing reads.
        states.pairs.resize(pairs.max(1) * layout.pair_width, 0.0);
        states.ends.resize(pairs.max(1), [0, 0]);
        let links = Links::new(&states.ends, objects);
        let [ends, received, scales] = links.parts();
        let to_objects = Pattern::regular(states.owners, 1, states.count);
        let by_state = to_objects.transposed();
        let parts = [
            Part::Rows(objects, states.objects),
            Part::Rows(pairs.max(1), states.pairs),
            Part::Rows(states.count, shares),
            to_objects.part(),
            by_state.part(),
            ends,
            received,
            scales,
        ];
        let [objects, pair_rows, shares, for_to_objects, for_by_state, for_links @ ..] =
            upload(parts, device)?;
        Ok(Self {
            objects,
            pairs: (pairs > 0).then_some(pair_rows),
            wiring: Wiring::new(links, for_links)?,
            to_objects: Sparse::new(to_objects, for_to_objects)?,
            by_state: Sparse::new(by_state, for_by_state)?,
            shares,
        })
    }

    pub(super) fn mean_by_state(&self, objects: &Tensor) -> Result<Tensor> {
        self.by_state.scaled(objects, &self.shares).linear()
    }
}

pub(crate) struct CandidateBatch {
    pub(super) rows: Tensor,
    /// Each one's rows of a table that has the objects once for each place among the arguments, and then the states. A scene has
    /// far fewer objects than candidates, so each object's share of the first layer is worked out once.
    pub(super) gather: Sparse,
    pub(super) contacts: Option<Contacts>,
}

pub(super) struct Contacts {
    pub rows: Tensor,
    /// Each one's two rows of a table that has every object as the one that moves, and then as the neighbour.
    pub gather: Sparse,
    /// `[candidates, contacts]`
    pub by_candidate: Sparse,
}

impl CandidateBatch {
    pub fn new(candidates: Candidates, layout: &Layout, device: &Device) -> Result<Self> {
        let (count, contacts) = (candidates.owners.len(), candidates.contact_ends.len());
        let gathered = table_rows(&candidates, layout);
        let own = [Part::Rows(count, candidates.rows), gathered.part()];
        if contacts == 0 {
            let [rows, for_gathered] = upload(own, device)?;
            return Ok(Self { rows, gather: Sparse::new(gathered, for_gathered)?, contacts: None });
        }
        let halves = candidates.contact_ends.iter().flat_map(|&[moved, other]| [2 * moved, 2 * other + 1]);
        let ends = Pattern::regular(halves.collect(), 2, 2 * candidates.objects);
        let by_candidate = Pattern::regular(candidates.contact_owners, 1, count).transposed();
        let [rows, for_gathered] = own;
        let parts =
            [rows, for_gathered, Part::Rows(contacts, candidates.contacts), ends.part(), by_candidate.part()];
        let [rows, for_gathered, contact_rows, for_ends, for_by_candidate] = upload(parts, device)?;
        let contacts = Contacts {
            rows: contact_rows,
            gather: Sparse::new(ends, for_ends)?,
            by_candidate: Sparse::new(by_candidate, for_by_candidate)?,
        };
        Ok(Self { rows, gather: Sparse::new(gathered, for_gathered)?, contacts: Some(contacts) })
    }
}

fn table_rows(candidates: &Candidates, layout: &Layout) -> Pattern {
    let objects = candidates.objects;
    let mut rows = Vec::with_capacity(candidates.arguments.len() + candidates.owners.len());
    for (arguments, state) in candidates.arguments.chunks_exact(layout.arguments).zip(&candidates.owners) {
        for (place, row) in arguments.iter().chain([state]).enumerate() {
            rows.push(row + (place * objects) as u32);
        }
    }
    Pattern::regular(rows, layout.arguments + 1, layout.arguments * objects + candidates.states)
}
