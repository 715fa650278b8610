//! Relaxed reachability: dead ends, and facts that can no longer matter.
//!
//! Every outcome of every subgoal goes through this test, so it has operators of its own, with no costs. Each waits for
//! one of its needs at a time, as a clause does in a SAT solver, and the exploration stops once the answer is known.

use std::cell::RefCell;

use super::packed::Packed;
use super::{Operator, Propositions, Relaxation};
use crate::condition::Literal;
use crate::state::Bits;

/// The end of a list of waiting operators, and what takes the place of the list once its proposition is reached.
const END: u32 = u32::MAX;
const REACHED: u32 = u32::MAX - 1;

/// With no more operators than this, exploring afresh is as quick as a [repair](Relaxation::repair).
const FEW_OPERATORS: usize = 128;

/// The relaxation's operators, with those that always apply together joined into one.
pub(super) struct Reachability {
    pub needs: Packed,
    /// Only what something reads.
    pub gives: Packed,
    /// What the operators that need nothing give.
    free: Vec<u32>,
    /// For each proposition, the operators that need it, those that give it, and those that wait for it first.
    pub readers: Packed,
    pub givers: Packed,
    watchers: Packed,
}

impl Reachability {
    pub fn new(operators: &[Operator], propositions: usize, goal: u32) -> Self {
        let joined = join(operators, propositions);
        let needs: Packed = joined.iter().map(|it| it.needs.iter().copied()).collect();
        let readers = needs.transposed(propositions);
        let is_read = |&given: &u32| given == goal || !readers[given as usize].is_empty();
        let gives: Packed = joined.iter().map(|it| it.gives.iter().copied().filter(is_read)).collect();
        let free = (0..needs.len()).filter(|&it| needs[it].is_empty()).flat_map(|it| &gives[it]).copied();
        // The need that the fewest others share is the likeliest to stay unmet.
        let rarest = |it: &Joined| it.needs.iter().copied().min_by_key(|&need| readers[need as usize].len());
        let watchers = joined.iter().map(rarest).collect::<Packed>().transposed(propositions);
        Self { free: free.collect(), givers: gives.transposed(propositions), needs, gives, readers, watchers }
    }
}

struct Joined<'a> {
    needs: &'a [u32],
    gives: Propositions,
}

/// Joins neighbours with the same needs, and an operator whose only need has one giver with that giver. A subgoal's
/// outcomes thus become one operator.
fn join(operators: &[Operator], propositions: usize) -> Vec<Joined<'_>> {
    let (mut joined, mut definers) = (Vec::<Joined>::new(), vec![None; propositions]);
    for operator in operators {
        let definer = if let [only] = operator.needs[..] { definers[only as usize] } else { None };
        let neighbour = joined.len().checked_sub(1).filter(|&last| *joined[last].needs == *operator.needs);
        let place = definer.or(neighbour).unwrap_or_else(|| {
            joined.push(Joined { needs: &operator.needs, gives: Propositions::new() });
            joined.len() - 1
        });
        joined[place].gives.extend_from_slice(&operator.gives);
        if operator.is_definition {
            definers[operator.gives[0] as usize] = Some(place);
        }
    }
    joined
}

#[derive(Default)]
pub(super) struct Exploration {
    /// For each proposition: `REACHED`, or the first operator that has come to wait for it.
    waiting: Vec<u32>,
    /// For each operator that waits, the next in its list.
    later: Vec<u32>,
    /// The reached propositions, each with the first operator that waited for it.
    queue: Vec<(u32, u32)>,
    next: usize,
}

thread_local! {
    pub(super) static EXPLORATION: RefCell<Exploration> = RefCell::default();
}

impl Exploration {
    pub fn start(&mut self, operators: &Reachability, holding: impl Iterator<Item = u32>) {
        self.waiting.clear();
        self.waiting.resize(operators.readers.len(), END);
        self.later.resize(self.later.len().max(operators.needs.len()), END);
        self.queue.clear();
        self.next = 0;
        holding.for_each(|proposition| self.reach(proposition));
        operators.free.iter().for_each(|&proposition| self.reach(proposition));
    }

    #[inline]
    pub fn has_reached(&self, proposition: u32) -> bool {
        self.waiting[proposition as usize] == REACHED
    }

    #[inline]
    pub fn reach(&mut self, proposition: u32) {
        let first = std::mem::replace(&mut self.waiting[proposition as usize], REACHED);
        if first != REACHED {
            self.queue.push((proposition, first));
        }
    }

    /// Applies `operator`, or has it wait for a need that is still unmet.
    #[inline(always)]
    fn wake(&mut self, operators: &Reachability, operator: u32) {
        match operators.needs[operator as usize].iter().find(|&&need| !self.has_reached(need)) {
            Some(&need) => {
                self.later[operator as usize] = std::mem::replace(&mut self.waiting[need as usize], operator);
            }
            None => operators.gives[operator as usize].iter().for_each(|&given| self.reach(given)),
        }
    }

