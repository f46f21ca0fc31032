//! The span and the metrics of one turn.

use std::fmt;

use a2akit_core::telemetry::{SPANS, clipped};
use a2akit_core::{Id, TaskState};
use futures::FutureExt;
use tracing::field::{Empty, display};
use tracing::{Instrument, Level, Span};

use super::meters::{Meters, RunningTurn};
use crate::executor::TurnRequest;

tokio::task_local! {
    static LABEL: TurnLabel;
}

/// Names a turn. A span costs a microsecond even if nothing is logged in it, so the default log
/// goes without spans, and formats this only for a line that is written.
pub(crate) struct TurnLabel {
    task: Id,
    context: Id,
    caller: Id,
}

impl TurnLabel {
    pub(crate) fn of(request: &TurnRequest) -> Self {
        let (context, caller) = (request.context.id().clone(), request.call.caller.owner().clone());
        Self { task: request.task.id().clone(), context, caller }
    }

    pub(crate) fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        LABEL.scope(self, work)
    }

    /// Writes the running turn's label, as `tracing-subscriber` would write its span.
    pub(super) fn write_current(line: &mut impl fmt::Write) -> fmt::Result {
        let write = |label: &Self| {
            let (task, context) = (clipped(&label.task), clipped(&label.context));
            write!(line, "turn{{task={task:?} context={context:?}")?;
            label.caller().map_or(Ok(()), |caller| write!(line, " caller={caller:?}"))?;
            line.write_str("}: ")
        };
        LABEL.try_with(write).unwrap_or(Ok(()))
    }

    fn caller(&self) -> Option<&str> {
        Some(clipped(&self.caller)).filter(|name| !name.is_empty())
    }
}

/// All that watches one turn.
pub(crate) struct TurnWatch {
    label: TurnLabel,
    span: Span,
    running: Option<Box<RunningTurn>>,
}

impl TurnWatch {
    /// Must be called within the span of the call that brings the turn.
    pub(crate) fn begin(request: &TurnRequest, meters: Option<&Meters>) -> Self {
        let label = TurnLabel::of(request);
        if let Some(call) = current_span("call") {
            call.record("task", request.message.task_id.is_none().then(|| clipped(&label.task)));
            call.record("context", clipped(&label.context));
        }
        let span = tracing::info_span!(
            target: SPANS,
            "turn",
            task = clipped(&label.task),
            context = clipped(&label.context),
            caller = label.caller(),
            state = Empty,
            otel.status_code = Empty,
        );
        Self { label, span, running: meters.map(|meters| Box::new(meters.begin_turn())) }
    }

    pub(crate) fn over(self, turn: impl Future<Output = ()>) -> impl Future<Output = ()> {
        let Self { label, span, running } = self;
        label.scope(turn).instrument(span).map(|()| drop(running))
    }

    /// Records the state in which the running turn leaves its task.
    pub(crate) fn note_state(state: impl FnOnce() -> Option<TaskState>) {
        if let Some(turn) = current_span("turn")
            && let Some(state) = state()
        {
            turn.record("state", display(state));
            turn.record("otel.status_code", (state == TaskState::Failed).then_some("ERROR"));
        }
    }
}

/// The current span, if it is ours and has this name.
fn current_span(name: &str) -> Option<Span> {
    let span = tracing::span_enabled!(target: SPANS, Level::INFO).then(Span::current)?;
    span.metadata().is_some_and(|it| (it.target(), it.name()) == (SPANS, name)).then_some(span)
}
