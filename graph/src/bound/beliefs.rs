//! Projections that have hidden facts. Their abstract states are beliefs, so they know what a look is worth.
//!
//! The product stays a bound as long as the robot of each projection knows at least as much as the real one, and no two
//! projections' doubts get tied together. So wherever a subgoal might tell of the hidden facts by some way that the pattern
//! cannot follow, they are revealed. A failure ties nothing: it only takes worlds away, which can never raise a value.

use std::sync::Arc;

use smallvec::smallvec;

use super::Work;
use super::project::{AbstractState, Action, Pattern, Projection, Projector, Test, Truth};
use super::resource::Use;
use super::solve::{Lottery, unfold};
use crate::belief::{Doubts, Factor, Row};
use crate::effect::Effect;
use crate::expression::Real;
use crate::state::Bits;

/// A belief that gives some world less than this is revealed, or a noisy sensor would lead to new ones for ever.
const FAINT: f64 = 1e-5;

/// The work that a world of a belief counts as.
const WORK_PER_WORLD: usize = 16;

/// An abstract state, with what was used on the way to it.
pub(super) type Arrival = (AbstractState, Vec<Use>);

fn places(mask: u128) -> impl Iterator<Item = u32> + Clone {
    let rest = |&mask: &u128| Some(mask & (mask - 1)).filter(|&rest| rest != 0);
    std::iter::successors(Some(mask).filter(|&mask| mask != 0), rest).map(u128::trailing_zeros)
}

impl Pattern {
    pub fn hides(&self, fact: u32) -> bool {
        self.bit(fact).is_some_and(|bit| bit & self.hidden != 0)
    }

    pub fn hidden_facts(&self) -> impl Iterator<Item = u32> {
        places(self.hidden).map(|place| self.facts[place as usize])
    }

    /// The abstract state of a belief. There is none if a doubt about the pattern is not the pattern's alone.
    pub fn believed(&self, bits: &Bits, numbers: &[Real], doubts: Option<&Doubts>) -> Option<AbstractState> {
        let mut state = self.abstracted(bits, numbers);
        let Some(doubts) = doubts.filter(|it| self.facts.iter().any(|&fact| it.unsure.get(fact))) else {
            return Some(state);
        };
        let is_known = |&place: &u32| !doubts.unsure.get(self.facts[place as usize]);
        let known = places(self.hidden).filter(is_known);
        let mut joint =
            Factor::new(known, vec![Row::new(places(self.hidden & state.facts).filter(is_known), 1.0)]);
        for place in doubts.places_of(&self.facts) {
            let factor = &doubts.factors[place];
            factor.facts.iter().all(|&fact| self.hides(fact)).then_some(())?;
            (joint.rows.len() * factor.rows.len() <= super::choose::MOST_WORLDS).then_some(())?;
            joint = joint.times(&factor.renumbered(|fact| Some(self.bit(fact)?.trailing_zeros())));
        }
        state.facts &= !self.hidden;
        Some(AbstractState { belief: Some(Arc::new(joint)), ..state })
    }
}

impl AbstractState {
    /// The states that it may be, each with its probability.
    pub fn worlds(&self) -> Vec<(Self, f64)> {
        let Some(belief) = &self.belief else { return vec![(self.clone(), 1.0)] };
        let world = |row: &Row| {
            let facts = row.holding.iter().fold(self.facts, |facts, place| facts | 1 << place);
            (Self { facts, numbers: self.numbers.clone(), belief: None }, row.weight)
        };
        belief.rows.iter().map(world).collect()
    }

    /// The probability that `test` may hold.
    pub fn chance(&self, test: &Test) -> f64 {
        if self.belief.is_none() {
            return f64::from(test.truth(self) != Truth::No);
        }
        self.worlds().into_iter().map(|(world, weight)| weight * world.chance(test)).sum()
    }

    /// What comes of being shown its hidden facts.
    pub fn revealed(&self) -> Lottery<Arrival> {
        self.worlds().into_iter().map(|(world, weight)| (weight, smallvec![(world, Vec::new())])).collect()
    }
}

impl Test {
    fn reads(&self, mask: u128) -> bool {
        match self {
            Self::Fact { bit, .. } => bit & mask != 0,
            Self::Join { parts, .. } => parts.iter().any(|part| part.reads(mask)),
            Self::Fixed(_) | Self::Comparison { .. } => false,
        }
    }
}

