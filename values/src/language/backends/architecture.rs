//! What a network is, whichever kind of file holds it. candle takes these numbers on trust, so they are checked here.

use candle_transformers::models::llama::LlamaConfig;
use serde::Deserialize;
use serde_json::Value;

/// The most tokens in a sequence, whatever the model allows.
const MOST_TOKENS: usize = 32_768;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Family {
    Llama,
    Qwen2,
}

pub(super) struct Architecture {
    pub family: Family,
    /// Qwen2 has the same settings.
    pub config: LlamaConfig,
}

/// A tensor's name in safetensors, its name in GGUF, and its shape.
pub(super) type Weight = (String, String, Vec<usize>);

/// The first setting with which candle would give other probabilities than transformers does.
fn unsupported(config: &Value, family: Family) -> Option<&'static str> {
    let head_size = config["hidden_size"].as_u64().zip(config["num_attention_heads"].as_u64());
    let head_size = head_size.and_then(|(hidden, heads)| hidden.checked_div(heads));
    let checks = [
        ("quantization_config", false),
        ("attention_bias", family == Family::Qwen2),
        ("mlp_bias", false),
        ("use_sliding_window", family == Family::Llama),
        ("hidden_act", matches!(config["hidden_act"].as_str(), Some("silu" | "swish"))),
        ("head_dim", head_size.is_none() || config["head_dim"].as_u64() == head_size),
        ("rope_scaling", family == Family::Llama && config["rope_scaling"]["rope_type"] == "llama3"),
    ];
    let is_set = |name| !matches!(config[name], Value::Null | Value::Bool(false));
    checks.into_iter().find(|&(name, is_fine)| !is_fine && is_set(name)).map(|(name, _)| name)
}

impl Architecture {
    /// From settings in the form of `config.json`.
    pub fn new(mut config: Value) -> Result<Self, String> {
        let family = Family::deserialize(&config["model_type"]).map_err(|_| {
            let family = &config["model_type"];
            format!(
                "its architecture is {family}; only `llama` and `qwen2` run here, but a server can run others"
            )
        })?;
        // Version 5 of transformers moved these settings.
        let rope = config["rope_parameters"].take();
        if rope.is_object() {
            config["rope_theta"] = rope["rope_theta"].clone();
            if rope["rope_type"] != "default" {
                config["rope_scaling"] = rope;
            }
        }
        if config["rope_scaling"]["rope_type"] == "default" {
            config["rope_scaling"].take();
        }
        if let Some(name) = unsupported(&config, family) {
            return Err(format!(
                "its `{name}` is {}, which does not run here, but a server can run it",
                config[name]
            ));
        }
        // candle would refuse a null that stands for a default, or an odd id of a token that is never used here.
        if let Value::Object(fields) = &mut config {
            fields.retain(|name, value| !value.is_null() && !name.ends_with("_token_id"));
        }
        let mut config =
            LlamaConfig::deserialize(config).map_err(|error| format!("its settings: {error}"))?;
        config.max_position_embeddings = config.max_position_embeddings.min(MOST_TOKENS);
        let (hidden, heads, key_heads) =
            (config.hidden_size, config.num_attention_heads, config.num_key_value_heads());
        let counts = [
            config.num_hidden_layers,
            config.intermediate_size,
            config.vocab_size,
            config.max_position_embeddings,
        ];
        if counts.contains(&0) || [hidden, heads, key_heads].contains(&0) {
            return Err("one of its sizes, or its number of layers or of heads, is 0".into());
        }
        if !hidden.is_multiple_of(heads.saturating_mul(2)) || !heads.is_multiple_of(key_heads) {
            return Err(
                "its numbers of heads do not divide its hidden size into heads of an even size".into()
            );
        }
        Ok(Self { family, config })
    }

    /// Every tensor that the network reads.
    pub fn weights(&self) -> impl Iterator<Item = Weight> {
        let LlamaConfig { hidden_size: hidden, intermediate_size: inner, vocab_size, .. } = self.config;
        let keys = hidden / self.config.num_attention_heads * self.config.num_key_value_heads();
        let mut layer = vec![
            ("self_attn.q_proj", "attn_q", "weight", vec![hidden, hidden]),
            ("self_attn.k_proj", "attn_k", "weight", vec![keys, hidden]),
            ("self_attn.v_proj", "attn_v", "weight", vec![keys, hidden]),
            ("self_attn.o_proj", "attn_output", "weight", vec![hidden, hidden]),
            ("mlp.gate_proj", "ffn_gate", "weight", vec![inner, hidden]),
            ("mlp.up_proj", "ffn_up", "weight", vec![inner, hidden]),
            ("mlp.down_proj", "ffn_down", "weight", vec![hidden, inner]),
            ("input_layernorm", "attn_norm", "weight", vec![hidden]),
            ("post_attention_layernorm", "ffn_norm", "weight", vec![hidden]),
        ];
        if self.family == Family::Qwen2 {
            layer.extend([0, 1, 2].map(|at| (layer[at].0, layer[at].1, "bias", vec![layer[at].3[0]])));
        }
        let layers = (0..self.config.num_hidden_layers).flat_map(move |number| {
            layer.clone().into_iter().map(move |(name, gguf, kind, shape)| {
                (format!("model.layers.{number}.{name}.{kind}"), format!("blk.{number}.{gguf}.{kind}"), shape)
            })
        });
        let mut rest = vec![
            ("model.embed_tokens.weight", "token_embd.weight", vec![vocab_size, hidden]),
            ("model.norm.weight", "output_norm.weight", vec![hidden]),
        ];
        if self.config.tie_word_embeddings != Some(true) {
            rest.push(("lm_head.weight", "output.weight", vec![vocab_size, hidden]));
        }
        layers.chain(rest.into_iter().map(|(name, gguf, shape)| (name.into(), gguf.into(), shape)))
    }
}

/// Whether the tensor `name` was `found`, with the `expected` shape.
pub(super) fn check_shape(name: &str, found: Option<&[usize]>, expected: &[usize]) -> Result<(), String> {
    match found {
        Some(found) if found == expected => Ok(()),
        Some(found) => {
            Err(format!("the tensor `{name}` is {found:?}, and its settings call for {expected:?}"))
        }
        None => Err(format!("it lacks the tensor `{name}`")),
    }
}
