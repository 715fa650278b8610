//! An AND/OR graph of demands and the ways to meet them, and its cheapest ways by h_add.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::ground::query::Binding;
use crate::skills::Skill;

/// The cost of what no way leads to.
pub(super) const OUT_OF_REACH: u32 = u32::MAX;

/// It meets the demand `gives` once all of `needs` are met.
pub(super) struct Way<'a> {
    pub gives: usize,
    pub needs: Vec<usize>,
    /// With no skill, it is a part of a formula, and costs nothing.
    pub skill: Option<&'a Skill>,
    pub binding: Binding,
}

pub(super) struct Support {
    /// For each way.
    pub costs: Vec<u32>,
    /// For each demand, its cheapest way.
    best: Vec<Option<usize>>,
}

impl Support {
    pub fn new(ways: &[Way], demands: usize) -> Self {
        let mut readers = vec![Vec::new(); demands];
        for (number, way) in ways.iter().enumerate() {
            way.needs.iter().for_each(|&need| readers[need].push(number));
        }
        let mut unmet: Vec<usize> = ways.iter().map(|way| way.needs.len()).collect();
        let mut sums: Vec<u32> = ways.iter().map(|way| way.skill.is_some().into()).collect();
        let ready = (0..ways.len()).filter(|&way| unmet[way] == 0);
        let mut queue: BinaryHeap<_> = ready.map(|way| Reverse((sums[way], way))).collect();
        let mut support = Self { costs: vec![OUT_OF_REACH; ways.len()], best: vec![None; demands] };
        while let Some(Reverse((cost, way))) = queue.pop() {
            support.costs[way] = cost;
            let demand = ways[way].gives;
            if support.best[demand].is_some() {
                continue;
            }
            support.best[demand] = Some(way);
            for &reader in &readers[demand] {
                sums[reader] = sums[reader].saturating_add(cost).min(OUT_OF_REACH - 1);
                unmet[reader] -= 1;
                if unmet[reader] == 0 {
                    queue.push(Reverse((sums[reader], reader)));
                }
            }
        }
        support
    }

    /// The ways of a relaxed plan for those of `demands` that are in reach.
    pub fn plan(&self, ways: &[Way], mut demands: Vec<usize>) -> Vec<usize> {
        let (mut best, mut plan) = (self.best.clone(), Vec::new());
        while let Some(demand) = demands.pop() {
            if let Some(way) = best[demand].take() {
                plan.push(way);
                demands.extend(&ways[way].needs);
            }
        }
        plan
    }
}
