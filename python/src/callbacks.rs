//! A sampler and a simulator written in Python, as `_geometry.py` wraps them.

use pyo3::prelude::*;
use subgoal::graph::{self, Simulation};
use subgoal::{BoxError, Fact, Sampler, Simulator};

use crate::error::callback;
use crate::tasks::Scene;

pub struct PythonSampler(pub Py<PyAny>);

impl Sampler for PythonSampler {
    fn sample(
        &self,
        scene: &graph::Scene,
        subgoal: &Fact,
        count: usize,
        seed: u64,
    ) -> Result<Option<Vec<Vec<f64>>>, BoxError> {
        let arguments = (Scene(scene.clone()), &subgoal.predicate, &subgoal.arguments, count, seed);
        callback(|py| self.0.bind(py).call1(arguments)?.extract())
    }
}

pub struct PythonSimulator {
    pub hook: Py<PyAny>,
    pub is_noisy: bool,
}

impl Simulator for PythonSimulator {
    fn simulate(&self, simulation: &Simulation) -> Result<Option<graph::Scene>, BoxError> {
        Ok(self.simulate_all(std::slice::from_ref(simulation))?.pop().flatten())
    }

    fn simulate_all(&self, batch: &[Simulation]) -> Result<Vec<Option<graph::Scene>>, BoxError> {
        let rows = batch.iter().map(|Simulation { scene, subgoal, control, seed, .. }| {
            (Scene(scene.clone()), &subgoal.predicate, &subgoal.arguments, control, seed)
        });
        callback(|py| {
            let scenes: Vec<Option<Bound<Scene>>> =
                self.hook.bind(py).call1((rows.collect::<Vec<_>>(),))?.extract()?;
            Ok(scenes.into_iter().map(|scene| scene.map(|scene| scene.get().0.clone())).collect())
        })
    }

    fn is_noisy(&self) -> bool {
        self.is_noisy
    }
}
