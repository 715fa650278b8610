//! A Llama-family network, run over many sequences so that what they share is computed once.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hasher;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig};

use serde_json::Value;

use super::hub::Repository;
use crate::Error;

/// The most tokens in one pass, which bounds the memory that attention takes.
const PASS: usize = 256;

/// The most tokens in a sequence, whatever the model allows.
const MOST_TOKENS: usize = 32_768;

pub(super) struct Network {
    llama: Llama,
    empty: Cache,
    config: Config,
    device: Device,
    /// Of the configuration and the weights.
    pub digest: u64,
}

/// A configuration that can be run here, and the digest so far.
pub(super) struct Settings(Config, crc32fast::Hasher);

impl Settings {
    pub fn read(repository: &Repository) -> Result<Self, Error> {
        let mut digest = crc32fast::Hasher::new();
        Ok(Self(read_config(repository, &mut digest)?, digest))
    }
}

/// The first setting with which candle's Llama would give other probabilities than transformers' does.
fn unsupported(config: &Value) -> Option<&'static str> {
    let head_size = config["hidden_size"].as_u64().zip(config["num_attention_heads"].as_u64());
    let head_size = head_size.and_then(|(hidden, heads)| hidden.checked_div(heads));
    let rope = &config["rope_scaling"];
    let checks = [
        ("quantization_config", false),
        ("hidden_act", matches!(config["hidden_act"].as_str(), Some("silu" | "swish"))),
        ("head_dim", config["head_dim"].as_u64() == head_size),
        ("rope_scaling", rope["rope_type"] == "llama3"),
    ];
    checks.into_iter().find(|&(name, is_fine)| !is_fine && !config[name].is_null()).map(|(name, _)| name)
}

fn read_config(repository: &Repository, digest: &mut impl Hasher) -> Result<Config, Error> {
    let mut config = repository.json("config.json")?;
    digest.write(config.to_string().as_bytes());
    if config["model_type"] != "llama" || config["attention_bias"] == true || config["mlp_bias"] == true {
        return Err(repository.unusable(format_args!(
            "its `model_type` is {}; only `llama` with no biases runs here, but a server can run others",
            config["model_type"]
        )));
    }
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
    if let Some(name) = unsupported(&config) {
        let cause = format_args!(
            "its `{name}` is {}, which does not run here, but a server can run it",
            config[name]
        );
        return Err(repository.unusable(cause));
    }
    let config: LlamaConfig = serde_json::from_value(config)
        .map_err(|error| repository.unusable(format_args!("config.json: {error}")))?;
    let heads = [config.num_attention_heads, config.num_key_value_heads()];
    if heads.contains(&0)
        || !config.hidden_size.is_multiple_of(heads[0])
        || !heads[0].is_multiple_of(heads[1])
    {
        return Err(repository.unusable("config.json: the numbers of heads do not divide the hidden size"));
    }
    Ok(Config {
        max_position_embeddings: config.max_position_embeddings.min(MOST_TOKENS),
        ..config.into_config(false)
    })
}

fn read_tensors(
    repository: &Repository,
    device: &Device,
    digest: &mut impl Hasher,
) -> Result<HashMap<String, Tensor>, Error> {
    const INDEX: &str = "model.safetensors.index.json";
    let whole = if repository.has_cached(INDEX) { None } else { repository.file("model.safetensors")? };
    let paths = match whole {
        Some(path) => vec![path],
        None => {
            let index = repository.json(INDEX)?;
            let shards =
                index["weight_map"].as_object().into_iter().flatten().filter_map(|(_, shard)| shard.as_str());
            shards
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(|shard| repository.required(shard))
                .collect::<Result<_, _>>()?
        }
    };
    let mut tensors = HashMap::new();
    for path in paths {
        let bytes =
            std::fs::read(&path).map_err(|cause| subgoal_learn::Error::Read { path: path.clone(), cause })?;
        digest.write(&bytes);
        let loaded = candle_core::safetensors::load_buffer(&bytes, device);
        tensors.extend(
            loaded.map_err(|error| subgoal_learn::Error::Unusable { path, cause: error.to_string() })?,
        );
    }
    Ok(tensors)
}

