//! What a JSON scene says under the domain's names, in other ways than by `true` and a plain attribute.
//!
//! A scene is read before its skills are known, so only those can tell a flag `"hot": 1` from a number `"height": 1`.
//! Whatever bears the name of a predicate or a function is then read as that fact or number, or refused.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::remarks::{CONFIDENCE_KEYS, Reader};
use super::{Fact, Numbers, Scene};
use crate::spelling::stem;
use crate::{Error, Skills};

/// An entry of a node, an edge or the graph that is no number and no `true`.
#[derive(Clone, Debug)]
pub(crate) struct Remark {
    /// The node, the edge's two ends, or nothing.
    pub about: Vec<String>,
    pub key: String,
    pub value: Value,
    pub line: u32,
}

impl Skills {
    /// Whether a node's number `attribute` is a flag. The name of a function is that function's.
    fn is_flag(&self, attribute: &str) -> bool {
        self.predicate_spelt(attribute).is_some() && self.function_spelt(attribute).is_none()
    }

    /// The domain's spelling of a function of so many `arguments`, if `name` is another.
    fn respelt_function(&self, name: &str, arguments: usize) -> Option<&str> {
        self.function_spelt(name).filter(|&(own, arity)| own != name && arity == arguments).map(|it| it.0)
    }
}

impl Scene {
    /// Removes what would be read as `fact`.
    pub(super) fn remove_flag(&mut self, fact: &Fact) {
        let predicate = stem(&fact.predicate);
        let is_other = |name: &str| stem(name) != predicate;
        for object in self.objects.iter_mut().filter(|object| fact.arguments == [object.name.as_str()]) {
            object.attributes.retain(|attribute, _| is_other(attribute));
        }
        self.remarks.retain_mut(|remark| match &mut remark.value {
            _ if remark.about != fact.arguments => true,
            _ if !is_other(&remark.key) => false,
            Value::String(word) => is_other(word),
            Value::Array(words) => {
                words.retain(|word| word.as_str().is_none_or(is_other));
                true
            }
            Value::Object(entries) => {
                entries.retain(|key, _| is_other(key));
                true
            }
            _ => true,
        });
    }

    /// The scene with its flags, confidences and lists of states as facts, and with its names as `skills` spell them.
    pub fn read_flags(&self, skills: &Skills) -> Result<Cow<'_, Self>, Error> {
        if self.strict {
            return Ok(Cow::Borrowed(self));
        }
        let vocabulary = &skills.parts.vocabulary;
        let mut reader = Reader::new(skills, self);
        let mut has_flags = false;
        for object in &self.objects {
            let about = std::slice::from_ref(&object.name);
            for (attribute, numbers) in
                object.attributes.iter().filter(|(attribute, _)| skills.is_flag(attribute))
            {
                let value = if let [only] = numbers[..] { only.into() } else { numbers.clone().into() };
                has_flags |= reader.entry(about, attribute, &value, object.line)?;
            }
        }
        let (mut unread, mut listing) = (Vec::new(), BTreeSet::new());
        for remark in &self.remarks {
            if !reader.entry(&remark.about, &remark.key, &remark.value, remark.line)? {
                unread.push(remark);
            } else if let ([name], true) = (&remark.about[..], remark.value.is_array()) {
                listing.insert(&**name);
            }
        }
        self.check_stray_confidences(skills, &listing)?;
        // In an untyped domain, a predicate stands for a type.
        let typed_by_fact = |kind: &str| match skills.type_spelt(kind) {
            Some(_) => None,
            None => skills.predicate_spelt(kind).filter(|it| it.1 == 1).map(|it| it.0),
        };
        let respelt_type =
            |kind: &str| Some(vocabulary.types.name(skills.type_spelt(kind)?)).filter(|&own| own != kind);
        let respelt = |fact: &Fact| match vocabulary.predicates.get(&fact.predicate) {
            Some(_) => None,
            None => skills
                .predicate_spelt(&fact.predicate)
                .filter(|it| it.1 == fact.arguments.len())
                .map(|it| it.0),
        };
        has_flags |= unread.len() < self.remarks.len()
            || self.objects.iter().any(|it| typed_by_fact(&it.kind).or(respelt_type(&it.kind)).is_some())
            || self
                .objects
                .iter()
                .flat_map(|it| it.attributes.keys())
                .any(|it| skills.respelt_function(it, 1).is_some())
            || self
                .numbers
                .keys()
                .any(|it| skills.respelt_function(&it.predicate, it.arguments.len()).is_some())
            || self
                .facts()
                .chain(self.doubts.iter().flat_map(|it| &it.facts))
                .any(|fact| respelt(fact).is_some());
        if !has_flags {
            return Ok(Cow::Borrowed(self));
        }

