//! Seeded property tests on random cyclic domains.

mod common;

use std::sync::Arc;

use common::*;
use subgoal_engine::*;

const SLACK: f64 = 1e-8;

fn settings() -> impl Iterator<Item = (Width, Options)> {
    let widths = [Width::Auto, Width::Fixed(1), Width::Fixed(2), Width::Fixed(8)];
    widths
        .into_iter()
        .flat_map(|width| [1, 3, 32].map(|batch| (width, Options::default().width(width).batch(batch))))
}

fn tables(count: u64) -> impl Iterator<Item = (u64, Table)> {
    (0..count).map(|seed| (seed, Table::random(seed, [3, 10, 40, 120][seed as usize % 4])))
}

/// The bounds enclose the truth, and the subgoal followed by the explored policy achieves `lower`.
fn check(
    table: &Table,
    truth: &[f64],
    state: usize,
    search: &Search<&Table>,
    answer: &Answer<usize>,
    case: &str,
) {
    assert!(
        answer.lower <= truth[state] + SLACK && truth[state] <= answer.upper + SLACK,
        "{case}: {answer:?}"
    );
    assert!(answer.lower <= answer.value && answer.value <= answer.upper, "{case}: {answer:?}");
    let Some(subgoal) = answer.subgoal else {
        return assert!(state == GOAL || truth[state] == 0.0, "{case}: {answer:?}");
    };
    assert_eq!(answer.plan[0], subgoal, "{case}");
    let achieved = table.iterate(100_000, |state| search.policy(&state, None).copied().into_iter().collect());
    // A try that changes nothing is repeated.
    let retried = |values: &[f64], subgoal: usize| {
        let moves = || table.rows[state][subgoal].iter().filter(|outcome| outcome.0 != state);
        moves().map(|&(to, p)| p * values[to]).sum::<f64>()
            / moves().map(|outcome| outcome.1).sum::<f64>().max(1e-300)
    };
    assert!(answer.lower == 0.0 || retried(&achieved, subgoal) >= answer.lower - SLACK, "{case}: {answer:?}");
    for candidate in &answer.candidates {
        let worth = retried(truth, candidate.subgoal);
        assert!(
            candidate.lower <= worth + SLACK && worth <= candidate.upper + SLACK,
            "{case}: {candidate:?}"
        );
    }
}

#[test]
fn bounds_are_sound_at_every_budget_and_the_policy_achieves_the_lower() {
    let mut uncertain = 0;
    for (seed, table) in tables(120) {
        let truth = table.values();
        uncertain += usize::from(truth[START] > 0.01 && truth[START] < 0.99);
        for (width, options) in settings() {
            for expansions in [0, 1, 2, 3, 5, 8, 13, 21, 55, u64::MAX] {
                let mut search = Search::new(&table, options.clone()).unwrap();
                let answer = search.run(&START, &mut noise, &budget(expansions)).unwrap();
                let case = format!("seed {seed}, {options:?}, budget {expansions}");
                assert!(answer.stats.expansions <= expansions, "{case}");
                check(&table, &truth, START, &search, &answer, &case);
                match (expansions, width) {
                    (u64::MAX, Width::Auto | Width::Fixed(8)) => {
                        assert_eq!(answer.stop, Stop::Proved, "{case}")
                    }
                    (u64::MAX, _) => assert!(matches!(answer.stop, Stop::Proved | Stop::Exhausted), "{case}"),
                    _ => {}
                }
                assert_eq!(answer.stop == Stop::Proved, answer.upper - answer.lower <= 1e-6, "{case}");
            }
        }
    }
    assert!(uncertain > 40, "only {uncertain} domains have a value worth testing");
}

#[test]
fn a_reused_graph_stays_sound_from_any_root() {
    for (seed, table) in tables(80) {
        let truth = table.values();
        for keep in [false, true] {
            let mut search = Search::new(&table, Options::default().batch(3).keep_unreachable(keep)).unwrap();
            for turn in 0..40 {
                let state = turn * 7 % table.rows.len();
                let answer = search.run(&state, &mut noise, &budget(turn as u64 % 6)).unwrap();
                check(&table, &truth, state, &search, &answer, &format!("seed {seed}, turn {turn}"));
            }
        }
    }
}

#[test]
fn replanning_at_every_step_achieves_the_proved_value() {
    for (seed, table) in tables(80) {
        let choice = |state| {
            let mut search = Search::new(&table, Options::default().keep_unreachable(true)).unwrap();
            search.run(&state, &mut noise, &Limits::unlimited()).unwrap().subgoal.into_iter().collect()
        };
        let achieved = table.iterate(100_000, choice)[START];
        assert!((achieved - table.values()[START]).abs() < 1e-5, "seed {seed}");
    }
}

