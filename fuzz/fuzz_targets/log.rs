//! Episode logs, through learning skills from them, and their replay against written ones.
#![no_main]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use subgoal::values::train;
use subgoal::{Skills, Training, read_episodes, train_skills};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(log) = read_episodes(&subgoal_fuzz::file("log", bytes)) {
        let skills =
            Skills::from_pddl(include_str!("../../cli/tests/version-1/task.pddl"), "skills").unwrap();
        drop((train_skills(&log.episodes, None), train_skills(&log.episodes, Some(&skills))));
        // The fitting is slow and reads no input, so the first report of progress ends it.
        let training = || {
            train(&skills, &log.episodes, &Training::default().budget(1), &|_| resume_unwind(Box::new(())))
        };
        drop(catch_unwind(AssertUnwindSafe(training)));
    }
});
