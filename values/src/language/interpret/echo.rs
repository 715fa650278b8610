//! A small model often writes what is usual in a scene, and not what it was told. So a sentence gains likelihood for each
//! word that it shares with the instruction.

use std::collections::BTreeSet;

use super::literals::GoalLiteral;

/// What a shared word adds to the logarithm of a likelihood, and what a subject loses if it shares none.
const SHARED_WORD: f64 = 1.5;
const UNMENTIONED: f64 = 3.0;

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.to_lowercase().trim_end_matches('s').to_owned())
}

pub(super) struct Echo {
    said: BTreeSet<String>,
    /// The words of the sentences so far, which earn nothing again.
    spent: BTreeSet<String>,
}

impl Echo {
    pub fn new(instruction: &str) -> Self {
        Self { said: words(instruction).collect(), spent: BTreeSet::new() }
    }

    /// A name such as `turnon` is two words run together.
    fn is_said(&self, word: &str) -> bool {
        let is_start = |start: &String| word.strip_prefix(start).is_some_and(|end| self.said.contains(end));
        self.said.contains(word) || self.said.iter().any(is_start)
    }

    /// What is added to the logarithm of the likelihood of `literal`.
    pub fn bonus(&self, literal: &GoalLiteral) -> f64 {
        let own: BTreeSet<_> = words(&literal.subject).chain(words(&literal.rest)).collect();
        let shared = own.difference(&self.spent).filter(|word| self.is_said(word)).count();
        let is_mentioned = words(&literal.subject).any(|word| self.is_said(&word));
        SHARED_WORD * shared as f64 - if is_mentioned { 0.0 } else { UNMENTIONED }
    }

    pub fn spend(&mut self, literal: &GoalLiteral) {
        self.spent.extend(words(&literal.subject).chain(words(&literal.rest)));
    }
}
