//! The span and the metrics of one call, whatever its binding.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use a2akit_core::telemetry::{SPANS, adopt_trace_context, clipped, record_failure};
use a2akit_core::{A2AError, ErrorKind, Operation, Request};
use futures::FutureExt;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::Meters;
use super::meters::{Open, Outcome};
use crate::handler::{Binding, CallInfo, Entry, EventSource, Reply, ReplyStream};

/// Records a call when it is dropped. For a stream, that is at the stream's end.
pub(crate) struct CallWatch {
    span: Span,
    meters: Option<Arc<Meters>>,
    operation: Operation,
    binding: Binding,
    began: Instant,
    outcome: Outcome,
}

impl CallWatch {
    /// Gives `None` if there are no metrics and no subscriber wants the span.
    pub(crate) fn begin(
        agent_name: impl FnOnce() -> String,
        meters: Option<&Arc<Meters>>,
        call: &CallInfo,
        request: &Request,
    ) -> Option<Box<Self>> {
        let span = tracing::info_span!(
            target: SPANS,
            "call",
            otel.name = call.operation.name(),
            otel.kind = "server",
            agent = agent_name(),
            binding = call.binding.name(),
            caller = call.caller.name().map(clipped),
            task = request.task_id().map(|id| clipped(id)),
            // A send's is recorded with its turn, when it is known.
            context = request.context_id().filter(|_| request.as_send().is_none()).map(|id| clipped(id)),
            "error.type" = Empty,
            otel.status_code = Empty,
        );
        if span.is_disabled() && meters.is_none() {
            return None;
        }
        adopt_trace_context(&span, &call.headers);
        Some(Box::new(Self {
            span,
            meters: meters.cloned(),
            operation: call.operation,
            binding: call.binding,
            began: Instant::now(),
            outcome: Outcome::Abandoned,
        }))
    }

    /// Runs the call in its span, and notes how it ends.
    pub(crate) fn over(
        watch: Option<Box<Self>>,
        call: impl Future<Output = Result<Reply, A2AError>>,
    ) -> impl Future<Output = Result<Reply, A2AError>> {
        let span = watch.as_ref().map_or_else(Span::none, |watch| watch.span.clone());
        call.instrument(span).map(|reply| match watch {
            Some(watch) => watch.observe(reply),
            None => reply,
        })
    }

    fn observe(mut self, reply: Result<Reply, A2AError>) -> Result<Reply, A2AError> {
        match reply {
            Ok(Reply::Stream(events)) => {
                let _open = self.meters.as_ref().map(|meters| meters.open_stream());
                let watched = WatchedStream { events, watch: self, _open };
                return Ok(Reply::Stream(ReplyStream::from_source(watched)));
            }
            Ok(Reply::Response(_)) => self.outcome = Outcome::Done,
            Err(ref error) => self.fail(error.kind()),
        }
        reply
    }

    fn fail(&mut self, kind: ErrorKind) {
        self.outcome = Outcome::Failed(kind);
        record_failure(&self.span, kind);
    }
}

impl Drop for CallWatch {
    fn drop(&mut self) {
        // An exported span ends where it was last left, so a stream's is entered once more.
        let _entered = self.span.enter();
        tracing::debug!(outcome = self.outcome.name(), "the call has ended");
        if let Some(meters) = &self.meters {
            meters.count_call(self.operation, self.binding, self.outcome, self.began.elapsed());
        }
    }
}

struct WatchedStream {
    events: ReplyStream,
    watch: CallWatch,
    _open: Option<Open>,
}

impl EventSource for WatchedStream {
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        let read = self.events.poll_batch(context, batch);
        match &read {
            Poll::Ready(Some(Ok(()))) => self.watch.outcome = Outcome::Done,
            Poll::Ready(Some(Err(error))) => self.note_failure(error),
            Poll::Ready(None) | Poll::Pending => {}
        }
        read
    }

    fn note_progress(&self) {
        self.events.note_progress();
    }

    fn note_failure(&mut self, error: &A2AError) {
        self.watch.fail(error.kind());
    }
}
