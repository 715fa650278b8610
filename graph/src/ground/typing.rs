//! Warns of facts whose arguments are not of the types that their predicates declare, as a reversed edge's are.

use rustc_hash::FxHashSet;

use super::Frame;
use crate::pddl::{Atom, Effect, Formula, Term, Variable};
use crate::{Place, Warning};

impl Frame {
    /// A warning if an argument of `fact` is of the wrong type.
    pub(super) fn mistyped_fact(&self, fact: &[u32], place: &Place) -> Option<Warning> {
        let declared = &self.skills.parts.vocabulary.parameters[fact[0] as usize];
        let (&object, wanted) =
            fact[1..].iter().zip(declared).find(|(object, wanted)| !self.may_be(**object, wanted))?;
        let (fact, object) = (self.describe_fact(fact), self.objects.name(object));
        Some(place.warning(format!("in {fact}, `{object}` is no {}", self.type_names(wanted))))
    }

    /// An object of no type has had a warning of its own.
    fn may_be(&self, object: u32, wanted: &Variable) -> bool {
        self.types[object as usize].is_empty() || self.has_type(object, wanted)
    }

    fn type_names(&self, types: &[u32]) -> String {
        let names = types.iter().map(|&kind| format!("`{}`", self.skills.parts.vocabulary.types.name(kind)));
        names.collect::<Vec<_>>().join(" or ")
    }

    /// The warnings for a condition and an effect, in which the first variables are `parameters`.
    pub(super) fn mistyped_atoms(
        &self,
        (condition, effect): (&Formula, Option<&Effect>),
        parameters: &[Variable],
        place: &Place,
    ) -> Vec<Warning> {
        let (mut conditions, mut atoms): (_, Vec<&Atom>) = (vec![condition], Vec::new());
        if let Some(effect) = effect {
            effect.visit(&mut |part| match part {
                Effect::Set { atom, .. } => atoms.push(atom),
                Effect::When { condition, .. } => conditions.push(condition),
                _ => {}
            });
        }
        for condition in conditions {
            condition.visit(&mut |part| {
                if let Formula::Atom { atom, .. } = part {
                    atoms.push(atom);
                }
            });
        }
        let (vocabulary, mut warned, mut warnings) =
            (&self.skills.parts.vocabulary, FxHashSet::default(), Vec::new());
        for atom in atoms {
            for (index, (term, wanted)) in
                atom.terms.iter().zip(&vocabulary.parameters[atom.symbol as usize]).enumerate()
            {
                let fits = match *term {
                    Term::Object(object) => self.may_be(object, wanted),
                    Term::Variable(slot) => {
                        parameters.get(slot).is_none_or(|own| vocabulary.overlap(own, wanted))
                    }
                };
                if !fits && warned.insert(atom.symbol) {
                    let (name, wanted) = (vocabulary.predicates.name(atom.symbol), self.type_names(wanted));
                    warnings.push(
                        place.warning(format!("argument {} of `{name}` is no {wanted} here", index + 1)),
                    );
                }
            }
        }
        warnings
    }
}
