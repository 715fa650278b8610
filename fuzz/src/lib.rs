//! What the targets share.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use subgoal::graph::Summary;
use subgoal::{Config, Limits, Loading, Planner, Scene, Skills};

static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Writes `bytes` to a scratch file.
pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = SCRATCH.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Grounds and searches a little. Any error will do, but an answer's bounds must be in order.
pub fn plan(skills: Skills, scene: &Scene) {
    let time = Duration::from_millis(50);
    let loading = Loading::default().deadline(Some(Instant::now() + time));
    let Ok(mut planner) =
        Planner::load(skills, scene, Config { serial: true, ..Config::default() }, &loading)
    else {
        return;
    };
    Summary::of(planner.search().task());
    let limits = Limits::unlimited().budget(8).time(time);
    for limits in [limits.clone(), limits.at_least(0.5)] {
        let Ok(decision) = planner.plan_within(&limits) else { return };
        let answer = decision.answer;
        assert!(answer.cost.is_none_or(|cost| cost >= 0.0), "{answer:?}");
        assert!(
            [0.0, answer.lower, answer.value, answer.upper, 1.0].is_sorted_by(|a, b| *a <= b + 1e-6),
            "{answer:?}"
        );
    }
}
