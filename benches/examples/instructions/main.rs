//! How often the goal that is read from a BDDL task's instruction is the task's own, beside a baseline that matches words.
//!
//!     cargo run --release --example instructions -- TASK.bddl... --lm MODEL

mod matching;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Parser;
use subgoal::graph::read_text;
use subgoal::language::{Interpreter, Source};
use subgoal::values::Error;
use subgoal::{BoxError, Difference, Loading, Rate, Scene, Skills};

#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A model's name or folder [default: only the baseline runs]
    #[arg(long)]
    lm: Option<String>,
}

struct Case {
    instruction: String,
    skills: Skills,
    /// It is read with no goal, as a goal tells the reader what can bear what.
    scene: Scene,
    goal: BTreeSet<String>,
}

/// The parts of `(and ...)`, or the formula itself.
fn conjuncts(formula: &str) -> BTreeSet<String> {
    let Some(inner) = formula.strip_prefix("(and").and_then(|rest| rest.strip_suffix(')')) else {
        return BTreeSet::from([formula.to_owned()]);
    };
    let mut depth = 0;
    let ends_a_part = |letter: char| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ')' && depth == 0
    };
    inner.split_inclusive(ends_a_part).map(|part| part.trim().to_owned()).collect()
}

impl Case {
    /// The goal must be the file's last section.
    fn read(path: &Path) -> Result<Self, BoxError> {
        let (text, name) = (read_text(path)?, path.display().to_string());
        let instruction = text.split_once("(:language").and_then(|(_, rest)| rest.split_once(')'));
        let (before_goal, _) = text.split_once("(:goal").ok_or("a task has no goal")?;
        Ok(Self {
            instruction: instruction.ok_or("a task has no instruction")?.0.trim().to_owned(),
            skills: Skills::from_pddl(&text, &*name)?,
            scene: Scene::from_pddl(&format!("{before_goal})"), &*name)?,
            goal: conjuncts(&Scene::from_pddl(&text, &*name)?.goal().unwrap_or_default()),
        })
    }
}

fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    let model = arguments.lm.map(|location| Source::new(location).open()).transpose()?;
    let interpreter = model.map(|model| Interpreter::new(model).least_confidence(0.0));
    let (mut by_words, mut by_model) = (Vec::new(), Vec::new());
    for path in &arguments.files {
        let Case { instruction, skills, scene, goal } = Case::read(path)?;
        let matched = matching::goal(&instruction, &skills, &scene)?;
        println!("{instruction}");
        if matched != goal {
            println!("    by words: {matched:?}");
        }
        by_words.push(matched == goal);
        let Some(interpreter) = &interpreter else { continue };
        let (read, confidence) = match interpreter.goal(&instruction, &skills, &scene, &Loading::default()) {
            Ok(understood) => (conjuncts(&understood.goal), understood.confidence),
            Err(Error::Unsure(_)) => (BTreeSet::new(), 0.0),
            Err(error) => return Err(error.into()),
        };
        println!(
            "    by the model, at {confidence:.2}: {}",
            if read == goal { "right".into() } else { format!("{read:?}") }
        );
        by_model.push((read == goal, confidence >= Interpreter::LEAST_CONFIDENCE));
    }
    println!("matching words: {}", Rate::of(by_words.iter().copied()));
    if interpreter.is_some() {
        let right = by_model.iter().map(|&(is_right, is_given)| is_right && is_given);
        println!("the model, counting abstentions as wrong: {}", Rate::of(right.clone()));
        println!("its lead: {}", Difference::of(right.zip(by_words)));
        println!(
            "of the goals that it gives: {}",
            Rate::of(by_model.iter().filter(|it| it.1).map(|it| it.0))
        );
        println!("of its best guesses: {}", Rate::of(by_model.iter().map(|it| it.0)));
    }
    Ok(())
}
