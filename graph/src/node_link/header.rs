//! The entries of a scene that are about all of it, such as its goal.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Source;
use crate::error::nearest;
use crate::pddl::folded;
use crate::scene::Remark;
use crate::{Error, Scene};

/// They belong under `graph`, and are read beside it too.
const KEYS: [&str; 6] = ["goal", "always", "facts", "numbers", "metric", "one_of"];

/// The other keys of node-link JSON, beside `graph`.
const OUTER_KEYS: [&str; 5] = ["directed", "multigraph", "nodes", "edges", "links"];

/// The keys that must not be lost to a slip, each with something that its value has.
const MARKS: [(&str, &str); 9] = [
    ("one_of", "("),
    ("goal", "("),
    ("always", "("),
    ("constraints", "("),
    ("facts", "("),
    ("numbers", "("),
    ("graph", "goal"),
    ("edges", "source"),
    ("links", "source"),
];

/// An object's entries in their order, with any that are repeated.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object with `goal`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub(super) struct Header<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Header<'a> {
    /// Keys ignore case. One that is unknown gets a warning, or is refused if its name and its value are like a known one's.
    pub fn read(source: &Source<'a>, scene: &mut Scene) -> Result<Self, Error> {
        let (mut entries, mut header, mut others) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (key, value) in source.decode::<Entries>(source.text)?.0.0 {
            if key == "graph" {
                entries.extend(source.decode::<Entries>(value.get())?.0.0);
            } else if !OUTER_KEYS.contains(&&*key) {
                entries.push((key, value));
            }
        }
        for (written, value) in entries {
            let (key, place) = (folded(written.trim()), source.place_of(value.get()));
            if key == "constraints" && value.get() != "null" {
                return Err(place.error("the failure set goes under `always`, not `constraints`"));
            } else if !KEYS.contains(&&*key) {
                others.push((written, value, place));
            } else if value.get() == "null" && ["always", "facts"].contains(&&*key) {
                let none = if key == "always" { "\"(and)\"" } else { "[]" };
                return Err(place.error(format!("`{key}` is null; if there is none, write {none}")));
            } else if value.get() != "null" && header.insert(key.clone(), value).is_some() {
                return Err(place.error(format!("`{key}` is given twice")));
            }
        }
        for (key, value, place) in others {
            let suited = MARKS.iter().filter(|(_, mark)| value.get().contains(mark)).map(|(name, _)| *name);
            if let Some(meant) = nearest(&folded(&key), suited) {
                let meant = if meant == "constraints" { "always" } else { meant };
                return Err(place.error(format!("unknown key `{key}` (did you mean `{meant}`?)")));
            }
            // networkx gives a graph its `name`.
            if key != "name" {
                let (value, _) = source.decode::<Value>(value.get())?;
                scene.remarks.push(Remark { about: Vec::new(), key, value, line: place.line });
            }
        }
        Ok(Self(header))
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.get(key).copied()
    }
}