#[test]
fn a_fixed_width_finds_the_best_play_within_it() {
    for (seed, table) in tables(80) {
        let answer = Search::new(&table, Options::default().width(Width::Fixed(2))).unwrap().run(
            &START,
            &mut Uninformed,
            &Limits::unlimited(),
        );
        let within = table.iterate(100_000, |state| (0..table.rows[state].len().min(2)).collect())[START];
        assert!((answer.unwrap().lower - within).abs() < 2e-6, "seed {seed}");
    }
}

#[test]
fn a_horizon_gives_the_value_of_that_many_steps() {
    for (seed, table) in tables(60) {
        for horizon in [0, 1, 2, 7] {
            let limits = Limits::unlimited().horizon(horizon);
            let answer =
                Search::new(&table, Options::default()).unwrap().run(&START, &mut noise, &limits).unwrap();
            assert_eq!(answer.stop, Stop::Proved);
            assert!(
                (answer.value - table.values_within(horizon as usize)[START]).abs() < 2e-6,
                "seed {seed}, horizon {horizon}"
            );
        }
    }
}

/// A domain slow enough that the search spreads its successors over the threads.
struct Slow(Table);

impl Domain for Slow {
    type State = usize;
    type Subgoal = usize;

    fn status(&self, state: &usize) -> Status {
        self.0.status(state)
    }

    fn subgoals(&self, state: &usize, ask: Ask<usize>) -> Result<Subgoals<usize>, BoxError> {
        self.0.subgoals(state, ask)
    }

    fn outcomes(&self, state: &usize, subgoal: &usize, seed: u64) -> Result<Outcomes<usize>, BoxError> {
        std::thread::sleep(std::time::Duration::from_micros(1));
        self.0.outcomes(state, subgoal, seed)
    }
}

#[test]
fn threads_and_a_warm_cache_change_nothing() {
    let mut hits = 0;
    for seed in 0..12 {
        let domain = Slow(Table { samples: seed % 3 == 0, ..Table::random(seed, 200) });
        for (_, options) in settings().step_by(2) {
            let cache = Arc::new(Cache::new(1 << 20));
            let answers = [1, 2, 5].map(|threads| {
                let mut search = Search::new(&domain, options.clone().temperature(0.5))
                    .unwrap()
                    .with_cache(cache.clone(), 1);
                let answer = on_threads(threads, || search.run(&START, &mut noise, &budget(40)).unwrap());
                hits += answer.stats.cache_hits;
                format!(
                    "{:?}",
                    (
                        answer.value,
                        answer.lower,
                        answer.upper,
                        answer.plan,
                        answer.candidates,
                        answer.stats.nodes
                    )
                )
            });
            assert!(answers.iter().all(|answer| *answer == answers[0]), "seed {seed}: {answers:#?}");
        }
    }
    assert!(hits > 1000);
}

#[test]
fn the_sampled_form_converges_to_the_listed_value() {
    let mut errors = [0.0; 2];
    for seed in 0..24 {
        let table = Table { samples: true, ..Table::random(seed, 8) };
        let truth = table.values()[START];
        for (total, (expansions, allowed)) in errors.iter_mut().zip([(200, 1.0), (60_000, 0.03)]) {
            let answer = Search::new(&table, Options::default())
                .unwrap()
                .run(&START, &mut Uninformed, &budget(expansions))
                .unwrap();
            assert!((answer.value - truth).abs() <= allowed, "seed {seed}: {} is not {truth}", answer.value);
            assert!(table.rows[START].is_empty() || !answer.certified && answer.stop != Stop::Proved);
            *total += (answer.value - truth).abs();
        }
    }
    assert!(errors[1] < errors[0] / 3.0, "{errors:?}");
}

#[test]
fn unlucky_first_draws_do_not_starve_the_best_subgoal() {
    let leap = vec![(GOAL, 0.5), (FAIL, 0.5)];
    let stones = [START + 1, START + 2, GOAL].map(|next| vec![leap.clone(), vec![(next, 0.9), (FAIL, 0.1)]]);
    let table = Table { samples: true, ..Table::new(stones) };
    for seed in 0..300 {
        let mut search = Search::new(&table, Options::default().seed(seed).serial(true)).unwrap();
        let answer = search.run(&START, &mut Uninformed, &budget(5000)).unwrap();
        assert_eq!(answer.subgoal, Some(1), "seed {seed}");
        assert!((answer.value - 0.729).abs() < 0.05, "seed {seed}: {}", answer.value);
    }
}

#[test]
fn proposals_reach_the_value_from_below_and_leave_the_upper_bound_at_one() {
    for (seed, table) in tables(80) {
        let table = Table { proposes: true, ..table };
        let answer = solve(&table);
        assert!((answer.lower - table.values()[START]).abs() < 2e-6, "seed {seed}: {answer:?}");
        assert_eq!(answer.upper, 1.0);
        assert_eq!(answer.status, Status::Open);
    }
}
