//! LLM-as-a-Verifier: the expected grade under a model's probabilities, averaged over criteria and repeats.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prompt::{self, DOES_THE_TASK, Scale};
use super::{LanguageModel, Question, Reply};
use crate::tournament::MOST_CANDIDATES;
use crate::{Error, Tournament};

/// The most prompts for one question, and the most bytes of those in one round.
const MOST_PROMPTS: usize = 100_000;
const MOST_BYTES: usize = 256 << 20;

/// How candidates are put before the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// Each alone. Its score is its expected grade.
    #[default]
    Single,
    /// In pairs, by [`Tournament::RoundRobin`].
    RoundRobin,
    /// In pairs, by [`Tournament::Swiss`].
    Swiss,
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Single => "single",
            Self::RoundRobin => "round-robin",
            Self::Swiss => "swiss",
        })
    }
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Single, Self::RoundRobin, Self::Swiss];
        all.into_iter().find(|it| it.to_string() == text).ok_or("expected `single`, `round-robin` or `swiss`")
    }
}

/// The model's answer to one prompt.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// The place of the candidate that was graded.
    pub candidate: usize,
    /// That of the one shown beside it, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<usize>,
    /// The place of the criterion.
    pub criterion: usize,
    /// The number of the repeat.
    pub repeat: usize,
    /// The expected grade, from 0 to 1, unless the reading abstains.
    pub score: Option<f64>,
    /// The probability that fell on the letters of the scale.
    pub coverage: f64,
    /// Why it abstains, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abstained: Option<String>,
}

/// The answer to a question. It serializes as `subgoal judge --json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    /// For each candidate, from 0 to 1. One has none if all its readings abstain.
    pub scores: Vec<Option<f64>>,
    /// The place of the best candidate.
    pub best: usize,
    /// The mean probability that fell on the letters of the scale.
    pub coverage: f64,
    /// The readings that abstain.
    pub abstentions: usize,
    /// The pairs that were compared.
    pub comparisons: usize,
    /// The batches of prompts.
    pub rounds: usize,
    /// One for each prompt.
    pub readings: Vec<Reading>,
}

/// A language model, and how to ask it.
#[derive(Clone)]
pub struct Judge {
    model: Arc<dyn LanguageModel>,
    letters: usize,
    repeats: Option<usize>,
    least_coverage: f64,
    budget: usize,
    seed: u64,
}

impl fmt::Debug for Judge {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Judge({})", self.model.fingerprint())
    }
}

/// A prompt, and the reading that its reply will complete.
struct Ask {
    prompt: String,
    scale: Scale,
    reading: Reading,
}

