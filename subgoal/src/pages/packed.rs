//! A search as a page holds it. Written out whole, a long plan among many objects grows with the product of the two.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Fact, Scene, SearchView};

/// Below the root, a state shows this many subgoals, or as many as have been opened.
const SUBGOALS: usize = 12;

/// Each node has the facts that it `gains` and `loses` against the one before, in place of its `state`. It may have a count of
/// `unshown` subgoals. `scripts/packed.js` undoes the first.
pub(super) fn packed(search: &SearchView) -> Value {
    let (mut slim, mut notes, mut before) = (search.clone(), Vec::new(), BTreeSet::<&Fact>::new());
    for (place, (node, whole)) in slim.graph.nodes.iter_mut().zip(&search.graph.nodes).enumerate() {
        let mut note = json!({});
        if let Some(facts) = &whole.state {
            let now = BTreeSet::from_iter(facts);
            note = json!({"gains": &now - &before, "loses": &before - &now});
            (before, node.state) = (now, None);
        }
        let last_opened = node.subgoals.iter().rposition(|it| it.chosen || !it.outcomes.is_empty());
        let last_described = search.changes.get(place).and_then(|it| it.keys().copied().max());
        let last = last_opened.max(last_described).max(node.reason.and_then(|it| it.rival));
        let shown = SUBGOALS.max(last.map_or(0, |last| last + 1));
        if place > 0 && node.subgoals.len() > shown {
            note["unshown"] = node.subgoals.split_off(shown).len().into();
        }
        notes.push(note);
    }
    let mut packed = json!(slim);
    packed["notes"] = notes.into();
    packed
}

/// For each of `scenes`, its control step and the objects that are not as in the one before.
pub(super) fn sightings(scenes: &[(usize, Scene)]) -> Vec<Value> {
    let mut before = BTreeSet::new();
    let sighting = |(step, scene): &(usize, Scene)| {
        let mut nodes: Vec<Value> = serde_json::from_value(json!(scene)["nodes"].take()).unwrap_or_default();
        let known = std::mem::replace(&mut before, nodes.iter().map(Value::to_string).collect());
        nodes.retain(|node| !known.contains(&node.to_string()));
        json!({"step": step, "nodes": nodes})
    };
    scenes.iter().map(sighting).collect()
}
