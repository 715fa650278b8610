//! With proposed subgoals and learned risk, a search finishes its plans and tells their true risk, however hopeful its
//! evaluator is about what lies far ahead.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::*;

/// The boxes that are placed, and the room that they have used.
type Row = (u32, u32);

/// A subgoal is the room that the next box takes, and less is riskier.
#[derive(Clone, Copy)]
struct Shelf {
    boxes: u32,
    room: u32,
}

const TIGHT: Shelf = Shelf { boxes: 10, room: 100 };

fn survival(room: u32) -> f64 {
    1.0 - 0.5 * (-f64::from(room) / 3.0).exp()
}

impl Domain for Shelf {
    type State = Row;
    type Subgoal = u32;

    fn status(&self, &(placed, used): &Row) -> Status {
        if used > self.room {
            Status::DeadEnd
        } else if placed == self.boxes {
            Status::Goal
        } else {
            Status::Open
        }
    }

    fn subgoals(&self, _: &Row, ask: Ask<u32>) -> Result<Subgoals<u32>, BoxError> {
        let mut rng = Pcg64Mcg::seed_from_u64(ask.seed);
        Ok(Subgoals::Proposed((0..ask.count).map(|_| rng.random_range(0..24)).collect()))
    }

    fn outcomes(&self, &(placed, used): &Row, room: &u32, _: u64) -> Result<Outcomes<Row>, BoxError> {
        Ok(Outcomes::Certain((placed + 1, used + room)))
    }
}

impl Shelf {
    /// It knows the next step's risk. For all the later steps together it counts the risk of one.
    fn evaluate(&self, leaf: &Leaf<Row, u32>) -> Evaluation {
        let (placed, used) = leaf.state;
        let value = |&room: &u32| {
            let each = self.room.checked_sub(used + room).map(|left| left / (self.boxes - placed));
            (survival(room) * each.map_or(0.0, |each| survival(each + 1))) as f32
        };
        let fate = |&room: &u32| {
            let achieved = survival(room) as f32;
            Survival { achieved, unchanged: 0.0, failed: 1.0 - achieved }
        };
        let values: Vec<f32> = leaf.subgoals.iter().map(value).collect();
        Evaluation::probability(values.iter().copied().fold(0.0, f32::max))
            .with_subgoal_values(values)
            .with_survival(leaf.subgoals.iter().map(fate).collect())
    }
}

fn search(shelf: Shelf, options: Options, budget: u64) -> Answer<u32> {
    let mut evaluator = |leaves: &[Leaf<Row, u32>]| -> Result<Vec<Evaluation>, BoxError> {
        Ok(leaves.iter().map(|leaf| shelf.evaluate(leaf)).collect())
    };
    let mut search = Search::new(shelf, options).unwrap();
    search.run(&(0, 0), &mut evaluator, &Limits::unlimited().budget(budget)).unwrap()
}

fn chance(plan: &[u32]) -> f64 {
    plan.iter().map(|&room| survival(room)).product()
}

#[test]
fn a_plan_is_finished_nearly_the_safest_and_worth_what_is_said() {
    for width in [Width::Fixed(8), Width::Fixed(32), Width::Auto] {
        for (batch, seed) in [(1, 0), (4, 1), (256, 2)] {
            let answer = search(TIGHT, Options::default().width(width).batch(batch).seed(seed), 300);
            assert!(answer.plan_complete && !answer.certified && answer.upper > answer.lower, "{answer:?}");
            assert!(chance(&answer.plan) > 0.85 * chance(&[10; 10]), "{answer:?}");
            assert!((answer.lower - chance(&answer.plan)).abs() < 1e-5, "{answer:?}");
            assert!((answer.value - answer.lower).abs() < 0.02, "{answer:?}");
        }
    }
}

#[test]
fn a_goal_below_the_first_passes_is_found() {
    let answer =
        search(Shelf { boxes: 50, room: 1200 }, Options::default().width(Width::Fixed(8)).batch(2), 400);
    assert!(answer.plan_complete && answer.plan.len() == 50, "{answer:?}");
}

#[test]
fn a_guess_stands_until_a_pass_has_tested_it() {
    let answer = search(TIGHT, Options::default().width(Width::Fixed(8)).batch(4), 12);
    assert!(!answer.plan_complete && answer.lower == 0.0 && answer.value > 0.8, "{answer:?}");
}

#[test]
fn running_out_of_proposals_leaves_a_little_hope() {
    let answer = search(Shelf { boxes: 10, room: 60 }, Options::default().width(Width::Fixed(1)), 300);
    assert!(answer.stop == Stop::Exhausted && answer.lower == 0.0, "{answer:?}");
    assert!(answer.value > 0.02 && answer.value < 0.12, "{answer:?}");
}

#[test]
fn the_answer_is_the_same_on_any_number_of_threads() {
    let [one, four] = [1, 4].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let answer = pool.install(|| search(TIGHT, Options::default().batch(8), 300));
        (answer.plan, answer.value, answer.stats.nodes)
    });
    assert_eq!(one, four);
}

/// Of 32 ways, all but the last look best and end in the same gamble. A state is the way taken, and then the goal.
struct Fork {
    has_families: bool,
}

const SAFE_WAY: u32 = 32;
const END: u32 = 33;

impl Domain for Fork {
    type State = u32;
    type Subgoal = u32;

    fn status(&self, &state: &u32) -> Status {
        if state == END { Status::Goal } else { Status::Open }
    }

    fn subgoals(&self, &state: &u32, _: Ask<u32>) -> Result<Subgoals<u32>, BoxError> {
        Ok(Subgoals::Proposed(if state == 0 { (1..=SAFE_WAY).collect() } else { vec![END] }))
    }

    fn outcomes(&self, _: &u32, &subgoal: &u32, _: u64) -> Result<Outcomes<u32>, BoxError> {
        Ok(Outcomes::Certain(subgoal))
    }

    fn family(&self, &subgoal: &u32) -> Option<u64> {
        self.has_families.then_some(u64::from(subgoal == SAFE_WAY))
    }
}

#[test]
fn another_family_is_tried_before_many_copies_of_the_best_guess() {
    let evaluate = |leaf: &Leaf<u32, u32>| {
        let failed = if (1..SAFE_WAY).contains(&leaf.state) { 0.5 } else { 0.0 };
        let guess = |&subgoal: &u32| if subgoal == SAFE_WAY { 0.6 } else { 0.9 * (1.0 - failed) };
        let survival = Survival { achieved: 1.0 - failed, unchanged: 0.0, failed };
        Evaluation::probability(0.9 * (1.0 - failed))
            .with_subgoal_values(leaf.subgoals.iter().map(guess).collect())
            .with_survival(vec![survival; leaf.subgoals.len()])
    };
    let [with, without] = [true, false].map(|has_families| {
        let mut evaluator = |leaves: &[Leaf<u32, u32>]| -> Result<Vec<Evaluation>, BoxError> {
            Ok(leaves.iter().map(evaluate).collect())
        };
        let options = Options::default().width(Width::Fixed(32)).batch(4);
        let mut search = Search::new(Fork { has_families }, options).unwrap();
        search.run(&0, &mut evaluator, &Limits::unlimited().budget(12)).unwrap().lower
    });
    assert!(with > 0.99 && without < 0.51, "{with} {without}");
}
