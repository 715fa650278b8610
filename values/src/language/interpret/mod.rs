//! A goal from words. The model writes it one fact at a time, and can write only facts that the skills can bring about.

mod wishes;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use subgoal_graph::{Loading, Scene, Skills};

use super::{LanguageModel, prompt, shares};
use crate::Error;
use wishes::{Wish, Wishes};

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

/// One sentence of a goal.
struct Choice<'a> {
    wish: &'a Wish,
    is_last: bool,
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
        let Wishes { things, all: mut open } = Wishes::of(skills, scene, instruction, loading)?;
        let mut written = prompt::goals_so_far(&things, instruction);
        let (mut literals, mut confidence) = (Vec::new(), 1.0_f64);
        while literals.len() < MOST_FACTS && !open.is_empty() {
            let Some(Choice { wish, is_last, probability }) = self.choose(&written, &open)? else { break };
            let Wish { fact, holds, subject, rest } = wish.clone();
            literals.push(if holds { fact.to_string() } else { format!("(not {fact})") });
            confidence = confidence.min(probability);
            if is_last {
                let goal = format!("(and {})", literals.join(" "));
                if confidence >= self.least_confidence {
                    return Ok(Understood { goal, confidence });
                }
                return Err(Error::Unsure(format!(
                    "its best guess is {goal}, with a confidence of {confidence:.2}"
                )));
            }
            written += &format!(" {subject} is {rest};");
            // A thing is put in one place.
            let is_placed = fact.arguments.len() > 1;
            let is_rival =
                |other: &Wish| is_placed && other.fact.arguments.len() > 1 && other.subject == subject;
            open.retain(|other| other.fact != fact && !is_rival(other));
        }
        Err(Error::Unsure(format!(
            "it finds no goal of up to {MOST_FACTS} facts that the skills can bring about here"
        )))
    }

    /// The likeliest next sentence after what is `written`, or none if the model would rather give up.
    fn choose<'a>(&self, written: &str, open: &'a [Wish]) -> Result<Option<Choice<'a>>, Error> {
        let subjects = Vec::from_iter(open.iter().map(|wish| &wish.subject).collect::<BTreeSet<_>>());
        let mut starts: Vec<_> = subjects.iter().map(|subject| format!(" {subject} is")).collect();
        starts.push(prompt::NO_GOAL.to_owned());
        let of_subjects = shares(&self.model.likelihoods_after(prompt::GOALS, written, &starts)?);
        let likeliest = of_subjects.iter().copied().fold(0.0, f64::max);
        if of_subjects.last() == Some(&likeliest) {
            return Ok(None);
        }

        let mut choices = Vec::new();
        for ((subject, start), of_subject) in subjects.into_iter().zip(&starts).zip(of_subjects) {
            if of_subject < WORTH_FOLLOWING * likeliest {
                continue;
            }
            let own: Vec<_> = open.iter().filter(|wish| wish.subject == *subject).collect();
            let sentences =
                own.iter().flat_map(|wish| ['.', ';'].map(|end| format!("{start} {}{end}", wish.rest)));
            let of_sentences =
                shares(&self.model.likelihoods_after(prompt::GOALS, written, &Vec::from_iter(sentences))?);
            for (wish, ends) in own.into_iter().zip(of_sentences.chunks_exact(2)) {
                let probability = of_subject * (ends[0] + ends[1]);
                choices.push(Choice { wish, is_last: ends[0] >= ends[1], probability });
            }
        }
        Ok(choices.into_iter().max_by(|a, b| a.probability.total_cmp(&b.probability)))
    }
}
