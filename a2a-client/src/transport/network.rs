//! HTTP, with the client's limits, and its credentials for the origins that they belong to.

use std::sync::OnceLock;
use std::time::Duration;

use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind};
use backon::Retryable;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::{Host, Origin, Url};

use crate::ClientBuilder;
use crate::route::backoff;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than servers keep an idle connection, so that a request never races its closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_CARD_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 5;

/// A client's connections, credentials and limits, as a resolver gets them to fetch cards with.
#[derive(Default)]
pub struct Network {
    pub(crate) settings: ClientBuilder,
    headers: HeaderMap,
    tokens: Vec<(Origin, HeaderValue)>,
    /// One for this machine, which no proxy can reach, and one for everywhere else.
    clients: [OnceLock<Result<Client, A2AError>>; 2],
}

impl Network {
    pub(crate) fn new(settings: ClientBuilder) -> Result<Self, A2AError> {
        let wrong = |what: &str| {
            A2AError::new(ErrorKind::InvalidConfig, format!("{what} cannot be sent in a header"))
        };
        let mut network = Self::default();
        for (name, value) in &settings.headers {
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
            let (name, value) = header.ok_or_else(|| wrong(name))?;
            network.headers.append(name, value);
        }
        for (origin, token) in &settings.tokens {
            let header = HeaderValue::try_from(format!("Bearer {}", token.expose().trim()));
            let mut header = header.map_err(|_| wrong("the token"))?;
            header.set_sensitive(true);
            network
                .tokens
                .push((parse_http_url(origin, ErrorKind::InvalidConfig)?.origin(), header));
        }
        Ok(Self { settings, ..network })
    }

    pub(super) fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, A2AError> {
        let is_local = is_loopback(url);
        let client =
            self.clients[usize::from(is_local)].get_or_init(|| self.build_client(is_local));
        let request = client.as_ref().map_err(A2AError::clone)?.request(method, url.clone());
        let request =
            request.header(VERSION_HEADER, HeaderValue::from_static(Version::V1_0.as_str()));
        Ok(match self.tokens.iter().find(|(origin, _)| *origin == url.origin()) {
            Some((_, token)) => request.header(AUTHORIZATION, token),
            None => request,
        })
    }

    fn build_client(&self, is_local: bool) -> Result<Client, A2AError> {
        let builder = Client::builder()
            .user_agent(concat!("a2akit/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers.clone())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if is_local { builder.no_proxy() } else { builder }.build().map_err(|cause| {
            A2AError::new(ErrorKind::InvalidConfig, "HTTP cannot be set up").with_source(cause)
        })
    }

    /// Waits for something from `url`, for no longer than `patience` if there is one.
    pub(super) async fn within<T>(
        &self,
        patience: Option<Duration>,
        url: &Url,
        waiting: impl Future<Output = T>,
    ) -> Result<T, A2AError> {
        let Some(patience) = patience else { return Ok(waiting.await) };
        let silent = |_| {
            A2AError::new(
                ErrorKind::Timeout,
                format!("{} sent nothing for {patience:?}", shown(url)),
            )
        };
        tokio::time::timeout(patience, waiting).await.map_err(silent)
    }

    pub(super) async fn read_body(
        &self,
        mut response: Response,
        max_bytes: usize,
    ) -> Result<Vec<u8>, A2AError> {
        let url = response.url().clone();
        let mut body = Vec::new();
        let mut expected = response.content_length().unwrap_or(0);
        while expected <= max_bytes as u64 {
            let chunk = self.within(Some(self.settings.timeout), &url, response.chunk()).await?;
            let Some(chunk) = chunk.map_err(|cause| connection_error(&url, cause))? else {
                return Ok(body);
            };
            body.extend_from_slice(&chunk);
            expected = body.len() as u64;
        }
        let problem =
            format!("the reply from {} is over the limit of {max_bytes} bytes", shown(&url));
        Err(A2AError::new(ErrorKind::LimitExceeded, problem))
    }

    /// Fetches what may be a card. Nothing at the URL is an `AgentNotFound` error.
    pub(crate) async fn get_card(&self, url: Url) -> Result<Vec<u8>, A2AError> {
        // A wrong URL or a stopped agent is worth reporting at once.
        let may_pass = |error: &A2AError| {
            matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Unavailable)
        };
        (|| self.follow_redirects(url.clone()))
            .retry(backoff().with_max_times(self.settings.retries))
            .when(may_pass)
            .await
    }

    /// Redirects are followed here, so that each hop gets only its own origin's credentials.
    async fn follow_redirects(&self, mut url: Url) -> Result<Vec<u8>, A2AError> {
        for _ in 0..=MAX_REDIRECTS {
            let sent = self.within(
                Some(self.settings.timeout),
                &url,
                self.request(Method::GET, &url)?.send(),
            );
            let response = sent.await?.map_err(|cause| connection_error(&url, cause))?;
            let status = response.status();
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|value| url.join(value.to_str().ok()?).ok());
            if let Some(next) = location.filter(|_| status.is_redirection()) {
                url = parse_http_url(next.as_str(), ErrorKind::InvalidCard)?;
                continue;
            }
            let body = self.read_body(response, MAX_CARD_BYTES).await?;
            return match status {
                StatusCode::OK => Ok(body),
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::GONE => {
                    Err(A2AError::new(
                        ErrorKind::AgentNotFound,
                        format!("there is no card at {}", shown(&url)),
                    ))
                }
                _ => Err(status_error(&url, status, &body)),
            };
        }
        let problem = format!("{} is behind more than {MAX_REDIRECTS} redirects", shown(&url));
        Err(A2AError::new(ErrorKind::InvalidCard, problem))
    }
}

/// Reads an `http` or `https` URL. The error does not quote it, as it may hold a password.
pub(crate) fn parse_http_url(text: &str, kind: ErrorKind) -> Result<Url, A2AError> {
    let wrong = |problem: &dyn std::fmt::Display| {
        A2AError::new(
            kind,
            format!("the agent's URL must be like http://localhost:8080: {problem}"),
        )
    };
    let url = Url::parse(text).map_err(|cause| wrong(&cause))?;
    if matches!(url.scheme(), "http" | "https") {
        Ok(url)
    } else {
        Err(wrong(&"its scheme is neither http nor https"))
    }
}

/// The URL without the credentials and the query, which may be secret.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

pub(super) fn connection_error(url: &Url, cause: reqwest::Error) -> A2AError {
    let (kind, what) = match cause.is_connect() {
        true => (ErrorKind::Unreachable, "cannot connect to"),
        false => (ErrorKind::ConnectionLost, "lost the connection to"),
    };
    let cause = cause.without_url();
    let chain =
        std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
    let root = chain.last().map(ToString::to_string).unwrap_or_default();
    A2AError::new(kind, format!("{what} {}: {root}", shown(url)))
}

/// The error for a response that is not A2A's, such as a proxy's page.
pub(super) fn status_error(url: &Url, status: StatusCode, body: &[u8]) -> A2AError {
    let kind = match status.as_u16() {
        401 => ErrorKind::Unauthenticated,
        403 => ErrorKind::PermissionDenied,
        413 => ErrorKind::LimitExceeded,
        408 | 429 | 502..=504 => ErrorKind::Unavailable,
        _ => ErrorKind::InvalidAgentResponse,
    };
    let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
    let start = start.split_whitespace().collect::<Vec<_>>().join(" ");
    A2AError::new(kind, format!("{} answered HTTP {status}: {start}", shown(url)))
}
