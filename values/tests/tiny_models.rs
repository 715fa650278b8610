//! Each architecture and file format, on tiny models that are made here and held against Python's transformers.
#![cfg(feature = "language-models")]

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use candle_core::quantized::gguf_file::{self, Value as Field};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};
use serde_json::{Value, json};
use subgoal_values::language::{LanguageModel, Source};

const TEMPLATE: &str = "{{ bos_token }}{{ messages[0].content }}{{ '\n' }}";

fn reference() -> Value {
    serde_json::from_str(include_str!("data/tiny_reference.json")).unwrap()
}

/// One token for each character, spelt as byte-level vocabularies do.
fn vocabulary() -> Vec<String> {
    ('!'..='~').chain(['Ġ', 'Ċ']).map(String::from).chain(["<s>".into()]).collect()
}

fn write_tokenizer(folder: &Path) {
    let vocab: BTreeMap<_, _> = vocabulary().into_iter().zip(0..).collect();
    let tokenizer = json!({
        "added_tokens": [{"id": 96, "content": "<s>", "special": true, "single_word": false, "lstrip": false,
                          "rstrip": false, "normalized": false}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false},
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    });
    std::fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
}

/// The same numbers as `tiny_reference.py` makes.
fn numbers(name: &str, shape: &[usize]) -> Tensor {
    let number = |place| {
        let noise = u64::from(crc32fast::hash(format!("{name} {place}").as_bytes())).pow(2) % 1009;
        (noise as f32 / 1009.0 - 0.5) * 0.5 + f32::from(name.contains("norm"))
    };
    Tensor::from_iter((0..shape.iter().product::<usize>()).map(number), &Device::Cpu)
        .unwrap()
        .reshape(shape)
        .unwrap()
}

/// A model of the reference, which a test may damage before it is written.
struct Tiny {
    config: Value,
    /// By their names in safetensors and in GGUF.
    tensors: Vec<(String, String, Tensor)>,
    fields: BTreeMap<String, Field>,
}

impl Tiny {
    fn new(name: &str) -> Self {
        let config = reference()["models"][name]["config"].clone();
        let (family, mut tensors) = (config["model_type"].as_str().unwrap(), Vec::new());
        let mut add = |name: String, gguf: String, shape: &[usize]| {
            let has_bias =
                family == "qwen2" && ["q_proj", "k_proj", "v_proj"].iter().any(|it| name.ends_with(it));
            for (kind, shape) in
                [("weight", shape)].into_iter().chain(has_bias.then(|| ("bias", &shape[..1])))
            {
                let name = format!("{name}.{kind}");
                tensors.push((name.clone(), format!("{gguf}.{kind}"), numbers(&name, shape)));
            }
        };
        add("model.embed_tokens".into(), "token_embd".into(), &[97, 64]);
        add("model.norm".into(), "output_norm".into(), &[64]);
        if config["tie_word_embeddings"] == false {
            add("lm_head".into(), "output".into(), &[97, 64]);
        }
        for layer in 0..2 {
            for (name, gguf, shape) in [
                ("input_layernorm", "attn_norm", &[64][..]),
                ("self_attn.q_proj", "attn_q", &[64, 64]),
                ("self_attn.k_proj", "attn_k", &[32, 64]),
                ("self_attn.v_proj", "attn_v", &[32, 64]),
                ("self_attn.o_proj", "attn_output", &[64, 64]),
                ("post_attention_layernorm", "ffn_norm", &[64]),
                ("mlp.gate_proj", "ffn_gate", &[96, 64]),
                ("mlp.up_proj", "ffn_up", &[96, 64]),
                ("mlp.down_proj", "ffn_down", &[64, 96]),
            ] {
                add(format!("model.layers.{layer}.{name}"), format!("blk.{layer}.{gguf}"), shape);
            }
        }
        let own = [
            ("embedding_length", Field::U32(64)),
            ("feed_forward_length", Field::U32(96)),
            ("block_count", Field::U32(2)),
            ("context_length", Field::U32(512)),
            ("attention.head_count", Field::U32(4)),
            ("attention.head_count_kv", Field::U32(2)),
            ("attention.layer_norm_rms_epsilon", Field::F32(1e-5)),
            ("rope.dimension_count", Field::U32(16)),
            ("rope.freq_base", Field::F32(500.0)),
        ];
        let text = |text: &str| Field::String(text.into());
        let common = [
            ("general.architecture", text(family)),
            ("tokenizer.chat_template", text(TEMPLATE)),
            ("tokenizer.ggml.model", text("gpt2")),
            ("tokenizer.ggml.pre", text(if family == "qwen2" { "qwen2" } else { "smollm" })),
            ("tokenizer.ggml.tokens", Field::Array(vocabulary().into_iter().map(Field::String).collect())),
            ("tokenizer.ggml.merges", Field::Array(Vec::new())),
            ("tokenizer.ggml.bos_token_id", Field::U32(96)),
        ];
        let own = own.map(|(key, value)| (format!("{family}.{key}"), value));
        let fields = own.into_iter().chain(common.map(|(key, value)| (key.into(), value))).collect();
        Self { config, tensors, fields }
    }

