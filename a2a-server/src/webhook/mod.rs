//! One HTTP post to a webhook, and the guard on where it may go.

mod guard;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use a2akit_core::protocol::{A2A_JSON, NOTIFICATION_TOKEN_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use tokio::sync::Semaphore;

use self::guard::{Guard, NotPublic};
use crate::storage::Webhook;

const TIMEOUT: Duration = Duration::from_secs(15);
/// Keeps dead receivers from taking every file descriptor.
const POSTS_AT_ONCE: usize = 512;

pub(crate) struct Poster {
    guard: Arc<Guard>,
    /// Built at the first post, as most agents never make one.
    client: OnceLock<Result<reqwest::Client, A2AError>>,
    posts: Semaphore,
}

impl Poster {
    pub(crate) fn new(allowed_hosts: Vec<String>) -> Self {
        Self {
            guard: Arc::new(Guard::new(allowed_hosts)),
            client: OnceLock::new(),
            posts: Semaphore::new(POSTS_AT_ONCE),
        }
    }

    /// Refuses a URL that can be seen to be wrong. What a name resolves to is checked at each post.
    pub(crate) fn check(&self, url: &str) -> Result<(), A2AError> {
        self.guard.check(url).map(drop)
    }

    /// A failure that another try may mend is `Unavailable`.
    pub(crate) async fn post(
        &self,
        Webhook { config, version }: &Webhook,
        body: Bytes,
    ) -> Result<(), A2AError> {
        let client =
            self.client.get_or_init(|| self.build_client()).as_ref().map_err(A2AError::clone)?;
        let media_type = if *version == Version::V0_3 { "application/json" } else { A2A_JSON };
        let mut request =
            client.post(self.guard.check(&config.url)?).header(CONTENT_TYPE, media_type).body(body);
        if !config.token.is_empty() {
            request = request.header(NOTIFICATION_TOKEN_HEADER, config.token.expose());
        }
        if let Some(it) = config.authentication.as_ref().filter(|it| !it.credentials.is_empty()) {
            request =
                request.header(AUTHORIZATION, format!("{} {}", it.scheme, it.credentials.expose()));
        }
        let _turn = self.posts.acquire().await;
        let status = request.send().await.map_err(failure)?.status();
        match status.as_u16() {
            200..300 => Ok(()),
            410 => Err(A2AError::new(ErrorKind::InvalidConfig, "the receiver is gone for good")),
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
