//! Long work. It runs on other threads without the GIL, while the caller's looks out for Ctrl-C.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use subgoal::{Cancel, Progress};

use crate::error::{Blame, Error, Raise};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// With the process and the number of threads that it was made for. Each Python thread has its own, so that one's
    /// search never waits in line behind another's.
    static POOL: RefCell<Option<(u32, usize, Arc<ThreadPool>)>> = const { RefCell::new(None) };
}

fn pool(threads: usize) -> PyResult<Arc<ThreadPool>> {
    let process = std::process::id();
    let pool = match POOL.take() {
        Some((owner, size, pool)) if (owner, size) == (process, threads) => pool,
        old => {
            // After a fork the old pool's threads are gone, and its locks may be held for ever.
            std::mem::forget(old.filter(|old| old.0 != process));
            Arc::new(
                ThreadPoolBuilder::new()
                    .num_threads(threads)
                    .build()
                    .map_err(|error| Error::new_err(error.to_string()))?,
            )
        }
    };
    POOL.set(Some((process, threads, Arc::clone(&pool))));
    Ok(pool)
}

/// Call before work that runs on the calling thread. Its networks use rayon's global pool, which a fork leaves with no
/// threads and which cannot be made again.
pub fn check_not_forked() -> PyResult<()> {
    static FIRST: OnceLock<u32> = OnceLock::new();
    match *FIRST.get_or_init(std::process::id) == std::process::id() {
        true => Ok(()),
        false => Err(Error::new_err(
            "this process is a fork of one that has already run a network; start it by `spawn` or `forkserver`",
        )),
    }
}

/// Runs `job` on `threads` threads, or with 0 on one for each core. If a signal's handler raises, `job`'s switch is
/// set and the exception is the result.
pub fn run<T: Send, E: Blame + Send>(
    py: Python,
    threads: usize,
    job: impl FnOnce(&Cancel) -> Result<T, E> + Send,
) -> PyResult<T> {
    let cancel = Cancel::new();
    run_with_switch(py, threads, &cancel, || job(&cancel))
}

/// The same for a job that already has its switch.
pub fn run_with_switch<T: Send, E: Blame + Send>(
    py: Python,
    threads: usize,
    cancel: &Cancel,
    job: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    let pool = pool(threads)?;
    let (result, raised) = py.detach(|| {
        pool.in_place_scope(|scope| {
            let ((sender, receiver), mut raised) = (channel(), None);
            scope.spawn(move |_| drop(sender.send(catch_unwind(AssertUnwindSafe(job)))));
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
                    Ok(result) => return (result, raised),
                    Err(RecvTimeoutError::Disconnected) => return (Err(Box::new(()) as _), raised),
                    Err(RecvTimeoutError::Timeout) => {
                        if let Err(error) = Python::attach(|py| py.check_signals()) {
                            cancel.cancel();
                            raised = Some(error);
                        }
                    }
                }
            }
        })
    });
    raised.map_or_else(|| result.unwrap_or_else(|panic| resume_unwind(panic)).raise(), Err)
}

/// The same for a job that has no switch, but reports its progress: it is unwound from its next report. All its
/// files are written whole or not at all, so that loses nothing.
pub fn run_reporting<T: Send, E: Blame + Send>(
    py: Python,
    threads: usize,
    job: impl FnOnce(&(dyn Fn(Progress) + Sync)) -> Result<T, E> + Send,
) -> PyResult<T> {
    run(py, threads, |cancel| {
        job(&|_| {
            if cancel.is_cancelled() {
                resume_unwind(Box::new(()));
            }
        })
    })
}
