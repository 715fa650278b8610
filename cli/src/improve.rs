use std::path::PathBuf;

use clap::{Args, value_parser};
use subgoal::{Acting, Config, Device, Improving, Round, Training, Trial, Width, defaults, store};

use crate::console;
use crate::output::Overwrite;
use crate::worlds::{self, World};

/// Improve a value network on its own play in a physics world
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal improve tote-packing --rounds 3 --episodes 1000 --out model")]
pub struct Arguments {
    /// A physics world
    #[arg(value_parser = worlds::parser())]
    world: World,

    /// Rounds of playing and training; with 0 the first model is only calibrated
    #[arg(long, value_name = "R")]
    rounds: u32,

    /// Episodes that each round plays, or with no rounds those to calibrate on
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    episodes: u32,

    /// The folder for the best model and the rounds; after a kill, the same command goes on from there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// The model to start from [default: one trained on N exploring episodes]
    #[arg(long, value_name = "MODEL_DIR")]
    from: Option<PathBuf>,

    /// A trained policy [default: the world's own]
    #[arg(long, value_name = "POLICY_DIR")]
    policy: Option<PathBuf>,

    /// The width of each search that plays
    #[arg(long, value_name = "K|auto", default_value_t = defaults::IMPROVING_WIDTH)]
    width: Width,

    /// The expansions of each search that plays
    #[arg(long, value_name = "EXPANSIONS", default_value_t = defaults::IMPROVING_BUDGET)]
    budget: u64,

    /// The gradient steps of each training [default: by the size of the log]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    steps: Option<u32>,

    /// The expansions that each training spends on its own searches [default: as for `train value`]
    #[arg(long, value_name = "EXPANSIONS")]
    training_budget: Option<u64>,

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,

    /// Where to train: cpu, cuda or metal
    #[arg(long, default_value_t)]
    device: Device,

    /// Print the rounds as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    acting: Acting,

    #[command(flatten)]
    overwrite: Overwrite,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { seed, ref out, .. } = *arguments;
    arguments.device.open()?;
    let first = worlds::model(&arguments.from, Device::Cpu)?;
    let config = Config {
        width: Some(arguments.width),
        budget: Some(arguments.budget),
        seed,
        acting: arguments.acting.clone(),
        model: first.clone(),
        policy: worlds::policy(&arguments.policy, Device::Cpu)?,
        ..Config::default()
    };
    // With no first model one is trained, and the world's own does not stand in.
    let trial =
        Trial::new(arguments.world.clone(), config.for_improving())?.with(|config| config.model = first)?;
    let mut training = Training::default().device(arguments.device);
    if let Some(steps) = arguments.steps {
        training = training.steps(steps as usize);
    }
    if let Some(budget) = arguments.training_budget {
        training = training.budget(budget);
    }

    if !out.join("rounds.json").exists() {
        arguments.overwrite.clear(store::files(out))?;
    }
    let improving =
        Improving::new(arguments.rounds as usize, arguments.episodes as usize).seed(seed).training(training);
    let (_, rounds) =
        trial.improve(improving, out, &|round| console::say(describe(round)), &console::progress_bar())?;
    if arguments.json {
        return Ok(console::print_json(&serde_json::json!({"rounds": rounds}))?);
    }
    let best = rounds.iter().rfind(|round| round.kept).map_or(0, |round| round.round);
    Ok(console::print(format_args!("Wrote the model of round {best} to {}.", out.display()))?)
}

fn describe(round: &Round) -> String {
    let played = match round.episodes {
        0 => String::new(),
        count => format!("{} of {count} played episodes reached the goal. ", round.successes),
    };
    format!(
        "Round {}: {played}Its model reached it in {} of {} held-out worlds, and is {}.",
        round.round,
        round.held_out_successes,
        round.held_out,
        if round.kept { "kept" } else { "dropped" }
    )
}
