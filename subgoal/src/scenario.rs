//! A family of worlds, for trials, recording, studies, profiles and replays.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use rand::Rng;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use crate::{BoxError, Config, Error, Fact, Scene, Skills, Subgoal, World, defaults};

/// Any world that reports scene graphs.
pub type SceneWorld = Box<dyn World<Scene = Scene, Subgoal = Subgoal>>;

/// Skills, and as many worlds as are asked for.
pub trait Scenario: Send + Sync {
    /// What a study's spec and a report call it.
    fn name(&self) -> String;

    /// What each skill is meant to do.
    fn skills(&self) -> Skills;

    /// A world at the start of an episode. The same case must give the same world, so draw all that is random from
    /// [`Case::scene_seed`].
    fn world(&self, case: &Case) -> Result<SceneWorld, BoxError>;

    /// That world, and the seed of the agent's own draws in it.
    fn start(&self, case: &Case) -> Result<(SceneWorld, u64), BoxError> {
        Ok((self.world(case)?, case.agent_seed()))
    }

    /// Fills in what `config` leaves open: a policy, a model, or settings that suit these worlds.
    fn defaults(&self, config: Config) -> Result<Config, Error> {
        Ok(config)
    }

    /// Change it when the worlds or the policy change, so that results that were stored are not taken for its own.
    fn version(&self) -> String {
        String::new()
    }

    /// Whether it is released with this library. A stored result then knows its skills, its worlds and its own policy's
    /// thresholds by its name alone.
    fn is_shipped(&self) -> bool {
        false
    }

    /// What makes an episode that starts in `scene` hard, by name and as a number. A study plots success against it.
    fn difficulty(&self, _scene: &Scene) -> Result<Option<(String, f64)>, BoxError> {
        Ok(None)
    }

    /// The subgoals that a written rule would take from `scene`, for a study to compare with. With none, it gives up.
    fn rule(&self, _scene: &Scene) -> Result<Vec<Fact>, BoxError> {
        Err(format!("the world `{}` has no written rule", self.name()).into())
    }

    /// The control steps in a second, for a replay's clock.
    fn steps_per_second(&self) -> f64 {
        defaults::STEPS_PER_SECOND
    }
}

/// Scenarios with the same skills, which take turns from episode to episode. The first gives the defaults.
pub struct Mixture(Vec<Arc<dyn Scenario>>);

impl Mixture {
    /// It fails if there are none, or their skills differ.
    pub fn new(scenarios: Vec<Arc<dyn Scenario>>) -> Result<Self, Error> {
        let Some(first) = scenarios.first() else {
            return Err(Error::Setting("give at least one scenario".into()));
        };
        let skills = first.skills().fingerprint();
        match scenarios.iter().find(|other| other.skills().fingerprint() != skills) {
            Some(other) => Err(Error::Setting(format!(
                "`{}` and `{}` have different skills",
                first.name(),
                other.name()
            ))),
            None => Ok(Self(scenarios)),
        }
    }

    /// Whose turn it is, and the case in its own series.
    fn turn(&self, case: &Case) -> (&dyn Scenario, Case) {
        (&*self.0[case.episode % self.0.len()], Case { episode: case.episode / self.0.len(), ..*case })
    }

    fn joined(&self, part: impl Fn(&dyn Scenario) -> String) -> String {
        self.0.iter().map(|scenario| part(&**scenario)).collect::<Vec<_>>().join("+")
    }
}

impl Scenario for Mixture {
    fn name(&self) -> String {
        self.joined(|scenario| scenario.name())
    }

    fn skills(&self) -> Skills {
        self.0[0].skills()
    }

    fn world(&self, case: &Case) -> Result<SceneWorld, BoxError> {
        let (scenario, case) = self.turn(case);
        scenario.world(&case)
    }

    fn start(&self, case: &Case) -> Result<(SceneWorld, u64), BoxError> {
        let (scenario, case) = self.turn(case);
        scenario.start(&case)
    }

    fn defaults(&self, config: Config) -> Result<Config, Error> {
        self.0[0].defaults(config)
    }

    fn version(&self) -> String {
        self.joined(|scenario| scenario.version())
    }

    fn steps_per_second(&self) -> f64 {
        self.0[0].steps_per_second()
    }
}

/// Which of a scenario's worlds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Case {
    /// What the world is for.
    pub purpose: Purpose,
    /// Whether it is like those in training.
    pub split: Split,
    /// The seed of the whole series.
    pub seed: u64,
    /// Its number in the series.
    pub episode: usize,
    /// Whether things should get pushed and slip.
    pub disturbed: bool,
}

impl Case {
    /// An undisturbed case like those in training.
    pub fn new(purpose: Purpose, seed: u64, episode: usize) -> Self {
        Self { purpose, split: Split::Seen, seed, episode, disturbed: false }
    }

    /// Sets [`split`](Self::split).
    pub fn with_split(self, split: Split) -> Self {
        Self { split, ..self }
    }

    /// Sets [`disturbed`](Self::disturbed).
    pub fn with_disturbed(self, disturbed: bool) -> Self {
        Self { disturbed, ..self }
    }

    fn stream(&self) -> Pcg64Mcg {
        Pcg64Mcg::new(u128::from(self.seed) << 64 | (self.episode as u128) << 8 | (self.purpose as u128) << 2)
    }

    /// The seed to draw the world from. Each purpose has a stream of its own, so no seed that a user gives makes a
    /// test scene out of a training scene.
    pub fn scene_seed(&self) -> u64 {
        self.stream().random()
    }

    /// A seed for whatever acts in the world.
    pub fn agent_seed(&self) -> u64 {
        self.stream().random::<[u64; 2]>()[1]
    }
}

/// What a world is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// A trial, a study, a profile or a replay.
    Test,
    /// Training data for a policy.
    Demonstration,
    /// Training data for a value network.
    Log,
    /// Setting the thresholds.
    Calibration,
}

/// Which scenes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Split {
    /// New scenes of the kind that the networks were trained on.
    Seen,
    /// Shapes, sizes, placements and numbers of objects that training never saw.
    Unseen,
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(if *self == Self::Seen { "seen" } else { "unseen" })
    }
}

impl FromStr for Split {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Seen, Self::Unseen]
            .into_iter()
            .find(|split| split.to_string() == text)
            .ok_or("expected `seen` or `unseen`")
    }
}
