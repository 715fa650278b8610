//! The relational network: one trunk, and small heads on it.

mod batch;
mod candidates;
mod columns;
mod contacts;
mod features;
mod geometry;
mod heads;
mod layout;
mod messages;
mod trunk;

use candle_core::{Result, Tensor};
use serde::{Deserialize, Serialize};
use subgoal_learn::{Error, Weights};

pub(crate) use batch::{CandidateBatch, StateBatch};
pub(crate) use candidates::Candidates;
pub(crate) use columns::{Column, Table, column_of};
pub(crate) use features::{Frame, States};
pub(crate) use geometry::{BOX, Geometry, OnRows, Ruler, evaluate, on_rows};
pub(crate) use heads::{ADVANTAGE, CANDIDATE_OUTPUTS, DETOUR, PRIOR, SHIFT, SURVIVAL, Terms};
use heads::{CandidateHead, StateHeads, TermHead};
pub(crate) use layout::Layout;
use trunk::Trunk;

/// The hidden units of each of a state's heads.
const HEAD_WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Size {
    /// The opinions on a state, whose spread says how unsure it is. In format 1 each has a whole network.
    pub members: usize,
    /// Rounds of messages.
    pub rounds: usize,
    /// Numbers that describe an object.
    pub width: usize,
}

/// A trunk with its heads. A model of format 2 is one of these, and one of format 1 is several.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    trunk: Trunk,
    states: StateHeads,
    candidates: CandidateHead,
    terms: Option<TermHead>,
}

impl Body {
    pub fn new(weights: &mut Weights, layout: &Layout, size: Size) -> std::result::Result<Self, Error> {
        Ok(Self {
            trunk: Trunk::new(weights, "trunk", layout, size)?,
            states: StateHeads::new(weights, "head", [size.width, size.members, HEAD_WIDTH])?,
            candidates: CandidateHead::new(weights, "head", layout, size.width)?,
            terms: Some(TermHead::new(weights, layout, size.width)?),
        })
    }

    /// A member of an ensemble of format 1. It has one head for the state, and no cheap terms.
    pub fn member(
        weights: &mut Weights,
        number: usize,
        layout: &Layout,
        size: Size,
    ) -> std::result::Result<Self, Error> {
        let prefix = &number.to_string();
        Ok(Self {
            trunk: Trunk::new(weights, prefix, layout, size)?,
            states: StateHeads::new(weights, prefix, [size.width, 1, size.width])?,
            candidates: CandidateHead::new(weights, prefix, layout, size.width)?,
            terms: None,
        })
    }

    /// Runs the trunk.
    pub fn read<'a>(&'a self, batch: &'a StateBatch) -> Result<Reading<'a>> {
        Ok(self.reading(batch, self.describe(batch)?))
    }

    /// The trunk's output alone: `[objects, width]`.
    pub fn describe(&self, batch: &StateBatch) -> Result<Tensor> {
        self.trunk.forward(batch)
    }

    /// `objects` is what it has [made](Self::describe) of `batch`.
    pub fn reading<'a>(&'a self, batch: &'a StateBatch, objects: Tensor) -> Reading<'a> {
        Reading { body: self, batch, objects }
    }
}

/// The trunk's output for a batch, on which any of the heads can be run.
pub(crate) struct Reading<'a> {
    body: &'a Body,
    batch: &'a StateBatch,
    objects: Tensor,
}

impl Reading<'_> {
    /// `[states, 2 * heads]`: each head's hazard and steps to go.
    pub fn states(&self) -> Result<Tensor> {
        self.body.states.forward(&self.objects, self.batch)
    }

    /// `[candidates, CANDIDATE_OUTPUTS]`
    pub fn candidates(&self, candidates: &CandidateBatch) -> Result<Tensor> {
        self.body.candidates.forward(&self.objects, self.batch, candidates)
    }

    /// `[objects * slots, terms]`
    pub fn terms(&self) -> Result<Tensor> {
        let head = self
            .body
            .terms
            .as_ref()
            .ok_or_else(|| candle_core::Error::msg("this network has no cheap terms"))?;
        head.forward(&self.objects)
    }
}
