/// Why something could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A task, a scene or a spec is malformed.
    #[error(transparent)]
    Input(#[from] subgoal_graph::Error),
    /// A setting is out of range, or does not fit the others.
    #[error("{0}")]
    Setting(String),
    /// A search, a value network or a language model failed.
    #[error(transparent)]
    Search(subgoal_values::Error),
    /// An episode could not be run, or a policy not be trained or loaded.
    #[error(transparent)]
    Episode(#[from] subgoal_policies::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Store(#[from] subgoal_learn::Error),
    /// The threads could not be started.
    #[error(transparent)]
    Threads(#[from] rayon::ThreadPoolBuildError),
    /// The process for a study's cell failed.
    #[error("the process for cell {cell} failed: {cause}")]
    Process {
        /// The cell's number.
        cell: usize,
        /// How it ended, and what it said.
        cause: String,
    },
    /// A plot or a table could not be laid out.
    #[error("cannot lay out the results: {0}")]
    Layout(String),
}

impl Error {
    /// Whether the caller's input is to blame, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        use subgoal_policies::Error::{Planner, Verifier};
        match self {
            Self::Input(_) | Self::Setting(_) => true,
            Self::Search(error) => error.is_bad_input(),
            Self::Episode(Planner(cause) | Verifier(cause)) if cause.is::<subgoal_values::Error>() => {
                cause.downcast_ref().is_some_and(subgoal_values::Error::is_bad_input)
            }
            Self::Episode(Planner(cause)) => cause.is::<subgoal_graph::Error>(),
            Self::Episode(error) => error.is_bad_input(),
            Self::Store(error) => error.is_bad_input(),
            Self::Threads(_) | Self::Process { .. } | Self::Layout(_) => false,
        }
    }

    pub(crate) fn layout(cause: impl ToString) -> Self {
        Self::Layout(cause.to_string())
    }

    /// An error of a world, a scenario or an expert, unless it is one of the loop's own.
    pub(crate) fn world(cause: subgoal_engine::BoxError) -> Self {
        Self::Episode(cause.downcast().map_or_else(subgoal_policies::Error::World, |own| *own))
    }
}

impl From<subgoal_values::Error> for Error {
    fn from(error: subgoal_values::Error) -> Self {
        match error {
            subgoal_values::Error::Input(error) => Self::Input(error),
            other => Self::Search(other),
        }
    }
}

impl From<subgoal_engine::Error> for Error {
    fn from(error: subgoal_engine::Error) -> Self {
        subgoal_values::Error::from(error).into()
    }
}

impl From<subgoal_graph::SearchError> for Error {
    fn from(error: subgoal_graph::SearchError) -> Self {
        let error = match error {
            subgoal_graph::SearchError::Scorer(cause) => match cause.downcast() {
                Ok(own) => return *own,
                Err(cause) => subgoal_graph::SearchError::Scorer(cause),
            },
            other => other,
        };
        subgoal_values::Error::from(error).into()
    }
}
