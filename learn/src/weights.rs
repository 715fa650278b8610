use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use candle_core::{DType, Device, Tensor, Var};
use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::{Dense, Error};

/// The named tensors of one model. A network builds itself from these the same way whether it is about to
/// be trained or was read from a file.
#[derive(Clone, Debug)]
pub struct Weights {
    tensors: BTreeMap<String, Tensor>,
    source: Source,
    device: Device,
}

#[derive(Clone, Debug)]
enum Source {
    Fresh { rng: Pcg64Mcg, variables: Vec<Var> },
    Stored(PathBuf),
}

impl Weights {
    /// Weights that are drawn as they are asked for, and can be trained.
    pub fn fresh(seed: u64, device: &Device) -> Self {
        let source = Source::Fresh { rng: Pcg64Mcg::seed_from_u64(seed), variables: Vec::new() };
        Self { tensors: BTreeMap::new(), source, device: device.clone() }
    }

    pub(crate) fn stored(tensors: HashMap<String, Tensor>, path: PathBuf, device: &Device) -> Self {
        Self { tensors: tensors.into_iter().collect(), source: Source::Stored(path), device: device.clone() }
    }

    /// A copy that no longer trains or records gradients.
    pub fn frozen(&self) -> Result<Self, Error> {
        self.frozen_on(&self.device)
    }

    /// The same on `device`.
    pub fn frozen_on(&self, device: &Device) -> Result<Self, Error> {
        let copy = |(name, tensor): (&String, &Tensor)| {
            Ok((name.clone(), tensor.detach().copy()?.to_device(device)?))
        };
        let copies = self.tensors.iter().map(copy).collect::<Result<_, Error>>()?;
        Ok(Self::stored(copies, "the trained weights".into(), device))
    }

    /// A copy on `device` that can be trained on from these values.
    pub fn thawed(&self, device: &Device) -> Result<Self, Error> {
        Ok(Self { tensors: self.frozen_on(device)?.tensors, ..Self::fresh(0, device) })
    }

    /// The device that holds the weights.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The layer called `name`. Fresh, its outputs have about `gain` times the deviation of its inputs.
    pub fn dense(&mut self, name: &str, inputs: usize, outputs: usize, gain: f32) -> Result<Dense, Error> {
        let weight =
            self.tensor(format!("{name}.weight"), &[inputs, outputs], gain / (inputs as f32).sqrt())?;
        Ok(Dense { weight, bias: self.tensor(format!("{name}.bias"), &[outputs], 0.0)? })
    }

    fn tensor(&mut self, name: String, shape: &[usize], deviation: f32) -> Result<Tensor, Error> {
        match &mut self.source {
            Source::Fresh { rng, variables } => {
                let draws = StandardNormal.sample_iter(rng).take(shape.iter().product());
                let variable = match self.tensors.get(&name).filter(|thawed| thawed.dims() == shape) {
                    Some(thawed) => Var::from_tensor(thawed)?,
                    None => {
                        Var::from_vec(draws.map(|draw: f32| draw * deviation).collect(), shape, &self.device)?
                    }
                };
                self.tensors.insert(name, variable.as_tensor().clone());
                variables.push(variable.clone());
                Ok(variable.into_inner())
            }
            Source::Stored(path) => match self.tensors.get(&name) {
                Some(tensor) if tensor.dims() == shape && tensor.dtype() == DType::F32 => Ok(tensor.clone()),
                _ => Err(Error::Unusable {
                    path: path.clone(),
                    cause: format!(
                        "the manifest calls for a tensor `{name}` of shape {shape:?}, and there is none"
                    ),
                }),
            },
        }
    }

    pub(crate) fn variables(&self) -> &[Var] {
        match &self.source {
            Source::Fresh { variables, .. } => variables,
            Source::Stored(_) => &[],
        }
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(safetensors::serialize(&self.tensors, None).map_err(candle_core::Error::from)?)
    }

    /// A checksum of the tensors and their `manifest`, which tells one model from another.
    pub fn checksum(&self, manifest: &impl serde::Serialize) -> Result<u32, Error> {
        let mut bytes = self.to_bytes()?;
        serde_json::to_writer(&mut bytes, manifest).map_err(candle_core::Error::wrap)?;
        Ok(crc32fast::hash(&bytes))
    }
}
