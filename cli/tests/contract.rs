//! The command line, as outside programs drive it.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;

use common::*;
use serde_json::{Value, json};

const STACKING: &str = "stacking.pddl stacking-3.json";

fn plan(arguments: &str) -> Value {
    parsed(run_in(&format!("plan {arguments} --json"), Path::new("")))
}

#[test]
fn plan_prints_the_contracts_fields() {
    let answer = plan("tray.pddl");
    for field in ["value", "lower", "upper"] {
        assert!((answer[field].as_f64().unwrap() - 0.901_872_365).abs() < 1e-8);
    }
    assert_eq!((&answer["stop"], &answer["certified"]), (&json!("proved"), &json!(true)));
    assert_eq!((&answer["subgoal"], answer["plan"].as_array().unwrap().len()), (&answer["plan"][0], 5));
    let candidates = answer["candidates"].as_array().unwrap();
    let by_hand =
        candidates.iter().find(|candidate| candidate["subgoal"] == "(carry-by-hand glass)").unwrap();
    assert_eq!(
        (&by_hand["add"], &by_hand["remove"]),
        (&json!(["(served glass)"]), &json!(["(on-counter glass)"]))
    );
    for field in ["expansions", "seconds", "batch_fill", "collisions", "cache_hits"] {
        assert!(answer[field].is_number());
    }
}

#[test]
fn each_limit_gives_its_own_stop() {
    let large = "stacking-7.pddl stacking.pddl";
    for (flags, stop) in [
        ("--budget 0", "budget"),
        ("--budget 50", "budget"),
        ("--time 0", "deadline"),
        ("--memory 1", "memory"),
    ] {
        let answer = plan(&format!("{large} {flags}"));
        assert!(answer["stop"] == stop && answer["subgoal"].is_string(), "{flags}: {answer}");
    }
    let narrow = plan("tray.pddl --width 1");
    assert_eq!((&narrow["stop"], &narrow["kept"]), (&json!("exhausted"), &json!(1.0)));
    let best = plan("tray.pddl")["value"].as_f64().unwrap();
    assert!(narrow["lower"].as_f64().unwrap() < best && best <= narrow["upper"].as_f64().unwrap() + 1e-12);
    let short = plan("tray.pddl --horizon 2");
    assert_eq!(
        (&short["stop"], &short["subgoal"], &short["value"]),
        (&json!("proved"), &Value::Null, &json!(0.0))
    );
}

#[test]
fn readable_output_says_when_the_value_is_only_a_score() {
    let text = |arguments| String::from_utf8(run_in(arguments, Path::new("")).stdout).unwrap();
    assert!(text("plan tray.pddl").contains("P(goal)       0.9019 (proved)"));
    assert!(text("plan tray.pddl --budget 1").contains("not a probability"));
}

#[test]
fn bad_input_exits_with_2_and_prints_no_result() {
    let cases = [
        ("plan missing.pddl", "missing.pddl"),
        ("plan stacking.pddl", "no problem or scene"),
        ("plan tray.pddl stacking-7.pddl", "stacking-7.pddl:3: unknown type `crate`"),
        ("plan tray.pddl --width 0", "--width"),
        ("plan tray.pddl --time nan", "--time"),
        ("plan tray.pddl --model missing", "manifest.json"),
        #[cfg(not(feature = "metal"))]
        ("plan tray.pddl --device metal", "metal device is not available"),
        ("train value tray.pddl --domain tray.pddl --out TMP", "tray.pddl:1: "),
    ];
    for (arguments, message) in cases {
        let output = run_in(arguments, tempfile::tempdir().unwrap().path());
        assert!(output.status.code() == Some(2) && output.stdout.is_empty(), "{arguments}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{arguments}: {output:?}");
    }
}

