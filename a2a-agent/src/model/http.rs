//! What the providers share of HTTP: the client's settings, and errors that quote no secret.

use std::fmt::Display;
use std::time::Duration;

use a2akit_client::retry_after;
use a2akit_core::urls::is_loopback;
use a2akit_core::{A2AError, ErrorKind, Secret};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, StatusCode};
use url::Url;

use crate::clip;

/// How much of a server's words an error quotes.
pub(super) const QUOTED_BYTES: usize = 1000;
/// A shorter value is no secret, and hiding it would garble the quotation.
const SHORTEST_SECRET: usize = 6;

/// The error does not quote the URL, which may hold a secret.
pub(super) fn parse_base_url(text: &str) -> Result<Url, A2AError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        A2AError::invalid_config("the model's base URL must be like http://localhost:11434/v1")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(A2AError::invalid_config("the model's base URL must have no user or password"));
    }
    Ok(url)
}

/// A client that follows no redirect, which could take a key to another host.
pub(super) fn client(url: Option<&Url>) -> Result<Client, A2AError> {
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10));
    if url.is_some_and(is_loopback) {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .map_err(|cause| A2AError::invalid_config("HTTP cannot be set up").with_source(cause))
}

/// A header whose value is kept out of logs.
pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), A2AError> {
    let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
    else {
        let problem = format!("the model's header {name:?} has a character that HTTP forbids");
        return Err(A2AError::invalid_config(problem));
    };
    value.set_sensitive(true);
    Ok((name, value))
}

/// Makes errors that have a server's words as their source, which no caller sees. A server may echo
/// what it was sent, so the secrets are taken out.
#[derive(Clone, Default)]
pub(super) struct Errors {
    secrets: Vec<Secret>,
}

impl Errors {
    pub(super) fn hide(&mut self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET {
            self.secrets.push(secret.into());
        }
    }

    pub(super) fn quoting(&self, kind: ErrorKind, problem: &str, said: impl Display) -> A2AError {
        let mut said = format!("{said:#}");
        for secret in &self.secrets {
            said = said.replace(secret.expose(), "<secret>");
        }
        let said = a2akit_core::printable(clip(said.trim(), QUOTED_BYTES)).to_string();
        let error = A2AError::new(kind, problem);
        if said.is_empty() { error } else { error.with_source(said) }
    }

    pub(super) fn status(&self, status: StatusCode, headers: &HeaderMap, body: &str) -> A2AError {
        let kind = match status.as_u16() {
            400 | 413 | 415 | 422 => ErrorKind::InvalidParams,
            401 => ErrorKind::Unauthenticated,
            403 => ErrorKind::PermissionDenied,
            408 | 429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Internal,
        };
        let problem = format!("the model's server answered {status}");
        self.quoting(kind, &problem, body).with_retry_after(retry_after(headers))
    }

    pub(super) fn unreadable(&self, cause: impl Display) -> A2AError {
        self.quoting(ErrorKind::InvalidAgentResponse, "the model's reply cannot be read", cause)
    }

    /// The server has reported a failure within its stream, as it does when it is overloaded.
    pub(super) fn broke_off(&self, said: impl Display) -> A2AError {
        self.quoting(ErrorKind::Unavailable, "the model's server broke off its answer", said)
    }
}

/// The URL is left out, as its query may hold a key.
pub(super) fn connection_error(cause: reqwest::Error) -> A2AError {
    let (kind, problem) = if cause.is_connect() {
        (ErrorKind::Unreachable, "the model's server cannot be reached")
    } else {
        (ErrorKind::ConnectionLost, "the model's answer was cut off")
    };
    A2AError::new(kind, problem).with_source(cause.without_url())
}
