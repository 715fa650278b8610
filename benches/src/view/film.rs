//! An episode with everything kept that its page shows.

use serde::Serialize;
use subgoal_engine::{BoxError, Status};
use subgoal_fixtures::{Simulation, Solid, Trial};
use subgoal_graph::{Scene, SearchView};
use subgoal_policies::{Error, Fork, Observation, Run, Subgoal, World};

/// The world's solids, and the pose of each before the first control step and after every one.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Film {
    solids: Vec<Solid>,
    /// In ten-thousandths, which keeps the page small. A solid that has not moved has none.
    frames: Vec<Vec<Option<[i32; 7]>>>,
}

struct Filmed {
    world: Simulation,
    film: Film,
    last: Vec<Option<[i32; 7]>>,
}

impl Filmed {
    fn shoot(&mut self) {
        let poses =
            self.world.solids().into_iter().map(|solid| solid.pose.map(|it| (1e4 * it).round() as i32));
        let moved =
            poses.zip(&mut self.last).map(|(pose, last)| (last.replace(pose) != Some(pose)).then_some(pose));
        self.film.frames.push(moved.collect());
    }
}

impl World for Filmed {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn scene(&mut self) -> Result<Scene, BoxError> {
        self.world.scene()
    }

    fn observe(&mut self, subgoal: &Subgoal) -> Result<Observation, BoxError> {
        self.world.observe(subgoal)
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        self.world.act(action).inspect(|_| self.shoot())
    }

    fn wait(&mut self) -> Result<Status, BoxError> {
        self.world.wait().inspect(|_| self.shoot())
    }

    fn fork(&mut self) -> Result<Fork<Scene, Subgoal>, BoxError> {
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
    pub(super) film: Film,
}

impl Recording {
    /// Runs the episode as [`Trial::run`] does, and keeps about `nodes` nodes of each search.
    pub fn of(trial: &Trial, episode: usize, nodes: usize) -> Result<Self, Error> {
        let (world, seed) = trial.episode(episode);
        let solids = world.solids();
        let mut filmed =
            Filmed { world, last: vec![None; solids.len()], film: Film { solids, frames: Vec::new() } };
        filmed.shoot();
        let mut planner = trial.planner().keep_views(nodes);
        let run = trial.agent(&mut planner).run(&mut filmed, seed)?;
        Ok(Self { run, searches: planner.take_views(), film: filmed.film })
    }
}
