//! From Rust's errors to exceptions. An exception in a callback crosses the Rust code as an error's cause, on any
//! thread, and comes out as itself.

use std::cell::RefCell;

use pyo3::exceptions::{PyRuntimeError, PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use subgoal::BoxError;

pyo3::create_exception!(
    subgoal,
    InputError,
    PyValueError,
    "A file, a setting or a callback's answer is not usable."
);
pyo3::create_exception!(subgoal, Error, PyRuntimeError, "Something failed that is not the input's fault.");

thread_local! {
    /// An exception that had no way out. Such callbacks run on the thread that Python called in on.
    static DEFERRED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

fn call_back<T>(call: impl FnOnce(Python) -> PyResult<T>) -> PyResult<T> {
    match DEFERRED.take() {
        Some(deferred) => Err(deferred),
        None => Python::attach(|py| py.check_signals().and_then(|()| call(py))),
    }
}

/// Runs a callback, after any signal handler.
pub fn callback<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, BoxError> {
    Ok(call_back(call)?)
}

/// The same for a caller that cannot fail. An exception comes out of the next callback, or of the call from Python.
pub fn deferring<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Option<T> {
    call_back(call).map_err(|raised| DEFERRED.set(Some(raised))).ok()
}

/// The exception that `cause` is, or else `blamed` as one.
fn raised_or(cause: &BoxError, is_bad_input: bool, blamed: &dyn Blame) -> PyErr {
    if let Some(subgoal::graph::Error::Callback { cause, .. }) = cause.downcast_ref() {
        return raised_or(cause, is_bad_input, blamed);
    }
    match cause.downcast_ref::<PyErr>() {
        Some(raised) => Python::attach(|py| raised.clone_ref(py)),
        None => exception(is_bad_input, blamed),
    }
}

pub trait Blame: std::fmt::Display {
    fn exception(&self) -> PyErr;
}

fn exception(is_bad_input: bool, error: &dyn Blame) -> PyErr {
    if is_bad_input { InputError::new_err(error.to_string()) } else { Error::new_err(error.to_string()) }
}

impl Blame for subgoal::graph::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Interrupted => PyTimeoutError::new_err("the time ran out while the task was loading"),
            _ => exception(true, self),
        }
    }
}

/// From Python, the domain, the evaluator and the options are all the caller's.
impl Blame for subgoal::engine::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Domain(cause) | Self::Evaluator(cause) => raised_or(cause, true, self),
            _ => exception(true, self),
        }
    }
}

impl Blame for subgoal::graph::SearchError {
    fn exception(&self) -> PyErr {
        match self {
            Self::Input(error) => error.exception(),
            Self::Search(error) => error.exception(),
            _ => exception(matches!(self, Self::Scorer(_)), self),
        }
    }
}

impl Blame for subgoal::learn::Error {
    fn exception(&self) -> PyErr {
        exception(self.is_bad_input(), self)
    }
}

impl Blame for subgoal::values::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Input(error) => error.exception(),
            Self::Search(error) => error.exception(),
            _ => exception(self.is_bad_input(), self),
        }
    }
}

impl Blame for subgoal::policies::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Planner(cause) => raised_or(cause, true, self),
            Self::World(cause) | Self::Policy(cause) | Self::Verifier(cause) => {
                raised_or(cause, self.is_bad_input(), self)
            }
            _ => exception(self.is_bad_input(), self),
        }
    }
}

impl Blame for subgoal::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Input(error) => error.exception(),
            Self::Search(error) => error.exception(),
            Self::Episode(error) => error.exception(),
            _ => exception(self.is_bad_input(), self),
        }
    }
}

impl Blame for serde_json::Error {
    fn exception(&self) -> PyErr {
        let message = self.to_string();
        InputError::new_err(message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned())
    }
}

impl Blame for BoxError {
    fn exception(&self) -> PyErr {
        raised_or(self, true, self)
    }
}

impl Blame for &str {
    fn exception(&self) -> PyErr {
        exception(true, self)
    }
}

pub trait Raise<T> {
    /// The value, or the exception that a callback raised, or the error as an exception.
    fn raise(self) -> PyResult<T>;
}

impl<T, E: Blame> Raise<T> for Result<T, E> {
    fn raise(self) -> PyResult<T> {
        match DEFERRED.take() {
            Some(raised) => Err(raised),
            None => self.map_err(|error| error.exception()),
        }
    }
}

pub fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).raise()
}
