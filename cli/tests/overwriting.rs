//! A command replaces only what the same kind of job wrote, and a stop loses nothing.

mod common;

use std::fs;
use std::path::Path;

use common::*;

fn code(arguments: &str, scratch: &Path) -> Option<i32> {
    run_in(arguments, scratch).status.code()
}

#[test]
fn a_foreign_file_is_replaced_only_by_force_and_ones_own_at_once() {
    let robot = r#"{"version": 1, "scene": {"nodes": []}, "steps": [], "end": "cutoff"}"#;
    for command in [
        "plan tray.pddl --plan-file",
        "plan tray.pddl --report",
        "plan tray.pddl --export-dot",
        "plan tray.pddl --export-json",
        "profile tray.pddl --repeats 1 --widths 1 --plot",
        "collect tray.pddl --episodes 3 --out",
        "record episodes plug-insertion --episodes 1 --out",
        "record demonstrations plug-insertion --episodes 1 --out",
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let (scratch, file) = (scratch.path(), scratch.path().join("out"));
        fs::write(&file, robot).unwrap();
        assert_eq!(
            (code(&format!("{command} TMP/out"), scratch), &*fs::read_to_string(&file).unwrap()),
            (Some(2), robot),
            "{command}"
        );
        for more in ["--force", "--seed 1"] {
            assert_eq!(code(&format!("{command} TMP/out {more}"), scratch), Some(0), "{command} {more}");
        }
        assert!(
            fs::read(&file).unwrap() != robot.as_bytes() && fs::read_dir(scratch).unwrap().count() == 1,
            "{command}"
        );
    }
}

#[test]
fn a_model_is_replaced_only_by_a_training_of_its_kind() {
    let scratch = tempfile::tempdir().unwrap();
    let (scratch, policy) =
        (scratch.path(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version-1/policy"));
    for file in ["manifest.json", "weights.safetensors"] {
        fs::copy(policy.join(file), scratch.join(file)).unwrap();
    }
    assert_eq!(code("collect tray.pddl --episodes 9 --out TMP/log", scratch), Some(0));
    let train = "train value TMP/log --domain tray.pddl --steps 2 --json --out TMP";
    assert_eq!(code(train, scratch), Some(2));
    assert_eq!(
        fs::read(scratch.join("manifest.json")).unwrap(),
        fs::read(policy.join("manifest.json")).unwrap()
    );
    parsed(run_in(&format!("{train} --force"), scratch));
    parsed(run_in(train, scratch));
    assert_eq!(code("improve plug-insertion --rounds 0 --episodes 2 --out TMP", scratch), Some(2));
}

#[test]
fn a_killed_recording_goes_on_to_the_same_log() {
    let scratch = tempfile::tempdir().unwrap();
    let (scratch, record) = (scratch.path(), "record episodes tote-packing --episodes 80 --threads 1 --out");
    let mut cut = start(&format!("{record} TMP/cut"), scratch);
    while !fs::read(scratch.join("cut")).is_ok_and(|bytes| bytes.contains(&b'\n')) {
        std::thread::yield_now();
    }
    cut.kill().unwrap();
    cut.wait().unwrap();
    let mut stored = fs::read(scratch.join("cut")).unwrap();
    stored
        .extend(br#"{"version":2,"by":"rec"#.iter().filter(|_| stored.ends_with(b"\n")).collect::<Vec<_>>());
    fs::write(scratch.join("cut"), stored).unwrap();

    assert!(
        String::from_utf8(run_in(&format!("{record} TMP/cut"), scratch).stderr)
            .unwrap()
            .contains("Going on after")
    );
    assert_eq!(code(&format!("{record} TMP/whole"), scratch), Some(0));
    assert!(fs::read(scratch.join("cut")).unwrap() == fs::read(scratch.join("whole")).unwrap());
}
