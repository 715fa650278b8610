//! The `subgoal` command: arguments in, results out.

mod calibrate;
mod check;
mod collect;
mod console;
mod improve;
mod judge;
mod language;
mod log_file;
mod output;
mod plan;
mod plan_file;
mod plan_many;
mod profile;
mod record;
mod run;
mod search;
mod serve;
mod skills;
mod study;
mod train;
mod worlds;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, Subcommand};

/// Searches and tensors allocate all the time, from several threads, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Which subgoal next, and how likely is the goal before a failure?
#[derive(Parser)]
#[command(version, after_help = "Example:\n  subgoal run plug-insertion")]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "T", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Arguments>),
    Plan(plan::Arguments),
    PlanMany(plan_many::Arguments),
    Check(check::Arguments),
    Serve(serve::Arguments),
    Judge(judge::Arguments),
    Study(study::Arguments),
    Profile(profile::Arguments),
    Collect(collect::Arguments),
    Calibrate(calibrate::Arguments),
    Improve(Box<improve::Arguments>),
    /// Record training data in a physics world
    #[command(
        subcommand,
        after_help = "Example:\n  subgoal record demonstrations plug-insertion --out plug.demos"
    )]
    Record(record::Command),
    /// Learn skills from a log, or train a network
    #[command(
        subcommand,
        after_help = "Example:\n  subgoal train value episodes.jsonl --domain domain.pddl --out model"
    )]
    Train(train::Command),
}

fn main() -> ExitCode {
    let started = Instant::now();
    let Err(error) = run(Arguments::parse(), started) else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    console::say(format_args!("error: {error}"));
    ExitCode::from(if is_bad_input(error) { 2 } else { 1 })
}

fn run(arguments: Arguments, started: Instant) -> anyhow::Result<()> {
    // The main thread is one of the pool's, so work is handed over without waking anything.
    rayon::ThreadPoolBuilder::new()
        .num_threads(arguments.threads.map_or(0, usize::from))
        .use_current_thread()
        .build_global()?;
    match arguments.command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Record(command) => record::run(&command),
        Command::Plan(arguments) => plan::run(&arguments, started),
        Command::PlanMany(arguments) => plan_many::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Judge(arguments) => judge::run(&arguments),
        Command::Study(arguments) => study::run(&arguments),
        Command::Profile(arguments) => profile::run(&arguments),
        Command::Collect(arguments) => collect::run(&arguments),
        Command::Calibrate(arguments) => calibrate::run(&arguments),
        Command::Improve(arguments) => improve::run(&arguments),
        Command::Train(command) => train::run(&command),
    }
}

fn is_bad_input(error: anyhow::Error) -> bool {
    let typed = error
        .downcast::<subgoal::Error>()
        .or_else(|error| error.downcast::<subgoal::graph::Error>().map(Into::into))
        .or_else(|error| error.downcast::<subgoal::learn::Error>().map(Into::into))
        .or_else(|error| error.downcast::<subgoal::values::Error>().map(Into::into))
        .or_else(|error| error.downcast::<subgoal::policies::Error>().map(Into::into));
    typed.is_ok_and(|error| error.is_bad_input())
}
