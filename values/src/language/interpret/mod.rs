//! A goal from words. The model writes it one fact at a time, and can write only facts that the skills can bring about.

mod echo;
mod literals;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use subgoal_graph::{Loading, Scene, Skills};

use super::{LanguageModel, prompt, shares};
use crate::Error;
use echo::Echo;
use literals::{GoalLiteral, GoalLiterals};

/// The most facts in a goal.
const MOST_FACTS: usize = 8;

/// A subject is followed up if it has at least this share of the likeliest one's probability.
const WORTH_FOLLOWING: f64 = 0.3;

/// Reads instructions as goals.
#[derive(Clone)]
pub struct Interpreter {
    model: Arc<dyn LanguageModel>,
    least_confidence: f64,
}

impl std::fmt::Debug for Interpreter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Interpreter({})", self.model.fingerprint())
    }
}

/// What a model makes of an instruction.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Understood {
    /// A PDDL formula, as [`Scene::set_goal`] takes it.
    pub goal: String,
    /// The model's probability for its least sure choice, among those that it had. It is not calibrated.
    pub confidence: f64,
}

/// The next sentence of a goal, or none for its end.
struct Choice<'a> {
    literal: Option<&'a GoalLiteral>,
    probability: f64,
}

impl Interpreter {
    /// The confidence below which it abstains, unless told otherwise.
    pub const LEAST_CONFIDENCE: f64 = 0.3;

    /// An interpreter that asks `model`, which must be a local one.
    pub fn new(model: Arc<dyn LanguageModel>) -> Self {
        Self { model, least_confidence: Self::LEAST_CONFIDENCE }
    }

    /// Below this confidence it abstains.
    pub fn least_confidence(self, least_confidence: f64) -> Self {
        Self { least_confidence, ..self }
    }

    /// The goal that `instruction` sets in `scene`, whose own goal is not read. It abstains with [`Error::Unsure`].
    pub fn goal(
        &self,
        instruction: &str,
        skills: &Skills,
        scene: &Scene,
        loading: &Loading,
    ) -> Result<Understood, Error> {
        if instruction.trim().is_empty() {
            return Err(Error::Setting("the instruction is empty".into()));
        }
        let GoalLiterals { things, all: mut open } = GoalLiterals::of(skills, scene, instruction, loading)?;
        let mut written = prompt::goals_so_far(&things, instruction);
        let (mut echo, mut formulas, mut confidence) = (Echo::new(instruction), Vec::new(), 1.0_f64);
        while formulas.len() <= MOST_FACTS {
            let (joint, end) = if formulas.is_empty() { (" ", prompt::NO_GOAL) } else { ("; ", ".") };
            let choice = self.choose(&written, [joint, end], &open, &echo)?;
            confidence = confidence.min(choice.probability);
            let Some(literal) = choice.literal.cloned() else { break };
            echo.spend(&literal);
            let GoalLiteral { fact, holds, subject, rest } = literal;
            formulas.push(if holds { fact.to_string() } else { format!("(not {fact})") });
            written += &format!("{joint}{subject} is {rest}");

            // A thing is put in one place.
            let is_placed = fact.arguments.len() > 1;
            let is_rival =
                |other: &GoalLiteral| is_placed && other.fact.arguments.len() > 1 && other.subject == subject;
            open.retain(|other| other.fact != fact && !is_rival(other));
        }
        if !(1..=MOST_FACTS).contains(&formulas.len()) {
            return Err(Error::Unsure(format!(
                "it finds no goal of up to {MOST_FACTS} facts that the skills can bring about here"
            )));
        }
        let goal = format!("(and {})", formulas.join(" "));
        if confidence < self.least_confidence {
            return Err(Error::Unsure(format!(
                "its best guess is {goal}, with a confidence of {confidence:.2}"
            )));
        }
        Ok(Understood { goal, confidence })
    }

    /// The shares of `answers` after what is `written`, once each one's bonus is added to the logarithm of its likelihood.
    fn weigh(&self, written: &str, answers: Vec<(String, f64)>) -> Result<Vec<f64>, Error> {
        let (answers, bonuses): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
        let likelihoods = self.model.likelihoods_after(prompt::GOALS, written, &answers)?;
        if likelihoods.len() != answers.len() {
            return Err(Error::Language(format!(
                "it gave {} likelihoods for {} answers",
                likelihoods.len(),
                answers.len()
            )));
        }
        Ok(shares(&Vec::from_iter(
            likelihoods.iter().zip(bonuses).map(|(likelihood, bonus)| likelihood + bonus),
        )))
    }

    /// What is likeliest after what is `written`: the `joint` and a sentence, or the `end`. It chooses a subject first.
    fn choose<'a>(
        &self,
        written: &str,
        [joint, end]: [&str; 2],
        open: &'a [GoalLiteral],
        echo: &Echo,
    ) -> Result<Choice<'a>, Error> {
        let mut by_start: BTreeMap<String, Vec<&GoalLiteral>> = BTreeMap::new();
        open.iter().for_each(|literal| {
            by_start.entry(format!("{joint}{} is", literal.subject)).or_default().push(literal)
        });
        let best_bonus =
            |own: &[&GoalLiteral]| own.iter().map(|literal| echo.bonus(literal)).fold(f64::MIN, f64::max);
        let starts = by_start.iter().map(|(start, own)| (start.clone(), best_bonus(own)));
        let of_starts = self.weigh(written, starts.chain([(end.to_owned(), 0.0)]).collect())?;
        let likeliest = of_starts.iter().copied().fold(0.0, f64::max);

        let mut best = Choice { literal: None, probability: of_starts[by_start.len()] };
        if best.probability == likeliest {
            return Ok(best);
        }
        for ((start, own), of_start) in by_start.into_iter().zip(of_starts) {
            if of_start < WORTH_FOLLOWING * likeliest {
                continue;
            }
            // The mark after it keeps `on table` from gaining the likelihood of `on table corner`.
            let marked = |literal: &&GoalLiteral| {
                ['.', ';'].map(|mark| (format!("{start} {}{mark}", literal.rest), echo.bonus(literal)))
            };
            let of_sentences = self.weigh(written, own.iter().flat_map(marked).collect())?;
            for (literal, marks) in own.into_iter().zip(of_sentences.chunks_exact(2)) {
                let probability = of_start * (marks[0] + marks[1]);
                if probability > best.probability {
                    best = Choice { literal: Some(literal), probability };
                }
            }
        }
        Ok(best)
    }
}