        let mut scene = Self { remarks: unread.into_iter().cloned().collect(), ..self.clone() };
        for (fact, _) in &mut scene.facts {
            fact.predicate = respelt(fact).unwrap_or(&fact.predicate).to_owned();
        }
        let respell = |it: &Fact| {
            Some(Fact { predicate: respelt(it).unwrap_or(&it.predicate).to_owned(), ..it.clone() })
        };
        scene.doubts = self.doubts.iter().filter_map(|doubt| doubt.renamed(respell)).collect();
        reader
            .facts
            .into_iter()
            .for_each(|(fact, chance, line)| scene.add_with_confidence(fact, chance, line));
        scene.warnings.append(&mut reader.warnings);
        for object in &mut scene.objects {
            object.attributes.retain(|attribute, _| !skills.is_flag(attribute));
            if let Some(predicate) = typed_by_fact(&object.kind) {
                scene.facts.push((Fact::new(predicate, [&*object.name]), object.line));
                object.kind = "object".into();
            }
            object.kind = respelt_type(&object.kind).unwrap_or(&object.kind).to_owned();
        }
        scene.check_denials(&reader.denied)?;
        scene.respell_numbers(skills, reader.numbers)?;
        Ok(Cow::Owned(scene))
    }

    /// Refuses a key such as `hot_confidence`, and `scores` on an object that is `listing` its states.
    fn check_stray_confidences(&self, skills: &Skills, listing: &BTreeSet<&str>) -> Result<(), Error> {
        for (object, key) in self.objects.iter().flat_map(|it| it.attributes.keys().map(move |key| (it, key)))
        {
            let (base, ending) = key.rsplit_once(['_', '-']).unwrap_or(("", key));
            if CONFIDENCE_KEYS.contains(&ending)
                && (skills.is_flag(base) || ending.ends_with('s') && listing.contains(&*object.name))
                && skills.function_spelt(key).is_none()
            {
                let cause = format!("cannot read `{key}`; give a confidence under its predicate's own name");
                return Err(self.place.at(object.line).error(cause));
            }
        }
        Ok(())
    }

    /// Gives the numbers the names that `skills` have for them, and adds `more`.
    fn respell_numbers(&mut self, skills: &Skills, mut more: Vec<(Fact, f64, u32)>) -> Result<(), Error> {
        let place = self.place.clone();
        let twice = |term: &Fact, line| place.at(line).error(format!("{term} is given two values"));
        for object in &mut self.objects {
            for (name, numbers) in std::mem::take(&mut object.attributes) {
                let own = skills.respelt_function(&name, 1).unwrap_or(&name);
                if object
                    .attributes
                    .insert(own.to_owned(), numbers.clone())
                    .is_some_and(|other| other != numbers)
                {
                    return Err(twice(&Fact::new(own, [&*object.name]), object.line));
                }
            }
        }
        self.numbers.retain(|term, &mut (number, line)| {
            let own = skills.respelt_function(&term.predicate, term.arguments.len());
            more.extend(own.map(|own| (Fact { predicate: own.to_owned(), ..term.clone() }, number, line)));
            own.is_none()
        });
        let mut known = if more.is_empty() { Numbers::new() } else { self.numbers() };
        match more
            .iter()
            .find(|(term, number, _)| known.insert(term.clone(), *number).is_some_and(|it| it != *number))
        {
            Some((term, _, line)) => return Err(twice(term, *line)),
            None => self.set_numbers_at(more),
        }
        Ok(())
    }
}
