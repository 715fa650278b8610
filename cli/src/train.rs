use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use subgoal::{
    Calibrated, Config, CorrectorTraining, Demonstration, Device, End, FlowPolicy, Model, MonitorTraining,
    PolicyTraining, Risk, Training, Trial, VerifierTraining, read_demonstrations,
};

use crate::output::Overwrite;
use crate::search::not_negative;
use crate::worlds::{self, World};
use crate::{console, log_file, skills};

#[derive(Subcommand)]
pub enum Command {
    Skills(skills::Arguments),
    Value(ValueArguments),
    Policy(PolicyArguments),
    Monitor(MonitorArguments),
    Verifier(VerifierArguments),
    Corrector(CorrectorArguments),
}

#[derive(Clone, Copy, ValueEnum)]
enum RiskSource {
    /// Learned if the log shows outcomes that the skills do not allow
    Auto,
    /// The skills state all the risk
    Stated,
    /// Learn each subgoal's survival from the log
    Learned,
}

/// Learn the probability of the goal before a failure from logged episodes
#[derive(Args)]
#[command(
    after_help = "Example:\n  subgoal train value episodes.jsonl --out model\n  subgoal train value episodes.jsonl --domain domain.pddl --out model"
)]
pub struct ValueArguments {
    /// Logs from `collect`, or your own in the same format
    #[arg(value_name = "EPISODES.jsonl", required = true)]
    logs: Vec<PathBuf>,

    /// The skills that the episodes used [default: learned from the log, and kept with the model]
    #[arg(long)]
    domain: Option<PathBuf>,

    /// Where the probabilities of outcomes come from
    #[arg(long, value_enum, default_value = "auto")]
    risk: RiskSource,

    /// Train on from this model, and not from fresh weights
    #[arg(long, value_name = "MODEL_DIR")]
    from: Option<PathBuf>,

    /// Expansions spent on searching from the logged states [default: 4000000; 400000 with learned risk; with controls, by the size of the log up to 600000]
    #[arg(long, value_name = "EXPANSIONS")]
    budget: Option<u64>,

    /// Ablation: leave out every episode that did not reach the goal
    #[arg(long)]
    successes_only: bool,

    /// Ablation: fit the 0.7 expectile and not the mean, as VINE does; the values are then no probabilities
    #[arg(long)]
    expectile: bool,

    #[command(flatten)]
    common: Common,
}

/// Learn a flow-matching policy, its done signal and its monitor from successful demonstrations
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal train policy plug.demos --out policy")]
pub struct PolicyArguments {
    /// Files from `record demonstrations`, or your own from the library
    #[arg(value_name = "DEMONSTRATIONS", required = true)]
    files: Vec<PathBuf>,

    /// Actions in a chunk
    #[arg(long, value_name = "N", default_value_t = PolicyTraining::HORIZON)]
    chunk: usize,

    /// Learn to go on from up to this many actions that are already under way (training-time RTC)
    #[arg(long, value_name = "STEPS", default_value_t = 0)]
    delay: usize,

    /// A threshold for its gate, which calibrations keep [default: from held-out demonstrations, until it is calibrated]
    #[arg(long, value_name = "GAP", value_parser = not_negative)]
    gate_threshold: Option<f64>,

    #[command(flatten)]
    common: Common,
}

/// Learn the gate's monitor from successful demonstrations, for a policy that has none
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal train monitor plug.demos --out monitor")]
pub struct MonitorArguments {
    /// Files from `record demonstrations`, or your own from the library
    #[arg(value_name = "DEMONSTRATIONS", required = true)]
    files: Vec<PathBuf>,

    /// Actions in the policy's chunks
    #[arg(long, value_name = "N", default_value_t = PolicyTraining::HORIZON)]
    chunk: usize,

    #[command(flatten)]
    common: Common,
}

/// Learn a contrastive verifier of chunks from successful demonstrations
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal train verifier plug.demos --out verifier")]
pub struct VerifierArguments {
    /// Files from `record demonstrations`, or your own from the library
    #[arg(value_name = "DEMONSTRATIONS", required = true)]
    files: Vec<PathBuf>,

    /// Actions of a chunk that it reads
    #[arg(long, value_name = "N", default_value_t = VerifierTraining::HORIZON)]
    chunk: usize,

    /// Also learn from the policy's own better and worse chunks, rolled out in this world
    #[arg(long, value_name = "WORLD", value_parser = worlds::parser())]
    rollouts: Option<World>,

