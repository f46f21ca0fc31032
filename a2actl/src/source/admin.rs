//! A client of the admin API, ours or EMQX's.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::urls::is_loopback;
use a2akit_core::{A2AError, CardDocument, ErrorKind, Secret};
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, AgentStatus, StatusSource};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::Url;

use super::listing::Row;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// As for a reply of an agent.
const REPLY_BYTES: usize = 384 << 20;

#[derive(Clone)]
pub(crate) struct AdminClient {
    http: reqwest::Client,
    /// Ends in `/api/v5`.
    base: String,
    token: Secret,
}

#[derive(Deserialize)]
struct CardOut {
    id: String,
    status: String,
    /// EMQX has none: its statuses all come from the connection.
    status_source: Option<String>,
    raw: String,
}

#[derive(Default, Deserialize)]
struct Refusal {
    message: String,
}

impl CardOut {
    fn into_row(self) -> Row {
        let status = self.status.parse().unwrap_or(AgentStatus::Unknown);
        let source = StatusSource::named(self.status_source.as_deref().unwrap_or("broker"));
        let entry = self.id.parse().and_then(|address| {
            let document = CardDocument::read(self.raw.as_bytes())?;
            Ok(Arc::new(AgentEntry::new(address, status, source, document)))
        });
        (self.id, entry)
    }
}

impl AdminClient {
    /// A token of the form `KEY:SECRET` is an API key of EMQX. Any other is a bearer token.
    pub fn new(
        url: &str,
        token: Secret,
        ca_pem: Option<&[u8]>,
        allow_plaintext: bool,
    ) -> Result<Self, A2AError> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        // It is not quoted, as it may hold a token.
        let url = Url::parse(url).ok().filter(is_plain).ok_or_else(|| {
            A2AError::invalid_config(
                "--admin-url must be like http://localhost:18083, with no token in it",
            )
        })?;
        if url.scheme() == "http" && !is_loopback(&url) && !allow_plaintext {
            return Err(A2AError::invalid_config(format!(
                "the admin token would reach {url} unencrypted: write https://, or on a network \
                 that you trust, give --allow-plaintext"
            )));
        }
        let base = url.as_str().trim_end_matches('/').trim_end_matches("/api/v5");
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(STALL_TIMEOUT)
            .read_timeout(STALL_TIMEOUT);
        if is_loopback(&url) {
            // A proxy would get the token, and reach its own loopback.
            http = http.no_proxy();
        }
        let unusable = |error| A2AError::invalid_config(format!("TLS cannot be set up: {error}"));
        if let Some(pem) = ca_pem {
            http =
                http.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem).map_err(unusable)?);
        }
        Ok(Self { http: http.build().map_err(unusable)?, base: format!("{base}/api/v5"), token })
    }

    pub(super) async fn list(&self) -> Result<Vec<Row>, A2AError> {
        let cards: Vec<CardOut> = self.read(self.request(Method::GET, "list")).await?;
        Ok(cards.into_iter().map(CardOut::into_row).collect())
    }

    pub(super) async fn get(&self, address: &AgentAddress) -> Result<Option<Row>, A2AError> {
        match self.read(self.card_request(Method::GET, address)?).await {
            Err(error) if error.kind() == ErrorKind::AgentNotFound => Ok(None),
            card => card.map(|card: CardOut| Some(card.into_row())),
        }
    }

    pub(super) async fn register(
        &self,
        address: &AgentAddress,
        card: &str,
    ) -> Result<(), A2AError> {
        self.send(self.card_request(Method::POST, address)?.json(&json!({"card": card}))).await?;
        let kept: CardOut = self.read(self.card_request(Method::GET, address)?).await?;
        if kept.raw != card {
            return Err(self.failure(ErrorKind::InvalidCard, "took the card, but returns another"));
        }
        Ok(())
    }

    pub(super) async fn delete(&self, address: &AgentAddress) -> Result<(), A2AError> {
        self.send(self.card_request(Method::DELETE, address)?).await.map(drop)
    }

    fn card_request(&self, method: Method, at: &AgentAddress) -> Result<RequestBuilder, A2AError> {
        if at.as_str().split('/').any(|part| matches!(part, "." | "..")) {
            let message = format!("no URL can name the address {at}: use MQTT instead");
            return Err(A2AError::invalid_config(message));
        }
        Ok(self.request(method, &format!("card/{at}")))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/a2a/cards/{path}", self.base));
        match self.token.expose().split_once(':') {
            Some((key, secret)) => request.basic_auth(key, Some(secret)),
            None => request.bearer_auth(self.token.expose()),
        }
    }

    async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, A2AError> {
        serde_json::from_slice(&self.body(self.send(request).await?).await?).map_err(|_| {
            let problem = "did not answer with cards; check the URL";
            self.failure(ErrorKind::InvalidAgentResponse, problem)
        })
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, A2AError> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.body(response).await.unwrap_or_default();
        let Refusal { message } = serde_json::from_slice(&body).unwrap_or_default();
        let (kind, advice) = match status {
            StatusCode::NOT_FOUND if message == crate::dashboard::CARD_NOT_FOUND => {
                (ErrorKind::AgentNotFound, "")
            }
            StatusCode::BAD_REQUEST => (ErrorKind::InvalidCard, ""),
            StatusCode::UNAUTHORIZED => (ErrorKind::Unavailable, "; check --admin-token"),
            _ => (ErrorKind::Unavailable, ""),
        };
        let answer = format!("answered {status}: {message:.1000}");
        Err(self.failure(kind, &format!("{}{advice}", answer.trim_end_matches(": "))))
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, A2AError> {
        let (declared, mut body) = (response.content_length().unwrap_or(0), Vec::new());
        while declared.max(body.len() as u64) <= REPLY_BYTES as u64 {
            match response.chunk().await.map_err(|error| self.unreachable(error))? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => return Ok(body),
            }
        }
        let problem = format!("answered with over the limit of {REPLY_BYTES} bytes");
        Err(self.failure(ErrorKind::LimitExceeded, &problem))
    }

    fn unreachable(&self, error: reqwest::Error) -> A2AError {
        let problem = format!("cannot be reached: {}", anyhow::Error::new(error).root_cause());
        self.failure(ErrorKind::Unreachable, &problem)
    }

    fn failure(&self, kind: ErrorKind, problem: &str) -> A2AError {
        A2AError::new(kind, format!("the admin API at {} {problem}", self.base))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_leaves_the_machine_only_over_tls_or_with_permission() {
        let new = |url, allow| AdminClient::new(url, "token".into(), None, allow).map(drop);
        let error = new("http://broker.example", false).unwrap_err();
        assert!(error.message().contains("--allow-plaintext"), "{error}");
        new("http://broker.example", true).unwrap();
        new("https://broker.example", false).unwrap();
        new("http://localhost", false).unwrap();
    }
}
