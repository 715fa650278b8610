use std::io::read_to_string;
use std::path::PathBuf;

use clap::Args;
use subgoal::graph::Fault;
use subgoal::{Learned, read_skills, store, train_skills};

use crate::output::Overwrite;
use crate::{console, log_file};

/// It begins the last line of a domain, whose checksum then shows that no one has edited it.
const SEAL: &str = "; Written by subgoal, with the checksum";

fn sealed(text: &str) -> String {
    let text =
        text.rsplit_once(SEAL).filter(|it| it.1.lines().count() < 2).map_or(text, |it| it.0).trim_end();
    format!("{text}\n{SEAL} {:08x}.\n", crc32fast::hash(text.as_bytes()))
}

/// Learn a PPDDL domain from logged episodes, or mend a written one
#[derive(Args)]
#[command(
    after_help = "Example:\n  subgoal train skills episodes.jsonl --out domain.pddl\n  subgoal train skills episodes.jsonl --from written.pddl --out mended.pddl"
)]
pub struct Arguments {
    /// Logs with a whole scene in each step
    #[arg(value_name = "EPISODES.jsonl", required = true)]
    logs: Vec<PathBuf>,

    /// The domain to write
    #[arg(long, value_name = "DOMAIN.pddl")]
    out: PathBuf,

    /// Start from this domain, and change it as little as the log allows
    #[arg(long, value_name = "DOMAIN.pddl")]
    from: Option<PathBuf>,

    /// Print the changes and what the domain leaves unexplained as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    overwrite: Overwrite,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { logs, out, from, .. } = arguments;
    arguments
        .overwrite
        .check(out, logs.iter().chain(from), |file| read_to_string(file).map(|text| text == sealed(&text)))?;
    let written = from.as_ref().map(read_skills).transpose()?;
    written.iter().for_each(|it| console::warn(it.warnings()));
    let learned = train_skills(&log_file::read(logs)?, written.as_ref())?;
    store::write(out, sealed(learned.skills.pddl()).as_bytes())?;
    if arguments.json {
        return Ok(console::print_json(
            &serde_json::json!({"changes": learned.changes, "audit": learned.audit}),
        )?);
    }
    Ok(console::print(format_args!("{}\nWrote the domain to {}.", describe(&learned), out.display()))?)
}

/// The skills or the changes to them, and what they leave unexplained.
pub fn describe(Learned { skills, changes, audit, .. }: &Learned) -> String {
    let mut lines = vec![audit.summary()];
    if changes.is_empty() {
        let own = audit.skills.iter().map(|it| format!("`{}` ({})", it.skill, it.tries));
        let verdict = if skills.is_learned() { "The skills" } else { "Nothing was changed. The skills" };
        lines.push(format!("{verdict}, with their tries: {}.", Vec::from_iter(own).join(", ")));
    } else {
        lines.push(format!("Changes:\n  {}", changes.join("\n  ")));
    }
    let left = audit.lines(|it| it.fault != Fault::UnmetCondition);
    lines.extend(
        (!left.is_empty()).then(|| format!("The domain does not express this:\n  {}", left.join("\n  "))),
    );
    lines.join("\n")
}
