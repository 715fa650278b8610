//! Ground rules, and the facts that they derive.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::condition::{Condition, Literal};
use crate::state::Bits;

pub(crate) struct Rule {
    /// The fact that holds if `body` does.
    pub head: u32,
    pub body: Condition,
    /// A body reads facts of its own stratum only positively, and none of a higher one.
    pub stratum: u32,
}

#[derive(Default)]
pub(crate) struct Rules {
    /// In the order of their strata, and then of their heads.
    pub list: Vec<Rule>,
    /// For each derived fact, its stratum. One that no rule is left for has one too.
    strata: FxHashMap<u32, u32>,
    /// The parts of `list` that are one stratum each.
    ranges: Vec<Range<usize>>,
    /// For each fact, the rules of its own stratum that read it.
    readers: FxHashMap<u32, Vec<usize>>,
    heads: Vec<u32>,
}

impl Rules {
    pub fn new(mut list: Vec<Rule>, strata: FxHashMap<u32, u32>) -> Self {
        list.sort_by_key(|rule| (rule.stratum, rule.head));
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for stratum in list.chunk_by(|a, b| a.stratum == b.stratum) {
            let first = ranges.last().map_or(0, |range| range.end);
            ranges.push(first..first + stratum.len());
        }
        let mut readers: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (number, rule) in list.iter().enumerate() {
            rule.body.visit(&mut |literal| {
                if strata.get(&literal.fact()) == Some(&rule.stratum) {
                    readers.entry(literal.fact()).or_default().push(number);
                }
            });
        }
        let mut heads: Vec<u32> = strata.keys().copied().collect();
        heads.sort_unstable();
        Self { list, strata, ranges, readers, heads }
    }

    /// The derived facts, in order.
    pub fn heads(&self) -> &[u32] {
        &self.heads
    }

    /// The stratum of `fact`, if it is derived.
    pub fn stratum(&self, fact: u32) -> Option<u32> {
        self.strata.get(&fact).copied()
    }

    /// The rules for `fact`.
    pub fn of(&self, fact: u32) -> &[Rule] {
        let Some(stratum) = self.stratum(fact) else { return &[] };
        let rest =
            &self.list[self.list.partition_point(|rule| (rule.stratum, rule.head) < (stratum, fact))..];
        &rest[..rest.iter().take_while(|rule| rule.head == fact).count()]
    }

    pub fn derives(&self, fact: u32) -> bool {
        !self.heads.is_empty() && self.strata.contains_key(&fact)
    }

    /// Sets the derived facts as [`derive`](Self::derive) does, and marks those as `unsure` that may go either way.
    pub fn derive_doubts(&self, bits: &mut Bits, unsure: &mut Bits) {
        self.derive(bits);
        // The facts that hold for sure, and those that may.
        let mut possible = [bits.clone(), bits.clone()];
        let is_possible = |possible: &[Bits; 2], literal: Literal| {
            possible[usize::from(literal.is_positive())].get(literal.fact()) == literal.is_positive()
        };
        let [sure, most] = &mut possible;
        for fact in unsure.ones() {
            sure.set(fact, false);
            most.set(fact, true);
        }
        self.heads.iter().for_each(|&head| possible.iter_mut().for_each(|it| it.set(head, false)));
        for (range, may) in self.ranges.iter().flat_map(|range| [(range, false), (range, true)]) {
            let (mut first_pass, mut again) = (range.clone(), Vec::<usize>::new());
            while let Some(number) = first_pass.next().or_else(|| again.pop()) {
                let Rule { head, body, .. } = &self.list[number];
                let holds = |it: Literal| is_possible(&possible, if may { it } else { it.negated() }) == may;
                if !possible[usize::from(may)].get(*head) && body.holds_by(&holds) {
                    possible[usize::from(may)].set(*head, true);
                    again.extend(self.readers.get(head).into_iter().flatten());
                }
            }
        }
        self.heads.iter().for_each(|&head| unsure.set(head, possible[0].get(head) != possible[1].get(head)));
    }

    /// Sets the derived facts from the others: the least fixed point of each stratum in turn.
    pub fn derive(&self, bits: &mut Bits) {
        self.heads.iter().for_each(|&head| bits.set(head, false));
        let mut again: Vec<usize> = Vec::new();
        for range in &self.ranges {
            let mut first_pass = range.clone();
            while let Some(number) = first_pass.next().or_else(|| again.pop()) {
                let rule = &self.list[number];
                if !bits.get(rule.head) && rule.body.holds(bits) {
                    bits.set(rule.head, true);
                    again.extend(self.readers.get(&rule.head).into_iter().flatten());
                }
            }
        }
    }
}
