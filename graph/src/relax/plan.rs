//! Relaxed plans, from the cheapest achiever of each proposition under additive costs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{NO_SUBGOAL, Relaxation};
use crate::SubgoalId;
use crate::condition::Literal;
use crate::state::Bits;

const NONE: u32 = u32::MAX;

/// The parts of the goal, cheapest by additive cost, among which the nearest is looked for.
const NEAR_PARTS: usize = 12;

/// A way to the goal if every try had the outcome wanted of it, and nothing were ever undone.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RelaxedPlan {
    /// Its subgoals, each once, in the order of their numbers.
    pub subgoals: Vec<SubgoalId>,
    /// Its length, with each subgoal counted by its expected tries.
    pub steps: f32,
}

#[derive(Default)]
struct Costs {
    /// For each operator, how many of its needs are unmet, and what the met ones cost.
    operators: Vec<(u32, u32)>,
    /// For each proposition, its cost and its cheapest achiever.
    propositions: Vec<(u32, u32)>,
    queue: BinaryHeap<Reverse<u64>>,
}

thread_local! {
    static COSTS: RefCell<Costs> = RefCell::default();
}

impl Costs {
    #[inline(always)]
    fn fire(&mut self, relaxation: &Relaxation, number: u32, needs_cost: u32) {
        let cost = needs_cost.saturating_add(relaxation.costs[number as usize]).min(NONE - 1);
        for &given in &relaxation.gives[number as usize] {
            if cost < self.propositions[given as usize].0 {
                self.propositions[given as usize] = (cost, number);
                self.queue.push(Reverse(u64::from(cost) << 32 | u64::from(given)));
            }
        }
    }

    fn settle(&mut self, relaxation: &Relaxation, proposition: u32, cost: u32) {
        for &number in &relaxation.readers[proposition as usize] {
            let (unmet, sum) = &mut self.operators[number as usize];
            (*unmet, *sum) = (*unmet - 1, sum.saturating_add(cost));
            if *unmet == 0 {
                let sum = *sum;
                self.fire(relaxation, number, sum);
            }
        }
    }
}

impl Costs {
    /// Finds the cheapest achievers from `bits` until the goal has one. Returns nothing at a dead end.
    fn explore(&mut self, relaxation: &Relaxation, bits: &Bits) -> Option<()> {
        self.operators.clear();
        self.operators.extend(relaxation.counts.iter().map(|&count| (count, 0)));
        self.propositions.clear();
        self.propositions.resize(relaxation.readers.len(), (NONE, NONE));
        self.queue.clear();
        relaxation.holding(bits).for_each(|proposition| self.propositions[proposition as usize].0 = 0);
        relaxation.free.iter().for_each(|&operator| self.fire(relaxation, operator, 0));
        relaxation.holding(bits).for_each(|proposition| self.settle(relaxation, proposition, 0));
        while self.propositions[relaxation.goal as usize].0 == NONE {
            let Reverse(entry) = self.queue.pop()?;
            let (cost, proposition) = ((entry >> 32) as u32, entry as u32);
            if cost == self.propositions[proposition as usize].0 {
                self.settle(relaxation, proposition, cost);
            }
        }
        Some(())
    }

    /// The achievers that lead to `target`.
    fn plan(&mut self, relaxation: &Relaxation, target: u32) -> RelaxedPlan {
        let (mut needed, mut followed, mut used) = (vec![target], Vec::new(), Vec::new());
        while let Some(proposition) = needed.pop() {
            let achiever = std::mem::replace(&mut self.propositions[proposition as usize].1, NONE);
            if let Some(operator) = relaxation.operators.get(achiever as usize) {
                followed.push((proposition, achiever));
                needed.extend(&operator.needs);
                used.extend((operator.subgoal != NO_SUBGOAL).then_some((operator.subgoal, operator.tries)));
            }
        }
        followed
            .into_iter()
            .for_each(|(proposition, achiever)| self.propositions[proposition as usize].1 = achiever);
        used.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        used.dedup_by_key(|(subgoal, _)| *subgoal);
        let steps = used.iter().map(|(_, tries)| tries).sum();
        RelaxedPlan { subgoals: used.into_iter().map(|(subgoal, _)| SubgoalId(subgoal)).collect(), steps }
    }
}

impl Relaxation {
    /// A relaxed plan from `bits`, or `None` at a dead end.
    pub fn plan(&self, bits: &Bits) -> Option<RelaxedPlan> {
        COSTS.with_borrow_mut(|costs| costs.explore(self, bits).map(|()| costs.plan(self, self.goal)))
    }

    /// The steps of the relaxed plan from `bits` for the costliest of the goal's `parts`.
    pub fn longest_plan(&self, bits: &Bits, parts: &[Literal]) -> f32 {
        let longest = COSTS.with_borrow_mut(|costs| {
            costs.explore(self, bits)?;
            let farthest = parts.iter().max_by_key(|part| costs.propositions[part.0 as usize].0)?;
            Some(costs.plan(self, farthest.0).steps)
        });
        longest.unwrap_or(0.0)
    }

    /// A relaxed plan from `bits` for the whole goal, and one for the nearest of its `parts` that is unmet.
    pub fn plans(&self, bits: &Bits, parts: &[Literal]) -> Option<[RelaxedPlan; 2]> {
        COSTS.with_borrow_mut(|costs| {
            costs.explore(self, bits)?;
            let mut unmet: Vec<&Literal> =
                parts.iter().filter(|part| bits.get(part.fact()) != part.is_positive()).collect();
            unmet.sort_by_key(|part| costs.propositions[part.0 as usize].0);
            let whole = costs.plan(self, self.goal);
            let near = unmet.iter().take(NEAR_PARTS).map(|part| costs.plan(self, part.0));
            let nearest = near.min_by(|a, b| a.steps.total_cmp(&b.steps)).unwrap_or_else(|| whole.clone());
            Some([whole, nearest])
        })
    }
}
