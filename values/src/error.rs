use subgoal_graph::SearchError;

/// Why planning, collecting or training failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A task, a scene or an episode is malformed.
    #[error(transparent)]
    Input(#[from] subgoal_graph::Error),
    /// The search failed.
    #[error(transparent)]
    Search(subgoal_engine::Error),
    /// A network could not be loaded, run, trained or stored.
    #[error(transparent)]
    Network(#[from] subgoal_learn::Error),
    /// The model does not suit the task.
    #[error("{0}")]
    WrongModel(String),
    /// The log plainly contradicts the skills, in each of these ways.
    #[error(
        "the log contradicts the skills, so a model of them would state false probabilities:\n  {}\n\
         Mend them by hand, or with `subgoal train skills LOG --from DOMAIN --out MENDED`. \
         `subgoal check DOMAIN --log LOG` lists all that the log shows.",
        .0.join("\n  ")
    )]
    Contradicted(Vec<String>),
    /// A setting is out of range, or a request is past a limit.
    #[error("{0}")]
    Setting(String),
    /// A language model could not be reached or run.
    #[error("the language model failed: {0}")]
    Language(String),
    /// A judge gave no usable answer.
    #[error("the judge failed: {0}")]
    Judge(subgoal_engine::BoxError),
    /// A language model abstained from reading an instruction as a goal.
    #[error(
        "the language model is unsure what the instruction means: {0}; say it otherwise, or give the goal as a formula"
    )]
    Unsure(String),
    /// There is nothing to play or to learn from.
    #[error("{0}")]
    NoData(&'static str),
}

impl Error {
    /// Whether the caller's input is to blame, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Search(subgoal_engine::Error::Domain(cause)) => cause.is::<subgoal_graph::Error>(),
            Self::Search(_) | Self::Language(_) | Self::Judge(_) | Self::Unsure(_) => false,
            Self::Network(error) => error.is_bad_input(),
            Self::Input(_)
            | Self::WrongModel(_)
            | Self::Contradicted(_)
            | Self::Setting(_)
            | Self::NoData(_) => true,
        }
    }

    /// The error of a scorer or an evaluator, as itself if it is one of this crate's.
    pub(crate) fn from_evaluator(cause: subgoal_engine::BoxError) -> Self {
        match cause.downcast() {
            Ok(own) => *own,
            Err(cause) => Self::Search(subgoal_engine::Error::Evaluator(cause)),
        }
    }
}

impl From<SearchError> for Error {
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Input(error) => Self::Input(error),
            SearchError::Search(error) => error.into(),
            SearchError::Scorer(cause) => Self::from_evaluator(cause),
            other => Self::from_evaluator(other.into()),
        }
    }
}

impl From<subgoal_engine::Error> for Error {
    /// A task can turn out to be past a limit only during the search, and that is still bad input.
    fn from(error: subgoal_engine::Error) -> Self {
        match error {
            subgoal_engine::Error::Domain(cause) => match cause.downcast() {
                Ok(input) => Self::Input(*input),
                Err(cause) => Self::Search(subgoal_engine::Error::Domain(cause)),
            },
            subgoal_engine::Error::Evaluator(cause) => Self::from_evaluator(cause),
            other => Self::Search(other),
        }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Network(error.into())
    }
}
