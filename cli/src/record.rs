use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use subgoal::{Config, Device, Progress, Thresholds, Trial, record_demonstrations, write_demonstrations};

use crate::console;
use crate::log_file::LogFile;
use crate::output::Overwrite;
use crate::worlds::{self, World};

/// The episodes that each thread plays between two writes.
const PIECE: usize = 8;

/// It follows the scripted demonstrator's demonstrations, which can be recorded again as a person's cannot.
const SCRIPTED: &[u8; 9] = b"by record";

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

    /// The file to write; after a stop, the same command goes on with its episodes
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    overwrite: Overwrite,
}

fn is_scripted(mut file: File) -> io::Result<bool> {
    let mut end = [0; SCRIPTED.len()];
    file.seek(SeekFrom::End(-(end.len() as i64)))?;
    file.read_exact(&mut end).map(|()| end == *SCRIPTED)
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    let (Command::Demonstrations(common) | Command::Episodes { common, .. }) = command;
    let (Common { world, out, seed, overwrite, .. }, count) = (common, common.episodes as usize);
    let Command::Episodes { policy, explore, model, .. } = command else {
        overwrite.check(out, [], is_scripted)?;
        let demonstrations = record_demonstrations(&**world, count, *seed, &console::progress_bar())?;
        write_demonstrations(out, &demonstrations)?;
        OpenOptions::new().append(true).open(out)?.write_all(SCRIPTED)?;
        return Ok(console::print(format_args!(
            "Wrote {} demonstrations to {}.",
            demonstrations.len(),
            out.display()
        ))?);
    };
    let mut config = Config { policy: worlds::policy(policy, Device::Cpu)?, ..Config::default() };
    let trial = if let Some(share) = *explore {
        config.acting.explore = share;
        config.model = worlds::model(model, Device::Cpu)?;
        Trial::new(world.clone(), config)?.with(|config| *config = config.clone().for_any_domain())?
    } else {
        // This log comes before any value network.
        config.scorer = Some(subgoal::values::scorer(None));
        Trial::new(world.clone(), config)?
    };
    let trial = trial.seed(*seed);
    let job = crc32fast::hash(trial.key().to_string().as_bytes());
    let mut log = LogFile::open(out, &[], "record", Some((job, count)), *overwrite)?;
    if log.count() > 0 {
        console::say(format_args!("Going on after the {} episodes that are stored.", log.count()));
    }
    let trial = if explore.is_some() {
        trial.calibrated()?
    } else {
        // The heuristic's control values leave no margin, so it has no successes to calibrate on.
        let thresholds = if world.skills().has_controls() {
            Thresholds::default()
        } else {
            trial.calibration()?.thresholds
        };
        trial.with(|config| config.thresholds = Some(thresholds))?
    };
    let (cancel, bar) = (console::cancel_on_interrupt(|| false)?, console::progress_bar());
    while log.count() < count && !cancel.is_cancelled() {
        let piece = log.count()..count.min(log.count() + PIECE * rayon::current_num_threads());
        trial.record_numbered(piece, explore.is_some())?.iter().try_for_each(|episode| log.add(episode))?;
        bar(Progress::new("recording", log.count(), count));
    }
    drop(bar);
    log.finish(count)
}
