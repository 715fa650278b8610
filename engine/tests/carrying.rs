//! A carried plan is left only for a better one, and never bends a bound.

mod common;

use common::*;
use subgoal_engine::*;

/// The rest of the last answer's plan, once its first `done` subgoals have gone as predicted.
fn rest(search: &Search<&Table>, start: usize, plan: &[usize], done: usize) -> Vec<(usize, usize)> {
    let states = [start].into_iter().chain(search.predicted().copied());
    states.zip(plan.iter().copied()).skip(done).collect()
}

#[test]
fn a_fresh_graph_keeps_at_least_the_carried_way_and_its_bounds_stay_sound() {
    let mut carried_ways = 0;
    for seed in 0..120 {
        let table = Table::random(seed, [10, 40, 120][seed as usize % 3]);
        let truth = table.values();
        let mut solver = Search::new(&table, Options::default()).unwrap();
        let best = solver.run(&START, &mut noise, &budget(100_000)).unwrap();
        let steps = rest(&solver, START, &best.plan, 0);
        let as_predicted: f64 = solver.odds().map(|odds| 1.0 - odds.astray - odds.lost).product();
        for (width, batch) in [(Width::Auto, 16), (Width::Fixed(1), 1), (Width::Fixed(2), 3)] {
            let mut search = Search::new(&table, Options::default().width(width).batch(batch)).unwrap();
            search.carry(WarmStart::new(steps.clone()).after_guesses(u32::MAX));
            let limit = steps.len().max(1) as u64;
            let answer = search.run(&START, &mut noise, &budget(limit)).unwrap();
            assert!(answer.stats.expansions <= limit, "{seed}: {answer:?}");
            assert!(
                answer.lower <= truth[START] + 1e-8 && truth[START] <= answer.upper + 1e-8,
                "{seed}: {answer:?}"
            );
            if best.plan_complete {
                assert!(answer.lower >= as_predicted - 1e-9 && answer.plan_complete, "{seed}: {answer:?}");
                carried_ways += 1;
            }
        }
    }
    assert!(carried_ways > 100);
}

/// From `START`, subgoal 0 wins with probability 0.9. Subgoal 1 leads to the next of 200 states that are just like it.
fn mirage() -> Table {
    Table::new((START..START + 200).map(|at| {
        let next = if at + 1 == START + 200 { START } else { at + 1 };
        vec![vec![(GOAL, 0.9), (FAIL, 0.1)], vec![(next, 1.0)]]
    }))
}

fn hopeful(leaves: Leaves) -> Result<Vec<Evaluation>, BoxError> {
    Ok(vec![Evaluation::probability(1.0); leaves.len()])
}

#[test]
fn each_guess_that_was_followed_makes_the_next_count_for_less() {
    let table = mirage();
    let choice_after = |guesses| {
        let mut search = Search::new(&table, Options::default()).unwrap();
        search.carry(WarmStart::new([]).after_guesses(guesses));
        (search.run(&START, &mut hopeful, &budget(20)).unwrap().subgoal, search.took_guess())
    };
    // The explored policy has 0.9 of the guess, and 0.98 to the power of 6 is the first to fall below that.
    assert_eq!([0, 4, 5].map(choice_after), [(Some(1), true), (Some(1), true), (Some(0), false)]);
}

#[test]
fn a_carried_plan_gives_way_to_a_safer_one_and_nonsense_in_it_does_no_harm() {
    let table = Table::new([vec![vec![(GOAL, 0.5), (FAIL, 0.5)], vec![(GOAL, 0.8), (FAIL, 0.2)]]]);
    for steps in
        [vec![(START, 0)], vec![(START, 7)], vec![(START, 0), (START, 0), (GOAL, 1)], vec![(FAIL, 0)]]
    {
        let mut search = Search::new(&table, Options::default()).unwrap();
        search.carry(WarmStart::new(steps));
        let answer = search.run(&START, &mut noise, &budget(10).horizon(1)).unwrap();
        assert_eq!((answer.subgoal, answer.lower, answer.stop), (Some(1), 0.8, Stop::Proved));
    }
}

#[test]
fn the_odds_of_a_step_split_what_may_go_otherwise() {
    let first = vec![(START, 0.5), (START + 1, 0.3), (START + 2, 0.15), (FAIL, 0.05)];
    let table = Table::new([vec![first], vec![vec![(GOAL, 1.0)]], vec![vec![(GOAL, 1.0)]]]);
    let mut search = Search::new(&table, Options::default()).unwrap();
    search.run(&START, &mut noise, &budget(10)).unwrap();
    let odds: Vec<_> =
        search.odds().map(|it| [it.idle, it.astray, it.lost].map(|p| (100.0 * p).round())).collect();
    assert_eq!(odds, [[50.0, 30.0, 10.0], [0.0; 3]]);
}