#[test]
fn serve_answers_each_line_and_outlives_bad_ones() {
    let mut server = start(&format!("serve {STACKING}"), Path::new(""));
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |line: &[u8]| -> Value {
        server.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
        serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap()
    };
    let nearly = br#"{"facts": ["(on anvil right)", "(on books anvil)", "(clear books)", "(holding eggs)"]}"#;
    assert_eq!(ask(nearly)["plan"], json!(["(place eggs books)"]));
    let too_long = vec![b'x'; 17 << 20];
    for bad in [
        &b"{"[..],
        b"[]",
        b"{}",
        b"\xff",
        br#"{"facts": ["(on a b)"]}"#,
        br#"{"facts": ["(heavy eggs)"]}"#,
        br#"{"scene": 1}"#,
        &too_long,
    ] {
        assert!(ask(bad)["error"].as_str().unwrap().starts_with("request:"));
    }
    assert_eq!(ask(nearly)["expansions"], 0);
    assert_eq!(ask(&[&br#"{"horizon": 0, "#[..], &nearly[1..]].concat())["status"], "dead-end");
    assert_eq!(ask(br#"{"facts": ["(crushed)"]}"#)["status"], "failed");

    let scene = json!({"scene": {
        "graph": {"goal": "(on vase box)", "always": "(not (crushed))"},
        "nodes": [{"id": "vase", "type": "crate", "holding": true}, {"id": "box", "type": "crate", "clear": true, "fragile": true}],
    }});
    let answer = ask(scene.to_string().as_bytes());
    assert_eq!((&answer["subgoal"], &answer["value"]), (&json!("(place vase box)"), &json!(0.9)));
    // No skill could have brought this about, so the task is grounded again.
    assert_eq!(ask(br#"{"facts": ["(on box vase)", "(on vase box)"]}"#)["status"], "goal");
    assert!(server.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn ctrl_c_returns_the_best_so_far() {
    let scratch = tempfile::tempdir().unwrap();
    // An odd number of 40 switches can never be on, which no relaxation sees. The twice-used name warns.
    let switches: String = (0..40).map(|at| format!(" s{at}")).collect();
    let flip =
        |switch| format!("(when (on {switch}) (not (on {switch}))) (when (not (on {switch})) (on {switch}))");
    let task = format!(
        "(define (domain d) (:predicates (on ?s)) (:action flip) (:action flip :parameters (?a ?b) :precondition (not (= ?a ?b)) :effect (and {} {})))
         (define (problem p) (:objects {switches}) (:init (on s0)) (:goal (forall (?s) (on ?s))))",
        flip("?a"),
        flip("?b")
    );
    std::fs::write(scratch.path().join("task.pddl"), task).unwrap();
    let mut child = start("plan TMP/task.pddl --time 600 --json", scratch.path());
    let mut warning = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut warning).unwrap();
    assert!(warning.starts_with("warning: "));
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    let answer = parsed(child.wait_with_output().unwrap());
    assert!(answer["stop"] == "cancelled" && answer["subgoal"].is_string());
}

#[test]
fn a_deadline_that_falls_during_grounding_gives_no_subgoal_and_open_bounds() {
    let scratch = tempfile::tempdir().unwrap();
    let objects: String = (0..300).map(|at| format!(" o{at}")).collect();
    let task = format!(
        "(define (domain d) (:predicates (p ?a)) (:action a :parameters (?a ?b ?c ?d) :effect (p ?a)))
         (define (problem p) (:objects {objects}) (:goal (p o1)))"
    );
    std::fs::write(scratch.path().join("task.pddl"), task).unwrap();
    let answer = parsed(run_in("plan TMP/task.pddl --time 0.001 --json", scratch.path()));
    assert_eq!(
        json!([answer["stop"], answer["subgoal"], answer["lower"], answer["upper"]]),
        json!(["deadline", null, 0.0, 1.0])
    );
}

#[test]
fn run_needs_nothing_but_the_binary_and_repeats_on_any_number_of_threads() {
    let [one, two] = [1, 2].map(|threads| {
        let arguments =
            format!("run drawer-packing --episodes 6 --disturb --seed 7 --threads {threads} --json");
        let report = parsed(run_in(&arguments, Path::new("")));
        let runs = report["runs"].as_array().unwrap();
        assert_eq!((&report["episodes"], runs.len()), (&json!(6), 6));
        assert_eq!(report["successes"], runs.iter().filter(|run| run["success"] == true).count());
        runs.iter()
            .map(|run| {
                (run["predicted"].as_f64().unwrap(), run["replans"].as_u64().unwrap(), run["events"].clone())
            })
            .collect::<Vec<_>>()
    });
    assert_eq!(one, two);
}

#[test]
fn the_policy_alone_moves_the_gripper() {
    let scratch = tempfile::tempdir().unwrap();
    let run = |arguments: &str| run_in(arguments, scratch.path());
    assert!(run("record demonstrations plug-insertion --episodes 4 --out TMP/demos").status.success());
    assert!(
        parsed(run("train policy TMP/demos --steps 1 --out TMP/policy --json"))["frames"].as_u64()
            > Some(200)
    );
    let report =
        parsed(run("run plug-insertion --policy TMP/policy --episodes 3 --budget 5 --replan off --json"));
    assert_eq!(report["successes"], 0);
    let other_world = run("run drawer-packing --policy TMP/policy");
    assert!(
        other_world.status.code() == Some(2)
            && String::from_utf8_lossy(&other_world.stderr).contains("the network knows the skills")
    );
}

#[test]
fn collect_train_and_plan_work_together() {
    let scratch = tempfile::tempdir().unwrap();
    let run = |arguments: &str| run_in(arguments, scratch.path());
    assert!(run(&format!("collect {STACKING} --episodes 200 --out TMP/log.jsonl")).status.success());
    std::fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/tasks/tray.pddl"),
        scratch.path().join("tray"),
    )
    .unwrap();
    assert_eq!(run("collect TMP/tray --episodes 1 --out TMP/./tray").status.code(), Some(2));
    let report =
        parsed(run("train value TMP/log.jsonl --domain stacking.pddl --out TMP/model --steps 50 --json"));
    assert!(report["successes"].as_u64() > Some(100) && report["failures"].as_u64() > Some(5), "{report}");
    let answer =
        parsed(run("plan stacking.pddl stacking-7.pddl --model TMP/model --budget 200 --threads 2 --json"));
    assert!(answer["calibrated"] == true && answer["phases"]["features"].as_f64() > Some(0.0));
    let refusal = run("plan tray.pddl --model TMP/model");
    assert_eq!(refusal.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&refusal.stderr).contains("for domain `stacking`, but the task's is `tray`")
    );
}

#[test]
#[cfg(feature = "language-models")]
fn an_instruction_stands_for_a_missing_goal_and_only_a_local_model_reads_it() {
    let scratch = tempfile::tempdir().unwrap();
    let task = "(define (problem p) (:language go) (:fixtures bench - table) (:objects jar - jar) (:init (On jar bench)))";
    std::fs::write(scratch.path().join("task.bddl"), task).unwrap();
    // The server is refused before it is contacted.
    for (flags, cause) in
        [("", "the scene has no goal"), (" --instruction lift --lm http://localhost/v1", "only a local")]
    {
        let output = run_in(&format!("plan TMP/task.bddl{flags}"), scratch.path());
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}
