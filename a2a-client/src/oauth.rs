//! The OAuth 2.0 client credentials grant (RFC 6749 §4.4).

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Secret, json, urls};
use async_trait::async_trait;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use crate::builder::ClientBuilder;
use crate::credentials::{CredentialProvider, FixedCredentials};
use crate::failure::connection_error;
use crate::network::Network;
use crate::retry::retry_after;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// How long before it expires a token is replaced, unless that is over half of its life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// Bearer tokens that an OAuth server issues to this program for its client id and secret.
///
/// A token is kept until shortly before it expires, or until an agent refuses it.
///
/// ```no_run
/// use a2akit_client::{A2AClient, OAuthClientCredentials};
///
/// # async fn run() -> Result<(), a2akit_core::A2AError> {
/// let tokens = OAuthClientCredentials::new("https://login.example/token", "planner", "s3cret")?
///     .scopes(["forecast:read"]);
/// let agent = "https://weather.example";
/// let client = A2AClient::builder().credentials(agent, tokens).connect(agent).await?;
/// # Ok(())
/// # }
/// ```
pub struct OAuthClientCredentials {
    token_url: Url,
    client_id: String,
    secret: Secret,
    secret_in_body: bool,
    scopes: Vec<String>,
    audience: String,
    network: Network,
    /// It is locked for the length of a fetch, so that calls share one.
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    token: Option<Token>,
    /// When the last fetch ended, and how.
    last_fetch: Option<(Instant, Result<HeaderMap, A2AError>)>,
}

struct Token {
    headers: HeaderMap,
    asked: Instant,
    lifetime: Duration,
}

impl OAuthClientCredentials {
    /// Takes the token endpoint, which must be `https` unless it is on loopback.
    pub fn new(
        token_url: &str,
        client_id: impl Into<String>,
        secret: impl Into<Secret>,
    ) -> Result<Self, A2AError> {
        Ok(Self {
            token_url: urls::parse_secure(token_url, "the token endpoint")?,
            client_id: client_id.into(),
            // One that is read from a file ends in a line break.
            secret: secret.into().expose().trim_end_matches(['\r', '\n']).into(),
            secret_in_body: false,
            scopes: Vec::new(),
            audience: String::new(),
            network: Network::default(),
            cache: Mutex::default(),
        })
    }

