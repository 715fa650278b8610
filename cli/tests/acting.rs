//! The loop's options, stored thresholds and the agent's own log, from the command line.

mod common;

use std::fs;
use std::path::Path;

use common::*;
use subgoal::{End, read_episodes};

#[test]
fn run_takes_stored_thresholds_only_for_the_settings_that_they_were_calibrated_for() {
    let scratch = tempfile::tempdir().unwrap();
    let run = |arguments: &str| parsed(run_in(arguments, scratch.path()));
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/models/plug-insertion/policy-rtc");
    for name in ["manifest.json", "weights.safetensors"] {
        fs::copy(shipped.join(name), scratch.path().join(name)).unwrap();
    }
    let calibrated = run("calibrate plug-insertion --policy TMP --chunk 32");
    let manifest = scratch.path().join("manifest.json");
    let mut stored: serde_json::Value = serde_json::from_slice(&fs::read(&manifest).unwrap()).unwrap();
    assert_eq!(stored["calibrated"]["thresholds"], calibrated);

    // No calibration gives this number, so it shows where the thresholds come from.
    stored["calibrated"]["thresholds"]["gap"] = 7.0.into();
    fs::write(manifest, stored.to_string()).unwrap();
    let gap =
        |flags| run(&format!("run plug-insertion --policy TMP --json {flags}"))["thresholds"]["gap"].clone();
    assert_eq!(gap("--chunk 32"), 7.0);
    assert_ne!(gap("--chunk 32 --false-alarms 0.1"), 7.0);
}

#[test]
fn an_exploring_agent_logs_failures_that_training_can_read() {
    let scratch = tempfile::tempdir().unwrap();
    let run = |arguments: &str| run_in(arguments, scratch.path());
    assert!(
        run("record episodes drawer-packing --explore 0.8 --episodes 20 --out TMP/log.jsonl")
            .status
            .success()
    );
    let episodes = read_episodes(&scratch.path().join("log.jsonl")).unwrap().episodes;
    assert!([End::Goal, End::Failure].iter().all(|&end| episodes.iter().any(|episode| episode.end == end)));
    let training =
        "train value TMP/log.jsonl --domain drawer-packing.pddl --out TMP/model --steps 2 --budget 1 --json";
    assert_eq!(parsed(run(training))["learned_risk"], true);
    assert_eq!(run("record episodes drawer-packing --explore 2 --out TMP/log.jsonl").status.code(), Some(2));
}
