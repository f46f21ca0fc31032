//! One attempt at a call, over the interface that was chosen from the agent's card.
//!
//! `peer` and `call` say what is sent where. `http`, `grpc` and `mqtt` each carry it on a binding,
//! and this file adds what they share: credentials, the span, and the check of the task's id.
//! Nothing here knows of retries, streams that mend, or the client.

mod call;
mod endpoint;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod keep_alive;
#[cfg(feature = "mqtt")]
mod mqtt;
mod peer;
mod reply;

use std::sync::Arc;

use a2akit_core::protocol::IDEMPOTENCY_HEADER;
use a2akit_core::telemetry::{SPANS, clipped, record_failure, write_trace_context};
use a2akit_core::urls::shown;
use a2akit_core::{A2AError, ErrorKind, Event, Operation, Response};
use futures::{StreamExt, TryFutureExt};
use reqwest::header::HeaderMap;
use tracing::Instrument;
use tracing::field::Empty;

pub(crate) use self::call::{Call, Events, Series};
use self::peer::Binding;
pub(crate) use self::peer::Peer;
use crate::credentials::{header, with_credentials};
use crate::failure::{check_task_id, invalid_response};

impl Call {
    pub(crate) async fn unary<T: TryFrom<Response, Error = A2AError>>(
        mut self,
    ) -> Result<T, A2AError> {
        let (headers, call) = (self.prepare()?, &self);
        let attempt = |headers| async move {
            let response = match &call.peer.binding {
                Binding::JsonRpc | Binding::Rest => http::unary(call, headers).await?,
                #[cfg(feature = "mqtt")]
                Binding::Mqtt => mqtt::unary(call, headers).await?,
                #[cfg(feature = "grpc")]
                Binding::Grpc => grpc::unary(call, headers).await?,
                Binding::InProcess(agent) => agent.call((*call.request).clone(), headers).await?,
            };
            if let Response::Task(task) | Response::SentTask(task) = &response {
                if task.id.is_empty() && !task.state().is_terminal() {
                    return Err(invalid_response("holds a task with no id"));
                }
                check_task_id(call.request.task_id(), Some(&task.id))?;
            }
            Ok(response)
        };
        call.authorized(headers, attempt).await?.try_into()
    }

    /// Opens a stream and waits for its first event, as until then there is no task to resume.
    pub(crate) async fn open(mut self) -> Result<(Event, Events), A2AError> {
        let (headers, call) = (self.prepare()?, &self);
        let attempt = |headers| async move {
            let mut events = match &call.peer.binding {
                Binding::JsonRpc | Binding::Rest => http::stream(call, headers).await?,
                #[cfg(feature = "mqtt")]
                Binding::Mqtt => mqtt::stream(call, headers).await?,
                #[cfg(feature = "grpc")]
                Binding::Grpc => grpc::stream(call, headers).await?,
                Binding::InProcess(agent) => agent.stream((*call.request).clone(), headers).await?,
            };
            let first =
                call.peer.network.within(call.timeout(), &call.peer.url, events.next()).await?;
            let closed = || {
                A2AError::new(ErrorKind::ConnectionLost, "the stream closed before its first event")
            };
            let first = first.ok_or_else(closed)??;
            check_task_id(call.request.task_id(), first.task_id())?;
            Ok((first, events))
        };
        call.authorized(headers, attempt).await
    }

    /// Makes the attempt with the agent's credentials, in a span that the agent's own spans join.
    fn authorized<T, Attempt: Future<Output = Result<T, A2AError>>>(
        &self,
        mut headers: HeaderMap,
        attempt: impl Fn(HeaderMap) -> Attempt,
    ) -> impl Future<Output = Result<T, A2AError>> {
        let span = tracing::info_span!(
            target: SPANS,
            "request",
            otel.name = self.request.operation().name(),
            otel.kind = "client",
            peer = clipped(&self.peer.card.name),
            binding = clipped(&self.peer.interface.protocol_binding),
            task = self.request.task_id().map(|id| clipped(id)),
            context = self.request.context_id().map(|id| clipped(id)),
            "error.type" = Empty,
            otel.status_code = Empty,
        );
        write_trace_context(&span, &mut headers);
        with_credentials(self.peer.provider.as_deref(), headers, attempt)
            .instrument(span.clone())
            .map_err(move |error| {
                record_failure(&span, error.kind());
                self.explained(error)
            })
    }

    /// A card may name another origin than the one that the user gave credentials for.
    fn explained(&self, error: A2AError) -> A2AError {
        let Peer { provider, network, identity, url, .. } = &*self.peer;
        let were_withheld = provider.is_none() && !network.settings.credentials.is_empty();
        if !were_withheld || error.kind() != ErrorKind::Unauthenticated {
            return error;
        }
        let place = if url.has_host() { shown(url) } else { identity.clone() };
        let hint = format!("no credentials were sent, as none of their scopes covers {place}");
        let message = format!("{}; {hint}", error.message());
        error.restated(ErrorKind::Unauthenticated, message)
    }

    /// Names the interface's tenant in the request, and gives the headers but for credentials.
    fn prepare(&mut self) -> Result<HeaderMap, A2AError> {
        if let Some(tenant) = self.peer.tenant() {
            *Arc::make_mut(&mut self.request).tenant_mut() = Some(tenant.clone());
        }
        let is_live = self.request.operation() == Operation::SendStreamingMessage;
        let mut headers = self.peer.headers(is_live)?;
        if let Some(key) = &self.retry_key {
            headers.extend([header(IDEMPOTENCY_HEADER, key)?]);
        }
        Ok(headers)
    }
}
