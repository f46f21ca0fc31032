//! Where an issuer's keys are.

use a2akit_client::KeyFetcher;
use a2akit_core::{A2AError, KeySet, urls};
use url::Url;

#[derive(Clone)]
pub(super) enum Location {
    KeySet(Url),
    Discovery { url: Url, issuer: String },
}

pub(super) struct KeyServer {
    pub(super) location: Location,
    pub(super) fetcher: KeyFetcher,
}

impl KeyServer {
    pub(super) async fn fetch(&self) -> Result<KeySet, A2AError> {
        let url = match &self.location {
            Location::KeySet(url) => url.clone(),
            Location::Discovery { url, issuer } => self.fetcher.discover(url, issuer).await?,
        };
        let keys = self.fetcher.fetch(&url).await?;
        if keys.is_empty() {
            tracing::warn!("{} has no usable key, so every token is refused", urls::shown(&url));
        }
        Ok(keys)
    }
}
