use subgoal_engine::BoxError;

/// Why an episode could not be run, or a policy not be trained or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The world returned an error.
    #[error("the world failed: {0}")]
    World(BoxError),
    /// The policy or its monitor returned an error.
    #[error("the policy failed: {0}")]
    Policy(BoxError),
    /// The verifier returned an error.
    #[error("the verifier failed: {0}")]
    Verifier(BoxError),
    /// The planner returned an error.
    #[error("the planner failed: {0}")]
    Planner(BoxError),
    /// A network or a file of demonstrations could not be loaded, trained or stored.
    #[error(transparent)]
    Network(#[from] subgoal_learn::Error),
    /// Demonstrations, observations or settings do not fit together.
    #[error("{0}")]
    Mismatch(String),
}

impl Error {
    /// Whether the caller's input is to blame, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Mismatch(_) => true,
            Self::Network(error) => error.is_bad_input(),
            Self::Policy(cause) | Self::Verifier(cause) => {
                cause.downcast_ref().is_some_and(Self::is_bad_input)
            }
            Self::World(_) | Self::Planner(_) => false,
        }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Network(error.into())
    }
}
