//! Facts whose arguments are not of the types that their predicates declare, as a reversed edge's are.

use rustc_hash::FxHashSet;

use super::Frame;
use crate::pddl::{Effect, Formula, Term, Variable};
use crate::skills::OBJECT;
use crate::{Error, Place, Scene, Warning};

impl Frame {
    /// The first argument of `fact` that is of the wrong type, with the types that it should have.
    pub(super) fn mistyped<'a>(&'a self, fact: &[u32]) -> Option<(u32, &'a Variable)> {
        let declared = &self.skills.parts.vocabulary.parameters[fact[0] as usize];
        fact[1..].iter().copied().zip(declared).find(|&(object, wanted)| !self.may_be(object, wanted))
    }

    /// A warning if an argument of `fact` is of the wrong type. Perception's fact is refused where the skills would then miss it:
    /// it is reversed, its object was given no type, or it has one that no variable takes and the fact stands in some way.
    pub(super) fn check_types(
        &self,
        fact: &[u32],
        scene: &Scene,
        place: &Place,
    ) -> Result<Option<Warning>, Error> {
        let Some((object, wanted)) = self.mistyped(fact) else { return Ok(None) };
        let name = self.objects.name(object);
        let message = format!("in {}, `{name}` is no {}", self.describe_fact(fact), self.type_names(wanted));
        let is_reversed =
            || matches!(*fact, [predicate, from, to] if self.mistyped(&[predicate, to, from]).is_none());
        let is_plain = |object: &u32| self.types[*object as usize] == [OBJECT];
        let is_untyped = || scene.objects.iter().any(|it| it.name == name && it.kind == "object");
        let is_in_the_way = || !fact[1..].iter().all(is_plain) && self.wanted_false()[fact[0] as usize];
        if !scene.strict && (is_reversed() || is_plain(&object) && (is_untyped() || is_in_the_way())) {
            return Err(place.error(message));
        }
        Ok(Some(place.warning(message)))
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
        let conditions = [condition].into_iter().chain(effect.into_iter().flat_map(Effect::conditions));
        let atoms = effect.into_iter().flat_map(Effect::atoms).chain(conditions.flat_map(Formula::atoms));
        let (vocabulary, mut warned, mut warnings) =
            (&self.skills.parts.vocabulary, FxHashSet::default(), Vec::new());
        for (atom, _) in atoms.filter(|(_, is_number)| !is_number) {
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
