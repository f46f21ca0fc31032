//! Fetching the keys that verify signed cards.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use a2akit_client::KeyFetcher;
use a2akit_core::{A2AError, CardDocument, ErrorKind, KeySet};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use url::Url;

use super::rate::RateWindow;
use crate::limits::UserName;

/// How long a key that has been withdrawn can still verify a card.
const CACHE_TIME: Duration = Duration::from_secs(300);
const MAX_CACHED: usize = 256;
/// For each user. Cards that wait here mostly find their keys cached afterwards.
const MAX_FETCHES_AT_ONCE: usize = 4;
/// How many of a user's fetches in a minute may fail to verify a card.
const MAX_FUTILE_FETCHES: u32 = 20;

/// A URL, and whether its server's certificate is verified.
type Location = (Url, bool);

#[derive(Default)]
pub(super) struct Keys {
    cache: Mutex<HashMap<Location, (Instant, Arc<KeySet>)>>,
    fetching: Mutex<HashMap<UserName, Arc<Semaphore>>>,
    futile_fetches: Mutex<RateWindow<UserName>>,
}

impl Keys {
    /// Verifies a card with the keys at a URL, which the caller has found to be trusted.
    pub async fn verify(
        &self,
        card: &CardDocument,
        url: &Url,
        verify_tls: bool,
        user: &UserName,
    ) -> Result<(), A2AError> {
        let location = (url.clone(), verify_tls);
        if self.verifies_from_cache(card, &location) {
            return Ok(());
        }
        let new_semaphore = || Arc::new(Semaphore::new(MAX_FETCHES_AT_ONCE));
        let fetching =
            self.fetching.lock().entry(user.clone()).or_insert_with(new_semaphore).clone();
        let _permit = fetching.acquire().await;
        if self.verifies_from_cache(card, &location) {
            return Ok(());
        }
        if self.futile_fetches.lock().count(user) >= MAX_FUTILE_FETCHES {
            let message = format!(
                "no key that the broker has verifies the card, and it fetches none for now, as \
                 {MAX_FUTILE_FETCHES} fetches within a minute verified no card: check the signature"
            );
            return Err(A2AError::new(ErrorKind::LimitExceeded, message));
        }
        let outcome = self.fetch_and_verify(card, location).await;
        if outcome.is_err() {
            self.futile_fetches.lock().admit(user, MAX_FUTILE_FETCHES);
        }
        outcome
    }

    /// A failure with cached keys proves nothing, since a new key may have been added.
    fn verifies_from_cache(&self, card: &CardDocument, location: &Location) -> bool {
        let cached = self.cache.lock().get(location).cloned();
        cached.is_some_and(|(at, keys)| at.elapsed() < CACHE_TIME && keys.verify(card).is_ok())
    }

    async fn fetch_and_verify(
        &self,
        card: &CardDocument,
        location: Location,
    ) -> Result<(), A2AError> {
        let (url, verify_tls) = &location;
        let fetcher = if *verify_tls {
            KeyFetcher::default()
        } else {
            KeyFetcher::accepting_any_certificate()?
        };
        let keys = Arc::new(fetcher.fetch(url).await.map_err(|cause| {
            A2AError::new(cause.kind(), format!("the signer's keys cannot be fetched: {cause}"))
        })?);
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(location, (Instant::now(), keys.clone()));
        keys.verify(card).map(drop).map_err(refusal)
    }
}

fn refusal(cause: A2AError) -> A2AError {
    super::invalid_card(format!("the card's signature is not valid: {cause}"))
}
