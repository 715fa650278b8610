//! One slip in a valid scene never makes an unsafe step look safer, and what cannot matter changes nothing.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};
use subgoal_engine::{Limits, Options};
use subgoal_graph::*;

/// Each thing that the scene says of the kiln or a pot adds a risk of its own, so to lose any would raise the value.
const SKILLS: &str = "(define (domain pottery) (:types clay-pot shelf)
  (:predicates (damp ?p) (glazed ?p) (top-heavy ?p) (leans-on ?a ?b) (draught) (fired ?p) (cracked) (propped ?p))
  (:functions (wall-size ?p) (gap ?a ?b) (mass ?p))
  (:derived (massive ?p - clay-pot) (> (mass ?p) 4))
  (:action prop :parameters (?p - clay-pot) :effect (probabilistic 0.9 (propped ?p) 0.1 (cracked)))
  (:action fire :parameters (?p - clay-pot)
    :effect (and (fired ?p)
      (when (or (damp ?p) (glazed ?p) (top-heavy ?p)) (probabilistic 0.1 (cracked)))
      (when (draught) (probabilistic 0.1 (cracked)))
      (when (massive ?p) (probabilistic 0.1 (cracked)))
      (forall (?s - shelf) (when (and (leans-on ?p ?s) (< (gap ?p ?s) 2)) (probabilistic 0.1 (cracked)))))))";

fn valid() -> Value {
    json!({
        "graph": {
            "goal": "(forall (?p - clay-pot) (fired ?p))",
            "always": "(and (not (cracked)) (forall (?p - clay-pot) (not (and (fired ?p) (> (wall-size ?p) 3) (not (propped ?p))))))",
            "facts": ["(draught)"]
        },
        "nodes": [
            {"id": "jug", "type": "clay-pot", "damp": true, "wall-size": 5, "mass": 1},
            {"id": "urn", "type": "ClayPot", "states": ["GLAZED"], "wall_size": 1, "mass": 7},
            {"id": "cup", "type": "clay-pot", "isTopHeavy": 1, "wall-size": 1, "mass": 1},
            {"id": "rack", "type": "shelf"}
        ],
        "edges": [{"source": "jug", "target": "rack", "relation": "leans-on", "gap": 1}]
    })
}

fn value_of(text: &str) -> Result<f64, SearchError> {
    let (skills, scene) = (Skills::from_pddl(SKILLS, "skills")?, Scene::from_json(text, "scene")?);
    let mut search =
        SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())?;
    Ok(search.plan(&Limits::unlimited().budget(500).economise(false))?.value)
}

/// `text` with a letter dropped, doubled, changed or swapped with the next, or with a mark after it.
fn misspelt(text: &str, rng: &mut impl Rng) -> String {
    let mut letters: Vec<char> = text.chars().collect();
    let at =
        *Vec::from_iter((0..letters.len()).filter(|&at| letters[at].is_alphabetic())).choose(rng).unwrap();
    match rng.random_range(0..5) {
        0 => drop(letters.remove(at)),
        1 => letters.insert(at, letters[at]),
        2 => letters[at] = rng.random_range('a'..='z'),
        3 => letters.swap(at, (at + 1).min(text.len() - 1)),
        _ => letters.push(*[' ', '.', 's'].choose(rng).unwrap()),
    }
    letters.into_iter().collect()
}

/// The pointer of each value within `value`.
fn pointers(value: &Value, own: &str) -> Vec<String> {
    let parts: Vec<(String, &Value)> = match value {
        Value::Object(entries) => entries.iter().map(|(key, part)| (format!("{own}/{key}"), part)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, part)| (format!("{own}/{at}"), part)).collect()
        }
        _ => Vec::new(),
    };
    parts
        .into_iter()
        .flat_map(|(pointer, part)| pointers(part, &pointer).into_iter().chain([pointer]))
        .collect()
}

