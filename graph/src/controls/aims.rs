//! The control values that serve what comes next, found by reading later conditions back through a subgoal's effect.
//!
//! A precondition says where a can may stand, and only the goal says that it should stand out of the way.

use std::borrow::Cow;
use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::Region;
use crate::condition::{Condition, Literal, Setting};
use crate::expression::{Comparison, Expression};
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

/// The regions in which `subgoal` sets off one of its own conditional effects, or meets a part of a `later` condition.
pub(crate) fn aims<'a>(
    ground: &'a Ground,
    subgoal: &Subgoal,
    setting: &Setting<'a>,
    later: impl FnOnce() -> Vec<&'a Condition>,
) -> Vec<Region<'a>> {
    let mut aims = Vec::new();
    subgoal.effect.visit(&mut |effect| {
        aims.extend(effect.conditional.iter().map(|(condition, _)| Region::of(condition, setting)));
    });
    aims.retain(|aim| aim.as_constant().is_none());

    let (facts, numbers) = Default::default();
    let mut regression = Regression { ground, setting, facts, numbers, literals: Cell::new(0) };
    let may_hold = |condition: &Condition| Region::of(condition, setting).as_constant() != Some(false);
    for part in subgoal.effect.likeliest_parts(may_hold, |_| true) {
        for literal in &part.literals {
            *regression.facts.entry(literal.fact()).or_default() |= literal.is_positive();
        }
        for update in &part.updates {
            let before =
                regression.numbers.remove(&update.target).unwrap_or(Expression::Number(update.target));
            regression.numbers.insert(update.target, update.result(before));
        }
    }
    let is_read = |number: u32| !ground.numeric.readers[number as usize].is_empty();
    if regression.numbers.iter().any(|(&number, result)| is_read(number) && result.has_control()) {
        later().into_iter().for_each(|condition| regression.add_aims(condition, DEPTH, &mut aims));
    }
    aims
}

impl<'a> Regression<'a, '_> {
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
        aims.extend(parts.into_iter().filter(|part| part.as_constant().is_none()));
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
        if let Some(comparison) = self.ground.numeric.comparison(fact)
            && comparison.numbers().iter().any(|number| self.numbers.contains_key(number))
        {
            let after =
                |number: u32| self.numbers.get(&number).cloned().unwrap_or(Expression::Number(number));
            let (left, right) = (comparison.left.substitute(&after), comparison.right.substitute(&after));
            let after = Comparison { relation: comparison.wanted(positive), left, right };
            if after.has_control() {
                return Region::Where(Cow::Owned(after));
            }
            return Region::constant(after.holds(self.setting.numbers, &[]));
        }
        Region::constant(self.facts.get(&fact).copied().unwrap_or(self.setting.bits.get(fact)) == positive)
    }
}
