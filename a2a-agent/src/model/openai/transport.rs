//! The HTTP under async-openai. Its own retries by itself, loses the status of an error body that it
//! cannot read, and has no limit on a reply's size.

use std::sync::{Arc, OnceLock};

use a2akit_client::whole_sse_lines;
use a2akit_core::{A2AError, ErrorKind, Secret};
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::AUTHORIZATION;
use reqwest::{Body, Client, Request, Response};
use url::Url;

use crate::model::http::{self, Errors, QUOTED_BYTES};

const EVENT_BYTES: usize = 16 << 20;
/// async-openai reads ahead without bound, and a server may send comments for ever.
const REPLY_BYTES: usize = 256 << 20;

/// What goes with every request to one server.
#[derive(Clone)]
pub(super) struct Transport {
    pub(super) http: Client,
    pub(super) is_azure: bool,
    key: Secret,
    headers: Vec<(String, Secret)>,
    query: Vec<(String, Secret)>,
    errors: Errors,
}

impl Transport {
    pub(super) fn new(url: &Url) -> Result<Self, A2AError> {
        Ok(Self {
            http: http::client(Some(url))?,
            is_azure: false,
            key: Secret::default(),
            headers: Vec::new(),
            query: Vec::new(),
            errors: Errors::default(),
        })
    }

    pub(super) fn set_key(&mut self, key: &str) {
        self.errors.hide(key);
        self.key = key.into();
    }

    pub(super) fn add_header(&mut self, name: String, value: &str) {
        // A server would echo a token without its scheme.
        self.errors.hide(value.strip_prefix("Bearer ").unwrap_or(value));
        self.headers.push((name, value.into()));
    }

    pub(super) fn add_query(&mut self, name: String, value: &str) {
        self.errors.hide(value);
        self.query.push((name, value.into()));
    }

    fn prepare(&self, request: &mut Request) -> Result<(), A2AError> {
        let headers = request.headers_mut();
        headers.remove(AUTHORIZATION);
        match self.key.expose() {
            "" => {}
            key if self.is_azure => headers.extend([http::header("api-key", key)?]),
            key => headers.extend([http::header("authorization", &format!("Bearer {key}"))?]),
        }
        for (name, value) in &self.headers {
            let (name, value) = http::header(name, value.expose())?;
            headers.insert(name, value);
        }
        for (name, value) in &self.query {
            request.url_mut().query_pairs_mut().append_pair(name, value.expose());
        }
        Ok(())
    }
}

/// One request and its reply.
#[derive(Clone)]
pub(super) struct Exchange {
    transport: Arc<Transport>,
    /// Why the reply's body has ended early, of which async-openai passes nothing on.
    body_error: Arc<OnceLock<A2AError>>,
}

impl Exchange {
    pub(super) fn new(transport: Arc<Transport>) -> Self {
        Self { transport, body_error: Arc::default() }
    }

    pub(super) fn errors(&self) -> &Errors {
        &self.transport.errors
    }

    pub(super) async fn send(self, request: HttpRequestFactory) -> Result<Response, OpenAIError> {
        let response = self.execute(request.build().await?).await;
        Ok(self.in_whole_lines(response.map_err(|error| OpenAIError::Boxed(error.into()))?))
    }

    async fn execute(&self, mut request: Request) -> Result<Response, A2AError> {
        self.transport.prepare(&mut request)?;
        let mut response =
            self.transport.http.execute(request).await.map_err(http::connection_error)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        while body.len() < 4 * QUOTED_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        Err(self.errors().status(response.status(), response.headers(), &body))
    }

    /// The error that is behind one of async-openai's.
    pub(super) fn explain(&self, error: OpenAIError) -> A2AError {
        let own = match &error {
            OpenAIError::Boxed(boxed) => boxed.downcast_ref::<A2AError>(),
            OpenAIError::StreamError(_) => self.body_error.get(),
            _ => None,
        };
        own.cloned().unwrap_or_else(|| self.errors().unreadable(error))
    }

    /// async-openai hands the body straight to eventsource-stream, which is safe only on whole lines.
    fn in_whole_lines(self, response: Response) -> Response {
        let mut bytes = 0;
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(http::connection_error)?;
            bytes += chunk.len();
            if bytes > REPLY_BYTES {
                let problem = format!("the reply is over the limit of {REPLY_BYTES} bytes");
                return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
            }
            Ok(chunk)
        });
        let lines = whole_sse_lines(Box::pin(chunks), EVENT_BYTES).inspect_err(move |cause| {
            self.body_error.get_or_init(|| match cause.kind() {
                ErrorKind::ConnectionLost => cause.clone(),
                ErrorKind::LimitExceeded => {
                    let problem = format!("the model's server sent too much: {}", cause.message());
                    A2AError::new(cause.kind(), problem)
                }
                _ => self.errors().unreadable(cause),
            });
        });
        ::http::Response::new(Body::wrap_stream(lines)).into()
    }
}
