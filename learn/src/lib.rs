//! What subgoal's networks share: layers, one training loop and one stored-file envelope.
//!
//! [`Weights`] hands out [`Dense`] layers, fresh or from a file. A [`Trainer`] fits them. [`store`] writes
//! and reads them with their manifest.
//!
//! ```
//! use candle_core::Tensor;
//! use subgoal_learn::{Device, Trainer, Weights};
//!
//! let device = Device::Cpu.open()?;
//! let mut weights = Weights::fresh(0, &device);
//! let layer = weights.dense("double", 1, 1, 1.0)?;
//! let input = Tensor::new(&[[1.0_f32], [2.0], [3.0]], &device)?;
//! let mut trainer = Trainer::new(&weights, 500, 0.1)?;
//! let mut loss = f32::MAX;
//! for _ in 0..500 {
//!     loss = trainer.step(1, |_| (layer.linear(&input)? - (&input * 2.0)?)?.sqr()?.mean_all())?;
//! }
//! assert!(loss < 1e-3);
//! # Ok::<(), subgoal_learn::Error>(())
//! ```

mod checkpoint;
mod dense;
mod device;
mod error;
mod kernel;
mod sparse;
pub mod store;
mod sum;
mod trainer;
mod transfer;
mod weights;

pub use checkpoint::Checkpoints;
pub use dense::{Dense, floats, softplus};
pub use device::Device;
pub use error::Error;
pub use kernel::vectorised;
pub use sparse::{Pattern, Sparse};
pub use sum::Sum;
pub use trainer::{Progress, Trainer};
pub use transfer::{Part, download, upload};
pub use weights::Weights;
