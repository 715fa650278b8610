//! The relaxation of a belief: a fact in doubt holds both ways.

use std::sync::Arc;

use super::build::CAREFUL_STEPS_PER_HAZARD;
use super::reach::{EXPLORATION, Exploration};
use super::{Relaxation, STEP};
use crate::belief::{Belief, Doubts, Facts};
use crate::condition::Literal;
use crate::state::Bits;

/// The operators that may be read in all, to find the worlds that are dead ends.
const MOST_WORK: usize = 20_000_000;

impl Relaxation {
    /// Explores from all that may hold, to the end if `is_whole`. Returns whether the goal was reached.
    fn may_win(&self, exploration: &mut Exploration, bits: &Bits, unsure: &Bits, is_whole: bool) -> bool {
        let either = unsure.ones().flat_map(|fact| [true, false].map(|it| Literal::new(fact, it).0));
        exploration.start(&self.reachability, self.holding(bits).chain(either));
        while (is_whole || !exploration.has_reached(self.goal)) && exploration.advance(&self.reachability) {}
        exploration.has_reached(self.goal)
    }

    /// Whether a state or a belief drops `fact` once nothing can read it.
    pub fn may_drop(&self, fact: u32) -> bool {
        if self.ground.senses.is_some() { self.forgettable.get(fact) } else { self.droppable.get(fact) }
    }

    /// Those of such facts that nothing can read, from a state with these `bits` on.
    pub fn unread(&self, bits: &Bits, unsure: &Bits) -> Bits {
        let mut unread = Bits::new(self.ground.bit_count());
        EXPLORATION.with_borrow_mut(|exploration| {
            self.may_win(exploration, bits, unsure, true);
            for fact in (0..self.ground.bit_count() as u32).filter(|&it| self.may_drop(it)) {
                unread.set(fact, !exploration.may_read(&self.reachability, fact));
            }
        });
        unread
    }

    /// Returns whether the goal may still be reachable, and if so drops the facts and doubts that nothing can read. A fact that
    /// can be sensed stays while it may tell of one that is read.
    pub fn reduce_belief(&self, belief: &mut Belief) -> bool {
        let Belief { bits, doubts, ground, .. } = &*belief;
        let mut present =
            bits.ones_where(&doubts.unsure, |a, b| a | b).filter(|&it| self.forgettable.get(it)).peekable();
        let unread = EXPLORATION.with_borrow_mut(|exploration| {
            self.may_win(exploration, bits, &doubts.unsure, present.peek().is_some()).then_some(())?;
            let is_unread = |&fact: &u32| {
                let is_unread = !exploration.may_read(&self.reachability, fact);
                if is_unread {
                    exploration.reach(Literal::new(fact, false).0);
                }
                is_unread
            };
            Some(present.filter(is_unread).collect::<Facts>())
        });
        let Some(unread) = unread else { return false };
        let tells = |&fact: &u32| {
            let factor = doubts.place_of(fact).filter(|_| ground.senses().observed.get(fact));
            factor.is_some_and(|place| doubts.factors[place].facts.iter().any(|it| !unread.contains(it)))
        };
        let dropped: Facts = unread.iter().copied().filter(|fact| !tells(fact)).collect();
        belief.clear(&dropped);
        true
    }

    /// Marks the rows of each factor in which the goal is out of reach, whatever the other factors hold.
    pub fn mark_dead_ends(&self, belief: &mut Belief) {
        let (Doubts { factors, unsure }, mut work) = (&mut belief.doubts, 0);
        for factor in factors {
            work += factor.rows.len() * (self.size() + factor.facts.len());
            if work > MOST_WORK {
                return;
            }
            let (factor, mut others) = (Arc::make_mut(factor), unsure.clone());
            factor.facts.iter().for_each(|&fact| others.set(fact, false));
            for row in &mut factor.rows {
                let mut bits = belief.bits.clone();
                factor.facts.iter().for_each(|&fact| bits.set(fact, row.has(fact)));
                row.is_dead_end = !EXPLORATION.with_borrow_mut(|it| self.may_win(it, &bits, &others, false));
            }
        }
    }

    /// Each literal in doubt, with the cost of counting on it: the risk of being wrong, or that of looking first.
    pub(super) fn assumptions<'a>(&'a self, doubts: &'a Doubts) -> impl Iterator<Item = (Literal, u32)> + 'a {
        let facts = doubts.factors.iter().flat_map(|factor| factor.facts.iter().zip(factor.marginals()));
        facts.flat_map(move |(&fact, (chance, _))| {
            let look = self.ground.senses().looks.get(&fact);
            [(true, chance), (false, 1.0 - chance)].map(|(holds, chance)| {
                let surprise = -chance.max(1e-9).ln();
                let hazard =
                    look.map_or(surprise, |look| surprise.min(look.hazard * look.repeats() / chance));
                (Literal::new(fact, holds), (STEP * (surprise + CAREFUL_STEPS_PER_HAZARD * hazard)) as u32)
            })
        })
    }
}
