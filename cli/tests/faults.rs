//! Slips, kills, full disks, closed pipes and hostile sizes.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Output};

use common::*;
use serde_json::json;

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn succeed(arguments: &str, scratch: &Path) -> Output {
    let output = run_in(arguments, scratch);
    assert!(output.status.success(), "{output:?}");
    output
}

/// Runs the command in `scratch`, after the shell commands `limits`.
#[cfg(target_os = "linux")]
fn limited(limits: &str, arguments: &str, scratch: &Path) -> Output {
    let script = format!("{limits}; exec \"$0\" {arguments} --threads 2");
    Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_subgoal")])
        .current_dir(scratch)
        .output()
        .unwrap()
}

#[test]
fn every_commands_help_has_an_example() {
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = String::from_utf8(succeed(&format!("{command}--help"), Path::new("")).stdout).unwrap();
        assert!(
            help.contains(&format!("Example:\n  subgoal {command}"))
                || help.contains(&format!("| subgoal {command}")),
            "{help}"
        );
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        commands.extend(listed.filter(|&name| name != "help").map(|name| format!("{command}{name} ")));
    }
}

#[test]
fn check_says_what_it_understood_and_what_looks_wrong() {
    let scratch = tempfile::tempdir().unwrap();
    let summary = parsed(run_in("check tray.pddl --json", scratch.path()));
    assert_eq!(summary["objects"], json!({"dish": ["glass", "bowl", "plate"]}));
    assert_eq!(
        (&summary["subgoals"], &summary["skills"][1], &summary["warnings"]),
        (&json!(8), &json!(["load", 3]), &json!([]))
    );
    assert_eq!(summary["always"], json!(["(always (not (spilled)))"]));
    assert_eq!(parsed(run_in("check stacking.pddl --json", scratch.path()))["domain"], "stacking");

    let check = |rest: &str| {
        let problem = format!(
            "(define (problem p) (:objects a - crate s - shelf)\n(:init (on a s) (clear a))\n{rest})"
        );
        fs::write(scratch.path().join("p.pddl"), problem).unwrap();
        run_in("check stacking.pddl TMP/p.pddl", scratch.path())
    };
    let warned = check("(:goal (and (holding a) (heavy a))) (:constraints (always (not (fragile s))))");
    assert!(warned.status.success());
    for warning in [
        "p.pddl:3: (holding a) is out of reach: (pick a s) needs (hand-empty)",
        "; (heavy a) is out of reach",
        "no subgoal is applicable at the start",
        "no skill can bring about the failure set",
        "stacking.pddl:9: the skill `pick` can never be used",
    ] {
        assert!(said(&warned).contains(warning), "{}", said(&warned));
    }
    let refused = check("(:goal (holdng a))");
    assert!(
        refused.status.code() == Some(2)
            && said(&refused).contains("p.pddl:3: unknown predicate `holdng` (did you mean `holding`?)")
    );
}

#[test]
fn a_killed_training_goes_on_from_its_checkpoint_to_the_same_model() {
    let scratch = tempfile::tempdir().unwrap();
    let scratch = scratch.path();
    succeed("record demonstrations plug-insertion --episodes 3 --out TMP/demos", scratch);
    succeed("record episodes plug-insertion --episodes 12 --out TMP/log", scratch);
    for (kind, training) in [
        ("verifier", "verifier TMP/demos --chunk 4 --steps 750"),
        ("value", "value TMP/log --domain plug-insertion.pddl --risk learned --budget 200 --steps 120"),
    ] {
        succeed(&format!("train {training} --out TMP/{kind}-whole"), scratch);
        let (command, out) = (format!("train {training} --out TMP/{kind}"), scratch.join(kind));
        let mut cut = start(&command, scratch);
        while !out.join("checkpoint-training.safetensors").exists() {
            assert!(cut.try_wait().unwrap().is_none());
            std::thread::yield_now();
        }
        cut.kill().unwrap();
        cut.wait().unwrap();
        assert!(said(&succeed(&command, scratch)).contains("Going on from a checkpoint"));
        let weights = |folder: &Path| fs::read(folder.join("weights.safetensors")).unwrap();
        assert!(weights(&out) == weights(&scratch.join(format!("{kind}-whole"))));
        assert!(!out.join("checkpoint-training.safetensors").exists());
    }
}

