use std::path::PathBuf;

use clap::Args;
use subgoal::{Acting, Config, Device, FlowPolicy, Trial, defaults};

use crate::console;
use crate::worlds::{self, World};

/// Set the thresholds of the gate and the triggers, and store them with the policy
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal calibrate plug-insertion --policy policy --model value")]
pub struct Arguments {
    /// A physics world
    #[arg(value_parser = worlds::parser())]
    world: World,

    /// The trained policy, whose manifest gets the thresholds
    #[arg(long, value_name = "POLICY_DIR")]
    policy: PathBuf,

    /// The value network that it will run with [default: the world's own]
    #[arg(long, value_name = "MODEL_DIR")]
    model: Option<PathBuf>,

    /// The rate of false alarms of the gate and of each trigger
    #[arg(long, value_name = "RATE", default_value_t = defaults::FALSE_ALARMS)]
    false_alarms: f64,

    #[command(flatten)]
    acting: Acting,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let policy = FlowPolicy::load(&arguments.policy, Device::Cpu)?;
    let config = Config {
        policy: Some(policy.clone().into()),
        model: worlds::model(&arguments.model, Device::Cpu)?,
        acting: arguments.acting.clone(),
        false_alarms: Some(arguments.false_alarms),
        ..Config::default()
    };
    let calibrated = Trial::new(arguments.world.clone(), config)?.calibration()?;
    let thresholds = calibrated.thresholds;
    policy.with_thresholds(calibrated).save(&arguments.policy)?;
    Ok(console::print_json(&thresholds)?)
}
