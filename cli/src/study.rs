use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;

use clap::Args;
use subgoal::Study;

use crate::output::Overwrite;
use crate::{console, worlds};

/// Measure success and cost against the width, and write tables and a report
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal study benches/studies/quick.toml --out quick")]
pub struct Arguments {
    /// The tasks, widths, limits, variants and seeds to cross
    #[arg(value_name = "SPEC.toml")]
    spec: PathBuf,

    /// The folder for the results; cells that it already holds are not run again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// List the cells by number, and run nothing
    #[arg(long)]
    list: bool,

    /// Run only this cell, and write no report
    #[arg(long, value_name = "N", conflicts_with = "list")]
    cell: Option<usize>,

    /// Give each cell a process of its own, so many at a time [default: a thread]
    #[arg(long, value_name = "N", conflicts_with_all = ["list", "cell"])]
    processes: Option<NonZeroUsize>,

    #[command(flatten)]
    overwrite: Overwrite,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let study = Study::open_with(&arguments.spec, &arguments.out, &worlds::all())?;
    console::warn(study.warnings());
    arguments
        .overwrite
        .clear(Study::REPORTS.map(|name| arguments.out.join(name)).into_iter().filter(|_| !arguments.list))?;
    if let Some(cell) = arguments.cell {
        study.run(&[cell], &console::progress_bar())?;
        return Ok(console::print(format_args!("Stored cell {cell}: {}", study.cells()[cell]))?);
    }
    let (cells, missing) = (study.cells(), study.missing()?);
    if arguments.list {
        for (number, cell) in cells.iter().enumerate() {
            let state = if missing.binary_search(&number).is_ok() { "to run" } else { "stored" };
            console::print(format_args!("{number}\t{state}\t{cell}"))?;
        }
        return Ok(());
    }
    console::say(format_args!("{} of {} cells are stored.", cells.len() - missing.len(), cells.len()));
    if let Some(processes) = arguments.processes {
        let program = std::env::current_exe()?;
        let command = |cell: usize| {
            let mut command = Command::new(&program);
            command.args(["study", "--threads", "1", "--cell", &cell.to_string(), "--out"]);
            command.arg(&arguments.out).arg("--").arg(&arguments.spec);
            command
        };
        study.run_in_processes(&missing, processes.get(), &command, &console::progress_bar())?;
    } else {
        study.run(&missing, &console::progress_bar())?;
    }
    study.report()?.iter().try_for_each(console::print)?;
    Ok(console::print(format_args!("Wrote {}.", arguments.out.join("report.html").display()))?)
}
