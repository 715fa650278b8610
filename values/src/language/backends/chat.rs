//! From a user's message to tokens, by the model's own chat template and tokenizer.

use std::path::Path;

use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::Tokenizer;

use super::hub::Repository;
use crate::Error;

/// Stands for the message while the template is rendered.
const MESSAGE: &str = "\u{e000}";

const CONFIG_FILE: &str = "tokenizer_config.json";
const TEMPLATE_FILE: &str = "chat_template.jinja";

pub(super) const NO_TEMPLATE: &str = "it has no chat template; use an instruction-tuned model";

/// The time that a template is told, field by field. It is fixed, so that a prompt is the same on any day.
const NOW: [(&str, &str); 10] = [
    ("%Y", "2025"),
    ("%m", "01"),
    ("%d", "15"),
    ("%-d", "15"),
    ("%B", "January"),
    ("%b", "Jan"),
    ("%A", "Wednesday"),
    ("%H", "12"),
    ("%M", "00"),
    ("%S", "00"),
];

/// A configuration has one template, or a list of named ones.
fn default_template(given: &Value) -> Option<&str> {
    let named = || given.as_array()?.iter().find(|it| it["name"] == "default")?["template"].as_str();
    given.as_str().or_else(named)
}

/// A chat of one message, with what transformers adds to Jinja.
fn render(template: &str, bos_token: &str, eos_token: &str) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.add_function("strftime_now", |format: String| {
        NOW.iter().fold(format, |text, (field, value)| text.replace(field, value))
    });
    environment.add_function("raise_exception", |message: String| {
        Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    let messages = [context! { role => "user", content => MESSAGE }];
    let variables = context! { messages, add_generation_prompt => true, tools => (), documents => (), bos_token, eos_token };
    environment.render_str(&without_generation_tags(template), variables)
}

/// `{% generation %}` only marks the model's own words for training, so it becomes a block that does nothing.
fn without_generation_tags(template: &str) -> String {
    let tag = |part: &str| match part.split("%}").next().unwrap_or_default().trim_matches(['-', '+', ' ']) {
        "generation" => part.replacen("generation", "if true", 1),
        "endgeneration" => part.replacen("endgeneration", "endif", 1),
        _ => part.to_owned(),
    };
    template.split("{%").map(tag).collect::<Vec<_>>().join("{%")
}

pub(super) fn read_tokenizer(path: &Path) -> Result<Tokenizer, String> {
    Tokenizer::from_file(path).map_err(|error| format!("tokenizer.json: {error}"))
}

pub(super) struct Chat {
    tokenizer: Tokenizer,
    /// What the template puts before the message, and between it and the reply.
    frame: (String, String),
    /// The spellings of the control tokens.
    controls: Vec<String>,
}

impl Chat {
    pub fn load(repository: &Repository) -> Result<Self, Error> {
        let tokenizer = read_tokenizer(&repository.required("tokenizer.json")?)
            .map_err(|cause| repository.unusable(cause))?;
        let file = repository.optional(TEMPLATE_FILE, CONFIG_FILE)?;
        let config = repository.json(CONFIG_FILE)?;
        let token =
            |name: &str| config[name].as_str().or(config[name]["content"].as_str()).unwrap_or_default();
        let template = match (file, default_template(&config["chat_template"])) {
            (Some(path), _) => subgoal_graph::read_text(&path)?,
            (None, Some(template)) => template.to_owned(),
            (None, None) => subgoal_graph::read_text(
                &repository.file(TEMPLATE_FILE)?.ok_or_else(|| repository.unusable(NO_TEMPLATE))?,
            )?,
        };
        Self::new(tokenizer, &template, token("bos_token"), token("eos_token"))
            .map_err(|cause| repository.unusable(cause))
    }

    pub fn new(
        mut tokenizer: Tokenizer,
        template: &str,
        bos_token: &str,
        eos_token: &str,
    ) -> Result<Self, String> {
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| error.to_string())?;
        let rendered =
            render(template, bos_token, eos_token).map_err(|error| format!("its chat template: {error}"))?;
        let (before, after) =
            rendered.split_once(MESSAGE).ok_or("its chat template leaves the message out")?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_has_what_transformers_adds() {
        let template =
            "{{ strftime_now('%d %b %Y') }}: {%- generation %}{{ messages[0].role }}{% endgeneration -%} .";
        assert_eq!(render(template, "", "").unwrap(), "15 Jan 2025:user.");
        assert!(
            render("{{ raise_exception('no system role') }}", "", "")
                .unwrap_err()
                .to_string()
                .contains("no system role")
        );
    }

    #[test]
    fn the_default_is_taken_from_a_list_of_templates() {
        let list =
            serde_json::json!([{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]);
        assert_eq!(default_template(&list), Some("b"));
    }
}
