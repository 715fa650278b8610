use std::path::PathBuf;

/// Why a network could not be loaded, run, trained or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A file could not be written. What was there before is untouched.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A stored file is damaged, of another kind, or from a newer release.
    #[error("{}: {cause}", path.display())]
    Unusable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Writing there would destroy something that could not be made again by the same job.
    #[error("{}: {cause}; give another name, or remove it (the command has `--force`)", path.display())]
    Taken {
        /// The file or folder.
        path: PathBuf,
        /// What is there.
        cause: String,
    },
    /// The device asked for is not there.
    #[error("the {device} device is not available: {cause}")]
    NoDevice {
        /// The device.
        device: crate::Device,
        /// Why not.
        cause: String,
    },
    /// The loss stopped being a number.
    #[error("training diverged at step {0}")]
    Diverged(usize),
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
}

impl Error {
    /// Whether the caller's input is to blame, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Unusable { .. } | Self::Taken { .. } | Self::NoDevice { .. })
    }
}