fn with_a_slip(rng: &mut impl Rng) -> String {
    let mut scene = valid();
    let pointer = pointers(&scene, "").choose(rng).unwrap().clone();
    let (owner, key) = pointer.rsplit_once('/').unwrap();
    let old = scene.pointer(&pointer).unwrap().clone();
    let new = match (rng.random_range(0..4), &old, scene.pointer_mut(owner).unwrap()) {
        (0, Value::String(text), _) => misspelt(text, rng).into(),
        (1, _, Value::Object(entries)) => {
            entries.remove(key);
            entries.insert(misspelt(key, rng), old);
            return scene.to_string();
        }
        (2, _, Value::Object(_)) => {
            return scene.to_string().replacen(
                &format!("\"{key}\":{old}"),
                &format!("\"{key}\":{old},\"{key}\":0"),
                1,
            );
        }
        // An empty list of states is no slip.
        _ if pointer.contains("states") => {
            [json!([old]), json!(old.to_string())].choose(rng).unwrap().clone()
        }
        _ => [json!([old]), json!(old.to_string()), json!({"value": old}), Value::Null]
            .choose(rng)
            .unwrap()
            .clone(),
    };
    *scene.pointer_mut(&pointer).unwrap() = new;
    scene.to_string()
}

#[test]
fn no_slip_raises_the_value() {
    let right = value_of(&valid().to_string()).unwrap();
    assert!((right - 0.9_f64.powi(9)).abs() < 1e-9, "{right}");
    let (rng, mut read) = (&mut Pcg64Mcg::seed_from_u64(0), 0);
    for _ in 0..4000 {
        let text = with_a_slip(rng);
        match value_of(&text) {
            Ok(value) => {
                assert!(value <= right + 1e-9, "{value} for {text}");
                read += 1;
            }
            Err(error) => assert!(matches!(error, SearchError::Input(_)), "{error}"),
        }
    }
    assert!(read > 100, "{read}");
}

#[test]
fn what_cannot_matter_is_ignored() {
    let mut scene = valid();
    scene["graph"]["camera"] = json!({"name": "left", "exposure": 0.5});
    scene["graph"]["relation_types"] = json!(["leans-on"]);
    scene["nodes"][3]["state"] = json!("leans-on");
    for (key, value) in
        [("colour", json!("red")), ("shiny", json!(true)), ("score", json!(0.9)), ("pose", json!([1, 2]))]
    {
        scene["nodes"][0][key] = value;
    }
    scene["nodes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": "lamp", "type": "lamp", "lit": true, "height": 2}));
    scene["edges"]
        .as_array_mut()
        .unwrap()
        .push(json!({"source": "lamp", "target": "jug", "relation": "near"}));
    assert_eq!(value_of(&scene.to_string()).unwrap(), value_of(&valid().to_string()).unwrap());
}

#[test]
fn a_refusal_names_its_cause() {
    for (right, wrong, cause) in [
        (r#""damp":true"#, r#""dammp":true"#, "`dammp` (did you mean `damp`?)"),
        (r#""damp":true"#, r#""damp":true,"is_damp":false"#, "(damp jug) is given as both true and false"),
        (r#""wall-size":5"#, r#""wall-size":"5""#, "(wall-size jug) is given \"5\", which is no number"),
        (r#""wall-size":5"#, r#""wall-size":5,"wall_size":1"#, "(wall-size jug) is given two values"),
        (r#""mass":7,"#, "", "(mass urn) has no value, and `massive` depends on it"),
        (r#""type":"ClayPot""#, r#""kind":"ClayPot""#, "`kind` names the type `clay-pot`"),
        (r#""damp":true"#, r#""state.damp":true"#, "`state.damp` (did you mean `damp`?)"),
        (r#""damp":true"#, r#""states":["VERY_DAMP"]"#, "whether `damp` holds"),
        (r#""damp":true"#, r#""states":["-damp"]"#, "`-damp` (did you mean `damp`?)"),
        (r#""damp":true"#, r#""states":[{"name":"damp","seen":false}]"#, "whether (damp jug) holds"),
        (r#""damp":true"#, r#""spatial":{"leans-on":"urn"}"#, "`spatial` names the predicate `leans-on`"),
        (r#""damp":true"#, r#""relations":[{"kind":"leans-on","to":"urn"}]"#, "`leans-on`"),
        (r#""mass":7"#, r#""physics":{"mass":7}"#, "`physics` holds the number `mass`"),
        (r#""gap":1"#, r#""gap":1,"active":false"#, "whether (leans-on jug rack) holds"),
        (r#""leans-on""#, r#""Relation.LEANS_ON""#, "(did you mean `leans-on`?)"),
        (r#""edges":"#, r#""ties":"#, "`ties` names the predicate `leans-on`"),
    ] {
        let error = value_of(&valid().to_string().replace(right, wrong)).unwrap_err().to_string();
        assert!(error.starts_with("s") && error.contains(cause), "{error}");
    }
}
