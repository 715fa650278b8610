//! The control values that serve what comes next, found by reading later conditions back through a subgoal's effect.
//!
//! A precondition says where a can may stand, and only the goal says that it should stand out of the way.

use std::borrow::Cow;
use std::cell::Cell;

use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::{BuiltInSampler, Region};
use crate::condition::{Condition, Literal, Setting};
use crate::expression::{Comparison, Expression, Input};
use crate::ground::{Ground, Subgoal};

/// Derived facts are followed into their rules this deep, and for this many literals in all.
const DEPTH: usize = 4;
const LITERALS: usize = 4000;

struct Regression<'a, 'b> {
    ground: &'a Ground,
    setting: &'b Setting<'a>,
    /// What the effect makes of each fact and number that it changes.
    facts: FxHashMap<u32, bool>,
    numbers: FxHashMap<u32, Expression>,
    literals: Cell<usize>,
}

/// The regions in which `subgoal` sets off one of its own conditional effects, meets a part of the goal or keeps out of
/// the failure set, or prepares for one of the `later` subgoals.
pub(crate) fn aims<'a>(
    ground: &'a Ground,
    subgoal: &Subgoal,
    setting: &Setting<'a>,
    later: &dyn Fn() -> Vec<&'a Subgoal>,
    rng: &mut Pcg64Mcg,
) -> Vec<Region<'a>> {
    let mut aims = Vec::new();
    subgoal.effect.visit(&mut |effect| {
        aims.extend(effect.conditional.iter().map(|(condition, _)| Region::of(condition, setting)));
    });
    let regression = Regression::through(subgoal, ground, setting);
    if regression.numbers.values().any(Expression::has_control) {
        regression.add_aims(&ground.always, DEPTH, &mut aims);
        regression.add_aims(&ground.goal, DEPTH, &mut aims);
        for next in later() {
            regression.add_aims(&next.precondition, DEPTH, &mut aims);
            aims.extend(regression.preparation(next, rng));
        }
    }
    aims.retain(|aim| aim.as_constant().is_none());
    aims
}

impl<'a, 'b> Regression<'a, 'b> {
    fn through(subgoal: &Subgoal, ground: &'a Ground, setting: &'b Setting<'a>) -> Self {
        let mut facts: FxHashMap<u32, bool> = FxHashMap::default();
        let mut numbers = FxHashMap::default();
        let may_hold = |condition: &Condition| Region::of(condition, setting).as_constant() != Some(false);
        for part in subgoal.effect.likeliest_parts(may_hold, |_| true) {
            for literal in &part.literals {
                *facts.entry(literal.fact()).or_default() |= literal.is_positive();
            }
            for update in &part.updates {
                let before = numbers.remove(&update.target).unwrap_or(Expression::Number(update.target));
                numbers.insert(update.target, update.result(before));
            }
        }
        Self { ground, setting, facts, numbers, literals: Cell::new(0) }
    }

    /// Where `next`, which has controls of its own, can be given good values: as a base must stand within reach of a
    /// grasp. Those are drawn first, as if this subgoal could arrange anything for them.
    fn preparation(&self, next: &Subgoal, rng: &mut Pcg64Mcg) -> Option<Region<'a>> {
        let constraint = next.constraint.as_ref()?;
        let is_arranged = |part: &Region| {
            let mut is_arranged = false;
            part.visit(&mut |comparison| is_arranged |= self.bears_on(comparison));
            is_arranged
        };
        let parts = Region::of(&constraint.condition, self.setting).into_parts();
        let (arranged, mut rest): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_arranged);
        if arranged.is_empty() {
            return None;
        }
        let own_aims = aims(self.ground, next, self.setting, &Vec::new, rng);
        let sampler = |parts: &[Region<'a>]| {
            let sampler =
                BuiltInSampler::new(Region::All(parts.to_vec()), constraint.controls, self.setting.numbers);
            sampler.filter(|sampler| sampler.unbounded().is_none())
        };
        let mut sampler = sampler(&rest).or_else(|| {
            rest.extend(own_aims.iter().cloned());
            sampler(&rest)
        })?;
        sampler.set_aims(own_aims);
        let control = sampler.draw(true, rng)?;
        Some(Region::All(arranged).map(&|comparison| self.comparison(comparison, true, &control)))
    }

    fn bears_on(&self, comparison: &Comparison) -> bool {
        comparison.numbers().iter().any(|number| self.numbers.contains_key(number))
    }

    /// Where `comparison` holds afterwards, or fails. `control` has the values of any controls that it reads.
    fn comparison(&self, comparison: &Comparison, positive: bool, control: &[f64]) -> Region<'a> {
        let after = |input: Input<u32>| match input {
            Input::Number(number) => self.numbers.get(number).cloned().unwrap_or(Expression::Number(*number)),
            Input::Control(place) => Expression::constant(control[place]),
        };
        let (left, right) = (comparison.left.substitute(&after), comparison.right.substitute(&after));
        let after = Comparison { relation: comparison.wanted(positive), left, right };
        if after.has_control() {
            return Region::Where(Cow::Owned(after));
        }
        Region::constant(after.holds(self.setting.numbers, &[]))
    }

    /// Each part of `condition` is an aim of its own, as other subgoals may see to the rest.
    fn add_aims(&self, condition: &Condition, depth: usize, aims: &mut Vec<Region<'a>>) {
        let mut parts = Vec::new();
        for &literal in &condition.literals {
            match self.ground.rules.of(literal.fact()) {
                [only] if literal.is_positive() && depth > 0 => self.add_aims(&only.body, depth - 1, aims),
                _ => parts.push(self.literal(literal, depth)),
            }
        }
        parts.extend(condition.alternatives.iter().map(|group| self.any(group.iter(), true, depth)));
        aims.extend(parts);
    }

    /// Where one of `members` holds afterwards, or if not `positive` where none does.
    fn any<'c>(
        &self,
        members: impl Iterator<Item = &'c Condition>,
        positive: bool,
        depth: usize,
    ) -> Region<'a> {
        Region::join(!positive, members.map(|member| self.condition(member, positive, depth)))
    }

    fn condition(&self, condition: &Condition, positive: bool, depth: usize) -> Region<'a> {
        let signed = |literal: &Literal| if positive { *literal } else { literal.negated() };
        let literals = condition.literals.iter().map(|literal| self.literal(signed(literal), depth));
        let groups = condition.alternatives.iter().map(|group| self.any(group.iter(), positive, depth));
        Region::join(positive, literals.chain(groups))
    }

    fn literal(&self, literal: Literal, depth: usize) -> Region<'a> {
        let (fact, positive) = (literal.fact(), literal.is_positive());
        self.literals.set(self.literals.get() + 1);
        if self.ground.rules.derives(fact) && depth > 0 && self.literals.get() < LITERALS {
            return self.any(self.ground.rules.of(fact).iter().map(|rule| &rule.body), positive, depth - 1);
        }
        if let Some(comparison) = self.ground.numeric.comparison(fact).filter(|it| self.bears_on(it)) {
            return self.comparison(comparison, positive, &[]);
        }
        Region::constant(self.facts.get(&fact).copied().unwrap_or(self.setting.bits.get(fact)) == positive)
    }
}
