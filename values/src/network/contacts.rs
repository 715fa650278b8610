//! What a subgoal meets where it puts its object, read with no help from the trunk.
//!
//! A careless log seldom gets as far as a crowded scene, and a search finds every place where a network is too hopeful
//! about one. So the risk is a sum of hazards: one for each contact, which sees only its two objects, and one for the
//! subgoal's own numbers. What is learned beside one neighbour then holds among six.

use candle_core::{DType, Result, Tensor};
use subgoal_learn::{Dense, Error, Weights};

use super::{CandidateBatch, Layout, StateBatch};

/// The numbers that describe a contact.
const WIDTH: usize = 48;

/// An untrained contact adds a hazard of about `e` to the power of this.
const HAZARD_BIAS: f32 = -3.0;

#[derive(Clone, Debug)]
pub(super) struct ContactHead {
    /// `[1, object_width]`: 0 for the columns that say something of the whole scene.
    local_columns: Tensor,
    ends: Dense,
    contact: [Dense; 3],
    /// Where a candidate's own numbers start in its row, and the layers that read them.
    own_start: usize,
    own: [Dense; 3],
    onward: Dense,
}

impl ContactHead {
    pub fn new(weights: &mut Weights, layout: &Layout, width: usize) -> std::result::Result<Self, Error> {
        let local_columns =
            Tensor::from_vec(layout.local_columns(), (1, layout.object_width), weights.device())?;
        let mut layers = |name: &str, inputs: usize| {
            Ok::<_, Error>([
                weights.dense(&format!("{name}.0"), inputs, WIDTH, 2.0)?,
                weights.dense(&format!("{name}.1"), WIDTH, WIDTH, 1.4)?,
                weights.dense(&format!("{name}.hazard"), WIDTH, 1, 0.3)?,
            ])
        };
        Ok(Self {
            local_columns,
            contact: layers("contact", layout.contact_width())?,
            own_start: layout.candidate_controls,
            own: layers("own", layout.skills.len() + layout.candidate_width - layout.candidate_controls)?,
            ends: weights.dense("contact.ends", layout.object_width, 2 * WIDTH, 0.7)?,
            onward: weights.dense("contact.onward", WIDTH, width, 0.1)?,
        })
    }

    /// For each candidate: what its contacts add to the full head's first layer `[candidates, width]`, and the logarithm
    /// of the odds that it fails `[candidates, 1]`.
    pub fn forward(
        &self,
        states: &StateBatch,
        candidates: &CandidateBatch,
        skills: usize,
    ) -> Result<(Tensor, Tensor)> {
        let hazard_of = |layer: &Dense, hidden: &Tensor| layer.of(hidden).softplus(HAZARD_BIAS);
        let (rows, (count, columns)) = (&candidates.rows, candidates.rows.dims2()?);
        let own = Tensor::cat(
            &[rows.narrow(1, 0, skills)?, rows.narrow(1, self.own_start, columns - self.own_start)?],
            1,
        )?;
        let mut hazard = hazard_of(&self.own[2], &self.own[1].relu(&self.own[0].relu(&own)?)?)?;
        let summed = match &candidates.contacts {
            Some(contacts) => {
                let ends = self
                    .ends
                    .linear(&states.objects.broadcast_mul(&self.local_columns)?)?
                    .reshape(((), WIDTH))?;
                let first = self.contact[0].of(&contacts.rows).plus_rows(&contacts.gather, &ends).relu()?;
                let each = self.contact[1].relu(&first)?;
                hazard =
                    contacts.by_candidate.of(&hazard_of(&self.contact[2], &each)?).plus(&hazard).linear()?;
                contacts.by_candidate.of(&each).linear()?
            }
            None => Tensor::zeros((count, WIDTH), DType::F32, rows.device())?,
        };
        let log_odds = (hazard.neg()?.exp()?.affine(-1.0, 1.0 + 1e-6)?.log()? + hazard)?;
        Ok((self.onward.linear(&summed)?, log_odds))
    }
}
