//! A frozen image encoder: the first layers of DINOv2, and a spatial softmax over its patches.
//!
//! A policy needs to know where things are, which pooling would lose. The spatial softmax (Levine et al., 2016) gives for each
//! channel the mean place at which it is high.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::dinov2::DinoVisionTransformer;
use rayon::prelude::*;
use subgoal_learn::Device;

use crate::{Embedding, Error};

/// DINOv2's side of a patch and width of an attention head, and the colours that it was trained to expect.
const PATCH: usize = 14;
const HEAD: usize = 64;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// The side of the images that it was trained on.
const LARGEST: usize = 518;

/// One camera's picture.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// The camera's name.
    pub camera: &'a str,
    /// The pixels in a row.
    pub width: usize,
    /// Red, green and blue for each pixel, row by row from the top.
    pub pixels: &'a [u8],
}

/// Turns a frame's images into the [`Embedding`] of an observation.
#[derive(Debug)]
pub struct Encoder {
    network: DinoVisionTransformer,
    device: candle_core::Device,
    size: usize,
    layers: usize,
    checksum: crc32fast::Hasher,
}

impl Encoder {
    /// A side that keeps a frame cheap enough for a control loop on one core.
    pub const SIZE: usize = 112;
    /// As many layers of the small model have about the weights of SV-VLA's encoder.
    pub const LAYERS: usize = 4;

    /// Reads the first `layers` of a DINOv2 from its `model.safetensors`, as Hugging Face has it for `facebook/dinov2-small`.
    /// Images are scaled to `size` pixels a side, which is a multiple of 14.
    pub fn load(file: &Path, size: usize, layers: usize, device: Device) -> Result<Self, Error> {
        if !(2 * PATCH..=LARGEST).contains(&size) || !size.is_multiple_of(PATCH) || layers == 0 {
            return Err(Error::Mismatch(format!(
                "an encoder has a `size` from {} to {LARGEST} in steps of {PATCH}, and 1 or more `layers`, not {size} and {layers}",
                2 * PATCH
            )));
        }
        let bytes = std::fs::read(file)
            .map_err(|cause| subgoal_learn::Error::Read { path: file.to_owned(), cause })?;
        let device = device.open()?;
        let network = network(&bytes, layers, &device).map_err(|cause| subgoal_learn::Error::Unusable {
            path: file.to_owned(),
            cause: format!("this is no DINOv2 with {layers} layers in the layout of Hugging Face: {cause}"),
        })?;
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&bytes);
        checksum.update(format!("{size} {layers}").as_bytes());
        Ok(Self { network, device, size, layers, checksum })
    }

    /// The embedding of one frame. The order of its images does not matter.
    pub fn encode(&self, images: &[Image]) -> Result<Embedding, Error> {
        let mut images = images.to_vec();
        images.sort_by_key(|image| image.camera);
        if images.is_empty() || images.windows(2).any(|pair| pair[0].camera == pair[1].camera) {
            return Err(Error::Mismatch("a frame has one image from each of one or more cameras".into()));
        }
        let inputs = images.iter().map(|image| self.input(image)).collect::<Result<Vec<_>, _>>()?;
        let mut checksum = self.checksum.clone();
        images.iter().for_each(|image| checksum.update(format!("\0{}", image.camera).as_bytes()));
        let numbers = self.places(&Tensor::cat(&inputs, 0)?)?.flatten_all()?.to_vec1()?;
        Ok(Embedding::new(checksum.finalize().into(), numbers))
    }

    /// The same for many frames, on the threads of the current pool.
    pub fn encode_all(&self, frames: &[Vec<Image>]) -> Result<Vec<Embedding>, Error> {
        frames.par_iter().map(|images| self.encode(images)).collect()
    }

    /// `[1, 3, size, size]`
    fn input(&self, &Image { camera, width, pixels }: &Image) -> Result<Tensor, Error> {
        let height = pixels.len().checked_div(width.saturating_mul(3)).unwrap_or(0);
        if height == 0 || 3 * width * height != pixels.len() {
            let count = pixels.len();
            return Err(Error::Mismatch(format!(
                "the {count} bytes from `{camera}` are no rows of {width} RGB pixels"
            )));
        }
        let colours =
            Tensor::from_slice(pixels, (1, height, width, 3), &self.device)?.to_dtype(DType::F32)?;
        // Interpolation alone would skip pixels of a large image.
        let pooled = colours
            .permute((0, 3, 1, 2))?
            .avg_pool2d(((height / self.size).max(1), (width / self.size).max(1)))?;
        let [mean, deviation] = [MEAN, DEVIATION].map(|it| Tensor::from_slice(&it, (3, 1, 1), &self.device));
        let scaled = (pooled.upsample_bilinear2d(self.size, self.size, false)? / 255.0)?;
        Ok(scaled.broadcast_sub(&mean?)?.broadcast_div(&deviation?)?)
    }

    /// `[images, channels, 2]`: across and down, from -1 to 1.
    fn places(&self, inputs: &Tensor) -> candle_core::Result<Tensor> {
        let patches = self
            .network
            .get_intermediate_layers(inputs, &[self.layers - 1], false, false, false)?
            .squeeze(0)?;
        // The model's own last normalisation suits only its last layer.
        let centred = patches.broadcast_sub(&patches.mean_keepdim(2)?)?;
        let standard = centred.broadcast_div(&(centred.sqr()?.mean_keepdim(2)? + 1e-6)?.sqrt()?)?;
        let side = self.size / PATCH;
        let place = |index: usize| 2.0 * index as f32 / (side - 1) as f32 - 1.0;
        let grid = (0..side * side).flat_map(|patch| [place(patch % side), place(patch / side)]);
        let grid = Tensor::from_iter(grid, &self.device)?.reshape((side * side, 2))?;
        candle_nn::ops::softmax_last_dim(&standard.transpose(1, 2)?.contiguous()?)?.broadcast_matmul(&grid)
    }
}

