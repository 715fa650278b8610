//! Hashes that are the same in every process, since a search's draws follow them. Python's own, of text, are not.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyFrozenSet, PyInt, PyString, PyTuple};

/// Deeper than this, a part counts as a whole.
const DEEPEST: usize = 32;

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// An object whose equality is its class's own affair goes by the order in which its hash was first met.
#[derive(Default)]
pub struct Hashes(Mutex<HashMap<isize, usize>>);

impl Hashes {
    /// It is equal for equal objects.
    pub fn of(&self, object: &Bound<PyAny>) -> PyResult<u64> {
        self.within(object, DEEPEST)
    }

    fn within(&self, object: &Bound<PyAny>, depth: usize) -> PyResult<u64> {
        let parts = || object.try_iter().map(|parts| parts.map(|part| self.within(&part?, depth - 1)));
        if object.is_instance_of::<PyInt>() || object.is_instance_of::<PyFloat>() {
            Ok(object.hash()? as u64)
        } else if let Ok(text) = object.cast::<PyString>() {
            Ok(digest(text.to_string_lossy()))
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Ok(digest(bytes.as_bytes()))
        } else if depth > 0 && object.is_instance_of::<PyTuple>() {
            parts()?.try_fold(1, |sum, part| Ok(digest((sum, part?))))
        } else if depth > 0 && object.is_instance_of::<PyFrozenSet>() {
            parts()?.try_fold(2, |sum: u64, part| Ok(sum.wrapping_add(digest(part?))))
        } else if object.is_none() {
            Ok(digest(()))
        } else if object.hasattr(intern!(object.py(), "dtype"))? {
            // NumPy's numbers equal Python's.
            Ok(object.hash()? as u64)
        } else {
            let hash = object.hash()?;
            let mut met = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let count = met.len();
            Ok(digest(*met.entry(hash).or_insert(count)))
        }
    }

    pub fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
