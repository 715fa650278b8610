//! A language model behind an OpenAI-compatible server.

use std::time::Duration;

use rayon::prelude::*;
use serde_json::{Value, json};
use ureq::http::{HeaderValue, Uri};

use super::variable;
use crate::Error;
use crate::language::{LanguageModel, Reply, Source};

/// The requests under way at once.
const CONCURRENCY: usize = 4;

/// The longest list of tokens that OpenAI and vLLM give.
const TOP_TOKENS: usize = 20;

/// Enough for a label and some markup before the letter, and a word after it.
const REPLY_TOKENS: usize = 8;

/// The pause before the first retry, which then doubles, and the longest that a server can ask for.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The most bytes of a reply that are read, and the most characters that an error quotes.
const MOST_BYTES: u64 = 8 << 20;
const QUOTED: usize = 300;

pub(super) struct Server {
    source: Source,
    url: String,
    key: Option<String>,
    agent: ureq::Agent,
    pool: rayon::ThreadPool,
}

/// Why a request failed.
enum Failure {
    /// It may go through later, after any pause that the server asked for.
    Passing(String, Option<Duration>),
    Lasting(String),
}

/// The variable with the key for `server`. A key goes elsewhere than to its own service only if the user names it.
fn key_variable<'a>(source: &'a Source, server: &Uri) -> Option<&'a str> {
    let is_openai =
        server.scheme_str() == Some("https") && server.authority().is_some_and(|it| it == "api.openai.com");
    source.key_variable.as_deref().or(is_openai.then_some("OPENAI_API_KEY"))
}

