//! Language models as judges of candidates, proposers of subgoals and interpreters of instructions.
//!
//! A [`Judge`] asks a [`LanguageModel`] to grade the candidates of a [`Question`], and reads the expected grade off
//! the probabilities of the letters. A [`Source`] opens the two built-in back ends, which need the
//! `language-models` feature.
//!
//! ```no_run
//! use subgoal_values::language::{Judge, Method, Question, Source};
//!
//! let model = Source::new("HuggingFaceTB/SmolLM2-135M-Instruct").open()?;
//! let question = Question::new("Shelve the cup.", ["It is safe."], ["Carry it there.", "Throw it."]);
//! let judgement = Judge::new(model).repeats(2).judge(&question, Method::Single)?;
//! println!("{:?}, and the best is {}", judgement.scores, judgement.best);
//! # Ok::<(), subgoal_values::Error>(())
//! ```

#[cfg(feature = "language-models")]
mod backends;
mod interpret;
mod judge;
mod prompt;
mod proposer;
mod question;
mod source;

pub use interpret::{Interpreter, Understood};
pub use judge::{Judge, Judgement, Method, Reading};
pub use proposer::Proposer;
pub use question::Question;
pub use source::Source;

use crate::Error;

/// What a model makes of a request for a grade.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reply {
    /// Tokens that may stand where the grade goes, each with its probability. Any that is no letter may be left out.
    Tokens(Vec<(String, f64)>),
    /// It gave no such probabilities, for this reason.
    Unreadable(String),
}

/// A model that gives the probabilities of its tokens.
pub trait LanguageModel: Send + Sync {
    /// One reply for each prompt, which is a user's message that asks for a grade of one letter.
    fn grade(&self, prompts: &[String]) -> Result<Vec<Reply>, Error>;

    /// For each of `answers`, the logarithm of the probability that the reply to `prompt` starts with it.
    fn likelihoods(&self, _prompt: &str, _answers: &[String]) -> Result<Vec<f64>, Error> {
        Err(Error::Setting("only a local language model can propose subgoals or read a goal".into()))
    }

    /// The same for a reply that has already begun with `start`. A number may be added to all the logarithms.
    fn likelihoods_after(&self, prompt: &str, start: &str, answers: &[String]) -> Result<Vec<f64>, Error> {
        let whole: Vec<_> = answers.iter().map(|answer| format!("{start}{answer}")).collect();
        self.likelihoods(prompt, &whole)
    }

    /// Text that tells this model from others, for the key of a stored result.
    fn fingerprint(&self) -> String;
}

/// The probabilities among alternatives whose logarithms are `likelihoods`.
fn shares(likelihoods: &[f64]) -> Vec<f64> {
    let top = likelihoods.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = likelihoods.iter().map(|likelihood| (likelihood - top).exp()).sum();
    likelihoods.iter().map(|likelihood| (likelihood - top).exp() / total).collect()
}
