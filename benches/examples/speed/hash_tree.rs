//! An endless tree with 8 actions, whose states are hashes. A simulation is one new node evaluated.

use std::path::Path;
use std::process::Command;

use candle_core::Tensor;
use subgoal::Device;
use subgoal::engine::*;
use subgoal::learn::{Dense, Weights};
use treant::transposition_table::ApproxTable;

use crate::treant_peer::{Bare, WithTable};
use crate::{race, task, treant_peer};

pub const ACTIONS: u32 = 8;

/// The searches that run at once.
const TREES: usize = 256;

/// The lowbias32 hash of the state and the action.
pub fn child(state: u32, action: u32) -> u32 {
    let mut bits = state.wrapping_mul(ACTIONS).wrapping_add(action + 1);
    bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d);
    bits = (bits ^ bits >> 15).wrapping_mul(0x846c_a68b);
    bits ^ bits >> 16
}

pub fn value(state: u32) -> f32 {
    (state >> 8) as f32 / (1 << 24) as f32
}

struct HashTree;

impl Domain for HashTree {
    type State = u32;
    type Subgoal = u32;

    fn status(&self, _: &u32) -> Status {
        Status::Open
    }

    fn subgoals(&self, _: &u32, _: Ask<u32>) -> Result<Subgoals<u32>, BoxError> {
        Ok(Subgoals::All((0..ACTIONS).collect()))
    }

    fn outcomes(&self, &state: &u32, &action: &u32, _: u64) -> Result<Outcomes<u32>, BoxError> {
        Ok(Outcomes::Certain(child(state, action)))
    }

    fn states_recur(&self) -> bool {
        false
    }
}

fn hashed(leaves: &[Leaf<u32, u32>]) -> Result<Vec<Evaluation>, BoxError> {
    Ok(leaves.iter().map(|leaf| Evaluation::probability(value(leaf.state))).collect())
}

/// From the state's 32 bits through two layers of 256 to 8 logits and a value.
struct Network([Dense; 3], candle_core::Device);

impl Network {
    fn new() -> Result<Self, BoxError> {
        let device = Device::Cpu.open()?;
        let mut weights = Weights::fresh(0, &device);
        let layers = |weights: &mut Weights| {
            let mut layer = |name, inputs, outputs| weights.dense(name, inputs, outputs, 1.0);
            Ok::<_, BoxError>([layer("0", 32, 256)?, layer("1", 256, 256)?, layer("2", 256, 9)?])
        };
        layers(&mut weights)?;
        Ok(Self(layers(&mut weights.frozen()?)?, device))
    }
}

impl Evaluator<u32, u32> for &Network {
    fn evaluate(&mut self, leaves: &[Leaf<u32, u32>]) -> Result<Vec<Evaluation>, BoxError> {
        let signs =
            leaves.iter().flat_map(|leaf| (0..32).map(|bit| (leaf.state >> bit & 1) as f32 * 2.0 - 1.0));
        let input = Tensor::from_vec(signs.collect(), (leaves.len(), 32), &self.1)?;
        let rows = self.0[2].linear(&self.0[1].relu(&self.0[0].relu(&input)?)?)?.to_vec2::<f32>()?;
        let evaluate = |row: &Vec<f32>| {
            Evaluation::probability(1.0 / (1.0 + (-row[8]).exp()))
                .with_priors(row[..8].iter().map(|it| it.exp()).collect())
        };
        Ok(rows.iter().map(evaluate).collect())
    }
}

/// A search from each of the roots in turn, which counts making and dropping its graph.
fn searches(
    mut evaluator: impl Evaluator<u32, u32>,
    batch: usize,
    budget: u64,
) -> impl FnMut() -> Result<Stats, BoxError> {
    let mut root = 0;
    move || {
        root += 1;
        let mut search = Search::new(HashTree, Options::default().width(Width::Fixed(8)).batch(batch))?;
        let stats = search.run(&root, &mut evaluator, &Limits::unlimited().budget(budget))?.stats;
        assert_eq!(stats.expansions, budget);
        Ok(stats)
    }
}

/// The same for many at once, in calls of up to `together` leaves. It gives the first one's depth.
fn many(
    network: &Network,
    [batch, together]: [usize; 2],
    budget: u64,
) -> impl FnMut() -> Result<usize, BoxError> {
    let mut first = 0;
    move || {
        first += TREES as u32;
        let (roots, options) =
            (Vec::from_iter((first..).take(TREES)), Options::default().width(Width::Fixed(8)).batch(batch));
        let mut all: Vec<_> =
            roots.iter().map(|_| Search::new(HashTree, options.clone())).collect::<Result<_, _>>()?;
        let answers = Search::run_many(
            all.iter_mut().zip(&roots),
            &mut { network },
            together,
            &Limits::unlimited().budget(budget),
        )?;
        assert!(answers.iter().all(|it| it.stats.expansions == budget));
        Ok(answers[0].stats.depth)
    }
}