impl Projector<'_> {
    /// Whether `effect` may change something outside the pattern in a way that depends on how its hidden facts are or turn out.
    pub fn leaks(&self, effect: &Effect) -> bool {
        let writes = |effect: &Effect| {
            let [mut outside, mut hidden] = [false; 2];
            effect.visit(&mut |part| {
                let mut changes =
                    part.literals.iter().filter(|it| !self.fatal.get(it.0) || !it.is_positive());
                hidden |= part.literals.iter().any(|it| self.pattern.hides(it.fact()));
                outside |= changes.any(|it| self.pattern.bit(it.fact()).is_none())
                    || part.updates.iter().any(|update| self.pattern.place(update.target).is_none());
            });
            [outside, hidden]
        };
        let is_own = |fact: u32| self.pattern.hides(fact);
        let chance_leaks = |branches: &Vec<(f64, Effect)>| {
            [0, 1].into_iter().all(|kind| branches.iter().any(|branch| writes(&branch.1)[kind]))
                || branches.iter().any(|branch| self.leaks(&branch.1))
        };
        effect.chances.iter().any(chance_leaks)
            || effect.conditional.iter().any(|(condition, inner)| {
                self.leaks(inner)
                    || writes(inner)[0] && self.ground.facts_read(condition).into_iter().any(is_own)
            })
    }
}

impl Projection {
    /// Whether `action` has to do with hidden facts that the robot has to find out about.
    pub fn is_doubtful(&self, action: &Action) -> bool {
        let hidden = self.pattern.hidden;
        hidden != 0
            && !self.reveals
            && (action.sensor.is_some()
                || action.leaks
                || action.precondition.reads(hidden)
                || self.always.reads(hidden)
                || action.change.has(&|it| {
                    (it.adds | it.deletes) & hidden != 0 || it.conditional.iter().any(|it| it.0.reads(hidden))
                }))
    }

    /// The beliefs that such an action leads to. What is missing from a probability of 1 is failure.
    pub fn filter(
        &self,
        action: &Action,
        state: &AbstractState,
        work: &mut Work,
    ) -> Option<Lottery<Arrival>> {
        let mut results = Lottery::<Arrival>::new();
        for (world, weight) in state.worlds().into_iter().filter(|it| it.0.chance(&action.precondition) > 0.0)
        {
            work.spend(WORK_PER_WORLD)?;
            for (chance, endings) in unfold(&action.change, &world, work)? {
                let arrivals = endings.into_iter().map(|ending| ending.arrival(&world));
                results
                    .push((weight * chance, arrivals.filter(|it| it.0.chance(&self.always) > 0.0).collect()));
            }
        }
        results.retain(|result| result.0 > 0.0 && !result.1.is_empty());
        let (test, accuracy) = action.sensor.clone().unwrap_or((Test::Fixed(Truth::Yes), Real::new(1.0)));
        if action.leaks || results.iter().any(|it| it.1.len() > 1 || test.truth(&it.1[0].0) == Truth::Maybe) {
            return Some(results);
        }
        let (hidden, mut sights) = (self.pattern.hidden, Vec::<((Arrival, bool), Vec<Row>)>::new());
        for (weight, mut arrivals) in results {
            let (world, uses) = arrivals.remove(0);
            let holds = test.truth(&world) == Truth::Yes;
            for (saw, chance) in
                [(holds, accuracy.get()), (!holds, 1.0 - accuracy.get())].into_iter().filter(|it| it.1 > 0.0)
            {
                let sight =
                    ((AbstractState { facts: world.facts & !hidden, ..world.clone() }, uses.clone()), saw);
                let row = Row::new(places(world.facts & hidden), weight * chance);
                match sights.iter_mut().find(|known| known.0 == sight) {
                    Some(known) => known.1.push(row),
                    None => sights.push((sight, vec![row])),
                }
            }
        }
        let mut lottery = Lottery::new();
        for (((state, uses), _), rows) in sights {
            let (chance, belief) =
                (rows.iter().map(|row| row.weight).sum::<f64>(), Factor::new(places(hidden), rows));
            let is_kept = belief.rows.len() > 1 && belief.rows.iter().all(|row| row.weight >= FAINT);
            let state = AbstractState { belief: Some(Arc::new(belief)), ..state };
            let states = if is_kept { vec![(state, 1.0)] } else { state.worlds() };
            lottery.extend(
                states.into_iter().map(|(state, own)| (chance * own, smallvec![(state, uses.clone())])),
            );
        }
        Some(lottery)
    }
}