    /// Asks for these scopes.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Asks for a token whose `aud` is this, for the servers that take an `audience` parameter.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = audience.into();
        self
    }

    /// Sends the id and the secret in the form (`client_secret_post`), and not as HTTP Basic.
    pub fn secret_in_body(mut self) -> Self {
        self.secret_in_body = true;
        self
    }

    /// Trusts the certificate authorities in this PEM file for the endpoint, beside the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Result<Self, A2AError> {
        self.network = Network::new(ClientBuilder::default().ca_file(path))?;
        Ok(self)
    }

    async fn fetch(&self) -> Result<Token, A2AError> {
        let asked = Instant::now();
        // The kinds of a broken connection would tell the caller that the agent may have been called.
        let (status, reply, wait) = self
            .post()
            .await
            .map_err(|cause| self.failure(ErrorKind::Unavailable, cause.message()))?;
        if !status.is_success() || reply["error"].is_string() {
            return Err(self.refusal(status, &reply).with_retry_after(wait));
        }
        let unusable = |problem| self.failure(ErrorKind::InvalidConfig, problem);
        let token = reply["access_token"].as_str().filter(|token| !token.trim().is_empty());
        let token = token.ok_or_else(|| unusable("the answer has no access_token"))?;
        if reply["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            return Err(unusable("the answer's token_type is not Bearer"));
        }
        // Some servers write the number as a string.
        let seconds = &reply["expires_in"];
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok());
        let lifetime = seconds.and_then(|it| Duration::try_from_secs_f64(it.max(0.0)).ok());
        let headers = FixedCredentials::bearer(token).headers().await?;
        Ok(Token { headers, asked, lifetime: lifetime.unwrap_or(Duration::MAX) })
    }

    /// The endpoint's status, its JSON or else null, and the wait that it asks for.
    async fn post(&self) -> Result<(StatusCode, Value, Option<Duration>), A2AError> {
        let url = &self.token_url;
        let (scope, secret) = (self.scopes.join(" "), self.secret.expose());
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("scope", &scope),
            ("audience", &self.audience),
        ];
        let mut request = self.network.http(url)?.post(url.clone()).timeout(TIMEOUT);
        if self.secret_in_body {
            form.extend([("client_id", self.client_id.as_str()), ("client_secret", secret)]);
        } else {
            request = request.basic_auth(form_encoded(&self.client_id), Some(form_encoded(secret)));
        }
        form.retain(|(_, value)| !value.is_empty());
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let response = request.body(body).send().await.map_err(|it| connection_error(url, it))?;
        let (status, wait) = (response.status(), retry_after(response.headers()));
        let body = self.network.read_body(response, MAX_REPLY_BYTES, "for a token").await?;
        let text = json::checked_text(&body, json::Bounds::default()).unwrap_or_default();
        Ok((status, json::value(text).unwrap_or_default(), wait))
    }

    /// The error for an answer as in §5.2. Any other body goes unquoted, as it may echo the request.
    fn refusal(&self, status: StatusCode, reply: &Value) -> A2AError {
        let kind = match (status.as_u16(), reply["error"].as_str()) {
            (408 | 429 | 500.., _) => ErrorKind::Unavailable,
            (401, _) | (_, Some("invalid_client")) => ErrorKind::Unauthenticated,
            (403, _) | (_, Some("invalid_scope" | "unauthorized_client")) => {
                ErrorKind::PermissionDenied
            }
            _ => ErrorKind::InvalidConfig,
        };
        let secret = self.secret.expose();
        let is_harmless = |text: &&str| {
            secret.is_empty() || !(text.contains(secret) || text.contains(&form_encoded(secret)))
        };
        let said =
            ["error", "error_description"].map(|key| reply[key].as_str().filter(is_harmless));
        let status = format!("it answered HTTP {status}");
        let problem = said.iter().flatten().fold(status, |all, text| format!("{all}: {text:.300}"));
        self.failure(kind, &problem)
    }

    fn failure(&self, kind: ErrorKind, problem: &str) -> A2AError {
        let endpoint = urls::shown(&self.token_url);
        A2AError::new(kind, format!("no OAuth token came from {endpoint}: {problem}"))
    }
}

#[async_trait]
impl CredentialProvider for OAuthClientCredentials {
    async fn headers(&self) -> Result<HeaderMap, A2AError> {
        let asked = Instant::now();
        let mut cache = self.cache.lock().await;
        if let Some(headers) = cache.headers_lasting(RENEWAL_MARGIN) {
            return Ok(headers);
        }
        let outcome = match &cache.last_fetch {
            // Those who queued behind a fetch share its outcome, or each would wait out a time-out.
            Some((ended, outcome)) if *ended > asked => outcome.clone(),
            _ => {
                let fetched = self.fetch().await;
                let outcome = fetched.map(|token| cache.token.insert(token).headers.clone());
                cache.last_fetch = Some((Instant::now(), outcome.clone()));
                outcome
            }
        };
        // A token that could not be renewed is good for the rest of its life.
        outcome.or_else(|error| cache.headers_lasting(Duration::ZERO).ok_or(error))
    }

    async fn refresh(&self, refused: &HeaderMap) -> bool {
        // Another call may have replaced the token already.
        self.cache.lock().await.token.take_if(|token| token.headers == *refused);
        true
    }
}

impl Cache {
    fn headers_lasting(&self, margin: Duration) -> Option<HeaderMap> {
        let Token { headers, asked, lifetime } = self.token.as_ref()?;
        (asked.elapsed() < *lifetime - margin.min(*lifetime / 2)).then(|| headers.clone())
    }
}

impl fmt::Debug for OAuthClientCredentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("OAuthClientCredentials")
            .field("token_url", &urls::shown(&self.token_url))
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}

/// §2.3.1 wants the id and the secret encoded so before they go into HTTP Basic.
fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
