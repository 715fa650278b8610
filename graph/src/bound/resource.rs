//! What subgoals use up and nothing gives back, and the prices at which it is worth using.

use std::collections::{BTreeMap, BTreeSet};

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::project::Pattern;
use super::solve::Model;
use crate::condition::Literal;
use crate::effect::Effect;
use crate::expression::{Comparison, Operation, Real, Update};
use crate::ground::{Ground, Subgoal};
use crate::state::Bits;

/// A number that can be run down through more levels than this is taken to be plentiful.
const MOST_LEVELS: usize = 4096;

/// Each price is one more column in every table.
const MOST_PRICES: usize = 64;

/// The highest price that is tried for the least use of a resource. A precaution is seldom worth a factor of e to this power.
const DEAREST: f64 = 5.0;

/// Prices within this share of each other are one.
const ALIKE: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub resource: usize,
    pub amount: Real,
}

#[derive(Clone, Copy)]
pub(super) struct Price {
    pub resource: usize,
    /// What one unit counts as.
    pub hazard: f64,
}

impl Price {
    pub fn dearest(resource: usize, least_use: f64) -> Self {
        Self { resource, hazard: DEAREST / least_use }
    }

    pub fn of(self, uses: &[Use]) -> f64 {
        uses.iter().filter(|it| it.resource == self.resource).map(|it| self.hazard * it.amount.get()).sum()
    }
}

enum Resource {
    /// The facts of a predicate that nothing adds, such as `(unused pad3)`.
    Facts(Vec<u32>),
    Number(Stock),
}

/// A number that moves one way only, by constant amounts.
struct Stock {
    number: u32,
    /// Each distinct change of it, with the comparisons of it alone that must hold before.
    draws: Vec<(Update, Vec<(Comparison, bool)>)>,
    /// The most that can still be drawn from each level.
    left: DashMap<Real, f64, FxBuildHasher>,
}

#[derive(Default)]
pub(super) struct Resources {
    list: Vec<Resource>,
    by_fact: FxHashMap<u32, usize>,
    by_number: FxHashMap<u32, usize>,
}

/// What `update` adds to its number, if that is constant.
fn shift(update: &Update) -> Option<f64> {
    let amount = update.amount.as_constant().filter(|amount| amount.is_finite());
    match update.operation? {
        Operation::Add => amount,
        Operation::Subtract => amount.map(|amount| -amount),
        Operation::Multiply | Operation::Divide => None,
    }
}

impl Resources {
    pub fn new(ground: &Ground, start: &[Real]) -> Self {
        let (mut added, mut draws) = (FxHashSet::default(), BTreeMap::<u32, FxHashSet<_>>::new());
        let mut irregular = BTreeSet::new();
        for subgoal in &ground.subgoals {
            let mut updated = BTreeSet::new();
            subgoal.effect.visit(&mut |part| {
                let adds = part.literals.iter().filter(|literal| literal.is_positive());
                added.extend(adds.map(|literal| ground.facts.list[literal.fact() as usize][0]));
                for update in &part.updates {
                    irregular.extend((!updated.insert(update.target)).then_some(update.target));
                    let guards = subgoal.precondition.literals.iter().filter_map(|literal| {
                        let comparison = ground.numeric.comparison(literal.fact())?;
                        (comparison.numbers() == [update.target])
                            .then(|| (comparison.clone(), literal.is_positive()))
                    });
                    draws
                        .entry(update.target)
                        .or_default()
                        .insert((update.clone(), guards.collect::<Vec<_>>()));
                }
            });
        }

        let mut resources = Self::default();
        let facts: Vec<u32> = (0..ground.numeric.first_bit).filter(|&fact| ground.is_basic(fact)).collect();
        let predicate = |fact: u32| ground.facts.list[fact as usize][0];
        for alike in facts.chunk_by(|&a, &b| predicate(a) == predicate(b)) {
            if !added.contains(&predicate(alike[0])) {
                resources.by_fact.extend(alike.iter().map(|&fact| (fact, resources.list.len())));
                resources.list.push(Resource::Facts(alike.to_vec()));
            }
        }
        for (number, draws) in draws.into_iter().filter(|(number, _)| !irregular.contains(number)) {
            let all_go =
                |sign: f64| draws.iter().all(|draw| shift(&draw.0).is_some_and(|it| sign * it > 0.0));
            if (all_go(1.0) || all_go(-1.0)) && draws.iter().all(|draw| !draw.1.is_empty()) {
                let stock = Stock { number, draws: draws.into_iter().collect(), left: DashMap::default() };
                if stock.left(start).is_finite() {
                    resources.by_number.insert(number, resources.list.len());
                    resources.list.push(Resource::Number(stock));
                }
            }
        }
        resources
    }

