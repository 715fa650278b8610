use smallvec::SmallVec;

use crate::state::Bits;

/// A fact or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Literal(pub u32);

impl Literal {
    pub fn new(fact: u32, positive: bool) -> Self {
        Self(2 * fact + u32::from(!positive))
    }

    pub fn fact(self) -> u32 {
        self.0 / 2
    }

    pub fn is_positive(self) -> bool {
        self.0.is_multiple_of(2)
    }

    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }
}

pub(crate) type Literals = SmallVec<[Literal; 4]>;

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

    pub fn is_trivial(&self) -> bool {
        self.literals.is_empty() && self.alternatives.is_empty()
    }

    pub fn holds(&self, bits: &Bits) -> bool {
        self.literals.iter().all(|literal| bits.get(literal.fact()) == literal.is_positive())
            && self.alternatives.iter().all(|group| group.iter().any(|member| member.holds(bits)))
    }

    /// Visits every literal.
    pub fn visit(&self, visit: &mut impl FnMut(Literal)) {
        self.literals.iter().for_each(|&literal| visit(literal));
        self.alternatives.iter().flatten().for_each(|member| member.visit(visit));
    }
}
