//! A network of candle-transformers, run over many sequences so that what they share is computed once.

use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, Tensor};
use candle_nn::{Activation, VarBuilder, ops};
use candle_transformers::models::{llama, quantized_llama, qwen2};

use super::architecture::{Architecture, Family};
use crate::Error;

/// The most tokens in one pass, which bounds the memory that attention takes.
const PASS: usize = 256;

/// The most checkpoints. Each holds the keys and values of all its tokens.
const CHECKPOINTS: usize = 6;

/// A network, with the keys and values of the tokens that it has read. A clone shares the weights.
#[derive(Clone)]
pub(super) enum Decoder {
    Llama(llama::Llama, llama::Cache),
    Qwen2(qwen2::ModelForCausalLM),
    QuantisedLlama(quantized_llama::ModelWeights),
}

impl Decoder {
    /// The shapes of `weights` must have been checked, since candle's Llama panics at a layer that does not fit.
    pub fn new(architecture: &Architecture, weights: VarBuilder) -> candle_core::Result<Self> {
        let config = architecture.config.clone().into_config(false);
        if architecture.family == Family::Llama {
            let cache = llama::Cache::new(true, DType::F32, &config, weights.device())?;
            return Ok(Self::Llama(llama::Llama::load(weights, &config)?, cache));
        }
        let config = qwen2::Config {
            vocab_size: config.vocab_size,
            hidden_size: config.hidden_size,
            intermediate_size: config.intermediate_size,
            num_hidden_layers: config.num_hidden_layers,
            num_attention_heads: config.num_attention_heads,
            num_key_value_heads: config.num_key_value_heads,
            max_position_embeddings: config.max_position_embeddings,
            tie_word_embeddings: config.tie_word_embeddings,
            rope_theta: config.rope_theta.into(),
            rms_norm_eps: config.rms_norm_eps,
            hidden_act: Activation::Silu,
            // candle applies the window even when it is turned off.
            sliding_window: config.max_position_embeddings,
            use_sliding_window: false,
            max_window_layers: 0,
        };
        qwen2::ModelForCausalLM::new(&config, weights).map(Self::Qwen2)
    }

    /// Reads `tokens`, `[1, count]`, after `known` others. It gives the logits after the last one alone.
    fn forward(&mut self, tokens: &Tensor, known: usize) -> candle_core::Result<Tensor> {
        match self {
            Self::Llama(model, cache) => model.forward(tokens, known, cache),
            Self::Qwen2(model) => model.forward(tokens, known),
            Self::QuantisedLlama(model) => model.forward(tokens, known),
        }
    }
}

/// The last sequence that was run, and decoders that have read ever more of it, each with its number of tokens.
/// candle's caches cannot be cut back, so a sequence goes on from a clone that was made where it branches off.
#[derive(Default)]
struct Trail {
    tokens: Vec<u32>,
    checkpoints: Vec<(usize, Decoder)>,
}

pub(super) struct Network {
    /// It has read nothing.
    blank: Decoder,
    device: Device,
    most_tokens: usize,
    /// The next call most often starts with the same tokens as the last.
    trail: Mutex<Trail>,
    /// Of the configuration and the weights.
    pub digest: u32,
}

impl Network {
    pub fn new(blank: Decoder, architecture: &Architecture, device: Device, digest: u32) -> Self {
        let most_tokens = architecture.config.max_position_embeddings;
        Self { blank, device, most_tokens, trail: Mutex::default(), digest }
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
        // In sorted order the sequences walk their tree depth first, so only checkpoints on one path are needed.
        sequences.sort_unstable();
        sequences.dedup();
        let shared: Vec<_> = sequences.windows(2).map(|pair| known_start(pair[1], pair[0])).collect();
        let kept = || self.trail.lock().unwrap_or_else(PoisonError::into_inner);
        let mut trail = std::mem::take(&mut *kept());
        for (place, sequence) in sequences.iter().enumerate() {
            // The lengths at which later sequences leave this one.
            let forks = shared[place..].iter().scan(usize::MAX, |least, &length| {
                *least = length.min(*least);
                Some(*least)
            });
            let mut forks: Vec<_> = forks.collect();
            forks.dedup();
            // Where a call leaves the last one, the next is likely to leave it.
            forks.extend((place == 0).then(|| known_start(sequence, &trail.tokens)));
            let next = self.run(sequence, &forks, &mut trail)?;
            if next.iter().any(|logarithm| logarithm.is_nan()) {
                return Err(Error::WrongModel(
                    "the model's weights are damaged: its probabilities are NaN".into(),
                ));
            }
            read(sequence, &next);
        }
        *kept() = trail;
        Ok(())
    }

    /// The logarithms of the probabilities after `sequence`. It leaves checkpoints at its end and at the lengths `forks`.
    fn run(&self, sequence: &[u32], forks: &[usize], trail: &mut Trail) -> Result<Vec<f32>, Error> {
        let Trail { tokens, checkpoints } = trail;
        let (start, last) = (known_start(sequence, tokens), tokens.len());
        *tokens = sequence.to_vec();
        checkpoints.retain(|(length, _)| *length <= start);
        // The end of the last sequence is used up, unless it is a fork.
        let used_up = checkpoints.pop_if(|(length, _)| *length == last && !forks.contains(length));
        let (mut known, mut decoder) =
            used_up.or_else(|| checkpoints.last().cloned()).unwrap_or_else(|| (0, self.blank.clone()));
        loop {
            let ahead = forks.iter().copied().filter(|&fork| fork > known);
            let end = ahead.fold(sequence.len().min(known + PASS), usize::min);
            let logits =
                decoder.forward(&Tensor::new(&sequence[known..end], &self.device)?.unsqueeze(0)?, known)?;
            known = end;
            if end == sequence.len() || forks.contains(&end) {
                if checkpoints.len() == CHECKPOINTS {
                    // The first is the start that most prompts share.
                    checkpoints.remove(1);
                }
                checkpoints.push((end, decoder.clone()));
            }
            if end == sequence.len() {
                return Ok(ops::log_softmax(&logits.flatten_all()?, 0)?.to_vec1()?);
            }
        }
    }
}

/// How many tokens of `sequence` need not be run after `known`. Its last one always must.
fn known_start(sequence: &[u32], known: &[u32]) -> usize {
    sequence[..sequence.len() - 1].iter().zip(known).take_while(|(a, b)| a == b).count()
}
