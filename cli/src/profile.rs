use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, value_parser};
use subgoal_benches::Profiling;
use subgoal_engine::Width;
use subgoal_fixtures::{Split, Values};
use subgoal_graph::{Loading, Task};
use subgoal_learn::store;
use subgoal_values::{Model, load_task};

use crate::search::{Flags, TaskFiles};
use crate::{console, output};

/// The budget where neither a budget nor a time is given.
const BUDGET: u64 = 1000;

const WIDTHS: [usize; 5] = [1, 2, 4, 8, 16];

/// Measure the latency of a search against the width and the batch
#[derive(Args)]
#[command(
    after_help = "In place of files, name a world: plug-insertion, drawer-packing, tote-packing or conveyor-picking. With no --budget or \
    --time, a search gets 1000 expansions.\n\nExample:\n  subgoal profile drawer-packing --widths 1,2,4 --plot latency.svg"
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

    /// Searches for each row, after a warm-up [default: 100, or as few as 5 where they are slow]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeats: Option<u32>,

    /// A world's scenes: seen or unseen
    #[arg(long, default_value = "seen")]
    split: Split,

    /// Write a plot
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    search: Flags,
}

fn load(arguments: &Arguments) -> anyhow::Result<(Vec<Arc<Task>>, Option<Model>)> {
    let (search, model) = (&arguments.search, arguments.search.model()?);
    let Some(world) = arguments.task.world() else {
        let (skills, scene) = arguments.task.read(&Loading::default())?;
        return Ok((
            vec![load_task(skills, &scene, model.as_ref(), &Loading::default().focus(true))?],
            model,
        ));
    };
    let model = match model {
        Some(model) => model,
        None => world.model(Values::FailureAware, search.device)?,
    };
    Ok((Profiling::tasks_of(&world, arguments.split, search.seed, Some(&model))?, Some(model)))
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (search, (tasks, model)) = (&arguments.search, load(arguments)?);
    console::warn(tasks[0].warnings());
    arguments.plot.iter().try_for_each(|plot| output::check(plot, &arguments.task.files))?;
    let widths = match (&arguments.widths[..], search.width) {
        ([], Some(width)) => vec![width],
        ([], None) => WIDTHS.map(Width::Fixed).into(),
        (widths, _) => widths.to_vec(),
    };
    let batches = match &arguments.batches[..] {
        [] => vec![search.batch(model.is_some())],
        batches => batches.iter().map(|&batch| batch as usize).collect(),
    };
    let limits = if search.has_limit() { search.limits() } else { search.limits().budget(BUDGET) };
    let mut profiling = Profiling::new(search.options(model.is_some()), limits, widths, batches);
    if let Some(repeats) = arguments.repeats {
        profiling = profiling.repeats(repeats as usize);
    }
    let profile = profiling.run(&tasks, model.as_ref(), &console::progress_bar())?;
    if let Some(path) = &arguments.plot {
        store::write(path, profile.plot()?.as_bytes())?;
    }
    Ok(if arguments.json { console::print_json(&profile) } else { console::print(&profile) }?)
}
