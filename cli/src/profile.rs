use std::path::PathBuf;

use clap::{Args, value_parser};
use subgoal::{Loading, Profiling, Split, Width, store};

use crate::search::{Flags, TaskFiles};
use crate::{console, output};

/// Measure the latency of a search against the width and the batch, and the throughput of many
#[derive(Args)]
#[command(
    after_help = format!("In place of files, name a world, as for `run`. With no --budget or --time, a search gets {} expansions.\n\n\
    Example:\n  subgoal profile drawer-packing --widths 1,2,4 --plot latency.svg", subgoal::defaults::PROFILE_BUDGET)
)]
pub struct Arguments {
    #[command(flatten)]
    task: TaskFiles,

    /// The widths to time [default: --width, or 1,2,4,8,16]
    #[arg(long, value_name = "K,...", value_delimiter = ',')]
    widths: Vec<Width>,

    /// The batches to time [default: --batch]
    #[arg(long, value_name = "B,...", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    batches: Vec<u32>,

    /// The numbers of searches to run at once
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1")]
    searches: Vec<usize>,

    /// Repeats of each row, after a warm-up [default: 100, or as few as 5 where they are slow]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeats: Option<u32>,

    /// A world's scenes: seen or unseen
    #[arg(long, default_value = "seen")]
    split: Split,

    /// Write a plot
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    #[command(flatten)]
    overwrite: output::Overwrite,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    search: Flags,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (world, mut config) = (arguments.task.world(), arguments.search.config()?);
    if let Some(world) = &world {
        config.model = world.defaults(config.clone())?.model;
    }
    let model = config.model.clone();
    let mut profiling = Profiling::new(config).searches(arguments.searches.clone());
    if !arguments.widths.is_empty() {
        profiling = profiling.widths(arguments.widths.clone());
    }
    if !arguments.batches.is_empty() {
        profiling = profiling.batches(arguments.batches.iter().map(|&batch| batch as usize).collect());
    }
    if let Some(repeats) = arguments.repeats {
        profiling = profiling.repeats(repeats as usize);
    }
    let tasks = match world {
        Some(world) => profiling.tasks_of(&*world, arguments.split)?,
        None => {
            let (skills, scene) = arguments.task.read(model.as_ref(), &Loading::default())?;
            vec![profiling.task(skills, &scene)?]
        }
    };
    console::warn(tasks[0].warnings());
    arguments.overwrite.check_all(
        arguments.plot.as_ref().map(|plot| (plot, output::PLOT)).as_slice(),
        &arguments.task.files,
    )?;
    let profile = profiling.run(&tasks, &console::progress_bar())?;
    if let Some(path) = &arguments.plot {
        store::write(path, profile.plot()?.as_bytes())?;
    }
    Ok(if arguments.json { console::print_json(&profile) } else { console::print(&profile) }?)
}
