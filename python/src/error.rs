//! From Rust's errors to exceptions. An exception in a callback crosses the Rust code aside, and comes out as itself.

use std::cell::RefCell;

use pyo3::exceptions::{PyRuntimeError, PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use subgoal_engine::BoxError;

pyo3::create_exception!(
    subgoal,
    InputError,
    PyValueError,
    "A file, a setting or a callback's answer is not usable."
);
pyo3::create_exception!(subgoal, Error, PyRuntimeError, "Something failed that is not the input's fault.");

thread_local! {
    /// Callbacks run on the thread that Python called in on.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs a callback, after any signal handler. An exception is set aside, and stops every later callback.
pub fn callback<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, BoxError> {
    if RAISED.with_borrow(Option::is_none) {
        match Python::attach(|py| py.check_signals().and_then(|()| call(py))) {
            Ok(value) => return Ok(value),
            Err(error) => RAISED.set(Some(error)),
        }
    }
    Err("a callback raised an exception".into())
}

pub trait Blame: std::fmt::Display {
    fn exception(&self) -> PyErr;
}

fn exception(is_bad_input: bool, error: &dyn Blame) -> PyErr {
    if is_bad_input { InputError::new_err(error.to_string()) } else { Error::new_err(error.to_string()) }
}

impl Blame for subgoal_graph::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Interrupted => PyTimeoutError::new_err("the time ran out while the task was loading"),
            _ => exception(true, self),
        }
    }
}

/// From Python, the domain, the evaluator and the options are all the caller's.
impl Blame for subgoal_engine::Error {
    fn exception(&self) -> PyErr {
        exception(true, self)
    }
}

impl Blame for subgoal_values::Error {
    fn exception(&self) -> PyErr {
        match self {
            Self::Input(error) => error.exception(),
            Self::Search(error) => error.exception(),
            _ => exception(self.is_bad_input(), self),
        }
    }
}

impl Blame for subgoal_policies::Error {
    fn exception(&self) -> PyErr {
        exception(self.is_bad_input() || matches!(self, Self::Planner(_)), self)
    }
}

impl Blame for subgoal_benches::Error {
    fn exception(&self) -> PyErr {
        exception(self.is_bad_input(), self)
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
        exception(true, self)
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
        match RAISED.take() {
            Some(raised) => Err(raised),
            None => self.map_err(|error| error.exception()),
        }
    }
}

pub fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).raise()
}
