//! A client's credentials, and the agents that they may go to.

use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Secret};
use async_trait::async_trait;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::{Origin, Url};

use crate::failure::parse_http_url;

/// Gives the credentials for a request. It is asked for each one, reconnects and cards included.
#[async_trait]
pub trait CredentialProvider: Send + Sync + 'static {
    /// The headers to send.
    async fn headers(&self) -> Result<HeaderMap, A2AError>;

    /// Called once after an agent has refused these headers. Tells whether a second try, with new
    /// ones, is worthwhile.
    async fn refresh(&self, _refused: &HeaderMap) -> bool {
        false
    }
}

/// Credentials that never change.
#[derive(Clone, Debug)]
pub struct FixedCredentials {
    header: String,
    value: Secret,
}

impl FixedCredentials {
    /// A bearer token.
    pub fn bearer(token: impl Into<Secret>) -> Self {
        Self::api_key("Authorization", format!("Bearer {}", token.into().expose().trim()))
    }

    /// A key in the header with this name.
    pub fn api_key(header: impl Into<String>, key: impl Into<Secret>) -> Self {
        Self { header: header.into(), value: key.into() }
    }
}

#[async_trait]
impl CredentialProvider for FixedCredentials {
    async fn headers(&self) -> Result<HeaderMap, A2AError> {
        Ok([header(&self.header, self.value.expose().trim())?].into_iter().collect())
    }
}

/// A header whose value is kept out of `Debug` output and errors.
pub(crate) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), A2AError> {
    let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    let wrong = || {
        A2AError::invalid_config(format!("the header {name} has a character that no header can"))
    };
    let (name, mut value) = pair.ok_or_else(wrong)?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// A provider, with the scope that its user named.
#[derive(Clone)]
pub(crate) struct Scoped(pub(crate) String, pub(crate) Arc<dyn CredentialProvider>);

impl fmt::Debug for Scoped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<credentials>")
    }
}

pub(crate) enum Scope {
    Origin(Origin),
    /// `ORG`, `ORG/UNIT` or `ORG/UNIT/AGENT` on the broker, with a slash at its end.
    Addresses(String),
}

impl Scope {
    pub(crate) fn parse(text: &str) -> Result<Self, A2AError> {
        let prefix = text.trim_end_matches('/');
        let is_word = |word: &str| {
            !word.is_empty()
                && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
        };
        // A bare word could as well be a host name.
        if text.contains('/') && prefix.split('/').all(is_word) && prefix.split('/').count() <= 3 {
            return Ok(Self::Addresses(format!("{prefix}/")));
        }
        let url = parse_http_url(text, ErrorKind::InvalidConfig).map_err(|_| {
            A2AError::invalid_config(
                "credentials need an origin like https://agents.example, \
                 or a broker prefix like com.example/",
            )
        })?;
        Ok(Self::Origin(url.origin()))
    }

    /// Whether credentials may go to this URL, of the agent with this address on the broker.
    pub(crate) fn covers(&self, url: &Url, address: Option<&str>) -> bool {
        match self {
            Self::Origin(origin) => *origin == url.origin(),
            Self::Addresses(prefix) => {
                address.is_some_and(|address| format!("{address}/").starts_with(prefix))
            }
        }
    }
}

/// Makes a request with the provider's headers, and once more with fresh ones if they are refused.
pub(crate) async fn with_credentials<T, Attempt: Future<Output = Result<T, A2AError>>>(
    provider: Option<&dyn CredentialProvider>,
    headers: HeaderMap,
    attempt: impl Fn(HeaderMap) -> Attempt,
) -> Result<T, A2AError> {
    let Some(provider) = provider else { return attempt(headers).await };
    let mut may_refresh = true;
    loop {
        let mut credentials = provider.headers().await.map_err(provider_error)?;
        credentials.values_mut().for_each(|value| value.set_sensitive(true));
        let mut all = headers.clone();
        all.extend(credentials.clone());
        let refusal = match attempt(all).await {
            Err(error) if error.kind() == ErrorKind::Unauthenticated => error,
            outcome => return outcome,
        };
        if !(std::mem::take(&mut may_refresh) && provider.refresh(&credentials).await) {
            return Err(refusal);
        }
    }
}

/// That the token's issuer cannot be reached says nothing about the agent.
fn provider_error(error: A2AError) -> A2AError {
    match error.kind() {
        ErrorKind::Unreachable => A2AError::new(ErrorKind::Unavailable, error.message()),
        _ => error,
    }
}
