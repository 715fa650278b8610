//! Gains by the metric, which the search needs as costs of 0 or more.
//!
//! Each gain uses up a literal that nothing gives back, or ends the episode. What a state may still gain is then a potential, as in
//! reward shaping. A subgoal is charged what it forgoes, which ranks all policies as the metric does.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Subgoal;
use super::costs::weight_of;
use super::instantiate::Instantiator;
use crate::condition::{Condition, Literal};
use crate::pddl::Effect;
use crate::state::Bits;
use crate::{Error, Place};

/// One update that gains.
pub(super) struct Gain {
    /// It is infinite if it depends on the state.
    amount: f64,
    /// The literals that hold before it and are undone with it, and those that hold after it.
    used: Vec<Literal>,
    after: Vec<Literal>,
    pub function: u32,
    pub place: Place,
}

/// The most that can still be gained: for each literal that holds, and with none for reaching the goal.
#[derive(Default)]
pub(crate) struct Potential(BTreeMap<Option<Literal>, f64>);

impl Potential {
    /// `gains` has those of each subgoal. The error is one that has no bound.
    pub(super) fn new<'a>(
        gains: &'a [Vec<Gain>],
        subgoals: &[Subgoal],
        goal: &Condition,
        is_basic: impl Fn(u32) -> bool,
    ) -> Result<Self, &'a Gain> {
        let (mut restored, mut potential) = (FxHashSet::<Literal>::default(), BTreeMap::new());
        for subgoal in subgoals.iter().filter(|_| !gains.is_empty()) {
            subgoal.effect.visit(&mut |part| restored.extend(part.literals.iter().copied()));
        }
        for own in gains {
            let mut sums = BTreeMap::<Option<Literal>, f64>::new();
            for gain in own {
                let token =
                    gain.used.iter().copied().find(|it| is_basic(it.fact()) && !restored.contains(it));
                if gain.amount.is_infinite() || token.is_none() && !goal.follows_from(&gain.after) {
                    return Err(gain);
                }
                *sums.entry(token).or_default() += gain.amount;
            }
            for (token, sum) in sums {
                let most = potential.entry(token).or_insert(sum);
                *most = sum.max(*most);
            }
        }
        Ok(Self(potential))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In a state that does not end the episode.
    pub fn at(&self, bits: &Bits) -> f64 {
        let is_left = |token: &Option<Literal>| token.is_none_or(|it| it.holds(bits));
        self.0.iter().filter(|it| is_left(it.0)).map(|it| it.1).sum()
    }
}

impl Instantiator<'_> {
    /// Lists the gains of `effect`, which happens as a whole where `needed` hold, and together with `made`.
    pub(super) fn list_gains(
        &mut self,
        effect: &Effect,
        needed: &[Literal],
        made: &[Literal],
        gains: &mut Vec<Gain>,
    ) -> Result<(), Error> {
        let made = [made, &self.effect(effect)?.literals].concat();
        self.gains_within(effect, needed, &made, gains)
    }

    fn gains_within(
        &mut self,
        effect: &Effect,
        needed: &[Literal],
        made: &[Literal],
        gains: &mut Vec<Gain>,
    ) -> Result<(), Error> {
        match effect {
            Effect::Set { .. } => {}
            Effect::Update(update, place) => {
                let weight = weight_of(&self.frame.metric, update, &self.binding);
                if weight == 0.0 {
                    return Ok(());
                }
                let amount = -weight
                    * self
                        .numberer
                        .expression(&update.amount, &self.binding, place)?
                        .as_constant()
                        .unwrap_or(f64::INFINITY);
                if amount > 0.0 {
                    let (used, mut after): (Vec<_>, Vec<_>) =
                        needed.iter().copied().partition(|it: &Literal| made.contains(&it.negated()));
                    after.extend(made);
                    gains.push(Gain {
                        amount,
                        used,
                        after,
                        function: update.target.symbol,
                        place: place.clone(),
                    });
                }
            }
            Effect::All(parts) => {
                parts.iter().try_for_each(|part| self.gains_within(part, needed, made, gains))?
            }
            Effect::Forall(variables, body) => {
                self.each(variables, &mut |inner| {
                    inner.gains_within(body, needed, made, gains).map(|()| true)
                })?;
            }
            Effect::When { condition, effect, .. } => {
                if let Some(condition) = self.condition(condition)? {
                    self.list_gains(effect, &[needed, &condition.literals].concat(), made, gains)?;
                }
            }
            Effect::Chance(branches) => {
                branches.iter().try_for_each(|it| self.list_gains(&it.1, needed, made, gains))?
            }
        }
        Ok(())
    }
}
