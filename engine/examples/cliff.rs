//! Links the engine to a domain that is not PDDL: a rover on a ledge, with wind that pushes it sideways.
//!
//!     cargo run --release --example cliff

use subgoal_engine::{
    Ask, BoxError, Domain, Evaluation, Leaf, Limits, Options, Outcomes, Search, Status, Subgoals,
};

/// `#` is a drop and `G` is the goal. The rover starts at the bottom left.
const MAP: [&[u8]; 4] = [b"..#.....", b"........", b"........", b".######G"];
const GUST: f64 = 0.05;

type Cell = (usize, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Go {
    North,
    East,
    South,
    West,
}

const WAYS: [Go; 4] = [Go::North, Go::East, Go::South, Go::West];

fn step((row, column): Cell, way: Go) -> Cell {
    match way {
        Go::North => (row.saturating_sub(1), column),
        Go::East => (row, (column + 1).min(MAP[0].len() - 1)),
        Go::South => ((row + 1).min(MAP.len() - 1), column),
        Go::West => (row, column.saturating_sub(1)),
    }
}

struct Ledge;

impl Domain for Ledge {
    type State = Cell;
    type Subgoal = Go;

    fn status(&self, &(row, column): &Cell) -> Status {
        match MAP[row][column] {
            b'G' => Status::Goal,
            b'#' => Status::Failed,
            _ => Status::Open,
        }
    }

    fn subgoals(&self, _: &Cell, _: Ask<Go>) -> Result<Subgoals<Go>, BoxError> {
        Ok(Subgoals::All(WAYS.to_vec()))
    }

    fn outcomes(&self, &cell: &Cell, &way: &Go, _: u64) -> Result<Outcomes<Cell>, BoxError> {
        let [right, left] = [1, 3].map(|turn| (step(cell, WAYS[(way as usize + turn) % 4]), GUST));
        Ok(Outcomes::Listed(vec![(step(cell, way), 1.0 - 2.0 * GUST), right, left]))
    }
}

fn main() -> Result<(), subgoal_engine::Error> {
    // Any closure over a batch of leaves is an evaluator. This one only counts the steps to go.
    let mut distance = |leaves: &[Leaf<Cell, Go>]| {
        let steps = |(row, column): Cell| (MAP.len() - 1 - row + MAP[0].len() - 1 - column) as f32;
        Ok(leaves.iter().map(|leaf| Evaluation::score(1.0).with_steps(steps(leaf.state))).collect())
    };
    let answer = Search::new(Ledge, Options::default())?.run(&(3, 0), &mut distance, &Limits::default())?;
    println!("{:?}: P(goal) = {:.4}, next {:?}", answer.stop, answer.value, answer.subgoal);
    println!("likeliest way: {:?}", answer.plan);
    Ok(())
}
