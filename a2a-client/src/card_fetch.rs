//! Fetching a card over HTTP, and keeping it for as long as its server allows.

use std::time::Duration;

use a2akit_core::protocol::Version;
use a2akit_core::urls::shown;
use a2akit_core::{A2AError, CardDocument, ErrorKind};
use backon::Retryable;
use reqwest::StatusCode;
use reqwest::header::{AGE, CACHE_CONTROL, ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH, LOCATION};
use tokio::time::Instant;
use url::Url;

use crate::credentials::with_credentials;
use crate::failure::{connection_error, parse_http_url, status_error};
use crate::network::Network;
use crate::retry::{backoff, retry_after, retry_delay};

const MAX_CARD_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_AGE: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub(crate) struct FetchedCard {
    pub(crate) url: Url,
    pub(crate) document: CardDocument,
    pub(crate) fresh_until: Instant,
    /// Where the redirects have led, which is the only place that its tag holds for.
    pub(crate) found_at: Url,
    tag: Option<HeaderValue>,
}

enum Hop {
    Card(Box<FetchedCard>),
    /// With how long it is known to hold.
    Redirect(Url, Duration),
}

impl Network {
    /// Fetches a card, unless `held` is still the one at the URL. None there is `AgentNotFound`.
    pub(crate) async fn get_card(
        &self,
        url: &Url,
        held: Option<&FetchedCard>,
    ) -> Result<FetchedCard, A2AError> {
        // A wrong URL or a stopped agent is worth reporting at once.
        let may_pass = |error: &A2AError| {
            matches!(
                error.kind(),
                ErrorKind::ConnectionLost | ErrorKind::Unavailable | ErrorKind::RateLimited
            )
        };
        let attempt = || self.follow_redirects(url, held.filter(|held| held.url == *url));
        let delays = backoff().with_max_times(self.settings.retries);
        attempt.retry(delays).when(may_pass).adjust(retry_delay).await
    }

    /// Redirects are followed here, so that each hop gets only its own origin's credentials.
    async fn follow_redirects(
        &self,
        first: &Url,
        held: Option<&FetchedCard>,
    ) -> Result<FetchedCard, A2AError> {
        let (mut url, mut way_holds) = (first.clone(), MAX_AGE);
        for _ in 0..=MAX_REDIRECTS {
            let held = held.filter(|held| held.found_at == url);
            let mut headers = self.headers(self.settings.version.unwrap_or(Version::V1_0))?;
            headers.extend(held.and_then(|held| held.tag.clone()).map(|tag| (IF_NONE_MATCH, tag)));
            let provider = self.provider(&url, None);
            match with_credentials(provider.as_deref(), headers, |headers| {
                self.get(&url, headers, held)
            })
            .await?
            {
                Hop::Card(card) => {
                    let fresh_until = card.fresh_until.min(Instant::now() + way_holds);
                    return Ok(FetchedCard { url: first.clone(), fresh_until, ..*card });
                }
                Hop::Redirect(next, holds) => {
                    url = parse_http_url(next.as_str(), ErrorKind::InvalidCard)?;
                    way_holds = way_holds.min(holds);
                }
            }
        }
        Err(A2AError::new(
            ErrorKind::InvalidCard,
            format!("{} is behind more than {MAX_REDIRECTS} redirects", shown(first)),
        ))
    }

    async fn get(
        &self,
        url: &Url,
        headers: HeaderMap,
        held: Option<&FetchedCard>,
    ) -> Result<Hop, A2AError> {
        let sent = self.http(url)?.get(url.clone()).headers(headers).send();
        let response = self
            .within(Some(self.settings.timeout), url, sent)
            .await?
            .map_err(|it| connection_error(url, it))?;
        let (status, headers) = (response.status(), response.headers());
        let location = headers.get(LOCATION).and_then(|value| url.join(value.to_str().ok()?).ok());
        if let Some(next) = location.filter(|_| status.is_redirection()) {
            let is_permanent = matches!(status.as_u16(), 301 | 308);
            let holds_on = is_permanent && !headers.contains_key(CACHE_CONTROL);
            return Ok(Hop::Redirect(next, if holds_on { MAX_AGE } else { freshness(headers) }));
        }
        let (fresh_until, tag) = (Instant::now() + freshness(headers), headers.get(ETAG).cloned());
        let wait = retry_after(headers);
        let body = self.read_body(response, MAX_CARD_BYTES, "for a card").await?;
        let card = match (status, held) {
            (StatusCode::NOT_MODIFIED, Some(held)) => FetchedCard { fresh_until, ..held.clone() },
            (StatusCode::OK, _) => FetchedCard {
                url: url.clone(),
                document: CardDocument::read(&body)?,
                fresh_until,
                found_at: url.clone(),
                tag,
            },
            (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::GONE, _) => {
                return Err(A2AError::new(
                    ErrorKind::AgentNotFound,
                    format!("there is no card at {}", shown(url)),
                ));
            }
            _ => return Err(status_error(url, status, &body).with_retry_after(wait)),
        };
        Ok(Hop::Card(card.into()))
    }
}

/// How long a response may be used without asking again.
fn freshness(headers: &HeaderMap) -> Duration {
    let text = |name| {
        let lines = headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
        lines.collect::<Vec<_>>().join(",").to_ascii_lowercase()
    };
    let directives = text(CACHE_CONTROL);
    let max_age = directives
        .split(',')
        .find_map(|it| it.trim().strip_prefix("max-age=")?.parse::<u64>().ok());
    let max_age = max_age
        .filter(|_| !directives.contains("no-cache") && !directives.contains("no-store"))
        .unwrap_or(0);
    Duration::from_secs(max_age.saturating_sub(text(AGE).parse().unwrap_or(0))).min(MAX_AGE)
}
