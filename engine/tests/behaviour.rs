//! What a planner author relies on: limits, errors, odd shapes, progress and reuse.

mod common;

use std::sync::Arc;
use std::time::Duration;

use common::*;
use subgoal_engine::*;

fn sure(to: usize) -> Vec<(usize, f64)> {
    vec![(to, 1.0)]
}

fn bet(win: usize, probability: f64, lose: usize) -> Vec<(usize, f64)> {
    vec![(win, probability), (lose, 1.0 - probability)]
}

fn endless() -> Search<Endless> {
    Search::new(Endless { bytes: 0 }, Options::default()).unwrap()
}

#[test]
fn no_time_or_budget_still_gives_an_applicable_subgoal() {
    let cancelled = Cancel::new();
    cancelled.cancel();
    let cases = [
        (budget(0), Stop::Budget, 0),
        (budget(1), Stop::Budget, 1),
        (Limits::unlimited().time(Duration::ZERO), Stop::Deadline, 0),
        (Limits::unlimited().cancel(cancelled), Stop::Cancelled, 0),
        (Limits::unlimited().memory(0), Stop::Memory, 1),
    ];
    for (limits, stop, expansions) in cases {
        let answer = endless().run(&0, &mut Uninformed, &limits).unwrap();
        assert_eq!((answer.stop, answer.subgoal, answer.stats.expansions), (stop, Some(0), expansions));
        assert_eq!((answer.lower, answer.upper, answer.calibrated), (0.0, 1.0, false));
    }
}

#[test]
fn another_thread_can_cancel() {
    let (cancel, (started, wait)) = (Cancel::new(), std::sync::mpsc::channel());
    let limits = Limits::unlimited().cancel(cancel.clone());
    let mut evaluator = |leaves: &[Leaf<u64, u64>]| {
        let _ = started.send(());
        Uninformed.evaluate(leaves)
    };
    let canceller = std::thread::spawn(move || wait.iter().nth(5).map(|()| cancel.cancel()));
    let answer = endless().run(&0, &mut evaluator, &limits).unwrap();
    canceller.join().unwrap();
    assert_eq!(answer.stop, Stop::Cancelled);
    assert!(answer.subgoal.is_some() && answer.stats.expansions > 5);
}

#[test]
fn a_deadline_shrinks_the_batch_to_what_fits() {
    // A leaf takes at least 5 ms, so on no machine do more than 40 fit.
    let mut leaves_seen = 0;
    let mut slow = |leaves: &[Leaf<u64, u64>]| {
        leaves_seen += leaves.len();
        std::thread::sleep(Duration::from_millis(5) * leaves.len() as u32);
        Uninformed.evaluate(leaves)
    };
    let mut search = Search::new(Endless { bytes: 0 }, Options::default().batch(1000)).unwrap();
    let answer = search.run(&0, &mut slow, &Limits::unlimited().time(Duration::from_millis(200))).unwrap();
    assert_eq!(answer.stop, Stop::Deadline);
    assert!(leaves_seen <= 42, "{leaves_seen} leaves; full batches would make it 63");
}

#[test]
fn the_memory_cap_counts_states_and_edges() {
    let [light, heavy] = [0, 4000].map(|bytes| {
        let mut search = Search::new(Endless { bytes }, Options::default()).unwrap();
        let answer = search.run(&0, &mut Uninformed, &Limits::unlimited().memory(1 << 20)).unwrap();
        assert_eq!(answer.stop, Stop::Memory);
        assert!((900_000..1_150_000).contains(&answer.stats.bytes), "{}", answer.stats.bytes);
        answer.stats.nodes
    });
    assert!(heavy * 4000 <= 1 << 20 && light > 10 * heavy);

    let bytes = |subgoals| solve(&Table::new([vec![bet(GOAL, 0.5, FAIL); subgoals]])).stats.bytes;
    assert!(bytes(1000) > bytes(1) + 1000 * 2 * 24);
}