    /// The episodes to roll them out in
    #[arg(long, value_name = "N", default_value_t = 1000, requires = "rollouts")]
    episodes: usize,

    /// The policy that draws them [default: the world's own]
    #[arg(long, value_name = "POLICY_DIR", requires = "rollouts")]
    policy: Option<PathBuf>,

    /// The value network that plans them [default: the world's own]
    #[arg(long, value_name = "MODEL_DIR", requires = "rollouts")]
    model: Option<PathBuf>,

    #[command(flatten)]
    common: Common,
}

/// Learn an A2C2 head, which corrects a policy's chunks at every control step
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal train corrector conveyor.demos --policy policy --out corrector")]
pub struct CorrectorArguments {
    /// Files from `record demonstrations`, or your own from the library
    #[arg(value_name = "DEMONSTRATIONS", required = true)]
    files: Vec<PathBuf>,

    /// The trained policy, which stays as it is
    #[arg(long, value_name = "POLICY_DIR")]
    policy: PathBuf,

    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// The folder to write the model into; after a kill, the same command goes on from the checkpoint there
    #[arg(long, value_name = "MODEL_DIR")]
    out: PathBuf,

    /// Gradient steps [default: by the size of the data]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,

    /// Where to train: cpu, cuda or metal
    #[arg(long, default_value_t)]
    device: Device,

    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    overwrite: Overwrite,
}

/// A training of this kind, with what all kinds have.
macro_rules! training {
    ($kind:ty, $common:ident) => {{
        let training = <$kind>::default().seed($common.seed).device($common.device).checkpoints(&$common.out);
        $common.steps.into_iter().fold(training, |training, steps| training.steps(steps as usize))
    }};
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    match command {
        Command::Skills(arguments) => skills::run(arguments),
        Command::Value(arguments) => train_value(arguments),
        Command::Policy(arguments) => train_policy(arguments),
        Command::Monitor(arguments) => train_monitor(arguments),
        Command::Verifier(arguments) => train_verifier(arguments),
        Command::Corrector(arguments) => train_corrector(arguments),
    }
}

fn train_value(arguments: &ValueArguments) -> anyhow::Result<()> {
    let common = &arguments.common;
    let written = arguments.domain.as_ref().map(subgoal::read_skills).transpose()?;
    let from = worlds::model(&arguments.from, common.device)?;
    let mut episodes = log_file::read(&arguments.logs)?;
    episodes.retain(|it| it.end == End::Goal || !arguments.successes_only);
    common.overwrite.check_model(&common.out, "value model")?;
    let skills = match written {
        Some(skills) => skills,
        None => {
            let learned = subgoal::train_skills(&episodes, from.as_ref().and_then(Model::skills))?;
            console::say(skills::describe(&learned));
            learned.skills
        }
    };
    let mut training = training!(Training, common).risk(match arguments.risk {
        RiskSource::Auto => Risk::Auto,
        RiskSource::Stated => Risk::Stated,
        RiskSource::Learned => Risk::Learned,
    });
    if let Some(budget) = arguments.budget {
        training = training.budget(budget);
    }
    // Skills that have gained a name need a network of another shape.
    if let Some(model) =
        from.filter(|it| arguments.domain.is_some() || it.skills().is_none() || it.check(&skills).is_ok())
    {
        training = training.from_model(model);
    }
    if arguments.expectile {
        training = training.expectile(0.7);
    }
    let (model, report) = subgoal::train_value(&skills, &episodes, &training, &console::progress_bar())?;
    model.save(&common.out)?;
    console::warn(&report.findings);
    common.print(&report, report.to_string())
}

fn read_all(files: &[PathBuf]) -> anyhow::Result<Vec<Demonstration>> {
    let mut demonstrations = Vec::new();
    for path in files {
        demonstrations.extend(read_demonstrations(path)?);
    }
    Ok(demonstrations)
}

fn describe_gate(threshold: Option<f32>) -> String {
    match threshold {
        Some(gap) => format!("The gate's first threshold is {gap:.3}."),
        None => "Too few steps were held out to set the gate's threshold, so it is off until a calibration."
            .into(),
    }
}

