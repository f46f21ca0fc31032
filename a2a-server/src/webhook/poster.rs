//! One HTTP post to a webhook.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use a2akit_core::protocol::{A2A_JSON, NOTIFICATION_TOKEN_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Id};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Origin;

use crate::address_guard::{AddressGuard, NotPublic};
use crate::handler::Entry;
use crate::storage::Webhook;

const TIMEOUT: Duration = Duration::from_secs(15);
/// Keeps dead receivers from taking every file descriptor.
const POSTS_AT_ONCE: usize = 512;
/// Keeps one caller's dead receivers from holding up other callers' posts.
const POSTS_OF_ONE_CALLER: usize = 128;
/// Keeps one dead receiver from holding up its caller's others.
const POSTS_TO_ONE_RECEIVER: usize = 64;

pub(super) struct Poster {
    guard: Arc<AddressGuard>,
    /// Built at the first post, as most agents never make one.
    client: OnceLock<Result<reqwest::Client, A2AError>>,
    posts: Semaphore,
    callers: Semaphores<Id>,
    receivers: Semaphores<(Id, Origin)>,
}

/// A semaphore for each key that is in use.
struct Semaphores<K>(Mutex<HashMap<K, Arc<Semaphore>>>);

impl<K: Hash + Eq> Semaphores<K> {
    fn of(&self, key: K, permits: usize) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        }
        all.entry(key).or_insert_with(|| Arc::new(Semaphore::new(permits))).clone()
    }
}

impl Poster {
    pub(super) fn new(allowed_hosts: Vec<String>) -> Self {
        Self {
            guard: Arc::new(AddressGuard::new(allowed_hosts)),
            client: OnceLock::new(),
            posts: Semaphore::new(POSTS_AT_ONCE),
            callers: Semaphores(Mutex::default()),
            receivers: Semaphores(Mutex::default()),
        }
    }

    /// Refuses a URL that can be seen to be wrong. What a name resolves to is checked at each post.
    pub(super) fn check(&self, url: &str) -> Result<(), A2AError> {
        self.guard.check(url).map(drop)
    }

    /// Waits until a caller may post to a receiver. It may for as long as it keeps the result.
    pub(super) async fn slot(
        &self,
        caller: &Id,
        url: &str,
    ) -> Result<impl Sized + use<'_>, A2AError> {
        let origin = self.guard.check(url)?.origin();
        let receiver = self.receivers.of((caller.clone(), origin), POSTS_TO_ONE_RECEIVER);
        // Anonymous callers share one name, so they have only the limit in all.
        let share = if caller.is_empty() { POSTS_AT_ONCE } else { POSTS_OF_ONE_CALLER };
        let caller = self.callers.of(caller.clone(), share);
        Ok((
            receiver.acquire_owned().await,
            caller.acquire_owned().await,
            self.posts.acquire().await,
        ))
    }

    /// Gives the size of the body. A failure that another try may mend is `Unavailable`, and one
    /// that none ever will is `InvalidConfig`.
    pub(super) async fn post(
        &self,
        Webhook { config, version, .. }: &Webhook,
        event: &Arc<Entry>,
    ) -> Result<usize, A2AError> {
        let client =
            self.client.get_or_init(|| self.build_client()).as_ref().map_err(A2AError::clone)?;
        let url = self.guard.check(&config.url)?;

        let media_type = if *version == Version::V0_3 { "application/json" } else { A2A_JSON };
        let token = Some(config.token.expose().to_owned()).filter(|token| !token.is_empty());
        let authentication = config.authentication.as_ref().filter(|it| !it.credentials.is_empty());
        let authorization =
            authentication.map(|it| format!("{} {}", it.scheme, it.credentials.expose()));
        let secrets = [
            (HeaderName::from_static(NOTIFICATION_TOKEN_HEADER), token),
            (AUTHORIZATION, authorization),
        ];
        // These replace what reqwest makes of a password in the URL.
        let secrets =
            secrets.into_iter().filter_map(|(name, value)| Some((name, value?.try_into().ok()?)));
        let mut body = Vec::new();
        event.write_json(&mut body, *version);
        let bytes = body.len();

        let request =
            client.post(url).header(CONTENT_TYPE, media_type).headers(secrets.collect()).body(body);
        let status = request.send().await.map_err(failure)?.status();
        match status.as_u16() {
            200..300 => Ok(bytes),
            410 => Err(A2AError::invalid_config("the receiver is gone for good")),
            _ => Err(A2AError::new(
                ErrorKind::Unavailable,
                format!("the receiver answered {status}"),
            )),
        }
    }

    fn build_client(&self) -> Result<reqwest::Client, A2AError> {
        // A proxy or a redirect would take the request past the guard.
        let builder =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder.dns_resolver(self.guard.clone()).timeout(TIMEOUT).build().map_err(failure)
    }
}

fn failure(cause: reqwest::Error) -> A2AError {
    let mut chain =
        std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
    let is_final = cause.is_builder() || chain.any(|cause| cause.is::<NotPublic>());
    let kind = if is_final { ErrorKind::InvalidConfig } else { ErrorKind::Unavailable };
    // A webhook's URL often holds a secret.
    A2AError::new(kind, "the post failed").with_source(cause.without_url())
}
