//! How often each tournament finds the best candidate, under a judge whose ratings are noisy.
//!
//!     cargo run --release --example tournaments
//!
//! Each candidate's worth is uniform from 0 to 1. A rating is the worth plus fresh normal noise, rounded to V1's
//! scale of 1 to 10.

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use subgoal::values::Error;
use subgoal::{Rate, Tournament};

const TRIALS: u64 = 4000;

/// Whether the best won, the worth that was lost, the comparisons and the rounds. With no tournament the first wins.
fn trial(
    tournament: Option<Tournament>,
    count: usize,
    noise: f64,
    seed: u64,
) -> Result<(bool, [f64; 3]), Error> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    let worths: Vec<f64> = (0..count).map(|_| rng.random()).collect();
    let mut rate = |candidate: usize| {
        let rating = worths[candidate] + noise * rng.sample::<f64, _>(StandardNormal);
        (9.0 * rating.clamp(0.0, 1.0)).round() / 9.0
    };
    let mut judge = |pairs: &[[usize; 2]]| Ok(pairs.iter().map(|pair| Some(pair.map(&mut rate))).collect());
    let standings = tournament.map(|tournament| tournament.run(count, seed, &mut judge)).transpose()?;
    let (best, comparisons, rounds) = standings.map_or((0, 0, 0), |it| (it.best, it.comparisons, it.rounds));
    let lost = worths.iter().copied().fold(0.0, f64::max) - worths[best];
    Ok((lost == 0.0, [lost, comparisons as f64, rounds as f64]))
}

fn main() -> Result<(), Error> {
    println!("| candidates | noise | tournament | comparisons | rounds | the best wins | worth lost |");
    for (count, noise) in [(16, 0.1), (16, 0.3), (64, 0.1)] {
        let swiss = [1, 2, 3, 5].map(|budget| Some(Tournament::Swiss { budget }));
        for tournament in [None].into_iter().chain(swiss).chain([Some(Tournament::RoundRobin)]) {
            let trials: Vec<_> =
                (0..TRIALS).map(|seed| trial(tournament, count, noise, seed)).collect::<Result<_, _>>()?;
            let [lost, comparisons, rounds] =
                [0, 1, 2].map(|part| trials.iter().map(|it| it.1[part]).sum::<f64>() / TRIALS as f64);
            let name = tournament.map_or("the first".to_owned(), |it| format!("{it:?}"));
            let wins = Rate::of(trials.iter().map(|it| it.0));
            println!("| {count} | {noise} | {name} | {comparisons:.1} | {rounds:.1} | {wins} | {lost:.3} |");
        }
    }
    Ok(())
}
