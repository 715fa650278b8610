//! Relaxed plans, from the cheapest achiever of each proposition under additive costs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{NO_SUBGOAL, Relaxation};
use crate::SubgoalId;
use crate::state::Bits;

const NONE: u32 = u32::MAX;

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
    fn fire(&mut self, relaxation: &Relaxation, number: u32, needs_cost: u32) {
        let operator = &relaxation.operators[number as usize];
        let cost = needs_cost.saturating_add(operator.cost).min(NONE - 1);
        for &given in &operator.gives {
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

impl Relaxation {
    /// A relaxed plan from `bits`, or `None` at a dead end.
    pub fn plan(&self, bits: &Bits) -> Option<RelaxedPlan> {
        COSTS.with_borrow_mut(|costs| {
            costs.operators.clear();
            costs.operators.extend(self.counts.iter().map(|&count| (count, 0)));
            costs.propositions.clear();
            costs.propositions.resize(self.readers.len(), (NONE, NONE));
            costs.queue.clear();
            self.holding(bits).for_each(|proposition| costs.propositions[proposition as usize].0 = 0);
            self.free.iter().for_each(|&operator| costs.fire(self, operator, 0));
            self.holding(bits).for_each(|proposition| costs.settle(self, proposition, 0));
            while costs.propositions[self.goal as usize].0 == NONE {
                let Reverse(entry) = costs.queue.pop()?;
                let (cost, proposition) = ((entry >> 32) as u32, entry as u32);
                if cost == costs.propositions[proposition as usize].0 {
                    costs.settle(self, proposition, cost);
                }
            }

            let (mut needed, mut used) = (vec![self.goal], Vec::new());
            while let Some(proposition) = needed.pop() {
                let achiever = std::mem::replace(&mut costs.propositions[proposition as usize].1, NONE);
                if let Some(operator) = self.operators.get(achiever as usize) {
                    needed.extend(&operator.needs);
                    used.extend(
                        (operator.subgoal != NO_SUBGOAL).then_some((operator.subgoal, operator.tries)),
                    );
                }
            }
            used.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            used.dedup_by_key(|(subgoal, _)| *subgoal);
            let steps = used.iter().map(|(_, tries)| tries).sum();
            Some(RelaxedPlan {
                subgoals: used.into_iter().map(|(subgoal, _)| SubgoalId(subgoal)).collect(),
                steps,
            })
        })
    }
}
