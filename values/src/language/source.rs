use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use subgoal_learn::Device;

use super::LanguageModel;
use crate::Error;

/// Where a language model is, and how to reach it.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "language-models"), allow(dead_code))]
pub struct Source {
    pub(super) location: String,
    pub(super) device: Device,
    pub(super) served_name: Option<String>,
    pub(super) key_variable: Option<String>,
    pub(super) body_fields: Map<String, Value>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
}

impl Source {
    /// The most time for one request to a server, unless told otherwise.
    pub const TIMEOUT: Duration = Duration::from_secs(60);

    /// How often a failed request is repeated, unless told otherwise.
    pub const RETRIES: u32 = 3;

    /// A Llama or Qwen2 model's folder or its name on Hugging Face, a GGUF file in either, as in
    /// `owner/model/file.gguf`, or the base URL of an OpenAI-compatible server, such as `http://localhost:8080/v1`.
    pub fn new(location: impl Into<String>) -> Self {
        Self {
            location: location.into(),
            device: Device::Cpu,
            served_name: None,
            key_variable: None,
            body_fields: Map::new(),
            timeout: Self::TIMEOUT,
            retries: Self::RETRIES,
        }
    }

    /// Where a local model runs. Default: the processor.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The model to ask a server for. Default: none, which suits a server that has only one.
    pub fn served_name(self, name: impl Into<String>) -> Self {
        Self { served_name: Some(name.into()), ..self }
    }

    /// The environment variable that holds a server's key, if it needs one. By default only OpenAI's own server gets a key,
    /// from `OPENAI_API_KEY`.
    pub fn key_variable(self, name: impl Into<String>) -> Self {
        Self { key_variable: Some(name.into()), ..self }
    }

    /// Fields to add to the body of each request to a server, or to replace there. One that is null is left out.
    pub fn body_fields(self, body_fields: Map<String, Value>) -> Self {
        Self { body_fields, ..self }
    }

    /// The most time for one request to a server. Default: [`Self::TIMEOUT`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How often a request is repeated after a time-out, a lost connection, or status 429 or 5xx.
    /// Default: [`Self::RETRIES`].
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Loads the model, downloading it first if Hugging Face's cache lacks it. A server is not contacted yet.
    pub fn open(&self) -> Result<Arc<dyn LanguageModel>, Error> {
        #[cfg(feature = "language-models")]
        return super::backends::open(self);
        #[cfg(not(feature = "language-models"))]
        Err(Error::Setting("this build lacks the `language-models` feature".into()))
    }
}
