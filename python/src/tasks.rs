//! Skills and scenes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use subgoal::graph::{self};
use subgoal::{BoxError, Fact, Loading, Numbers};

use crate::callbacks::{PythonSampler, PythonSimulator};
use crate::error::{Raise, callback, to_json};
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

    fn pddl(&self) -> &str {
        self.0.pddl()
    }

    fn is_blind(&self) -> bool {
        self.0.is_blind()
    }

    fn with_domain_of(&self, other: &Self) -> Self {
        Self(self.0.with_domain_of(&other.0))
    }

    fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }

    /// The controls of each skill, by its name and the count of all its arguments.
    fn controls(&self) -> BTreeMap<(String, usize), usize> {
        let skills = self.0.signature().skills.into_iter().enumerate();
        let counted = skills.map(|(skill, (name, objects))| (name, objects, self.0.controls(skill).len()));
        counted.map(|(name, objects, controls)| ((name, objects + controls), controls)).collect()
    }

    fn with_sampler(&self, hook: Py<PyAny>) -> Self {
        Self(self.0.clone().with_sampler(PythonSampler(hook)))
    }

    fn with_simulator(&self, hook: Py<PyAny>, is_noisy: bool) -> Self {
        Self(self.0.clone().with_simulator(PythonSimulator { hook, is_noisy }))
    }
}

pub fn calls_python(skills: &graph::Skills) -> bool {
    skills.has_sampler() || skills.is_simulated()
}

pub fn facts(texts: &[String]) -> PyResult<Vec<Fact>> {
    texts.iter().map(|text| Fact::parse(text, graph::Place::new("the facts", 0)).raise()).collect()
}

/// The plan of a planner of the user's, as `_hooks.planner_hook` wraps it.
pub fn plan_of(hook: &Py<PyAny>, scene: &graph::Scene, seed: u64) -> Result<Vec<Fact>, BoxError> {
    callback(|py| facts(&hook.call1(py, (Scene(scene.clone()), seed))?.extract::<Vec<_>>(py)?))
}

pub fn numbers(given: BTreeMap<String, f64>) -> PyResult<Numbers> {
    let parse = |(term, number): (String, f64)| {
        Ok((Fact::parse(&term, graph::Place::new("the numbers", 0)).raise()?, number))
    };
    given.into_iter().map(parse).collect()
}

pub fn named(numbers: &Numbers) -> BTreeMap<String, f64> {
    numbers.iter().map(|(term, &number)| (term.to_string(), number)).collect()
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
        self.0.facts().map(|fact| self.0.spelt(fact).to_string()).collect()
    }

    fn confidences(&self) -> BTreeMap<String, f64> {
        self.0.confidences().iter().map(|(fact, &chance)| (self.0.spelt(fact).to_string(), chance)).collect()
    }

    /// A sampler or a simulator may ask for these at every call, so no sorted map of facts is built first.
    fn numbers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let mut all = Vec::new();
        self.0.visit_numbers(|function, arguments, number| {
            let name = match arguments {
                [] => ["(", function, ")"].concat(),
                [only] => ["(", function, " ", self.0.id(only), ")"].concat(),
                _ => [
                    "(",
                    function,
                    " ",
                    &Vec::from_iter(arguments.iter().map(|it| self.0.id(it))).join(" "),
                    ")",
                ]
                .concat(),
            };
            all.push((name, number));
        });
        all.into_py_dict(py)
    }

    fn holds(&self, predicate: &str, arguments: Vec<String>) -> bool {
        let fact = Fact::new(predicate, arguments.iter().map(String::as_str));
        self.0.facts().any(|own| *own == fact)
    }

    fn relation(&self, predicate: &str) -> Vec<Vec<String>> {
        let predicate = Fact::new(predicate, []).predicate;
        self.0
            .facts()
            .filter(|fact| fact.predicate == predicate)
            .map(|fact| self.0.spelt(fact).arguments)
            .collect()
    }

    fn number(&self, function: &str, arguments: Vec<String>) -> Option<f64> {
        self.0.number(&Fact::new(function, arguments.iter().map(String::as_str)))
    }

    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = PyDict::new(py);
        for object in self.0.objects() {
            let own = PyDict::new(py);
            for (name, numbers) in &object.attributes {
                match numbers[..] {
                    [only] => own.set_item(name, only),
                    _ => own.set_item(name, numbers),
                }?;
            }
            all.set_item(self.0.id(&object.name), own)?;
        }
        Ok(all)
    }

    fn replace(&self, add: Vec<String>, remove: Vec<String>, new: BTreeMap<String, f64>) -> PyResult<Self> {
        let (mut scene, add) = (self.0.clone().with_numbers(numbers(new)?), facts(&add)?);
        facts(&remove)?.iter().chain(&add).for_each(|fact| scene.remove_fact(fact));
        add.into_iter().for_each(|fact| scene.add_fact(fact));
        Ok(Self(scene))
    }
}

#[pyfunction]
pub fn read_task(py: Python, paths: Vec<PathBuf>, problem: Option<&str>) -> PyResult<(Skills, Scene)> {
    let loading = problem.into_iter().fold(Loading::default(), Loading::problem);
    let (skills, scene) =
        jobs::run(py, 0, |cancel| graph::read_task(&paths, &loading.cancel(cancel.clone())))?;
    Ok((Skills(skills), Scene(scene)))
}
