//! What batches, threads, widths, budgets and deadlines cost on a task with a trained network.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;
use subgoal::engine::{Evaluator, Leaf, Stats};
use subgoal::graph::{State, SubgoalId};
use subgoal::{
    BoxError, Config, Device, Limits, Loading, Model, Options, Planner, SceneSearch, Search, Width, quantile,
    read_task,
};

use crate::race;

const ROUNDS: usize = 21;
const DEADLINE: Duration = Duration::from_millis(10);
const DEADLINE_RUNS: usize = 400;

/// Compares `budget` with ten times as much.
pub fn tenfold<F>(budget: u64, rounds: usize, mut searches: impl FnMut(u64) -> F) -> Result<(), BoxError>
where
    F: FnMut() -> Result<Stats, BoxError>,
{
    let results = race(rounds, &mut [&mut searches(budget), &mut searches(10 * budget)])?;
    let [(short, small), (long, large)] = &results[..] else { unreachable!() };
    println!(
        "Ten times a budget of {budget}: {:.1} times the time, {:.1} times the memory",
        long / short,
        large.bytes as f64 / small.bytes as f64
    );
    Ok(())
}

pub fn measure(files: &[PathBuf], model: &Path, budget: u64) -> Result<(), BoxError> {
    let (skills, scene) = read_task(files, &Loading::default())?;
    let model = Model::load(model, Device::Cpu)?;
    let task = Arc::new(SceneSearch::load(skills.clone(), &scene, &model, &Loading::default())?);
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let [one_thread, another_thread, two_threads] = &*Box::leak(Box::new([pool(1)?, pool(1)?, pool(2)?]));
    let searches = |width: Width, batch: usize, pool: &'static ThreadPool, budget: u64| {
        let (task, model) = (&*task, &model);
        move || {
            pool.install(|| {
                let mut search = Search::new(task, Options::default().width(width).batch(batch))?;
                let (mut network, mut scored) = (model.evaluator(task)?, 0);
                let mut counting = |leaves: &[Leaf<State, SubgoalId>]| {
                    scored += leaves.iter().map(|leaf| leaf.subgoals.len()).sum::<usize>();
                    network.evaluate(leaves)
                };
                let stats =
                    search.run(task.start(), &mut counting, &Limits::unlimited().budget(budget))?.stats;
                Ok((stats, scored))
            })
        }
    };
    let each = |(seconds, (stats, _)): &(f64, (Stats, usize))| seconds / stats.expansions as f64;

    let [mut single, mut batched, mut threaded] = [(1, one_thread), (64, one_thread), (64, two_threads)]
        .map(|(batch, pool)| searches(Width::Auto, batch, pool, budget));
    // Two searches that share nothing show what the machine's second core is worth.
    let [first, second] = [one_thread, another_thread].map(|pool| searches(Width::Auto, 64, pool, budget));
    let mut side_by_side = || {
        std::thread::scope(|scope| {
            scope.spawn(second);
            first()
        })
    };
    let results = race(ROUNDS, &mut [&mut single, &mut batched, &mut threaded, &mut side_by_side])?;
    for (name, result) in ["batch 1", "batch 64", "batch 64, two threads"].iter().zip(&results) {
        let stats = &result.1.0;
        let outside = 1.0 - (stats.phases.features + stats.phases.evaluate) / stats.seconds;
        println!(
            "{name}: {:.0} expansions a second, {:.1}% outside features and network",
            1.0 / each(result),
            100.0 * outside
        );
    }
    println!("Batch 64 against 1: {:.2}", each(&results[0]) / each(&results[1]));
    println!("Two threads against one: {:.2}", each(&results[1]) / each(&results[2]));
    println!("Two separate searches against one: {:.2}", 2.0 * each(&results[1]) / each(&results[3]));

    let [mut one, mut five, mut many] =
        [1, 5, 32].map(|width| searches(Width::Fixed(width), 32, one_thread, budget));
    let results = race(ROUNDS, &mut [&mut one, &mut five, &mut many])?;
    for (width, result) in [1, 5, 32].iter().zip(&results) {
        let (micros, ratio, (Stats { expansions, kept, depth, .. }, scored)) =
            (1e6 * each(result), each(result) / each(&results[0]), &result.1);
        println!(
            "K={width}: {micros:.1} µs an expansion, {ratio:.2} of K=1; kept {kept:.1} of {} subgoals, depth {depth}",
            *scored as u64 / expansions
        );
    }
    tenfold(budget / 2, 5, |budget| {
        let search = searches(Width::Auto, 32, one_thread, budget);
        move || Ok(search()?.0)
    })?;

    for (name, model) in [("the network", Some(&model)), ("no model", None)] {
        let config = Config {
            model: model.cloned(),
            batch: Some(32),
            time: Some(DEADLINE.as_secs_f64()),
            ..Config::default()
        };
        let mut planner = Planner::new(skills.clone(), &scene, config)?;
        let (mut overruns, mut expansions) = (Vec::new(), Vec::new());
        for _ in 0..DEADLINE_RUNS {
            planner.search().forget();
            let started = Instant::now();
            let decision = planner.plan()?;
            overruns.push(1e3 * (started.elapsed().as_secs_f64() - DEADLINE.as_secs_f64()));
            expansions.push(decision.answer.stats.expansions as f64);
        }
        let [median, p99] = [0.5, 0.99].map(|share| quantile(overruns.iter().copied(), share));
        let expansions = quantile(expansions, 0.5);
        println!(
            "A deadline of {DEADLINE:?} with {name}: median overrun {median:+.2} ms, p99 {p99:+.2} ms; {expansions} expansions"
        );
    }
    Ok(())
}
