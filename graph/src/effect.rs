use smallvec::SmallVec;

use crate::condition::{Condition, Literal, Literals};
use crate::limits::OUTCOMES;
use crate::state::Bits;
use crate::{Error, Place};

/// A ground effect. Its parts all happen, and its chances are independent of each other.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effect {
    pub literals: Literals,
    pub conditional: Vec<(Condition, Effect)>,
    pub chances: Vec<Vec<(f64, Effect)>>,
}

/// One way that an effect can turn out.
#[derive(Clone)]
pub(crate) struct Branch {
    pub probability: f64,
    pub literals: SmallVec<[Literal; 12]>,
}

impl Branch {
    /// A fact that is both removed and added ends up true.
    pub fn apply(&self, before: &Bits) -> Bits {
        let mut after = before.clone();
        for positive in [false, true] {
            let literals = self.literals.iter().filter(|literal| literal.is_positive() == positive);
            literals.for_each(|literal| after.set(literal.fact(), positive));
        }
        after
    }
}

impl Effect {
    pub fn is_empty(&self) -> bool {
        self.literals.is_empty() && self.conditional.is_empty() && self.chances.is_empty()
    }

    /// The ways that the effect can turn out in `bits`. `skill` is blamed if there are too many.
    pub fn branches(&self, bits: &Bits, skill: &Place) -> Result<Vec<Branch>, Error> {
        let mut branches = vec![Branch { probability: 1.0, literals: SmallVec::new() }];
        self.extend(bits, &mut branches, skill)?;
        Ok(branches)
    }

    fn extend(&self, bits: &Bits, branches: &mut Vec<Branch>, skill: &Place) -> Result<(), Error> {
        branches.iter_mut().for_each(|branch| branch.literals.extend_from_slice(&self.literals));
        for (_, effect) in self.conditional.iter().filter(|(condition, _)| condition.holds(bits)) {
            effect.extend(bits, branches, skill)?;
        }
        for chance in &self.chances {
            let before = std::mem::take(branches);
            for (probability, effect) in chance {
                let mut after = before.clone();
                after.iter_mut().for_each(|branch| branch.probability *= probability);
                effect.extend(bits, &mut after, skill)?;
                branches.append(&mut after);
                if branches.len() > OUTCOMES.most {
                    merge(branches);
                    OUTCOMES.check(branches.len(), skill)?;
                }
            }
            if branches.len() > 8 {
                merge(branches);
            }
        }
        Ok(())
    }

    /// The few branches to describe the effect by: all of them, or just the likeliest result of each chance
    /// where there are many chances.
    pub fn typical_branches(&self, bits: &Bits, skill: &Place) -> Result<Vec<Branch>, Error> {
        const FEW_CHANCES: usize = 6;
        let mut chances = 0;
        self.visit(&mut |effect| chances += effect.chances.len());
        if chances <= FEW_CHANCES {
            return self.branches(bits, skill);
        }
        let (mut literals, mut stack) = (SmallVec::new(), vec![self]);
        while let Some(effect) = stack.pop() {
            literals.extend_from_slice(&effect.literals);
            stack.extend(effect.conditional.iter().filter(|it| it.0.holds(bits)).map(|it| &it.1));
            stack.extend(
                effect
                    .chances
                    .iter()
                    .filter_map(|chance| chance.iter().max_by(|a, b| a.0.total_cmp(&b.0)))
                    .map(|it| &it.1),
            );
        }
        Ok(vec![Branch { probability: 1.0, literals }])
    }

    /// The probability that the effect, in `bits`, brings about no literal that is `fatal`.
    pub fn safety(&self, bits: &Bits, fatal: &Bits) -> f64 {
        if self.literals.iter().any(|literal| fatal.get(literal.0)) {
            return 0.0;
        }
        let active = self.conditional.iter().filter(|(condition, _)| condition.holds(bits));
        let chance = |chance: &Vec<(f64, Effect)>| {
            1.0 - chance
                .iter()
                .map(|(probability, effect)| probability * (1.0 - effect.safety(bits, fatal)))
                .sum::<f64>()
        };
        active
            .map(|(_, effect)| effect.safety(bits, fatal))
            .chain(self.chances.iter().map(chance))
            .product::<f64>()
            .max(0.0)
    }

    /// Visits this effect and all within it.
    pub fn visit(&self, visit: &mut impl FnMut(&Effect)) {
        visit(self);
        self.conditional.iter().for_each(|(_, effect)| effect.visit(visit));
        self.chances.iter().flatten().for_each(|(_, effect)| effect.visit(visit));
    }
}

/// Joins the branches that do the same thing.
fn merge(branches: &mut Vec<Branch>) {
    for branch in branches.iter_mut() {
        branch.literals.sort_unstable();
        branch.literals.dedup();
    }
    branches.sort_by(|a, b| a.literals.cmp(&b.literals));
    branches.dedup_by(|next, kept| {
        let same = next.literals == kept.literals;
        kept.probability += if same { next.probability } else { 0.0 };
        same
    });
}
