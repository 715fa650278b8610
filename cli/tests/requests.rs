//! The keys of a request to `serve`, and the flags on cost.

mod common;

use std::io::Write;

use common::{parsed, run_in, start};
use serde_json::Value;

const TASK: &str = "(define (domain d) (:predicates (home) (lost))
  (:action taxi :effect (and (increase (total-cost) 500) (probabilistic 0.97 (home) 0.03 (lost))))
  (:action bus :effect (and (increase (total-cost) 5) (probabilistic 0.96 (home) 0.04 (lost)))))
(define (problem p) (:domain d) (:init) (:goal (home)) (:constraints (always (not (lost)))) (:metric minimize (total-cost)))";

fn scratch() -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::write(scratch.path().join("task.pddl"), TASK).unwrap();
    scratch
}

#[test]
fn the_answer_has_its_cost_and_says_whether_it_is_safe_enough() {
    let scratch = scratch();
    for (flags, cost, reached) in [
        ("--first-proof", 500.0, None),
        ("--at-least 0.95", 5.0, Some(true)),
        ("--at-least 0.98", 500.0, Some(false)),
    ] {
        let answer = parsed(run_in(&format!("plan TMP/task.pddl --json {flags}"), scratch.path()));
        assert_eq!((answer["cost"].as_f64(), answer["reached"].as_bool()), (Some(cost), reached));
    }
    assert_eq!(run_in("plan TMP/task.pddl --at-least 95", scratch.path()).status.code(), Some(2));
}

#[test]
fn a_misplaced_key_is_refused_and_a_foreign_one_gets_one_warning() {
    let scratch = scratch();
    let mut server = start("serve TMP/task.pddl", scratch.path());
    for more in [r#""always": "(lost)""#, r#""horizn": 3"#, r#""id": 1"#, r#""id": 2"#] {
        writeln!(server.stdin.as_mut().unwrap(), r#"{{"facts": [], {more}}}"#).unwrap();
    }
    let output = server.wait_with_output().unwrap();
    let answers = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let is_refused: Vec<_> = answers.map(|answer| answer.unwrap()["error"].is_string()).collect();
    assert_eq!(is_refused, [true, true, false, false]);
    assert_eq!(String::from_utf8(output.stderr).unwrap().matches("unknown key `id`").count(), 1);
}

#[test]
fn a_horizon_is_not_granted_twice_and_an_answer_has_its_warnings() {
    let scratch = scratch();
    let mut server = start("serve TMP/task.pddl --horizon 2", scratch.path());
    for more in [
        r#""id": 1"#,
        r#""id": 2"#,
        r#""horizon": 1"#,
        r#""horizon": 1, "numbers": {"(reward)": 1, "(Reward)": 2}"#,
        r#""horizon": 1, "static": ["(lost)"]"#,
    ] {
        writeln!(server.stdin.as_mut().unwrap(), r#"{{"facts": [], {more}}}"#).unwrap();
    }
    let output = server.wait_with_output().unwrap();
    let answers: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    assert_eq!(
        (&answers[0]["warnings"][0], &answers[2]["value"]),
        (&"request:1: unknown key `id`; it is ignored".into(), &0.97.into())
    );
    assert!(
        answers[1]["error"].as_str().unwrap().contains("steps left")
            && answers[3]["error"].as_str().unwrap().contains("twice")
    );
    assert!(answers[4]["error"].as_str().unwrap().contains("`static`, which names `lost`"));
}
