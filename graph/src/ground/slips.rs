//! Refuses what a scene spells so nearly like the domain that ignoring it could change the answer.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::Frame;
use crate::error::unknown;
use crate::pddl::{Formula, Term};
use crate::scene::{is_label_key, list_element};
use crate::skills::OBJECT;
use crate::spelling::{is_slip, slip};
use crate::{Error, Fact, Place, Scene};

impl Frame {
    /// Warns of each constant that nothing declares. One that is a slip away from an object is refused if a condition names
    /// it, or if a risk may hang on that object. Published tasks have the harmless kind.
    pub(super) fn check_undeclared(&mut self) -> Result<(), Error> {
        let names = |formula: &Formula, object| formula.terms().contains(&Term::Object(object));
        let parts = &self.skills.parts;
        for (constant, place) in parts.undeclared.iter().filter(|it| self.types[it.0 as usize].is_empty()) {
            let mut guards: Vec<&Formula> =
                parts.rules.iter().map(|rule| &rule.precondition).chain([&self.always]).collect();
            for skill in &parts.skills {
                guards.extend(skill.effect.conditions());
            }
            let mut conditions =
                parts.skills.iter().map(|skill| &skill.precondition).chain(guards.iter().copied());
            let is_tested = conditions.any(|it| names(it, *constant));
            let (name, declared) =
                (self.objects.name(*constant), self.members[OBJECT as usize].iter().copied());
            let mut near = declared.clone().filter(|&known| is_slip(name, self.objects.name(known)));
            if let Some(meant) = near.find(|&meant| is_tested || guards.iter().any(|it| names(it, meant))) {
                return Err(place.error(slip("constant", name, self.objects.name(meant))));
            }
            let cause = unknown("constant", name, declared.map(|object| self.objects.name(object)));
            self.warnings.push(place.warning(format!("{cause}; it is read as an object of no type")));
        }
        Ok(())
    }

    /// For a type that the domain lacks.
    pub(super) fn check_unknown_type(&self, name: &str, place: &Place) -> Result<(), Error> {
        let mut types = self.skills.parts.vocabulary.types.iter().skip(1).peekable();
        let is_typed = types.peek().is_some();
        if name.trim().is_empty() && is_typed {
            return Err(place.error("this node's `type` is empty; give its type, or `object`"));
        }
        // A domain with no types tells kinds apart by its predicates.
        let unary = || self.skills.predicates_near(name).find(|it| it.1 == 1 && !is_typed).map(|it| it.0);
        types
            .find(|known| is_slip(name, known))
            .or_else(unary)
            .map_or(Ok(()), |meant| Err(place.error(slip("type", name, meant))))
    }

    /// For a fact of `scene` whose predicate the domain lacks. `near` are the predicates that it may be a slip for.
    pub(super) fn check_unknown_fact(
        &self,
        fact: &Fact,
        near: &[(&str, usize)],
        scene: &Scene,
        place: &Place,
    ) -> Result<(), Error> {
        let (Fact { predicate: name, arguments }, predicates) =
            (fact, &self.skills.parts.vocabulary.predicates);
        let could_matter = |&&(meant, arity): &&(&str, usize)| {
            let meant = Fact {
                predicate: meant.to_owned(),
                arguments: if arity == 0 { Vec::new() } else { arguments.clone() },
            };
            let fits = self
                .tuple(predicates.get(&meant.predicate), &meant)
                .is_none_or(|it| self.mistyped(&it).is_none());
            arity == meant.arguments.len()
                && (arity > 0 || arguments.len() < 2)
                && fits
                && scene.facts().all(|known| *known != meant)
        };
        if let Some((meant, _)) =
            near.iter().find(could_matter).copied().or(self.skills.predicate_spelt(name))
        {
            return Err(place.error(slip("predicate", name, meant)));
        }
        let [object] = &arguments[..] else { return Ok(()) };
        if let Some((function, _)) = self.skills.function_spelt(name).filter(|it| it.1 == 1) {
            return Err(place.error(format!("({function} {object}) is given true, which is no number")));
        }
        self.check_type_named(object, name, name, place)
    }

