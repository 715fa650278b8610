use smallvec::SmallVec;
use thin_vec::ThinVec;

use crate::condition::{Condition, Literal, Literals, Setting};
use crate::expression::{Real, Revision, Update};
use crate::limits::OUTCOMES;
use crate::state::Bits;
use crate::{Error, Place};

/// A ground effect. Its parts all happen, and its chances are independent of each other.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effect {
    pub literals: Literals,
    pub updates: ThinVec<Update>,
    pub conditional: ThinVec<(Condition, Effect)>,
    pub chances: ThinVec<Vec<(f64, Effect)>>,
}

/// One way that an effect can turn out.
#[derive(Clone)]
pub(crate) struct Branch {
    pub probability: f64,
    pub literals: SmallVec<[Literal; 12]>,
    revisions: Vec<Revision>,
}

impl Branch {
    fn sure() -> Self {
        Self { probability: 1.0, literals: SmallVec::new(), revisions: Vec::new() }
    }

    /// Adds what `effect` does under no further condition or chance.
    fn add(&mut self, effect: &Effect, setting: &Setting) {
        self.literals.extend_from_slice(&effect.literals);
        for update in &effect.updates {
            self.revisions.push(update.revision(setting.numbers, setting.controls));
        }
    }

    /// The facts and numbers after it. A fact that is both removed and added ends up true.
    pub fn apply(&self, before: &Setting) -> (Bits, Vec<Real>) {
        let (mut bits, mut numbers) = (before.bits.clone(), before.numbers.to_vec());
        for positive in [false, true] {
            let literals = self.literals.iter().filter(|literal| literal.is_positive() == positive);
            literals.for_each(|literal| bits.set(literal.fact(), positive));
        }
        self.revisions.iter().for_each(|revision| revision.apply(&mut numbers));
        (bits, numbers)
    }

    /// Whether it leaves every fact and number as it was.
    pub fn is_idle(&self, before: &Setting) -> bool {
        let (bits, numbers) = self.apply(before);
        bits == *before.bits && numbers == before.numbers
    }
}

impl Effect {
    pub fn is_empty(&self) -> bool {
        self.literals.is_empty()
            && self.updates.is_empty()
            && self.conditional.is_empty()
            && self.chances.is_empty()
    }

    /// The ways that the effect can turn out. `skill` is blamed if there are too many.
    pub fn branches(&self, setting: &Setting, skill: &Place) -> Result<Vec<Branch>, Error> {
        let mut branches = vec![Branch::sure()];
        self.extend(setting, &mut branches, skill)?;
        Ok(branches)
    }

    fn extend(&self, setting: &Setting, branches: &mut Vec<Branch>, skill: &Place) -> Result<(), Error> {
        branches.iter_mut().for_each(|branch| branch.add(self, setting));
        for (_, effect) in self.conditional.iter().filter(|(condition, _)| condition.holds_in(setting)) {
            effect.extend(setting, branches, skill)?;
        }
        for chance in &self.chances {
            let before = std::mem::take(branches);
            for (probability, effect) in chance {
                let mut after = before.clone();
                after.iter_mut().for_each(|branch| branch.probability *= probability);
                effect.extend(setting, &mut after, skill)?;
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

    /// The same effect with each condition settled as `setting` has it.
    pub fn settled(&self, setting: &Setting) -> Self {
        self.settled_by(&|condition| condition.holds_in(setting))
    }

    pub fn settled_by(&self, holds: &impl Fn(&Condition) -> bool) -> Self {
        let met = self.conditional.iter().filter(|it| holds(&it.0));
        let chance = |ways: &Vec<(f64, Self)>| ways.iter().map(|it| (it.0, it.1.settled_by(holds))).collect();
        Self {
            literals: self.literals.clone(),
            updates: self.updates.clone(),
            conditional: met.map(|it| (Condition::default(), it.1.settled_by(holds))).collect(),
            chances: self.chances.iter().map(chance).collect(),
        }
    }

    /// The few branches to describe the effect by: all of them, or just the likeliest result of each chance
    /// where there are many chances.
    pub fn typical_branches(&self, setting: &Setting, skill: &Place) -> Result<Vec<Branch>, Error> {
        const FEW_CHANCES: usize = 6;
        let mut chances = 0;
        self.visit(&mut |effect| chances += effect.chances.len());
        if chances <= FEW_CHANCES {
            return self.branches(setting, skill);
        }
        let mut branch = Branch::sure();
        let parts = self.likeliest_parts(|condition| condition.holds_in(setting), |_| true);
        parts.into_iter().for_each(|part| branch.add(part, setting));
        Ok(vec![branch])
    }

    /// The effect and those within it that happen if the conditions that are `met` hold, and each chance goes the
    /// likeliest of its `wanted` ways.
    pub fn likeliest_parts(
        &self,
        met: impl Fn(&Condition) -> bool,
        wanted: impl Fn(&Self) -> bool,
    ) -> Vec<&Self> {
        let (mut parts, mut next) = (vec![self], 0);
        while let Some(&effect) = parts.get(next) {
            next += 1;
            parts.extend(effect.conditional.iter().filter(|it| met(&it.0)).map(|it| &it.1));
            for chance in &effect.chances {
                let likeliest = chance.iter().filter(|it| wanted(&it.1)).max_by(|a, b| a.0.total_cmp(&b.0));
                parts.extend(likeliest.map(|it| &it.1));
            }
        }
        parts
    }

    /// The probability that the effect brings about no literal that is `fatal`.
    pub fn safety(&self, setting: &Setting, fatal: &Bits) -> f64 {
        if self.literals.iter().any(|literal| fatal.get(literal.0)) {
            return 0.0;
        }
        let active = self.conditional.iter().filter(|(condition, _)| condition.holds_in(setting));
        let chance = |chance: &Vec<(f64, Effect)>| {
            1.0 - chance
                .iter()
                .map(|(probability, effect)| probability * (1.0 - effect.safety(setting, fatal)))
                .sum::<f64>()
        };
        active
            .map(|(_, effect)| effect.safety(setting, fatal))
            .chain(self.chances.iter().map(chance))
            .product::<f64>()
            .max(0.0)
    }

    /// Visits this effect and all within it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Effect)) {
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
    branches.sort_by(|a, b| (&a.literals, &a.revisions).cmp(&(&b.literals, &b.revisions)));
    branches.dedup_by(|next, kept| {
        let same = next.literals == kept.literals && next.revisions == kept.revisions;
        kept.probability += if same { next.probability } else { 0.0 };
        same
    });
}
