use std::fmt;
use std::path::Path;
use std::time::Instant;

use clap::Args;
use subgoal::engine::Stop;
use subgoal::language::Understood;
use subgoal::{Decision, Status, StepRisk, TreeStep, decision_page, or_unknown};

use crate::console;
use crate::language::Instructed;
use crate::output::{self, Exports, Overwrite};
use crate::plan_file::PlanFile;
use crate::search::{Aim, Flags, TaskFiles, limits_since};

/// The candidates that the readable output lists.
const SHOWN: usize = 5;

/// The steps of a plan that branches, likewise.
const SHOWN_STEPS: usize = 40;

/// A smaller risk would print as 0.
const LEAST_RISK: f64 = 0.0005;

/// Find the next subgoal, a plan, and the probability of the goal before a failure
#[derive(Args)]
#[command(after_help = "Example:\n  subgoal plan domain.pddl problem.pddl --time 2 --json")]
pub struct Arguments {
    #[command(flatten)]
    task: TaskFiles,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    plan_file: PlanFile,

    #[command(flatten)]
    search: Flags,

    #[command(flatten)]
    aim: Aim,

    #[command(flatten)]
    instructed: Instructed,

    #[command(flatten)]
    exports: Exports,

    #[command(flatten)]
    overwrite: Overwrite,
}

pub fn run(arguments: &Arguments, started: Instant) -> anyhow::Result<()> {
    if arguments.json && arguments.plan_file.is_printed() {
        return Err(output::refusal(
            Path::new("-"),
            "`--json` and the plan cannot both go to standard output",
        ));
    }
    let outputs: Vec<_> = arguments.exports.paths().into_iter().chain(arguments.plan_file.path()).collect();
    if Overwrite::default().check_all(arguments.plan_file.path().as_slice(), &arguments.task.files).is_ok() {
        arguments.plan_file.remove_older()?;
    }
    arguments.overwrite.check_all(&outputs, &arguments.task.files)?;
    let understood = arguments.instructed.goal(&arguments.task, arguments.search.device)?;
    let started = if understood.is_some() { Instant::now() } else { started };
    let config = arguments.aim.applied_to(arguments.search.config()?);
    let cancel = console::cancel_on_interrupt(|| false)?;
    let (limits, loading) = limits_since(&config, started, &cancel);
    let mut view = None;
    let decision = arguments
        .task
        .planner(config, &arguments.instructed.proposing, understood.as_ref(), loading)
        .and_then(|planner| {
            // Freeing a large graph state by state would overrun the deadline, and the process is about to end.
            let mut planner = std::mem::ManuallyDrop::new(planner);
            let decision = planner.plan_within(&limits)?;
            view = arguments.exports.nodes().map(|nodes| planner.search().view(nodes));
            Ok(decision)
        });
    let decision = or_unknown(decision, started, &cancel)?;
    match &view {
        Some(view) => {
            let names =
                arguments.task.files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy()));
            let title = format!("One decision in {}", names.collect::<Vec<_>>().join(" and "));
            arguments.exports.write(view, || decision_page(&title, view))?;
        }
        None => console::warn(arguments.exports.nodes().map(|_| "there was no search, so none is written")),
    }
    arguments.plan_file.write(&decision)?;
    if arguments.plan_file.is_printed() {
        return Ok(());
    }
    let reply = Reply { decision: &decision, understood: understood.as_ref() };
    Ok(if arguments.json { console::print_json(&reply) } else { console::print(reply) }?)
}

#[derive(serde::Serialize)]
struct Reply<'a> {
    #[serde(flatten)]
    decision: &'a Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    understood: Option<&'a Understood>,
}

