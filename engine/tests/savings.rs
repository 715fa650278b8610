//! What makes a search cheaper and leaves its answer alone: sharing batches, having no table, and storing few subgoals.

mod common;

use common::*;
use subgoal_engine::*;

fn essence(answer: &Answer<usize>) -> impl PartialEq + std::fmt::Debug {
    ([answer.value, answer.lower, answer.upper], answer.plan.clone(), answer.stop, answer.stats.expansions)
}

#[test]
fn each_of_many_searches_gets_the_answer_that_it_would_alone() {
    let tables = Vec::from_iter((0..40).map(|seed| Table::random(seed, 20 + 30 * (seed as usize % 7))));
    let search = |(table, seed)| {
        Search::new(table, Options::default().batch(1 + seed as usize % 5).seed(seed)).unwrap()
    };
    let alone = tables.iter().zip(0..).map(|it| search(it).run(&START, &mut noise, &budget(60)).unwrap());
    let alone = Vec::from_iter(alone);
    let rounds: u64 = alone.iter().map(|it| it.stats.rounds).sum();
    for (threads, batch) in [(1, 0), (1, 32), (2, 32), (3, 1000)] {
        let (mut searches, mut calls) = (Vec::from_iter(tables.iter().zip(0..).map(search)), 0);
        let mut counting = |leaves: &[Leaf<usize, usize>]| {
            assert!(leaves.len() <= batch.max(5));
            calls += 1;
            noise(leaves)
        };
        let all = searches.iter_mut().map(|it| (it, &START));
        let many = on_threads(threads, || Search::run_many(all, &mut counting, batch, &budget(60)).unwrap());
        assert_eq!(Vec::from_iter(many.iter().map(essence)), Vec::from_iter(alone.iter().map(essence)));
        assert!(batch == 0 || 3 * calls < rounds, "{calls} calls for {rounds} rounds");
    }
}

#[test]
fn a_bad_reply_ends_them_all_with_an_error_and_leaves_them_usable() {
    let table = Table::new([vec![vec![(GOAL, 0.5), (FAIL, 0.5)]]]);
    let mut searches = [(); 3].map(|()| Search::new(&table, Options::default()).unwrap());
    let mut short = |_: &[Leaf<usize, usize>]| Ok(vec![Evaluation::score(0.5)]);
    let failed = Search::run_many(searches.iter_mut().map(|it| (it, &START)), &mut short, 64, &budget(9));
    assert!(matches!(failed, Err(Error::WrongLength { .. })));
    let answers =
        Search::run_many(searches.iter_mut().map(|it| (it, &START)), &mut Uninformed, 64, &budget(9));
    assert_eq!(Vec::from_iter(answers.unwrap().iter().map(|it| it.value)), [0.5; 3]);
    assert!(Search::<&Table>::run_many([], &mut Uninformed, 64, &budget(9)).unwrap().is_empty());
}

/// A table that claims to be a tree.
struct Unmerged<'a>(&'a Table);

impl Domain for Unmerged<'_> {
    type State = usize;
    type Subgoal = usize;

    fn status(&self, state: &usize) -> Status {
        self.0.status(state)
    }

    fn subgoals(&self, state: &usize, ask: Ask<usize>) -> Result<Subgoals<usize>, BoxError> {
        self.0.subgoals(state, ask)
    }

    fn outcomes(&self, state: &usize, subgoal: &usize, seed: u64) -> Result<Outcomes<usize>, BoxError> {
        self.0.outcomes(state, subgoal, seed)
    }

    fn states_recur(&self) -> bool {
        false
    }
}

#[test]
fn bounds_hold_where_states_recur_though_the_domain_denies_it() {
    for seed in 0..100 {
        let table = Table::random(seed, 8);
        let answer = Search::new(Unmerged(&table), Options::default())
            .unwrap()
            .run(&START, &mut noise, &budget(300))
            .unwrap();
        let truth = table.values()[START];
        assert!(answer.lower <= truth + 1e-6 && truth - 1e-6 <= answer.upper, "seed {seed}");
    }
}

#[test]
fn a_tree_is_reused_retried_and_carried_with_no_table() {
    let step =
        |state: usize, to: usize| vec![vec![(FAIL, 1.0)], vec![(to, 0.45), (state, 0.5), (FAIL, 0.05)]];
    let table = Table::new([step(START, 3), step(3, 4), step(4, GOAL)]);
    let mut search = Search::new(Unmerged(&table), Options::default()).unwrap();
    let first = search.run(&START, &mut Uninformed, &budget(50)).unwrap();
    assert!(first.stop == Stop::Proved && (first.value - 0.729).abs() < 1e-9);
    assert_eq!(search.policy(&4, None), Some(&1));
    assert_eq!(search.run(&3, &mut Uninformed, &budget(50)).unwrap().stats.expansions, 0);
    search.clear();
    search.carry(WarmStart::new([(START, 1), (3, 1), (4, 1)]));
    assert_eq!(search.run(&START, &mut Uninformed, &budget(3)).unwrap().plan, [1; 3]);
}

#[test]
fn the_last_ranked_of_hundreds_of_subgoals_is_still_found_and_proved() {
    let wide = |next: usize| {
        Vec::from_iter((0..300).map(|it| {
            vec![(next, if it == 299 { 0.9 } else { 0.5 }), (FAIL, if it == 299 { 0.1 } else { 0.5 })]
        }))
    };
    let table = Table::new([wide(3), wide(4), wide(GOAL)]);
    let mut search = Search::new(&table, Options::default()).unwrap();
    let early = search.run(&START, &mut Uninformed, &budget(3)).unwrap();
    assert!(early.upper >= 0.729);
    assert_eq!(search.run(&3, &mut Uninformed, &budget(1)).unwrap().candidates.len(), 300);
    let answer = search.run(&START, &mut Uninformed, &budget(50)).unwrap();
    assert!(answer.stop == Stop::Proved && answer.plan == [299; 3] && (answer.value - 0.729).abs() < 1e-9);
}
