//! Hidden facts from the command: the tree, `serve`, and logs.

mod common;

use std::io::Write;

use common::{parsed, run_in, start};
use serde_json::Value;

const TASK: &str = "drawer-search.pddl drawer-search-3.json";

#[test]
fn a_plan_is_printed_and_exported_as_a_tree() {
    let scratch = tempfile::tempdir().unwrap();
    let output = run_in(&format!("plan {TASK} --budget 2000 --export-json TMP/search.json"), scratch.path());
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("1. (pull top)") && printed.contains("50.0%  saw true: step"), "{printed}");
    let export: Value =
        serde_json::from_slice(&std::fs::read(scratch.path().join("search.json")).unwrap()).unwrap();
    assert_eq!(export["tree"][0]["outcomes"][1]["saw"], false);
    assert_eq!(export["nodes"][0]["confidences"]["(has-key top)"], 0.5);
    assert_eq!(parsed(run_in(&format!("check {TASK} --json"), scratch.path()))["hidden"], 4);
    assert_eq!(parsed(run_in(&format!("plan {TASK} --json --cut 0.5"), scratch.path()))["certified"], false);
}

#[test]
fn serve_keeps_the_belief_until_a_request_has_no_did() {
    let scratch = tempfile::tempdir().unwrap();
    let mut child = start(&format!("serve {TASK} --budget 2000"), scratch.path());
    let requests = [
        r#"{"did": "(pull top)", "facts": ["(open top)"], "saw": false}"#,
        r#"{"did": "(pull low)", "facts": ["(open top)", "(open low)"]}"#,
        r#"{"facts": [], "saw": true}"#,
        r#"{"did": "(pull low)", "facts": ["(open top)", "(open low)"], "saw": true}"#,
        r#"{"facts": []}"#,
    ];
    child.stdin.take().unwrap().write_all(requests.join("\n").as_bytes()).unwrap();
    let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let gist = |line| {
        let answer: Value = serde_json::from_str(line).unwrap();
        answer["subgoal"].as_str().or(answer["error"].as_str()).unwrap().to_owned()
    };
    let expected = ["(pull low)", "give what it `saw`", "`saw` needs `did`", "(take low)", "(pull top)"];
    assert!(
        printed.lines().count() == 5
            && printed.lines().map(gist).zip(expected).all(|(own, part)| own.contains(part)),
        "{printed}"
    );
}

#[test]
fn a_stored_log_with_readings_and_a_collected_one_both_train() {
    let scratch = tempfile::tempdir().unwrap();
    for command in [
        &*format!("collect {TASK} --episodes 20 --budget 50 --out TMP/log.jsonl"),
        "train value --domain drawer-search.pddl --budget 10000 TMP/log.jsonl ../../cli/tests/version-3/episodes.jsonl --steps 5 --out TMP/model",
        &*format!("plan {TASK} --budget 50 --model TMP/model"),
    ] {
        let output = run_in(command, scratch.path());
        assert!(output.status.success(), "{command}: {output:?}");
    }
}
