//! The built-in language models.

mod chat;
mod hub;
mod llama;
mod local;
mod server;

use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

use super::{LanguageModel, Source};
use crate::Error;

pub(super) fn open(source: &Source) -> Result<Arc<dyn LanguageModel>, Error> {
    Ok(match source.location.contains("://") {
        true => Arc::new(server::Server::new(source)?),
        false => Arc::new(local::Local::load(&hub::Repository::new(&source.location)?, source.device)?),
    })
}

/// A client that trusts the system's certificates, and hands back replies of any status.
fn client() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    ureq::Agent::config_builder().tls_config(tls.build()).http_status_as_error(false)
}
