//! The world as the agent sees it: with the objects that perception has missed put back.

use std::cell::{Cell, RefCell};

use subgoal_engine::{BoxError, Status};
use subgoal_graph::Cause;

use crate::{Fork, Observation, Tracker, World};

/// An object that has been missing for fewer control steps than this may be back in the next frame, so no decision
/// rests on its absence yet.
const FLICKER: usize = 8;

/// The further frames that the agent asks for, before it decides on one that flickers.
const SECOND_LOOKS: usize = 2;

/// What is remembered of the scene. A try reads it while its world writes it.
pub(super) struct Watch<Scene> {
    tracker: Option<RefCell<Box<dyn Tracker<Scene>>>>,
    step: Cell<usize>,
    /// The step since which every frame has lacked something.
    partial_since: Cell<Option<usize>>,
}

impl<Scene> Watch<Scene> {
    pub fn new(tracker: Option<Box<dyn Tracker<Scene>>>) -> Self {
        Self { tracker: tracker.map(RefCell::new), step: Cell::new(0), partial_since: Cell::new(None) }
    }

    pub fn is_tracking(&self) -> bool {
        self.tracker.is_some()
    }

    pub fn expect(&self, scene: Option<&Scene>) {
        if let Some(tracker) = &self.tracker {
            tracker.borrow_mut().expect(scene);
        }
    }

    /// Whether the last frame lacked anything.
    pub fn is_partial(&self) -> bool {
        self.partial_since.get().is_some()
    }

    /// Whether the last frame lacked an object that was there a moment ago.
    pub fn flickers(&self) -> bool {
        self.partial_since.get().is_some_and(|since| self.step.get() - since < FLICKER)
    }

    fn complete(&self, seen: Scene) -> Scene {
        let Some(tracker) = &self.tracker else { return seen };
        let (mut tracker, step) = (tracker.borrow_mut(), self.step.get());
        let scene = tracker.complete(seen, step);
        self.partial_since.set(if tracker.sees_all() {
            None
        } else {
            self.partial_since.get().or(Some(step))
        });
        scene
    }
}

pub(super) struct Watched<'a, W: World> {
    pub world: &'a mut W,
    pub watch: &'a Watch<W::Scene>,
}

impl<W: World> Watched<'_, W> {
    /// The scene to decide on.
    pub fn look(&mut self) -> Result<W::Scene, BoxError> {
        let mut scene = self.scene()?;
        for _ in 0..SECOND_LOOKS {
            if self.watch.flickers() {
                scene = self.scene()?;
            }
        }
        Ok(scene)
    }

    fn tick(&self) {
        self.watch.step.set(self.watch.step.get() + 1);
    }
}

impl<W: World> World for Watched<'_, W> {
    type Scene = W::Scene;
    type Subgoal = W::Subgoal;

    fn scene(&mut self) -> Result<W::Scene, BoxError> {
        Ok(self.watch.complete(self.world.scene()?))
    }

    fn observe(&mut self, subgoal: &W::Subgoal) -> Result<Observation, BoxError> {
        self.world.observe(subgoal)
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        self.tick();
        self.world.act(action)
    }

    fn wait(&mut self) -> Result<Status, BoxError> {
        self.tick();
        self.world.wait()
    }

    fn disturbances(&mut self) -> Result<Vec<Cause>, BoxError> {
        self.world.disturbances()
    }

    fn fork(&mut self) -> Result<Fork<W::Scene, W::Subgoal>, BoxError> {
        self.world.fork()
    }
}
