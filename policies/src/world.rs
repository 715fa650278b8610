use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use subgoal_engine::{BoxError, Status};
use subgoal_graph::Cause;

use crate::Demonstration;

/// The control steps after which an expert is taken to be stuck.
const LONGEST_DEMONSTRATION: usize = 1000;

/// What a policy sees while it works on one subgoal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// The subgoal's skill.
    pub skill: String,
    /// The robot's state and the subgoal's target, as numbers. There are equally many for every skill.
    pub features: Vec<f32>,
    /// The action that the policy measures its own from, such as the target's position where actions are
    /// positions. Where it is empty, training looks for one among the features.
    pub origin: Vec<f32>,
    /// What its cameras show. The networks read that beside the features.
    pub images: Option<Embedding>,
    /// The subgoal in words, for a policy that takes text. Demonstrations do not store it.
    #[serde(skip)]
    pub prompt: String,
    /// Whatever else a world hands to a policy of its own, such as pixels. Demonstrations do not store it.
    #[serde(skip)]
    pub attachment: Option<Attachment>,
}

/// A frame's images as numbers, from a frozen encoder. The feature `vision` has one, `Encoder`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Embedding {
    /// A number that tells the encoder and the cameras from others. A network takes only what it was trained on.
    pub source: u64,
    /// The encoder's output.
    pub numbers: Vec<f32>,
}

impl Embedding {
    /// The `numbers` from `source`.
    pub fn new(source: u64, numbers: Vec<f32>) -> Self {
        Self { source, numbers }
    }
}

/// Any value, shared. It equals only its own clones.
#[derive(Clone, Debug)]
pub struct Attachment(Arc<dyn Any + Send + Sync>);

impl Attachment {
    /// The value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Observation {
    /// An observation with no origin.
    pub fn new(skill: impl Into<String>, features: Vec<f32>) -> Self {
        let (origin, prompt) = (Vec::new(), String::new());
        Self { skill: skill.into(), features, origin, images: None, prompt, attachment: None }
    }

    /// Sets [`origin`](Self::origin).
    pub fn with_origin(self, origin: Vec<f32>) -> Self {
        Self { origin, ..self }
    }

    /// Sets [`images`](Self::images).
    pub fn with_images(self, images: Embedding) -> Self {
        Self { images: Some(images), ..self }
    }

    /// Sets [`attachment`](Self::attachment).
    pub fn with_attachment(self, value: impl Any + Send + Sync) -> Self {
        Self { attachment: Some(Attachment(Arc::new(value))), ..self }
    }

    /// Sets [`prompt`](Self::prompt).
    pub fn with_prompt(self, prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..self }
    }
}

/// A convex part of a world, to draw it by.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Solid {
    /// The item that it belongs to, if any.
    pub name: Option<String>,
    /// That item's type, which gives it its colour, or `gripper`, or `furniture`.
    pub kind: &'static str,
    /// Its corners in its own frame, in metres.
    pub corners: Vec<[f32; 3]>,
    /// Its position, then its rotation as a quaternion with the real part last.
    pub pose: [f32; 7],
}

impl Solid {
    /// The convex hull of `corners`, at `pose`.
    pub fn new(name: Option<String>, kind: &'static str, corners: Vec<[f32; 3]>, pose: [f32; 7]) -> Self {
        Self { name, kind, corners, pose }
    }

    /// A box that is not turned.
    pub fn cuboid(name: Option<String>, kind: &'static str, [x, y, z]: [f32; 3], size: [f32; 3]) -> Self {
        let corner = |bits: usize| [0, 1, 2].map(|axis| size[axis] * ((bits >> axis & 1) as f32 - 0.5));
        Self::new(name, kind, (0..8).map(corner).collect(), [x, y, z, 0.0, 0.0, 0.0, 1.0])
    }
}

/// A copy of a world, to roll chunks out in.
pub type Fork<Scene, Subgoal> = Box<dyn World<Scene = Scene, Subgoal = Subgoal>>;

/// A simulator or a robot.
pub trait World {
    /// What the planner sees: a scene graph, or the state of a user's own domain.
    type Scene;
    /// What the planner asks for.
    type Subgoal;

    /// The scene now.
    fn scene(&mut self) -> Result<Self::Scene, BoxError>;

    /// What the policy needs to work on `subgoal` now.
    fn observe(&mut self, subgoal: &Self::Subgoal) -> Result<Observation, BoxError>;

    /// Applies one action for one control step. It returns [`Status::Open`] unless the world itself knows that
    /// the episode is over, as after a protective stop.
    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError>;