    /// Refuses `text` under `key` if it names a type that `object` might have, and has not been given.
    fn check_type_named(&self, object: &str, key: &str, text: &str, place: &Place) -> Result<(), Error> {
        let (Some(kind), Some(object)) = (self.skills.type_spelt(text), self.objects.get(object)) else {
            return Ok(());
        };
        let (vocabulary, own, mut lineage) =
            (&self.skills.parts.vocabulary, &self.types[object as usize], Vec::new());
        vocabulary.add_lineage(kind, &mut lineage);
        if own.contains(&kind) || own.iter().any(|it| !lineage.contains(it)) {
            return Ok(());
        }
        let (kind, object) = (vocabulary.types.name(kind), self.objects.name(object));
        Err(place.error(format!("`{key}` names the type `{kind}`; if `{object}` is one, give that as its `type`, and if not, leave `{key}` out")))
    }

    /// For the entries and the numbers that nothing has read.
    pub(super) fn check_unread(&self, scene: &Scene) -> Result<(), Error> {
        let vocabulary = &self.skills.parts.vocabulary;
        for (name, line) in scene.functions.iter().filter(|it| vocabulary.functions.get(&it.0).is_none()) {
            if vocabulary.predicates.get(name).is_some() {
                return Err(scene.place.at(*line).error(format!(
                    "`{name}` is a predicate, and has no number; list the fact if it holds"
                )));
            }
        }
        let untyped: FxHashSet<&str> =
            scene.objects.iter().filter(|it| it.kind == "object").map(|it| &*it.name).collect();
        if scene.strict {
            let stray = scene.objects.iter().find(|it| {
                it.kind == "object" && vocabulary.types.get(&it.name).is_some_and(|it| it != OBJECT)
            });
            return stray.map_or(Ok(()), |it| {
                Err(scene.place.at(it.line).error(format!(
                    "`{0}` is a type, but stands here as an object with none; write `- {0}`",
                    it.name
                )))
            });
        }
        for remark in scene.remarks.iter().filter(|_| vocabulary.types.len() > 1) {
            let [object] = &remark.about[..] else { continue };
            let texts = remark.value.as_array().map_or(std::slice::from_ref(&remark.value), Vec::as_slice);
            if untyped.contains(&**object) || is_label_key(&remark.key) {
                let mut texts = texts.iter().filter_map(Value::as_str);
                texts.try_for_each(|text| {
                    self.check_type_named(object, &remark.key, text, &scene.place.at(remark.line))
                })?;
            }
        }
        let mut cleared = FxHashSet::default();
        for object in &scene.objects {
            for (name, numbers) in &object.attributes {
                if matches!(numbers[..], [only] if only > 0.0 && only <= 1.0) && !cleared.contains(name) {
                    let is_known = self.skills.function_spelt(name).is_some();
                    let near: Vec<_> =
                        self.skills.predicates_near(name).filter(|it| it.1 == 1 && !is_known).collect();
                    if near.is_empty() {
                        cleared.insert(name);
                    } else {
                        self.check_unknown_fact(
                            &Fact::new(name, [&*object.name]),
                            &near,
                            scene,
                            &scene.place.at(object.line),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    /// For a number that is read and has no value, where its object has one under a name much like it. A name that stands beside
    /// the right one on any object is no slip.
    pub(super) fn check_missing_number(&self, term: &[u32], place: &Place) -> Result<(), Error> {
        let &[function, object] = term else { return Ok(()) };
        let (own, function) =
            (&self.attributes[object as usize], self.skills.parts.vocabulary.functions.name(function));
        let (missing, list) =
            (self.describe_number(term), list_element(function).map_or(function, |it| it.0));
        if let Some(numbers) = own.get(function) {
            return Err(place
                .error(format!("{missing} is read here, but is given a list of {} numbers", numbers.len())));
        }
        let is_apart =
            |name: &str| self.attributes.iter().any(|it| it.contains_key(name) && it.contains_key(list));
        let is_unread = |name: &str| self.skills.function_spelt(name).is_none_or(|it| it.0 != name);
        match own.keys().find(|name| is_slip(name, list) && is_unread(name) && !is_apart(name)) {
            Some(name) => Err(place.error(format!(
                "{missing} has no value, and its object has an {}",
                slip("attribute", name, list)
            ))),
            None => Ok(()),
        }
    }
}
