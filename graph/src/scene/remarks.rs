//! Reads facts and numbers from the entries of a JSON scene that name predicates and functions.

use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use super::{Fact, Scene};
use crate::pddl::folded;
use crate::spelling::{slip, stem};
use crate::{Error, Place, Skills, Warning};

/// The stems of the keys under which a predicate's name says that it holds. Under another, such as `affordances`, it
/// might not. Those of the second kind have free text, in which it may also be one word of several.
const STATE_KEYS: [&str; 11] = [
    "state",
    "states",
    "status",
    "flags",
    "facts",
    "predicates",
    "properties",
    "attributes",
    "tags",
    "conditions",
    "relations",
];
const LABEL_KEYS: [&str; 6] = ["label", "labels", "name", "class", "classname", "category"];

/// The keys under which a record such as `{"name": "hot", "value": true}` has its predicate.
const NAME_KEYS: [&str; 6] = ["name", "state", "predicate", "relation", "label", "type"];

const NEGATIONS: [&str; 2] = ["negated", "not"];

pub(crate) fn is_label_key(key: &str) -> bool {
    LABEL_KEYS.contains(&&*stem(key))
}

/// The endings of a node's key that may give a confidence.
pub(super) const CONFIDENCE_KEYS: [&str; 10] = [
    "confidence",
    "confidences",
    "conf",
    "probability",
    "probabilities",
    "prob",
    "probs",
    "likelihood",
    "scores",
    "score",
];