fn mean(numbers: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = numbers.fold((0.0, 0.0), |(sum, count), number| (sum + number, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl Judge {
    /// The letters of the scale, unless told otherwise.
    pub const LETTERS: usize = 20;

    /// The comparisons for each candidate in a Swiss tournament, unless told otherwise.
    pub const COMPARISONS: usize = 2;

    /// The probability on the scale's letters below which a reading abstains, unless told otherwise.
    pub const LEAST_COVERAGE: f64 = 0.1;

    /// A judge with the default settings.
    pub fn new(model: Arc<dyn LanguageModel>) -> Self {
        Self {
            model,
            letters: Self::LETTERS,
            repeats: None,
            least_coverage: Self::LEAST_COVERAGE,
            budget: Self::COMPARISONS,
            seed: 0,
        }
    }

    /// G: the letters of the scale, from 2 to 26. Default: [`Self::LETTERS`].
    pub fn letters(self, letters: usize) -> Self {
        Self { letters, ..self }
    }

    /// How often each criterion is asked. Alone, a candidate gets the scale reversed on odd repeats. A pair is swapped
    /// on odd repeats, and gets the scale reversed on the third and fourth of every four. Default: 1 alone, and 2
    /// for a pair.
    pub fn repeats(self, repeats: usize) -> Self {
        Self { repeats: Some(repeats), ..self }
    }

    /// A reading abstains if less than this probability falls on the scale's letters. Default: [`Self::LEAST_COVERAGE`].
    pub fn least_coverage(self, least_coverage: f64) -> Self {
        Self { least_coverage, ..self }
    }

    /// The comparisons for each candidate in a Swiss tournament. Default: [`Self::COMPARISONS`].
    pub fn budget(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    /// The seed of a tournament's pairings. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Scores the candidates. A lone one is graded alone whatever the method. It fails if no candidate gets a score.
    pub fn judge(&self, question: &Question, method: Method) -> Result<Judgement, Error> {
        let count = question.candidates.len();
        let (tournament, pairs) = match method {
            Method::RoundRobin if count > 1 => (Some(Tournament::RoundRobin), count * (count - 1) / 2),
            Method::Swiss if count > 1 => {
                (Some(Tournament::Swiss { budget: self.budget }), count * self.budget.clamp(1, count))
            }
            _ => (None, 0),
        };
        self.check(question, pairs)?;
        let mut readings = Vec::new();
        let ranked = match tournament {
            Some(tournament) => {
                let mut rate = |pairs: &[[usize; 2]]| Ok(self.compare(question, pairs, &mut readings)?);
                tournament
                    .run(count, self.seed, &mut rate)
                    .map(|it| (it.scores, it.best, it.comparisons, it.rounds))
            }
            None => {
                let scores = self.grade(question, &mut readings)?;
                let scored = scores.iter().enumerate().filter_map(|(place, score)| Some((place, (*score)?)));
                let best = scored.min_by(|a, b| b.1.total_cmp(&a.1)).map(|best| best.0);
                best.map(|best| (scores, best, 0, 1))
                    .ok_or_else(|| Error::Judge("it abstained on every candidate".into()))
            }
        };
        let (scores, best, comparisons, rounds) =
            ranked.map_err(|error| match (error, readings.iter().find_map(|it| it.abstained.as_ref())) {
                (Error::Judge(cause), Some(reason)) => Error::Judge(format!("{cause}: {reason}").into()),
                (error, _) => error,
            })?;
        Ok(Judgement {
            scores,
            best,
            coverage: mean(readings.iter().map(|reading| reading.coverage)).unwrap_or(0.0),
            abstentions: readings.iter().filter(|reading| reading.score.is_none()).count(),
            comparisons,
            rounds,
            readings,
        })
    }

    fn repeats_for(&self, is_pair: bool) -> usize {
        self.repeats.unwrap_or(if is_pair { 2 } else { 1 })
    }

    fn check(&self, question: &Question, pairs: usize) -> Result<(), Error> {
        let Question { task, criteria, candidates } = question;
        let graded = if pairs > 0 { 2 * pairs } else { candidates.len() };
        let prompts =
            graded.saturating_mul(criteria.len().max(1)).saturating_mul(self.repeats_for(pairs > 0));
        let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
        let bytes = prompts.saturating_mul(task.len() + 2 * longest(candidates) + longest(criteria));
        Err(Error::Setting(if !(2..=26).contains(&self.letters) {
            format!("a scale has from 2 to 26 letters, not {}", self.letters)
        } else if self.repeats == Some(0) || !(0.0..=1.0).contains(&self.least_coverage) {
            "the repeats must be 1 or more, and the least coverage from 0 to 1".to_owned()
        } else if !(1..=MOST_CANDIDATES).contains(&candidates.len()) {
            format!("there are {} candidates; the limit is from 1 to {MOST_CANDIDATES}", candidates.len())
        } else if prompts > MOST_PROMPTS || bytes > MOST_BYTES {
            format!(
                "past the limit of {MOST_PROMPTS} prompts, or {MOST_BYTES} bytes of them, for one question"
            )
        } else {
            return Ok(());
        }))
    }

    /// Each criterion with its place, at each repeat.
    fn occasions<'a>(&self, question: &'a Question, is_pair: bool) -> Vec<(usize, &'a str, usize)> {
        let fallback = question.criteria.is_empty().then_some(DOES_THE_TASK);
        let criteria = question.criteria.iter().map(String::as_str).chain(fallback).enumerate();
        criteria
            .flat_map(|(place, text)| (0..self.repeats_for(is_pair)).map(move |repeat| (place, text, repeat)))
            .collect()
    }

    fn grade(&self, question: &Question, readings: &mut Vec<Reading>) -> Result<Vec<Option<f64>>, Error> {
        let (occasions, mut asks) = (self.occasions(question, false), Vec::new());
        for (candidate, text) in question.candidates.iter().enumerate() {
            for &(criterion, words, repeat) in &occasions {
                let scale = Scale { letters: self.letters, rises: repeat % 2 == 1 };
                let reading = Reading::blank(candidate, None, criterion, repeat);
                asks.push(Ask { prompt: prompt::single(&question.task, text, words, scale), scale, reading });
            }
        }
        *readings = self.read(asks)?;
        Ok(readings.chunks(occasions.len()).map(|own| mean(own.iter().filter_map(|it| it.score))).collect())
    }

    /// One round. An occasion counts only if both sides were read, so that both means are over the same ones.
    fn compare(
        &self,
        question: &Question,
        pairs: &[[usize; 2]],
        readings: &mut Vec<Reading>,
    ) -> Result<Vec<Option<[f64; 2]>>, Error> {
        let (occasions, mut asks) = (self.occasions(question, true), Vec::new());
        for pair in pairs {
            for &(criterion, words, repeat) in &occasions {
                let (swap, scale) = (repeat % 2, Scale { letters: self.letters, rises: repeat / 2 % 2 == 1 });
                let shown = [swap, 1 - swap].map(|side| &*question.candidates[pair[side]]);
                asks.extend([0, 1].map(|side| Ask {
                    prompt: prompt::pairwise(&question.task, shown, side ^ swap, words, scale),
                    scale,
                    reading: Reading::blank(pair[side], Some(pair[1 - side]), criterion, repeat),
                }));
            }
        }
        let round = self.read(asks)?;
        let rate = |own: &[Reading]| {
            let both = || own.chunks(2).filter_map(|sides| Some([sides[0].score?, sides[1].score?]));
            Some([mean(both().map(|scores| scores[0]))?, mean(both().map(|scores| scores[1]))?])
        };
        let ratings = round.chunks(2 * occasions.len()).map(rate).collect();
        readings.extend(round);
        Ok(ratings)
    }

    fn read(&self, mut asks: Vec<Ask>) -> Result<Vec<Reading>, Error> {
        let prompts: Vec<String> = asks.iter_mut().map(|ask| std::mem::take(&mut ask.prompt)).collect();
        let replies = self.model.grade(&prompts)?;
        if replies.len() != asks.len() {
            return Err(Error::Language(format!(
                "it gave {} replies to {} prompts",
                replies.len(),
                asks.len()
            )));
        }
        Ok(asks
            .into_iter()
            .zip(replies)
            .map(|(ask, reply)| ask.reading.of(reply, ask.scale, self.least_coverage))
            .collect())
    }
}

impl Reading {
    fn blank(candidate: usize, against: Option<usize>, criterion: usize, repeat: usize) -> Self {
        Self { candidate, against, criterion, repeat, score: None, coverage: 0.0, abstained: None }
    }

    fn of(self, reply: Reply, scale: Scale, least_coverage: f64) -> Self {
        let tokens = match reply {
            Reply::Tokens(tokens) => tokens,
            Reply::Unreadable(reason) => return Self { abstained: Some(reason), ..self },
        };
        // Some servers send a logarithm of 0 for every token. Rounding alone stays well below this sum.
        let total: f64 = tokens.iter().map(|token| token.1).sum();
        if !(0.0..1.02).contains(&total) || tokens.iter().any(|token| token.1 < 0.0) {
            return Self {
                abstained: Some(format!("its numbers are no probabilities: they sum to {total:.2}")),
                ..self
            };
        }
        let letters =
            || tokens.iter().filter_map(|(token, probability)| Some((scale.letter(token)?, probability)));
        let coverage = letters().fold(0.0, |sum, letter| sum + letter.1);
        if coverage == 0.0 || coverage < least_coverage {
            let reason =
                format!("only {:.1}% of the probability fell on the scale's letters", 100.0 * coverage);
            return Self { coverage, abstained: Some(reason), ..self };
        }
        let expected: f64 = letters().map(|(place, probability)| scale.worth(place) * probability).sum();
        Self { score: Some((expected / coverage).clamp(0.0, 1.0)), coverage, ..self }
    }
}
