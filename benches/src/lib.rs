//! Measuring subgoal.
//!
//! A [`Study`] plays a spec's cells and reports success against the width. [`Profiling`] times searches.
//! Both take task files or any scenario.
//!
//! ```
//! use std::sync::Arc;
//! use subgoal_benches::Profiling;
//! use subgoal_engine::{Limits, Options, Width};
//! use subgoal_graph::{Loading, Task, read_task};
//!
//! let (skills, scene) = read_task(&["../fixtures/tasks/tray.pddl"], &Loading::default())?;
//! let widths = vec![Width::Fixed(1), Width::Fixed(4)];
//! let profiling = Profiling::new(Options::default(), Limits::default(), widths, vec![16]).repeats(3);
//! let profile = profiling.run(&[Arc::new(Task::new(skills, &scene)?)], None, &|_| {})?;
//! assert_eq!(profile.rows[0].kept, 1.0);
//! println!("{profile}");
//! # Ok::<(), subgoal_benches::Error>(())
//! ```

mod error;
mod machine;
mod plot;
mod profile;
mod statistics;
mod study;

pub use error::Error;
pub use machine::Machine;
pub use plot::{Plot, Point, Scale, figure};
pub use profile::{Profile, Profiling, Row};
pub use statistics::{Calibration, Difference, Rate, quantile};
pub use study::Study;
pub use subgoal_pages::{PAGE_NODES, Recording, decision_page, dot, episode_page};
