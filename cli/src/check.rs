use std::path::PathBuf;

use clap::Args;
use subgoal::graph::{Error, Summary, read_lone_skills};
use subgoal::{Loading, Task};

use crate::search::TaskFiles;
use crate::{console, log_file};

/// The objects of one type that the readable output names.
const SHOWN: usize = 12;

/// Say what a task was understood to be, and warn of likely slips
#[derive(Args)]
#[command(
    after_help = "Example:\n  subgoal check domain.pddl problem.pddl\n  subgoal check domain.pddl --log episodes.jsonl"
)]
pub struct Arguments {
    #[command(flatten)]
    task: TaskFiles,

    /// Hold the domain against these logged episodes, and say where they differ
    #[arg(long, value_name = "EPISODES.jsonl", num_args = 1..)]
    log: Vec<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    if !arguments.log.is_empty() {
        let skills = match read_lone_skills(&arguments.task.files)? {
            Some(skills) => skills,
            None => arguments.task.read(None, &Loading::default())?.0,
        };
        console::warn(skills.warnings());
        let audit = subgoal::check_log(&skills, &log_file::read(&arguments.log)?)?;
        return Ok(if arguments.json { console::print_json(&audit) } else { console::print(audit) }?);
    }
    if let Some(skills) = read_lone_skills(&arguments.task.files)? {
        console::warn(skills.warnings());
        let signature = skills.signature();
        let names: Vec<_> = signature.skills.iter().map(|skill| &*skill.0).collect();
        return Ok(match arguments.json {
            true => console::print_json(
                &serde_json::json!({"domain": signature.name, "signature": signature, "warnings": skills.warnings()}),
            ),
            false => console::print(format_args!(
                "Domain    {}\nSkills    {}\nGive a problem or a scene too, to check the rest.",
                signature.name,
                names.join(", ")
            )),
        }?);
    }
    let (skills, scene) = arguments.task.read(None, &Loading::default())?;
    let task = match Task::new(skills.clone(), &scene) {
        Err(Error::TooLarge { .. }) => Task::load(skills, &scene, &Loading::default().focus(true))?,
        task => task?,
    };
    let summary = Summary::of(&task);
    console::warn(&summary.warnings);
    Ok(if arguments.json { console::print_json(&summary) } else { console::print(describe(&summary)) }?)
}

fn describe(summary: &Summary) -> String {
    let kind = |(kind, names): (&String, &Vec<String>)| {
        let more =
            if names.len() > SHOWN { format!(", and {} more", names.len() - SHOWN) } else { String::new() };
        format!("\n  {kind}: {}{more}", names[..names.len().min(SHOWN)].join(", "))
    };
    let skill = |(name, subgoals): &(String, usize)| match summary.controls.get(name) {
        Some(controls) => {
            format!("\n  {name}: {subgoals} subgoals, each with the controls {}", controls.join(" "))
        }
        None => format!("\n  {name}: {subgoals} subgoals"),
    };
    let failure = match &summary.always[..] {
        [] => "none is given".to_owned(),
        always => format!("any scene that breaks {}", always.join(" or ")),
    };
    let mut lines = vec![
        format!("Domain       {}", summary.domain),
        format!(
            "Objects      {}{}",
            summary.objects.values().map(Vec::len).sum::<usize>(),
            summary.objects.iter().map(kind).collect::<String>()
        ),
        format!(
            "Skills       {}{}",
            summary.skills.len(),
            summary.skills.iter().map(skill).collect::<String>()
        ),
        format!(
            "Subgoals     {}, of which {} are applicable at the start",
            summary.subgoals, summary.applicable
        ),
        format!("Goal         {}", summary.goal),
        format!("Failure set  {failure}"),
    ];
    if let Some(objects) = summary.in_focus {
        lines.push(format!(
            "Focus        {objects} objects; the scene is too large to count the subgoals of the others"
        ));
    }
    if summary.numbers > 0 {
        lines.push(format!("Numbers      {} in each state", summary.numbers));
    }
    if summary.hidden > 0 {
        lines.push(format!("Hidden       {} facts, of which the plan keeps a belief", summary.hidden));
    }
    if summary.derived > 0 {
        lines.push(format!("Derived      {} facts that rules can derive", summary.derived));
    }
    lines.join("\n")
}
