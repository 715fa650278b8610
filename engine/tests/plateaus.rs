//! Where every move can be undone, a network's values differ only by its errors, and the steps to go must lead.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::*;

const TOP: u32 = 12;

/// The rung, and a pose that never comes again.
type Place = (u32, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Move {
    Climb,
    Leap,
    Fidget(u64),
}

impl Move {
    fn rungs(self) -> u32 {
        match self {
            Self::Climb => 1,
            Self::Leap => 3,
            Self::Fidget(_) => 0,
        }
    }

    fn survival(self) -> f32 {
        if self == Self::Leap { 0.4 } else { 0.99 }
    }
}

struct Ladder;

impl Domain for Ladder {
    type State = Place;
    type Subgoal = Move;

    fn status(&self, &(rung, _): &Place) -> Status {
        if rung >= TOP { Status::Goal } else { Status::Open }
    }

    fn subgoals(&self, _: &Place, ask: Ask<Move>) -> Result<Subgoals<Move>, BoxError> {
        let mut rng = Pcg64Mcg::seed_from_u64(ask.seed);
        let fidgets = (2..ask.count).map(|_| Move::Fidget(rng.random()));
        Ok(Subgoals::Proposed(fidgets.chain([Move::Leap, Move::Climb]).collect()))
    }

    fn outcomes(&self, &(rung, pose): &Place, step: &Move, _: u64) -> Result<Outcomes<Place>, BoxError> {
        let pose = if let Move::Fidget(other) = step { *other } else { pose };
        Ok(Outcomes::Certain((rung + step.rungs(), pose)))
    }
}

/// It knows the steps and the next move's risk, but takes fidgeting to be a little safer than climbing.
fn evaluate(leaf: &Leaf<Place, Move>) -> Evaluation {
    let each = |entry: &dyn Fn(Move) -> f32| leaf.subgoals.iter().copied().map(entry).collect::<Vec<_>>();
    let fate =
        |step: &Move| Survival { achieved: step.survival(), unchanged: 0.0, failed: 1.0 - step.survival() };
    Evaluation::probability(0.99)
        .with_subgoal_values(each(&|step| step.survival() * if step.rungs() == 0 { 1.0 } else { 0.92 }))
        .with_subgoal_steps(each(&|step| (1 + TOP.saturating_sub(leaf.state.0 + step.rungs())) as f32))
        .with_survival(leaf.subgoals.iter().map(fate).collect())
}

fn search(width: Width, budget: u64) -> Answer<Move> {
    let mut evaluator = |leaves: &[Leaf<Place, Move>]| -> Result<Vec<Evaluation>, BoxError> {
        Ok(leaves.iter().map(evaluate).collect())
    };
    let mut search =
        Search::new(Ladder, Options::default().width(width).strategy(Strategy::Greedy).batch(4)).unwrap();
    search.run(&(0, 0), &mut evaluator, &Limits::unlimited().budget(budget)).unwrap()
}

#[test]
fn the_plan_neither_dawdles_nor_leaps_and_is_worth_what_is_said() {
    for width in [Width::Fixed(8), Width::Auto] {
        let answer = search(width, 100);
        assert_eq!(answer.strategy, Strategy::Greedy);
        assert_eq!(answer.plan, [Move::Climb; TOP as usize]);
        assert!((answer.value - 0.99_f64.powi(TOP as i32)).abs() < 1e-5, "{answer:?}");
    }
}

#[test]
fn a_greedy_choice_makes_progress_too() {
    assert_eq!(search(Width::Fixed(8), 1).subgoal, Some(Move::Climb));
}
