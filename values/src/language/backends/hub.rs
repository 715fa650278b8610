//! A model's files: in a folder, or in Hugging Face's cache, which is filled on demand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hf_hub::Cache;
use subgoal_learn::store::Draft;
use ureq::RequestBuilder;
use ureq::typestate::WithoutBody;

use super::variable;
use crate::Error;

/// The most time until a download starts, and until it ends.
const WAIT: Duration = Duration::from_secs(300);
const DOWNLOAD: Duration = Duration::from_secs(6 * 3600);

pub(super) enum Repository {
    Folder(PathBuf),
    Hub(String),
}

fn is_plain(part: &str) -> bool {
    part.starts_with(char::is_alphanumeric)
        && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
}

fn is_gguf(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
}

/// A variable that holds a path. As in huggingface_hub, `~` and `$NAME` are expanded.
fn path(name: &str) -> Option<PathBuf> {
    let home = || std::env::home_dir()?.into_os_string().into_string().ok();
    Some(
        shellexpand::full_with_context_no_errors(&variable(name)?, home, |name| std::env::var(name).ok())
            .into_owned()
            .into(),
    )
}

/// `HF_HOME`, with the defaults that huggingface_hub gives it.
fn home() -> Option<PathBuf> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn cache() -> Option<Cache> {
    let named = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
    named.or_else(|| Some(home()?.join("hub"))).map(Cache::new)
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// hf-hub would read a file beside the cache, which need not be the one that a login writes.
fn token() -> Option<String> {
    let file = || path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
    variable("HF_TOKEN")
        .or_else(|| variable("HUGGING_FACE_HUB_TOKEN"))
        .or_else(|| std::fs::read_to_string(file()?).ok())
        .filter(|token| !token.trim().is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

/// The variable that forbids downloads, if one does.
fn offline() -> Option<&'static str> {
    ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_on(name))
}

impl Repository {
    /// Whether an earlier download has brought `file`. Asking for one that a model lacks needs the network.
    pub fn has_cached(&self, file: &str) -> bool {
        matches!(self, Self::Hub(name) if cache().is_some_and(|cache| cache.model(name.clone()).get(file).is_some()))
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Hub(_))
    }

    /// A file that the model need not have. Once `first` is cached, this one was asked for too, and is not again.
    pub fn optional(&self, file: &str, first: &str) -> Result<Option<PathBuf>, Error> {
        if self.has_cached(first) && !self.has_cached(file) { Ok(None) } else { self.file(file) }
    }

    /// The repository that `location` names or lies in, and the GGUF file if that is what it means.
    pub fn find(location: &str) -> Result<(Self, Option<PathBuf>), Error> {
        let path = Path::new(location);
        if is_gguf(path) && path.is_file() {
            return Ok((Self::Folder(path.with_file_name("")), Some(path.into())));
        }
        if is_gguf(path) && !path.is_dir() {
            let (name, file) = location.rsplit_once('/').unwrap_or_default();
            let repository = Self::new(name).map_err(|_| {
                Error::WrongModel(format!(
                    "`{location}` is no file, and no name on Hugging Face such as `owner/model/file.gguf`"
                ))
            })?;
            let path = repository.required(file)?;
            return Ok((repository, Some(path)));
        }
        let repository = Self::new(location)?;
        let files: Vec<_> =
            path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        let has_safetensors = files.iter().any(|file| file.extension().is_some_and(|it| it == "safetensors"));
        let mut found: Vec<_> = files.into_iter().filter(|file| is_gguf(file) && !has_safetensors).collect();
        if found.len() > 1 {
            return Err(repository.unusable(format_args!("it holds {} GGUF files; name one", found.len())));
        }
        Ok((repository, found.pop()))
    }

    fn new(location: &str) -> Result<Self, Error> {
        match location.split_once('/') {
            _ if Path::new(location).is_dir() => Ok(Self::Folder(location.into())),
            Some((owner, name)) if is_plain(owner) && is_plain(name) => Ok(Self::Hub(location.to_owned())),
            _ => Err(Error::WrongModel(format!(
                "`{location}` is no folder, no name on Hugging Face such as `owner/model`, and no server's URL"
            ))),
        }
    }

    pub fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        Error::WrongModel(match self {
            Self::Folder(folder) => format!("{}: {cause}", folder.display()),
            Self::Hub(name) => format!("{name}: {cause}"),
        })
    }

    pub fn required(&self, file: &str) -> Result<PathBuf, Error> {
        self.file(file)?.ok_or_else(|| self.unusable(format_args!("there is no `{file}`")))
    }

    /// The file's path, if the model has such a file.
    pub fn file(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        match self {
            _ if !is_plain(file) => Err(self.unusable(format_args!("`{file}` is no plain file name"))),
            Self::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            Self::Hub(name) => {
                let cache = cache().ok_or_else(|| self.unusable("set HF_HOME to a folder for downloads"))?;
                cache
                    .model(name.clone())
                    .get(file)
                    .map_or_else(|| self.download(&cache, name, file), |path| Ok(Some(path)))
            }
        }
    }

    fn download(&self, cache: &Cache, name: &str, file: &str) -> Result<Option<PathBuf>, Error> {
        if let Some(variable) = offline() {
            return Err(self
                .unusable(format_args!("`{file}` is not in the cache, and {variable} forbids a download")));
        }
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Language(format!("cannot download `{file}` of {name}: {cause}"))
        };
        let refused = |status| match status {
            401 | 403 | 404 => self.unusable(
                "there is no such folder, and Hugging Face has no such model or wants an HF_TOKEN for it",
            ),
            _ => failed(&format_args!("status {status}")),
        };
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = |revision: &str, file: &str| {
            format!("{}/{name}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'))
        };
        let client = super::client(&endpoint.parse().map_err(|_| failed(&"HF_ENDPOINT is no URL"))?)?
            .timeout_connect(Some(WAIT))
            .timeout_recv_response(Some(WAIT))
            .timeout_recv_body(Some(DOWNLOAD));
        let (agent, token) = (client.build().new_agent(), token());
        let call = |request: RequestBuilder<WithoutBody>| {
            let signed = token.iter().fold(request, |request, token| {
                request.header("Authorization", format!("Bearer {}", token.trim()))
            });
            signed.call().map_err(|error| failed(&error))
        };

        // Every file comes from the commit of the configuration, so that the model is all of one version.
        let repository = cache.model(name.to_owned());
        let commit = match repository
            .get("config.json")
            .as_deref()
            .and_then(|path| path.parent()?.file_name()?.to_str())
        {
            Some(commit) => commit.to_owned(),
            None => {
                let head = call(agent.head(url("main", file)).config().max_redirects(0).build())?;
                let sent = head.headers().get("x-repo-commit").and_then(|commit| commit.to_str().ok());
                if sent.is_none()
                    && let Some(location) = head.headers().get("location")
                {
                    let location = String::from_utf8_lossy(location.as_bytes());
                    let moved =
                        location.split("/resolve/").next().unwrap_or_default().trim_start_matches(&*endpoint);
                    let moved = moved.trim_start_matches('/');
                    return Err(self.unusable(format_args!(
                        "this model has moved to {moved:?}; ask for it by that name"
                    )));
                }
                sent.filter(|it| is_plain(it)).ok_or_else(|| refused(head.status().as_u16()))?.to_owned()
            }
        };
        let mut response = call(agent.get(url(&commit, file)))?;
        match response.status().as_u16() {
            200 => {}
            404 => return Ok(None),
            status => return Err(refused(status)),
        }
        let path = repository.pointer_path(&commit).join(file);
        let mut draft = Draft::new(&path)?;
        draft
            .write(|file| std::io::copy(&mut response.body_mut().as_reader(), file).map(drop))
            .map_err(|error| failed(&error))?;
        draft.commit()?;
        repository.create_ref(&commit).map_err(|error| failed(&error))?;
        Ok(Some(path))
    }

    pub fn json(&self, file: &str) -> Result<serde_json::Value, Error> {
        let path = self.required(file)?;
        let text = subgoal_graph::read_text(&path)?;
        Ok(serde_json::from_str(&text).map_err(|error| {
            subgoal_graph::Error::from_json(&error, &(&*path.display().to_string()).into())
        })?)
    }
}
