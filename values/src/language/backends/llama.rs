//! A Llama-family network, run over many sequences so that what they share is computed once.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hasher;
use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use serde_json::Value;

use super::decoder::{Config, Decoder, Node, Past};
use super::hub::Repository;
use crate::Error;

/// The most tokens in one pass, which bounds the memory that attention takes.
const PASS: usize = 256;

/// The most tokens in a sequence, whatever the model allows.
const MOST_TOKENS: usize = 32_768;

pub(super) struct Network {
    decoder: Decoder,
    most_tokens: usize,
    /// The last sequence that was run. The next call most often starts with the same tokens.
    last: Mutex<(Vec<u32>, Past)>,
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

/// The first setting with which the decoder would give other probabilities than transformers' does.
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
    let config: Config = serde_json::from_value(config)
        .map_err(|error| repository.unusable(format_args!("config.json: {error}")))?;
    if config.hidden_size == 0 || config.num_hidden_layers == 0 {
        return Err(repository.unusable("config.json: the hidden size or the number of layers is 0"));
    }
    let heads = [config.num_attention_heads, config.key_heads()];
    if heads.contains(&0)
        || !config.hidden_size.is_multiple_of(heads[0])
        || !heads[0].is_multiple_of(heads[1])
    {
        return Err(repository.unusable("config.json: the numbers of heads do not divide the hidden size"));
    }
    Ok(config)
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

fn check_types(tensors: &HashMap<String, Tensor>) -> Result<(), String> {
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
    Ok(())
}

impl Network {
    pub fn load(repository: &Repository, settings: Settings, device: Device) -> Result<Self, Error> {
        let Settings(config, mut digest) = settings;
        let tensors = read_tensors(repository, &device, &mut digest)?;
        check_types(&tensors).map_err(|cause| repository.unusable(cause))?;
        // Each stored tensor is freed as it is widened, so that the model is never held in both precisions.
        let widened = tensors.into_iter().map(|(name, tensor)| Ok((name, tensor.to_dtype(DType::F32)?)));
        let tensors = widened.collect::<Result<_, candle_core::Error>>()?;
        let decoder = Decoder::load(&VarBuilder::from_tensors(tensors, DType::F32, &device), &config)
            .map_err(|error| {
                repository.unusable(format_args!("its weights do not fit config.json: {error}"))
            })?;
        Ok(Self {
            decoder,
            most_tokens: config.max_position_embeddings.min(MOST_TOKENS),
            last: Mutex::default(),
            digest: digest.finish(),
        })
    }

    /// Calls `read` once for each distinct sequence, with the logarithms of its next token's probabilities.
    pub fn after_each(
        &self,
        mut sequences: Vec<&[u32]>,
        mut read: impl FnMut(&[u32], &[f32]),
    ) -> Result<(), Error> {
        let most = self.most_tokens;
        if let Some(length) = sequences.iter().map(|it| it.len()).find(|length| !(1..=most).contains(length))
        {
            return Err(Error::Setting(format!(
                "a prompt of {length} tokens is past the model's limit of {most}"
            )));
        }
        sequences.sort_unstable();
        sequences.dedup();
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut tokens, mut past) = std::mem::take(&mut *last());

        // In sorted order the sequences walk their tree depth first, so a pass needs only the path that the last ended on.
        let mut waiting = &sequences[..];
        while let Some(first) = waiting.first() {
            tokens.truncate(known_start(first, &tokens));
            let mut path: Vec<u32> = (0..tokens.len() as u32).collect();
            past = past.select(&path)?;
            let (known, mut nodes, mut ends) = (path.len(), Vec::new(), Vec::new());
            for sequence in waiting {
                if nodes.len() == PASS {
                    break;
                }
                tokens.truncate(known_start(sequence, &tokens));
                path.truncate(tokens.len());
                for &token in sequence[tokens.len()..].iter().take(PASS - nodes.len()) {
                    tokens.push(token);
                    path.push((known + nodes.len()) as u32);
                    nodes.push(Node { token, path: path.clone() });
                }
                if tokens.len() == sequence.len() {
                    ends.push(nodes.len() as u32 - 1);
                }
            }
            for (sequence, next) in waiting.iter().zip(self.decoder.forward(&nodes, &ends, &mut past)?) {
                read(sequence, &next);
            }
            past = past.select(&path)?;
            waiting = &waiting[ends.len()..];
        }
        *last() = (tokens, past);
        Ok(())
    }
}

/// How many tokens of `sequence` need not be run after `known`. Its last one always must.
fn known_start(sequence: &[u32], known: &[u32]) -> usize {
    sequence[..sequence.len() - 1].iter().zip(known).take_while(|(a, b)| a == b).count()
}