fn train_monitor(arguments: &MonitorArguments) -> anyhow::Result<()> {
    let (common, demonstrations) = (&arguments.common, read_all(&arguments.files)?);
    common.overwrite.check_model(&common.out, "monitor")?;
    let training = training!(MonitorTraining, common).horizon(arguments.chunk);
    let (monitor, report) = subgoal::train_monitor(&demonstrations, &training, &console::progress_bar())?;
    monitor.save(&common.out)?;
    common.print(
        &report,
        format!("Demonstrations: {}.\n{}", report.demonstrations, describe_gate(report.threshold)),
    )
}

fn train_verifier(arguments: &VerifierArguments) -> anyhow::Result<()> {
    let (common, demonstrations) = (&arguments.common, read_all(&arguments.files)?);
    common.overwrite.check_model(&common.out, "verifier")?;
    let mut training = training!(VerifierTraining, common).horizon(arguments.chunk);
    if let Some(world) = arguments.rollouts.clone() {
        let (policy, model) =
            (worlds::policy(&arguments.policy, Device::Cpu)?, worlds::model(&arguments.model, Device::Cpu)?);
        let mut config = Config { policy, model, ..Config::default() };
        // The gate would rescue a bad chunk, and so hide how it ends.
        config.acting.gate = false;
        let trial = Trial::new(world, config)?
            .with(|config| *config = config.clone().for_any_domain())?
            .seed(common.seed)
            .calibrated()?;
        training = training.rollouts(trial.rollouts(arguments.episodes, &console::progress_bar())?);
    }
    let (verifier, report) = subgoal::train_verifier(&demonstrations, &training, &console::progress_bar())?;
    verifier.save(&common.out)?;
    let mut text = format!(
        "Demonstrations: {}.\nOn {} of {} held-out steps, the demonstrated chunk scores above 7 spoilt copies.",
        report.demonstrations, report.recognised, report.held_out
    );
    if arguments.rollouts.is_some() {
        text += &format!(
            "\nDraws rolled out: {}, of which {} had a better and a worse chunk.\nIn {} of {} held-out pairs, the better one scores higher.",
            report.draws, report.mixed_draws, report.ordered_pairs, report.pairs
        );
    }
    common.print(&report, text)
}

fn train_corrector(arguments: &CorrectorArguments) -> anyhow::Result<()> {
    let (common, demonstrations) = (&arguments.common, read_all(&arguments.files)?);
    let mut policy = FlowPolicy::load(&arguments.policy, common.device)?;
    common.overwrite.check_model(&common.out, "corrector")?;
    let training = training!(CorrectorTraining, common);
    let (head, report) =
        subgoal::train_corrector(&mut policy, &demonstrations, &training, &console::progress_bar())?;
    head.save(&common.out)?;
    let text = format!(
        "Demonstrations: {}.\nOn {} held-out steps, the mean error of each number of an action:\n  of the chunk: {:.4?}\n  corrected:    {:.4?}",
        report.demonstrations, report.held_out, report.chunk_errors, report.corrected_errors
    );
    common.print(&report, text)
}

fn train_policy(arguments: &PolicyArguments) -> anyhow::Result<()> {
    let (common, demonstrations) = (&arguments.common, read_all(&arguments.files)?);
    common.overwrite.check_model(&common.out, "policy")?;
    let training = training!(PolicyTraining, common).horizon(arguments.chunk).delay(arguments.delay);
    let (policy, report) = subgoal::train_policy(&demonstrations, &training, &console::progress_bar())?;
    match arguments.gate_threshold {
        Some(gap) => policy.with_thresholds(Calibrated::fixed_gap(gap as f32)).save(&common.out)?,
        None => policy.save(&common.out)?,
    }
    let mut text = format!(
        "Demonstrations: {}, of {} steps in all.\nOn {} held-out steps:\n  mean error of each number of an action: {:.4?}\n  done signal wrong: {}",
        report.demonstrations, report.frames, report.held_out, report.action_errors, report.done_errors
    );
    text += &format!("\nUp to {} actions are run from a chunk.", report.trusted_actions);
    if !report.switches.is_empty() {
        text += &format!(
            " An action's numbers {:?} are switches, which only a fresh chunk throws.",
            report.switches
        );
    }
    if arguments.gate_threshold.is_none() {
        text += &format!("\n{}", describe_gate(report.threshold));
    }
    common.print(&report, text)
}

impl Common {
    fn print(&self, report: &impl serde::Serialize, text: String) -> anyhow::Result<()> {
        Ok(match self.json {
            true => console::print_json(report),
            false => console::print(format_args!("{text}\nWrote the model to {}.", self.out.display())),
        }?)
    }
}
