//! The meaning of every input column. It follows from a model's manifest alone.

use std::sync::Arc;

use subgoal_graph::Signature;

use super::columns::Column;
use super::geometry::{Geometry, Ruler};
use super::{Candidates, States};
use crate::hazard::{HazardModel, Hazards};

/// Only this many of a fact's or a subgoal's arguments are related to each other, pair by pair.
pub(super) const PAIRED: usize = 4;

/// The pairs of a candidate's arguments whose relations it sees directly.
pub(super) const CANDIDATE_PAIRS: [[usize; 2]; 3] = [[0, 1], [0, 2], [1, 2]];

/// A control's value, its share of its range, and its room below and above.
pub(super) const PER_CONTROL: usize = 4;

/// Where a predicate's or skill's columns start, in the rows of objects and of pairs. Each argument's
/// position, and each ordered pair of positions, has one column for each channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub object: usize,
    pub pair: usize,
    pub channels: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(super) columns: Vec<Column>,
    /// A model of format 1 has none, and sees no changing number.
    pub(super) geometry: Option<Geometry>,
    pub(super) ruler: Ruler,
    pub(super) predicates: Vec<Block>,
    pub(super) skills: Vec<Block>,
    /// Where the types start in an object's row. Its measures follow them.
    pub(super) types: usize,
    /// Where the measures start in a pair's row. Its relations follow them.
    pub(super) pair_measures: usize,
    /// Where the controls start in a candidate's row. What it makes of the object that it moves follows them.
    pub(super) candidate_controls: usize,
    pub(super) object_width: usize,
    pub(super) pair_width: usize,
    pub(super) candidate_width: usize,
    /// The most parameters of any skill, and the most controls.
    pub arguments: usize,
    pub controls: usize,
    pub hazards: Option<Arc<HazardModel>>,
}

impl Layout {
    pub fn new(
        signature: &Signature,
        columns: Vec<Column>,
        geometry: Option<Geometry>,
        hazards: Option<&Hazards>,
    ) -> Self {
        let ruler = geometry.as_ref().map_or_else(Ruler::default, |geometry| Ruler::new(geometry, &columns));
        let controls = geometry.iter().flat_map(|it| &it.controls).map(Vec::len).max().unwrap_or(0);
        let relations = geometry.as_ref().map_or(0, |geometry| geometry.relations.len());

        // An object's row opens with its attributes and whether it has each; a pair's, with their differences
        // and the sizes of those.
        let (mut object, mut pair) = (2 * columns.len(), 2 * columns.len());
        let mut blocks = |symbols: &[(String, usize)], channels| -> Vec<Block> {
            let block = |(_, arity): &(String, usize)| {
                let (block, paired) = (Block { object, pair, channels }, PAIRED.min(*arity));
                object += channels * arity.max(&1);
                pair += channels * paired * paired.saturating_sub(1);
                block
            };
            symbols.iter().map(block).collect()
        };
        let predicates = blocks(&signature.predicates, 3);
        let skills = blocks(&signature.skills, if controls > 0 { 2 } else { 1 });

        let arguments = signature.skills.iter().map(|skill| skill.1).max().unwrap_or(0).max(1);
        let pair_width = (pair + ruler.pair_width() + 2 * relations).max(1);
        let seen_pairs = CANDIDATE_PAIRS.iter().filter(|pair| pair[1] < arguments).count();
        let candidate_controls = skills.len() + 2 + seen_pairs * pair_width;
        let moved = if geometry.is_some() { columns.len() + ruler.own_width() } else { 0 };
        Self {
            types: object,
            pair_measures: pair,
            candidate_controls,
            object_width: object + signature.types.len() + ruler.own_width(),
            pair_width,
            candidate_width: candidate_controls + PER_CONTROL * controls + moved,
            hazards: hazards
                .zip(geometry.as_ref())
                .map(|(it, geometry)| Arc::new(HazardModel::new(it, &columns, geometry))),
            arguments,
            controls,
            columns,
            geometry,
            ruler,
            predicates,
            skills,
        }
    }

    /// One state and one candidate, with a row of zeros of each kind.
    pub fn blank(&self) -> (States, Candidates) {
        let (objects, pairs, ends) = (vec![0.0; self.object_width], vec![0.0; self.pair_width], vec![[0, 0]]);
        let candidates = Candidates {
            rows: vec![0.0; self.candidate_width],
            arguments: vec![0; self.arguments],
            owners: vec![0],
            contacts: vec![0.0; self.contact_width()],
            contact_ends: ends.clone(),
            contact_owners: vec![0],
            survivals: Vec::new(),
            objects: 1,
            states: 1,
        };
        (States { objects, pairs, ends, owners: vec![0], count: 1 }, candidates)
    }

    /// A contact's row has the two objects' measures, then the moved one's own, and then the skill.
    pub(super) fn contact_width(&self) -> usize {
        self.ruler.pair_width() + self.ruler.own_width() + self.skills.len()
    }

    /// For each column of an object's row, 1 unless it is a skill's, which depends on the whole scene.
    pub(super) fn local_columns(&self) -> Vec<f32> {
        let of_skills = self.skills.first().map_or(self.types, |block| block.object)..self.types;
        (0..self.object_width).map(|column| f32::from(!of_skills.contains(&column))).collect()
    }

    /// An object has a cheap term for each skill, and each place among that skill's arguments.
    pub fn slots(&self) -> usize {
        self.skills.len().max(1) * self.arguments
    }
}
