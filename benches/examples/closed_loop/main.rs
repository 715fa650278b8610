//! The closed loop's figures in docs/results.md.
//!
//!     cargo run --release --example closed_loop

mod gate;
mod oracle;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Parser, ValueEnum};
use rayon::prelude::*;
use subgoal::{
    BoxError, Calibration, Config, Contrastive, Device, Difference, Propose, Rate, Rollouts, Run, Split,
    Trial, Width, figure,
};
use subgoal_fixtures::{Simulation, Values, WorldKind};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Figure {
    Executor,
    Ceiling,
    Ablations,
    Calibration,
    Replanning,
    Gate,
    Draws,
}

#[derive(Parser)]
struct Arguments {
    /// The figures to measure [default: all]
    figures: Vec<Figure>,
    /// The worlds to measure [default: all]
    #[arg(long)]
    world: Vec<WorldKind>,
    #[arg(long, default_value_t = 400)]
    episodes: usize,
    /// The docs report seed 0. Tune on others.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The SVG file to draw the gate's figures in
    #[arg(long)]
    plot: Option<PathBuf>,
    /// The verifier whose scores `draws` looks at [default: the world's own]
    #[arg(long)]
    verifier: Option<PathBuf>,
}

/// One world's test episodes.
struct Bench {
    world: WorldKind,
    episodes: usize,
    seed: u64,
}

impl Bench {
    /// The calibrated system on unseen scenes.
    fn trial(&self, values: Values) -> Result<Trial, BoxError> {
        let config = Config { values: Some(values.to_string()), ..Config::default() };
        Ok(recalibrated(&Trial::new(Arc::new(self.world), config)?)?.seed(self.seed).split(Split::Unseen))
    }

    fn each<T: Send>(
        &self,
        measure: impl Fn(usize) -> Result<T, BoxError> + Sync + Send,
    ) -> Result<Vec<T>, BoxError> {
        (0..self.episodes).into_par_iter().map(measure).collect()
    }

    fn runs(&self, trial: &Trial) -> Result<Vec<Run>, BoxError> {
        self.each(|episode| Ok(trial.run(episode)?))
    }

    fn unseen(&self, episode: usize) -> Simulation {
        Simulation::new(self.world, Split::Unseen, self.seed, episode)
    }
}

fn recalibrated(trial: &Trial) -> Result<Trial, BoxError> {
    let thresholds = trial.calibration()?.thresholds;
    Ok(trial.with(|config| config.thresholds = Some(thresholds))?)
}

fn success(runs: &[Run]) -> Rate {
    Rate::of(runs.iter().map(|run| run.success))
}

fn lead(runs: &[Run], over: &[Run]) -> Difference {
    Difference::of(runs.iter().zip(over).map(|(run, other)| (run.success, other.success)))
}

fn executor(bench: &Bench, full: &Trial) -> Result<(), BoxError> {
    let played = bench
        .each(|episode| oracle::shadow(bench.unseen(episode), &bench.world.skills(), full, episode as u64))?;
    println!("demonstrator's episodes: {}", Rate::of(played.iter().map(|episode| episode.0)));
    println!(
        "policy, on the subgoals that it completes: {}",
        Rate::of(played.into_iter().flat_map(|episode| episode.1))
    );
    Ok(())
}

fn ceiling(bench: &Bench, full: &Trial) -> Result<(), BoxError> {
    let runs = bench.runs(full)?;
    let lengths =
        bench.each(|episode| oracle::working_plan(bench.unseen(episode), &bench.world.skills(), full))?;
    // A scene that the system solved has a plan, even if the trial of plans was unlucky.
    let ceiling = Rate::of(lengths.iter().zip(&runs).map(|(length, run)| length.is_some() || run.success));
    println!("full system: {}", success(&runs));
    println!(
        "ceiling: {ceiling}; the system reaches {:.1}% of it",
        100.0 * success(&runs).share() / ceiling.share()
    );
    println!(
        "scenes whose working plan with the fewest detours has 6 or more subgoals: {}",
        Rate::of(lengths.iter().map(|length| *length >= Some(6)))
    );
    Ok(())
}