/// candle's model has the tensors of Meta's own code, with a classifier on top.
fn network(
    bytes: &[u8],
    layers: usize,
    device: &candle_core::Device,
) -> candle_core::Result<DinoVisionTransformer> {
    let stored = candle_core::safetensors::load_buffer(bytes, device)?;
    let get = |name: &str| {
        stored.get(name).cloned().ok_or_else(|| candle_core::Error::msg(format!("it has no `{name}`")))
    };
    let width = get("layernorm.weight")?.dims1()?;
    if width == 0 || !width.is_multiple_of(HEAD) {
        candle_core::bail!("its width of {width} is no multiple of {HEAD}");
    }
    let mut tensors = HashMap::from([
        ("cls_token".to_owned(), get("embeddings.cls_token")?),
        ("pos_embed".to_owned(), get("embeddings.position_embeddings")?),
        ("head.weight".to_owned(), Tensor::zeros((1000, 2 * width), DType::F32, device)?),
        ("head.bias".to_owned(), Tensor::zeros(1000, DType::F32, device)?),
    ]);
    for part in ["weight", "bias"] {
        tensors.insert(format!("norm.{part}"), get(&format!("layernorm.{part}"))?);
        tensors.insert(
            format!("patch_embed.proj.{part}"),
            get(&format!("embeddings.patch_embeddings.projection.{part}"))?,
        );
    }
    for layer in 0..layers {
        let theirs = |name: String| get(&format!("encoder.layer.{layer}.{name}"));
        let mut put = |name: String, tensor| tensors.insert(format!("blocks.{layer}.{name}"), tensor);
        for (number, part) in [(1, "weight"), (2, "bias")] {
            put(format!("ls{number}.gamma"), theirs(format!("layer_scale{number}.lambda1"))?);
            for name in ["norm1", "norm2", "mlp.fc1", "mlp.fc2"] {
                put(format!("{name}.{part}"), theirs(format!("{name}.{part}"))?);
            }
            let [query, key, value] =
                ["query", "key", "value"].map(|it| theirs(format!("attention.attention.{it}.{part}")));
            put(format!("attn.qkv.{part}"), Tensor::cat(&[query?, key?, value?], 0)?);
            put(format!("attn.proj.{part}"), theirs(format!("attention.output.dense.{part}"))?);
        }
    }
    DinoVisionTransformer::new(
        VarBuilder::from_tensors(tensors, DType::F32, device),
        layers,
        width,
        width / HEAD,
    )
}
