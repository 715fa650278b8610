//! `subgoal judge` against an OpenAI-compatible server on loopback, which each test scripts.
#![cfg(feature = "language-models")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

const KEY: &str = "sk-only-for-this-test";

/// Each request's head and body.
type Requests = Vec<(String, Value)>;

/// Judges one candidate. The server gives the answers in turn, and then the last for ever; with status 0 it hangs.
fn judge(answers: Vec<(u16, Value)>, flags: &str) -> (Output, Requests) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (url, seen) = (format!("http://{}/v1", listener.local_addr().unwrap()), Arc::clone(&requests));
    std::thread::spawn(move || {
        let mut hanging = Vec::new();
        for (stream, (status, body)) in
            listener.incoming().zip(answers.iter().chain(answers.last().into_iter().cycle()))
        {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head
                .lines()
                .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            seen.lock()
                .unwrap()
                .push((head, serde_json::from_reader(stream.by_ref().take(length.unwrap())).unwrap()));
            match status {
                0 => hanging.push(stream),
                _ => write!(
                    stream.get_mut(),
                    "HTTP/1.1 {status} X\r\nRetry-After: 0\r\nConnection: close\r\n\r\n{body}"
                )
                .unwrap(),
            }
        }
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let question = "\u{feff}{\"task\": \"Shelve the cup.\",\r\n\"criteria\": [\"safe\"], \"candidates\": [\"Carry it.\"]}";
    std::fs::write(&file, question).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_subgoal"));
    command.arg("judge").arg(file.path()).args(["--lm", &url, "--json"]).args(flags.split_whitespace());
    // A proxy that is not there must not stand between the command and its own machine.
    let output = command
        .env("OPENAI_API_KEY", KEY)
        .env("HTTPS_PROXY", "http://127.0.0.1:1")
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .output()
        .unwrap();
    assert!(!format!("{output:?}").contains(KEY), "{output:?}");
    (output, requests.lock().unwrap().clone())
}

/// A completion of these tokens, each with its list of alternatives.
fn completion(places: &[(&str, Value)]) -> (u16, Value) {
    let place = |(token, top): &(&str, Value)| {
        let top: Vec<_> = top
            .as_object()
            .unwrap()
            .iter()
            .map(|(token, it)| json!({"token": token, "logprob": it}))
            .collect();
        json!({"token": token, "top_logprobs": top})
    };
    let text: String = places.iter().map(|place| place.0).collect();
    let places: Vec<_> = places.iter().map(place).collect();
    (200, json!({"choices": [{"message": {"content": text}, "logprobs": {"content": places}}]}))
}

fn sure_of(token: &str) -> (u16, Value) {
    completion(&[(token, json!({token: 0.0}))])
}

fn score_and_coverage(output: &Output) -> [f64; 2] {
    assert!(output.status.success(), "{output:?}");
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answer["best"], 0);
    [&answer["scores"][0], &answer["coverage"]].map(|it| (it.as_f64().unwrap() * 1e6).round() / 1e6)
}

fn fails_with(output: &Output, cause: &str) {
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
}

#[test]
fn a_capped_list_is_renormalised_and_its_coverage_reported() {
    let top = json!({"A": 0.3_f64.ln(), " T": 0.1_f64.ln(), "The": 0.2_f64.ln()});
    let (output, requests) =
        judge(vec![completion(&[("A", top)])], "--lm-name small --lm-key-env OPENAI_API_KEY");
    assert_eq!(score_and_coverage(&output), [0.75, 0.4]);
    let [(head, body)] = &requests[..] else { panic!("{requests:?}") };
    assert!(head.starts_with("POST /v1/chat/completions ") && head.contains(&format!("Bearer {KEY}")));
    assert_eq!(
        (&body["model"], &body["logprobs"], &body["top_logprobs"]),
        (&json!("small"), &json!(true), &json!(20))
    );
}

