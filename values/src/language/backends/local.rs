//! A language model in this process.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use subgoal_learn::Device;

use super::chat::Chat;
use super::hub::Repository;
use super::network::Network;
use super::{gguf, safetensors};
use crate::Error;
use crate::language::{LanguageModel, Reply};

/// The start of a reply. After it, even a small model gives a letter and no sentence.
const GRADE: &str = "Grade:";

/// The tokens, of prompts and of what is asked after them, that are remembered with their answers.
const REMEMBERED: usize = 1 << 22;

/// A sequence, and the tokens whose probabilities after it are wanted.
type Query = (Vec<u32>, Vec<u32>);

pub(super) struct Local {
    chat: Chat,
    network: Network,
    letters: Vec<(String, u32)>,
    /// A search meets the same scenes again and again. The number is its size in tokens.
    memory: Mutex<(HashMap<Query, Vec<f32>>, usize)>,
}

impl Local {
    pub fn load(location: &str, device: Device) -> Result<Self, Error> {
        let device = device.open()?;
        let (chat, network) = match Repository::find(location)? {
            (repository, Some(path)) => gguf::load(&path, &repository, device)?,
            (repository, None) => safetensors::load(&repository, device)?,
        };
        Ok(Self { letters: chat.letters(), chat, network, memory: Mutex::default() })
    }

    /// For each query, the logarithms of its tokens' probabilities.
    fn answer(&self, queries: &[Query]) -> Result<Vec<Vec<f32>>, Error> {
        let memory = || self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let mut answers: Vec<_> = queries.iter().map(|query| memory().0.get(query).cloned()).collect();
        let mut missing: HashMap<&[u32], Vec<usize>> = HashMap::new();
        for (place, query) in queries.iter().enumerate().filter(|(place, _)| answers[*place].is_none()) {
            missing.entry(&query.0).or_default().push(place);
        }
        self.network.after_each(missing.keys().copied().collect(), |sequence, next| {
            for &place in &missing[sequence] {
                let query = &queries[place];
                answers[place] = query.1.iter().map(|&token| next.get(token as usize).copied()).collect();
                let (known, size) = &mut *memory();
                if *size > REMEMBERED {
                    (*known, *size) = (HashMap::new(), 0);
                }
                *size += query.0.len() + query.1.len();
                known.extend(answers[place].clone().map(|answer| (query.clone(), answer)));
            }
        })?;
        answers
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| Error::WrongModel("the tokenizer has tokens that the network lacks".into()))
    }
}

impl LanguageModel for Local {
    fn grade(&self, prompts: &[String]) -> Result<Vec<Reply>, Error> {
        let letters: Vec<u32> = self.letters.iter().map(|letter| letter.1).collect();
        let queries = prompts.iter().map(|prompt| Ok((self.chat.encode(prompt, GRADE)?, letters.clone())));
        let reply = |logarithms: Vec<f32>| {
            let tokens = self.letters.iter().zip(logarithms);
            Reply::Tokens(
                tokens.map(|((text, _), logarithm)| (text.clone(), f64::from(logarithm).exp())).collect(),
            )
        };
        Ok(self.answer(&queries.collect::<Result<Vec<_>, Error>>()?)?.into_iter().map(reply).collect())
    }

    fn likelihoods(&self, prompt: &str, answers: &[String]) -> Result<Vec<f64>, Error> {
        self.likelihoods_after(prompt, "", answers)
    }

    fn likelihoods_after(&self, prompt: &str, start: &str, answers: &[String]) -> Result<Vec<f64>, Error> {
        let (begun, mut queries, mut counts) = (self.chat.encode(prompt, start)?, Vec::new(), Vec::new());
        for answer in answers {
            let whole = self.chat.encode(prompt, &format!("{start}{answer}"))?;
            let shared = begun.iter().zip(&whole).take_while(|(a, b)| a == b).count();
            queries.extend((shared..whole.len()).map(|at| (whole[..at].to_vec(), vec![whole[at]])));
            counts.push(whole.len() - shared);
        }
        let mut logarithms = self.answer(&queries)?.into_iter().flatten().map(f64::from);
        Ok(counts.into_iter().map(|count| logarithms.by_ref().take(count).sum()).collect())
    }

    fn fingerprint(&self) -> String {
        format!("{:08x}", self.network.digest)
    }
}
