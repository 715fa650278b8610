use std::path::{Path, PathBuf};

use clap::Args;
use subgoal::{Collecting, End, Episode, Loading, Task, collect, read_scene, read_skills, write_episodes};

use crate::{console, output};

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

    /// The seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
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
    output::check(&arguments.out, paths.iter().chain([&arguments.domain]))?;

    let collecting = Collecting::new(arguments.episodes as usize)
        .seed(arguments.seed)
        .explore(arguments.explore)
        .budget(arguments.budget)
        .max_steps(arguments.max_steps)
        .cancel(console::cancel_on_interrupt(|| false)?);
    let episodes = collect(&skills, &scenes, &collecting, &console::progress_bar())?;
    // An interrupted run must not replace a whole log with a part of one.
    let is_partial = episodes.len() < arguments.episodes as usize && arguments.out.exists();
    let out = if is_partial { arguments.out.with_extension("partial.jsonl") } else { arguments.out.clone() };
    save(&out, &episodes)
}

/// Writes a log and says what is in it.
pub fn save(out: &Path, episodes: &[Episode]) -> anyhow::Result<()> {
    write_episodes(out, episodes)?;
    let count = |end| episodes.iter().filter(|episode| episode.end == end).count();
    Ok(console::print(format_args!(
        "Wrote {} episodes to {}: {} reached the goal, {} failed, {} were cut off.",
        episodes.len(),
        out.display(),
        count(End::Goal),
        count(End::Failure) + count(End::DeadEnd),
        count(End::Cutoff),
    ))?)
}
