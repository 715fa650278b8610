//! The arithmetic of a Llama-family network, on a tree of tokens. Each token sees its ancestors alone, so one pass
//! serves many sequences.

use std::f32::consts::TAU;

use candle_core::{Device, Result, Tensor};
use candle_nn::{Linear, Module, RmsNorm, VarBuilder, linear_no_bias, ops, rms_norm, rotary_emb};
use serde::Deserialize;

/// What is read of `config.json`.
#[derive(Deserialize)]
pub(super) struct Config {
    pub hidden_size: usize,
    intermediate_size: usize,
    vocab_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    pub max_position_embeddings: usize,
    rms_norm_eps: f64,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeScaling>,
    tie_word_embeddings: Option<bool>,
}

/// Llama 3 slows its long waves down, to reach further than it was first trained to.
#[derive(Deserialize)]
struct RopeScaling {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl Config {
    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }

    /// The angle by which each pair of a head's numbers turns from one position to the next.
    fn frequencies(&self) -> Vec<f32> {
        let frequency = |pair: usize| {
            let plain =
                1.0 / self.rope_theta.unwrap_or(10_000.0).powf(2.0 * pair as f32 / self.head_size() as f32);
            let Some(scaling) = &self.rope_scaling else { return plain };
            let turns = scaling.original_max_position_embeddings * plain / TAU;
            let kept =
                (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
            let kept = kept.clamp(0.0, 1.0);
            plain * (kept + (1.0 - kept) / scaling.factor)
        };
        (0..self.head_size() / 2).map(frequency).collect()
    }
}

/// For each layer, the keys and the values of some tokens, as `[1, heads, tokens, head size]`.
#[derive(Default)]
pub(super) struct Past(Vec<[Tensor; 2]>);

impl Past {
    /// Only the tokens at `places`.
    pub fn select(&self, places: &[u32]) -> Result<Self> {
        let select = |tensor: &Tensor| tensor.index_select(&Tensor::new(places, tensor.device())?, 2);
        let layers = self.0.iter().filter(|_| !places.is_empty());
        Ok(Self(layers.map(|[keys, values]| Ok([select(keys)?, select(values)?])).collect::<Result<_>>()?))
    }
}

/// A token to run.
pub(super) struct Node {
    pub token: u32,
    /// The places of its ancestors and then its own, among the past tokens and those of the pass.
    pub path: Vec<u32>,
}

/// Where the tokens of a pass stand.
struct Positions {
    cosines: Tensor,
    sines: Tensor,
    /// 0 where a token may look, and elsewhere minus infinity.
    mask: Tensor,
}

struct Layer {
    attention_norm: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    mlp_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
    head_size: usize,
}

impl Layer {
    fn load(weights: &VarBuilder, config: &Config) -> Result<Self> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let keys = config.key_heads() * config.head_size();
        let linear = |name, inputs, outputs| linear_no_bias(inputs, outputs, weights.pp(name));
        let norm = |name| rms_norm(hidden, config.rms_norm_eps, weights.pp(name));
        Ok(Self {
            query: linear("self_attn.q_proj", hidden, hidden)?,
            key: linear("self_attn.k_proj", hidden, keys)?,
            value: linear("self_attn.v_proj", hidden, keys)?,
            output: linear("self_attn.o_proj", hidden, hidden)?,
            gate: linear("mlp.gate_proj", hidden, inner)?,
            up: linear("mlp.up_proj", hidden, inner)?,
            down: linear("mlp.down_proj", inner, hidden)?,
            attention_norm: norm("input_layernorm")?,
            mlp_norm: norm("post_attention_layernorm")?,
            head_size: config.head_size(),
        })
    }

