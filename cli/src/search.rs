//! The flags that every searching command shares.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use subgoal::language::Understood;
use subgoal::{
    Cancel, Config, Device, Error, Limits, Loading, Model, Planner, Propose, Scene, Skills, Strategy, Width,
    defaults,
};

use crate::console;
use crate::language::Proposing;
use crate::worlds::{self, World};

#[derive(Args)]
pub struct TaskFiles {
    /// A domain and a problem or JSON scene, in either order, or one file with both, or a LIBERO task; with a model of learned skills, the scene alone
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,

    /// The problem to use, where a file holds several
    #[arg(long, value_name = "NAME")]
    problem: Option<String>,
}

impl TaskFiles {
    /// The world that is named in place of files, unless a file has that name.
    pub fn world(&self) -> Option<World> {
        let [only] = &self.files[..] else { return None };
        worlds::named(only.to_str().filter(|_| !only.is_file())?)
    }

    /// The files need no domain if `model` has learned one.
    pub fn read(
        &self,
        model: Option<&Model>,
        loading: &Loading,
    ) -> Result<(Skills, Scene), subgoal::graph::Error> {
        let loading = self.problem.iter().fold(loading.clone(), |loading, name| loading.problem(name));
        subgoal::graph::read_task_or(&self.files, model.and_then(Model::skills), &loading)
    }

    /// Reads and grounds the task, and reports its warnings. A model that has `understood` the goal proposes nothing.
    pub fn planner(
        &self,
        mut config: Config,
        proposing: &Proposing,
        understood: Option<&Understood>,
        loading: Loading,
    ) -> Result<Planner, Error> {
        let (skills, mut scene) = self.read(config.model.as_ref(), &loading)?;
        if let Some(understood) = understood {
            scene.set_goal(&understood.goal)?;
        } else if let Some(lm) = proposing.language.open(config.device)? {
            config = Config {
                lm: Some(lm),
                propose: Propose::Lm,
                instruction: proposing.instruction.clone(),
                ..config
            };
        }
        let mut planner = Planner::load(skills, &scene, config, &loading)?;
        console::warn(planner.search().warnings());
        Ok(planner)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Search")]
pub struct Flags {
    /// Subgoals that one expansion keeps; `auto` widens a node as its visits grow [default: auto]
    #[arg(long, value_name = "K|auto")]
    width: Option<Width>,

    /// How a round picks its leaves: puct, layers or greedy [default: layers for controls with learned risk that no skill undoes, or else puct]
    #[arg(long)]
    strategy: Option<Strategy>,

    #[arg(help = format!(
        "Leaves that one round selects [default: {}; with a model {}, or {} on a GPU]",
        defaults::HEURISTIC_BATCH, defaults::NETWORK_BATCH, defaults::GPU_BATCH
    ))]
    #[arg(long, value_name = "B", value_parser = value_parser!(u32).range(1..))]
    batch: Option<u32>,

    /// The most expansions [default: 1000000, or no limit with --time]
    #[arg(long, value_name = "EXPANSIONS")]
    budget: Option<u64>,

    /// The most time, loading included [default: 10, or no limit with --budget]
    #[arg(long, value_name = "SECONDS", value_parser = not_negative)]
    time: Option<f64>,

    /// The most memory for the search graph [default: 2048]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    memory: Option<u32>,

    /// The most steps to the goal; running out of them is a failure
    #[arg(long, value_name = "N")]
    horizon: Option<u32>,

    /// Take a fact with a confidence for true from P on, and else for false; the answer is then not certified
    #[arg(long, value_name = "P", value_parser = probability)]
    cut: Option<f64>,

    /// Above 0, draw the subgoals that the width keeps, and do not take the top ones
    #[arg(long, value_name = "T", default_value_t = 0.0, value_parser = not_negative)]
    temperature: f64,

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,

    /// A trained value network [default: the relaxed-plan heuristic, or the world's own network]
    #[arg(long, value_name = "MODEL_DIR")]
    model: Option<PathBuf>,

    /// Where the network runs: cpu, cuda or metal
    #[arg(long, default_value_t)]
    pub device: Device,
}

/// What an answer is to be the best of.
#[derive(Args)]
#[command(next_help_heading = "Cost")]
pub struct Aim {
    /// Take the cheapest policy found whose probability of the goal is at least P, and not the safest
    #[arg(long, value_name = "P", value_parser = probability)]
    at_least: Option<f64>,

    /// Stop at the proof of the value, and spend nothing more on a cheaper policy
    #[arg(long)]
    first_proof: bool,
}

impl Aim {
    pub fn applied_to(&self, config: Config) -> Config {
        Config { at_least: self.at_least, first_proof: self.first_proof, ..config }
    }
}

pub fn probability(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|&number| number <= 1.0).ok_or("expected a probability from 0 to 1")
}

pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number, 0 or more")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    Ok(Duration::try_from_secs_f64(not_negative(text)?).unwrap_or(Duration::MAX))
}

impl Flags {
    /// It loads the model.
    pub fn config(&self) -> Result<Config, Error> {
        let Self { width, strategy, budget, time, horizon, cut, temperature, seed, device, .. } = *self;
        // A device that is not there is an error even when no model would use it.
        device.open()?;
        let (batch, memory) = (self.batch.map(|it| it as usize), self.memory.map(|it| it as usize));
        let model = worlds::model(&self.model, device)?;
        Ok(Config {
            width,
            strategy,
            batch,
            budget,
            time,
            memory,
            horizon,
            cut,
            temperature,
            seed,
            model,
            device,
            ..Config::default()
        })
    }
}

/// The limits of a decision that was asked for at `started`, for the search and for any loading before it.
pub fn limits_since(config: &Config, started: Instant, cancel: &Cancel) -> (Limits, Loading) {
    let limits = config.limits().since(started).cancel(cancel.clone());
    let loading = Loading::default().deadline(limits.deadline()).cancel(cancel.clone());
    (limits, loading)
}
