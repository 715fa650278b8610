use std::path::PathBuf;

use clap::Args;
use subgoal_fixtures::{FALSE_ALARMS, Setup, WorldKind};
use subgoal_policies::{Acting, FlowPolicy};
use subgoal_values::{Device, Model};

use crate::console;

/// Set the thresholds of the gate and the triggers, and store them with the policy
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal calibrate plug-insertion --policy policy --model value")]
pub struct Arguments {
    /// plug-insertion, drawer-packing, tote-packing or conveyor-picking
    world: WorldKind,

    /// The trained policy, whose manifest gets the thresholds
    #[arg(long, value_name = "POLICY_DIR")]
    policy: PathBuf,

    /// The value network that it will run with [default: the world's own]
    #[arg(long, value_name = "MODEL_DIR")]
    model: Option<PathBuf>,

    /// The rate of false alarms of the gate and of each trigger
    #[arg(long, value_name = "RATE", default_value_t = FALSE_ALARMS)]
    false_alarms: f64,

    #[command(flatten)]
    acting: Acting,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let mut setup = Setup::default();
    setup.policy = Some(arguments.policy.clone());
    setup.model = arguments.model.as_ref().map(|folder| Model::load(folder, Device::Cpu)).transpose()?;
    setup.acting = arguments.acting.clone();
    let calibrated = setup.trial(arguments.world)?.calibration(arguments.false_alarms)?;
    let thresholds = calibrated.thresholds;
    FlowPolicy::load(&arguments.policy, Device::Cpu)?.with_thresholds(calibrated).save(&arguments.policy)?;
    Ok(console::print_json(&thresholds)?)
}