#[test]
fn memory_levels_off_over_ten_thousand_replans() {
    let (mut search, mut state, mut peaks, mut reuses) = (endless(), 0, [0; 10], 0);
    for replan in 0..10_000 {
        let answer = search.run(&state, &mut Uninformed, &budget(20)).unwrap();
        peaks[replan / 1000] = answer.stats.bytes.max(peaks[replan / 1000]);
        reuses += usize::from(answer.stats.reused > 0);
        let Ok(Outcomes::Listed(next)) = search.domain().outcomes(&state, &answer.subgoal.unwrap(), 0) else {
            panic!()
        };
        state = next[0].0;
    }
    assert!(peaks[9] <= peaks[1] * 5 / 4 && peaks[9] < 4 << 20, "{peaks:?}");
    assert_eq!(reuses, 9999);
}

#[test]
fn a_graph_that_stays_reachable_is_cut_back_so_that_the_search_goes_on() {
    let (mut search, limits) = (endless(), budget(500).memory(1 << 20));
    for _ in 0..50 {
        let answer = search.run(&0, &mut Uninformed, &limits).unwrap();
        assert!(answer.stats.expansions > 100 && answer.stats.bytes < 1_150_000);
    }
}

#[test]
fn a_step_keeps_what_it_reaches_and_a_surprise_starts_afresh() {
    let table = Table::new([vec![sure(3)], vec![bet(GOAL, 0.5, FAIL)], vec![sure(GOAL)]]);
    let mut search = Search::new(&table, Options::default()).unwrap();
    let mut run = |state| {
        search
            .run(&state, &mut Uninformed, &Limits::default())
            .map(|it| (it.value, it.stats.expansions, it.stats.reused))
    };
    assert_eq!(run(START).unwrap(), (0.5, 2, 0));
    assert_eq!(run(3).unwrap(), (0.5, 0, 4));
    assert_eq!(run(4).unwrap(), (1.0, 1, 0));
}

#[test]
fn a_bad_reply_is_a_typed_error_and_the_search_goes_on() {
    let table = Table::random(6, 40);
    let good = || Evaluation::probability(0.5);
    type Spoil = fn(Evaluation, usize) -> Result<Vec<Evaluation>, BoxError>;
    let spoilers: [(Spoil, &str); 8] = [
        (|_, _| Err("out of order".into()), "the evaluator failed: out of order"),
        (|_, _| Ok(vec![]), "returned 0 evaluations, expected 1"),
        (|_, _| Ok(vec![Evaluation::score(f32::NAN)]), "value is NaN"),
        (|_, _| Ok(vec![Evaluation::score(1.5)]), "value is 1.5"),
        (|good, count| Ok(vec![good.with_priors(vec![1.0; count + 1])]), "priors, expected"),
        (|good, count| Ok(vec![good.with_priors(vec![-1.0; count])]), "a prior is -1"),
        (|good, count| Ok(vec![good.with_subgoal_steps(vec![f32::INFINITY; count])]), "steps is inf"),
        (
            |good, count| {
                Ok(vec![
                    good.with_survival(vec![Survival { achieved: 0.5, unchanged: 0.0, failed: 0.0 }; count]),
                ])
            },
            "sum",
        ),
    ];
    let mut search = Search::new(&table, Options::default().batch(1)).unwrap();
    search.run(&START, &mut noise, &budget(2)).unwrap();
    for (spoil, message) in spoilers {
        let mut evaluator = |leaves: Leaves| spoil(good(), leaves[0].subgoals.len());
        let error = search.run(&START, &mut evaluator, &Limits::default()).unwrap_err();
        assert!(matches!(error, Error::Evaluator(_) | Error::WrongLength { .. } | Error::BadNumber { .. }));
        assert!(error.to_string().contains(message), "{error}");
    }
    let answer = search.run(&START, &mut noise, &Limits::default()).unwrap();
    assert!(answer.stop == Stop::Proved && (answer.value - table.values()[START]).abs() < 1e-6);
}

