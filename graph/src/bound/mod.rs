//! An upper bound on the value: a multiplicative pattern database, after Klößner and others (2021).
//!
//! The task is projected onto the facts of each thing that the goal is about, with all else allowed, and each projection
//! is solved exactly. A projection takes the expectation over the chances that are charged to it, and the luckiest result
//! of every other. No chance is charged twice and chances are independent, so the product of the projections' values is
//! never less than its own backup. The true value is the least function of that kind.
//!
//! Projections cannot see that they share a resource. So each use of one is charged too, at some price, and what is left
//! of it is credited at that price. This Lagrangian relaxation is a bound at every price, and the lowest counts.

mod charge;
mod choose;
mod project;
mod resource;
mod solve;

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::condition::Setting;
use crate::expression::Real;
use crate::ground::Ground;
use crate::state::Bits;
use crate::{Error, Loading};
use project::{AbstractState, Projection};
use resource::{Price, Resources};
use solve::Model;

/// The work that one projection may take, in conditions and effects read. One that needs more is left out.
const WORK_PER_PROJECTION: usize = 400_000;

/// Minus the logarithm of a probability: with free resources, and then at each price.
type Hazards = SmallVec<[f64; 1]>;

/// What is left of an allowance of work.
struct Work(usize);

impl Work {
    /// Returns nothing once the allowance is used up.
    fn spend(&mut self, amount: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(amount);
        (self.0 > 0).then_some(())
    }
}

struct Table {
    projection: Projection,
    /// For the abstract states that the task's start leads to.
    hazards: FxHashMap<AbstractState, Hazards>,
    /// For others, as after a surprise. Each is solved from itself, so the order in which threads ask changes nothing.
    later: DashMap<AbstractState, Hazards, FxBuildHasher>,
}

#[derive(Default)]
pub(crate) struct Bound {
    tables: Vec<Table>,
    resources: Resources,
    prices: Vec<Price>,
    /// The tables that read each fact, and each number.
    by_fact: FxHashMap<u32, Vec<usize>>,
    by_number: FxHashMap<u32, Vec<usize>>,
}

/// The sum of the tables in one state.
pub(crate) struct Sum<'a> {
    bound: &'a Bound,
    bits: &'a Bits,
    numbers: &'a [Real],
    hazards: Hazards,
}

impl Bound {
    /// The literals that are `fatal` put the goal out of reach at once.
    pub fn new(ground: &Ground, start: &Setting, fatal: &Bits, loading: &Loading) -> Result<Self, Error> {
        let (models, resources) = charge::project_things(ground, start, fatal, loading)?;
        let prices = resource::prices(models.iter().map(|(_, model)| model));
        let mut bound = Self { resources, prices, ..Self::default() };
        for (projection, model) in models {
            if !bound.prices.is_empty() {
                loading.check()?;
            }
            let Some(rows) = model.hazards(&bound.prices) else { continue };
            if rows.iter().flatten().all(|&hazard| hazard <= solve::ROUNDING) {
                continue;
            }
            let (pattern, place) = (&projection.pattern, bound.tables.len());
            pattern.facts.iter().for_each(|&fact| bound.by_fact.entry(fact).or_default().push(place));
            pattern.numbers.iter().for_each(|&number| bound.by_number.entry(number).or_default().push(place));
            let hazards = model.states.into_iter().zip(rows).collect();
            bound.tables.push(Table { projection, hazards, later: DashMap::default() });
        }
        Ok(bound)
    }

    /// Whether it is 1 everywhere.
    pub fn is_trivial(&self) -> bool {
        self.tables.is_empty()
    }

    /// The bound in the state with these bits and numbers.
    pub fn at<'a>(&'a self, bits: &'a Bits, numbers: &'a [Real]) -> Sum<'a> {
        let mut hazards = smallvec![0.0; 1 + self.prices.len()];
        self.tables.iter().for_each(|table| self.add(table, bits, numbers, 1.0, &mut hazards));
        Sum { bound: self, bits, numbers, hazards }
    }

    fn add(&self, table: &Table, bits: &Bits, numbers: &[Real], sign: f64, sum: &mut Hazards) {
        let state = table.projection.pattern.abstracted(bits, numbers);
        let mut add = |own: &Hazards| sum.iter_mut().zip(own).for_each(|(sum, own)| *sum += sign * own);
        if let Some(own) = table.hazards.get(&state) {
            return add(own);
        }
        let solve = || {
            let model = Model::explore(&table.projection, state.clone(), &mut Work(WORK_PER_PROJECTION))?;
            model.hazards(&self.prices)?.into_iter().next()
        };
        add(&table.later.entry(state.clone()).or_insert_with(|| solve().unwrap_or_default()));
    }

    fn probability(&self, hazards: &Hazards, bits: &Bits, numbers: &[Real]) -> f64 {
        let (mut highest, mut priced) = (hazards[0], hazards[1..].iter());
        for prices in self.prices.chunk_by(|a, b| a.resource == b.resource) {
            let left = self.resources.left(prices[0].resource, bits, numbers);
            for (price, hazard) in prices.iter().zip(&mut priced) {
                highest = highest.max(hazard - price.hazard * left);
            }
        }
        (-highest).exp().min(1.0)
    }
}

impl Sum<'_> {
    /// What no policy can beat.
    pub fn probability(&self) -> f64 {
        self.bound.probability(&self.hazards, self.bits, self.numbers)
    }

    /// The same in a successor. It reads only the tables that differ.
    pub fn after(&self, bits: &Bits, numbers: &[Real]) -> f64 {
        let bound = self.bound;
        if self.hazards[0].is_infinite() {
            return 0.0;
        }
        let facts = bits.ones_where(self.bits, |a, b| a ^ b).filter_map(|fact| bound.by_fact.get(&fact));
        let moved = (0..numbers.len()).filter(|&number| numbers[number] != self.numbers[number]);
        let moved = moved.filter_map(|number| bound.by_number.get(&(number as u32)));
        let mut changed: SmallVec<[usize; 8]> = facts.chain(moved).flatten().copied().collect();
        changed.sort_unstable();
        changed.dedup();
        let mut hazards = self.hazards.clone();
        for table in changed.into_iter().map(|place| &bound.tables[place]) {
            bound.add(table, self.bits, self.numbers, -1.0, &mut hazards);
            bound.add(table, bits, numbers, 1.0, &mut hazards);
        }
        bound.probability(&hazards, bits, numbers)
    }
}
