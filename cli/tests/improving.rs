//! `improve`, `train value --from`, and the tote's baselines.

mod common;

use std::fs;
use std::path::Path;

use common::*;

#[test]
fn an_improvement_that_was_stopped_ends_with_the_model_of_an_unbroken_one() {
    let scratch = tempfile::tempdir().unwrap();
    let improve = |more: &str| {
        let small = "--episodes 12 --steps 24 --budget 8 --width 4 --training-budget 200 --json";
        run_in(&format!("improve tote-packing {small} {more}"), scratch.path())
    };
    let whole = parsed(improve("--rounds 2 --out TMP/whole"));
    assert_eq!(whole["rounds"].as_array().unwrap().len(), 3);

    // As after a kill in the last round: its episodes are there, but not its model or its entry.
    parsed(improve("--rounds 1 --out TMP/stopped"));
    fs::create_dir(scratch.path().join("stopped/round-2")).unwrap();
    let [played, copy] =
        ["whole", "stopped"].map(|it| scratch.path().join(it).join("round-2/episodes-0.jsonl"));
    fs::copy(played, copy).unwrap();
    assert_eq!(parsed(improve("--rounds 2 --out TMP/stopped")), whole);
    let weights =
        ["whole", "stopped"].map(|it| fs::read(scratch.path().join(it).join("weights.safetensors")).unwrap());
    assert_eq!(weights[0], weights[1]);

    let other = improve("--rounds 2 --seed 1 --out TMP/whole");
    assert!(
        other.status.code() == Some(2) && String::from_utf8_lossy(&other.stderr).contains("another folder")
    );

    let train = "train value TMP/whole/round-1/episodes-0.jsonl --domain tote-packing.pddl --steps 12 --budget 100 --json";
    assert_eq!(
        parsed(run_in(&format!("{train} --from TMP/whole --out TMP/on"), scratch.path()))["learned_risk"],
        true
    );
}

#[test]
fn no_rounds_calibrate_a_model_and_leave_its_weights_alone() {
    let (scratch, first) = (tempfile::tempdir().unwrap(), "models/drawer-packing/value");
    let command =
        format!("improve drawer-packing --from ../{first} --rounds 0 --episodes 12 --out TMP/model --json");
    let answer = parsed(run_in(&command, scratch.path()));
    assert!(answer["rounds"][0]["held_out"] == 12 && answer["rounds"][1].is_null(), "{answer}");
    let folders =
        [Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(first), scratch.path().join("model")];
    let read = |name: &str| folders.each_ref().map(|folder| fs::read(folder.join(name)).unwrap());
    let ([weights, kept], [manifest, calibrated]) = (read("weights.safetensors"), read("manifest.json"));
    assert!(weights == kept && manifest != calibrated);
}

#[test]
fn a_model_of_format_1_is_not_trained_on() {
    let (scratch, old) = (tempfile::tempdir().unwrap(), "../../cli/tests/version-1");
    let command =
        format!("train value {old}/episodes.jsonl --domain {old}/task.pddl --from {old}/value --out TMP");
    let output = run_in(&command, scratch.path());
    assert!(
        output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("format 1"),
        "{output:?}"
    );
}

#[test]
fn a_study_plays_each_baseline_in_its_own_worlds_and_plots_success_against_the_fill() {
    let scratch = tempfile::tempdir().unwrap();
    let spec = r#"episodes = 8
        seeds = [2]
        budgets = [16]
        tasks = [{ world = "tote-packing", widths = [2, 8], budgets = [64] }, { world = "plug-insertion" }]
        variants = [{ name = "search" }, { name = "random", search = "random-plans" },
                    { name = "rule", search = "rule", worlds = ["tote-packing"] }]"#;
    fs::write(scratch.path().join("spec.toml"), spec).unwrap();
    let output = run_in("study TMP/spec.toml --out TMP/out", scratch.path());
    assert!(output.status.success(), "{output:?}");
    let table = fs::read_to_string(scratch.path().join("out/results.csv")).unwrap();
    let rows: Vec<Vec<&str>> =
        table.lines().skip(1).map(|line| line.rsplit('"').next().unwrap().split(',').collect()).collect();
    let cells: Vec<String> = rows.iter().map(|row| row[1..4].join(" ")).collect();
    assert_eq!(
        cells,
        ["search 2 64", "search 8 64", "random  64", "rule  1", "search auto 16", "random  16"]
    );
    assert!(rows[3..].iter().all(|row| row[7].parse::<u32>().unwrap() >= 3), "{table}");
    assert!(fs::read_to_string(scratch.path().join("out/report.html")).unwrap().contains("fill (%)"));
}
