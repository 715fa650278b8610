//! An agent in the worlds of a scenario.

mod calibrate;
mod evaluate;
mod record;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

pub use record::{record_demonstrations, record_numbered_demonstrations};

use crate::{Agent, Case, Config, Error, Progress, Purpose, Run, Scenario, SceneWorld, Split};

/// The most subgoals that an expert is asked for in one episode.
const LONGEST_PLAN: usize = 40;

/// An [`Agent`] in the worlds of a [`Scenario`]. Episodes with the same seed and number meet the same world whatever
/// else differs, so comparisons are paired.
#[derive(Clone)]
pub struct Trial {
    scenario: Arc<dyn Scenario>,
    agent: Agent,
    /// The first of the test cases.
    cases: Case,
    is_serial: bool,
}

impl Trial {
    /// A trial on undisturbed seen worlds. What `config` leaves open is [the scenario's](Scenario::defaults) to fill in.
    pub fn new(scenario: Arc<dyn Scenario>, config: Config) -> Result<Self, Error> {
        let config = scenario.defaults(config)?;
        let agent = Agent::new(config.skills_in(&*scenario), config)?;
        Ok(Self::of(scenario, agent))
    }

    /// The same for an agent as it is. Its episodes do not depend on each other, so the agent learns nothing from them.
    pub fn of(scenario: Arc<dyn Scenario>, agent: Agent) -> Self {
        Self {
            cases: Case::new(Purpose::Test, agent.config().seed, 0),
            scenario,
            agent: agent.frozen(),
            is_serial: false,
        }
    }

    /// The same trial with other settings.
    pub fn with(&self, change: impl FnOnce(&mut Config)) -> Result<Self, Error> {
        Ok(Self { agent: self.agent.with(change)?.frozen(), ..self.clone() })
    }

    /// The seed of the worlds and the policy's draws. Default: the search's.
    pub fn seed(self, seed: u64) -> Self {
        Self { cases: Case { seed, ..self.cases }, ..self }
    }

    /// Which worlds it is tested in.
    pub fn split(self, split: Split) -> Self {
        Self { cases: self.cases.with_split(split), ..self }
    }

    /// Whether things get pushed and slip there.
    pub fn disturbed(self, disturbed: bool) -> Self {
        Self { cases: self.cases.with_disturbed(disturbed), ..self }
    }

    /// The same trial, in which the scenario's [written rule](Scenario::rule) plans.
    pub fn by_rule(self) -> Self {
        let scenario = Arc::clone(&self.scenario);
        Self { agent: self.agent.with_planner(move |scene, _| scenario.rule(scene)), ..self }
    }

    /// Plays one episode at a time, on the calling thread, as worlds that share one simulator need.
    pub fn serial(self) -> Self {
        Self { is_serial: true, ..self }
    }

    /// Its scenario.
    pub fn scenario(&self) -> &Arc<dyn Scenario> {
        &self.scenario
    }

    /// Its agent.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Its agent's settings, with the scenario's defaults filled in.
    pub fn config(&self) -> &Config {
        self.agent.config()
    }

    /// The case of the test episode numbered `episode`.
    pub fn case(&self, episode: usize) -> Case {
        Case { episode, ..self.cases }
    }

    /// Runs the test episode numbered `episode`.
    pub fn run(&self, episode: usize) -> Result<Run, Error> {
        self.run_case(&self.case(episode))
    }

    fn run_case(&self, case: &Case) -> Result<Run, Error> {
        let (mut world, seed) = self.start(case)?;
        self.agent.run(&mut world, seed)
    }

    pub(crate) fn start(&self, case: &Case) -> Result<(SceneWorld, u64), Error> {
        self.scenario.start(case).map_err(Error::world)
    }

    /// What `play` gives for each of `episodes`, in their order.
    fn each<T: Send>(
        &self,
        episodes: Range<usize>,
        play: impl Fn(usize) -> Result<T, Error> + Send + Sync,
    ) -> Result<Vec<T>, Error> {
        match self.is_serial {
            true => episodes.map(play).collect(),
            false => self.agent.threads.install(|| episodes.into_par_iter().map(play).collect()),
        }
    }
}

/// `play` on the undisturbed seen case of each number, which tells `progress` of each of `total` as it ends.
fn on_cases<T>(
    purpose: Purpose,
    seed: u64,
    total: usize,
    progress: &(dyn Fn(Progress) + Sync),
    play: impl Fn(&Case) -> T + Send + Sync,
) -> impl Fn(usize) -> T + Send + Sync {
    let done = AtomicUsize::new(0);
    move |episode| {
        let result = play(&Case::new(purpose, seed, episode));
        progress(Progress::new("recording", done.fetch_add(1, Ordering::Relaxed) + 1, total));
        result
    }
}