fn ablations(bench: &Bench) -> Result<(), BoxError> {
    let values = [Values::SuccessOnly, Values::FailureAware, Values::Expectile];
    let trials = values.map(|values| bench.trial(values)).into_iter().collect::<Result<Vec<_>, _>>()?;
    for ranking in [Propose::Value, Propose::Prior] {
        let narrow = |config: &mut Config| (config.width, config.propose) = (Some(Width::Fixed(4)), ranking);
        let runs = trials.iter().map(|trial| bench.runs(&trial.with(narrow)?));
        let runs = runs.collect::<Result<Vec<_>, _>>()?;
        for (values, own) in values.iter().zip(&runs) {
            let gain = 100.0 * (success(own).share() / success(&runs[0]).share() - 1.0);
            println!(
                "K=4, by {ranking:?}, {values}: {}; {gain:+.0}%, {}; ECE {:.3}",
                success(own),
                lead(own, &runs[0]),
                calibrated(own).error
            );
        }
    }
    Ok(())
}

fn calibrated(runs: &[Run]) -> Calibration {
    Calibration::of(&runs.iter().map(|run| (run.predicted, run.success)).collect::<Vec<_>>())
}

fn calibration(bench: &Bench, full: &Trial) -> Result<(), BoxError> {
    for split in [Split::Seen, Split::Unseen] {
        for width in [Width::Fixed(1), Width::Fixed(2), Width::Fixed(4), Width::Auto] {
            let runs = bench.runs(&full.with(|config| config.width = Some(width))?.split(split))?;
            let Calibration { predicted, error, brier, constant_brier, .. } = calibrated(&runs);
            let predicted = 100.0 * predicted;
            println!(
                "{split}, K={width}: {}; predicted {predicted:.1}%, ECE {error:.3}, Brier {brier:.3} (constant {constant_brier:.3})",
                success(&runs)
            );
        }
    }
    Ok(())
}

fn replanning(bench: &Bench, full: &Trial) -> Result<(), BoxError> {
    let [on, off] = [true, false]
        .map(|replans| bench.runs(&full.with(|config| config.acting.replan = replans)?.disturbed(true)));
    let (on, off) = (on?, off?);
    println!("disturbed, replanning on: {}; off: {}; {}", success(&on), success(&off), lead(&on, &off));
    Ok(())
}

/// Whether the chunks of a draw end differently, and whether the verifier's score tells how.
fn draws(bench: &Bench, full: &Trial, verifier: Option<&Path>) -> Result<(), BoxError> {
    let verifier = match verifier {
        Some(folder) => Contrastive::load(folder, Device::Cpu)?,
        None => bench.world.verifier(Device::Cpu)?,
    };
    let draws = full.with(|config| config.acting.gate = false)?.rollouts(bench.episodes, &|_| {})?;
    println!("draws whose chunks end differently: {}", Rate::of(draws.iter().map(Rollouts::is_mixed)));
    let mut verdicts = Vec::new();
    for draw in &draws {
        let [ordered, pairs] = draw.ordered_pairs(&verifier)?;
        verdicts.extend((2 * ordered != pairs).then_some(2 * ordered > pairs));
    }
    println!("of those, with more pairs scored in the right order than in the wrong: {}", Rate::of(verdicts));
    Ok(())
}

/// Whether a figure can be measured in a world. The yardsticks and the ablations need skills that leave nothing to time or
/// to controls.
fn suits(figure: Figure, world: WorldKind) -> bool {
    match figure {
        Figure::Replanning => true,
        Figure::Gate | Figure::Draws => world != WorldKind::TotePacking,
        _ => matches!(world, WorldKind::PlugInsertion | WorldKind::DrawerPacking),
    }
}

fn main() -> Result<(), BoxError> {
    let Arguments { figures, world, episodes, seed, plot, verifier } = Arguments::parse();
    let mut plots = Vec::new();
    for &world in if world.is_empty() { WorldKind::SHIPPED } else { &world } {
        println!("== {world}, {episodes} episodes, seed {seed}");
        let bench = Bench { world, episodes, seed };
        let full = bench.trial(Values::FailureAware)?;
        let wanted = if figures.is_empty() { Figure::value_variants() } else { &figures };
        for figure in wanted.iter().filter(|&&figure| suits(figure, world)) {
            match figure {
                Figure::Executor => executor(&bench, &full),
                Figure::Ceiling => ceiling(&bench, &full),
                Figure::Ablations => ablations(&bench),
                Figure::Calibration => calibration(&bench, &full),
                Figure::Replanning => replanning(&bench, &full),
                Figure::Gate => gate::measure(&bench, &full).map(|plot| plots.push(plot)),
                Figure::Draws => draws(&bench, &full, verifier.as_deref()),
            }?;
        }
    }
    if let Some(path) = plot {
        std::fs::write(path, figure(&plots, plots.len().max(1))?)?;
    }
    Ok(())
}
