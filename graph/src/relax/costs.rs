//! The cheapest achiever of each proposition, under additive costs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::distance::vague_steps;
use super::{Reach, Relaxation, STEP};
use crate::State;
use crate::condition::Literal;

pub(super) const NONE: u32 = u32::MAX;

/// The achiever of a literal in doubt that a plan counts on.
pub(super) const ASSUMED: u32 = NONE - 1;

/// A measured way to a comparison is preferred to a vague one, unless it is longer by this much.
const VAGUE_COST: u32 = 100 * STEP as u32;

const MOST_ACHIEVERS: usize = 64;

#[derive(Default)]
pub(super) struct Costs {
    /// For each operator, how many of its needs are unmet, and what the met ones cost.
    pub operators: Vec<(u32, u32)>,
    /// For each proposition, its cost and its cheapest achiever.
    pub propositions: Vec<(u32, u32)>,
    /// For each literal of a comparison, how often its achiever is repeated.
    pub repeats: Vec<f32>,
    queue: BinaryHeap<Reverse<u64>>,
}

thread_local! {
    pub(super) static COSTS: RefCell<Costs> = RefCell::default();
}

impl Costs {
    /// Returns whether `achiever` is the cheapest so far.
    #[inline(always)]
    fn offer(&mut self, proposition: u32, cost: u32, achiever: u32) -> bool {
        let is_cheapest = cost < self.propositions[proposition as usize].0;
        if is_cheapest {
            self.propositions[proposition as usize] = (cost, achiever);
            self.queue.push(Reverse(u64::from(cost) << 32 | u64::from(proposition)));
        }
        is_cheapest
    }

    #[inline(always)]
    fn fire(&mut self, relaxation: &Relaxation, state: &State, number: u32, needs_cost: u32) {
        if !self.repeats.is_empty() && !self.measure(relaxation, state, number, needs_cost) {
            return;
        }
        let cost = needs_cost.saturating_add(relaxation.costs[number as usize]).min(NONE - 1);
        for &given in &relaxation.gives[number as usize] {
            self.offer(given, cost, number);
        }
    }

    /// Offers the comparisons that an operator brings nearer. Returns whether it gives anything else.
    #[inline(never)]
    fn measure(&mut self, relaxation: &Relaxation, state: &State, number: u32, needs_cost: u32) -> bool {
        let (operator, ground) = (&relaxation.operators[number as usize], &*relaxation.ground);
        let setting = ground.setting(state.bits(), state.numbers(), &[]);
        let total =
            |each: f32, repeats: f32| needs_cost.saturating_add((each * repeats) as u32).min(NONE - 1);
        if operator.reach == Reach::VAGUE {
            let target = Literal(operator.gives[0]);
            if needs_cost < self.propositions[target.0 as usize].0 {
                let steps = vague_steps(target, ground, &setting);
                if self.offer(
                    target.0,
                    total(STEP as f32, steps).saturating_add(VAGUE_COST).min(NONE - 1),
                    number,
                ) {
                    self.repeats[target.0 as usize] = steps;
                }
            }
            return false;
        }
        let Some(motion) = relaxation.motions.get(operator.reach.0 as usize) else { return true };
        let mut moved = None;
        for &target in &motion.targets {
            if total(operator.cost as f32, 1.0) < self.propositions[target.0 as usize].0 {
                let moved = moved.get_or_insert_with(|| motion.moved(ground, &setting));
                if let Some(repeats) = motion.repeats(moved, target, ground, &setting)
                    && self.offer(target.0, total(operator.cost as f32, repeats), number)
                {
                    self.repeats[target.0 as usize] = repeats;
                }
            }
        }
        true
    }

    fn settle(&mut self, relaxation: &Relaxation, state: &State, proposition: u32, cost: u32) {
        for &number in &relaxation.readers[proposition as usize] {
            let (unmet, sum) = &mut self.operators[number as usize];
            *unmet -= 1;
            *sum = sum.saturating_add(cost);
            if *unmet == 0 {
                let sum = *sum;
                self.fire(relaxation, state, number, sum);
            }
        }
    }

