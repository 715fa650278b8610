//! Grounding that outlasts a deadline.
//!
//! Where grounding takes longer than one decision may, starting it anew for each would never give an answer.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use subgoal_engine::Cancel;

use crate::ground::Frame;
use crate::task::Located;
use crate::{Error, Loading, Scene, Skills, Task};

/// How often a wait for the grounding looks at its deadline and its switch.
const PATIENCE: Duration = Duration::from_millis(1);

/// A scene that has no task yet, and the work on one.
pub(super) struct Grounding {
    scene: Scene,
    /// The [`Frame::shape`] of the scene that the work began with.
    shape: u64,
    outcome: Receiver<Result<Task, Error>>,
    cancel: Cancel,
}

impl Grounding {
    fn start(skills: &Skills, scene: Scene, shape: u64, loading: &Loading) -> Self {
        let ((sender, outcome), cancel) = (channel(), Cancel::new());
        // Without threads of its own the channel just closes, and the next scene is grounded in place.
        if !loading.is_cancelled()
            && let Ok(pool) = super::background::pool()
        {
            let loading = loading.clone().deadline(None).cancel(cancel.clone());
            let (skills, scene) = (skills.clone(), scene.clone());
            pool.spawn(move || drop(sender.send(Task::load(skills, &scene, &loading))));
        }
        Self { scene, shape, outcome, cancel }
    }

    pub fn scene(&self) -> &Scene {
        &self.scene
    }

    /// The task, or none if no work is under way.
    fn wait(&self, loading: &Loading) -> Result<Option<Task>, Error> {
        loop {
            match self.outcome.recv_timeout(PATIENCE) {
                Ok(outcome) => return outcome.map(Some),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => loading.check()?,
            }
        }
    }
}

impl Drop for Grounding {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// The task that starts in `scene`. If `loading` interrupts the work, it goes on in `pending`.
pub(super) fn load(
    skills: &Skills,
    scene: Scene,
    loading: &Loading,
    pending: &mut Option<Grounding>,
) -> Result<Task, Error> {
    let shape = Frame::new(skills.clone(), &scene, None)?.0.shape;
    let mut ready = None;
    if let Some(grounding) = pending.as_mut().filter(|grounding| grounding.shape == shape) {
        grounding.scene = scene.clone();
        if let Some(task) = grounding.wait(loading)? {
            ready = match task.locate(&scene)? {
                Located::At(state, _) => Some(task.starting_at(scene.clone(), state)),
                Located::WithOtherAttributes(task) => Some(*task),
                Located::Outside => None,
            };
        }
    }
    let outcome = ready.map_or_else(|| Task::load(skills.clone(), &scene, loading), Ok);
    match outcome {
        Ok(_) => *pending = None,
        Err(Error::Interrupted) => *pending = Some(Grounding::start(skills, scene, shape, loading)),
        Err(_) => {}
    }
    outcome
}
