//! The figures in docs/results.md. `benches/speed.sh` runs this with the peers installed.

mod hash_tree;
mod task;
mod treant_peer;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use subgoal::{BoxError, Machine, quantile};

/// The command's allocator, for the peer too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Arguments {
    /// The endless hash tree, beside treant and mctx. Pin the process to one core.
    Tree {
        /// A Python that has mctx [default: leave mctx out]
        #[arg(long)]
        python: Option<PathBuf>,
    },
    /// Many such trees at once with a network, beside mctx. Pin the process to two cores; `tree` does this on one.
    Trees {
        /// A Python that has mctx [default: leave mctx out]
        #[arg(long)]
        python: Option<PathBuf>,
    },
    /// A task with a trained network: batches, threads, widths, budgets and deadlines
    Task {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[arg(long)]
        model: PathBuf,
        /// The expansions of one search
        #[arg(long, default_value_t = 1024)]
        budget: u64,
    },
}

/// Runs the `jobs` in turn, once to warm up and then `rounds` times. Gives each one's median seconds and last result.
fn race<T>(
    rounds: usize,
    jobs: &mut [&mut dyn FnMut() -> Result<T, BoxError>],
) -> Result<Vec<(f64, T)>, BoxError> {
    let mut results: Vec<(Vec<f64>, T)> =
        jobs.iter_mut().map(|job| Ok((Vec::new(), job()?))).collect::<Result<_, BoxError>>()?;
    for _ in 0..rounds {
        for (job, (times, last)) in jobs.iter_mut().zip(&mut results) {
            let started = Instant::now();
            *last = job()?;
            times.push(started.elapsed().as_secs_f64());
        }
    }
    Ok(results.into_iter().map(|(times, last)| (quantile(times, 0.5), last)).collect())
}

fn main() -> Result<(), BoxError> {
    println!("{}", Machine::this());
    match Arguments::parse() {
        Arguments::Tree { python } => hash_tree::measure(python.as_deref()),
        Arguments::Trees { python } => hash_tree::measure_many(python.as_deref()),
        Arguments::Task { files, model, budget } => task::measure(&files, &model, budget),
    }
}
