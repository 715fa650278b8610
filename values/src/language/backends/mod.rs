//! The built-in language models.

mod architecture;
mod chat;
mod gguf;
mod hub;
mod local;
mod network;
mod safetensors;
mod server;

use std::net::IpAddr;
use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Proxy, ProxyProtocol};

use super::{LanguageModel, Source};
use crate::Error;

pub(super) fn open(source: &Source) -> Result<Arc<dyn LanguageModel>, Error> {
    Ok(match source.location.contains("://") {
        true => Arc::new(server::Server::new(source)?),
        false => Arc::new(local::Local::load(&source.location, source.device)?),
    })
}

/// An environment variable. One that is empty counts as not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The proxy for the scheme of `target`, unless that is this machine or `NO_PROXY` spares it. ureq's own choice ignores
/// the scheme.
fn proxy(target: &Uri) -> Option<Proxy> {
    let host = target.host()?.trim_matches(['[', ']']);
    let is_local =
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    if is_local || Proxy::try_from_env()?.is_no_proxy(target) {
        return None;
    }
    let names = [target.scheme_str()?, "all"].map(|scheme| format!("{scheme}_proxy"));
    Proxy::new(&names.iter().find_map(|name| variable(name).or_else(|| variable(&name.to_uppercase())))?).ok()
}

/// A client for `target` that trusts the system's certificates, and hands back replies of any status.
fn client(target: &Uri) -> Result<ConfigBuilder<AgentScope>, Error> {
    let (tls, proxy) = (TlsConfig::builder().root_certs(RootCerts::PlatformVerifier), proxy(target));
    if proxy.as_ref().is_some_and(|it| !matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)) {
        return Err(Error::Setting("the environment names a SOCKS proxy, which is not supported; set HTTPS_PROXY to an HTTP one, or NO_PROXY".into()));
    }
    Ok(ureq::Agent::config_builder().tls_config(tls.build()).proxy(proxy).http_status_as_error(false))
}
