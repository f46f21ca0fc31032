//! Fetching published public keys: a token issuer's for a server, and a card signer's for a broker.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::urls::{self, shown};
use a2akit_core::{A2AError, ErrorKind, KeySet, json};
use bytes::BytesMut;
use reqwest::header::ACCEPT;
use serde_json::Value;
use url::Url;

use crate::builder::ClientBuilder;
use crate::failure::connection_error;
use crate::network::Network;

/// Shorter than a broker waits for a client that is being displaced.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_BYTES: usize = 1 << 20;

/// Fetches JSON Web Key Sets. It keeps no keys, and leaves it to you which URLs to trust.
///
/// A request gets 4 s and 1 MiB, and follows no redirect, which could lead away from a trusted URL.
/// A fetch that fails is an `Unavailable` error.
#[derive(Clone, Debug, Default)]
pub struct KeyFetcher {
    network: Arc<Network>,
}

impl KeyFetcher {
    /// One that trusts the certificate authorities in this PEM file, beside the system's.
    pub fn with_ca_file(path: &Path) -> Result<Self, A2AError> {
        Self::with(ClientBuilder::default().ca_file(path))
    }

    /// One that does not verify servers' certificates, so that anyone on the way can swap the keys.
    pub fn accepting_any_certificate() -> Result<Self, A2AError> {
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .tls_danger_accept_invalid_certs(true)
            .build()
            .map_err(|cause| {
                A2AError::invalid_config("HTTP cannot be set up").with_source(cause)
            })?;
        Self::with(ClientBuilder::default().http_client(http))
    }

    fn with(settings: ClientBuilder) -> Result<Self, A2AError> {
        Ok(Self { network: Arc::new(Network::new(settings)?) })
    }

    /// The keys at this URL.
    pub async fn fetch(&self, url: &Url) -> Result<KeySet, A2AError> {
        KeySet::from_jwks(&self.get(url).await?).map_err(|cause| unavailable(url, cause))
    }

    /// Where an OpenID Connect issuer has its keys, by its discovery document at `url`.
    pub async fn discover(&self, url: &Url, issuer: &str) -> Result<Url, A2AError> {
        let document: Value =
            json::value(self.get(url).await?).map_err(|cause| unavailable(url, cause))?;
        let named = document["issuer"].as_str().unwrap_or_default();
        if named != issuer {
            let problem = format!("it names the issuer \"{named:.200}\", not \"{issuer}\"");
            return Err(unavailable(url, problem));
        }
        let keys_url = document["jwks_uri"].as_str().unwrap_or_default();
        let keys_url = urls::parse_secure(keys_url, "its jwks_uri")
            .map_err(|cause| unavailable(url, cause))?;
        // Only an issuer on this machine gets the exception for loopback.
        if keys_url.scheme() != "https" && !urls::is_loopback(url) {
            return Err(unavailable(url, "its jwks_uri must be https"));
        }
        Ok(keys_url)
    }

    async fn get(&self, url: &Url) -> Result<BytesMut, A2AError> {
        let request = self.network.http(url)?.get(url.clone()).timeout(TIMEOUT);
        let request = request.header(ACCEPT, "application/json, application/jwk-set+json");
        let failed = |cause: A2AError| A2AError::new(ErrorKind::Unavailable, cause.message());
        let response =
            request.send().await.map_err(|cause| failed(connection_error(url, cause)))?;
        if !response.status().is_success() {
            return Err(unavailable(url, format_args!("it answered HTTP {}", response.status())));
        }
        self.network.read_body(response, MAX_BYTES, "for keys").await.map_err(failed)
    }
}

fn unavailable(url: &Url, problem: impl std::fmt::Display) -> A2AError {
    A2AError::new(ErrorKind::Unavailable, format!("{}: {problem}", shown(url)))
}
