//! What a JSON scene says under the names of predicates, in other ways than by `true`.
//!
//! A scene is read before its skills are known, so only those can tell a flag `"hot": 1` from a number `"height": 1`.
//! Whatever bears a predicate's name is then read as that fact, or refused.

use std::borrow::Cow;

use serde_json::Value;

use super::remarks::Reader;
use super::{Fact, Scene};
use crate::pddl::folded;
use crate::skills::stem;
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
    /// The predicate that `name` spells, in any of the usual styles, with its number of arguments.
    pub(super) fn predicate_spelt(&self, name: &str) -> Option<(&str, usize)> {
        let vocabulary = &self.parts.vocabulary;
        let predicate = vocabulary
            .predicates
            .get(&folded(name))
            .or_else(|| vocabulary.stems.get(&stem(name)).copied())?;
        Some((vocabulary.predicates.name(predicate), vocabulary.arities[predicate as usize]))
    }

    /// Whether a node's number `attribute` is a flag. The name of a function is that function's.
    fn is_flag(&self, attribute: &str) -> bool {
        self.predicate_spelt(attribute).is_some() && self.parts.vocabulary.functions.get(attribute).is_none()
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

    /// The scene with its flags, confidences and lists of states as plain facts, by the predicates of `skills`.
    pub fn read_flags(&self, skills: &Skills) -> Result<Cow<'_, Self>, Error> {
        if self.strict {
            return Ok(Cow::Borrowed(self));
        }
        let vocabulary = &skills.parts.vocabulary;
        let mut reader = Reader { skills, scene: self, facts: Vec::new(), warnings: Vec::new() };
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
        let mut unread = Vec::new();
        for remark in &self.remarks {
            if !reader.entry(&remark.about, &remark.key, &remark.value, remark.line)? {
                unread.push(remark);
            }
        }
        // In an untyped domain, a predicate stands for a type.
        let typed_by_fact = |kind: &str| match vocabulary.types.get(kind) {
            Some(_) => None,
            None => skills.predicate_spelt(kind).filter(|it| it.1 == 1).map(|it| it.0),
        };
        let respelt = |fact: &Fact| match vocabulary.predicates.get(&fact.predicate) {
            Some(_) => None,
            None => skills
                .predicate_spelt(&fact.predicate)
                .filter(|it| it.1 == fact.arguments.len())
                .map(|it| it.0),
        };
        has_flags |= unread.len() < self.remarks.len()
            || self.objects.iter().any(|object| typed_by_fact(&object.kind).is_some())
            || self.facts().any(|fact| respelt(fact).is_some());
        if !has_flags {
            return Ok(Cow::Borrowed(self));
        }

        let mut scene = Self { remarks: unread.into_iter().cloned().collect(), ..self.clone() };
        for (fact, _) in &mut scene.facts {
            fact.predicate = respelt(fact).unwrap_or(&fact.predicate).to_owned();
        }
        scene.facts.append(&mut reader.facts);
        scene.warnings.append(&mut reader.warnings);
        for object in &mut scene.objects {
            object.attributes.retain(|attribute, _| !skills.is_flag(attribute));
            if let Some(predicate) = typed_by_fact(&object.kind) {
                scene.facts.push((Fact::new(predicate, [&*object.name]), object.line));
                object.kind = "object".into();
            }
        }
        Ok(Cow::Owned(scene))
    }
}
