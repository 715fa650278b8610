//! Beliefs: what the robot holds likely, as a product of small independent factors.
//!
//! Two factors are joined only where a subgoal couples them, and a fact leaves its factor once it is known.

mod factor;
mod query;
mod residual;
mod senses;
mod transition;

use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use factor::{Factor, Facts, Row, rounded};
pub(crate) use residual::Residual;
pub(crate) use senses::{Look, Probe, Senses};
pub(crate) use transition::Outcome;

use crate::bound::Point;
use crate::condition::Setting;
use crate::expression::Real;
use crate::ground::Ground;
use crate::state::Bits;

/// A probability this near to 1 is 1, but for rounding.
pub(crate) const CERTAIN: f64 = 1.0 - 1e-12;

/// What a state is unsure of. Its bits have each such fact as it is likelier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Doubts {
    /// The facts of the factors, and the derived facts that hang on them.
    pub unsure: Bits,
    /// In the order of their first facts.
    pub factors: Vec<Arc<Factor>>,
}

impl Doubts {
    pub fn none(ground: &Ground) -> Self {
        Self { unsure: Bits::new(ground.bit_count()), factors: Vec::new() }
    }

    /// The place of the factor that has `fact`.
    pub fn place_of(&self, fact: u32) -> Option<usize> {
        self.unsure.get(fact).then(|| self.factors.iter().position(|factor| factor.has(fact)))?
    }

    /// The places of the factors that have any of `facts`, in rising order.
    pub fn places_of(&self, facts: &[u32]) -> SmallVec<[usize; 4]> {
        let mut places: SmallVec<[usize; 4]> = facts.iter().filter_map(|&fact| self.place_of(fact)).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    /// States share their factors, and a step mostly makes one anew.
    pub fn heap_bytes(&self) -> usize {
        let largest = self.factors.iter().map(|factor| factor.bytes()).max();
        self.unsure.heap_bytes() + size_of_val(&*self.factors) + largest.unwrap_or(0)
    }
}

/// A state while it is worked on.
#[derive(Clone)]
pub(crate) struct Belief<'a> {
    pub ground: &'a Ground,
    pub bits: Bits,
    pub numbers: Vec<Real>,
    pub doubts: Doubts,
}

impl<'a> Belief<'a> {
    /// The belief in which `factors` say what they have of the basic facts, and `bits` the rest.
    pub fn new(
        ground: &'a Ground,
        bits: Bits,
        numbers: Vec<Real>,
        factors: impl IntoIterator<Item = Factor>,
    ) -> Self {
        let mut belief = Self { ground, bits, numbers, doubts: Doubts::none(ground) };
        factors.into_iter().for_each(|factor| belief.insert(factor));
        belief.derive();
        belief
    }

    pub fn setting<'b>(&'b self, controls: &'b [f64]) -> Setting<'b> {
        self.ground.setting(&self.bits, &self.numbers, controls)
    }

    pub fn point(&self) -> Point<'_> {
        Point { bits: &self.bits, numbers: &self.numbers, doubts: Some(&self.doubts) }
    }

    /// Adds a factor of facts that no other has. Those that it is sure of become plain bits.
    pub fn insert(&mut self, factor: Factor) {
        let mut sure = Facts::new();
        for (&fact, (chance, is_sure)) in factor.facts.iter().zip(factor.marginals()) {
            self.bits.set(fact, rounded(chance) > 0.5);
            self.doubts.unsure.set(fact, !is_sure);
            sure.extend(is_sure.then_some(fact));
        }
        if sure.len() < factor.facts.len() {
            let factor = if sure.is_empty() { factor } else { factor.without(&sure) };
            let place = self.doubts.factors.partition_point(|other| other.facts[0] < factor.facts[0]);
            self.doubts.factors.insert(place, Arc::new(factor));
        }
    }

    /// Makes each of `facts` false, and keeps what the belief says of the others.
    pub fn clear(&mut self, facts: &[u32]) {
        for place in self.doubts.places_of(facts) {
            let rest = self.doubts.factors[place].without(facts);
            self.doubts.factors[place] = Arc::new(rest);
        }
        self.doubts.factors.retain(|factor| !factor.facts.is_empty());
        self.doubts.factors.sort_by_key(|factor| factor.facts[0]);
        for &fact in facts {
            self.bits.set(fact, false);
            self.doubts.unsure.set(fact, false);
        }
    }

    /// The joint distribution of the factors at `places`.
    fn joint(&self, places: &[usize]) -> Factor {
        let (joint, is_sampled) = Factor::product(places.iter().map(|&place| &*self.doubts.factors[place]));
        if is_sampled {
            self.ground.senses().note_sampling();
        }
        joint
    }

    /// Takes out the factors that have any of `facts`, and returns them as one.
    fn take(&mut self, facts: &[u32]) -> Factor {
        let places = self.doubts.places_of(facts);
        let joint = self.joint(&places);
        places.into_iter().rev().for_each(|place| drop(self.doubts.factors.remove(place)));
        joint.facts.iter().for_each(|&fact| self.doubts.unsure.set(fact, false));
        joint
    }

    /// Brings the derived facts up to date.
    pub fn derive(&mut self) {
        if !self.ground.rules.heads().is_empty() {
            self.ground.rules.derive_doubts(&mut self.bits, &mut self.doubts.unsure);
        }
    }
}
