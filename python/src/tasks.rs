//! Skills and scenes.

use std::path::PathBuf;

use pyo3::prelude::*;
use subgoal_graph::{self as graph, Loading};

use crate::error::{Raise, to_json};
use crate::jobs;

#[pyclass(frozen)]
pub struct Skills(pub graph::Skills);

#[pymethods]
impl Skills {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        graph::Skills::from_pddl(text, "the skills").map(Self).raise()
    }

    #[staticmethod]
    fn read(path: PathBuf) -> PyResult<Self> {
        graph::read_skills(path).map(Self).raise()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }
}

#[pyclass(frozen)]
pub struct Scene(pub graph::Scene);

#[pymethods]
impl Scene {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        graph::Scene::from_json(json, graph::Place::new("the scene", 0)).map(Self).raise()
    }

    #[staticmethod]
    fn from_pddl(text: &str) -> PyResult<Self> {
        graph::Scene::from_pddl(text, "the scene").map(Self).raise()
    }

    #[staticmethod]
    fn read(path: PathBuf, problem: Option<&str>) -> PyResult<Self> {
        graph::read_scene(path, &problem.into_iter().fold(Loading::default(), Loading::problem))
            .map(Self)
            .raise()
    }

    fn json(&self) -> PyResult<String> {
        to_json(&self.0)
    }

    fn facts(&self) -> Vec<String> {
        self.0.facts().map(ToString::to_string).collect()
    }
}

#[pyfunction]
pub fn read_task(py: Python, paths: Vec<PathBuf>, problem: Option<&str>) -> PyResult<(Skills, Scene)> {
    let loading = problem.into_iter().fold(Loading::default(), Loading::problem);
    let (skills, scene) =
        jobs::run(py, 0, |cancel| graph::read_task(&paths, &loading.cancel(cancel.clone())))?;
    Ok((Skills(skills), Scene(scene)))
}
