//! From a user's message to tokens, by the model's own chat template and tokenizer.

use minijinja::{Environment, context};
use tokenizers::Tokenizer;

use super::hub::Repository;
use crate::Error;

/// Stands for the message while the template is rendered.
const MESSAGE: &str = "\u{e000}";

pub(super) struct Chat {
    tokenizer: Tokenizer,
    /// What the template puts before the message, and between it and the reply.
    frame: (String, String),
    /// The spellings of the control tokens.
    controls: Vec<String>,
}

impl Chat {
    pub fn load(repository: &Repository) -> Result<Self, Error> {
        let mut tokenizer = Tokenizer::from_file(repository.required("tokenizer.json")?)
            .map_err(|error| repository.unusable(format_args!("tokenizer.json: {error}")))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| repository.unusable(error))?;
        let config = repository.json("tokenizer_config.json")?;
        let token =
            |name: &str| config[name].as_str().or(config[name]["content"].as_str()).unwrap_or_default();
        let template = match config["chat_template"].as_str() {
            Some(template) => template.to_owned(),
            None => match repository.file("chat_template.jinja")? {
                Some(path) => subgoal_graph::read_text(&path)?,
                None => {
                    return Err(
                        repository.unusable("it has no chat template; use an instruction-tuned model")
                    );
                }
            },
        };
        let mut environment = Environment::new();
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        let variables = context! {
            messages => [context! { role => "user", content => MESSAGE }],
            add_generation_prompt => true,
            bos_token => token("bos_token"),
            eos_token => token("eos_token"),
        };
        let rendered = environment
            .render_str(&template, variables)
            .map_err(|error| repository.unusable(format_args!("its chat template: {error}")))?;
        let (before, after) = rendered
            .split_once(MESSAGE)
            .ok_or_else(|| repository.unusable("its chat template leaves the message out"))?;
        let controls = tokenizer
            .get_added_tokens_decoder()
            .into_values()
            .filter(|token| token.special)
            .map(|token| token.content)
            .collect();
        Ok(Self { tokenizer, frame: (before.to_owned(), after.to_owned()), controls })
    }

    /// A space inside the spelling of a control token leaves it as text.
    fn as_text(&self, text: &str) -> String {
        self.controls.iter().fold(text.to_owned(), |text, control| {
            let (first, rest) = control.split_at(control.chars().next().map_or(0, char::len_utf8));
            if rest.is_empty() {
                text.replace(control, "")
            } else {
                text.replace(control, &format!("{first} {rest}"))
            }
        })
    }

    /// The tokens of `message`, and of a reply that starts with `reply`.
    pub fn encode(&self, message: &str, reply: &str) -> Result<Vec<u32>, Error> {
        let text = [&*self.frame.0, &self.as_text(message), &self.frame.1, &self.as_text(reply)].concat();
        let encoding =
            self.tokenizer.encode_fast(text, false).map_err(|error| Error::Language(error.to_string()))?;
        Ok(encoding.get_ids().to_vec())
    }

    /// Every token that spells one letter, with or without a space before it.
    pub fn letters(&self) -> Vec<(String, u32)> {
        let spelling = |(token, id): (String, u32)| {
            // Byte-level and SentencePiece vocabularies each have a sign for the space.
            let text = token.replace(['Ġ', '▁'], " ");
            matches!(text.as_bytes(), [letter] | [b' ', letter] if letter.is_ascii_alphabetic())
                .then_some((text, id))
        };
        let mut letters: Vec<_> = self.tokenizer.get_vocab(false).into_iter().filter_map(spelling).collect();
        letters.sort();
        letters
    }
}
