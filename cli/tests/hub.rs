//! Finding a model by name, against a hub on loopback.
#![cfg(feature = "language-models")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::channel;

/// Asks for a model that has moved. Returns the error, and the heads of the requests.
fn ask(folder: &Path, variables: &[(&str, &str)]) -> (String, String) {
    ask_for("us/old", folder, variables)
}

fn ask_for(model: &str, folder: &Path, variables: &[(&str, &str)]) -> (String, String) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
        while stream.read_line(&mut head).unwrap() > 2 {}
        sender.send(head.to_lowercase()).unwrap();
        let location = "Location: /us/new/resolve/main/config.json";
        write!(stream.get_mut(), "HTTP/1.1 307 X\r\n{location}\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    std::fs::write(
        folder.join("question.json"),
        r#"{"task": "Go.", "criteria": ["safe"], "candidates": ["Walk."]}"#,
    )
    .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_subgoal"));
    command.current_dir(folder).args(["judge", "question.json", "--lm", model]);
    let output = command
        .env_clear()
        .env("HOME", folder)
        .env("HF_ENDPOINT", endpoint)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    (String::from_utf8(output.stderr).unwrap(), heads.try_iter().collect())
}

fn write(folder: &Path, path: &str, text: &str) {
    std::fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
    std::fs::write(folder.join(path), text).unwrap();
}

#[test]
fn a_renamed_model_is_refused_with_its_new_name() {
    let (error, _) = ask(tempfile::tempdir().unwrap().path(), &[]);
    assert!(error.contains(r#"has moved to "us/new""#), "{error}");
}

#[test]
fn offline_nothing_is_asked_for() {
    let (error, heads) = ask(tempfile::tempdir().unwrap().path(), &[("HF_HUB_OFFLINE", "1")]);
    assert!(error.contains("`config.json` is not in the cache") && heads.is_empty(), "{error}");
}

#[test]
fn the_token_is_that_of_the_login_and_not_a_file_beside_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "elsewhere/token", "unrelated");
    let variables = [("HF_HUB_CACHE", "elsewhere/hub"), ("HF_TOKEN", "")];
    assert!(!ask(folder.path(), &variables).1.contains("authorization"));
    write(folder.path(), ".cache/huggingface/token", "login\n");
    assert!(ask(folder.path(), &variables).1.contains("authorization: bearer login"));
    assert!(!ask(folder.path(), &[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]).1.contains("authorization"));
    assert!(ask(folder.path(), &[("HUGGING_FACE_HUB_TOKEN", "older")]).1.contains("bearer older"));
    write(folder.path(), "hf/token", "expanded");
    assert!(ask(folder.path(), &[("HF_HOME", "~/$NAME"), ("NAME", "hf")]).1.contains("bearer expanded"));
}

#[test]
fn the_cache_follows_xdg_cache_home() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "xdg/huggingface/hub/models--us--old/refs/main", "abc");
    write(
        folder.path(),
        "xdg/huggingface/hub/models--us--old/snapshots/abc/config.json",
        r#"{"model_type": "gpt2"}"#,
    );
    let (error, heads) = ask(folder.path(), &[("XDG_CACHE_HOME", "xdg")]);
    assert!(error.contains("gpt2") && heads.is_empty(), "{error}");
}

#[test]
fn a_gguf_file_is_named_after_its_repository_and_needs_no_other_file() {
    let folder = tempfile::tempdir().unwrap();
    let (_, heads) = ask_for("us/old/small.gguf", folder.path(), &[]);
    assert!(heads.starts_with("head /us/old/resolve/main/small.gguf "), "{heads}");

    write(folder.path(), ".cache/huggingface/hub/models--us--old/refs/main", "abc");
    write(folder.path(), ".cache/huggingface/hub/models--us--old/snapshots/abc/small.gguf", "damaged");
    let (error, heads) = ask_for("us/old/small.gguf", folder.path(), &[]);
    assert!(error.contains("small.gguf: it is no GGUF file") && heads.is_empty(), "{error}");
}
