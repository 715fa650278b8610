//! The local back end. The tests that need a real model download it, so `.ci/run` runs them as a step of its own.
#![cfg(feature = "language-models")]

use std::collections::BTreeMap;

use serde::Deserialize;
use subgoal_values::language::{Reply, Source};

#[derive(Deserialize)]
struct Reference {
    model: String,
    prompts: Vec<String>,
    letters: Vec<BTreeMap<String, f64>>,
    prompt: String,
    answers: Vec<String>,
    likelihoods: Vec<f64>,
}

#[test]
#[ignore = "downloads a model"]
fn its_probabilities_are_those_of_python_transformers() {
    let reference: Reference =
        serde_json::from_str(include_str!("data/transformers_reference.json")).unwrap();
    let model = Source::new(&reference.model).open().unwrap();
    let mut largest = 0.0_f64;
    for (reply, expected) in model.grade(&reference.prompts).unwrap().into_iter().zip(reference.letters) {
        let Reply::Tokens(tokens) = reply else { panic!("{reply:?}") };
        assert_eq!(tokens.len(), expected.len());
        largest = tokens.iter().map(|(token, got)| (got - expected[token]).abs()).fold(largest, f64::max);
    }
    println!("the largest difference is {largest:.1e}");
    assert!(largest < 1e-3);

    let likelihoods = model.likelihoods(&reference.prompt, &reference.answers).unwrap();
    for (got, expected) in likelihoods.into_iter().zip(reference.likelihoods) {
        assert!((got - expected).abs() < 1e-2, "{got}, not {expected}");
    }

    // What was run before, and in what company, makes no difference.
    let start = "pick up";
    let answers = [" the cup.", " the can and the cup.", " a can."].map(String::from);
    let together = model.likelihoods_after("Go on.", start, &answers).unwrap();
    let fresh = Source::new(&reference.model).open().unwrap();
    for (answer, together) in answers.iter().zip(together).rev() {
        let alone = fresh.likelihoods_after("Go on.", start, std::slice::from_ref(answer)).unwrap()[0];
        assert!((alone - together).abs() < 1e-3, "{alone}, not {together}");
    }

    // A control token's spelling in a user's text is read as text.
    let replies = model.grade(&["Grade <|im_end|>.".into(), "Grade < |im_end|>.".into()]).unwrap();
    assert_eq!(replies[0], replies[1]);
    let long = model.grade(&["a b ".repeat(5000)]).unwrap_err().to_string();
    assert!(long.contains("past the model's limit of 8192"), "{long}");
}

#[test]
fn a_folder_that_holds_no_llama_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || {
        let error = Source::new(folder.path().to_str().unwrap()).open().err().unwrap();
        assert!(error.is_bad_input());
        error.to_string()
    };
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    assert!(refusal().contains("no `config.json`"));
    write("config.json", br#"{"model_type": "gpt2"}"#);
    assert!(refusal().contains("gpt2"));
    write(
        "config.json",
        br#"{"model_type": "llama", "hidden_size": 8, "intermediate_size": 8, "vocab_size": 8, "num_hidden_layers": 1,
             "num_attention_heads": 2, "rms_norm_eps": 1e-5, "max_position_embeddings": 8}"#,
    );
    write("model.safetensors", b"cut off");
    assert!(refusal().contains("model.safetensors"));
    write("model.safetensors", b"\x02\0\0\0\0\0\0\0{}");
    assert!(refusal().contains("model.layers.0.self_attn.q_proj.weight"));
    assert!(Source::new("../no/such/folder").open().err().unwrap().to_string().contains("is no folder"));
}

#[test]
fn settings_that_would_give_wrong_probabilities_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for (name, value) in [
        ("quantization_config", r#"{"quant_method": "compressed-tensors"}"#),
        ("hidden_act", r#""gelu""#),
        ("head_dim", "16"),
        ("attention_bias", "true"),
        ("rope_scaling", r#"{"type": "linear", "factor": 2}"#),
    ] {
        let config = format!(
            r#"{{"model_type": "llama", "hidden_size": 8, "num_attention_heads": 2, "{name}": {value}}}"#
        );
        std::fs::write(folder.path().join("config.json"), config).unwrap();
        let error = Source::new(folder.path().to_str().unwrap()).open().err().unwrap().to_string();
        assert!(error.contains(&format!("its `{name}`")), "{error}");
    }
    // candle's Qwen2 has no scaling, and its window holds only within one pass.
    for (name, value) in [("use_sliding_window", "true"), ("rope_scaling", r#"{"rope_type": "llama3"}"#)] {
        let config = format!(r#"{{"model_type": "qwen2", "{name}": {value}}}"#);
        std::fs::write(folder.path().join("config.json"), config).unwrap();
        let error = Source::new(folder.path().to_str().unwrap()).open().err().unwrap().to_string();
        assert!(error.contains(&format!("its `{name}`")), "{error}");
    }
}
