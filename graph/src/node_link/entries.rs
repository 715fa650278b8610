//! Reads nodes and edges.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::name;
use crate::pddl::folded;
use crate::scene::{Remark, stated_confidence};
use crate::{Error, Fact, Object, Place, Scene};

/// A nested list with more numbers is an image or a point cloud, and no attribute.
const MOST_NESTED: usize = 64;

#[derive(Deserialize)]
#[serde(expecting = "an edge: an object with `source`, `target` and `relation`")]
pub(super) struct Edge {
    source: Value,
    target: Value,
    relation: String,
    #[serde(flatten)]
    others: Map<String, Value>,
}

pub(super) fn read_edge(edge: Edge, place: &Place, scene: &mut Scene) -> Result<(), Error> {
    let arguments = vec![folded(&name(&edge.source, place)?), folded(&name(&edge.target, place)?)];
    let fact = Fact { predicate: folded(&edge.relation), arguments };
    let confidence = stated_confidence(&fact, &edge.others, place, &mut scene.warnings)?;
    if confidence == 0.0 {
        return Ok(());
    }
    // networkx numbers the edges between two nodes.
    let others = edge.others.into_iter().filter(|(key, _)| key != "key");
    scene.remarks.extend(others.map(|(key, value)| Remark {
        about: fact.arguments.clone(),
        key,
        value,
        line: place.line,
    }));
    scene.add_with_confidence(fact, confidence, place.line);
    Ok(())
}

/// A true flag is a fact and numbers are attributes. The rest means something only if it names a part of the domain.
pub(super) fn read_node(
    fields: BTreeMap<String, Value>,
    place: &Place,
    scene: &mut Scene,
) -> Result<Object, Error> {
    // No attribute can have either name, however it is spelt.
    let is_respelt = |key: &String| *key != folded(key) && ["id", "type"].contains(&&*folded(key));
    let (respelt, mut fields): (BTreeMap<_, _>, BTreeMap<_, _>) =
        fields.into_iter().partition(|(key, _)| is_respelt(key));
    for (key, value) in respelt {
        match fields.entry(folded(&key)) {
            Entry::Vacant(entry) => {
                entry.insert(value);
            }
            Entry::Occupied(entry) if value.is_string() && value != *entry.get() => {
                return Err(place.error(format!("`{}` is given twice, once as `{key}`", entry.key())));
            }
            Entry::Occupied(entry) => {
                scene.warnings.push(place.warning(format!("`{key}` is ignored beside `{}`", entry.key())));
            }
        }
    }
    let id = name(&fields.remove("id").ok_or_else(|| place.error("this node has no `id`"))?, place)?;
    let kind = match fields.remove("type") {
        None => "object".to_owned(),
        Some(Value::Null) => String::new(),
        Some(Value::String(kind)) => kind,
        Some(other) => return Err(place.error(format!("expected a type's name, found `{other}`"))),
    };
    let mut object = Object::new(&id, &kind).at(place.line);
    let id = object.name.clone();
    for (key, mut value) in fields {
        let mut ignore =
            |why: &str| scene.warnings.push(place.warning(format!("the `{key}` of `{id}` {why}")));
        let (mut leaves, is_nested) =
            (Vec::new(), value.as_array().is_some_and(|it| it.iter().any(Value::is_array)));
        flatten(&value, &mut leaves);
        let number = |leaf: &&Value| leaf.as_f64().or(leaf.as_bool().map(f64::from));
        match (&value, leaves.iter().map(number).collect::<Option<Vec<f64>>>()) {
            (Value::Bool(true), _) => {
                scene.facts.push((Fact::new(&key, [&*id]), place.line));
                continue;
            }
            (Value::Bool(false), _) => {}
            (Value::String(text), _) if text.eq_ignore_ascii_case("true") => {
                return Err(place.error(format!("`{key}` is the text {text:?}; write true without quotes")));
            }
            (_, Some(numbers)) if is_nested && numbers.len() > MOST_NESTED => {
                ignore(&format!("is a nested list of more than {MOST_NESTED} numbers, so it is ignored"));
                value = format!("more than {MOST_NESTED} numbers").into();
            }
            (_, Some(numbers)) if object.attributes.get(&folded(&key)).is_some_and(|own| *own != numbers) => {
                return Err(place.error(format!("the `{key}` of `{id}` is given twice (names ignore case)")));
            }
            (_, Some(numbers)) if !numbers.is_empty() => {
                object = object.with(&key, numbers);
                continue;
            }
            (Value::Object(entries), _) if entries.values().any(Value::is_number) => {
                ignore("is an object, so its numbers are no attributes; give them as a list");
            }
            _ if leaves.iter().any(|leaf| leaf.is_number()) => {
                ignore("has an item that is no number, so the whole list is ignored");
            }
            _ => {}
        }
        scene.remarks.push(Remark { about: vec![id.clone()], key, value, line: place.line });
    }
    Ok(object)
}

/// Lists what `value` holds, however its lists are nested, row by row.
fn flatten<'a>(value: &'a Value, leaves: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| flatten(item, leaves)),
        leaf => leaves.push(leaf),
    }
}
