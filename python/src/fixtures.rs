//! The physics worlds and their shipped networks.

use pyo3::prelude::*;
use subgoal::{Change, Fact, Subgoal, World};
use subgoal_fixtures::{self as fixtures, Values, WorldKind};

use crate::error::{Raise, to_json};
use crate::networks::{Contrastive, CorrectionHead, FlowPolicy, Model};
use crate::settings::device;
use crate::tasks::{Scene, Skills};
use crate::world::{Seen, Shape, seen};

/// The lock only makes the class shareable; Python's borrow flag keeps two calls apart.
#[pyclass]
pub struct Simulation(std::sync::Mutex<fixtures::Simulation>);

impl Simulation {
    fn inner(&mut self) -> &mut fixtures::Simulation {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Simulation {
    #[new]
    fn new(world: &str, split: &str, seed: u64, episode: usize, disturb: bool) -> PyResult<Self> {
        Ok(Self(
            fixtures::Simulation::new(world.parse().raise()?, split.parse().raise()?, seed, episode)
                .disturbed(disturb)
                .into(),
        ))
    }

    fn scene(&mut self) -> PyResult<Scene> {
        self.inner().scene().map(Scene).raise()
    }

    fn observe(&mut self, py: Python, subgoal: &str) -> PyResult<Seen> {
        let subgoal = Subgoal::new(Fact::parse(subgoal, "the subgoal").raise()?, Change::default());
        Ok(seen(py, &self.inner().observe(&subgoal).raise()?))
    }

    /// The status as JSON. With no action the robot holds still.
    fn act(&mut self, action: Option<Vec<f32>>) -> PyResult<String> {
        let world = self.inner();
        to_json(
            &match action {
                Some(action) => world.act(&action),
                None => world.wait(),
            }
            .raise()?,
        )
    }

    fn cause(&mut self) -> PyResult<Option<(String, Vec<String>)>> {
        Ok(self.inner().cause().raise()?.map(|it| (it.words, it.objects)))
    }

    fn disturbances(&mut self) -> PyResult<Vec<(String, Vec<String>)>> {
        Ok(self.inner().disturbances().raise()?.into_iter().map(|it| (it.words, it.objects)).collect())
    }

    fn shapes(&mut self) -> Vec<Shape> {
        self.inner()
            .solids()
            .into_iter()
            .map(|it| (it.name, it.kind.to_owned(), it.corners, it.pose))
            .collect()
    }

    fn fork(&mut self) -> Self {
        Self(self.inner().without_chance().into())
    }
}

type Shipped = (Skills, Model, FlowPolicy, FlowPolicy, CorrectionHead, Option<Contrastive>);

#[pyfunction]
pub fn shipped(world: &str, on: &str) -> PyResult<Shipped> {
    let (world, device): (WorldKind, _) = (world.parse().raise()?, device(on)?);
    Ok((
        Skills(world.skills()),
        Model(world.model(Values::FailureAware, device).raise()?),
        FlowPolicy(world.policy(device).raise()?),
        FlowPolicy(world.rtc_policy(device).raise()?),
        CorrectionHead(world.corrector(device).raise()?),
        world.verifier(device).ok().map(Contrastive),
    ))
}
