use smallvec::SmallVec;

use crate::expression::{Comparison, Real};
use crate::state::Bits;

/// A comparison that reads a control is true or false only of one draw, so no state has a bit for it. Its literals
/// count from here.
const FIRST_DRAWN: u32 = 1 << 30;

/// A fact or a comparison, or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Literal(pub u32);

impl Literal {
    pub fn new(fact: u32, positive: bool) -> Self {
        Self(2 * fact + u32::from(!positive))
    }

    /// The literal of a comparison that reads a control.
    pub fn drawn(comparison: u32) -> Self {
        Self::new(FIRST_DRAWN + comparison, true)
    }

    /// The number of its comparison, if that reads a control.
    pub fn as_drawn(self) -> Option<usize> {
        self.fact().checked_sub(FIRST_DRAWN).map(|comparison| comparison as usize)
    }

    pub fn fact(self) -> u32 {
        self.0 / 2
    }

    pub fn is_positive(self) -> bool {
        self.0.is_multiple_of(2)
    }

    /// Whether it is true of `bits`. It must read no control.
    #[inline(always)]
    pub fn holds(self, bits: &Bits) -> bool {
        bits.get(self.fact()) == self.is_positive()
    }

    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }
}

pub(crate) type Literals = SmallVec<[Literal; 4]>;

/// A state, with the control values of a subgoal that is tried in it.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub bits: &'a Bits,
    pub numbers: &'a [Real],
    pub controls: &'a [f64],
    /// The task's comparisons that read controls.
    pub drawn: &'a [Comparison],
}

impl Setting<'_> {
    #[inline(always)]
    pub fn holds(&self, literal: Literal) -> bool {
        match literal.as_drawn() {
            Some(drawn) => self.drawn.get(drawn).is_some_and(|it| it.holds(self.numbers, self.controls)),
            None => literal.holds(self.bits),
        }
    }
}

/// A ground condition: all of its literals hold, and one member of each group of alternatives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    pub literals: Literals,
    pub alternatives: Vec<Vec<Condition>>,
}

impl Condition {
    pub fn never() -> Self {
        Self { literals: Literals::new(), alternatives: vec![Vec::new()] }
    }

    /// That `fact` holds.
    pub fn of_fact(fact: u32) -> Self {
        Self { literals: Literals::from_slice(&[Literal::new(fact, true)]), alternatives: Vec::new() }
    }

    pub fn is_trivial(&self) -> bool {
        self.literals.is_empty() && self.alternatives.is_empty()
    }

    /// Whether a condition that reads no control holds.
    #[inline]
    pub fn holds(&self, bits: &Bits) -> bool {
        self.holds_by(&|literal| literal.holds(bits))
    }

    #[inline]
    pub fn holds_in(&self, setting: &Setting) -> bool {
        self.holds_by(&|literal| setting.holds(literal))
    }

    /// Whether it may hold, where the facts that are `unsure` may go either way.
    pub fn may_hold(&self, setting: &Setting, unsure: &Bits) -> bool {
        self.holds_by(&|literal| {
            literal.as_drawn().is_none() && unsure.get(literal.fact()) || setting.holds(literal)
        })
    }

    /// Whether it holds wherever all of `literals` do.
    pub fn follows_from(&self, literals: &[Literal]) -> bool {
        self.holds_by(&|literal| literals.contains(&literal))
    }

    /// Most conditions and most members of a group are only literals, and cost no call.
    #[inline(always)]
    pub fn holds_by(&self, holds: &impl Fn(Literal) -> bool) -> bool {
        self.literals.iter().all(|&literal| holds(literal))
            && (self.alternatives.is_empty() || self.alternatives_hold(holds))
    }

    #[inline(never)]
    fn alternatives_hold(&self, holds: &impl Fn(Literal) -> bool) -> bool {
        for group in &self.alternatives {
            let mut is_met = false;
            for member in group {
                // An `exists` makes long groups of single literals.
                is_met = match (&member.literals[..], &member.alternatives[..]) {
                    (&[only], []) => holds(only),
                    _ => member.holds_by(holds),
                };
                if is_met {
                    break;
                }
            }
            if !is_met {
                return false;
            }
        }
        true
    }

    pub fn has_control(&self) -> bool {
        let mut has_control = false;
        self.visit(&mut |literal| has_control |= literal.as_drawn().is_some());
        has_control
    }

    /// Takes out the parts that read a control, and returns them.
    pub fn split_off_controls(&mut self) -> Self {
        let (drawn, literals) =
            self.literals.iter().copied().partition(|literal| literal.as_drawn().is_some());
        let groups = std::mem::take(&mut self.alternatives).into_iter();
        let (drawn_groups, alternatives) = groups.partition(|group| group.iter().any(Self::has_control));
        *self = Self { literals, alternatives };
        Self { literals: drawn, alternatives: drawn_groups }
    }

    /// Requires `other` as well.
    pub fn add(&mut self, mut other: Self) {
        self.literals.append(&mut other.literals);
        self.alternatives.append(&mut other.alternatives);
    }

    /// Requires one member of `group` as well.
    pub fn add_group(&mut self, group: Vec<Self>) {
        match <[Self; 1]>::try_from(group) {
            Ok([only]) => self.add(only),
            Err(group) => self.alternatives.push(group),
        }
    }

    /// Visits every literal.
    pub fn visit(&self, visit: &mut impl FnMut(Literal)) {
        self.literals.iter().for_each(|&literal| visit(literal));
        self.alternatives.iter().flatten().for_each(|member| member.visit(visit));
    }
}
