//! A decision tree for one event. A test is used only if it pays for itself in [evidence](Noise::evidence).

use super::evidence::Noise;
use super::features::Column;
use super::tries::{Rows, count, less};
use crate::pddl::Formula;

/// For each depth, how many of the best tests are grown to the end. A test may pay only beside a later one.
const BEAM: [usize; 5] = [3, 2, 1, 1, 1];

/// The most tests on one path that are not plain. More are seldom the true cause, and no one can read them.
const MOST_INTRICATE: usize = 2;

/// The rows where all of some tests hold.
pub(super) struct Leaf {
    pub tests: Vec<Formula>,
    /// Those in which the event came, and those in which it did not.
    pub yes: Rows,
    pub no: Rows,
}

impl Leaf {
    pub fn counts(&self) -> [usize; 2] {
        [count(&self.yes), count(&self.no)]
    }
}

pub(super) fn grow(columns: &[Column], yes: &Rows, no: &Rows, noise: Noise) -> Vec<Leaf> {
    branch(columns, Leaf { tests: Vec::new(), yes: yes.clone(), no: no.clone() }, MOST_INTRICATE, noise).1
}

/// The best leaves below `leaf`, after their evidence. So many more tests may be `intricate`.
fn branch(columns: &[Column], leaf: Leaf, intricate: usize, noise: Noise) -> (f64, Vec<Leaf>) {
    let [yes, no] = leaf.counts();
    let Some(&beam) = BEAM.get(leaf.tests.len()).filter(|_| yes.min(no) > 0) else {
        return (noise.evidence(yes, no), vec![leaf]);
    };
    let mut ranked: Vec<(f64, &Column)> = Vec::new();
    for column in columns.iter().filter(|it| it.feature.is_plain || intricate > 0) {
        let within = [&leaf.yes, &leaf.no].map(|it| it.intersection_count(&column.rows));
        if within != [0, 0] && within != [yes, no] {
            ranked
                .push((noise.gain(within, [yes - within[0], no - within[1]]) - column.feature.price, column));
        }
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut best = (noise.evidence(yes, no), None);
    for (_, Column { feature, rows }) in ranked.into_iter().take(beam) {
        let side = |test: Formula, yes, no| {
            branch(
                columns,
                Leaf { tests: [&leaf.tests[..], &[test]].concat(), yes, no },
                intricate - usize::from(!feature.is_plain),
                noise,
            )
        };
        let within = side(feature.formula.clone(), &leaf.yes & rows, &leaf.no & rows);
        let beyond = side(feature.formula.negated(), less(&leaf.yes, rows), less(&leaf.no, rows));
        if within.0 + beyond.0 - feature.price > best.0 + 1e-9 {
            best =
                (within.0 + beyond.0 - feature.price, Some(within.1.into_iter().chain(beyond.1).collect()));
        }
    }
    (best.0, best.1.unwrap_or_else(|| vec![leaf]))
}
