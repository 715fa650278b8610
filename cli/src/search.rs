//! The flags that every searching command shares.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use subgoal_engine::{Cancel, Limits, Options, Ranking, Stop, Width};
use subgoal_fixtures::WorldKind;
use subgoal_graph::{Loading, Scene, Skills};
use subgoal_values::language::{Proposer, Understood};
use subgoal_values::{Decision, Device, Error, Model, Planner};

use crate::console;
use crate::language::Proposing;

/// The heuristic gains little from a batch, and in a long task each further leaf of one is a guess wasted.
const HEURISTIC_BATCH: usize = 4;

#[derive(Args)]
pub struct TaskFiles {
    /// A domain and a problem or JSON scene, in either order, or one file with both, or a LIBERO task
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,

    /// The problem to use, where a file holds several
    #[arg(long, value_name = "NAME")]
    problem: Option<String>,
}

impl TaskFiles {
    /// The world that is named in place of files, unless a file has that name.
    pub fn world(&self) -> Option<WorldKind> {
        let [only] = &self.files[..] else { return None };
        only.to_str().filter(|_| !only.is_file())?.parse().ok()
    }

    pub fn read(&self, loading: &Loading) -> Result<(Skills, Scene), subgoal_graph::Error> {
        let loading = self.problem.iter().fold(loading.clone(), |loading, name| loading.problem(name));
        subgoal_graph::read_task(&self.files, &loading)
    }

    /// Reads and grounds the task, and reports its warnings. A model that has `understood` the goal proposes nothing.
    pub fn planner(
        &self,
        search: &Flags,
        proposing: &Proposing,
        understood: Option<&Understood>,
        loading: Loading,
    ) -> Result<Planner, Error> {
        let model = search.model()?;
        let (skills, mut scene) = self.read(&loading)?;
        let proposer = match understood {
            Some(understood) => {
                scene.set_goal(&understood.goal)?;
                None
            }
            None => proposing.language.open(search.device)?.map(Proposer::new),
        };
        let proposer =
            proposer.map(|proposer| proposing.instruction.iter().fold(proposer, Proposer::instruction));
        let options = search.options(search.has_model()).ranking(if proposer.is_some() {
            Ranking::Prior
        } else {
            Ranking::Value
        });
        let planner = Planner::new(skills, &scene, model, options, &loading)?;
        console::warn(planner.warnings());
        proposer.into_iter().try_fold(planner, Planner::with_proposer)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Search")]
pub struct Flags {
    /// Subgoals that one expansion keeps; `auto` widens a node as its visits grow [default: auto]
    #[arg(long, value_name = "K|auto")]
    pub width: Option<Width>,

    /// Leaves that one round selects [default: 4; with a model 32, or 256 on a GPU]
    #[arg(long, value_name = "B", value_parser = value_parser!(u32).range(1..))]
    batch: Option<u32>,

    /// The most expansions [default: 1000000, or no limit with --time]
    #[arg(long, value_name = "EXPANSIONS")]
    budget: Option<u64>,

    /// The most time, loading included [default: 10, or no limit with --budget]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,

    /// The most memory for the search graph [default: 2048]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    memory: Option<u32>,

    /// The most steps to the goal; running out of them is a failure
    #[arg(long, value_name = "N")]
    horizon: Option<u32>,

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
    pub fn applied_to(&self, limits: Limits) -> Limits {
        let limits = self.at_least.into_iter().fold(limits, Limits::at_least);
        if self.first_proof { limits.economise(false) } else { limits }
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
    pub fn batch(&self, has_model: bool) -> usize {
        self.batch
            .map_or(if has_model { self.device.batch() } else { HEURISTIC_BATCH }, |batch| batch as usize)
    }

    pub fn options(&self, has_model: bool) -> Options {
        let options = Options::default().width(self.width.unwrap_or_default()).batch(self.batch(has_model));
        options.seed(self.seed).temperature(self.temperature)
    }

    /// The options and limits in `world`. With controls, what is not given is as usual there.
    pub fn in_world(&self, world: WorldKind) -> (Options, Limits) {
        if !world.skills().has_controls() {
            return (self.options(true), self.limits());
        }
        let (options, limits) = world.usual_search();
        let options = self.width.into_iter().fold(options, Options::width);
        let options = self.batch.map(|batch| batch as usize).into_iter().fold(options, Options::batch);
        let limits = if self.has_limit() { self.limits() } else { self.capped(limits) };
        (options.seed(self.seed).temperature(self.temperature), limits)
    }

    pub fn has_limit(&self) -> bool {
        self.time.is_some() || self.budget.is_some()
    }

    /// The limits of one decision. Given alone, a time or a budget lifts the other's default.
    pub fn limits(&self) -> Limits {
        self.capped(Limits::given(self.budget, self.time))
    }

    fn capped(&self, mut limits: Limits) -> Limits {
        if let Some(mebibytes) = self.memory {
            limits = limits.memory((mebibytes as usize).saturating_mul(1 << 20));
        }
        match self.horizon {
            Some(horizon) => limits.horizon(horizon),
            None => limits,
        }
    }

    /// The limits of a decision that was asked for at `started`, for the search and for any loading before it.
    pub fn limits_since(&self, started: Instant, cancel: &Cancel) -> (Limits, Loading) {
        let limits = self.limits().since(started).cancel(cancel.clone());
        let loading = Loading::default().deadline(limits.deadline()).cancel(cancel.clone());
        (limits, loading)
    }

    pub fn has_model(&self) -> bool {
        self.model.is_some()
    }

    pub fn model(&self) -> Result<Option<Model>, Error> {
        // A device that is not there is an error even when no model would use it.
        self.device.open()?;
        self.model.as_deref().map(|folder| Model::load(folder, self.device)).transpose()
    }
}

/// Turns an interrupted loading into the decision that knows nothing.
pub fn or_unknown(
    decision: Result<Decision, Error>,
    started: Instant,
    cancel: &Cancel,
) -> Result<Decision, Error> {
    match decision {
        Err(Error::Input(subgoal_graph::Error::Interrupted)) => {
            let mut decision =
                Decision::unknown(if cancel.is_cancelled() { Stop::Cancelled } else { Stop::Deadline });
            decision.answer.stats.seconds = started.elapsed().as_secs_f64();
            Ok(decision)
        }
        other => other,
    }
}