    /// Wakes the operators that wait for the next proposition. Returns false once none is left.
    pub fn advance(&mut self, operators: &Reachability) -> bool {
        let Some(&(proposition, mut operator)) = self.queue.get(self.next) else { return false };
        self.next += 1;
        for &watcher in &operators.watchers[proposition as usize] {
            self.wake(operators, watcher);
        }
        while operator != END {
            let later = self.later[operator as usize];
            self.wake(operators, operator);
            operator = later;
        }
        true
    }

    /// Explores until all of `wanted` are reached, or else `goal` is. Returns whether the first happened.
    fn regains(
        &mut self,
        operators: &Reachability,
        mut wanted: impl Iterator<Item = u32>,
        goal: u32,
    ) -> bool {
        wanted.all(|proposition| {
            while !self.has_reached(proposition) && !self.has_reached(goal) && self.advance(operators) {}
            self.has_reached(proposition)
        })
    }

    /// Whether an operator reads `fact`, either way, and lacks nothing else. The exploration must have ended.
    pub fn may_read(&self, operators: &Reachability, fact: u32) -> bool {
        let readers = [true, false].map(|it| &operators.readers[Literal::new(fact, it).0 as usize]);
        let is_met = |&need: &u32| self.has_reached(need) || Literal(need).fact() == fact;
        readers.into_iter().flatten().any(|&reader| operators.needs[reader as usize].iter().all(is_met))
    }

    /// Explores until an operator that reads `fact` is reachable. Returns whether one is.
    fn finds_reader(&mut self, operators: &Reachability, fact: u32) -> bool {
        let readers = &operators.readers[Literal::new(fact, true).0 as usize];
        loop {
            let applies = |&it: &u32| operators.needs[it as usize].iter().all(|&need| self.has_reached(need));
            if readers.iter().any(applies) {
                return true;
            }
            if readers.is_empty() || self.next == self.queue.len() {
                return false;
            }
            // Looking again only as the exploration doubles keeps the looking cheap.
            let end = 2 * self.next + 1;
            while self.next < end && self.advance(operators) {}
        }
    }
}

impl Relaxation {
    /// Returns whether the goal may still be reachable, and if so drops the facts that nothing can read.
    ///
    /// `parent` is a state that passed this test and leads to `bits` in one step. Once all that held there
    /// is reached again, the two reach the same, so a step that can be undone costs little.
    pub fn reduce(&self, bits: &mut Bits, parent: Option<&Bits>) -> bool {
        let is_large = self.reachability.needs.len() > FEW_OPERATORS;
        let Some(unread) = parent.filter(|_| is_large).and_then(|parent| self.repair(bits, parent)) else {
            return self.explore(bits, parent, &self.droppable);
        };
        unread.into_iter().for_each(|fact| bits.set(fact, false));
        true
    }

    /// Drops the facts that nothing can read, even in a task that keeps all facts.
    pub fn strip(&self, bits: &mut Bits) {
        self.explore(bits, None, &self.expendable);
    }

    /// The literals that may come to hold once these do. One that no operator reads is not followed, and is among them.
    pub fn reachable(&self, literals: impl Iterator<Item = u32>) -> Bits {
        let (operators, count) = (&self.reachability, 2 * self.ground.bit_count());
        EXPLORATION.with_borrow_mut(|exploration| {
            exploration.start(operators, literals);
            while exploration.advance(operators) {}
            let mut all = Bits::new(count);
            for literal in 0..count as u32 {
                all.set(
                    literal,
                    exploration.has_reached(literal) || operators.readers[literal as usize].is_empty(),
                );
            }
            all
        })
    }

    fn explore(&self, bits: &mut Bits, parent: Option<&Bits>, droppable: &Bits) -> bool {
        let operators = &self.reachability;
        EXPLORATION.with_borrow_mut(|exploration| {
            exploration.start(operators, self.holding(bits));
            let equal_parent = parent.filter(|parent| {
                let changed = bits.ones_where(parent, |now, before| now ^ before);
                let lost = changed.map(|fact| Literal::new(fact, parent.get(fact)).0);
                let read = lost.filter(|&lost| !operators.readers[lost as usize].is_empty());
                exploration.regains(operators, read, self.goal)
            });
            if equal_parent.is_none() && !exploration.regains(operators, [self.goal].into_iter(), self.goal) {
                return false;
            }
            let present = bits.ones_where(droppable, |present, droppable| present & droppable);
            let doubtful = present.filter(|&fact| equal_parent.is_none_or(|parent| !parent.get(fact)));
            let unread: Propositions =
                doubtful.filter(|&fact| !exploration.finds_reader(operators, fact)).collect();
            unread.into_iter().for_each(|fact| bits.set(fact, false));
            true
        })
    }
}