#[test]
fn bad_probabilities_and_options_are_typed_errors() {
    for outcomes in [vec![(GOAL, 0.5)], vec![(GOAL, 1.5), (FAIL, -0.5)], vec![(GOAL, f64::NAN)]] {
        let result = Search::new(Table::new([vec![outcomes]]), Options::default()).unwrap().run(
            &START,
            &mut Uninformed,
            &budget(9),
        );
        assert!(matches!(result, Err(Error::BadNumber { .. })));
    }
    for options in [
        Options::default().batch(0),
        Options::default().width(Width::Fixed(0)),
        Options::default().temperature(f64::NAN),
    ] {
        assert!(matches!(Search::new(Endless { bytes: 0 }, options), Err(Error::BadNumber { .. })));
    }
}

#[test]
fn zero_priors_become_uniform() {
    let mut zeros =
        |leaves: &[Leaf<u64, u64>]| Ok(vec![Evaluation::score(0.5).with_priors(vec![0.0; 2]); leaves.len()]);
    let answer = endless().run(&0, &mut zeros, &budget(50)).unwrap();
    assert!(answer.candidates.iter().all(|candidate| candidate.prior == 0.5 && candidate.visits > 0));
}

#[test]
fn any_number_of_subgoals_and_outcomes_works() {
    let summary = |row: Row| {
        let answer = solve(&Table::new([row]));
        (answer.stop, answer.status, answer.subgoal, (answer.value * 1e6).round() / 1e6)
    };
    assert_eq!(summary(vec![]), (Stop::Proved, Status::DeadEnd, None, 0.0));
    assert_eq!(summary(vec![vec![]]), (Stop::Proved, Status::DeadEnd, None, 0.0));
    assert_eq!(summary(vec![sure(START)]), (Stop::Proved, Status::DeadEnd, None, 0.0));
    assert_eq!(summary(vec![sure(GOAL)]), (Stop::Proved, Status::Open, Some(0), 1.0));
    assert_eq!(
        summary((0..5000).map(|at| bet(GOAL, f64::from(at) / 1e4, FAIL)).collect()),
        (Stop::Proved, Status::Open, Some(4999), 0.4999)
    );
    assert_eq!(
        summary(vec![(0..5000).map(|at| (at % 2, 2e-4)).collect()]),
        (Stop::Proved, Status::Open, Some(0), 0.5)
    );

    let mut search = Search::new(Table::new([]), Options::default()).unwrap();
    for (state, status, value) in [(GOAL, Status::Goal, 1.0), (FAIL, Status::Failed, 0.0)] {
        let answer = search.run(&state, &mut Uninformed, &budget(0)).unwrap();
        assert_eq!(
            (answer.stop, answer.status, answer.subgoal, answer.value),
            (Stop::Proved, status, None, value)
        );
    }
}

#[test]
fn a_safe_loop_neither_props_up_the_bound_nor_traps_the_policy() {
    // A corridor of 50 rooms. Each lists its way back first, and only the last has a way out.
    let room = |at: usize| {
        vec![sure(at), sure((at - 1).max(START)), if at == 51 { bet(GOAL, 0.7, FAIL) } else { sure(at + 1) }]
    };
    let table = Table::new((START..52).map(room));
    for expansions in [1, u64::MAX] {
        let (mut search, mut state, mut steps) = (Search::new(&table, Options::default()).unwrap(), START, 0);
        while state != GOAL {
            let answer = search.run(&state, &mut Uninformed, &budget(expansions)).unwrap();
            assert!(expansions == 1 || answer.stop == Stop::Proved && (answer.upper - 0.7).abs() < 1e-9);
            (state, steps) = (table.rows[state][answer.subgoal.unwrap()][0].0, steps + 1);
            assert!(steps <= 50, "it dithers at a budget of {expansions}");
        }
    }
}

#[test]
fn among_equally_safe_subgoals_the_fewest_expected_steps_win() {
    // The first usually ends at once, but one time in ten takes 40 more steps. The second always takes 3.
    let chain = (5..45).map(|at| vec![sure(if at == 44 { 4 } else { at + 1 })]);
    let rows = [
        vec![vec![(GOAL, 0.45), (FAIL, 0.45), (5, 0.1)], sure(3)],
        vec![sure(4)],
        vec![bet(GOAL, 0.5, FAIL)],
    ];
    assert_eq!(solve(&Table::new(rows.into_iter().chain(chain))).plan, [1, 0, 0]);
}

