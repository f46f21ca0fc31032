//! What every binding on HTTP does between a request's headers and the service's reply.

use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Request};
use axum::body::Body;
use axum::extract::OriginalUri;
use axum::response::Response;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Routes;
use crate::card::Place;
use crate::context::Origin;
use crate::limits::too_large;
use crate::service::{Reply, Service, needs_version};
use crate::telemetry::Binding;
use crate::{Caller, Limits};

static VERSION: HeaderName = HeaderName::from_static(VERSION_HEADER);

/// One request on its way to an agent.
pub(super) struct Exchange<'a> {
    routes: &'a Routes,
    pub(super) parts: Parts,
    binding: Binding,
    caller: Option<Caller>,
    /// For the response: the challenge after a refusal, or the extensions in use.
    reply_headers: Option<HeaderMap>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(routes: &'a Routes, parts: Parts, binding: Binding) -> Self {
        Self { routes, parts, binding, caller: None, reply_headers: None }
    }

    /// The limits of the agent whose URL was called.
    pub(super) fn limits(&self) -> &'a Limits {
        &self.routes.agent.service.engine.limits
    }

    /// The checks that come before the body is read. Where only the body tells which agent is meant,
    /// the caller must be known to one of them, and is authenticated again later.
    pub(super) async fn admit(&mut self) -> Result<(), A2AError> {
        let Routes { site, agent, .. } = self.routes;
        site.reach.check(&self.parts)?;
        let caller = self.authenticate(&agent.service).await;
        if !site.has_tenants_behind(agent) {
            return caller.map(|caller| self.caller = Some(caller));
        }
        for tenant in site.agents.iter().skip(1).filter(|_| caller.is_err()) {
            if tenant.service.authenticate(&self.parts.headers).await.is_ok() {
                self.reply_headers = None;
                return Ok(());
            }
        }
        caller.map(drop)
    }

    async fn authenticate(&mut self, service: &Service) -> Result<Caller, A2AError> {
        let caller = service.authenticate(&self.parts.headers).await;
        if caller.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unauthenticated) {
            for challenge in
                service.authenticators.iter().filter_map(|it| it.challenge().parse().ok())
            {
                self.reply_headers.get_or_insert_default().append(WWW_AUTHENTICATE, challenge);
            }
        }
        caller
    }

    /// The version that the caller names, in a header or else in the query.
    pub(super) fn version(&self) -> Result<Option<Version>, A2AError> {
        named_version(&self.parts)
    }

    /// Calls the agent that the request is for. `bytes` is the request's size on the wire.
    pub(super) async fn call(
        &mut self,
        mut request: Request,
        version: Version,
        bytes: usize,
    ) -> Result<Reply, A2AError> {
        let agent = self.routes.site.choose(&self.routes.agent, request.tenant_mut().as_ref())?;
        let service = &agent.service;
        let caller = match self.caller.take() {
            Some(caller) => caller,
            None => self.authenticate(service).await?,
        };
        if bytes > service.engine.limits.request_bytes {
            return Err(too_large(
                "the request",
                "request_bytes",
                service.engine.limits.request_bytes,
            ));
        }
        let extensions = service.active_extensions(&self.parts.headers);
        if let Some(Ok(list)) = (!extensions.is_empty()).then(|| extensions.parse()) {
            self.reply_headers.get_or_insert_default().insert(version.extensions_header(), list);
        }
        let needs_url = matches!(request, Request::GetExtendedAgentCard(_));
        let site_url = if needs_url { self.routes.site_url(&self.parts)? } else { String::new() };
        let mut headers = std::mem::take(&mut self.parts.headers);
        let returns_early = request.as_send().is_some_and(|it| it.configuration.return_immediately);
        if returns_early || request.operation().is_streaming() {
            unshare(&mut headers);
        }
        let origin =
            Origin { caller, headers, version, binding: self.binding, names_its_tasks: false };
        service
            .call(origin, request, Place { site_url: &site_url, name: agent.name.as_ref() })
            .await
    }

    /// Adds the headers that the call has given rise to.
    pub(super) fn finish(self, mut response: Response) -> Response {
        if let Some(headers) = self.reply_headers {
            response.headers_mut().extend(headers);
        }
        response
    }
}

impl Routes {
    /// The server's base URL, as this request reached it.
    pub(super) fn site_url(&self, request: &Parts) -> Result<String, A2AError> {
        let whole_path = request.extensions.get::<OriginalUri>().map(|uri| uri.path());
        let mounted_at =
            whole_path.and_then(|path| path.strip_suffix(request.uri.path())).unwrap_or_default();
        self.site.reach.base_url(request, self.site.scheme, mounted_at)
    }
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

pub(super) fn named_version(request: &Parts) -> Result<Option<Version>, A2AError> {
    let in_query = || {
        let mut pairs = request.uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER)).map(|(_, value)| value)
    };
    let in_header = request.headers.get(&VERSION).map(|value| value.to_str().unwrap_or("?"));
    let unknown = |text| needs_version(&format!("this agent does not speak A2A {text:.20}"));
    let named = in_header.or_else(in_query).filter(|text| !text.is_empty());
    named.map(|text| Version::parse(text).ok_or_else(|| unknown(text))).transpose()
}

pub(super) fn status_of(error: &A2AError) -> StatusCode {
    StatusCode::from_u16(error.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

pub(super) fn json_response(
    status: StatusCode,
    media_type: &'static str,
    body: Vec<u8>,
) -> Response {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
