//! The span of one attempt at a call, which the agent's own spans join.

use a2akit_core::A2AError;
use a2akit_core::telemetry::{SPANS, clipped, record_failure, write_trace_context};
use futures::TryFutureExt;
use reqwest::header::HeaderMap;
use tracing::Instrument;
use tracing::field::Empty;

use super::Call;

impl Call {
    /// Runs `attempt` in a span, with that span's trace context among its headers.
    pub(super) fn traced<T, Attempt: Future<Output = Result<T, A2AError>>>(
        &self,
        mut headers: HeaderMap,
        attempt: impl FnOnce(HeaderMap) -> Attempt,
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
        attempt(headers)
            .instrument(span.clone())
            .inspect_err(move |error| record_failure(&span, error.kind()))
    }
}