/// candle panics on a layer whose tensors are missing or misshapen.
fn check_layers(tensors: &HashMap<String, Tensor>, config: &Config) -> Result<(), String> {
    // candle counts 8-bit floats as floats, but they mean nothing without their scales.
    let is_plain =
        |tensor: &Tensor| matches!(tensor.dtype(), DType::F16 | DType::BF16 | DType::F32 | DType::F64);
    if let Some((name, tensor)) =
        tensors.iter().find(|(name, tensor)| name.ends_with(".weight") && !is_plain(tensor))
    {
        return Err(format!(
            "the tensor `{name}` is of type {:?}; only F16, BF16, F32 and F64 run here",
            tensor.dtype()
        ));
    }
    let (hidden, inner) = (config.hidden_size, config.intermediate_size);
    let keys = hidden / config.num_attention_heads * config.num_key_value_heads;
    let shapes: [(_, &[usize]); 9] = [
        ("self_attn.q_proj", &[hidden, hidden]),
        ("self_attn.k_proj", &[keys, hidden]),
        ("self_attn.v_proj", &[keys, hidden]),
        ("self_attn.o_proj", &[hidden, hidden]),
        ("mlp.gate_proj", &[inner, hidden]),
        ("mlp.up_proj", &[inner, hidden]),
        ("mlp.down_proj", &[hidden, inner]),
        ("input_layernorm", &[hidden]),
        ("post_attention_layernorm", &[hidden]),
    ];
    (0..config.num_hidden_layers).flat_map(|layer| shapes.map(|shape| (layer, shape))).try_for_each(
        |(layer, (part, shape))| {
            let name = format!("model.layers.{layer}.{part}.weight");
            match tensors.get(&name).is_some_and(|tensor| tensor.dims() == shape) {
                true => Ok(()),
                false => Err(format!(
                    "config.json calls for a tensor `{name}` of shape {shape:?}, and there is none"
                )),
            }
        },
    )
}

impl Network {
    pub fn load(repository: &Repository, settings: Settings, device: Device) -> Result<Self, Error> {
        let Settings(config, mut digest) = settings;
        let tensors = read_tensors(repository, &device, &mut digest)?;
        check_layers(&tensors, &config).map_err(|cause| repository.unusable(cause))?;
        let llama = Llama::load(VarBuilder::from_tensors(tensors, DType::F32, &device), &config)
            .map_err(|error| repository.unusable(error))?;
        Ok(Self {
            llama,
            empty: Cache::new(true, DType::F32, &config, &device)?,
            config,
            device,
            digest: digest.finish(),
        })
    }

    /// Calls `read` once for each distinct sequence, with the logarithms of its next token's probabilities.
    pub fn after_each(
        &self,
        mut sequences: Vec<&[u32]>,
        mut read: impl FnMut(&[u32], &[f32]),
    ) -> Result<(), Error> {
        let most = self.config.max_position_embeddings;
        if let Some(length) = sequences.iter().map(|it| it.len()).find(|length| !(1..=most).contains(length))
        {
            return Err(Error::Setting(format!(
                "a prompt of {length} tokens is past the model's limit of {most}"
            )));
        }
        sequences.sort_unstable();
        sequences.dedup();
        // Each entry is some sequences, and the cache of the first `done` tokens, which they all share.
        let mut stack: Vec<_> =
            sequences.chunk_by(|a, b| a[0] == b[0]).map(|group| (group, 0, self.empty.clone())).collect();
        while let Some((mut group, done, mut cache)) = stack.pop() {
            let (first, last) = (group[0], group[group.len() - 1]);
            let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
            for start in (done..shared).step_by(PASS) {
                let end = shared.min(start + PASS);
                let logits = self.llama.forward(
                    &Tensor::new(&first[start..end], &self.device)?.unsqueeze(0)?,
                    start,
                    &mut cache,
                )?;
                if end == first.len() {
                    read(first, &candle_nn::ops::log_softmax(&logits.squeeze(0)?, 0)?.to_vec1()?);
                    group = &group[1..];
                }
            }
            stack.extend(
                group.chunk_by(|a, b| a[shared] == b[shared]).map(|group| (group, shared, cache.clone())),
            );
        }
        Ok(())
    }
}
