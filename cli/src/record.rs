use std::path::PathBuf;

use clap::{Args, Subcommand};
use subgoal_fixtures::{FALSE_ALARMS, Trial, Values, WorldKind, record_demonstrations, record_episodes};
use subgoal_policies::{FlowPolicy, write_demonstrations};
use subgoal_values::Device;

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

        /// Log the agent's own episodes with the world's network, and take a random subgoal in this share of tries
        #[arg(long, value_name = "SHARE")]
        explore: Option<f64>,
    },
}

#[derive(Args)]
pub struct Common {
    /// plug-insertion, drawer-packing, tote-packing or conveyor-picking
    world: WorldKind,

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
    let Common { world, episodes, ref out, seed } = *common;
    output::check(out, [])?;
    match command {
        Command::Demonstrations(_) => {
            let demonstrations =
                record_demonstrations(world, episodes as usize, seed, &console::progress_bar())?;
            write_demonstrations(out, &demonstrations)?;
            Ok(console::print(format_args!(
                "Wrote {} demonstrations to {}.",
                demonstrations.len(),
                out.display()
            ))?)
        }
        Command::Episodes { policy, explore, .. } => {
            let policy = policy
                .as_ref()
                .map_or_else(|| world.policy(Device::Cpu), |it| FlowPolicy::load(it, Device::Cpu))?;
            let trial = Trial::new(world, policy).seed(seed);
            let (count, bar) = (episodes as usize, console::progress_bar());
            let episodes = if let Some(share) = *explore {
                let mut trial =
                    subgoal_trials::Trial::from(trial.model(world.model(Values::FailureAware, Device::Cpu)?));
                trial.acting_mut().explore = share;
                trial.check()?;
                trial.calibrated(FALSE_ALARMS)?.record(count, &bar)?
            } else if world.skills().has_controls() {
                // The heuristic's places leave no margin, so it has no successes to calibrate on.
                record_episodes(&trial, count, &bar)?
            } else {
                let thresholds = trial.calibrate(FALSE_ALARMS)?;
                record_episodes(&trial.thresholds(thresholds), count, &bar)?
            };
            drop(bar);
            collect::save(out, &episodes)
        }
    }
}
