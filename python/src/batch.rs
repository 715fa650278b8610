//! The leaves that a Python evaluator is asked about. It converts only what it reads.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use subgoal::Task;
use subgoal::engine::Leaf;
use subgoal::graph::{State, SubgoalId};

use crate::error::InputError;
use crate::tasks::Scene;

/// Its arrays are double-precision numbers in the machine's byte order, which `_batch.py` gives their shapes.
#[pyclass(frozen)]
pub struct Batch {
    task: Arc<Task>,
    leaves: Vec<Leaf<State, SubgoalId>>,
}

impl Batch {
    pub fn new(task: Arc<Task>, leaves: Vec<Leaf<State, SubgoalId>>) -> Self {
        Self { task, leaves }
    }
}

fn bytes(py: Python, numbers: Vec<f64>) -> Bound<PyBytes> {
    PyBytes::new(py, &Vec::from_iter(numbers.into_iter().flat_map(f64::to_ne_bytes)))
}

#[pymethods]
impl Batch {
    fn facts(&self) -> Vec<Vec<String>> {
        self.leaves
            .iter()
            .map(|leaf| {
                self.task
                    .facts(&leaf.state)
                    .iter()
                    .map(|it| self.task.start_scene().spelt(it).to_string())
                    .collect()
            })
            .collect()
    }

    /// Each subgoal's text, and the count of its controls.
    fn subgoals(&self) -> Vec<Vec<(String, usize)>> {
        let named = |&it: &SubgoalId| (self.task.name(it), self.task.control(it).len());
        self.leaves.iter().map(|leaf| leaf.subgoals.iter().map(named).collect()).collect()
    }

    fn scene(&self, place: usize) -> Option<Scene> {
        self.leaves.get(place).map(|leaf| Scene(self.task.scene(&leaf.state)))
    }

    fn objects(&self) -> Vec<&str> {
        (0..self.task.object_count()).map(|object| self.task.object_name(object)).collect()
    }

    fn skills(&self) -> Vec<String> {
        self.task.skills().signature().skills.into_iter().map(|skill| skill.0).collect()
    }

    /// `[leaves, objects, length]`, and that length.
    fn numbers<'py>(&self, py: Python<'py>, name: &str) -> PyResult<(Bound<'py, PyBytes>, usize)> {
        let (task, objects) = (&self.task, self.task.object_count());
        let index = |(function, arity): (&str, usize)| {
            let element = function.strip_prefix(name).filter(|_| arity == 1)?;
            if element.is_empty() { Some(0) } else { element.strip_prefix('-')?.parse::<usize>().ok() }
        };
        let indices: Vec<_> = task.skills().functions().map(index).collect();
        let lists =
            || (0..objects).map(|object| task.attributes(object).get(name).map_or(&[][..], |list| list));
        let length =
            lists().map(<[f64]>::len).chain(indices.contains(&Some(0)).then_some(1)).max().unwrap_or(0);
        if length == 0 {
            return Err(InputError::new_err(format!("no object has a number `{name}`")));
        }
        let start: Vec<f64> = lists()
            .flat_map(|list| (0..length).map(|at| list.get(at).copied().unwrap_or(f64::NAN)))
            .collect();
        let mut all = start.repeat(self.leaves.len());
        for (leaf, own) in self.leaves.iter().zip(all.chunks_mut(start.len().max(1))) {
            for (atom, number) in task.fixed_number_atoms().chain(task.number_atoms(&leaf.state)) {
                if let Some(index) = indices[atom.symbol].filter(|&index| index < length) {
                    own[atom.arguments[0] as usize * length + index] = number;
                }
            }
        }
        Ok((bytes(py, all), length))
    }

    /// A row for each fact of `predicate` that may hold, with its probability, its leaf and its objects, and the count of those objects.
    fn holds<'py>(&self, py: Python<'py>, predicate: &str) -> PyResult<(Bound<'py, PyBytes>, usize)> {
        let mut predicates = self.task.skills().signature().predicates.into_iter().enumerate();
        let (symbol, (_, arity)) = predicates
            .find(|it| it.1.0 == predicate)
            .ok_or_else(|| InputError::new_err(format!("the skills have no predicate `{predicate}`")))?;
        let mut rows = Vec::new();
        for (leaf, place) in self.leaves.iter().zip(0..) {
            let facts =
                self.task.fixed_atoms().map(|atom| (atom, 1.0)).chain(self.task.believed_atoms(&leaf.state));
            for (atom, chance) in facts.filter(|it| it.0.symbol == symbol) {
                rows.push(chance);
                rows.extend([&place].into_iter().chain(atom.arguments).map(|&it| f64::from(it)));
            }
        }
        Ok((bytes(py, rows), arity))
    }
}
