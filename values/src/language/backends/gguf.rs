//! A model as llama.cpp stores it: one GGUF file with the settings, the vocabulary, the chat template and the weights.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use candle_core::quantized::gguf_file::{Content, Value};
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use candle_transformers::models::quantized_llama::{MAX_SEQ_LEN, ModelWeights};
use serde_json::json;
use subgoal_engine::BoxError;
use tokenizers::Tokenizer;
use tokenizers::pre_tokenizers::{byte_level::ByteLevel, digits::Digits, sequence::Sequence};

use super::architecture::{Architecture, Family, check_shape};
use super::chat::{self, Chat};
use super::hub::Repository;
use super::network::{Decoder, Network};
use crate::Error;

fn text<'a>(content: &'a Content, key: &str) -> Option<&'a str> {
    content.metadata.get(key)?.to_string().ok().map(String::as_str)
}

fn number(content: &Content, key: &str) -> Option<u64> {
    content.metadata.get(key)?.to_u64().ok()
}

fn architecture(content: &Content) -> Result<Architecture, String> {
    let family = text(content, "general.architecture");
    let key = |name| format!("{}.{name}", family.unwrap_or_default());
    let count = |name| number(content, &key(name));
    let real = |name| content.metadata.get(&key(name)).and_then(|value| value.to_f32().ok());
    let architecture = Architecture::new(json!({
        "model_type": family,
        "hidden_size": count("embedding_length"),
        "intermediate_size": count("feed_forward_length"),
        "vocab_size": content.tensor_infos.get("token_embd.weight").and_then(|it| it.shape.dims().first()),
        "num_hidden_layers": count("block_count"),
        "num_attention_heads": count("attention.head_count"),
        "num_key_value_heads": count("attention.head_count_kv"),
        "head_dim": count("rope.dimension_count"),
        "max_position_embeddings": count("context_length"),
        "rms_norm_eps": real("attention.layer_norm_rms_epsilon"),
        "rope_theta": real("rope.freq_base"),
        "rope_scaling": text(content, &key("rope.scaling.type")).filter(|kind| *kind != "none"),
        "tie_word_embeddings": !content.tensor_infos.contains_key("output.weight"),
    }))?;
    if number(content, "split.count") > Some(1) || count("expert_count") > Some(1) {
        return Err(
            "a model in several files or with several experts does not run here, but a server can run it"
                .into(),
        );
    }
    let mut unread: BTreeSet<_> = content.tensor_infos.keys().collect();
    for (_, name, shape) in architecture.weights() {
        check_shape(&name, content.tensor_infos.get(&name).map(|it| it.shape.dims()), &shape)?;
        unread.remove(&name);
    }
    // candle would pass over biases, and over Llama 3's `rope_freqs`, and give wrong probabilities.
    match unread.first() {
        Some(name) => Err(format!("its tensor `{name}` does not run here, but a server can run it")),
        None => Ok(architecture),
    }
}

/// The file only names the rule that splits a text into words, and candle guesses at a rule that it does not know.
fn own_tokenizer(content: &Content) -> candle_core::Result<Option<Tokenizer>> {
    let Some(rule @ ("qwen2" | "smollm")) = text(content, "tokenizer.ggml.pre") else { return Ok(None) };
    let mut tokenizer = Tokenizer::from_gguf(content)?;
    if rule == "smollm" {
        let steps = vec![Digits::new(true).into(), ByteLevel::default().add_prefix_space(false).into()];
        tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
    }
    Ok(Some(tokenizer))
}

fn chat(content: &Content, repository: &Repository) -> Result<Chat, BoxError> {
    let template = text(content, "tokenizer.chat_template").ok_or(chat::NO_TEMPLATE)?;
    let tokenizer = match own_tokenizer(content)? {
        Some(tokenizer) => tokenizer,
        None => chat::read_tokenizer(&repository.file("tokenizer.json")?.ok_or(
            "its tokenizer is not Qwen2's or SmolLM's, so the original model's `tokenizer.json` must lie beside it",
        )?)?,
    };
    let [bos, eos] = ["bos", "eos"].map(|name| {
        let id = content.metadata.get(&format!("tokenizer.ggml.{name}_token_id")).map(Value::to_u32);
        id.and_then(|id| tokenizer.id_to_token(id.ok()?)).unwrap_or_default()
    });
    Ok(Chat::new(tokenizer, template, &bos, &eos)?)
}

fn read(
    mut file: BufReader<File>,
    repository: &Repository,
    device: Device,
) -> Result<(Chat, Network), BoxError> {
    let content = Content::read(&mut file)
        .map_err(|cause| format!("it is no GGUF file that can be read here: {cause}"))?;
    let (mut architecture, chat) = (architecture(&content)?, chat(&content, repository)?);
    let decoder = match architecture.family {
        Family::Llama => {
            let most_tokens = &mut architecture.config.max_position_embeddings;
            *most_tokens = MAX_SEQ_LEN.min(*most_tokens);
            // If candle cannot read the output layer, it silently takes the embeddings instead.
            if architecture.config.tie_word_embeddings == Some(false) {
                content.tensor(&mut file, "output.weight", &device)?;
            }
            Decoder::QuantisedLlama(ModelWeights::from_gguf(content, &mut file, &device)?)
        }
        // candle's quantised Qwen2 cannot be cloned, so it would read the whole prompt again for every answer.
        Family::Qwen2 => {
            let mut weights = HashMap::new();
            for (name, stored, _) in architecture.weights() {
                weights.insert(name, content.tensor(&mut file, &stored, &device)?.dequantize(&device)?);
            }
            Decoder::new(&architecture, VarBuilder::from_tensors(weights, DType::F32, &device))?
        }
    };
    let mut digest = crc32fast::Hasher::new();
    file.rewind()?;
    while !file.fill_buf()?.is_empty() {
        digest.update(file.buffer());
        file.consume(file.buffer().len());
    }
    Ok((chat, Network::new(decoder, &architecture, device, digest.finalize())))
}

/// Loads the file at `path`, which is one of `repository`'s.
pub(super) fn load(path: &Path, repository: &Repository, device: Device) -> Result<(Chat, Network), Error> {
    let file = File::open(path).map_err(|cause| subgoal_learn::Error::Read { path: path.into(), cause })?;
    // candle trusts parts of the header: it divides by the alignment that is given there, for one.
    let loaded = catch_unwind(AssertUnwindSafe(|| read(BufReader::new(file), repository, device)));
    loaded.unwrap_or_else(|_| Err("its header is damaged".into())).map_err(|cause| match cause.downcast() {
        Ok(own) => *own,
        Err(cause) => subgoal_learn::Error::Unusable { path: path.into(), cause: cause.to_string() }.into(),
    })
}
