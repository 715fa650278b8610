//! Small explicit domains, and plain value iteration to hold the search against.
#![allow(dead_code, reason = "each test file uses a part")]

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::*;

pub const GOAL: usize = 0;
pub const FAIL: usize = 1;
pub const START: usize = 2;

pub type Row = Vec<Vec<(usize, f64)>>;

/// For each state, for each subgoal, its outcomes.
#[derive(Clone, Debug)]
pub struct Table {
    pub rows: Vec<Row>,
    pub samples: bool,
    pub proposes: bool,
}

impl Table {
    /// `rows` are the states from `START` on.
    pub fn new(rows: impl IntoIterator<Item = Row>) -> Self {
        Self { rows: [vec![], vec![]].into_iter().chain(rows).collect(), samples: false, proposes: false }
    }

    /// A cyclic domain with safe loops, self-loops, dead ends, and subgoals with no outcome.
    pub fn random(seed: u64, size: usize) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let outcomes = |rng: &mut Pcg64Mcg| {
            let count = *[0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4].choose(rng).unwrap();
            let mut outcomes: Vec<_> = (0..count)
                .map(|_| (rng.random_range(START..START + size), rng.random_range(0.05..1.0)))
                .collect();
            if count > 1 && rng.random_bool(0.8) {
                outcomes[0].0 = FAIL;
                outcomes[1].0 = if rng.random_bool(0.25) { GOAL } else { outcomes[1].0 };
            }
            let total: f64 = outcomes.iter().map(|outcome| outcome.1).sum();
            outcomes.into_iter().map(|(to, weight)| (to, weight / total)).collect()
        };
        Self::new((0..size).map(|_| {
            (0..*[0, 1, 2, 2, 3, 3, 4, 7].choose(&mut rng).unwrap()).map(|_| outcomes(&mut rng)).collect()
        }))
    }

    pub fn worth(&self, values: &[f64], state: usize, subgoal: usize) -> f64 {
        self.rows[state][subgoal].iter().map(|&(to, probability)| probability * values[to]).sum()
    }

    /// Value iteration from 0, over the subgoals that `allowed` gives each state.
    pub fn iterate(&self, sweeps: usize, allowed: impl Fn(usize) -> Vec<usize>) -> Vec<f64> {
        let allowed: Vec<_> = (0..self.rows.len()).map(allowed).collect();
        let mut values = vec![0.0; self.rows.len()];
        values[GOAL] = 1.0;
        for _ in 0..sweeps {
            let best = |state: usize| {
                allowed[state].iter().map(|&subgoal| self.worth(&values, state, subgoal)).fold(0.0, f64::max)
            };
            let next: Vec<f64> = [1.0].into_iter().chain((FAIL..values.len()).map(best)).collect();
            if std::mem::replace(&mut values, next) == values {
                break;
            }
        }
        values
    }

    pub fn values_within(&self, steps: usize) -> Vec<f64> {
        self.iterate(steps, |state| (0..self.rows[state].len()).collect())
    }

    pub fn values(&self) -> Vec<f64> {
        self.values_within(100_000)
    }
}

impl Domain for Table {
    type State = usize;
    type Subgoal = usize;

    fn status(&self, state: &usize) -> Status {
        [Status::Goal, Status::Failed].get(*state).copied().unwrap_or(Status::Open)
    }

    fn subgoals(&self, state: &usize, ask: Ask<usize>) -> Result<Subgoals<usize>, BoxError> {
        let all = 0..self.rows[*state].len();
        Ok(match self.proposes {
            true => Subgoals::Proposed(
                all.filter(|subgoal| !ask.known.contains(subgoal)).take(ask.count).collect(),
            ),
            false => Subgoals::All(all.collect()),
        })
    }

    fn outcomes(&self, state: &usize, subgoal: &usize, seed: u64) -> Result<Outcomes<usize>, BoxError> {
        let outcomes = &self.rows[*state][*subgoal];
        if !self.samples {
            return Ok(Outcomes::Listed(outcomes.clone()));
        }
        let drawn = outcomes.choose_weighted(&mut Pcg64Mcg::seed_from_u64(seed), |outcome| outcome.1);
        Ok(Outcomes::Sampled(drawn.map_or(FAIL, |outcome| outcome.0)))
    }
}

/// An endless binary tree with no goal, whose states own `bytes` each.
pub struct Endless {
    pub bytes: usize,
}

impl Domain for Endless {
    type State = u64;
    type Subgoal = u64;

    fn status(&self, _: &u64) -> Status {
        Status::Open
    }

    fn subgoals(&self, _: &u64, _: Ask<u64>) -> Result<Subgoals<u64>, BoxError> {
        Ok(Subgoals::All(vec![0, 1]))
    }

    fn outcomes(&self, state: &u64, subgoal: &u64, _: u64) -> Result<Outcomes<u64>, BoxError> {
        Ok(Outcomes::Listed(vec![(Pcg64Mcg::seed_from_u64(state ^ subgoal).random(), 1.0)]))
    }

    fn heap_bytes(&self, _: &u64) -> usize {
        self.bytes
    }
}

pub type Leaves<'a> = &'a [Leaf<usize, usize>];

/// An evaluator that is confident and wrong, but the same each time it meets a state.
pub fn noise(leaves: Leaves) -> Result<Vec<Evaluation>, BoxError> {
    let evaluate = |leaf: &Leaf<usize, usize>| {
        let mut rng = Pcg64Mcg::seed_from_u64(leaf.state as u64);
        let mut column =
            |scale: f32| leaf.subgoals.iter().map(|_| scale * (rng.random::<f32>() - 0.2).max(0.0)).collect();
        Evaluation::probability(0.5)
            .with_priors(column(3.0))
            .with_subgoal_values(column(1.25))
            .with_subgoal_steps(column(9.0))
    };
    Ok(leaves.iter().map(evaluate).collect())
}

pub fn budget(expansions: u64) -> Limits {
    Limits::unlimited().budget(expansions)
}

pub fn solve(table: &Table) -> Answer<usize> {
    Search::new(table, Options::default())
        .unwrap()
        .run(&START, &mut Uninformed, &Limits::unlimited())
        .unwrap()
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
