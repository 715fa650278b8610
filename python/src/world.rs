//! A world written in Python, as `_hooks.WorldHooks` wraps it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use subgoal::policies::Fork;
use subgoal::{BoxError, Cause, Fact, Observation, Solid, Status, Subgoal, World};

use crate::domain::{self, Item, Rules};
use crate::error::callback;
use crate::tasks::{Scene, named};
use crate::vision::{Packed, packed, unpacked};

/// An observation's skill, features, origin, images and prompt, and the object that they were taken from.
pub type Seen = (String, Vec<f32>, Vec<f32>, Option<Packed>, String, Option<Py<PyAny>>);

pub fn observation((skill, features, origin, images, prompt, whole): Seen) -> Observation {
    let mut observation = Observation::new(skill, features).with_origin(origin).with_prompt(prompt);
    observation.images = images.map(unpacked);
    whole.into_iter().fold(observation, Observation::with_attachment)
}

pub fn seen(py: Python, observation: &Observation) -> Seen {
    let Observation { skill, features, origin, images, prompt, attachment, .. } = observation.clone();
    let whole = attachment.and_then(|it| Some(it.get::<Py<PyAny>>()?.clone_ref(py)));
    (skill, features, origin, images.as_ref().map(packed), prompt, whole)
}

/// A solid's name, kind, corners and pose.
pub type Shape = (Option<String>, String, Vec<[f32; 3]>, [f32; 7]);

fn solid((name, kind, corners, pose): Shape) -> Solid {
    /// A solid's kind lasts for ever, so each is stored once.
    static KINDS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut kinds = KINDS.lock().unwrap_or_else(PoisonError::into_inner);
    let kind = kinds.get(&*kind).copied().unwrap_or_else(|| kind.leak());
    kinds.insert(kind);
    Solid::new(name, kind, corners, pose)
}

/// A cause's words and objects.
type Told = (String, Vec<String>);

fn cause((words, objects): Told) -> Cause {
    Cause::new(words).about(objects)
}

/// How a planner's scenes and subgoals cross to Python.
pub trait Language: Clone + 'static {
    type Scene;
    type Subgoal;

    fn scene(&self, object: Bound<PyAny>) -> PyResult<Self::Scene>;
    fn subgoal(&self, py: Python, subgoal: &Self::Subgoal) -> PyResult<Py<PyAny>>;
}

#[derive(Clone)]
pub struct SceneGraphs;

impl Language for SceneGraphs {
    type Scene = subgoal::Scene;
    type Subgoal = Subgoal;

    fn scene(&self, object: Bound<PyAny>) -> PyResult<Self::Scene> {
        Ok(object.cast::<Scene>()?.get().0.clone())
    }

    fn subgoal(&self, py: Python, Subgoal { call, change, control, .. }: &Subgoal) -> PyResult<Py<PyAny>> {
        let names = |facts: &[Fact]| facts.iter().map(ToString::to_string).collect::<Vec<_>>();
        let arguments = &call.arguments[..call.arguments.len() - control.len()];
        Ok((
            &call.predicate,
            arguments,
            names(&change.add),
            names(&change.remove),
            control,
            named(&change.numbers),
        )
            .into_pyobject(py)?
            .into_any()
            .unbind())
    }
}

impl Language for Arc<Rules> {
    type Scene = domain::State;
    type Subgoal = Item;

    fn scene(&self, object: Bound<PyAny>) -> PyResult<Self::Scene> {
        self.state(object)
    }

    fn subgoal(&self, py: Python, subgoal: &Item) -> PyResult<Py<PyAny>> {
        Ok(subgoal.object.clone_ref(py))
    }
}

pub struct PythonWorld<L>(pub Py<PyAny>, pub L);

impl<L: Language> World for PythonWorld<L> {
    type Scene = L::Scene;
    type Subgoal = L::Subgoal;

    fn scene(&mut self) -> Result<L::Scene, BoxError> {
        callback(|py| self.1.scene(self.0.bind(py).call_method0("scene")?))
    }

    fn observe(&mut self, subgoal: &L::Subgoal) -> Result<Observation, BoxError> {
        callback(|py| {
            self.0
                .bind(py)
                .call_method1("observe", (self.1.subgoal(py, subgoal)?,))?
                .extract()
                .map(observation)
        })
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        callback(|py| domain::status(self.0.bind(py).call_method1("act", (action,))?.extract()?))
    }

    fn sensed(&mut self, subgoal: &L::Subgoal) -> Result<Option<bool>, BoxError> {
        callback(|py| self.0.bind(py).call_method1("sensed", (self.1.subgoal(py, subgoal)?,))?.extract())
    }

    fn is_cut_off(&mut self) -> Result<bool, BoxError> {
        callback(|py| self.0.bind(py).getattr("is_cut_off")?.extract())
    }

    fn cause(&mut self) -> Result<Option<Cause>, BoxError> {
        let given: Option<Told> = callback(|py| self.0.bind(py).call_method0("cause")?.extract())?;
        Ok(given.map(cause))
    }

    fn disturbances(&mut self) -> Result<Vec<Cause>, BoxError> {
        let given: Vec<Told> = callback(|py| self.0.bind(py).call_method0("disturbances")?.extract())?;
        Ok(given.into_iter().map(cause).collect())
    }

    fn wait(&mut self) -> Result<Status, BoxError> {
        callback(|py| domain::status(self.0.bind(py).call_method0("wait")?.extract()?))
    }

    fn fork(&mut self) -> Result<Fork<L::Scene, L::Subgoal>, BoxError> {
        Ok(Box::new(Self(callback(|py| self.0.call_method0(py, "fork"))?, self.1.clone())))
    }

    fn expert(&mut self, subgoal: &L::Subgoal, _: u64) -> Result<(Vec<f32>, bool), BoxError> {
        callback(|py| self.0.bind(py).call_method1("expert", (self.1.subgoal(py, subgoal)?,))?.extract())
    }

    fn succeeded(&mut self) -> Result<Option<bool>, BoxError> {
        callback(|py| self.0.bind(py).call_method0("succeeded")?.extract())
    }

    fn shapes(&mut self) -> Result<Vec<Solid>, BoxError> {
        let shapes: Vec<Shape> = callback(|py| self.0.bind(py).call_method0("shapes")?.extract())?;
        Ok(shapes.into_iter().map(solid).collect())
    }
}