#[test]
fn loops_that_are_rarely_left_are_solved_exactly() {
    let long_shot = Table::new([vec![bet(4, 1e-9, 3)], vec![sure(START)], vec![bet(GOAL, 0.9, FAIL)]]);
    let walk = |at: usize| vec![bet(if at == 2001 { GOAL } else { at + 1 }, 0.5, at - 1)];
    for (table, value) in [(long_shot, 0.9), (Table::new((START..2002).map(walk)), 1.0 / 2001.0)] {
        let answer = solve(&table);
        assert!(
            answer.stop == Stop::Proved && (answer.value - value).abs() < 1e-9,
            "{:?} {}",
            answer.stop,
            answer.value
        );
    }
}

#[test]
fn a_very_long_task_does_not_overflow_the_stack() {
    let table =
        Table::new((START..6000).map(|at| vec![bet(if at == 5999 { GOAL } else { at + 1 }, 0.99999, START)]));
    let small_stack = std::thread::Builder::new().stack_size(128 << 10);
    let answer = small_stack.spawn(move || solve(&table)).unwrap().join().unwrap();
    assert_eq!((answer.stop, answer.plan.len()), (Stop::Proved, 5998));
}

#[test]
fn learned_survival_adds_risk_and_is_never_a_proof() {
    let survival = vec![
        Survival { achieved: 0.6, unchanged: 0.2, failed: 0.2 },
        Survival { achieved: 0.5, unchanged: 0.0, failed: 0.5 },
    ];
    let mut evaluator =
        |leaves: Leaves| Ok(vec![Evaluation::probability(0.1).with_survival(survival.clone()); leaves.len()]);
    let mut search = Search::new(Table::new([vec![sure(GOAL), sure(GOAL)]]), Options::default()).unwrap();
    let answer = search.run(&START, &mut evaluator, &Limits::default()).unwrap();
    assert_eq!((answer.stop, answer.certified, answer.subgoal), (Stop::Exhausted, false, Some(0)));
    assert!((answer.value - 0.75).abs() < 1e-6);
}

#[test]
fn a_subgoals_estimate_does_not_count_its_stated_risk_twice() {
    let table = Table::new([vec![vec![(3, 0.5), (GOAL, 0.1), (FAIL, 0.4)]], vec![sure(GOAL)]]);
    let mut evaluator = |leaves: Leaves| Ok(vec![Evaluation::probability(0.5); leaves.len()]);
    let answer =
        Search::new(table, Options::default()).unwrap().run(&START, &mut evaluator, &budget(1)).unwrap();
    assert!(answer.calibrated && (answer.value - 0.5).abs() < 1e-6);
}

#[test]
fn a_temperature_draws_subgoals_in_proportion() {
    let table = Table::new([vec![bet(GOAL, 0.5, FAIL); 2]]);
    let mut evaluator =
        |leaves: Leaves| Ok(vec![Evaluation::score(0.5).with_priors(vec![1.0, 3.0]); leaves.len()]);
    let mut seconds = |temperature| {
        let options =
            Options::default().width(Width::Fixed(1)).ranking(Ranking::Prior).temperature(temperature);
        let run = |seed| {
            Search::new(&table, options.clone().seed(seed)).unwrap().run(&START, &mut evaluator, &budget(1))
        };
        (0..2000).map(run).map(|answer| answer.unwrap().subgoal.unwrap()).sum::<usize>()
    };
    assert_eq!(seconds(0.0), 2000);
    assert!((1430..1570).contains(&seconds(1.0)));
}

#[test]
fn the_inside_out_loop_matches_the_plain_one_and_checks_its_turns() {
    let table = Table::random(7, 120);
    let plain =
        Search::new(&table, Options::default()).unwrap().run(&START, &mut noise, &budget(30)).unwrap();
    let mut search = Search::new(&table, Options::default()).unwrap();
    assert!(matches!(search.next_batch(), Err(Error::OutOfTurn(_))));
    search.begin(&START, &budget(30));
    assert!(matches!(search.submit(vec![]), Err(Error::OutOfTurn(_))));
    while let Some(leaves) = search.next_batch().unwrap() {
        let evaluations = noise(leaves).unwrap();
        search.submit(evaluations).unwrap();
    }
    let answer = search.finish().unwrap();
    assert_eq!((answer.value, answer.plan, answer.stats.expansions), (plain.value, plain.plan, 30));
    assert!(matches!(search.finish(), Err(Error::OutOfTurn(_))));
}

