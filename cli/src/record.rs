use std::path::PathBuf;

use clap::{Args, Subcommand};
use subgoal::{Config, Device, Thresholds, Trial, record_demonstrations, write_demonstrations};

use crate::worlds::{self, World};
use crate::{collect, console, output};

#[derive(Subcommand)]
pub enum Command {
    /// The scripted demonstrator's successful subgoals, for `train policy`
    #[command(after_help = "Example:\n  subgoal record demonstrations plug-insertion --out plug.demos")]
    Demonstrations(Common),
    /// Successes and failures of a policy on the demonstrator's strategies, for `train value`
    #[command(
        after_help = "Example:\n  subgoal record episodes plug-insertion --policy policy --out plug.jsonl"
    )]
    Episodes {
        #[command(flatten)]
        common: Common,

        /// A trained policy [default: the world's own]
        #[arg(long, value_name = "POLICY_DIR")]
        policy: Option<PathBuf>,

        /// Log the agent's own episodes and in this share of tries take a subgoal that its model is unsure of
        #[arg(long, value_name = "SHARE")]
        explore: Option<f64>,

        /// That model [default: the world's own]
        #[arg(long, value_name = "MODEL_DIR", requires = "explore")]
        model: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Common {
    /// A physics world
    #[arg(value_parser = worlds::parser())]
    world: World,

    /// Scenes to play
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,

    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    let (Command::Demonstrations(common) | Command::Episodes { common, .. }) = command;
    let Common { ref world, episodes, ref out, seed } = *common;
    output::check(out, [])?;
    match command {
        Command::Demonstrations(_) => {
            let demonstrations =
                record_demonstrations(&**world, episodes as usize, seed, &console::progress_bar())?;
            write_demonstrations(out, &demonstrations)?;
            Ok(console::print(format_args!(
                "Wrote {} demonstrations to {}.",
                demonstrations.len(),
                out.display()
            ))?)
        }
        Command::Episodes { policy, explore, model, .. } => {
            let mut config = Config { policy: worlds::policy(policy, Device::Cpu)?, ..Config::default() };
            let (count, bar) = (episodes as usize, console::progress_bar());
            let episodes = if let Some(share) = *explore {
                config.acting.explore = share;
                config.model = worlds::model(model, Device::Cpu)?;
                Trial::new(world.clone(), config)?
                    .with(|config| *config = config.clone().for_any_domain())?
                    .seed(seed)
                    .calibrated()?
                    .record(count, &bar)?
            } else {
                // This log comes before any value network.
                config.scorer = Some(subgoal::values::scorer(None));
                let trial = Trial::new(world.clone(), config)?.seed(seed);
                // The heuristic's control values leave no margin, so it has no successes to calibrate on.
                let thresholds = match world.skills().has_controls() {
                    true => Thresholds::default(),
                    false => trial.calibration()?.thresholds,
                };
                trial.with(|config| config.thresholds = Some(thresholds))?.record_unplanned(count, &bar)?
            };
            drop(bar);
            collect::save(out, &episodes)
        }
    }
}
