//! The statistics behind subgoal's measured figures. The examples and benchmarks of this package print them.
//!
//! ```
//! let rate = subgoal_benches::Rate::of((0..200).map(|episode| episode < 150));
//! assert_eq!(rate.to_string(), "75.0% (150 of 200; 95% interval 68.6 to 80.5)");
//! ```

mod statistics;

pub use statistics::{Calibration, Difference, Rate};
