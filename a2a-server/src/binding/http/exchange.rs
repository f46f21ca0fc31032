//! What every binding on HTTP does between a request's headers and the agent's reply.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Request};
use axum::body::Body;
use axum::extract::OriginalUri;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::reach::Reach;
use crate::auth::Caller;
use crate::endpoint::{
    AgentTable, BudgetedStream, CallerKey, Endpoint, Reservation, SiteUrl, needs_version,
};
use crate::handler::{Binding, CallInfo, Reply};
use crate::limits::{Limits, too_large};

static VERSION: HeaderName = HeaderName::from_static(VERSION_HEADER);

/// The `Retry-After` of a 429 or a 503 whose error names no time.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);

/// The agents that one server serves, and the URL by which they are reached.
pub(crate) struct Site {
    pub(crate) agents: AgentTable,
    pub(crate) reach: Reach,
    pub(crate) scheme: &'static str,
}

/// An agent's reply, within the memory budget.
pub(super) enum Answer {
    /// Encode the result into the buffer, and pass that to [`Reservation::hold`].
    Response {
        result: a2akit_core::Response,
        buffer: Vec<u8>,
    },
    Stream(BudgetedStream),
}

/// One request on its way to an agent.
pub(super) struct Exchange {
    site: Arc<Site>,
    /// The agent whose URL was called. The request's tenant may yet name another.
    pub(super) agent: Arc<Endpoint>,
    pub(super) parts: Parts,
    peer_address: Option<SocketAddr>,
    /// The caller, if `agent` has authenticated them.
    caller: Option<Caller>,
    /// The memory that the call holds: first its request, and then its reply.
    pub(super) memory: Reservation,
    /// For the response: the challenge after a refusal, or the extensions in use.
    reply_headers: Vec<(HeaderName, HeaderValue)>,
}

impl Exchange {
    pub(super) fn new(
        site: Arc<Site>,
        agent: Arc<Endpoint>,
        parts: Parts,
        peer_address: Option<SocketAddr>,
    ) -> Self {
        let memory = agent.budget.reservation(CallerKey::Unknown);
        Self { site, agent, parts, peer_address, caller: None, memory, reply_headers: Vec::new() }
    }

    /// The limits of the agent whose URL was called.
    pub(super) fn limits(&self) -> &Limits {
        &self.agent.limits
    }

    pub(super) fn check_host(&self) -> Result<(), A2AError> {
        self.site.reach.check(&self.parts)
    }

    /// The checks that come before the body is read. Where only the body tells which agent is meant,
    /// the caller must be known to one of them.
    pub(super) async fn admit(&mut self) -> Result<(), A2AError> {
        self.check_host()?;
        let refusal = match self.agent.authenticate(&self.parts.headers).await {
            Ok(caller) => {
                self.memory.charge_to(CallerKey::new(&caller, self.peer_address));
                self.caller = Some(caller);
                return Ok(());
            }
            Err(refusal) => refusal,
        };
        for tenant in self.site.agents.tenants_with_own_access(&self.agent) {
            if let Ok(caller) = tenant.authenticate(&self.parts.headers).await {
                self.memory.charge_to(CallerKey::new(&caller, self.peer_address));
                return Ok(());
            }
        }
        self.reply_headers = challenges(&self.agent, &refusal);
        Err(refusal)
    }

