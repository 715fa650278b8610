use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use subgoal_engine::BoxError;

/// Where in the input something stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file, or whatever name the caller gave the text.
    pub file: Arc<str>,
    /// The line, from 1. It is 0 where no one line is meant.
    pub line: u32,
}

impl Place {
    /// A line of a file.
    pub fn new(file: &str, line: u32) -> Self {
        Self { file: file.into(), line }
    }

    pub(crate) fn at(&self, line: u32) -> Self {
        Self { file: Arc::clone(&self.file), line }
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> Error {
        Error::Invalid { place: self.clone(), cause: cause.into() }
    }

    /// A warning about what stands here.
    pub fn warning(&self, message: impl Into<String>) -> Warning {
        Warning { place: self.clone(), message: message.into() }
    }
}

/// A text that starts on the first line of the file named.
impl From<&str> for Place {
    fn from(file: &str) -> Self {
        Self::new(file, 1)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => write!(formatter, "{}", self.file),
            line => write!(formatter, "{}:{line}", self.file),
        }
    }
}

/// Why a task could not be read or grounded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read as UTF-8 text.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The input is malformed, or uses something unsupported.
    #[error("{place}: {cause}")]
    Invalid {
        /// Where.
        place: Place,
        /// What is wrong.
        cause: String,
    },
    /// The input is past one of the limits in the manual.
    #[error("{place}: past the limit of {limit} {what}")]
    TooLarge {
        /// Where the limit was passed.
        place: Place,
        /// What the limit counts.
        what: &'static str,
        /// The most allowed.
        limit: usize,
    },
    /// The user's sampler or simulator failed, or gave something that cannot be used.
    #[error("the {callback}, for {subgoal}: {cause}")]
    Callback {
        /// `sampler` or `simulator`.
        callback: &'static str,
        /// What it was called for.
        subgoal: String,
        /// Its own error, or what is wrong with its result.
        cause: BoxError,
    },
    /// The deadline passed, or the caller cancelled, before loading ended.
    #[error("loading was interrupted")]
    Interrupted,
}

/// Why a [`SceneSearch`](crate::SceneSearch) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// The skills or a scene are malformed, or loading was interrupted.
    #[error(transparent)]
    Input(#[from] Error),
    /// The scorer does not suit the task.
    #[error("{0}")]
    Scorer(BoxError),
    /// The search or its evaluator failed.
    #[error(transparent)]
    Search(#[from] subgoal_engine::Error),
    /// A background search could not be started.
    #[error("cannot start a thread: {0}")]
    Threads(BoxError),
}

/// Something in the input that was read, but is probably a slip.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// Where.
    pub place: Place,
    /// What is odd, and how it was read.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.place, self.message)
    }
}

/// As its text.
impl serde::Serialize for Warning {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The one of the `known` names that `name` is most likely a slip for, if any is near enough.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let near = |other: &&str| name.len().max(other.len()) <= 100;
    let distances = known.into_iter().filter(near).map(|other| (strsim::osa_distance(name, other), other));
    distances
        .min()
        .filter(|&(distance, _)| distance <= name.chars().count().div_ceil(3))
        .map(|(_, other)| other)
}

/// "unknown KIND `name`", with the nearest known name if one is near.
pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(name, known) {
        Some(nearest) => format!("unknown {kind} `{name}` (did you mean `{nearest}`?)"),
        None => format!("unknown {kind} `{name}`"),
    }
}
