//! What a JSON scene says under the names of predicates, in other ways than by `true`.
//!
//! A scene is read before its skills are known, so only those can tell a flag `"hot": 1` from a number `"height": 1`.
//! Whatever bears a predicate's name is then read as that fact, or refused.

use std::borrow::Cow;

use serde_json::Value;

use super::{Fact, Scene};
use crate::pddl::folded;
use crate::{Error, Place, Skills, Warning};

/// A fact holds from this confidence on, and one within `NEAR` of it gets a warning.
const THRESHOLD: f64 = 0.5;
const NEAR: f64 = 0.2;

/// The keys whose words say what is true of their node. Under another, such as `affordances`, a word might not.
const TELLING_KEYS: [&str; 16] = [
    "state",
    "states",
    "status",
    "flags",
    "facts",
    "predicates",
    "properties",
    "attributes",
    "tags",
    "label",
    "labels",
    "name",
    "class",
    "class-name",
    "category",
    "conditions",
];

/// An entry of a node, an edge or the graph that is no number and no `true`.
#[derive(Clone, Debug)]
pub(crate) struct Remark {
    /// The node, the edge's two ends, or nothing.
    pub about: Vec<String>,
    pub key: String,
    pub value: Value,
    pub line: u32,
}

/// Whether `fact` holds at this confidence.
pub(crate) fn is_believed(
    fact: &Fact,
    confidence: f64,
    place: &Place,
    warnings: &mut Vec<Warning>,
) -> Result<bool, Error> {
    if !(0.0..=1.0).contains(&confidence) {
        return Err(place.error(format!(
            "{fact} is given {confidence}; expected true, false or a confidence from 0 to 1"
        )));
    }
    let holds = confidence >= THRESHOLD;
    if (confidence - THRESHOLD).abs() < NEAR {
        let message =
            format!("the confidence in {fact} is near the threshold of {THRESHOLD}; it is read as {holds}");
        warnings.push(place.warning(message));
    }
    Ok(holds)
}

fn hyphenated(name: &str) -> String {
    folded(name.trim()).replace(['_', ' '], "-")
}

/// The confidence that `value` stands for.
fn confidence(value: &Value) -> Option<f64> {
    match value {
        Value::Bool(holds) => Some(f64::from(*holds)),
        Value::Number(number) => number.as_f64(),
        Value::String(text) => match &*folded(text.trim()) {
            "true" | "yes" | "on" | "y" | "t" => Some(1.0),
            "false" | "no" | "off" | "n" | "f" => Some(0.0),
            number => number.parse().ok(),
        },
        Value::Array(items) if items.len() == 1 => confidence(&items[0]),
        _ => None,
    }
}

impl Skills {
    /// The predicate that `name` spells, with its number of arguments. A space or an underscore may stand for a hyphen.
    fn predicate_spelt(&self, name: &str) -> Option<(&str, usize)> {
        let vocabulary = &self.parts.vocabulary;
        let name = folded(name.trim());
        let spellings = [hyphenated(&name), name.replace([' ', '-'], "_")];
        let predicate = [&name].into_iter().chain(&spellings).find_map(|it| vocabulary.predicates.get(it))?;
        Some((vocabulary.predicates.name(predicate), vocabulary.arities[predicate as usize]))
    }

    /// Whether a node's number `attribute` is a flag. The name of a function is that function's.
    fn is_flag(&self, attribute: &str) -> bool {
        self.predicate_spelt(attribute).is_some() && self.parts.vocabulary.functions.get(attribute).is_none()
    }
}

struct Reader<'a> {
    skills: &'a Skills,
    scene: &'a Scene,
    facts: Vec<(Fact, u32)>,
    warnings: Vec<Warning>,
}

impl Reader<'_> {
    /// Reads one entry, and returns whether it bore a predicate's name.
    fn entry(&mut self, about: &[String], key: &str, value: &Value, line: u32) -> Result<bool, Error> {
        let Some((predicate, arity)) = self.skills.predicate_spelt(key) else {
            return self.words(about, key, value, line);
        };
        let place = self.scene.place.at(line);
        let mut fact = Fact { predicate: predicate.to_owned(), arguments: about.to_vec() };
        let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if arity == about.len() + 1 && listed.iter().all(Value::is_string) {
            for other in listed.iter().filter_map(Value::as_str) {
                let arguments = about.iter().cloned().chain([folded(other)]).collect();
                self.facts.push((Fact { arguments, ..fact.clone() }, line));
            }
            return Ok(true);
        }
        if arity == 0 {
            fact.arguments.clear();
        } else if arity != about.len() {
            return Err(place.error(format!(
                "`{key}` is a predicate of {arity} arguments, so it cannot be {value} here"
            )));
        }
        let cause = || format!("{fact} is given {value}; expected true, false or a confidence from 0 to 1");
        let confidence = confidence(value).ok_or_else(|| place.error(cause()))?;
        if is_believed(&fact, confidence, &place, &mut self.warnings)? {
            self.facts.push((fact, line));
        }
        Ok(true)
    }

    /// Reads what stands under a `key` that is no predicate.
    fn words(&mut self, about: &[String], key: &str, value: &Value, line: u32) -> Result<bool, Error> {
        let mut is_read = false;
        match value {
            Value::Array(items) => {
                for item in items {
                    is_read |= self.words(about, key, item, line)?;
                }
            }
            Value::Object(entries) => {
                for (key, value) in entries {
                    is_read |= self.entry(about, key, value, line)?;
                }
            }
            Value::String(text) => {
                for word in text.split([',', ';', '|']) {
                    let fits = |&(_, arity): &(&str, usize)| arity == about.len();
                    let Some((predicate, _)) = self.skills.predicate_spelt(word).filter(fits) else {
                        continue;
                    };
                    let fact = Fact { predicate: predicate.to_owned(), arguments: about.to_vec() };
                    if !TELLING_KEYS.contains(&&*hyphenated(key))
                        && self.scene.facts().all(|known| *known != fact)
                    {
                        let cause = format!(
                            "`{key}` names the predicate `{predicate}`; if {fact} holds, list it under `states`, and if not, leave `{key}` out"
                        );
                        return Err(self.scene.place.at(line).error(cause));
                    }
                    self.facts.push((fact, line));
                    is_read = true;
                }
            }
            _ => {}
        }
        Ok(is_read)
    }
}

impl Scene {
    /// Removes what would be read as `fact`.
    pub(super) fn remove_flag(&mut self, fact: &Fact) {
        let predicate = hyphenated(&fact.predicate);
        let is_other = |name: &str| hyphenated(name) != predicate;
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
        let typed_by_fact = |kind: &str| {
            skills
                .predicate_spelt(kind)
                .filter(|it| it.1 == 1 && vocabulary.types.get(kind).is_none())
                .map(|it| it.0)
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