    fn reset(&mut self, relaxation: &Relaxation, counts: impl Iterator<Item = u32>) {
        self.operators.clear();
        self.operators.extend(counts.map(|count| (count, 0)));
        self.propositions.clear();
        self.propositions.resize(relaxation.readers.len(), (NONE, NONE));
        self.repeats.clear();
        if !relaxation.ground.numeric.comparisons.is_empty() {
            self.repeats.resize(2 * relaxation.ground.bit_count(), 1.0);
        }
        self.queue.clear();
    }

    /// The same as [`explore`](Self::explore) for `target`, among the operators that lead back from it to what holds. It passes over
    /// the achievers of a proposition that has very many, as a free hand does.
    pub fn explore_around(&mut self, relaxation: &Relaxation, state: &State, target: u32) -> Option<()> {
        let givers = relaxation.givers.get_or_init(|| relaxation.gives.transposed(relaxation.readers.len()));
        let holds = |it: u32| relaxation.literal(it).is_some_and(|it| it.holds(state.bits()));
        self.reset(relaxation, std::iter::repeat_n(NONE, relaxation.counts.len()));
        let (mut wanted, mut seen) = (vec![target], FxHashSet::from_iter([target]));
        let (mut holding, mut free) = (Vec::new(), Vec::new());
        while let Some(proposition) = wanted.pop() {
            let own = &givers[proposition as usize];
            if holds(proposition) {
                self.propositions[proposition as usize].0 = 0;
                holding.push(proposition);
            } else if own.len() <= MOST_ACHIEVERS {
                for &number in own {
                    let needs = &relaxation.operators[number as usize].needs;
                    self.operators[number as usize].0 = needs.len() as u32;
                    free.extend(needs.is_empty().then_some(number));
                    wanted.extend(needs.iter().filter(|&&need| seen.insert(need)));
                }
            }
        }
        free.into_iter().for_each(|operator| self.fire(relaxation, state, operator, 0));
        holding.into_iter().for_each(|proposition| self.settle(relaxation, state, proposition, 0));
        while self.advance(relaxation, state).is_some() {}
        (self.propositions[target as usize].0 != NONE).then_some(())
    }

    /// Finds the cheapest achievers from `state` until the goal has one. Returns nothing at a dead end.
    pub fn explore(&mut self, relaxation: &Relaxation, state: &State) -> Option<()> {
        self.reset(relaxation, relaxation.counts.iter().copied());
        let doubts = state.doubts();
        let is_sure = |&literal: &u32| doubts.is_none_or(|it| !it.unsure.get(Literal(literal).fact()));
        let holding = || relaxation.holding(state.bits()).filter(is_sure);
        for (literal, cost) in doubts.into_iter().flat_map(|doubts| relaxation.assumptions(doubts)) {
            self.offer(literal.0, cost, ASSUMED);
        }
        holding().for_each(|proposition| self.propositions[proposition as usize].0 = 0);
        relaxation.free.iter().for_each(|&operator| self.fire(relaxation, state, operator, 0));
        holding().for_each(|proposition| self.settle(relaxation, state, proposition, 0));
        while self.propositions[relaxation.goal as usize].0 == NONE {
            self.advance(relaxation, state)?;
        }
        Some(())
    }

    /// Settles the cheapest proposition that is not settled yet, if there is one.
    #[inline(always)]
    pub fn advance(&mut self, relaxation: &Relaxation, state: &State) -> Option<()> {
        let Reverse(entry) = self.queue.pop()?;
        let (cost, proposition) = ((entry >> 32) as u32, entry as u32);
        if cost == self.propositions[proposition as usize].0 {
            self.settle(relaxation, state, proposition, cost);
        }
        Some(())
    }
}