/// The evaluator with no search, on so many leaves in all.
fn alone(mut network: &Network, batch: usize, leaves: usize) -> impl FnMut() -> Result<usize, BoxError> {
    let batch = Vec::from_iter((0..batch as u32).map(|it| Leaf::new(child(it, 0), (0..ACTIONS).collect())));
    move || (0..leaves / batch.len()).try_for_each(|_| network.evaluate(&batch).map(drop)).map(|()| 0)
}

/// mctx's median seconds for some trees, and the depth that the first reached.
fn mctx(python: &Path, simulations: u64, evaluator: &str, trees: usize) -> Result<(f64, usize), BoxError> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/mctx_tree.py");
    let output = Command::new(python)
        .args([script, &simulations.to_string(), evaluator, &trees.to_string()])
        .output()?;
    match output.status.success() {
        true => Ok(serde_json::from_slice(&output.stdout)?),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

/// Prints each rate, and how many times as fast the first is.
fn table(title: &str, simulations: u64, rows: impl IntoIterator<Item = (&'static str, (f64, usize))>) {
    println!("{title}, {simulations} simulations:");
    let mut first = None;
    for (name, (seconds, depth)) in rows {
        let (rate, ratio) = (simulations as f64 / seconds, seconds / *first.get_or_insert(seconds));
        println!("  {name:32} {rate:9.0} a second, depth {depth:3}; the first is {ratio:.2} times as fast");
    }
}

pub fn measure(python: Option<&Path>) -> Result<(), BoxError> {
    let peer = |simulations, evaluator, trees| {
        python.map(|python| mctx(python, simulations, evaluator, trees)).transpose()
    };
    let depth = |mut search: Box<dyn FnMut() -> Result<Stats, BoxError>>| move || Ok(search()?.depth);
    let [mut large, mut batched, mut single] =
        [64, 16, 1].map(|batch| depth(Box::new(searches(hashed, batch, 1024))));
    let (mut treant, mut with_table) = (
        treant_peer::searches::<Bare>(1024, || ()),
        treant_peer::searches::<WithTable>(1024, || ApproxTable::new(4096)),
    );
    let times = race(1000, &mut [&mut large, &mut batched, &mut single, &mut treant, &mut with_table])?;
    let names = [
        "subgoal, batch 64",
        "subgoal, batch 16",
        "subgoal, batch 1",
        "treant",
        "treant with its table",
        "mctx",
    ];
    table("Hash tree", 1024, names.into_iter().zip(times.into_iter().chain(peer(1024, "hash", 1)?)));

    let network: &'static Network = Box::leak(Box::new(Network::new()?));
    let [mut large, mut batched, mut single] =
        [64, 16, 1].map(|batch| depth(Box::new(searches(network, batch, 256))));
    let [mut few, mut more, mut most] = [16, 64, 256].map(|batch| alone(network, batch, 256));
    let times = race(200, &mut [&mut large, &mut batched, &mut single, &mut few, &mut more, &mut most])?;
    let names = [
        "subgoal, batch 64",
        "subgoal, batch 16",
        "subgoal, batch 1",
        "no search, 16",
        "no search, 64",
        "no search, 256",
        "mctx",
    ];
    table("With the network", 256, names.into_iter().zip(times.into_iter().chain(peer(256, "network", 1)?)));

    measure_many(python)?;
    for (budget, rounds) in [(1000, 200), (10_000, 20), (100_000, 3)] {
        task::tenfold(budget, rounds, |budget| searches(hashed, 16, budget))?;
    }
    Ok(())
}

pub fn measure_many(python: Option<&Path>) -> Result<(), BoxError> {
    let (network, peer) =
        (&Network::new()?, python.map(|python| mctx(python, 256, "network", TREES)).transpose()?);
    let [mut large, mut batched, mut single] =
        [[64, 1024], [16, 1024], [1, 64]].map(|batches| many(network, batches, 256));
    let [mut more, mut most] = [64, 256].map(|batch| alone(network, batch, 256 * TREES));
    let times = race(10, &mut [&mut large, &mut batched, &mut single, &mut more, &mut most])?;
    let names = [
        "subgoal, batch 64",
        "subgoal, batch 16",
        "subgoal, batch 1",
        "no search, 64",
        "no search, 256",
        "mctx",
    ];
    let rows = names.into_iter().zip(times.into_iter().chain(peer));
    table(&format!("{TREES} trees with the network"), 256 * TREES as u64, rows);
    Ok(())
}
