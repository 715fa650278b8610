use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::Args;
use rayon::prelude::*;
use subgoal::language::Method;
use subgoal::{
    Acting, Config, Contrastive, CorrectionHead, Happening, Outcome, Progress, Propose, Rate, Recording,
    Results, Run, Split, Trial, defaults, episode_page,
};

use crate::console;
use crate::language::Proposing;
use crate::output::{Exports, Overwrite};
use crate::search::{Flags, not_negative};
use crate::worlds::{self, World};

/// Plan, act, notice trouble and replan in a physics world
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal run drawer-packing --split unseen --disturb --episodes 200")]
pub struct Arguments {
    /// A physics world
    #[arg(value_parser = worlds::parser())]
    world: World,

    /// seen: scenes like those in training; unseen: new shapes, sizes, placements and counts
    #[arg(long, default_value = "seen")]
    split: Split,

    /// Episodes to run; a single one is told step by step
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,

    /// What ranks the subgoals that the width keeps: value, prior, or lm with --lm
    #[arg(long, default_value = "value")]
    propose: Propose,

    /// The world's network to use: failure-aware, or the ablations success-only and expectile [default: failure-aware]
    #[arg(long, conflicts_with = "model")]
    values: Option<String>,

    /// Push things and let them slip
    #[arg(long)]
    disturb: bool,

    /// A trained policy [default: the world's own]
    #[arg(long, value_name = "POLICY_DIR")]
    policy: Option<PathBuf>,

    /// A fixed threshold for the gate [default: calibrated]
    #[arg(long, value_name = "GAP", value_parser = not_negative)]
    gate_threshold: Option<f64>,

    /// The rate of false alarms that the gate and each trigger are calibrated to
    #[arg(long, value_name = "RATE", default_value_t = defaults::FALSE_ALARMS)]
    false_alarms: f64,

    /// A trained contrastive verifier [default: the world's own]
    #[arg(long, value_name = "VERIFIER_DIR")]
    verifier: Option<PathBuf>,

    /// A trained head for --switching a2c2 [default: the world's own]
    #[arg(long, value_name = "CORRECTOR_DIR")]
    corrector: Option<PathBuf>,

    /// Report how often the plan was right and the episode lost; --verify implies it
    #[arg(long)]
    faithfulness: bool,

    /// Have the model of --lm choose among plans: single, round-robin or swiss
    #[arg(long, value_name = "METHOD")]
    judge: Option<Method>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    acting: Acting,

    #[command(flatten)]
    search: Flags,

    #[command(flatten)]
    proposing: Proposing,

    #[command(flatten)]
    exports: Exports,

    #[command(flatten)]
    overwrite: Overwrite,
}

