use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::{Args, ValueEnum};
use rayon::prelude::*;
use subgoal_benches::{Rate, Recording, episode_page};
use subgoal_engine::Ranking;
use subgoal_fixtures::{FALSE_ALARMS, STEPS_PER_SECOND, Split, Trial, Values, WorldKind};
use subgoal_policies::{Error, FlowPolicy, Happening, Run};
use subgoal_values::{Device, Progress};

use crate::console;
use crate::output::Exports;
use crate::search::{Flags, not_negative};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
enum Propose {
    Value,
    Prior,
}

/// Plan, act, notice trouble and replan in a physics world
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal run drawer-packing --split unseen --disturb --episodes 200")]
pub struct Arguments {
    /// plug-insertion or drawer-packing
    world: WorldKind,

    /// seen: scenes like those in training; unseen: new shapes, sizes, placements and counts
    #[arg(long, default_value = "seen")]
    split: Split,

    /// Episodes to run; a single one is told step by step
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,

    /// What ranks the subgoals that the width keeps
    #[arg(long, value_enum, default_value = "value")]
    propose: Propose,

    /// The world's network to use: failure-aware, or the ablations success-only and expectile
    #[arg(long, default_value_t, conflicts_with = "model")]
    values: Values,

    /// Push things and let them slip
    #[arg(long)]
    disturb: bool,

    /// Off runs the first plan to its end, with the same retries and gate
    #[arg(long, value_enum, default_value = "on")]
    replan: Switch,

    /// A trained policy [default: the world's own]
    #[arg(long, value_name = "POLICY_DIR")]
    policy: Option<PathBuf>,

    /// Whether the monitor checks each running chunk
    #[arg(long, value_enum, default_value = "on")]
    gate: Switch,

    /// A fixed threshold for the gate [default: calibrated]
    #[arg(long, value_name = "GAP", value_parser = not_negative)]
    gate_threshold: Option<f64>,

    /// The rate of false alarms that the gate and each trigger are calibrated to
    #[arg(long, value_name = "RATE", default_value_t = FALSE_ALARMS)]
    false_alarms: f64,

    /// The most actions to run from one chunk [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    chunk: Option<u32>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    search: Flags,

    #[command(flatten)]
    exports: Exports,
}

pub fn policy(world: WorldKind, folder: Option<&Path>, device: Device) -> Result<FlowPolicy, Error> {
    folder.map_or_else(|| world.policy(device), |folder| FlowPolicy::load(folder, device))
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { world, ref search, .. } = *arguments;
    arguments.exports.check(&[])?;
    let model = search.model()?.map_or_else(|| world.model(arguments.values, search.device), Ok)?;
    model.check(&world.skills())?;
    let policy = policy(world, arguments.policy.as_deref(), search.device)?;
    let ranking = match arguments.propose {
        Propose::Value => Ranking::Value,
        Propose::Prior => Ranking::Prior,
    };
    let trial = Trial::new(world, policy.clone())
        .model(model)
        .search(search.options(true).ranking(ranking), search.limits())
        .seed(search.seed)
        .split(arguments.split)
        .disturbed(arguments.disturb)
        .replans(arguments.replan == Switch::On)
        .monitor((arguments.gate == Switch::On).then(|| policy.monitor()))
        .chunk(arguments.chunk.map_or(usize::MAX, |chunk| chunk as usize));
    let mut thresholds = trial.calibrate(arguments.false_alarms)?;
    thresholds.gap = arguments.gate_threshold.map_or(thresholds.gap, |gap| gap as f32);
    let trial = trial.thresholds(thresholds);

    let cancel = console::cancel_on_interrupt(|| false)?;
    let (total, done, bar) = (arguments.episodes as usize, AtomicUsize::new(0), console::progress_bar());
    let play = |episode| {
        let Some(nodes) = arguments.exports.nodes().filter(|_| episode == 0) else {
            return Ok(trial.run(episode)?);
        };
        let recording = Recording::of(&trial, episode, nodes)?;
        let title = format!("An episode of {world}: {} scenes, seed {}", arguments.split, search.seed);
        arguments.exports.write(&recording.searches[0], || episode_page(&title, &recording))?;
        anyhow::Ok(recording.run)
    };
    let one = |episode| {
        let run = (episode == 0 || !cancel.is_cancelled()).then(|| play(episode));
        bar(Progress::new("running", done.fetch_add(1, Ordering::Relaxed) + 1, total));
        run.map(|run| run.map(|run| Numbered { episode, run }))
    };
    let runs: Vec<Numbered> = (0..total).into_par_iter().filter_map(one).collect::<Result<_, _>>()?;
    drop(bar);

    let rate = Rate::of(runs.iter().map(|it| it.run.success));
    Ok(match (arguments.json, &runs[..]) {
        (true, _) => console::print_json(&serde_json::json!({
            "episodes": rate.count,
            "successes": rate.hits,
            "interval": rate.interval(),
            "thresholds": thresholds,
            "runs": runs,
        })),
        (false, [only]) => console::print(story(&only.run)),
        (false, _) => console::print(summary(&runs, rate)),
    }?)
}

#[derive(serde::Serialize)]
struct Numbered {
    episode: usize,
    #[serde(flatten)]
    run: Run,
}

fn story(run: &Run) -> String {
    let line = |step: usize, text: String| format!("{:5.1} s  {text}", step as f64 / STEPS_PER_SECOND);
    let told = run.trace.events.iter().filter_map(|event| {
        let indent = match event.what {
            Happening::Achieved => return None,
            Happening::Began { .. } => "  ",
            Happening::Alarm { .. } => "    ",
            _ => "",
        };
        Some(line(event.step, format!("{indent}{}", event.what)))
    });
    let end = line(run.trace.steps, format!("{}; replans: {}", run.stop, run.replans));
    told.chain([end]).collect::<Vec<_>>().join("\n")
}

fn summary(runs: &[Numbered], rate: Rate) -> String {
    let mean = |part: fn(&Run) -> f64| runs.iter().map(|it| part(&it.run)).sum::<f64>() / runs.len() as f64;
    let mut stops = BTreeMap::new();
    runs.iter().for_each(|it| *stops.entry(it.run.stop).or_insert(0) += 1);
    let stops: Vec<_> = stops.into_iter().map(|(stop, count)| format!("{count} {stop}")).collect();
    format!(
        "Success    {rate}\nPredicted  {:.1}% on average\nReplans    {:.2} an episode\nEndings    {}",
        100.0 * mean(|run| run.predicted),
        mean(|run| run.replans as f64),
        stops.join(", ")
    )
}