    /// The rows after this layer, and its keys and values with theirs added.
    fn forward(
        &self,
        rows: &Tensor,
        at: &Positions,
        past: Option<&[Tensor; 2]>,
    ) -> Result<(Tensor, [Tensor; 2])> {
        let (count, size, normed) = (rows.dim(0)?, self.head_size, self.attention_norm.forward(rows)?);
        let heads = |linear: &Linear| {
            linear.forward(&normed)?.reshape((1, count, (), size))?.transpose(1, 2)?.contiguous()
        };
        let queries = rotary_emb::rope(&heads(&self.query)?, &at.cosines, &at.sines)?;
        let mut keys = rotary_emb::rope(&heads(&self.key)?, &at.cosines, &at.sines)?;
        let mut values = heads(&self.value)?;
        if let Some([past_keys, past_values]) = past {
            keys = Tensor::cat(&[past_keys, &keys], 2)?;
            values = Tensor::cat(&[past_values, &values], 2)?;
        }

        // The query heads that share a key head go in one matrix.
        let (_, key_heads, seen, _) = keys.dims4()?;
        let queries = (queries.reshape((1, key_heads, (), size))? / (size as f64).sqrt())?;
        let scores = queries.matmul(&keys.t()?)?.reshape(((), count, seen))?.broadcast_add(&at.mask)?;
        let attention = ops::softmax_last_dim(&scores)?.reshape((1, key_heads, (), seen))?;
        let mixed =
            attention.matmul(&values)?.reshape(((), count, size))?.transpose(0, 1)?.reshape((count, ()))?;
        let rows = (rows + self.output.forward(&mixed)?)?;

        let normed = self.mlp_norm.forward(&rows)?;
        let inner = (self.gate.forward(&normed)?.silu()? * self.up.forward(&normed)?)?;
        Ok(((rows + self.down.forward(&inner)?)?, [keys, values]))
    }
}

pub(super) struct Decoder {
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Linear,
    frequencies: Vec<f32>,
    device: Device,
}

impl Decoder {
    pub fn load(weights: &VarBuilder, config: &Config) -> Result<Self> {
        let layer = |number| Layer::load(&weights.pp(format!("model.layers.{number}")), config);
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let table = |name| weights.get((config.vocab_size, config.hidden_size), name);
        let embeddings = table("model.embed_tokens.weight")?;
        let head = if config.tie_word_embeddings == Some(true) {
            embeddings.clone()
        } else {
            table("lm_head.weight")?
        };
        Ok(Self {
            embeddings,
            layers,
            norm: rms_norm(config.hidden_size, config.rms_norm_eps, weights.pp("model.norm"))?,
            head: Linear::new(head, None),
            frequencies: config.frequencies(),
            device: weights.device().clone(),
        })
    }

    fn positions(&self, nodes: &[Node], seen: usize) -> Result<Positions> {
        let (mut angles, mut mask) = (Vec::new(), vec![f32::NEG_INFINITY; nodes.len() * seen]);
        for (node, row) in nodes.iter().zip(mask.chunks_mut(seen)) {
            angles.extend(self.frequencies.iter().map(|frequency| frequency * (node.path.len() - 1) as f32));
            node.path.iter().for_each(|&place| row[place as usize] = 0.0);
        }
        let angles = Tensor::from_vec(angles, (nodes.len(), ()), &self.device)?;
        let mask = Tensor::from_vec(mask, (nodes.len(), seen), &self.device)?;
        Ok(Positions { cosines: angles.cos()?, sines: angles.sin()?, mask })
    }

    /// Runs one or more `nodes`, and adds them to `past`. For those at the places `read`, it returns the logarithms of the
    /// next token's probabilities.
    pub fn forward(&self, nodes: &[Node], read: &[u32], past: &mut Past) -> Result<Vec<Vec<f32>>> {
        let known = past.0.first().map_or(Ok(0), |[keys, _]| keys.dim(2))?;
        let positions = self.positions(nodes, known + nodes.len())?;
        let tokens = Tensor::from_iter(nodes.iter().map(|node| node.token), &self.device)?;
        let (mut rows, mut before) =
            (self.embeddings.index_select(&tokens, 0)?, std::mem::take(&mut past.0).into_iter());
        for layer in &self.layers {
            let seen;
            (rows, seen) = layer.forward(&rows, &positions, before.next().as_ref())?;
            past.0.push(seen);
        }
        if read.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.norm.forward(&rows.index_select(&Tensor::new(read, &self.device)?, 0)?)?;
        ops::log_softmax(&self.head.forward(&rows)?, 1)?.to_vec2()
    }
}
