//! The probability of a condition, and the belief once it is known to hold.

use smallvec::SmallVec;

use super::{Belief, Factor, Facts, Residual, Row};

/// The places of some factors.
type Places = SmallVec<[usize; 4]>;

impl Belief<'_> {
    fn facts_of<'r>(parts: impl IntoIterator<Item = &'r Residual>) -> Facts {
        let mut facts = Facts::new();
        parts.into_iter().for_each(|part| part.add_facts(&mut facts));
        facts
    }

    fn holds_in(&self, residual: &Residual, factor: &Factor, row: &Row) -> bool {
        residual.holds(&|fact| if factor.has(fact) { row.has(fact) } else { self.bits.get(fact) })
    }

    /// Parts that share no factor are independent, so they are never joined.
    pub fn probability(&self, residual: &Residual) -> f64 {
        let (all, parts) = match residual {
            Residual::Join { all, parts } => (*all, &parts[..]),
            Residual::Literal(_) => (true, std::slice::from_ref(residual)),
        };
        let mut groups: Vec<(Places, Vec<&Residual>)> = Vec::new();
        for part in parts {
            let mut own = (self.doubts.places_of(&Self::facts_of([part])), vec![part]);
            let places = own.0.clone();
            for other in groups.extract_if(.., |other| other.0.iter().any(|it| places.contains(it))) {
                own.0.extend(other.0.into_iter().filter(|it| !places.contains(it)));
                own.1.extend(other.1);
            }
            groups.push(own);
        }
        let undecided = |(places, members): &(Places, Vec<&Residual>)| match members[..] {
            [only @ Residual::Join { .. }] if all => self.probability(only),
            [only @ Residual::Join { .. }] => 1.0 - self.probability(only),
            _ => {
                let joint = self.joint(places);
                joint.chance(|row| members.iter().all(|member| self.holds_in(member, &joint, row) == all))
            }
        };
        let undecided = groups.iter().map(undecided).product::<f64>().min(1.0);
        if all { undecided } else { 1.0 - undecided }
    }

    /// Learns that `residual` holds, and returns how likely that was. At 0 the belief is of no further use.
    pub fn require(&mut self, residual: &Residual) -> f64 {
        match residual {
            Residual::Join { all: true, parts } => parts
                .iter()
                .fold(1.0, |chance, part| if chance > 0.0 { chance * self.require(part) } else { 0.0 }),
            _ => self.weigh(residual, [0.0, 1.0]),
        }
    }

    /// The same for evidence with these likelihoods, where `residual` fails and where it holds.
    pub fn weigh(&mut self, residual: &Residual, likelihoods: [f64; 2]) -> f64 {
        if let Some(holds) = residual.as_constant() {
            return likelihoods[usize::from(holds)];
        }
        let joint = self.take(&Self::facts_of([residual]));
        let given = joint.given(|row| likelihoods[usize::from(self.holds_in(residual, &joint, row))]);
        given.map_or(0.0, |(chance, factor)| {
            self.insert(factor);
            self.derive();
            chance
        })
    }
}