fn checked(fact: &Fact, confidence: f64, place: &Place) -> Result<f64, Error> {
    let cause = || format!("{fact} is given {confidence}; expected true, false or a confidence from 0 to 1");
    (0.0..=1.0).contains(&confidence).then_some(confidence).ok_or_else(|| place.error(cause()))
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

/// The probability that an edge or a record gives to `fact`, going by those of its `entries` that say how sure it is.
pub(crate) fn stated_confidence(
    fact: &Fact,
    entries: &Map<String, Value>,
    place: &Place,
    warnings: &mut Vec<Warning>,
) -> Result<f64, Error> {
    let mut given = Vec::new();
    list_confidences(fact, entries, place, warnings, &mut given)?;
    let is_denied = given.iter().any(|it| it.1 == 0.0);
    given.retain(|it| it.1 > 0.0 && it.1 < 1.0);
    if given.iter().any(|it| it.2) {
        given.retain(|it| it.2);
    }
    match given[..] {
        [] => Ok(f64::from(!is_denied)),
        [(one, first, _), .., (other, last, _)] if first != last => {
            Err(place.error(format!("{fact} has two confidences, `{one}` and `{other}`; give one")))
        }
        // It is that sure of the denial.
        [(_, confidence, _), ..] => Ok(if is_denied { 1.0 - confidence } else { confidence }),
    }
}

/// Adds each key that says how likely `fact` is, with that probability, and whether the key can mean nothing else.
fn list_confidences<'a>(
    fact: &Fact,
    entries: &'a Map<String, Value>,
    place: &Place,
    warnings: &mut Vec<Warning>,
    list: &mut Vec<(&'a str, f64, bool)>,
) -> Result<(), Error> {
    for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
        let (name, given) = (stem(key), confidence(value));
        let is_confidence =
            ["confid", "probab", "certain", "likelihood"].iter().any(|part| name.contains(part))
                || ["conf", "prob", "holds", "belief"].contains(&&*name)
                || value.is_boolean() && name == stem(&fact.predicate);
        if let Value::Object(inner) = value {
            list_confidences(fact, inner, place, warnings, list)?;
        } else if is_confidence {
            let cause = || format!("the `{key}` of {fact} is {value}; expected a number from 0 to 1");
            let given = checked(fact, given.ok_or_else(|| place.error(cause()))?, place)?;
            list.push((key, if name.starts_with("uncertain") { 1.0 - given } else { given }, true));
        } else if let Some(given) = given.filter(|given| (0.0..=1.0).contains(given)) {
            match &*name {
                "score" | "value" | "p" => list.push((key, given, false)),
                "active" | "valid" | "present" | "exists" | "enabled" | "state" | "status"
                    if given == 0.0 =>
                {
                    return Err(place.error(unclear(fact, key)));
                }
                name if NEGATIONS.contains(&name) => list.push((key, 1.0 - given, true)),
                "weight" if given < 1.0 && !warnings.iter().rev().take(8).any(|it| it.message == WEIGHT) => {
                    warnings.push(place.warning(WEIGHT));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn unclear(fact: &Fact, key: &str) -> String {
    format!("cannot tell whether {fact} holds where its `{key}` is false; give `holds` in its place")
}

const WEIGHT: &str = "an edge holds whatever its `weight`; if that is a confidence, call it `confidence`";

impl Scene {
    /// The names that its entries would state facts of if they were predicates, each with its number of arguments.
    pub(crate) fn remarked_predicates(&self) -> Vec<(&str, usize)> {
        let is_object = |text: &str| self.objects.iter().any(|it| it.name == folded(text));
        let mut names = Vec::new();
        for remark in self.remarks.iter().filter(|it| it.about.len() < 2 && !is_label_key(&it.key)) {
            let (is_state, arity) = (STATE_KEYS.contains(&&*stem(&remark.key)), remark.about.len());
            for value in remark.value.as_array().map_or(std::slice::from_ref(&remark.value), Vec::as_slice) {
                match value {
                    Value::String(text) if is_state => {
                        let words = text.split([',', ';', '|']).map(str::trim);
                        names.extend(
                            words.filter(|it| !it.is_empty() && !it.starts_with('(')).map(|it| (it, arity)),
                        );
                    }
                    Value::Object(entries) if is_state => {
                        match NAME_KEYS.iter().find_map(|&key| entries.get(key)?.as_str()) {
                            Some(name) => {
                                names.push((name, arity + usize::from(entries.contains_key("target"))))
                            }
                            None => names
                                .extend(entries.iter().filter(|it| *it.1 == true).map(|it| (&**it.0, arity))),
                        }
                    }
                    Value::String(text) if is_object(text) => names.push((&remark.key, arity + 1)),
                    Value::String(_) | Value::Bool(_) if confidence(value) == Some(1.0) => {
                        names.push((&remark.key, arity))
                    }
                    _ => {}
                }
            }
        }
        names
    }

    /// The same for the numbers under `graph` and on edges. Those that may be a confidence are left out.
    pub(crate) fn remarked_functions(&self) -> impl Iterator<Item = (&str, usize)> {
        let is_confidence = |name: &str| {
            CONFIDENCE_KEYS.contains(&name)
                || ["certainty", "holds", "belief", "value", "p", "weight"].contains(&name)
        };
        let numbers = self.remarks.iter().filter(|it| it.about.len() != 1 && it.value.is_number());
        numbers
            .filter(move |it| it.about.is_empty() || !is_confidence(&stem(&it.key)))
            .map(|it| (&*it.key, it.about.len()))
    }
}

pub(super) struct Reader<'a> {
    skills: &'a Skills,
    scene: &'a Scene,
    objects: FxHashSet<&'a str>,
    /// Each of these three has its line. A fact has its probability before that.
    pub facts: Vec<(Fact, f64, u32)>,
    pub denied: Vec<(Fact, u32)>,
    pub numbers: Vec<(Fact, f64, u32)>,
    pub warnings: Vec<Warning>,
}

impl<'a> Reader<'a> {
    pub fn new(skills: &'a Skills, scene: &'a Scene) -> Self {
        Self {
            skills,
            scene,
            objects: scene.objects.iter().filter(|_| !scene.remarks.is_empty()).map(|it| &*it.name).collect(),
            facts: Vec::new(),
            denied: Vec::new(),
            numbers: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Reads one entry of a node, an edge or the graph, and returns whether it bore the name of a predicate or a function.
    pub fn entry(&mut self, about: &[String], key: &str, value: &Value, line: u32) -> Result<bool, Error> {
        let (place, predicate) = (self.scene.place.at(line), self.skills.predicate_spelt(key));
        if let Some((function, _)) = self.skills.function_spelt(key).filter(|it| it.1 == about.len())
            && (value.is_number() || predicate.is_none() && !value.is_null())
        {
            let term = Fact { predicate: function.to_owned(), arguments: about.to_vec() };
            let number = value
                .as_f64()
                .ok_or_else(|| place.error(format!("{term} is given {value}, which is no number")))?;
            self.numbers.push((term, number, line));
            return Ok(true);
        }
        if let Some(predicate) = predicate {
            return self.flag(about, predicate, value, &place).map(|()| true);
        }
        let name = stem(key);
        if name == "always" {
            return Err(place.error("the failure set goes under `graph`"));
        }
        if STATE_KEYS.contains(&&*name) || LABEL_KEYS.contains(&&*name) {
            return self.states(about, value, LABEL_KEYS.contains(&&*name), &place);
        }
        let is_doubtful = |predicate: &&str| {
            let fact = Fact { predicate: (*predicate).to_owned(), arguments: about.to_vec() };
            self.scene.facts().all(|known| *known != fact)
        };
        let is_flag = confidence(value).is_some_and(|it| it > 0.0 && it <= 1.0);
        let names_object = || value.as_str().is_some_and(|it| self.objects.contains(&*folded(it)));
        let fits = |&(_, arity): &(&str, usize)| {
            if is_flag { arity <= about.len() } else { arity == about.len() + 1 && names_object() }
        };
        if let Some((meant, _)) = self.skills.predicates_near(key).find(fits) {
            return Err(place.error(slip("key", key, meant)));
        }
        if let Some(function) = self.function_among(about, value) {
            return Err(
                place.error(format!("`{key}` holds the number `{function}`; give that on the node itself"))
            );
        }
        // It can state only a fact whose further arguments it has.
        let most = about.len() + self.arguments_among(value, about.is_empty());
        let home = if about.is_empty() { "`edges`, `facts` or `always`" } else { "`states` or `edges`" };
        match self.predicate_among(value, &(about.len()..=most.max(1))).filter(is_doubtful) {
            Some(predicate) => Err(place.error(format!(
                "`{key}` names the predicate `{predicate}`; if that counts, give it under {home}, and if not, leave `{key}` out"
            ))),
            None => Ok(false),
        }
    }

    /// A function that is a key of `value`, and that the node it is `about` gives no value for.
    fn function_among(&self, about: &[String], value: &Value) -> Option<&str> {
        let ([name], Value::Object(entries)) = (about, value) else { return None };
        let mut numbers = entries.iter().filter(|it| it.1.is_number());
        let (function, _) = numbers.find_map(|it| self.skills.function_spelt(it.0).filter(|it| it.1 == 1))?;
        let own = &self.scene.objects.iter().find(|it| it.name == *name)?.attributes;
        own.keys().all(|it| stem(it) != stem(function)).then_some(function)
    }

    /// How many parts of `value` are the ids of objects. If that is `loosely` taken, any other name or index may stand for one.
    fn arguments_among(&self, value: &Value, loosely: bool) -> usize {
        let is_object = |name: &str| self.objects.contains(&*folded(name));
        match value {
            Value::String(text) if loosely => usize::from(self.skills.predicate_spelt(text).is_none()),
            Value::String(text) => usize::from(is_object(text)),
            Value::Number(index) => usize::from(index.is_u64() && (loosely || is_object(&index.to_string()))),
            Value::Array(items) => items.iter().map(|item| self.arguments_among(item, loosely)).sum(),
            Value::Object(entries) => entries
                .iter()
                .map(|(key, it)| usize::from(is_object(key)) + self.arguments_among(it, loosely))
                .sum(),
            _ => 0,
        }
    }

    /// A predicate with one of these `arities` that some text or key in `value` names, or any that a formula does.
    fn predicate_among(&self, value: &Value, arities: &RangeInclusive<usize>) -> Option<&str> {
        let named = |name: &str| {
            self.skills.predicate_spelt(name).filter(|it| arities.contains(&it.1)).map(|it| it.0)
        };
        match value {
            Value::String(text) if text.starts_with('(') => self.skills.named_in(text),
            Value::String(text) => named(text),
            Value::Array(items) => items.iter().find_map(|item| self.predicate_among(item, arities)),
            Value::Object(entries) => entries
                .iter()
                .find_map(|(key, value)| named(key).or_else(|| self.predicate_among(value, arities))),
            _ => None,
        }
    }

    /// Reads the `value` that stands under a predicate's name.
    fn flag(
        &mut self,
        about: &[String],
        (predicate, arity): (&str, usize),
        value: &Value,
        place: &Place,
    ) -> Result<(), Error> {
        let mut fact = Fact { predicate: predicate.to_owned(), arguments: about.to_vec() };
        let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if arity == about.len() + 1 && listed.iter().all(|other| other.is_string() || other.is_null()) {
            for other in listed.iter().filter_map(Value::as_str).filter(|other| !other.is_empty()) {
                let arguments = about.iter().cloned().chain([folded(other)]).collect();
                self.facts.push((Fact { arguments, ..fact.clone() }, 1.0, place.line));
            }
            return Ok(());
        }
        if arity == 0 {
            fact.arguments.clear();
        } else if arity != about.len() && *value == false {
            return Ok(());
        } else if arity != about.len() {
            return Err(
                place.error(format!("`{predicate}` takes {arity} arguments, so it cannot be {value} here"))
            );
        }
        let cause = || format!("{fact} is given {value}; expected true, false or a confidence from 0 to 1");
        let confidence = confidence(value).ok_or_else(|| place.error(cause()))?;
        if checked(&fact, confidence, place)? > 0.0 {
            self.facts.push((fact, confidence, place.line));
        } else if arity == about.len() {
            self.denied.push((fact, place.line));
        }
        Ok(())
    }

    /// Reads what stands under a key such as `states`, or under one for a label.
    fn states(
        &mut self,
        about: &[String],
        value: &Value,
        is_label: bool,
        place: &Place,
    ) -> Result<bool, Error> {
        let mut is_read = false;
        match value {
            Value::Array(items) if items.iter().any(|item| item.is_number() || item.is_boolean()) => {
                if let Some(predicate) = self.predicate_among(value, &(about.len()..=about.len())) {
                    return Err(
                        place.error(format!("cannot read {value}; write {{\"{predicate}\": CONFIDENCE}}"))
                    );
                }
            }
            Value::Array(items) => {
                for item in items {
                    is_read |= self.states(about, item, is_label, place)?;
                }
            }
            Value::Object(entries) if self.record(about, entries, place)? => is_read = true,
            Value::Object(entries) => {
                for (key, value) in entries {
                    is_read |= self.entry(about, key, value, place.line)?;
                }
                let most = about.len() + self.arguments_among(value, false);
                if let Some(predicate) = self.predicate_among(value, &(2..=most)).filter(|_| !is_read) {
                    return Err(place.error(format!("cannot read {value}; give `{predicate}` under `edges`")));
                }
            }
            Value::String(text) => {
                for word in text.split([',', ';', '|']).map(str::trim) {
                    is_read |= self.word(about, word, is_label, place)?;
                }
            }
            _ => {}
        }
        Ok(is_read)
    }

    /// Reads `entries` if they are a record of one fact, and returns whether they are.
    fn record(
        &mut self,
        about: &[String],
        entries: &Map<String, Value>,
        place: &Place,
    ) -> Result<bool, Error> {
        let skills = self.skills;
        let named = NAME_KEYS.iter().find_map(|&key| skills.predicate_spelt(entries.get(key)?.as_str()?));
        let Some((predicate, arity)) =
            named.filter(|_| entries.keys().all(|key| skills.predicate_spelt(key).is_none()))
        else {
            return Ok(false);
        };
        let target = entries.get("target").and_then(Value::as_str).map(folded);
        let fact = Fact {
            predicate: predicate.to_owned(),
            arguments: about.iter().cloned().chain(target).take(arity).collect(),
        };
        let is_polarity = |key: &str| NEGATIONS.contains(&key) || ["holds", "value"].contains(&key);
        let confidence = stated_confidence(&fact, entries, place, &mut self.warnings)?;
        if confidence > 0.0 {
            if let Some((key, _)) = entries.iter().find(|it| *it.1 == false && !is_polarity(&stem(it.0))) {
                return Err(place.error(unclear(&fact, key)));
            }
            self.facts.push((fact, confidence, place.line));
        }
        Ok(true)
    }

    fn word(&mut self, about: &[String], word: &str, is_label: bool, place: &Place) -> Result<bool, Error> {
        let fits = |&(_, arity): &(&str, usize)| arity == about.len() || arity == 0 && !is_label;
        let fact = if let Some((predicate, arity)) = self.skills.predicate_spelt(word).filter(fits) {
            Fact { predicate: predicate.to_owned(), arguments: about[..arity].to_vec() }
        } else if is_label {
            return Ok(false);
        } else if word.starts_with('(') {
            Fact::parse(word, place.clone())?
        } else if let Some((meant, _)) = self.skills.predicates_near(word).find(fits) {
            return Err(place.error(slip("state", word, meant)));
        } else {
            let parts: Vec<_> = word.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it)).collect();
            let mut named = parts.iter().filter_map(|part| self.skills.predicate_spelt(part));
            let named = named.find(|it| it.1 < about.len() + parts.len());
            return match named.or_else(|| self.skills.predicates_within(word).into_iter().find(fits)) {
                Some((predicate, _)) => {
                    Err(place.error(format!("cannot tell from {word:?} whether `{predicate}` holds")))
                }
                None => Ok(false),
            };
        };
        self.facts.push((fact, 1.0, place.line));
        Ok(true)
    }
}