#[test]
fn the_cache_is_bounded_and_keeps_models_apart() {
    let cache = Arc::new(Cache::new(100_000));
    let run = |model, expansions| {
        endless()
            .with_cache(cache.clone(), model)
            .run(&0, &mut Uninformed, &budget(expansions))
            .unwrap()
            .stats
    };
    assert_eq!([run(1, 100).cache_hits, run(1, 100).cache_hits, run(2, 100).cache_hits], [0, 100, 0]);
    let stats = run(3, 20_000);
    assert!(cache.len() < 1000);
    assert!(
        stats.batch_fill > 0.99 && stats.collisions > 0 && 1.0 < stats.kept && stats.kept < 2.0,
        "{stats:?}"
    );
    assert!(
        [stats.phases.select, stats.phases.expand, stats.phases.evaluate, stats.phases.backup]
            .iter()
            .all(|&time| time > 0.0)
    );
}

#[test]
fn a_wide_search_builds_only_the_outcomes_that_it_visits() {
    /// An endless tree with a hundred subgoals at each node.
    struct Bushy;

    impl Domain for Bushy {
        type State = u64;
        type Subgoal = u64;

        fn status(&self, _: &u64) -> Status {
            Status::Open
        }

        fn subgoals(&self, _: &u64, _: Ask<u64>) -> Result<Subgoals<u64>, BoxError> {
            Ok(Subgoals::All((1..=100).collect()))
        }

        fn outcomes(&self, state: &u64, subgoal: &u64, _: u64) -> Result<Outcomes<u64>, BoxError> {
            Ok(Outcomes::Certain(state.wrapping_mul(101).wrapping_add(*subgoal)))
        }
    }

    let mut search = Search::new(Bushy, Options::default().width(Width::Fixed(64))).unwrap();
    let stats = search.run(&0, &mut Uninformed, &budget(2000)).unwrap().stats;
    assert!(stats.kept == 64.0 && stats.nodes < 3 * 2000, "{stats:?}");
}

#[test]
fn a_cancelled_search_does_not_go_on_to_open_a_wide_root() {
    let rows = [(0..5000).map(|at| if at < 3 { sure(FAIL) } else { bet(GOAL, 0.5, FAIL) }).collect()];
    let (cancel, table) = (Cancel::new(), Table::new(rows));
    let mut hopeful = |leaves: Leaves| {
        cancel.cancel();
        Uninformed.evaluate(leaves)
    };
    let limits = Limits::unlimited().cancel(cancel.clone());
    let answer = Search::new(&table, Options::default()).unwrap().run(&START, &mut hopeful, &limits).unwrap();
    let opened = answer.candidates.iter().filter(|candidate| candidate.upper < 1.0).count();
    assert_eq!((answer.stop, answer.subgoal, answer.lower, opened), (Stop::Cancelled, Some(3), 0.5, 4));
}

#[test]
fn the_time_spent_seeking_a_plan_is_in_a_phase() {
    struct Slow;
    const SEEKING: Duration = Duration::from_millis(20);
    impl<State, Subgoal> Evaluator<State, Subgoal> for Slow {
        fn evaluate(&mut self, leaves: &[Leaf<State, Subgoal>]) -> Result<Vec<Evaluation>, BoxError> {
            Ok(vec![Evaluation::probability(0.5); leaves.len()])
        }

        fn suggest(
            &mut self,
            _: Request<State, Subgoal>,
        ) -> Result<Option<Suggestion<State, Subgoal>>, BoxError> {
            std::thread::sleep(SEEKING);
            Ok(Some(Suggestion::nothing()))
        }
    }
    let stats = endless().run(&0, &mut Slow, &budget(50)).unwrap().stats;
    assert!(stats.phases.select >= SEEKING.as_secs_f64(), "{stats:?}");
}
