//! The flags that name a language model.

use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use serde_json::{Map, Value};
use subgoal::language::{Interpreter, LanguageModel, Source, Understood};
use subgoal::values::Error;
use subgoal::{Device, Loading};

use crate::search::{TaskFiles, probability, seconds};

#[derive(Args)]
#[command(next_help_heading = "Language model")]
pub struct LanguageFlags {
    /// A Llama or Qwen2 model's name on Hugging Face or its folder, a .gguf file in either, or an OpenAI-compatible server's URL
    #[arg(long, value_name = "MODEL")]
    pub lm: Option<String>,

    /// The model to ask the server for
    #[arg(long, value_name = "NAME", requires = "lm")]
    lm_name: Option<String>,

    /// The environment variable that holds the server's key [default: none, or OPENAI_API_KEY for OpenAI's own server]
    #[arg(long, value_name = "VARIABLE")]
    lm_key_env: Option<String>,

    /// Fields to set in each request's body; null removes one, as in '{"max_tokens": null}'
    #[arg(long, value_name = "JSON", requires = "lm", value_parser = object)]
    lm_body: Option<Map<String, Value>>,

    /// The most time for one request to the server
    #[arg(long, value_name = "SECONDS", default_value = &*Source::TIMEOUT.as_secs().to_string().leak(), value_parser = seconds)]
    lm_timeout: Duration,

    /// Retries after a time-out, a lost connection, or status 429 or 5xx
    #[arg(long, value_name = "N", default_value_t = Source::RETRIES, value_parser = value_parser!(u32).range(0..=100))]
    lm_retries: u32,
}

fn object(text: &str) -> Result<Map<String, Value>, serde_json::Error> {
    serde_json::from_str(text)
}

impl LanguageFlags {
    pub fn open(&self, device: Device) -> Result<Option<Arc<dyn LanguageModel>>, Error> {
        let open = |location| {
            let source =
                self.lm_key_env.iter().fold(Source::new(location).device(device), Source::key_variable);
            self.lm_name
                .iter()
                .fold(source, Source::served_name)
                .body_fields(self.lm_body.clone().unwrap_or_default())
                .timeout(self.lm_timeout)
                .retries(self.lm_retries)
                .open()
        };
        self.lm.as_ref().map(open).transpose()
    }
}

/// The flags of a command whose search a language model may propose for.
#[derive(Args)]
pub struct Proposing {
    #[command(flatten)]
    pub language: LanguageFlags,

    /// The task in words. The model reads a goal from it if the scene has none, and else proposes subgoals by it
    #[arg(long, value_name = "TEXT", requires = "lm")]
    pub instruction: Option<String>,
}

/// The flags of a command that can take its goal from `--instruction`.
#[derive(Args)]
pub struct Instructed {
    #[command(flatten)]
    pub proposing: Proposing,

    /// The confidence below which the model abstains from reading a goal
    #[arg(long, value_name = "P", default_value_t = Interpreter::LEAST_CONFIDENCE, value_parser = probability, requires = "instruction")]
    least_confidence: f64,
}

impl Instructed {
    /// The goal that the model reads from the instruction, if there is one and the scene has no goal.
    pub fn goal(&self, task: &TaskFiles, device: Device) -> Result<Option<Understood>, Error> {
        let Some(instruction) = &self.proposing.instruction else { return Ok(None) };
        let (skills, scene) = task.read(None, &Loading::default())?;
        if scene.goal().is_some() {
            return Ok(None);
        }
        let Some(model) = self.proposing.language.open(device)? else { return Ok(None) };
        let interpreter = Interpreter::new(model).least_confidence(self.least_confidence);
        interpreter.goal(instruction, &skills, &scene, &Loading::default()).map(Some)
    }
}
