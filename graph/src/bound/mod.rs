//! An upper bound on the value: a multiplicative pattern database, after Klößner and others (2021).
//!
//! The task is projected onto the facts of each thing that the goal is about, with all else allowed, and each projection
//! is solved exactly. A projection takes the expectation over the chances that are charged to it, and the luckiest result
//! of every other. No chance is charged twice and chances are independent, so the product of the projections' values is
//! never less than its own backup. The true value is the least function of that kind.
//!
//! Projections cannot see that they share a resource. So each use of one is charged too, at some price, and what is left
//! of it is credited at that price. This Lagrangian relaxation is a bound at every price, and the lowest counts.

mod beliefs;
mod charge;
mod choose;
mod project;
mod resource;
mod solve;

use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::belief::{Doubts, Factor};
use crate::condition::Setting;
use crate::expression::Real;
use crate::ground::Ground;
use crate::state::Bits;
use crate::{Error, Loading, State};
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

/// A state, or a belief.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub bits: &'a Bits,
    pub numbers: &'a [Real],
    pub doubts: Option<&'a Doubts>,
}

impl<'a> From<&'a State> for Point<'a> {
    fn from(state: &'a State) -> Self {
        Self { bits: state.bits(), numbers: state.numbers(), doubts: state.doubts() }
    }
}

impl Point<'_> {
    fn factors(&self) -> &[Arc<Factor>] {
        self.doubts.map_or(&[], |doubts| &doubts.factors)
    }

    /// The facts of the factors that `other` does not share.
    fn facts_unlike(&self, other: &Self) -> impl Iterator<Item = u32> {
        let is_shared = |own: &Arc<Factor>| {
            let place = other.factors().binary_search_by_key(&own.facts[0], |it| it.facts[0]);
            place.is_ok_and(|place| Arc::ptr_eq(own, &other.factors()[place]))
        };
        self.factors().iter().filter(move |own| !is_shared(own)).flat_map(|own| own.facts.iter().copied())
    }
}

/// The sum of the tables in one state.
pub(crate) struct Sum<'a> {
    bound: &'a Bound,
    point: Point<'a>,
    hazards: Hazards,
}

impl Bound {
    /// The literals that are `fatal` put the goal out of reach at once.
    pub fn new(
        ground: &Ground,
        start: &Setting,
        doubts: Option<&Doubts>,
        fatal: &Bits,
        loading: &Loading,
    ) -> Result<Self, Error> {
        let (models, resources) = charge::project_things(ground, start, doubts, fatal, loading)?;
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

    /// Whether it is 1 in every state that has no doubt.
    pub fn is_trivial(&self) -> bool {
        self.tables.is_empty()
    }

    fn owner(&self, fact: u32) -> Option<&Projection> {
        let projection = &self.tables[*self.by_fact.get(&fact)?.first()?].projection;
        projection.pattern.hides(fact).then_some(projection)
    }

    /// Whether it allows for all that being unsure of `fact` costs, by looking or by guessing.
    pub fn weighs(&self, fact: u32) -> bool {
        self.owner(fact).is_some_and(|projection| !projection.reveals)
    }

    /// Whether the beliefs of `point` are among those that were solved from the start.
    pub fn foresees(&self, point: Point) -> bool {
        self.tables.iter().filter(|table| !table.projection.reveals).all(|table| {
            let state = table.projection.pattern.believed(point.bits, point.numbers, point.doubts);
            state.is_none_or(|state| state.belief.is_none() || table.hazards.contains_key(&state))
        })
    }

    /// The bound at `point`.
    pub fn at<'a>(&'a self, point: impl Into<Point<'a>>) -> Sum<'a> {
        let (point, mut hazards) = (point.into(), smallvec![0.0; 1 + self.prices.len()]);
        self.tables.iter().for_each(|table| self.add(table, point, 1.0, &mut hazards));
        Sum { bound: self, point, hazards }
    }

    fn add(&self, table: &Table, point: Point, sign: f64, sum: &mut Hazards) {
        let Some(state) = table.projection.pattern.believed(point.bits, point.numbers, point.doubts) else {
            return;
        };
        if state.belief.is_none() || !table.projection.reveals {
            return self.look_up(table, state, sign, sum);
        }
        let mut values: Hazards = smallvec![0.0; sum.len()];
        for (world, weight) in state.worlds() {
            let mut own = smallvec![0.0; sum.len()];
            self.look_up(table, world, 1.0, &mut own);
            values.iter_mut().zip(own).for_each(|(value, hazard)| *value += weight * (-hazard).exp());
        }
        sum.iter_mut().zip(values).for_each(|(sum, value)| *sum -= sign * value.ln());
    }

    fn look_up(&self, table: &Table, state: AbstractState, sign: f64, sum: &mut Hazards) {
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

    /// A factor that no table has is charged with its dead ends alone.
    fn probability(&self, hazards: &Hazards, point: Point) -> f64 {
        let (mut highest, mut priced) = (hazards[0], hazards[1..].iter());
        for prices in self.prices.chunk_by(|a, b| a.resource == b.resource) {
            let left = self.resources.left(prices[0].resource, point.bits, point.numbers);
            for (price, hazard) in prices.iter().zip(&mut priced) {
                highest = highest.max(hazard - price.hazard * left);
            }
        }
        let doomed = point.factors().iter().filter(|factor| factor.rows.iter().any(|row| row.is_dead_end));
        let free = doomed.filter(|factor| factor.facts.iter().all(|&fact| self.owner(fact).is_none()));
        free.fold((-highest).exp().min(1.0), |bound, factor| {
            bound * factor.chance(|row| !row.is_dead_end).min(1.0)
        })
    }
}

impl Sum<'_> {
    /// What no policy can beat.
    pub fn probability(&self) -> f64 {
        self.bound.probability(&self.hazards, self.point)
    }

    /// The same in a successor. It reads only the tables that differ.
    pub fn after(&self, after: Point) -> f64 {
        let (bound, before) = (self.bound, self.point);
        if self.hazards[0].is_infinite() {
            return 0.0;
        }
        let facts = after.bits.ones_where(before.bits, |a, b| a ^ b);
        let facts = facts.chain(after.facts_unlike(&before)).chain(before.facts_unlike(&after));
        let moved =
            (0..after.numbers.len()).filter(|&number| after.numbers[number] != before.numbers[number]);
        let moved = moved.filter_map(|number| bound.by_number.get(&(number as u32)));
        let mut changed: SmallVec<[usize; 8]> =
            facts.filter_map(|fact| bound.by_fact.get(&fact)).chain(moved).flatten().copied().collect();
        changed.sort_unstable();
        changed.dedup();
        let mut hazards = self.hazards.clone();
        for table in changed.into_iter().map(|place| &bound.tables[place]) {
            bound.add(table, before, -1.0, &mut hazards);
            bound.add(table, after, 1.0, &mut hazards);
        }
        bound.probability(&hazards, after)
    }
}
