use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::Error;

/// Where a network runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    /// Opens the device, once for the process. A missing one is an error, never a fallback.
    pub fn open(self) -> Result<candle_core::Device, Error> {
        static OPENED: [OnceLock<Result<candle_core::Device, String>>; 2] = [const { OnceLock::new() }; 2];
        let (opened, is_built, open): (_, _, fn() -> _) = match self {
            Self::Cpu => return Ok(candle_core::Device::Cpu),
            Self::Cuda => (&OPENED[0], cfg!(feature = "cuda"), open_cuda),
            Self::Metal => (&OPENED[1], cfg!(feature = "metal"), || candle_core::Device::new_metal(0)),
        };
        let opened = opened.get_or_init(|| match is_built {
            true => open().map_err(|error: candle_core::Error| error.to_string()),
            false => Err(format!("this build lacks the `{self}` feature")),
        });
        opened.clone().map_err(|cause| Error::NoDevice { device: self, cause })
    }
}

/// Tensors pass between threads, so all threads must queue their work on one stream. `new_cuda` gives each its own, and a tensor
/// could then be read or freed before its kernel ends.
#[allow(
    unsafe_code,
    reason = "ordering streams costs several calls of the driver for each buffer and each launch"
)]
fn open_cuda() -> candle_core::Result<candle_core::Device> {
    let device = candle_core::Device::new_cuda_with_stream(0)?;
    #[cfg(feature = "cuda")]
    // SAFETY: this is the only device that is opened here, and it has one stream.
    unsafe {
        device.as_cuda_device()?.disable_event_tracking();
    }
    Ok(device)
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
