//! The terminal: results on standard output, everything else on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use subgoal::{Cancel, Progress};

/// The exit status of a process that Ctrl-C ends.
const INTERRUPTED: i32 = 130;

/// The time between two lines of progress, where there is no bar.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

/// Writes a line to standard error. If that is closed, there is no one to tell.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(|warning| say(format_args!("warning: {warning}")));
}

/// Writes a result to standard output, at once.
pub fn print(text: impl Display) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{text}")?;
    out.flush()
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string(value)?)
}

/// A switch that the first Ctrl-C sets. The second ends the process, as does one while `is_idle`.
pub fn cancel_on_interrupt(is_idle: impl Fn() -> bool + Send + 'static) -> Result<Cancel, ctrlc::Error> {
    let cancel = Cancel::new();
    let switch = cancel.clone();
    ctrlc::set_handler(move || {
        if switch.is_cancelled() || is_idle() {
            std::process::exit(INTERRUPTED);
        }
        switch.cancel();
    })?;
    Ok(cancel)
}

/// Shows progress as a bar if standard error is a terminal, and otherwise as a line now and then.
pub fn progress_bar() -> impl Fn(Progress) + Sync {
    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {pos}/{len}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let last_line = Mutex::new(Instant::now());
    move |progress| {
        if progress.stage == Progress::RESUMED {
            return bar.suspend(|| {
                say(format_args!(
                    "Going on from a checkpoint at step {} of {}.",
                    progress.done, progress.total
                ))
            });
        }
        if bar.is_hidden() {
            let mut last_line = last_line.lock().unwrap_or_else(PoisonError::into_inner);
            if last_line.elapsed() >= LINE_INTERVAL {
                *last_line = Instant::now();
                say(format_args!("{}: {} of {}", progress.stage, progress.done, progress.total));
            }
        }
        if bar.message() != progress.stage {
            bar.reset();
            bar.set_message(progress.stage);
            bar.set_length(progress.total as u64);
        }
        bar.set_position(progress.done as u64);
    }
}
