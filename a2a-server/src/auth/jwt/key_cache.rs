//! An issuer's keys between fetches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, KeySet};
use arc_swap::ArcSwapOption;
use quick_cache::sync::Cache;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::claims::VerifiedToken;
use super::key_server::KeyServer;

const REMEMBERED_TOKENS: usize = 10_000;

/// When a [`JwtAuthenticator`](crate::JwtAuthenticator) fetches the issuer's keys again.
#[derive(Clone, Copy, Debug)]
pub struct KeyRefresh {
    /// Keys of this age are fetched again before use, so one that the issuer has removed stops
    /// working. The default is 5 minutes.
    pub max_age: Duration,
    /// The least time between two fetches, whatever unknown keys tokens name. The default is 5 s.
    pub min_interval: Duration,
    /// How long past `max_age` keys still serve while they cannot be fetched. The default is 1 hour.
    pub outage_grace: Duration,
}

impl Default for KeyRefresh {
    fn default() -> Self {
        Self {
            max_age: Duration::from_secs(5 * 60),
            min_interval: Duration::from_secs(5),
            outage_grace: Duration::from_secs(60 * 60),
        }
    }
}

/// The result of one fetch.
pub(super) struct Keys {
    pub(super) set: KeySet,
    /// The tokens that these keys have verified. They go with the keys, so none outlives its own.
    pub(super) verified: Cache<String, VerifiedToken>,
    fetched: Instant,
}

pub(super) struct KeyCache {
    pub(super) server: KeyServer,
    keys: ArcSwapOption<Keys>,
    is_failing: AtomicBool,
    /// When the last fetch ended. It is locked for the length of a fetch.
    last_fetch: Arc<Mutex<Option<Instant>>>,
}

impl KeyCache {
    pub(super) fn new(server: KeyServer) -> Self {
        Self { server, keys: None.into(), is_failing: false.into(), last_fetch: Arc::default() }
    }

    /// The keys to check a token with. While they are fresh this takes no lock.
    pub(super) async fn current(
        self: &Arc<Self>,
        rules: KeyRefresh,
    ) -> Result<Arc<Keys>, A2AError> {
        let Some(keys) = self.keys.load_full() else { return self.refreshed(rules).await };
        let Some(overdue) = keys.fetched.elapsed().checked_sub(rules.max_age) else {
            return Ok(keys);
        };
        if overdue >= rules.outage_grace {
            return self.refreshed(rules).await;
        }
        if !self.is_failing.load(Ordering::Relaxed) {
            return Ok(self.refreshed(rules).await.unwrap_or(keys));
        }
        // Callers with good tokens should not wait for a server that is known to be down.
        if let Ok(last_fetch) = self.last_fetch.clone().try_lock_owned() {
            self.fetch_if_due(last_fetch, Instant::now(), rules);
        }
        Ok(keys)
    }

    /// The newest keys that the rate limit allows, or `Unavailable` if the last fetch failed.
    pub(super) async fn refreshed(
        self: &Arc<Self>,
        rules: KeyRefresh,
    ) -> Result<Arc<Keys>, A2AError> {
        // The cause is for the log, as it names hosts that a caller need not know of.
        let unavailable = || {
            let problem = "the keys to check the bearer token with cannot be fetched at the moment";
            A2AError::new(ErrorKind::Unavailable, problem)
        };
        let asked = Instant::now();
        let last_fetch = self.last_fetch.clone().lock_owned().await;
        if let Some(fetching) = self.fetch_if_due(last_fetch, asked, rules) {
            fetching.await.map_err(|_| unavailable())?;
        }
        let keys = self.keys.load_full().filter(|_| !self.is_failing.load(Ordering::Relaxed));
        keys.ok_or_else(unavailable)
    }

    /// The fetch is a task of its own, so that a caller who hangs up cannot cut it short.
    fn fetch_if_due(
        self: &Arc<Self>,
        mut last_fetch: OwnedMutexGuard<Option<Instant>>,
        asked: Instant,
        rules: KeyRefresh,
    ) -> Option<JoinHandle<()>> {
        if last_fetch.is_some_and(|ended| ended > asked || ended.elapsed() < rules.min_interval) {
            return None;
        }
        let cache = self.clone();
        Some(tokio::spawn(async move {
            let fetched = cache.server.fetch().await;
            let is_failing = fetched.is_err();
            match fetched {
                Ok(set) => {
                    let (verified, fetched) = (Cache::new(REMEMBERED_TOKENS), Instant::now());
                    cache.keys.store(Some(Arc::new(Keys { set, verified, fetched })));
                }
                Err(error) => {
                    let cause = a2akit_core::printable(error.message());
                    tracing::warn!("the token issuer's keys cannot be fetched: {cause}");
                }
            }
            cache.is_failing.store(is_failing, Ordering::Relaxed);
            *last_fetch = Some(Instant::now());
        }))
    }
}
