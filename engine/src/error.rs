/// An error from a user's domain or evaluator. It comes back unchanged inside an [`Error`].
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. The search keeps all it knew before the failed round and stays usable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The domain returned an error.
    #[error("{0}")]
    Domain(BoxError),
    /// The evaluator returned an error.
    #[error("the evaluator failed: {0}")]
    Evaluator(BoxError),
    /// The evaluator's reply has too many or too few entries.
    #[error("the evaluator returned {got} {what}, expected {expected}")]
    WrongLength {
        /// What was counted.
        what: &'static str,
        /// How many were asked for.
        expected: usize,
        /// How many came.
        got: usize,
    },
    /// A number is NaN, infinite or outside its range.
    #[error("{what} is {got}, expected {expected}")]
    BadNumber {
        /// Which number.
        what: &'static str,
        /// Its allowed range.
        expected: &'static str,
        /// What came.
        got: f64,
    },
    /// The strategy cannot search this domain.
    #[error("{0}")]
    Unsuited(&'static str),
    /// The inside-out loop was called out of order.
    #[error("{0}")]
    OutOfTurn(&'static str),
}

/// How far single-precision rounding may push a probability, or a sum of them, past its range.
pub(crate) const ROUNDING: f64 = 1e-4;

#[inline]
pub(crate) fn require(ok: bool, what: &'static str, expected: &'static str, got: f64) -> Result<(), Error> {
    if ok { Ok(()) } else { Err(Error::BadNumber { what, expected, got }) }
}

#[inline]
pub(crate) fn require_probability(what: &'static str, got: f64) -> Result<(), Error> {
    require((0.0..=1.0 + ROUNDING).contains(&got), what, "a probability from 0 to 1", got)
}

#[inline]
pub(crate) fn require_size(what: &'static str, got: f64) -> Result<(), Error> {
    require(got.is_finite() && got >= 0.0, what, "a finite number, 0 or more", got)
}

#[inline]
pub(crate) fn require_length(what: &'static str, expected: usize, got: usize) -> Result<(), Error> {
    if expected == got { Ok(()) } else { Err(Error::WrongLength { what, expected, got }) }
}
