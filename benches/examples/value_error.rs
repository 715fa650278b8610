//! How far the value after one expansion is from the proved value, with a model and without.
//!
//!     cargo run --release --example value_error -- MODEL_DIR DOMAIN PROBLEM...
//!
//! The states lie along best play with 20% random moves. Hopeless states, and those that one expansion
//! proves, are left out.

use std::collections::HashSet;
use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal::engine::Stop;
use subgoal::graph::Heuristic;
use subgoal::{Device, Limits, Loading, Model, Options, Search, Task, read_scene, read_skills};

const EPISODES: usize = 20;
const MOST_STEPS: usize = 100;
const RANDOM_MOVES: f64 = 0.2;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// A state's proved value, its value after one expansion with the model and without, and the model's spread.
struct Row {
    truth: f64,
    with: f64,
    without: f64,
    spread: f64,
}

fn mean_error(rows: &[Row], guess: impl Fn(&Row) -> f64) -> f64 {
    rows.iter().map(|row| (guess(row) - row.truth).abs()).sum::<f64>() / rows.len() as f64
}

fn measure(task: &Task, model: &Model, rng: &mut Pcg64Mcg) -> Fallible<Vec<Row>> {
    let mut prover = Search::new(task, Options::default().keep_unreachable(true))?;
    let (mut rows, mut seen, one) = (Vec::new(), HashSet::new(), Limits::unlimited().budget(1));
    for _ in 0..EPISODES {
        let mut state = task.start().clone();
        for _ in 0..MOST_STEPS {
            let truth = prover.run(&state, &mut Heuristic::new(task), &Limits::unlimited())?;
            let Some(mut subgoal) = truth.subgoal.filter(|_| truth.stop == Stop::Proved) else { break };
            let with =
                Search::new(task, Options::default())?.run(&state, &mut model.evaluator(task)?, &one)?;
            let without =
                Search::new(task, Options::default())?.run(&state, &mut Heuristic::new(task), &one)?;
            if with.stop != Stop::Proved && without.stop != Stop::Proved && seen.insert(state.clone()) {
                rows.push(Row {
                    truth: truth.value,
                    with: with.value,
                    without: without.value,
                    spread: with.spread,
                });
            }
            if rng.random_bool(RANDOM_MOVES) {
                subgoal = task.applicable(&state).choose(rng).copied().unwrap_or(subgoal);
            }
            state = task.successors(&state, subgoal)?.choose_weighted(rng, |outcome| outcome.1)?.0.clone();
        }
    }
    Ok(rows)
}

fn main() -> Fallible<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, domain, problems @ ..] = &arguments[..] else {
        return Err("usage: value_error MODEL_DIR DOMAIN PROBLEM...".into());
    };
    let (model, skills) = (Model::load(Path::new(model), Device::Cpu)?, read_skills(domain)?);
    let (mut rng, mut rows) = (Pcg64Mcg::seed_from_u64(0), Vec::new());
    for problem in problems {
        rows.extend(measure(
            &Task::new(skills.clone(), &read_scene(problem, &Loading::default())?)?,
            &model,
            &mut rng,
        )?);
    }
    rows.sort_by(|a, b| a.truth.total_cmp(&b.truth));
    let median = rows.get(rows.len() / 2).ok_or("no state qualifies")?.truth;
    let constant = mean_error(&rows, |_| median);
    let with = mean_error(&rows, |row| row.with);
    let without = mean_error(&rows, |row| row.without);
    println!("{} states; mean absolute error:", rows.len());
    println!("  best constant {constant:.4}");
    println!("  no model      {without:.4} ({:.2} of the constant's)", without / constant);
    println!("  the model     {with:.4} ({:.2} of the constant's)", with / constant);

    rows.sort_by(|a, b| a.spread.total_cmp(&b.spread));
    let quarters = rows.chunks(rows.len().div_ceil(4)).map(|quarter| mean_error(quarter, |row| row.with));
    println!(
        "  the model, by quarters from the least spread to the most: {:.4?}",
        quarters.collect::<Vec<_>>()
    );
    Ok(())
}
