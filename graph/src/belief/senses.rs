//! What is hidden in a task, and how the robot can find out about it.

use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashMap;

use crate::condition::{Condition, Literal, Setting};
use crate::effect::Effect;
use crate::ground::{Ground, Subgoal};
use crate::state::Bits;

/// A way to learn about a fact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Look {
    /// Minus the logarithm of the probability of getting through one try.
    pub hazard: f64,
    /// How often it is right, from a half on.
    pub accuracy: f64,
}

impl Look {
    /// The tries that tell about as much as one that is never wrong.
    pub fn repeats(self) -> f64 {
        (2.0 * self.accuracy - 1.0).powi(-2)
    }

    pub fn is_better_than(self, other: Self) -> bool {
        (self.hazard * self.repeats(), self.repeats()) < (other.hazard * other.repeats(), other.repeats())
    }
}

/// A subgoal whose sensor is never wrong.
pub(crate) struct Probe {
    /// What it risks in any world.
    pub hazard: f64,
    /// The hidden literals that it counts on, each with the probability of failing where that is false.
    pub needs: Vec<(Literal, f64)>,
}

impl Probe {
    fn new(subgoal: &Subgoal, hidden: &Bits, start: &Setting, forbidden: &Bits) -> Self {
        let is_hidden = |literal: &&Literal| literal.as_drawn().is_none() && hidden.get(literal.fact());
        let mut needs: Vec<_> =
            subgoal.precondition.literals.iter().filter(is_hidden).map(|&it| (it, 1.0)).collect();
        for (condition, inner) in &subgoal.effect.conditional {
            let loss = 1.0 - inner.safety(start, forbidden);
            needs.extend(
                condition
                    .literals
                    .iter()
                    .find(is_hidden)
                    .filter(|_| loss > 0.0)
                    .map(|it| (it.negated(), loss)),
            );
        }
        let mut bits = start.bits.clone();
        needs.iter().for_each(|(need, _)| bits.set(need.fact(), need.is_positive()));
        Self { hazard: -subgoal.effect.safety(&Setting { bits: &bits, ..*start }, forbidden).ln(), needs }
    }
}

pub(crate) struct Senses {
    /// Whether nothing is seen but by sensing.
    pub is_blind: bool,
    /// The facts that were in doubt at the start. They stay out of sight.
    pub hidden: Bits,
    /// The facts that the failure set forbids outright.
    fatal: Bits,
    /// The basic facts that a sensor's reading depends on.
    pub observed: Bits,
    /// The best way to learn about each fact that has one. It is a guide, and bounds nothing.
    pub looks: FxHashMap<u32, Look>,
    /// The subgoals that observe each fact itself.
    pub probes: FxHashMap<u32, Vec<Probe>>,
    has_sampled: AtomicBool,
}

impl Senses {
    /// `start` has the likeliest facts.
    pub fn new(ground: &Ground, hidden: Bits, is_blind: bool, start: &Setting) -> Self {
        let (mut fatal, mut forbidden) = (Bits::new(ground.bit_count()), Bits::new(2 * ground.bit_count()));
        for literal in &ground.always.literals {
            fatal.set(literal.fact(), !literal.is_positive() && ground.is_basic(literal.fact()));
            forbidden.set(literal.negated().0, true);
        }
        let (observed, (looks, probes, has_sampled)) = (Bits::new(ground.bit_count()), Default::default());
        let mut senses = Self { is_blind, hidden, fatal, observed, looks, probes, has_sampled };
        let mut links = Vec::new();
        for subgoal in &ground.subgoals {
            let hazard = -subgoal.effect.safety(start, &forbidden).ln();
            if let Some(sensor) = &subgoal.sensor {
                let look = Look { hazard, accuracy: sensor.accuracy.max(1.0 - sensor.accuracy) };
                if look.accuracy == 1.0 {
                    let probe = Probe::new(subgoal, &senses.hidden, start, &forbidden);
                    senses.probes.entry(sensor.fact).or_default().push(probe);
                }
                for fact in ground.basis(sensor.fact) {
                    senses.observed.set(fact, true);
                    senses.offer(fact, look);
                }
            }
            subgoal.effect.visit(&mut |part| {
                for (condition, inner) in &part.conditional {
                    links.push((ground.facts_read(condition), inner, Look { hazard, accuracy: 1.0 }));
                }
            });
        }
        // An effect that shows, or that can be sensed, tells of its condition.
        while links.iter().filter(|(read, effect, own)| senses.pass_on(read, effect, *own)).count() > 0 {}
        senses
    }

    /// Returns whether `look` is the best so far.
    fn offer(&mut self, fact: u32, look: Look) -> bool {
        let is_best = (look.hazard + look.repeats()).is_finite()
            && self.looks.get(&fact).is_none_or(|&known| look.is_better_than(known));
        if is_best {
            self.looks.insert(fact, look);
        }
        is_best
    }

    fn pass_on(&mut self, read: &[u32], effect: &Effect, own: Look) -> bool {
        let mut looks = Vec::new();
        effect.visit(&mut |part| {
            let written = part.literals.iter().map(|it| it.fact()).filter(|&it| !self.is_fatal(it));
            looks.extend(
                written.filter_map(|it| self.is_in_sight(it).then_some(own).or(self.looks.get(&it).copied())),
            );
            looks.extend((!part.updates.is_empty() && !self.is_blind).then_some(own));
        });
        let offers = read.iter().flat_map(|&fact| looks.iter().map(move |&look| (fact, look)));
        offers.filter(|&(fact, look)| self.offer(fact, look)).count() > 0
    }

    pub fn is_in_sight(&self, fact: u32) -> bool {
        !self.is_blind && !self.hidden.get(fact)
    }

    pub fn is_fatal(&self, fact: u32) -> bool {
        self.fatal.get(fact)
    }

    pub fn note_sampling(&self) {
        self.has_sampled.store(true, Ordering::Relaxed);
    }

    /// Whether some belief has grown too large to be kept exactly.
    pub fn has_sampled(&self) -> bool {
        self.has_sampled.load(Ordering::Relaxed)
    }
}

impl Ground {
    /// The basic facts that `fact` follows from: itself, unless it is derived.
    pub fn basis(&self, fact: u32) -> Vec<u32> {
        self.basis_of(vec![fact])
    }

    /// The same for all that `condition` reads.
    pub fn facts_read(&self, condition: &Condition) -> Vec<u32> {
        let mut read = Vec::new();
        condition.visit(&mut |literal| read.push(literal.fact()));
        self.basis_of(read)
    }

    fn basis_of(&self, mut open: Vec<u32>) -> Vec<u32> {
        let mut seen = std::collections::BTreeSet::new();
        while let Some(fact) = open.pop() {
            if seen.insert(fact) {
                self.rules.of(fact).iter().for_each(|rule| rule.body.visit(&mut |it| open.push(it.fact())));
            }
        }
        seen.into_iter().filter(|&fact| self.is_basic(fact)).collect()
    }
}