impl Server {
    pub fn new(source: &Source) -> Result<Self, Error> {
        let base = source.location.trim_end_matches('/').trim_end_matches("/chat/completions");
        // The URL is not quoted here, since what is wrong with it may be a secret in it.
        let is_plain = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.query().is_none()
                && uri.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        let uri: Uri = base.parse().ok().filter(is_plain).ok_or_else(|| {
            Error::Setting("a server's URL is like `http://localhost:8080/v1`, with no user or query; name its key's variable with `--lm-key-env`".into())
        })?;
        let name = key_variable(source, &uri);
        let key = name.and_then(variable);
        if let Some((name, _)) = name.zip(key.as_ref()).filter(|(_, key)| HeaderValue::from_str(key).is_err())
        {
            return Err(Error::Setting(format!("${name} has a character that no key can have")));
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(CONCURRENCY).build();
        Ok(Self {
            source: source.clone(),
            url: format!("{base}{}/chat/completions", if uri.path() == "/" { "/v1" } else { "" }),
            key,
            // A redirect would take the prompts somewhere that the user did not name.
            agent: super::client(&uri)?
                .timeout_global(Some(source.timeout.min(Duration::from_secs(1 << 24))))
                .max_redirects(0)
                .build()
                .new_agent(),
            pool: pool.map_err(|error| Error::Language(error.to_string()))?,
        })
    }

    /// A server's words, as they may be shown. Some send a wrong key back.
    fn quote(&self, text: &str) -> String {
        let text = self.key.iter().fold(text.to_owned(), |text, key| text.replace(key, "[the key]"));
        text.trim().chars().map(|it| if it.is_control() { ' ' } else { it }).take(QUOTED).collect()
    }

    fn send(&self, body: &str) -> Result<Value, Failure> {
        let lost = |error: ureq::Error| match error {
            ureq::Error::Timeout(_) => {
                Failure::Passing(format!("timed out after {:?}", self.source.timeout), None)
            }
            ureq::Error::Io(_) | ureq::Error::ConnectionFailed => {
                Failure::Passing(self.quote(&error.to_string()), None)
            }
            _ => Failure::Lasting(self.quote(&error.to_string())),
        };
        let mut request = self.agent.post(&self.url).content_type("application/json");
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let mut response = request.send(body).map_err(lost)?;
        let pause = response
            .headers()
            .get("Retry-After")
            .and_then(|it| Duration::try_from_secs_f64(it.to_str().ok()?.parse().ok()?).ok());
        let bytes = response.body_mut().with_config().limit(MOST_BYTES).read_to_vec().map_err(lost)?;
        let json = serde_json::from_slice::<Value>(&bytes).ok();
        let said = |json: Option<&Value>| match json.and_then(|json| json["error"]["message"].as_str()) {
            Some(message) => self.quote(message),
            None => self.quote(&String::from_utf8_lossy(&bytes)),
        };
        match (response.status().as_u16(), json) {
            (200, Some(json)) if json["choices"][0].is_object() => Ok(json),
            (200, json) => {
                Err(Failure::Lasting(format!("the reply is no chat completion: {}", said(json.as_ref()))))
            }
            (status @ (408 | 429 | 500..), json) => {
                Err(Failure::Passing(format!("status {status}: {}", said(json.as_ref())), pause))
            }
            (status @ (401 | 403), json) if self.key.is_none() => Err(Failure::Lasting(format!(
                "status {status}: {}; no key was sent, so name its variable with `--lm-key-env`",
                said(json.as_ref())
            ))),
            (status, json) => Err(Failure::Lasting(format!("status {status}: {}", said(json.as_ref())))),
        }
    }

    fn ask(&self, prompt: &str) -> Result<Reply, Error> {
        let mut body = json!({
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": REPLY_TOKENS,
            "temperature": 0,
            "logprobs": true,
            "top_logprobs": TOP_TOKENS,
        });
        if let Some(name) = &self.source.served_name {
            body["model"] = json!(name);
        }
        if let Some(fields) = body.as_object_mut() {
            fields.extend(self.source.body_fields.clone());
            fields.retain(|_, value| !value.is_null());
        }
        let (body, mut tries) = (body.to_string(), 0);
        loop {
            let cause = match self.send(&body) {
                Ok(completion) => {
                    return Ok(read(&completion["choices"][0])
                        .map_or_else(|reason| Reply::Unreadable(reason.into()), Reply::Tokens));
                }
                Err(Failure::Passing(_, pause)) if tries < self.source.retries => {
                    std::thread::sleep(pause.unwrap_or(FIRST_PAUSE * (1 << tries.min(8))).min(LONGEST_PAUSE));
                    tries += 1;
                    continue;
                }
                Err(Failure::Passing(cause, _)) => format!("{cause} (retries: {tries})"),
                Err(Failure::Lasting(cause)) => cause,
            };
            return Err(Error::Language(format!("{}: {cause}", self.url)));
        }
    }
}

/// The tokens that could have stood where the reply has its grade.
fn read(choice: &Value) -> Result<Vec<(String, f64)>, &'static str> {
    if choice["message"].get("content").is_some_and(|content| content.is_null() || content == "") {
        return Err("the reply's content is null or empty, as when a model is still reasoning");
    }
    let places = choice["logprobs"]["content"].as_array().ok_or("the reply has no log-probabilities")?;
    let text = |place: &Value| place["token"].as_str().unwrap_or_default().to_owned();
    let is_preamble =
        |token: String| !token.contains(char::is_alphanumeric) || token.trim().eq_ignore_ascii_case("grade");
    let at = places.iter().position(|place| !is_preamble(text(place))).ok_or("the reply is empty")?;
    // The letters among a word's alternatives are the starts of other words, and so are no grades either.
    let (token, next) = (text(&places[at]), places.get(at + 1).map(text).unwrap_or_default());
    let is_letter = matches!(token.trim().as_bytes(), [letter] if letter.is_ascii_alphabetic());
    let goes_on =
        next.strip_prefix([' ', '\'', '’']).is_some_and(|word| word.starts_with(char::is_alphabetic));
    if !is_letter
        || next.starts_with(char::is_alphanumeric)
        || goes_on && ["A", "a", "I"].contains(&token.trim())
    {
        return Err("the reply starts with a word or a sentence, and not with a grade");
    }
    // Minus infinity comes as -9999 or as null.
    let token = |entry: &Value| (text(entry), entry["logprob"].as_f64().map_or(0.0, f64::exp));
    let listed = places[at]["top_logprobs"].as_array().filter(|list| !list.is_empty());
    Ok(listed.ok_or("the reply has no `top_logprobs`")?.iter().map(token).collect())
}

impl LanguageModel for Server {
    fn grade(&self, prompts: &[String]) -> Result<Vec<Reply>, Error> {
        self.pool.install(|| prompts.par_iter().with_max_len(1).map(|prompt| self.ask(prompt)).collect())
    }

    fn fingerprint(&self) -> String {
        let plain = format!("{} {}", self.url, self.source.served_name.as_deref().unwrap_or_default());
        if self.source.body_fields.is_empty() {
            plain
        } else {
            format!("{plain} {}", json!(self.source.body_fields))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openai_gets_its_key_unasked() {
        let chosen = |url: &str| key_variable(&Source::new(url), &url.parse().unwrap()).is_some();
        assert!(chosen("https://api.openai.com/v1"));
        assert!(
            !["http://api.openai.com/v1", "https://api.openai.com.example/v1", "http://localhost/v1"]
                .into_iter()
                .any(chosen)
        );
    }
}
