//! From a log to skills, and on to a planner.

mod common;

use std::fs;
use std::path::Path;
use std::process::Output;

use common::*;

const STACKING: &str = include_str!("../../fixtures/tasks/stacking.pddl");
const QUICKLY: &str = "--steps 20 --budget 2000";

fn logged() -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    let command =
        "collect stacking.pddl stacking-3.json --episodes 200 --explore 0.5 --scenes --out TMP/log.jsonl";
    assert!(run_in(command, scratch.path()).status.success());
    scratch
}

/// The exit code, and all that was printed.
fn said(command: &str, scratch: &Path) -> (i32, String) {
    let Output { status, stdout, stderr } = run_in(command, scratch);
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[test]
fn a_log_alone_gives_a_model_that_plans_with_no_domain() {
    let scratch = logged();
    let scratch = scratch.path();
    assert_eq!(said(&format!("train value TMP/log.jsonl --out TMP/model {QUICKLY}"), scratch).0, 0);
    let [truth, alone, with_file] = [
        "stacking.pddl stacking-3.json",
        "stacking-3.json --model TMP/model",
        "TMP/model/learned-skills.pddl stacking-3.json --model TMP/model",
    ]
    .map(|files| parsed(run_in(&format!("plan {files} --json --budget 5000"), scratch)));
    assert_eq!((&alone["plan"], &alone["certified"]), (&with_file["plan"], &false.into()));
    assert!((alone["value"].as_f64().unwrap() - truth["value"].as_f64().unwrap()).abs() < 0.07, "{alone}");
    assert_eq!(
        said(&format!("train value TMP/log.jsonl --from TMP/model --out TMP/again {QUICKLY}"), scratch).0,
        0
    );
}

#[test]
fn a_wrong_domain_is_named_refused_and_mended() {
    let scratch = logged();
    let scratch = scratch.path();
    fs::write(scratch.join("wrong.pddl"), STACKING.replace("(not (hand-empty)) ", "")).unwrap();
    let audit = parsed(run_in("check TMP/wrong.pddl --log TMP/log.jsonl --json", scratch));
    assert_eq!(audit["skills"][0]["findings"][0]["formula"], "(not (hand-empty))");
    let train = |domain| {
        said(&format!("train value TMP/log.jsonl --domain TMP/{domain} --out TMP/model {QUICKLY}"), scratch)
    };
    let (code, text) = train("wrong.pddl");
    assert!(
        code == 2
            && ["`pick`", "(not (hand-empty))", "log.jsonl:1, step", "--from"]
                .iter()
                .all(|it| text.contains(it)),
        "{text}"
    );
    assert!(!scratch.join("model/manifest.json").exists());

    let mend = "train skills TMP/log.jsonl --from TMP/wrong.pddl --out TMP/mended.pddl";
    for (code, text) in [said(mend, scratch), said(mend, scratch)] {
        assert!(code == 0 && text.contains("`pick`: added the effect (not (hand-empty))"), "{text}");
    }
    assert_eq!(train("mended.pddl").0, 0);
}

#[test]
fn a_try_whose_precondition_was_false_is_data() {
    let scratch = logged();
    let scratch = scratch.path();
    let foolish = |(number, line): (usize, &str)| {
        let mut episode: serde_json::Value = serde_json::from_str(line).unwrap();
        let first = episode["steps"][0]["subgoal"].as_str().unwrap().replace("pick", "place");
        let step = serde_json::json!({"subgoal": first, "scene": episode["scene"]});
        episode["steps"].as_array_mut().unwrap().insert(0, step);
        if number == 0 {
            episode["steps"] = serde_json::json!([{"subgoal": first}]);
            episode["end"] = "failure".into();
        }
        format!("{episode}\n")
    };
    let log: String =
        fs::read_to_string(scratch.join("log.jsonl")).unwrap().lines().enumerate().map(foolish).collect();
    fs::write(scratch.join("log.jsonl"), log).unwrap();
    let (code, text) =
        said(&format!("train value TMP/log.jsonl --domain stacking.pddl --out TMP/model {QUICKLY}"), scratch);
    let named =
        "`place`: (holding ?c) was false in 200 tries, which bear it out: 199 changed nothing, and 1 failed";
    assert!(code == 0 && text.contains(named) && text.contains("Risk: as the skills state it"), "{text}");
}

#[test]
fn learning_replaces_only_a_domain_that_it_wrote() {
    let scratch = logged();
    let scratch = scratch.path();
    fs::write(scratch.join("own.pddl"), STACKING).unwrap();
    for (out, code) in [
        ("own.pddl", 2),
        ("own.pddl --from TMP/own.pddl --force", 2),
        ("log.jsonl --force", 2),
        ("new.pddl", 0),
        ("new.pddl", 0),
    ] {
        assert_eq!(said(&format!("train skills TMP/log.jsonl --out TMP/{out}"), scratch).0, code, "{out}");
    }
    assert_eq!(fs::read_to_string(scratch.join("own.pddl")).unwrap(), STACKING);

    let train = format!("train value TMP/log.jsonl --out TMP/model {QUICKLY}");
    assert_eq!(said(&train, scratch).0, 0);
    for (file, command, code) in [
        ("new.pddl", "train skills TMP/log.jsonl --out TMP/new.pddl", 2),
        ("model/learned-skills.pddl", &train, 0),
    ] {
        let edited = fs::read_to_string(scratch.join(file))
            .unwrap()
            .replace("(:action pick", "; Mine.\n(:action pick");
        fs::write(scratch.join(file), &edited).unwrap();
        assert_eq!(
            (said(command, scratch).0, fs::read_to_string(scratch.join(file)).unwrap()),
            (code, edited)
        );
    }
}