    fn write_safetensors(&self, folder: &Path) {
        let tensors: HashMap<_, _> =
            self.tensors.iter().map(|(name, _, tensor)| (name, tensor.clone())).collect();
        candle_core::safetensors::save(&tensors, folder.join("model.safetensors")).unwrap();
        std::fs::write(folder.join("config.json"), self.config.to_string()).unwrap();
        let chat = json!({"chat_template": TEMPLATE, "bos_token": "<s>"});
        std::fs::write(folder.join("tokenizer_config.json"), chat.to_string()).unwrap();
        write_tokenizer(folder);
    }

    fn write_gguf(&self, path: &Path, kind: GgmlDType) {
        let quantise = |name: &str, tensor: &Tensor| {
            let mut tensor = tensor.clone();
            // llama.cpp's Llama turns neighbours in a head together, and transformers' turns its two halves.
            if self.config["model_type"] == "llama" && (name.contains("attn_q") || name.contains("attn_k")) {
                tensor = tensor.reshape(((), 2, 8, 64))?.transpose(1, 2)?.reshape(tensor.shape())?;
            }
            QTensor::quantize(&tensor, if tensor.rank() == 1 { GgmlDType::F32 } else { kind })
        };
        let tensors =
            Vec::from_iter(self.tensors.iter().map(|(_, name, it)| (name, quantise(name, it).unwrap())));
        let tensors = Vec::from_iter(tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)));
        let fields = Vec::from_iter(self.fields.iter().map(|(key, value)| (key.as_str(), value)));
        gguf_file::write(&mut std::fs::File::create(path).unwrap(), &fields, &tensors).unwrap();
    }
}

fn open(path: &Path) -> Arc<dyn LanguageModel> {
    Source::new(path.to_str().unwrap()).open().unwrap()
}

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let error = Source::new(path.to_str().unwrap()).open().err().unwrap();
    assert!(error.is_bad_input() && error.to_string().contains(cause), "{error}");
}

#[track_caller]
fn assert_as_in_transformers(path: &Path, name: &str, tolerance: f64) {
    let reference = reference();
    let answers: Vec<String> = serde_json::from_value(reference["answers"].clone()).unwrap();
    let got = open(path).likelihoods(reference["prompt"].as_str().unwrap(), &answers).unwrap();
    let expected = &reference["models"][name]["likelihoods"];
    let is_near = |place: usize| (got[place] - expected[place].as_f64().unwrap()).abs() < tolerance;
    assert!((0..answers.len()).all(is_near), "{name}: {got:?}, not {expected}");
}

#[test]
fn safetensors_give_the_likelihoods_of_python_transformers() {
    for name in ["llama", "llama3", "qwen2"] {
        let folder = tempfile::tempdir().unwrap();
        Tiny::new(name).write_safetensors(folder.path());
        assert_as_in_transformers(folder.path(), name, 1e-3);
    }
}

#[test]
fn a_gguf_file_alone_gives_them_too_up_to_its_quantisation() {
    for name in ["llama", "qwen2"] {
        for (kind, tolerance) in [(GgmlDType::F32, 1e-3), (GgmlDType::Q8_0, 0.3)] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("tiny model.gguf");
            Tiny::new(name).write_gguf(&path, kind);
            assert_as_in_transformers(&path, name, tolerance);
        }
    }
}

#[test]
fn what_was_run_before_and_in_what_company_makes_no_difference() {
    // They fork more often along one path than there are checkpoints.
    let answers: Vec<_> = (0..12).map(|length| format!("{}z.", "a".repeat(length))).collect();
    for name in ["llama", "qwen2"] {
        let (folder, tiny) = (tempfile::tempdir().unwrap(), Tiny::new(name));
        let gguf = folder.path().join("tiny.gguf");
        tiny.write_safetensors(folder.path());
        tiny.write_gguf(&gguf, GgmlDType::F32);
        for path in [folder.path(), &gguf] {
            let model = open(path);
            for (prompt, start) in
                [("Go on.", ""), ("Go on.", "aaz.a"), ("Go off.", "b"), ("Go", ""), ("Go on.", "a")]
            {
                let together = model.likelihoods_after(prompt, start, &answers).unwrap();
                for (answer, together) in answers.iter().zip(together) {
                    let alone =
                        open(path).likelihoods_after(prompt, start, std::slice::from_ref(answer)).unwrap()[0];
                    assert!((alone - together).abs() < 1e-3, "{alone}, not {together}");
                }
            }
        }
    }
}