#[test]
fn minus_9999_is_no_probability_at_all() {
    let answer = |letter: &str| completion(&[("x", json!({"A": -9999, "B": null, letter: 0.0}))]);
    assert_eq!(score_and_coverage(&judge(vec![answer("T")], "").0), [0.0, 1.0]);
    fails_with(&judge(vec![answer("No")], "--least-coverage 0").0, "only 0.0% of the probability");
}

#[test]
fn the_letter_is_found_after_a_label_but_not_in_a_sentence() {
    let sure = |tokens: &[&'static str]| {
        completion(&tokens.iter().map(|&it| (it, json!({it: 0.0}))).collect::<Vec<_>>())
    };
    assert_eq!(score_and_coverage(&judge(vec![sure(&["**", "Grade", ":", " A", "**"])], "").0), [1.0, 1.0]);
    let word = completion(&[("The", json!({"The": 0.7_f64.ln(), "A": 0.2_f64.ln()}))]);
    for prose in [sure(&["I", " cannot"]), sure(&["C", "andidate", " 1"]), word] {
        fails_with(&judge(vec![prose], "").0, "a sentence");
    }
}

#[test]
fn null_content_and_missing_or_false_log_probabilities_abstain() {
    let changed = |path: &str| {
        let mut answer = sure_of("A");
        *answer.1.pointer_mut(path).unwrap() = Value::Null;
        judge(vec![answer], "").0
    };
    fails_with(&changed("/choices/0/message/content"), "content is null");
    fails_with(&changed("/choices/0/logprobs/content"), "no log-probabilities");
    fails_with(&changed("/choices/0/logprobs"), "no log-probabilities");
    fails_with(&changed("/choices"), "no chat completion");
    fails_with(&judge(vec![completion(&[("A", json!({"A": 0.0, "T": 0.0}))])], "").0, "no probabilities");
}

#[test]
fn a_429_is_retried_a_bounded_number_of_times() {
    let busy = (429, json!({"error": {"message": "slow down"}}));
    let (output, requests) = judge(vec![busy.clone(), (503, json!("")), sure_of("A")], "");
    assert_eq!((score_and_coverage(&output), requests.len()), ([1.0, 1.0], 3));
    let (output, requests) = judge(vec![busy], "--lm-retries 2");
    fails_with(&output, "status 429: slow down");
    assert_eq!(requests.len(), 3);
}

#[test]
fn a_silent_server_times_out() {
    fails_with(
        &judge(vec![(0, Value::Null)], "--lm-timeout 0.3 --lm-retries 1").0,
        "timed out after 300ms (retries: 1)",
    );
}

#[test]
fn no_key_goes_to_another_server_unless_it_is_named() {
    let (output, requests) = judge(vec![(401, json!("who are you?"))], "");
    fails_with(&output, "no key was sent");
    assert!(!requests[0].0.contains(KEY));
}

#[test]
fn a_refused_key_is_not_retried_or_printed() {
    let (output, requests) = judge(
        vec![(401, json!({"error": {"message": format!("{KEY} is wrong")}}))],
        "--lm-key-env OPENAI_API_KEY",
    );
    fails_with(&output, "status 401: [the key] is wrong");
    assert_eq!(requests.len(), 1);
}

#[test]
fn fields_of_the_body_can_be_added_replaced_and_removed() {
    let fields = r#"--lm-body {"max_tokens":null,"max_completion_tokens":8,"top_logprobs":5}"#;
    let body = &judge(vec![sure_of("A")], fields).1[0].1;
    assert_eq!([&body["max_completion_tokens"], &body["top_logprobs"]], [8, 5]);
    assert!(body.get("max_tokens").is_none() && body["logprobs"] == true);
}

#[test]
fn tokens_of_reasoning_beside_empty_content_are_no_grade() {
    let (status, mut reply) = sure_of("A");
    reply["choices"][0]["message"] = json!({"content": "", "reasoning": "A"});
    fails_with(&judge(vec![(status, reply)], "").0, "still reasoning");
}
