use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use clap::Args;
use subgoal::values::collect_each;
use subgoal::{Collecting, Episode, Loading, Task, read_scene, read_skills};

use crate::console;
use crate::log_file::LogFile;
use crate::output::Overwrite;

/// Play episodes, successes and failures, to train a value network on
#[derive(Args)]
#[command(
    after_help = "Example:\n  subgoal collect domain.pddl small/*.pddl --episodes 4000 --out episodes.jsonl"
)]
pub struct Arguments {
    /// The skills
    domain: PathBuf,

    /// Problems or JSON scenes [default: the problem in DOMAIN's file]
    #[arg(value_name = "PROBLEM")]
    problems: Vec<PathBuf>,

    /// Episodes in all, shared evenly among the problems
    #[arg(long, value_name = "N", default_value_t = 4000, value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,

    /// The log to write
    #[arg(long, value_name = "EPISODES.jsonl")]
    out: PathBuf,

    /// The mean share of random moves
    #[arg(long, value_name = "SHARE", default_value_t = Collecting::EXPLORE, value_parser = crate::search::not_negative)]
    explore: f64,

    /// Expansions for each decision
    #[arg(long, value_name = "EXPANSIONS", default_value_t = Collecting::BUDGET)]
    budget: u64,

    /// Steps after which an episode is cut off
    #[arg(long, value_name = "N", default_value_t = Collecting::MAX_STEPS)]
    max_steps: usize,

    /// Log the whole scene after each step, as `train skills` needs
    #[arg(long)]
    scenes: bool,

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    overwrite: Overwrite,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let skills = read_skills(&arguments.domain)?;
    let paths = if arguments.problems.is_empty() {
        std::slice::from_ref(&arguments.domain)
    } else {
        &arguments.problems
    };
    let scenes: Vec<_> =
        paths.iter().map(|path| read_scene(path, &Loading::default())).collect::<Result<_, _>>()?;
    // A bad problem or an unwritable log should show before the playing, not after it.
    let mut warnings = Vec::new();
    for scene in &scenes {
        warnings.extend(Task::new(skills.clone(), scene)?.warnings().iter().map(ToString::to_string));
    }
    console::warn(warnings.into_iter().collect::<std::collections::BTreeSet<_>>());
    let inputs = [paths, std::slice::from_ref(&arguments.domain)].concat();
    let log = Mutex::new(LogFile::open(&arguments.out, &inputs, "collect", None, arguments.overwrite)?);

    let collecting = Collecting::new(arguments.episodes as usize)
        .seed(arguments.seed)
        .explore(arguments.explore)
        .budget(arguments.budget)
        .max_steps(arguments.max_steps)
        .whole_scenes(arguments.scenes)
        .cancel(console::cancel_on_interrupt(|| false)?);
    let keep = |episode: &Episode| Ok(log.lock().unwrap_or_else(PoisonError::into_inner).add(episode)?);
    let episodes = collect_each(&skills, &scenes, &collecting, &keep, &console::progress_bar())?;
    // The threads end their episodes in any order, and the log's must not depend on them.
    let mut log = log.into_inner().unwrap_or_else(PoisonError::into_inner);
    log.rewrite(&episodes)?;
    log.finish(arguments.episodes as usize)
}
