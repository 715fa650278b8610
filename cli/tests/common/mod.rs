use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

/// Starts the command among the fixture tasks. `TMP` stands for `scratch`.
pub fn start(arguments: &str, scratch: &Path) -> Child {
    Command::new(env!("CARGO_BIN_EXE_subgoal"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/tasks"))
        .args(arguments.split(' ').map(|argument| argument.replace("TMP", scratch.to_str().unwrap())))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub fn run_in(arguments: &str, scratch: &Path) -> Output {
    start(arguments, scratch).wait_with_output().unwrap()
}

pub fn parsed(output: Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