impl fmt::Display for Reply<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(Understood { goal, confidence, .. }) = self.understood {
            writeln!(out, "Understood    {goal}, with a confidence of {confidence:.2}")?;
        }
        let answer = &self.decision.answer;
        let absent = match answer.status {
            Status::Goal => "none: the goal already holds",
            Status::Failed => "none: the scene is in the failure set",
            Status::DeadEnd => "none: there is no way to the goal",
            Status::Open if answer.plan_complete => "none: the goal may hold, and it is best to stop",
            Status::Open if answer.stop == Stop::Exhausted => {
                "none: no subgoal was found, which proves nothing here"
            }
            Status::Open => "none: stopped before the task was loaded",
        };
        writeln!(out, "Next subgoal  {}", answer.subgoal.as_deref().unwrap_or(absent))?;
        if let Some(cause) = &self.decision.cause {
            writeln!(out, "Because       {cause}")?;
        }
        let label = if answer.calibrated { "P(goal)" } else { "Score" };
        let bounds = format!("bounds {:.4} to {:.4}", answer.lower, answer.upper);
        let basis = match (answer.stop, answer.certified, answer.calibrated) {
            (Stop::Proved, ..) => "proved".to_owned(),
            (_, _, false) if !answer.plan_complete => {
                format!("no whole plan was found, so it is not a probability; {bounds}")
            }
            (_, false, false) if answer.interval.is_none() => {
                format!("doubts were cut away, so it is not a probability; {bounds}")
            }
            (_, false, true) if answer.interval.is_none() => format!("estimated by sampling, {bounds}"),
            (_, false, false) => format!("the log does not bear this out as a probability; {bounds}"),
            (_, false, true) => format!("under learned risk, {bounds}"),
            (Stop::Reached, ..) => format!("the cheapest policy found that is safe enough, {bounds}"),
            (Stop::Exhausted, ..) => {
                format!("the best within the width; a wider search may find more, {bounds}")
            }
            (_, _, true) => format!("estimated, {bounds}"),
            (_, _, false) => format!("a heuristic's, not a probability; {bounds}"),
        };
        writeln!(out, "{label:13} {:.4} ({basis})", answer.value)?;
        if let Some([low, high]) = answer.interval.filter(|&it| it != [0.0, 1.0]) {
            writeln!(out, "90% interval  {low:.4} to {high:.4}")?;
        }
        if let Some(cost) = answer.cost {
            writeln!(out, "Cost          {}", (cost * 1e4).round() / 1e4)?;
        }
        if answer.reached == Some(false) {
            writeln!(out, "No policy was found with the probability asked for.")?;
        }

        if self
            .decision
            .tree
            .iter()
            .any(|step| step.outcomes.iter().filter(|it| it.status != Status::Failed).count() > 1)
        {
            write_tree(out, &self.decision.tree)?;
            let risky = answer.plan.iter().zip(&self.decision.steps).filter(|it| it.1.risk >= LEAST_RISK);
            for (place, (subgoal, step)) in risky.take(SHOWN_STEPS).enumerate() {
                write!(
                    out,
                    "{}      {subgoal}",
                    if place == 0 { "\nRisks on the likeliest way\n" } else { "" }
                )?;
                write_risk(out, step)?;
            }
        } else if !answer.plan.is_empty() {
            writeln!(out, "\nPlan{}", if answer.plan_complete { "" } else { " (as far as explored)" })?;
            for ((subgoal, step), number) in answer.plan.iter().zip(&self.decision.steps).zip(1..) {
                write!(out, "{number:4}. {subgoal}")?;
                write_risk(out, step)?;
            }
        }
        if answer.candidates.len() > 1 {
            writeln!(out, "\n   value   lower   upper  candidate")?;
            for candidate in answer.candidates.iter().take(SHOWN) {
                writeln!(
                    out,
                    "  {:.4}  {:.4}  {:.4}  {}",
                    candidate.value, candidate.lower, candidate.upper, candidate.subgoal
                )?;
            }
            if answer.candidates.len() > SHOWN {
                writeln!(out, "  and {} more", answer.candidates.len() - SHOWN)?;
            }
        }
        let stop = match answer.stop {
            Stop::Proved => "Proved",
            Stop::Exhausted => "Explored all that the width allows",
            Stop::Reached => "Reached the probability asked for",
            Stop::Budget => "Stopped at the budget",
            Stop::Deadline => "Stopped at the deadline",
            Stop::Memory => "Stopped at the memory cap",
            _ => "Cancelled",
        };
        let stats = &answer.stats;
        write!(
            out,
            "\n{stop}: {} expansions in {:.3} s, batches {:.0}% full.",
            stats.expansions,
            stats.seconds,
            100.0 * stats.batch_fill
        )
    }
}

/// Ends the line of a step with its risk, and the likeliest cause.
fn write_risk(out: &mut fmt::Formatter, StepRisk { risk, failures, .. }: &StepRisk) -> fmt::Result {
    if *risk >= LEAST_RISK {
        write!(out, "  risk {:.1}%", 100.0 * risk)?;
        match &failures[..] {
            [] => {}
            [only] => write!(out, ": {}", only.cause)?,
            [first, ..] => write!(out, ", of which {:.1}%: {}", 100.0 * first.probability, first.cause)?,
        }
    }
    writeln!(out)
}

fn write_tree(out: &mut fmt::Formatter, tree: &[TreeStep]) -> fmt::Result {
    writeln!(out, "\nPlan")?;
    for (step, number) in tree.iter().zip(1..).take(SHOWN_STEPS) {
        writeln!(out, "{number:4}. {}", step.subgoal.as_deref().unwrap_or("stop"))?;
        for outcome in &step.outcomes {
            let saw = outcome.saw.map(|saw| format!("saw {saw}"));
            let added = outcome.add.iter().filter(|it| {
                step.outcomes.iter().any(|other| other.status != Status::Failed && !other.add.contains(it))
            });
            let seen: Vec<_> = saw.into_iter().chain(added.map(ToString::to_string)).collect();
            let then = match (outcome.status, outcome.next) {
                (Status::Goal, _) => "the goal".to_owned(),
                (Status::Failed, _) => "failure".to_owned(),
                (Status::DeadEnd, _) => "no way to the goal".to_owned(),
                (Status::Open, Some(next)) => format!("step {}", next + 1),
                (Status::Open, None) => "ask again".to_owned(),
            };
            let seen = if seen.is_empty() { String::new() } else { format!("{}: ", seen.join(", ")) };
            writeln!(out, "      {:6.1}%  {seen}{then}", 100.0 * outcome.probability)?;
        }
    }
    if tree.len() > SHOWN_STEPS {
        writeln!(out, "  and {} more steps, which `--json` has", tree.len() - SHOWN_STEPS)?;
    }
    Ok(())
}