    /// The version that the caller names, in a header or else in the query.
    pub(super) fn version(&self) -> Result<Option<Version>, A2AError> {
        let in_query = || {
            let query = self.parts.uri.query()?;
            let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER)).map(|(_, text)| text)
        };
        let in_header = self.parts.headers.get(&VERSION).map(|it| it.to_str().unwrap_or("?"));
        let unknown = |text| needs_version(&format!("this agent does not speak A2A {text:.20}"));
        let named = in_header.or_else(in_query).filter(|text| !text.is_empty());
        named.map(|text| Version::parse(text).ok_or_else(|| unknown(text))).transpose()
    }

    /// The server's base URL, as this request reached it.
    pub(super) fn site_url(&self) -> Result<String, A2AError> {
        let whole_path = self.parts.extensions.get::<OriginalUri>().map(|uri| uri.path());
        let nested_at = whole_path.and_then(|path| path.strip_suffix(self.parts.uri.path()));
        self.site.reach.base_url(&self.parts, self.site.scheme, nested_at.unwrap_or_default())
    }

    /// Calls the agent that the request is for. `bytes` is the request's size on the wire.
    pub(super) async fn call(
        &mut self,
        binding: Binding,
        version: Version,
        mut request: Request,
        bytes: usize,
    ) -> Result<Answer, A2AError> {
        let tenant = self.site.agents.by_tenant(&self.agent, request.tenant_mut().as_ref())?;
        let agent = tenant.as_ref().unwrap_or(&self.agent);
        let is_known = tenant.as_ref().is_none_or(|it| it.trusts_callers_of(&self.agent));
        let caller = match self.caller.take() {
            Some(caller) if is_known => caller,
            _ => agent.authenticate(&self.parts.headers).await.inspect_err(|refusal| {
                self.reply_headers = challenges(agent, refusal);
            })?,
        };
        if bytes > agent.limits.request_bytes {
            return Err(too_large("the request", "request_bytes", agent.limits.request_bytes));
        }
        if let Some(list) = agent.active_extensions(&self.parts.headers)
            && let Ok(list) = list.parse()
        {
            self.reply_headers.push((HeaderName::from_static(version.extensions_header()), list));
        }
        let mut values = Extensions::new();
        if matches!(request, Request::GetExtendedAgentCard(_)) {
            values.insert(SiteUrl(self.site_url()?));
        }
        let mut headers = std::mem::take(&mut self.parts.headers);
        let operation = request.operation();
        let returns_early = request.as_send().is_some_and(|it| it.configuration.return_immediately);
        if returns_early || operation.is_streaming() {
            unshare(&mut headers);
        }
        let peer_address = self.peer_address;
        let mut call =
            CallInfo { caller, operation, headers, version, binding, peer_address, values };
        self.memory.hand_over(&mut call, &request);
        Ok(match agent.call(call, request).await? {
            Reply::Response(result) => {
                let buffer = self.memory.fit_response(&result).await?;
                Answer::Response { result, buffer }
            }
            Reply::Stream(events) => {
                Answer::Stream(BudgetedStream::new(events, self.memory.sibling(), operation))
            }
        })
    }

    /// Notes when the caller may try again, if the error or its status says that it may.
    pub(super) fn note_retry_after(&mut self, error: &A2AError) {
        let is_busy = matches!(error.kind().http_status(), 429 | 503);
        if let Some(wait) = error.retry_after().or(is_busy.then_some(DEFAULT_RETRY_AFTER)) {
            let seconds = wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into());
            self.reply_headers.push((RETRY_AFTER, seconds.into()));
        }
    }

    /// Adds the headers that the call has given rise to.
    pub(super) fn finish(&mut self, mut response: Response) -> Response {
        for (name, value) in self.reply_headers.drain(..) {
            response.headers_mut().append(name, value);
        }
        response
    }
}

/// The `WWW-Authenticate` headers that go with an agent's refusal.
fn challenges(agent: &Endpoint, refusal: &A2AError) -> Vec<(HeaderName, HeaderValue)> {
    if refusal.kind() != ErrorKind::Unauthenticated {
        return Vec::new();
    }
    let authenticators = agent.access.authenticators.iter();
    authenticators.filter_map(|it| Some((WWW_AUTHENTICATE, it.challenge().parse().ok()?))).collect()
}

/// Copies the values out of the buffer that they were read into, which is 8 KiB or more and would
/// otherwise live as long as the turn.
fn unshare(headers: &mut HeaderMap) {
    for value in headers.values_mut() {
        if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
            copy.set_sensitive(value.is_sensitive());
            *value = copy;
        }
    }
}

pub(super) fn status_of(error: &A2AError) -> StatusCode {
    StatusCode::from_u16(error.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

/// An error as text, for a request that is not in any binding.
pub(crate) fn plain_error(error: &A2AError) -> Response {
    (status_of(error), error.to_string()).into_response()
}

pub(super) fn response(status: StatusCode, media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
