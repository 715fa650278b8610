use std::path::PathBuf;

use clap::Args;
use subgoal::Device;
use subgoal::language::{Judge, Judgement, Method, Question};
use subgoal::values::Error;

use crate::console;
use crate::language::LanguageFlags;

/// The characters of a candidate that the readable output shows.
const SHOWN: usize = 80;

/// Have a language model choose the best of several candidates
#[derive(Args)]
#[command(
    mut_arg("lm", |lm| lm.required(true)),
    after_help = "Example:\n  subgoal judge candidates.json --lm HuggingFaceTB/SmolLM2-135M-Instruct --method swiss"
)]
pub struct Arguments {
    /// An object with a `task`, a list of `criteria` and a list of `candidates`, all text
    #[arg(value_name = "CANDIDATES.json")]
    file: PathBuf,

    /// single grades each alone; round-robin and swiss are tournaments of pairs
    #[arg(long, default_value_t)]
    method: Method,

    /// The letters of the scale, from 2 to 26
    #[arg(long, value_name = "G", default_value_t = Judge::LETTERS)]
    letters: usize,

    /// Askings of each criterion, with the scale reversed or the pair swapped in turn [default: 1, or 2 for pairs]
    #[arg(long, value_name = "R")]
    repeats: Option<usize>,

    /// Comparisons for each candidate in a Swiss tournament
    #[arg(long, value_name = "N", default_value_t = Judge::COMPARISONS as u16, value_parser = clap::value_parser!(u16).range(1..))]
    comparisons: u16,

    /// A reading abstains if less than this probability falls on the scale's letters
    #[arg(long, value_name = "SHARE", default_value_t = Judge::LEAST_COVERAGE)]
    least_coverage: f64,

    /// The seed of a tournament's pairings
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,

    /// Where a local model runs: cpu, cuda or metal
    #[arg(long, default_value_t)]
    device: Device,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    language: LanguageFlags,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let question = Question::read(&arguments.file)?;
    let model = arguments
        .language
        .open(arguments.device)?
        .ok_or_else(|| Error::Setting("give a model with --lm".into()))?;
    let judge = Judge::new(model)
        .letters(arguments.letters)
        .budget(arguments.comparisons.into())
        .least_coverage(arguments.least_coverage)
        .seed(arguments.seed);
    let judgement =
        arguments.repeats.into_iter().fold(judge, Judge::repeats).judge(&question, arguments.method)?;
    let first = judgement.readings.iter().find_map(|reading| reading.abstained.as_ref());
    console::warn(first.map(|reason| {
        format!(
            "{} of {} readings abstain; the first: {reason}",
            judgement.abstentions,
            judgement.readings.len()
        )
    }));
    Ok(match arguments.json {
        true => console::print_json(&judgement),
        false => console::print(table(&question, &judgement)),
    }?)
}

fn table(question: &Question, judgement: &Judgement) -> String {
    let row = |(place, (score, text)): (usize, (&Option<f64>, &String))| {
        let text: String =
            text.chars().map(|it| if it.is_control() { ' ' } else { it }).take(SHOWN).collect();
        let score = score.map_or("none".to_owned(), |score| format!("{score:.4}"));
        format!("{:4} {place:3}  {score:>6}  {text}\n", if place == judgement.best { "best" } else { "" })
    };
    let rows: String = judgement.scores.iter().zip(&question.candidates).enumerate().map(row).collect();
    format!(
        "           score  candidate\n{rows}\n{} readings, with {:.0}% of the probability on the scale's letters.",
        judgement.readings.len(),
        100.0 * judgement.coverage
    )
}
