//! Scenes as node-link JSON, the form that networkx writes.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::pddl::{Located, folded, is_separator};
use crate::{Error, Fact, Object, Place, Scene};

/// Each part stays raw text until it is read, so that an error can name its line.
#[derive(Deserialize)]
#[serde(expecting = "a scene: an object with `nodes`")]
struct Document<'a> {
    directed: Option<bool>,
    #[serde(borrow, default)]
    graph: Header<'a>,
    #[serde(borrow)]
    nodes: Vec<&'a RawValue>,
    #[serde(borrow, default, alias = "links")]
    edges: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with `goal`")]
struct Header<'a> {
    #[serde(borrow)]
    goal: Option<&'a RawValue>,
    #[serde(borrow)]
    always: Option<&'a RawValue>,
    #[serde(borrow, default)]
    facts: Vec<&'a RawValue>,
    #[serde(borrow)]
    constraints: Option<&'a RawValue>,
    #[serde(borrow)]
    numbers: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an edge: an object with `source`, `target` and `relation`")]
struct Edge {
    source: Value,
    target: Value,
    relation: String,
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
    !name.is_empty() && !name.starts_with('?') && !name.contains(is_separator)
}

fn checked(name: &str, place: &Place) -> Result<String, Error> {
    if !is_word(name) {
        let rule = "a name is not empty, does not start with `?`, and has no space, bracket or semicolon";
        return Err(place.error(format!("{name:?} cannot be a name: {rule}")));
    }
    Ok(folded(name))
}

fn name(value: &Value, place: &Place) -> Result<String, Error> {
    match value {
        Value::String(name) => checked(name, place),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(place.error(format!("expected a name, found `{other}`"))),
    }
}

pub(crate) fn read(text: &str, start: &Place) -> Result<Scene, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let source = Source { text, start, breaks: text.match_indices('\n').map(|(at, _)| at).collect() };
    let (document, _) = source.decode::<Document>(text)?;
    let mut scene = Scene::at(start.clone());
    if document.directed == Some(false) && !document.edges.is_empty() {
        return Err(start
            .error("the graph is undirected, but a relation such as `on` has a direction; use a DiGraph"));
    }
    if let Some(constraints) = document.graph.constraints {
        return Err(source
            .place_of(constraints.get())
            .error("the failure set goes under `always`, not `constraints`"));
    }
    if let Some(goal) = document.graph.goal {
        let (goal, place) = source.decode::<String>(goal.get())?;
        scene.goal = Some(Located::parse(&goal, &place)?);
    }
    if let Some(always) = document.graph.always {
        let (always, place) = source.decode::<String>(always.get())?;
        scene.add_always_at(&always, &place)?;
    }
    for fact in document.graph.facts {
        let (fact, place) = source.decode::<Fact>(fact.get())?;
        scene.facts.push((fact, place.line));
    }
    let mut names = FxHashSet::default();
    for node in document.nodes {
        let (fields, place) = source.decode(node.get())?;
        let object = read_node(fields, &place, &mut scene)?;
        if !names.insert(object.name.clone()) {
            return Err(place.error(format!("a second node is named `{}` (names ignore case)", object.name)));
        }
        scene.objects.push(object);
    }
    if let Some(numbers) = document.graph.numbers {
        add_numbers(&source, numbers, &mut scene)?;
    }
    for edge in document.edges {
        let (edge, place) = source.decode::<Edge>(edge.get())?;
        let arguments = vec![name(&edge.source, &place)?, name(&edge.target, &place)?];
        scene.facts.push((Fact { predicate: folded(&edge.relation), arguments }, place.line));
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

/// A true flag is a fact and numbers are attributes. Text and the like mean nothing to a planner.
fn read_node(mut fields: BTreeMap<String, Value>, place: &Place, scene: &mut Scene) -> Result<Object, Error> {
    let id = name(&fields.remove("id").ok_or_else(|| place.error("this node has no `id`"))?, place)?;
    let kind = match fields.remove("type") {
        None | Some(Value::Null) => "object".to_owned(),
        Some(Value::String(kind)) => kind,
        Some(other) => return Err(place.error(format!("expected a type's name, found `{other}`"))),
    };
    let mut object = Object::new(&id, &kind).at(place.line);
    for (key, value) in fields {
        let numbers: Option<Vec<f64>> = match value {
            Value::Bool(true) => {
                scene.facts.push((Fact::new(&key, [&*id]), place.line));
                None
            }
            Value::String(text) if text.eq_ignore_ascii_case("true") => {
                return Err(place.error(format!("`{key}` is the text {text:?}; write true without quotes")));
            }
            Value::Array(items)
                if items.iter().any(Value::is_number) && !items.iter().all(Value::is_number) =>
            {
                let message = format!(
                    "the `{key}` of `{id}` has an item that is no number, so the whole list is ignored"
                );
                scene.warnings.push(place.warning(message));
                None
            }
            Value::Array(items) if !items.is_empty() => items.iter().map(Value::as_f64).collect(),
            other => other.as_f64().map(|number| vec![number]),
        };
        if let Some(numbers) = numbers {
            object = object.with(&key, numbers);
        }
    }
    Ok(object)
}

impl Serialize for Scene {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut nodes: Vec<Map<String, Value>> = Vec::new();
        let mut places = FxHashMap::default();
        for object in &self.objects {
            places.entry(&object.name).or_insert_with(|| {
                let attributes = object.attributes.iter().map(|(key, numbers)| match numbers[..] {
                    [number] => (key.clone(), json!(number)),
                    _ => (key.clone(), json!(numbers)),
                });
                nodes.push(
                    attributes
                        .chain([("id".into(), json!(object.name)), ("type".into(), json!(object.kind))])
                        .collect(),
                );
                nodes.len() - 1
            });
        }
        let (mut edges, mut facts) = (Vec::new(), Vec::new());
        for fact in self.facts() {
            let ends: Option<Vec<usize>> =
                fact.arguments.iter().map(|name| places.get(name).copied()).collect();
            match ends.as_deref() {
                Some(&[node]) if !nodes[node].contains_key(&fact.predicate) => {
                    nodes[node].insert(fact.predicate.clone(), json!(true));
                }
                Some([_, _]) => {
                    edges.push(json!({"source": fact.arguments[0], "target": fact.arguments[1], "relation": fact.predicate}));
                }
                _ if is_word(&fact.predicate) => facts.push(fact),
                // As text, `(left of a b)` would be read as another fact. No skill can know such a relation.
                _ => {}
            }
        }
        let formulas = [("goal", self.goal()), ("always", self.always())];
        let mut graph: Map<_, _> =
            formulas.into_iter().filter_map(|(key, text)| Some((key.into(), json!(text?)))).collect();
        graph.insert("facts".into(), json!(facts));
        if self.has_own_numbers() {
            let numbers = self.numbers.iter().map(|(term, (number, _))| (term.to_string(), json!(number)));
            graph.insert("numbers".into(), numbers.collect());
        }
        json!({"directed": true, "multigraph": true, "graph": graph, "nodes": nodes, "edges": edges})
            .serialize(serializer)
    }
}
