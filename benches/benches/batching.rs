//! What batches and threads buy: expansions a second with the value network.
//!
//!     cargo bench --bench batching

use criterion::{Criterion, Throughput};
use subgoal::values::train;
use subgoal::{Collecting, Limits, Options, Scene, Search, Skills, Task, Training, collect};

const EXPANSIONS: u64 = 2048;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let skills = Skills::from_pddl(include_str!("../../fixtures/tasks/stacking.pddl"), "stacking.pddl")?;
    let small = Scene::from_json(include_str!("../../fixtures/tasks/stacking-3.json"), "stacking-3.json")?;
    let large = Scene::from_pddl(include_str!("../../fixtures/tasks/stacking-7.pddl"), "stacking-7.pddl")?;
    let episodes = collect(&skills, &[small], &Collecting::new(200), &|_| {})?;
    let (model, _) = train(&skills, &episodes, &Training::default(), &|_| {})?;
    let task = Task::new(skills, &large)?;
    let mut network = model.evaluator(&task)?;

    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut group = criterion.benchmark_group("expansions");
    group.throughput(Throughput::Elements(EXPANSIONS));
    for (batch, threads) in [(1, 1), (64, 1), (64, 2)] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        let mut search = || {
            let mut search = Search::new(&task, Options::default().batch(batch))?;
            search
                .run(task.start(), &mut network, &Limits::unlimited().budget(EXPANSIONS))
                .map(|answer| answer.stats)
        };
        let stats = pool.install(&mut search)?;
        assert_eq!(stats.expansions, EXPANSIONS, "the task must outlast the budget");
        println!("batch {batch}, {threads} thread(s): {:.4?}", stats.phases);
        group.bench_function(format!("batch {batch}, {threads} thread(s)"), |bencher| {
            bencher.iter(|| pool.install(&mut search))
        });
    }
    group.finish();
    Ok(())
}
