use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Where a network runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The processor.
    #[default]
    Cpu,
    /// The first NVIDIA GPU. It needs the `cuda` feature.
    Cuda,
    /// The first Apple GPU. It needs the `metal` feature.
    Metal,
}

impl Device {
    /// Opens the device. A missing one is an error, never a fallback.
    pub fn open(self) -> Result<candle_core::Device, Error> {
        let opened = match self {
            Self::Cpu => return Ok(candle_core::Device::Cpu),
            // Tensors pass between threads, so all threads must queue their work on one stream. `new_cuda` gives
            // each its own, and a tensor could then be read or freed before its kernel ends.
            Self::Cuda => cfg!(feature = "cuda").then(|| candle_core::Device::new_cuda_with_stream(0)),
            Self::Metal => cfg!(feature = "metal").then(|| candle_core::Device::new_metal(0)),
        };
        let missing = |cause| Error::NoDevice { device: self, cause };
        opened
            .ok_or_else(|| missing(format!("this build lacks the `{self}` feature")))?
            .map_err(|error| missing(error.to_string()))
    }
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Cpu, Self::Cuda, Self::Metal];
        all.into_iter().find(|device| device.to_string() == text).ok_or("expected `cpu`, `cuda` or `metal`")
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Metal => "metal",
        })
    }
}
