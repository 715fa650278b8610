use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::Raise;
use crate::jobs;
use crate::scenario::Scenario;

#[pyclass(frozen)]
pub struct Study(subgoal::Study);

#[pymethods]
impl Study {
    #[new]
    fn new(py: Python, spec: PathBuf, out: PathBuf, scenarios: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let scenarios = Scenario::all(&scenarios)?;
        #[cfg(feature = "fixtures")]
        let scenarios = [scenarios, subgoal_fixtures::scenarios()].concat();
        jobs::run(py, 0, |_| subgoal::Study::open_with(&spec, &out, &scenarios)).map(Self)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().into_iter().collect()
    }

    fn cells(&self) -> Vec<String> {
        self.0.cells()
    }

    fn missing(&self) -> PyResult<Vec<usize>> {
        self.0.missing().raise()
    }

    fn run(&self, py: Python, cells: Vec<usize>, threads: usize) -> PyResult<()> {
        jobs::run_reporting(py, threads, |progress| self.0.run(&cells, progress))
    }

    fn report(&self, py: Python) -> PyResult<Vec<String>> {
        py.detach(|| self.0.report()).raise()
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.0.inputs()
    }

    fn cell_file(&self, cell: usize) -> PyResult<PathBuf> {
        self.0.cell_file(cell).raise()
    }

    fn store(&self, cell: usize, bytes: &[u8]) -> PyResult<()> {
        self.0.store(cell, bytes).raise()
    }
}

#[pyfunction]
pub fn rate_interval(outcomes: Vec<bool>) -> [f64; 2] {
    subgoal::Rate::of(outcomes).interval()
}

#[pyfunction]
pub fn paired_interval(pairs: Vec<(bool, bool)>) -> [f64; 2] {
    subgoal::Difference::of(pairs).interval
}
