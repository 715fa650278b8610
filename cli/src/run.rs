use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::{Args, ValueEnum};
use rayon::prelude::*;
use subgoal_benches::Rate;
use subgoal_engine::Ranking;
use subgoal_fixtures::{Split, Trial, Values, WorldKind};
use subgoal_policies::{Error, FlowPolicy, Happening, Run, Stop, Trigger};
use subgoal_values::{Device, Progress};

use crate::console;
use crate::search::{Flags, not_negative};

pub const FALSE_ALARMS: f64 = 0.05;

const STEPS_PER_SECOND: f64 = 30.0;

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
}

pub fn policy(world: WorldKind, folder: Option<&Path>, device: Device) -> Result<FlowPolicy, Error> {
    folder.map_or_else(|| world.policy(device), |folder| FlowPolicy::load(folder, device))
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { world, ref search, .. } = *arguments;
    let model = search.model()?.map_or_else(|| world.model(arguments.values, search.device), Ok)?;
    model.check(&world.skills())?;
    let policy = policy(world, arguments.policy.as_deref(), search.device)?;
    let ranking = match arguments.propose {
        Propose::Value => Ranking::Value,
        Propose::Prior => Ranking::Prior,
    };
    let trial = Trial::new(world, policy.clone())
        .model(model)
        .search(search.options().ranking(ranking), search.limits())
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
    let one = |episode| {
        let run = (episode == 0 || !cancel.is_cancelled()).then(|| trial.run(episode));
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
        (false, [only]) => console::print(story(&only.run)?),
        (false, _) => console::print(summary(&runs, rate)),
    }?)
}

#[derive(serde::Serialize)]
struct Numbered {
    episode: usize,
    #[serde(flatten)]
    run: Run,
}

fn ending(stop: Stop) -> &'static str {
    match stop {
        Stop::Goal => "reached the goal",
        Stop::Failed => "failed",
        Stop::NoPlan => "found no way to the goal",
        Stop::Stuck => "got stuck on a subgoal",
        Stop::ReplanLimit => "ran out of replans",
        Stop::PlanEnded => "finished the plan short of the goal",
        _ => "ran out of alarms",
    }
}

fn story(run: &Run) -> Result<String, fmt::Error> {
    let mut text = String::new();
    for event in &run.trace.events {
        let line = match &event.what {
            Happening::Planned { value, plan } => {
                format!("plan: P(goal) {value:.2} in {} subgoals", plan.len())
            }
            Happening::Began { subgoal } => format!("  {subgoal}"),
            Happening::Alarm { reading } => format!("    gate: the chunk is off course (gap {reading:.2})"),
            Happening::GaveUp { subgoal } => format!("gave up on {subgoal}"),
            Happening::Fired(Trigger::Mismatch) => "trigger: the scene is not the predicted one".to_owned(),
            Happening::Fired(Trigger::Timeout) => "trigger: the subgoal timed out".to_owned(),
            Happening::Fired(Trigger::ValueDrop { reading }) => {
                format!("trigger: the value fell by {reading:.2}")
            }
            Happening::Fired(Trigger::Spread { reading }) => {
                format!("trigger: the ensemble is unsure (spread {reading:.2})")
            }
            Happening::Fired(Trigger::Disagreement { reading }) => {
                format!("trigger: the drawn chunks disagree ({reading:.2})")
            }
            Happening::Fired(_) => "trigger: the plan ends here".to_owned(),
            _ => continue,
        };
        writeln!(text, "{:5.1} s  {line}", event.step as f64 / STEPS_PER_SECOND)?;
    }
    write!(
        text,
        "{:5.1} s  {}; replans: {}",
        run.trace.steps as f64 / STEPS_PER_SECOND,
        ending(run.stop),
        run.replans
    )?;
    Ok(text)
}

fn summary(runs: &[Numbered], rate: Rate) -> String {
    let mean = |part: fn(&Run) -> f64| runs.iter().map(|it| part(&it.run)).sum::<f64>() / runs.len() as f64;
    let mut stops = BTreeMap::new();
    runs.iter().for_each(|it| *stops.entry(it.run.stop).or_insert(0) += 1);
    let stops: Vec<_> = stops.into_iter().map(|(stop, count)| format!("{count} {}", ending(stop))).collect();
    format!(
        "Success    {rate}\nPredicted  {:.1}% on average\nReplans    {:.2} an episode\nEndings    {}",
        100.0 * mean(|run| run.predicted),
        mean(|run| run.replans as f64),
        stops.join(", ")
    )
}