    /// What `part` of a subgoal's effect uses up, but for what `pattern` keeps count of itself.
    pub fn uses(&self, subgoal: &Subgoal, part: &Effect, pattern: &Pattern) -> Vec<Use> {
        let is_taken_once = |literal: &&Literal| {
            let mut times = 0;
            subgoal
                .effect
                .visit(&mut |part| times += part.literals.iter().filter(|it| it == literal).count());
            times == 1 && subgoal.precondition.literals.contains(&literal.negated())
        };
        let unseen = part.literals.iter().filter(|literal| !pattern.facts.contains(&literal.fact()));
        let facts = unseen.filter(|it| self.by_fact.contains_key(&it.fact())).filter(is_taken_once);
        let facts = facts.map(|literal| (self.by_fact[&literal.fact()], 1.0));
        let unseen = part.updates.iter().filter(|update| !pattern.numbers.contains(&update.target));
        let numbers =
            unseen.filter_map(|update| Some((*self.by_number.get(&update.target)?, shift(update)?.abs())));
        facts.chain(numbers).map(|(resource, amount)| Use { resource, amount: Real::new(amount) }).collect()
    }

    /// The most that can still be used of `resource`. It falls by at least each use.
    pub fn left(&self, resource: usize, bits: &Bits, numbers: &[Real]) -> f64 {
        match &self.list[resource] {
            Resource::Facts(facts) => facts.iter().filter(|&&fact| bits.get(fact)).count() as f64,
            Resource::Number(stock) => stock.left(numbers),
        }
    }
}

impl Stock {
    fn left(&self, numbers: &[Real]) -> f64 {
        let level = numbers[self.number as usize];
        if let Some(left) = self.left.get(&level) {
            return *left;
        }
        let found = self.run_down(numbers.to_vec()).unwrap_or_else(|| vec![(level, f64::INFINITY)]);
        for (level, left) in found {
            self.left.insert(level, left);
        }
        self.left.get(&level).map_or(f64::INFINITY, |left| *left)
    }

    /// What is left at each level that `numbers` lead to, by the task's own arithmetic.
    fn run_down(&self, mut numbers: Vec<Real>) -> Option<Vec<(Real, f64)>> {
        let (number, mut onward) = (self.number as usize, BTreeMap::<Real, Vec<(Real, f64)>>::new());
        let mut open = vec![numbers[number]];
        while let Some(level) = open.pop() {
            if onward.contains_key(&level) {
                continue;
            }
            let mut steps = Vec::new();
            for (update, guards) in &self.draws {
                numbers[number] = level;
                if guards.iter().all(|(guard, positive)| guard.holds(&numbers, &[]) == *positive) {
                    update.revision(&numbers, &[]).apply(&mut numbers);
                    steps.push((numbers[number], shift(update)?.abs()));
                }
            }
            open.extend(steps.iter().map(|step| step.0));
            onward.insert(level, steps);
            if onward.len() > MOST_LEVELS {
                return None;
            }
        }
        let mut levels: Vec<_> = onward.into_iter().collect();
        if shift(&self.draws.first()?.0)? > 0.0 {
            levels.reverse();
        }
        let mut left = FxHashMap::<Real, f64>::default();
        for (level, steps) in levels {
            // A draw that is too small to change the number could go on for ever, and finds no level here.
            let most =
                steps.iter().try_fold(0.0, |most: f64, (to, amount)| Some(most.max(amount + left.get(to)?)));
            left.insert(level, most?);
        }
        Some(left.into_iter().collect())
    }
}

/// The prices at which some projection would stop using a resource. The bound is lowest at one of them.
pub(super) fn prices<'a>(models: impl Iterator<Item = &'a Model>) -> Vec<Price> {
    let mut prices = Vec::new();
    for model in models {
        let dearest = model.least_uses().into_iter().map(|(resource, least)| Price::dearest(resource, least));
        prices.extend(dearest.filter_map(|dearest| break_even(model, dearest)));
    }
    prices.sort_by(|a, b| a.resource.cmp(&b.resource).then(a.hazard.total_cmp(&b.hazard)));
    prices
        .dedup_by(|next, kept| next.resource == kept.resource && next.hazard <= kept.hazard * (1.0 + ALIKE));
    let stride = prices.len().div_ceil(MOST_PRICES).max(1);
    prices.into_iter().step_by(stride).collect()
}

/// The start's hazard is concave in the price, and its slope is the amount used. This is where the tangents at no price and
/// at the `dearest` meet.
fn break_even(model: &Model, dearest: Price) -> Option<Price> {
    let step = ALIKE * dearest.hazard;
    let at = |hazard: f64| Some(-model.values(Some(Price { hazard, ..dearest }))?[0].ln());
    let (low, high) = (at(0.0)?, at(dearest.hazard)?);
    let (wanted, needed) = ((at(step)? - low) / step, (high - at(dearest.hazard - step)?) / step);
    let hazard = (high - needed * dearest.hazard - low) / (wanted - needed);
    (wanted - needed > ALIKE / dearest.hazard && hazard > step).then_some(Price { hazard, ..dearest })
}
