//! Every command carries numbers and controls.

mod common;

use std::fs;
use std::io::Write;
use std::path::Path;

use common::*;
use serde_json::{Value, json};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-2");
const TASK: &str = "../../cli/tests/version-2/task.pddl";

fn succeeds(arguments: &str, scratch: &Path) -> String {
    let output = run_in(arguments, scratch);
    assert!(output.status.success(), "{arguments}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn an_answer_and_its_exports_have_the_controls_and_the_numbers() {
    let scratch = tempfile::tempdir().unwrap();
    let exports = "--export-json TMP/graph.json --export-dot TMP/graph.dot";
    let answer = parsed(run_in(&format!("plan {TASK} --budget 300 --json {exports}"), scratch.path()));
    let (subgoal, control) = (answer["subgoal"].as_str().unwrap(), answer["control"][0].as_f64().unwrap());
    assert!(subgoal.ends_with(&format!(" {control})")), "{answer}");
    assert_eq!(answer["candidates"][0]["numbers"]["(battery)"], 4.0);

    let graph: Value = serde_json::from_slice(&fs::read(scratch.path().join("graph.json")).unwrap()).unwrap();
    let batteries = [0, 1].map(|node| graph["nodes"][node]["numbers"]["(battery)"].as_f64());
    assert_eq!(batteries, [Some(6.0), Some(4.0)]);
    let dot = fs::read_to_string(scratch.path().join("graph.dot")).unwrap();
    assert!(dot.contains("(battery) = 4") && dot.contains(subgoal), "{dot}");

    let summary = parsed(run_in(&format!("check {TASK} --json"), scratch.path()));
    assert_eq!((&summary["numbers"], &summary["controls"]), (&json!(3), &json!({"shelve": ["?x"]})));
}

#[test]
fn serve_plans_from_the_numbers_that_it_is_given() {
    let requests = [
        json!({"facts": ["(stands a)"], "numbers": {"(battery)": 2.5, "(x a)": 0.5, "(x b)": -1}}),
        json!({"facts": ["(stands a)"], "numbers": {"(battery)": 1.5, "(x a)": 0.5, "(x b)": -1}}),
        json!({"facts": ["(stands a)"], "numbers": {"(x a)": 0.5, "(x b)": -1}}),
        json!({"facts": [], "numbers": {"(battery)": "low"}}),
    ];
    let mut server = start(&format!("serve {TASK} --budget 100"), Path::new(""));
    let mut input = server.stdin.take().unwrap();
    requests.iter().for_each(|request| writeln!(input, "{request}").unwrap());
    drop(input);
    let output = String::from_utf8(server.wait_with_output().unwrap().stdout).unwrap();
    let replies: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(replies[0]["lower"] == 0.75 && replies[0]["control"][0].as_f64().unwrap() <= 0.125, "{output}");
    assert_eq!(replies[1]["status"], "dead-end");
    assert_eq!(replies[2]["error"], "request:3: `numbers` lacks (battery), which a skill changes");
    assert!(replies[3]["error"].as_str().unwrap().starts_with("request:4: "));
}

#[test]
fn a_control_with_no_bounds_is_bad_input() {
    let scratch = tempfile::tempdir().unwrap();
    let text = fs::read_to_string(Path::new(SAMPLES).join("task.pddl")).unwrap();
    fs::write(scratch.path().join("task.pddl"), text.replace("(>= ?x 0)", "")).unwrap();
    let output = run_in("plan TMP/task.pddl", scratch.path());
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(2) && message.contains("task.pddl:4: the control `?x`"),
        "{output:?}"
    );
}

#[test]
fn a_log_of_version_2_is_written_and_trained_on() {
    let scratch = tempfile::tempdir().unwrap();
    succeeds(&format!("collect {TASK} --episodes 40 --budget 20 --out TMP/log.jsonl"), scratch.path());
    for log in [scratch.path().join("log.jsonl"), Path::new(SAMPLES).join("episodes.jsonl")] {
        let text = fs::read_to_string(&log).unwrap();
        let first: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
        assert_eq!((&first["version"], &first["steps"][0]["numbers"]["(battery)"]), (&json!(2), &json!(4.0)));
        let episodes = subgoal::read_episodes(&log).unwrap().episodes;
        assert_eq!(episodes[0].steps[0].numbers.len(), 3);
    }
    let logs = format!("TMP/log.jsonl {SAMPLES}/episodes.jsonl");
    succeeds(
        &format!("train value {logs} --domain {TASK} --steps 20 --budget 500 --out TMP/model"),
        scratch.path(),
    );
    let answer =
        parsed(run_in(&format!("plan {TASK} --model TMP/model --budget 200 --json"), scratch.path()));
    assert!(answer["plan_complete"] == true && answer["certified"] == true, "{answer}");
}

#[test]
fn a_study_and_a_profile_draw_as_many_subgoals_as_the_width() {
    let scratch = tempfile::tempdir().unwrap();
    let spec = format!(
        "episodes = 20\nwidths = [4]\nbudgets = [30]\ntasks = [{{ files = [\"{SAMPLES}/task.pddl\"] }}]\n\
         variants = [{{ name = \"engine\" }}, {{ name = \"means\", search = \"mean-backups\" }}]"
    );
    fs::write(scratch.path().join("spec.toml"), spec).unwrap();
    succeeds("study TMP/spec.toml --out TMP/study", scratch.path());
    let episodes = fs::read_to_string(scratch.path().join("study/episodes.csv")).unwrap();
    for variant in ["engine", "means"] {
        let wins = episodes.lines().filter(|row| row.contains(variant) && row.contains("goal")).count();
        assert!(wins >= 12, "{episodes}");
    }
    let profile =
        parsed(run_in(&format!("profile {TASK} --widths 9 --batches 4 --budget 2 --json"), scratch.path()));
    assert_eq!(profile["rows"][0]["kept"], 9.0, "{profile}");
}
