//! Scenes as node-link JSON, the form that networkx writes.

mod entries;
mod header;
mod write;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::pddl::{Located, folded, is_separator};
use crate::scene::Doubt;
use crate::{Error, Fact, MOST_JSON_VALUES, Place, Scene, check_json};
use entries::{read_edge, read_node};
use header::Header;

/// Each part stays raw text until it is read, so that an error can name its line.
#[derive(Deserialize)]
#[serde(expecting = "a scene: an object with `nodes`")]
struct Document<'a> {
    directed: Option<bool>,
    #[serde(borrow)]
    nodes: Vec<&'a RawValue>,
    #[serde(borrow, default, alias = "links")]
    edges: Vec<&'a RawValue>,
}

struct Source<'a> {
    text: &'a str,
    start: &'a Place,
    /// The offset of each line break.
    breaks: Vec<usize>,
}

impl<'a> Source<'a> {
    fn place_of(&self, part: &str) -> Place {
        let offset = part.as_ptr() as usize - self.text.as_ptr() as usize;
        self.start.at(self.start.line + self.breaks.partition_point(|&at| at < offset) as u32)
    }

    fn decode<T: Deserialize<'a>>(&self, part: &'a str) -> Result<(T, Place), Error> {
        let place = self.place_of(part);
        match serde_json::from_str(part) {
            Ok(value) => Ok((value, place)),
            Err(error) => Err(Error::from_json(&error, &place)),
        }
    }
}

impl Error {
    /// The error for JSON text that starts at `start` and does not decode.
    pub fn from_json(error: &serde_json::Error, start: &Place) -> Self {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        start.at(start.line + error.line().saturating_sub(1) as u32).error(cause)
    }
}

/// Whether formulas can mention `name`.
fn is_word(name: &str) -> bool {
    !name.is_empty() && !name.starts_with(['?', ',']) && !name.ends_with(',') && !name.contains(is_separator)
}

pub(crate) fn checked(name: &str, place: &Place) -> Result<String, Error> {
    if !is_word(name) {
        let rule = "a name is not empty, does not start with `?`, and has no space, bracket or semicolon, and no comma at an end";
        return Err(place.error(format!("{name:?} cannot be a name: {rule}")));
    }
    Ok(folded(name))
}

/// A name as it is spelt.
fn name(value: &Value, place: &Place) -> Result<String, Error> {
    match value {
        Value::String(name) => checked(name, place).map(|_| name.clone()),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(place.error(format!("expected a name, found `{other}`"))),
    }
}

pub(crate) fn read(text: &str, start: &Place) -> Result<Scene, Error> {
    let text = text.trim_start_matches('\u{feff}');
    check_json(text.as_bytes(), start, MOST_JSON_VALUES)?;
    let source = Source { text, start, breaks: text.match_indices('\n').map(|(at, _)| at).collect() };
    let (document, _) = source.decode::<Document>(text)?;
    let mut scene = Scene::at(start.clone());
    if document.directed == Some(false) && !document.edges.is_empty() {
        return Err(start
            .error("the graph is undirected, but a relation such as `on` has a direction; use a DiGraph"));
    }
    let header = Header::read(&source, &mut scene)?;
    if let Some(metric) = header.get("metric") {
        let (metric, place) = source.decode::<String>(metric.get())?;
        scene.metric = Some(Located::parse(&format!("({metric})"), &place)?);
    }
    if let Some(goal) = header.get("goal") {
        let (goal, place) = source.decode::<String>(goal.get())?;
        scene.goal = Some(Located::parse(&goal, &place)?);
    }
    if let Some(always) = header.get("always") {
        let (always, place) = source.decode::<String>(always.get())?;
        scene.add_always_at(&always, &place)?;
    }
    let facts = header.get("facts").map(|facts| source.decode::<Vec<&RawValue>>(facts.get())).transpose()?;
    for fact in facts.map_or(Vec::new(), |(facts, _)| facts) {
        let (fact, place) = source.decode::<Fact>(fact.get())?;
        scene.facts.push((fact, place.line));
    }
    let groups =
        header.get("one_of").map(|groups| source.decode::<Vec<&RawValue>>(groups.get())).transpose()?;
    for group in groups.map_or(Vec::new(), |(groups, _)| groups) {
        let (group, place) = source.decode::<BTreeMap<String, f64>>(group.get())?;
        let world = |(text, chance): (String, f64)| {
            let Located { expr, .. } = Located::parse(&text, &place)?;
            let facts =
                expr.split().filter(|it| it.0 == "and").map_or(std::slice::from_ref(&expr), |it| it.1);
            Ok((facts.iter().map(|fact| Fact::from_expr(fact, &place)).collect::<Result<_, _>>()?, chance))
        };
        scene
            .doubts
            .push(Doubt::one_of(group.into_iter().map(world).collect::<Result<_, Error>>()?, &place)?);
    }
    let mut names = FxHashSet::default();
    for node in document.nodes {
        let (fields, place) = source.decode(node.get())?;
        let object = read_node(fields, &place, &mut scene)?;
        if !names.insert(object.name.clone()) {
            return Err(place.error(format!("a second node is named `{}` (names ignore case)", object.name)));
        }
        scene.add_object(object);
    }
    if let Some(numbers) = header.get("numbers") {
        add_numbers(&source, numbers, &mut scene)?;
    }
    for edge in document.edges {
        let (edge, place) = source.decode(edge.get())?;
        read_edge(edge, &place, &mut scene)?;
    }
    Ok(scene)
}

/// Adds the graph's `numbers` to a scene that has its objects.
fn add_numbers<'a>(source: &Source<'a>, given: &'a RawValue, scene: &mut Scene) -> Result<(), Error> {
    let (given, _) = source.decode::<BTreeMap<Fact, &RawValue>>(given.get())?;
    let (on_nodes, mut numbers) = (scene.numbers(), Vec::new());
    for (term, number) in given {
        let (number, place) = source.decode::<f64>(number.get())?;
        if let Some(other) = on_nodes.get(&term).filter(|&&other| other != number) {
            return Err(place.error(format!("{term} is {number} here, but {other} on its node")));
        }
        numbers.push((term, number, place.line));
    }
    scene.set_numbers_at(numbers);
    Ok(())
}
