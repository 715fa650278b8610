//! A model as transformers stores it: `config.json`, and weights in one or more safetensors files.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;

use super::architecture::{Architecture, check_shape};
use super::chat::Chat;
use super::hub::Repository;
use super::network::{Decoder, Network};
use crate::Error;

const INDEX: &str = "model.safetensors.index.json";

fn files(repository: &Repository) -> Result<Vec<PathBuf>, Error> {
    if !repository.has_cached(INDEX)
        && let Some(whole) = repository.file("model.safetensors")?
    {
        return Ok(vec![whole]);
    }
    let index = repository.json(INDEX)?;
    let shards =
        index["weight_map"].as_object().into_iter().flatten().filter_map(|(_, shard)| shard.as_str());
    shards.collect::<BTreeSet<_>>().into_iter().map(|shard| repository.required(shard)).collect()
}

pub(super) fn load(repository: &Repository, device: Device) -> Result<(Chat, Network), Error> {
    if repository.file("config.json")?.is_none() {
        return Err(
            repository.unusable("there is no `config.json`; for a GGUF model, add `/` and its file's name")
        );
    }
    // What can be refused from small files is, before any weights are downloaded.
    let (config, mut digest) = (repository.json("config.json")?, crc32fast::Hasher::new());
    digest.update(config.to_string().as_bytes());
    let architecture = Architecture::new(config).map_err(|cause| repository.unusable(cause))?;
    let early = repository.is_remote().then(|| Chat::load(repository)).transpose()?;

    let mut stored = HashMap::new();
    for path in files(repository)? {
        let bytes =
            std::fs::read(&path).map_err(|cause| subgoal_learn::Error::Read { path: path.clone(), cause })?;
        digest.update(&bytes);
        let loaded = candle_core::safetensors::load_buffer(&bytes, &device);
        stored.extend(
            loaded.map_err(|error| subgoal_learn::Error::Unusable { path, cause: error.to_string() })?,
        );
    }
    // Each stored tensor is freed as it is widened, so that the model is never held in both precisions.
    let mut weights = HashMap::new();
    for (name, _, shape) in architecture.weights() {
        check_shape(&name, stored.get(&name).map(Tensor::dims), &shape)
            .map_err(|cause| repository.unusable(cause))?;
        // candle counts 8-bit floats as floats, but they mean nothing without their scales.
        let kind = stored[&name].dtype();
        if !matches!(kind, DType::F16 | DType::BF16 | DType::F32 | DType::F64) {
            let cause =
                format!("the tensor `{name}` is of type {kind:?}; only F16, BF16, F32 and F64 run here");
            return Err(repository.unusable(cause));
        }
        let widened = stored[&name].to_dtype(DType::F32)?;
        stored.remove(&name);
        weights.insert(name, widened);
    }
    let decoder = Decoder::new(&architecture, VarBuilder::from_tensors(weights, DType::F32, &device))?;
    let chat = early.map_or_else(|| Chat::load(repository), Ok)?;
    Ok((chat, Network::new(decoder, &architecture, device, digest.finalize())))
}