#[test]
fn a_model_is_whole_between_the_two_renames_of_a_save() {
    let scratch = tempfile::tempdir().unwrap();
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/models/plug-insertion");
    for (from, to) in
        [("value/manifest.json", "manifest.json"), ("value-expectile/manifest.json", "manifest.next.json")]
    {
        fs::copy(shipped.join(from), scratch.path().join(to)).unwrap();
    }
    for weights in ["value", "value-expectile"] {
        fs::copy(
            shipped.join(weights).join("weights.safetensors"),
            scratch.path().join("weights.safetensors"),
        )
        .unwrap();
        succeed("profile plug-insertion --model TMP --widths 1 --repeats 1", scratch.path());
    }
}

/// A limit on the size of files makes writes fail as a full disk does.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_earlier_results_whole() {
    fn contents(path: &Path) -> Vec<Vec<u8>> {
        let Ok(entries) = fs::read_dir(path) else { return vec![fs::read(path).unwrap()] };
        let mut all: Vec<_> = entries.flat_map(|entry| contents(&entry.unwrap().path())).collect();
        all.sort();
        all
    }
    let scratch = tempfile::tempdir().unwrap();
    let scratch = scratch.path();
    fs::write(scratch.join("tray.pddl"), include_str!("../../fixtures/tasks/tray.pddl")).unwrap();
    for seed in [0, 1] {
        fs::write(
            scratch.join(format!("spec{seed}")),
            format!("episodes = 20\nseeds = [{seed}]\ntasks = [{{ files = ['tray.pddl'] }}]"),
        )
        .unwrap();
    }
    for command in [
        "collect tray.pddl --episodes 20 --out log --seed SEED",
        "train value log --domain tray.pddl --steps 12 --out model --seed SEED",
        "study specSEED --out study",
    ] {
        assert!(limited(":", &command.replace("SEED", "0"), scratch).status.success());
        let before = contents(scratch);
        let full = limited("trap '' XFSZ; ulimit -f 1", &command.replace("SEED", "1"), scratch);
        assert!(full.status.code() == Some(1) && said(&full).contains("cannot write"), "{full:?}");
        assert!(contents(scratch) == before, "{command}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn input_past_a_limit_is_refused_by_name_within_2_gib() {
    let scratch = tempfile::tempdir().unwrap();
    let objects: String = (0..300).map(|at| format!(" o{at}")).collect();
    let task = |action: &str| {
        format!("(define (domain d) (:predicates (p ?x) (q)) (:action a {action})) (define (problem p) (:objects{objects}) (:goal (q)))").into_bytes()
    };
    let claim = [&b"SUBGDEMO\x01\0\0\0\x01\x01\xfd"[..], &(1_u64 << 40).to_le_bytes()].concat();
    let cases = [
        ("plan", vec![b' '; 33 << 20], "bytes in a task file"),
        ("plan", b"(a)".repeat(10 << 20), "words and lists"),
        ("plan", vec![b'('; 200_000], "nested brackets"),
        ("plan", [&b"{\"nodes\": ["[..], &[b'['; 200_000]].concat(), "input:1"),
        ("plan", task(":parameters (?a ?b ?c ?d ?e ?f) :effect (and (p ?a) (q))"), "ground subgoals"),
        (
            "plan",
            task(
                ":precondition (forall (?a ?b ?c ?d ?e ?f) (or (not (p ?a)) (p ?f))) :effect (and (q) (forall (?x) (p ?x)))",
            ),
            "past the limit",
        ),
        (
            "plan",
            task(":effect (and (q) (forall (?x) (probabilistic 0.5 (p ?x))))"),
            "outcomes of one subgoal",
        ),
        ("train policy --out out", claim, "past the limit"),
        ("train value --domain domain --out out", vec![b'x'; 65 << 20], "bytes in a line of a log"),
        ("study --out out", vec![b'#'; 2 << 20], "bytes in a spec"),
    ];
    fs::write(scratch.path().join("domain"), task("")).unwrap();
    for (command, bytes, cause) in cases {
        fs::write(scratch.path().join("input"), bytes).unwrap();
        let output = limited("ulimit -v 2097152", &format!("{command} input"), scratch.path());
        assert!(output.status.code() == Some(2) && said(&output).contains(cause), "{cause}: {output:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn many_small_things_are_read_or_refused_within_2_gib() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("task"), include_str!("../../fixtures/tasks/tray.pddl")).unwrap();
    let request = |count: usize, each: &dyn Fn(usize) -> String| {
        let nodes = Vec::from_iter((0..count).map(each)).join(",");
        format!(
            "{{\"scene\": {{\"graph\": {{\"goal\": \"(and)\", \"always\": \"(and)\"}}, \"nodes\": [{nodes}]}}}}\n"
        )
    };
    let node = |at: usize| format!(r#"{{"id":{at},"a":1}}"#);
    let nested = |_| format!(r#"{{"id":"a","b":[{}0]}}"#, r#"{"c":1},"#.repeat(180_000));
    let requests = [request(700_000, &node), request(165_000, &node), request(1, &nested)].concat();
    fs::write(scratch.path().join("requests"), requests).unwrap();
    let output = limited("ulimit -v 2097152", "serve task --budget 1 < requests", scratch.path());
    let is_refused: Vec<_> =
        output.stdout.lines().map(|line| line.unwrap().contains("past the limit")).collect();
    assert!(
        output.status.success() && is_refused == [true, false, false],
        "{is_refused:?} {}",
        said(&output)
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut serving = start("serve tray.pddl", Path::new(""));
    drop(serving.stdout.take());
    writeln!(serving.stdin.as_mut().unwrap(), "{{\"facts\": []}}").unwrap();
    let output = serving.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn serves_memory_is_level_over_100_000_requests() {
    let mut serving = start("serve stacking.pddl stacking-3.json --budget 4 --threads 1", Path::new(""));
    let (mut input, output) = (serving.stdin.take().unwrap(), BufReader::new(serving.stdout.take().unwrap()));
    let scene = include_str!("../../fixtures/tasks/stacking-3.json").replace('\n', " ");
    let feeder = std::thread::spawn(move || {
        for number in 0..100_000 {
            match number % 10 {
                0 => writeln!(
                    input,
                    "{{\"scene\": {}}}",
                    scene.replace("0.2", &number.to_string()).replace("eggs", &format!("e{number}"))
                ),
                1 => input.write_all(b"\xff{\"facts\": [\n"),
                2 => writeln!(input, "{{\"facts\": [\"(on x{number} left)\"]}}"),
                _ => writeln!(
                    input,
                    "{{\"facts\": [\"(holding anvil)\", \"(clear {})\"]}}",
                    ["left", "right"][number % 2]
                ),
            }
            .unwrap();
        }
        input
    });
    let resident = |line: &str| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<usize>().ok();
    let (mut kibibytes, mut errors) = (Vec::new(), 0);
    for (number, line) in (1..=100_000).zip(output.lines()) {
        errors += usize::from(line.unwrap().starts_with("{\"error\""));
        if number % 20_000 == 0 {
            kibibytes.extend(
                fs::read_to_string(format!("/proc/{}/status", serving.id()))
                    .unwrap()
                    .lines()
                    .find_map(resident),
            );
        }
    }
    drop(feeder.join().unwrap());
    assert!(serving.wait().unwrap().success());
    assert!(errors == 20_000 && kibibytes[4] < kibibytes[0] + 2048, "{errors} errors, {kibibytes:?}");
}
