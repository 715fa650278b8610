use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_graph::*;

use crate::world::*;

/// An episode of one step between two scenes, each given by what its cup has beside its name.
fn episode(graph: &str, before: &str, call: &str, after: &str) -> Episode {
    let scene = |cup| {
        format!(
            r#"{{"graph": {{{graph}}}, "nodes": [{{"id": "Cup", "type": "tea cup", {cup}}}, {{"id": "tray"}}]}}"#
        )
    };
    let line = format!(
        r#"{{"scene": {}, "steps": [{{"subgoal": "{call}", "scene": {}}}], "end": "cutoff"}}"#,
        scene(before),
        scene(after)
    );
    Episode::from_json(line, Place::new("log.jsonl", 7)).unwrap()
}

#[test]
fn facts_may_be_states_and_entries_that_name_an_object() {
    let one = episode(
        r#""goal": "(on cup tray)""#,
        r#""states": ["HELD"], "hot": "yes""#,
        "(put Cup tray)",
        r#""on": "tray", "hot": "yes""#,
    );
    let learned = train_skills(std::slice::from_ref(&one), None).unwrap().skills;
    assert!(flat(&learned).contains("(and (on ?tea-cup ?x) (not (held ?tea-cup))"), "{}", learned.pddl());
    assert_eq!(plan(&learned, &one.scene).plan, ["(put Cup tray)"]);
}

#[test]
fn the_graph_and_the_edges_may_have_numbers() {
    let scene = |at: &str, charge: u32| {
        let edges = r#"[{"source": "a", "target": "b", "relation": "road", "length": 3, "confidence": 1}]"#;
        format!(
            r#"{{"graph": {{"goal": "(at b)", "charge": {charge}, "at": "{at}"}}, "nodes": [{{"id": "a"}}, {{"id": "b"}}], "edges": {edges}}}"#
        )
    };
    let episode = |charge| {
        let steps = format!(r#"[{{"subgoal": "(go a b)", "scene": {}}}]"#, scene("b", charge - 3));
        Episode::from_json(
            format!(r#"{{"scene": {}, "steps": {steps}, "end": "goal"}}"#, scene("a", charge)),
            "log",
        )
        .unwrap()
    };
    let learned = train_skills(&[3, 5, 9].map(episode), None).unwrap().skills;
    let plans = [2, 4]
        .map(|charge| plan(&learned, &Scene::from_json(&scene("a", charge), "scene").unwrap()).plan.len());
    assert!(plans == [0, 1] && flat(&learned).contains("(length ?x ?y)"), "{}", learned.pddl());
}

#[test]
fn what_cannot_be_learned_is_refused_with_its_line_and_its_cause() {
    let plain = || episode("", r#""held": true"#, "(put cup)", r#""held": false"#);
    let changed = |change: fn(&mut Step)| {
        let mut episode = plain();
        change(&mut episode.steps[0]);
        episode
    };
    for (episode, cause) in [
        (episode("", r#""held": true"#, "(put mug)", r#""held": false"#), "`mug` is no object"),
        (episode(r#""facts": ["(held)"]"#, r#""held": true"#, "(put cup)", r#""held": false"#), "takes"),
        (episode("", r#""when": true"#, "(put cup)", r#""held": false"#), "a word of PDDL"),
        (episode("", r#""a;b": true"#, "(put cup)", r#""held": false"#), "cannot be a name"),
        (episode("", r#""held": true"#, "(:effect cup)", r#""held": false"#), "cannot write"),
        (
            episode(
                r#""goal": "(forall (?d - dish) (held ?d))""#,
                r#""held": true"#,
                "(put cup)",
                r#""held": false"#,
            ),
            "ranges over `dish`",
        ),
        (changed(|step| step.saw = Some(true)), "senses"),
        (changed(|step| (step.scene, step.facts) = (None, Some(Vec::new()))), "whole `scene`"),
        (changed(|step| step.scene = None), "neither"),
    ] {
        let error = train_skills(&[episode], None).unwrap_err().to_string();
        assert!(error.starts_with("log.jsonl:7") && error.contains(cause), "{error}");
    }
    let short = changed(|step| step.subgoal.arguments.clear());
    assert!(
        train_skills(&[plain(), short, plain()], None)
            .unwrap_err()
            .to_string()
            .contains("`put` has other arguments")
    );
    assert!(train_skills(&[], None).unwrap_err().to_string().contains("no step"));
}

#[test]
fn a_damaged_log_or_domain_is_refused_or_learned_from_and_never_panics() {
    fn mutated(text: &str, rng: &mut impl Rng) -> String {
        let mut pieces: Vec<&str> = text.split_inclusive(|it: char| " ()[]{},\"".contains(it)).collect();
        let [here, there] = [(); 2].map(|()| rng.random_range(0..pieces.len()));
        pieces[here] = if rng.random_bool(0.3) { "" } else { pieces[there] };
        pieces.concat()
    }
    let (log, mut rng, mut learned) =
        (play(KITCHEN, &[kitchen(2)], 6, 0), Pcg64Mcg::seed_from_u64(0), [0, 0]);
    let line = serde_json::json!(log[0]).to_string();
    for _ in 0..1500 {
        if let Ok(damaged) = Episode::from_json(mutated(&line, &mut rng), "file") {
            match train_skills(&[damaged, log[1].clone()], None) {
                Ok(_) => learned[0] += 1,
                Err(error) => assert!(!error.to_string().starts_with("the learned skills"), "{error}"),
            }
        }
        if let Ok(damaged) = Skills::from_pddl(&mutated(KITCHEN, &mut rng), "file") {
            match train_skills(&log, Some(&damaged)) {
                Ok(_) => learned[1] += 1,
                Err(error) => assert!(
                    !error.to_string().starts_with("the learned skills"),
                    "{error} from {}",
                    damaged.pddl()
                ),
            }
        }
    }
    assert!(learned.iter().all(|&it| it > 100), "{learned:?}");
}
