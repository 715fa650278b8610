//! `--plan-file`, as validators and executives read it.

mod common;

use std::fs;

use common::*;

const ERRANDS: &str = "(define (domain errands) (:predicates (out) (back))
  (:durative-action leave :duration (= ?duration 2.5) :effect (at end (out)))
  (:durative-action return :duration (= ?duration 0.0625) :condition (at start (out)) :effect (at end (back)))
  (:action rest :precondition (back) :effect (not (out))))
(define (problem errands) (:goal (and (back) (not (out)))))";

fn steps(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.starts_with(';')).collect()
}

#[test]
fn the_file_has_the_answers_plan_one_step_a_line() {
    let scratch = tempfile::tempdir().unwrap();
    let answer = parsed(run_in("plan tray.pddl --json --plan-file TMP/plan", scratch.path()));
    let text = fs::read_to_string(scratch.path().join("plan")).unwrap();
    assert_eq!(serde_json::json!(steps(&text)), answer["plan"]);
    assert!(text.starts_with("; P(goal) = 0.9019\n"), "{text}");
}

#[test]
fn a_durative_plan_is_timed_and_its_steps_do_not_touch() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("task.pddl"), ERRANDS).unwrap();
    let text = String::from_utf8(run_in("plan TMP/task.pddl --plan-file -", scratch.path()).stdout).unwrap();
    assert_eq!(steps(&text), ["0.000: (leave)  [2.5]", "2.510: (return)  [0.0625]", "2.583: (rest)  [0]"]);
    let last_comment = text.lines().rfind(|line| line.starts_with(';')).unwrap();
    assert!(text.starts_with(";;;; Solution Found\n") && last_comment.starts_with("; Time"), "{text}");
}

#[test]
fn any_plan_can_be_timed() {
    let output = run_in("plan stacking.pddl stacking-3.json --plan-file - --timed", "".as_ref());
    assert_eq!(steps(&String::from_utf8(output.stdout).unwrap())[0], "0.000: (pick eggs books)  [0]");
}

#[test]
fn an_unfinished_plan_or_an_error_leaves_no_file_for_an_executive_to_follow() {
    let scratch = tempfile::tempdir().unwrap();
    for (task, cause) in [
        ("stacking.pddl stacking-7.pddl --budget 3", "no plan that reaches the goal"),
        ("stacking.pddl", "no problem"),
    ] {
        assert!(run_in("plan tray.pddl --plan-file TMP/plan", scratch.path()).status.success());
        let output = run_in(&format!("plan {task} --plan-file TMP/plan"), scratch.path());
        assert!(
            !scratch.path().join("plan").exists()
                && String::from_utf8(output.stderr).unwrap().contains(cause)
        );
    }
}

#[test]
fn it_overwrites_no_task_and_shares_no_stream_with_the_answer() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("task.pddl"), ERRANDS).unwrap();
    for flags in ["--plan-file TMP/task.pddl", "--plan-file - --json", "--timed"] {
        let output = run_in(&format!("plan TMP/task.pddl {flags}"), scratch.path());
        assert_eq!(output.status.code(), Some(2), "{flags}");
    }
    assert_eq!(fs::read_to_string(scratch.path().join("task.pddl")).unwrap(), ERRANDS);
}
