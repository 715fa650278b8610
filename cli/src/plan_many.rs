use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use subgoal::{Loading, plan_many, read_scene, read_skills};

use crate::search::{Aim, Flags};
use crate::{console, output};

/// Plan in many scenes at once, and print a line for each
#[derive(Args)]
#[command(
    after_help = "The limits hold for each scene.\n\nExample:\n  subgoal plan-many scenes/*.json --domain domain.pddl --json"
)]
pub struct Arguments {
    /// Problems or JSON scenes
    #[arg(value_name = "SCENE", required = true)]
    scenes: Vec<PathBuf>,

    /// Their skills [default: those that the model has learned]
    #[arg(long, value_name = "DOMAIN.pddl")]
    domain: Option<PathBuf>,

    /// Print a JSON object for each: `file`, and then what `plan` prints, or `error`
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    search: Flags,

    #[command(flatten)]
    aim: Aim,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let config = arguments.aim.applied_to(arguments.search.config()?);
    let skills = match (&arguments.domain, config.model.as_ref().and_then(|it| it.skills())) {
        (Some(domain), _) => read_skills(domain)?,
        (None, Some(learned)) => learned.clone(),
        (None, None) => return Err(output::refusal(&arguments.scenes[0], "give its skills with `--domain`")),
    };
    let read = Vec::from_iter(arguments.scenes.iter().map(|it| read_scene(it, &Loading::default())));
    let scenes = Vec::from_iter(read.iter().flatten().cloned());
    let mut planned =
        plan_many(&skills, &scenes, &config, &console::cancel_on_interrupt(|| false)?)?.into_iter();
    let decisions = Vec::from_iter(
        read.into_iter().filter_map(|it| it.map_or_else(|error| Some(Err(error.into())), |_| planned.next())),
    );
    for (path, decision) in arguments.scenes.iter().zip(&decisions) {
        let file = path.display().to_string();
        console::warn(decision.iter().flat_map(|it| &it.warnings));
        match decision {
            Ok(decision) if arguments.json => console::print_json(&Line { file, decision })?,
            Err(error) if arguments.json => {
                console::print_json(&json!({"file": file, "error": error.to_string()}))?
            }
            Ok(decision) => {
                let (label, next) =
                    (if decision.calibrated { "P(goal)" } else { "score" }, decision.subgoal.as_deref());
                console::print(format_args!(
                    "{file}: {label} {:.4}, next {}",
                    decision.value,
                    next.unwrap_or("none")
                ))?;
            }
            Err(error) => console::print(format_args!("{file}: error: {error}"))?,
        }
    }
    Ok(decisions.into_iter().try_for_each(|it| it.map(drop))?)
}

#[derive(serde::Serialize)]
struct Line<'a> {
    file: String,
    #[serde(flatten)]
    decision: &'a subgoal::Decision,
}