#[test]
fn a_folder_means_its_safetensors_or_else_its_only_gguf_file() {
    let (folder, tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama"));
    let [first, second] = ["a.gguf", "b.gguf"].map(|name| folder.path().join(name));
    assert_refused(&first, "there is no `a.gguf`");
    tiny.write_gguf(&first, GgmlDType::Q8_0);
    assert_eq!(open(folder.path()).fingerprint(), open(&first).fingerprint());
    tiny.write_gguf(&second, GgmlDType::Q4_0);
    assert_ne!(open(&first).fingerprint(), open(&second).fingerprint());
    assert_refused(folder.path(), "2 GGUF files");

    // Stored results are keyed by this digest, so it must not change.
    tiny.write_safetensors(folder.path());
    let weights = std::fs::read(folder.path().join("model.safetensors")).unwrap();
    let digest = crc32fast::hash(&[tiny.config.to_string().into_bytes(), weights].concat());
    assert_eq!(open(folder.path()).fingerprint(), format!("{digest:08x}"));
}

#[test]
fn a_gguf_file_with_an_unknown_tokenizer_takes_the_one_beside_it() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama"));
    tiny.fields.remove("tokenizer.ggml.pre");
    tiny.write_gguf(&folder.path().join("tiny.gguf"), GgmlDType::F32);
    assert_refused(folder.path(), "`tokenizer.json` must lie beside it");
    write_tokenizer(folder.path());
    assert_as_in_transformers(folder.path(), "llama", 1e-3);
}

#[test]
fn tensors_that_do_not_fit_are_refused_by_name() {
    for name in ["llama", "qwen2"] {
        let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new(name));
        let gguf = folder.path().join("tiny.gguf");
        let check = |tiny: &Tiny, [in_safetensors, in_gguf]: [&str; 2]| {
            tiny.write_safetensors(folder.path());
            tiny.write_gguf(&gguf, GgmlDType::Q8_0);
            assert_refused(folder.path(), in_safetensors);
            assert_refused(&gguf, in_gguf);
        };
        tiny.tensors.last_mut().unwrap().2 = numbers("", &[64, 32]);
        check(&tiny, ["1.mlp.down_proj.weight` is [64, 32]", "1.ffn_down.weight` is [64, 32]"]);
        tiny.tensors.pop();
        check(&tiny, ["lacks the tensor `model.layers.1.mlp.down", "lacks the tensor `blk.1.ffn_down"]);
    }
}

#[test]
fn weights_that_are_no_numbers_give_an_error() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama"));
    tiny.tensors[1].2 = Tensor::full(f32::NAN, 64, &Device::Cpu).unwrap();
    tiny.write_safetensors(folder.path());
    let error = open(folder.path()).grade(&["Go.".into()]).unwrap_err();
    assert!(error.to_string().contains("weights are damaged"), "{error}");
}

#[test]
fn a_gguf_file_that_cannot_run_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tiny.gguf");
    for (key, value, cause) in [
        ("general.architecture", Field::String("gemma3".into()), "gemma3"),
        ("general.alignment", Field::U32(0), "header is damaged"),
        ("llama.attention.head_count", Field::U32(0), "is 0"),
        ("llama.attention.head_count_kv", Field::U32(3), "do not divide"),
        ("llama.block_count", Field::U32(u32::MAX), "blk.2.attn_q.weight"),
        ("llama.rope.scaling.type", Field::String("yarn".into()), "yarn"),
        ("llama.expert_count", Field::U32(8), "several experts"),
        ("split.count", Field::U16(2), "several files"),
        ("tokenizer.chat_template", Field::U32(0), "no chat template"),
    ] {
        let mut tiny = Tiny::new("llama");
        tiny.fields.insert(key.into(), value);
        tiny.write_gguf(&path, GgmlDType::Q8_0);
        assert_refused(&path, cause);
    }
    let mut tiny = Tiny::new("llama");
    tiny.tensors.push((String::new(), "rope_freqs.weight".into(), numbers("", &[8])));
    tiny.write_gguf(&path, GgmlDType::Q8_0);
    assert_refused(&path, "rope_freqs.weight");
}

#[test]
fn a_gguf_file_that_is_cut_off_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tiny.gguf");
    for name in ["llama", "qwen2"] {
        let mut tiny = Tiny::new(name);
        // If candle cannot read the output layer, it takes the embeddings instead.
        tiny.tensors.sort_by_key(|(_, name, _)| name == "output.weight");
        tiny.write_gguf(&path, GgmlDType::Q8_0);
        let whole = std::fs::read(&path).unwrap();
        for length in [0, 3, 100, 3000, whole.len() / 2, whole.len() - 100] {
            std::fs::write(&path, &whole[..length]).unwrap();
            assert_refused(&path, "tiny.gguf");
        }
    }
}