    /// What the sensor of a skill that observes has said, in the try at `subgoal` that has just ended. It is none if the try
    /// took no reading.
    fn sensed(&mut self, _subgoal: &Self::Subgoal) -> Result<Option<bool>, BoxError> {
        Ok(None)
    }

    /// Whether it has ended the episode by a limit from outside the task, such as one on time, and told [`act`](Self::act)'s caller of a
    /// failure for that. The episode is then not won, but says nothing of any subgoal's risk.
    fn is_cut_off(&mut self) -> Result<bool, BoxError> {
        Ok(false)
    }

    /// Why the episode has failed or been cut off, if the world knows. With none, the agent names the rule that the last
    /// scene breaks.
    fn cause(&mut self) -> Result<Option<Cause>, BoxError> {
        Ok(None)
    }

    /// What has disturbed it since it was last asked, which is after every control step. The agent only records them.
    fn disturbances(&mut self) -> Result<Vec<Cause>, BoxError> {
        Ok(Vec::new())
    }

    /// Lets one control step pass while the robot holds still. Only acting under a delay needs it.
    fn wait(&mut self) -> Result<Status, BoxError> {
        Err("it has no `wait`, which a delay needs".into())
    }

    /// A copy of the world as it is now, which knows nothing of coming disturbances. Only a verifier that
    /// simulates needs it.
    fn fork(&mut self) -> Result<Fork<Self::Scene, Self::Subgoal>, BoxError> {
        Err("it has no `fork`, which simulating a chunk needs".into())
    }

    /// An expert's next action towards `subgoal`, and whether the subgoal is already complete. `seed` stays the same
    /// throughout a subgoal. Only recording demonstrations, and checking a plan by the expert, need it.
    fn expert(&mut self, _subgoal: &Self::Subgoal, _seed: u64) -> Result<(Vec<f32>, bool), BoxError> {
        Err("it has no `expert`, which demonstrations need".into())
    }

    /// Has the expert carry out `subgoal`, and records that. It is none if the expert fails or struggles. A world
    /// can replace it to add mishaps for the policy to learn from.
    fn demonstration(
        &mut self,
        subgoal: &Self::Subgoal,
        seed: u64,
    ) -> Result<Option<Demonstration>, BoxError> {
        Demonstration::record(self, subgoal, seed, LONGEST_DEMONSTRATION)
    }

    /// Whether the episode was won, by a benchmark's own flag for example. Where a world says so, its word counts in an
    /// evaluation or a study, and not the agent's.
    fn succeeded(&mut self) -> Result<Option<bool>, BoxError> {
        Ok(None)
    }

    /// What a replay draws, in the same order at every step. The third axis is up.
    fn shapes(&mut self) -> Result<Vec<Solid>, BoxError> {
        Ok(Vec::new())
    }
}

impl<Scene, Subgoal> World for Box<dyn World<Scene = Scene, Subgoal = Subgoal> + '_> {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn scene(&mut self) -> Result<Scene, BoxError> {
        (**self).scene()
    }

    fn observe(&mut self, subgoal: &Subgoal) -> Result<Observation, BoxError> {
        (**self).observe(subgoal)
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        (**self).act(action)
    }

    fn sensed(&mut self, subgoal: &Subgoal) -> Result<Option<bool>, BoxError> {
        (**self).sensed(subgoal)
    }

    fn is_cut_off(&mut self) -> Result<bool, BoxError> {
        (**self).is_cut_off()
    }

    fn cause(&mut self) -> Result<Option<Cause>, BoxError> {
        (**self).cause()
    }

    fn disturbances(&mut self) -> Result<Vec<Cause>, BoxError> {
        (**self).disturbances()
    }

    fn wait(&mut self) -> Result<Status, BoxError> {
        (**self).wait()
    }

    fn fork(&mut self) -> Result<Fork<Scene, Subgoal>, BoxError> {
        (**self).fork()
    }

    fn expert(&mut self, subgoal: &Subgoal, seed: u64) -> Result<(Vec<f32>, bool), BoxError> {
        (**self).expert(subgoal, seed)
    }

    fn demonstration(&mut self, subgoal: &Subgoal, seed: u64) -> Result<Option<Demonstration>, BoxError> {
        (**self).demonstration(subgoal, seed)
    }

    fn succeeded(&mut self) -> Result<Option<bool>, BoxError> {
        (**self).succeeded()
    }

    fn shapes(&mut self) -> Result<Vec<Solid>, BoxError> {
        (**self).shapes()
    }
}
