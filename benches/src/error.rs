/// Why a study, a profile or a page could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A spec or a task is malformed.
    #[error(transparent)]
    Input(#[from] subgoal_graph::Error),
    /// A search or a value network failed.
    #[error(transparent)]
    Search(#[from] subgoal_values::Error),
    /// An episode in a world failed to run.
    #[error(transparent)]
    Episode(#[from] subgoal_policies::Error),
    /// A trial could not be set up.
    #[error(transparent)]
    Setup(#[from] subgoal_fixtures::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Store(#[from] subgoal_learn::Error),
    /// The threads could not be started.
    #[error(transparent)]
    Threads(#[from] rayon::ThreadPoolBuildError),
    /// A plot or a table could not be laid out.
    #[error("cannot lay out the results: {0}")]
    Layout(String),
}

impl Error {
    /// Whether the caller's input is to blame, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Input(_) => true,
            Self::Search(error) => error.is_bad_input(),
            Self::Episode(error) => error.is_bad_input(),
            Self::Setup(error) => error.is_bad_input(),
            Self::Store(error) => error.is_bad_input(),
            Self::Threads(_) | Self::Layout(_) => false,
        }
    }

    pub(crate) fn layout(cause: impl ToString) -> Self {
        Self::Layout(cause.to_string())
    }
}

impl From<subgoal_engine::Error> for Error {
    fn from(error: subgoal_engine::Error) -> Self {
        Self::Search(error.into())
    }
}

impl From<subgoal_graph::SearchError> for Error {
    fn from(error: subgoal_graph::SearchError) -> Self {
        match subgoal_values::Error::from(error) {
            subgoal_values::Error::Input(error) => Self::Input(error),
            other => Self::Search(other),
        }
    }
}
