//! An episode with everything kept that its page shows.

use serde::Serialize;
use subgoal_policies::{Fork, Journal};

use crate::{
    Agent, BoxError, Cause, Error, Observation, Run, Scene, SearchView, Solid, Status, Subgoal, Trial, World,
};

/// The world's solids, and the pose of each before the first control step and after every one.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Film {
    pub solids: Vec<Solid>,
    /// In ten-thousandths, which keeps the page small. A solid that has not moved has none.
    frames: Vec<Vec<Option<[i32; 7]>>>,
}

/// A world whose [shapes](World::shapes) are filmed at every control step.
pub struct Filmed<W> {
    world: W,
    film: Film,
    last: Vec<Option<[i32; 7]>>,
}

impl<W: World> Filmed<W> {
    /// Starts to film `world`.
    pub fn new(mut world: W) -> Result<Self, Error> {
        let solids = world.shapes().map_err(Error::world)?;
        let mut filmed =
            Self { world, last: vec![None; solids.len()], film: Film { solids, frames: Vec::new() } };
        filmed.shoot().map_err(Error::world)?;
        Ok(filmed)
    }

    fn shoot(&mut self) -> Result<(), BoxError> {
        let solids = self.world.shapes()?;
        if solids.len() != self.last.len() {
            let (first, now) = (self.last.len(), solids.len());
            return Err(
                format!("a replay needs the same shapes at every step, but {first} became {now}").into()
            );
        }
        let poses = solids.into_iter().map(|solid| solid.pose.map(|it| (1e4 * it).round() as i32));
        let moved =
            poses.zip(&mut self.last).map(|(pose, last)| (last.replace(pose) != Some(pose)).then_some(pose));
        self.film.frames.push(moved.collect());
        Ok(())
    }

    /// The recording of `run`, which took place in this world and made `searches`.
    pub fn finish(self, run: Run, searches: Vec<SearchView>, steps_per_second: f64) -> Recording {
        Recording { run, searches, film: self.film, scenes: Vec::new(), steps_per_second }
    }
}

impl<W: World> World for Filmed<W> {
    type Scene = W::Scene;
    type Subgoal = W::Subgoal;

    fn scene(&mut self) -> Result<W::Scene, BoxError> {
        self.world.scene()
    }

    fn observe(&mut self, subgoal: &W::Subgoal) -> Result<Observation, BoxError> {
        self.world.observe(subgoal)
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        let status = self.world.act(action)?;
        self.shoot().map(|()| status)
    }

    fn sensed(&mut self, subgoal: &W::Subgoal) -> Result<Option<bool>, BoxError> {
        self.world.sensed(subgoal)
    }

    fn succeeded(&mut self) -> Result<Option<bool>, BoxError> {
        self.world.succeeded()
    }

    fn is_cut_off(&mut self) -> Result<bool, BoxError> {
        self.world.is_cut_off()
    }

    fn cause(&mut self) -> Result<Option<Cause>, BoxError> {
        self.world.cause()
    }

    fn disturbances(&mut self) -> Result<Vec<Cause>, BoxError> {
        self.world.disturbances()
    }

    fn wait(&mut self) -> Result<Status, BoxError> {
        let status = self.world.wait()?;
        self.shoot().map(|()| status)
    }

    fn fork(&mut self) -> Result<Fork<W::Scene, W::Subgoal>, BoxError> {
        self.world.fork()
    }
}

/// An episode, with the graph of each search and the motion of the world.
#[derive(Clone, Debug)]
pub struct Recording {
    /// How it went.
    pub run: Run,
    /// Its searches, in order.
    pub searches: Vec<SearchView>,
    pub(crate) film: Film,
    /// The scene after each try, with its control step.
    pub(crate) scenes: Vec<(usize, Scene)>,
    pub(crate) steps_per_second: f64,
}

impl Recording {
    /// Runs the episode as [`Trial::run`] does, and keeps about `nodes` nodes of each search.
    pub fn of(trial: &Trial, episode: usize, nodes: usize) -> Result<Self, Error> {
        let (world, seed) = trial.start(&trial.case(episode))?;
        Ok(Self::in_world(trial.agent(), world, seed, nodes, trial.scenario().steps_per_second())?.0)
    }

    /// The same for an episode of `agent` in any world, with what it tried and saw.
    pub fn in_world(
        agent: &Agent,
        world: impl World<Scene = Scene, Subgoal = Subgoal>,
        seed: u64,
        nodes: usize,
        steps_per_second: f64,
    ) -> Result<(Self, Journal<Scene, Subgoal>), Error> {
        if agent.has_own_planner() {
            return Err(Error::Setting(
                "a replay shows the search, and this agent has a planner of its own".into(),
            ));
        }
        let (mut filmed, mut planner) = (Filmed::new(world)?, agent.planner(seed).keep_views(nodes));
        let (run, journal) = agent.run_with(&mut planner, &mut filmed, seed)?;
        let scenes = journal.ends.iter().copied().zip(journal.tries.iter().map(|it| it.1.clone())).collect();
        Ok((Self { scenes, ..filmed.finish(run, planner.take_views(), steps_per_second) }, journal))
    }
}