impl Arguments {
    fn config(&self) -> anyhow::Result<Config> {
        let device = self.search.device;
        let searching = self.search.config()?;
        Ok(Config {
            propose: self.propose,
            acting: self.acting.clone(),
            false_alarms: Some(self.false_alarms),
            values: self.values.clone(),
            policy: worlds::policy(&self.policy, device)?,
            verifier: self.verifier.as_ref().map(|folder| Contrastive::load(folder, device)).transpose()?,
            corrector: self
                .corrector
                .as_ref()
                .map(|folder| CorrectionHead::load(folder, device))
                .transpose()?,
            lm: self.proposing.language.open(device)?,
            instruction: self.proposing.instruction.clone(),
            judge: self.judge,
            ..searching
        })
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { world, search, .. } = arguments;
    arguments.overwrite.check_all(&arguments.exports.paths(), &[])?;
    let trial = Trial::new(world.clone(), arguments.config()?)?.calibrated()?;
    let mut thresholds = trial.config().thresholds();
    thresholds.gap = arguments.gate_threshold.map_or(thresholds.gap, |gap| gap as f32);
    let trial = trial.with(|config| config.thresholds = Some(thresholds))?;
    let trial = trial.split(arguments.split).disturbed(arguments.disturb);
    let mut forecaster = trial.forecaster()?;

    let cancel = console::cancel_on_interrupt(|| false)?;
    let (total, done, bar) = (arguments.episodes as usize, AtomicUsize::new(0), console::progress_bar());
    let play = |episode| {
        let Some(nodes) = arguments.exports.nodes().filter(|_| episode == 0) else {
            return Ok(trial.run(episode)?);
        };
        let mut recording = Recording::of(&trial, episode, nodes)?;
        let run = recording.run.clone();
        forecaster.clone().restate_run(&mut recording.run);
        let title =
            format!("An episode of {}: {} scenes, seed {}", world.name(), arguments.split, search.seed);
        arguments.exports.write(&recording.searches[0], || episode_page(&title, &recording))?;
        anyhow::Ok(run)
    };
    let checks_plans = arguments.faithfulness || arguments.acting.verify.is_some();
    let numbered = |episode| {
        let plan_right = checks_plans.then(|| trial.plan_is_right(episode)).transpose()?;
        anyhow::Ok(Numbered { episode, plan_right, run: play(episode)? })
    };
    let one = |episode| {
        let run = (episode == 0 || !cancel.is_cancelled()).then(|| numbered(episode));
        bar(Progress::new("running", done.fetch_add(1, Ordering::Relaxed) + 1, total));
        run
    };
    let mut runs: Vec<Numbered> = (0..total).into_par_iter().filter_map(one).collect::<Result<_, _>>()?;
    drop(bar);
    runs.iter_mut().for_each(|it| forecaster.restate_run(&mut it.run));

    let rate = Rate::of(runs.iter().map(|it| it.run.success));
    let gap = checks_plans
        .then(|| Rate::of(runs.iter().filter(|it| it.plan_right == Some(true)).map(|it| !it.run.success)));
    Ok(match (arguments.json, &runs[..]) {
        (true, _) => console::print_json(&serde_json::json!({
            "episodes": rate.count,
            "successes": rate.hits,
            "interval": rate.interval(),
            "faithfulness_gap": gap.map(|gap| serde_json::json!({"lost": gap.hits, "right_plans": gap.count, "interval": gap.interval()})),
            "thresholds": thresholds,
            "runs": runs,
        })),
        (false, [only]) => console::print(story(&only.run, world.steps_per_second())),
        (false, _) => console::print(summary(&runs, rate, gap)),
    }?)
}

#[derive(serde::Serialize)]
struct Numbered {
    episode: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan_right: Option<bool>,
    #[serde(flatten)]
    run: Run,
}

fn story(run: &Run, steps_per_second: f64) -> String {
    let line = |step: usize, text: String| format!("{:5.1} s  {text}", step as f64 / steps_per_second);
    let told = run.trace.events.iter().filter_map(|event| {
        let indent = match event.what {
            Happening::Achieved => return None,
            Happening::Began { .. } | Happening::Switched { .. } => "  ",
            Happening::Alarm { .. } | Happening::Disturbed(_) => "    ",
            _ => "",
        };
        Some(line(event.step, format!("{indent}{event}")))
    });
    format!("{}; replans: {}", told.collect::<Vec<_>>().join("\n"), run.replans)
}

fn summary(runs: &[Numbered], rate: Rate, gap: Option<Rate>) -> String {
    let mean = |part: fn(&Run) -> f64| runs.iter().map(|it| part(&it.run)).sum::<f64>() / runs.len() as f64;
    let mut stops = BTreeMap::new();
    runs.iter().for_each(|it| *stops.entry(it.run.stop).or_insert(0) += 1);
    let stops: Vec<_> = stops.into_iter().map(|(stop, count)| format!("{count} {stop}")).collect();
    let gap = gap
        .map(|gap| format!("\nFaithfulness gap, the right plans that were lost: {gap}"))
        .unwrap_or_default();
    format!(
        "Success    {rate}\nPredicted  {:.1}% on average\nReplans    {:.2} an episode\nEndings    {}{}{gap}",
        100.0 * mean(|run| run.predicted),
        mean(|run| run.replans as f64),
        stops.join(", "),
        Results::of(runs.iter().map(|it| Outcome::from(&it.run))).cause_lines()
    )
}
