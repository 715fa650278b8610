//! Writes a scene.

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::is_word;
use crate::Scene;
use crate::scene::{Doubt, Remark};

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
                        .chain([
                            ("id".into(), json!(self.id(&object.name))),
                            ("type".into(), json!(object.kind)),
                        ])
                        .collect(),
                );
                nodes.len() - 1
            });
        }
        let (mut edges, mut edge_places, mut facts) = (Vec::new(), FxHashMap::default(), Vec::new());
        for fact in self.facts() {
            let ends: Option<Vec<usize>> =
                fact.arguments.iter().map(|name| places.get(name).copied()).collect();
            match ends.as_deref() {
                Some(&[node]) if !nodes[node].contains_key(&fact.predicate) => {
                    nodes[node].insert(fact.predicate.clone(), json!(true));
                }
                Some([_, _]) => {
                    edge_places.insert([&fact.arguments[0], &fact.arguments[1]], edges.len());
                    edges.push(json!({"source": self.id(&fact.arguments[0]), "target": self.id(&fact.arguments[1]), "relation": fact.predicate}));
                }
                _ if is_word(&fact.predicate) => facts.push(self.spelt(fact)),
                // As text, `(left of a b)` would be read as another fact. No skill can know such a relation.
                _ => {}
            }
        }
        let formulas = [("goal", self.goal()), ("always", self.always()), ("metric", self.metric())];
        let mut graph: Map<_, _> =
            formulas.into_iter().filter_map(|(key, text)| Some((key.into(), json!(text?)))).collect();
        for Remark { about, key, value, .. } in &self.remarks {
            let owner = match &about[..] {
                [node] => places.get(node).map(|&place| &mut nodes[place]),
                [source, target] => {
                    edge_places.get(&[source, target]).and_then(|&it: &usize| edges[it].as_object_mut())
                }
                _ => Some(&mut graph),
            };
            if let Some(owner) = owner {
                owner.entry(key).or_insert_with(|| value.clone());
            }
        }
        graph.insert("facts".into(), json!(facts));
        if !self.doubts.is_empty() {
            graph.insert("one_of".into(), self.doubts.iter().map(|doubt| self.worlds(doubt)).collect());
        }
        if self.has_own_numbers() {
            let numbers =
                self.numbers.iter().map(|(term, (number, _))| (self.spelt(term).to_string(), json!(number)));
            graph.insert("numbers".into(), numbers.collect());
        }
        json!({"directed": true, "multigraph": true, "graph": graph, "nodes": nodes, "edges": edges})
            .serialize(serializer)
    }
}

impl Scene {
    /// The worlds of `doubt`, as an entry of `one_of`. A fact that holds in none is listed too, as it is hidden.
    fn worlds(&self, doubt: &Doubt) -> Value {
        let text = |place: &u32| self.spelt(&doubt.facts[*place as usize]).to_string();
        let rows = doubt.worlds.rows.iter().filter_map(|row| match &row.holding[..] {
            [] => None,
            [only] => Some((text(only), json!(row.weight))),
            all => Some((
                format!("(and {})", all.iter().map(text).collect::<Vec<_>>().join(" ")),
                json!(row.weight),
            )),
        });
        let never = doubt.confidences().filter(|(_, chance)| *chance == 0.0);
        rows.chain(never.map(|(fact, _)| (self.spelt(fact).to_string(), json!(0.0)))).collect()
    }
}
