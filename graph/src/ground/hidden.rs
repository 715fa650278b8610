//! The hidden facts of a scene, with their names resolved.

use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::Warned;
use super::{Frame, Ground, Start, Tuple};
use crate::belief::{Belief, Factor};
use crate::limits::DOUBTS;
use crate::scene::Doubt;
use crate::{Error, Scene};

impl Frame {
    /// Whether its states are beliefs.
    pub fn is_partly_observed(&self) -> bool {
        !self.hidden.is_empty() || self.skills.is_blind()
    }

    /// Takes the doubts about facts that the domain knows, and makes their predicates changeable.
    pub(super) fn add_doubts<'a>(
        &mut self,
        scene: &'a Scene,
        start: &mut Start,
        warned: &mut Warned<'a>,
    ) -> Result<(), Error> {
        let mut owners = FxHashMap::<_, &Doubt>::default();
        let in_sight: FxHashSet<_> = scene.facts().filter(|_| !scene.doubts.is_empty()).collect();
        for doubt in &scene.doubts {
            let (place, mut tuples) = (scene.place.at(doubt.line), Vec::new());
            for fact in &doubt.facts {
                let mut tuple = self.read_fact(fact, scene, &place, warned)?;
                let owner = *owners.entry(fact).or_insert(doubt);
                if tuple.is_some() && (owner != doubt || in_sight.contains(fact)) {
                    return Err(place.error(format!("{fact} is given two probabilities")));
                }
                if tuple.take_if(|it| self.skills.parts.vocabulary.is_derived(it[0])).is_some()
                    && (scene.strict || doubt.facts.len() > 1)
                {
                    return Err(place
                        .error(format!("rules derive {fact}; give the doubt about what it follows from")));
                }
                tuples.push(tuple.filter(|_| std::ptr::eq(owner, doubt)));
            }
            let worlds = doubt.worlds.renumbered(|place| tuples[place as usize].as_ref().map(|_| place));
            self.hidden.extend(tuples.iter().flatten().cloned());
            DOUBTS.check(self.hidden.len(), &place)?;
            start.doubts.extend((!worlds.facts.is_empty()).then_some((tuples, worlds)));
        }
        self.hidden.sort_unstable();
        self.hidden.iter().for_each(|fact| self.fluent[fact[0] as usize] = true);
        if self.is_partly_observed() && self.skills.is_simulated() {
            let cause = "a simulator needs a whole scene, and this one has hidden facts; give each as true or false, or set a `cut`";
            return Err(scene.place.error(cause));
        }
        Ok(())
    }
}

impl Start {
    /// The hidden facts.
    pub fn hidden(&self) -> impl Iterator<Item = &Tuple> {
        self.doubts.iter().flat_map(|(tuples, _)| tuples.iter().flatten())
    }
}

impl Ground {
    /// The belief of `start`, if `subgoals` has all that is applicable from there on.
    pub fn believe(&self, start: &Start) -> Option<Belief<'_>> {
        let (bits, numbers) = self.read(start)?;
        start.hidden().all(|fact| self.facts.get(fact).is_some()).then_some(())?;
        let factor = |(tuples, worlds): &(Vec<Option<Tuple>>, Factor)| {
            worlds.renumbered(|place| self.facts.get(tuples[place as usize].as_ref()?))
        };
        Some(Belief::new(self, bits, numbers, start.doubts.iter().map(factor)))
    }
}
