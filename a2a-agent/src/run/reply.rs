//! One call of the model. Only a reply that the model itself has ended counts.

use a2akit_core::telemetry::record_failure;
use a2akit_core::{A2AError, ErrorKind};
use futures::TryStreamExt;
use tracing::Instrument;

use super::meter::Meter;
use super::{AgentEvent, Reporter};
use crate::agent::Settings;
use crate::{FinishReason, ModelEvent, ModelRequest, ToolCall};

/// Ends a model that never stops.
const MAX_TEXT_BYTES: usize = 16 << 20;

pub(super) async fn read(
    settings: &Settings,
    request: &ModelRequest,
    reporter: &Reporter,
) -> Result<(String, Vec<ToolCall>), A2AError> {
    let meter = Meter::new(&request.model);
    let span = meter.span.clone();
    let reply = read_metered(settings, request, reporter, meter).instrument(span.clone()).await;
    reply.inspect_err(|error| record_failure(&span, error.kind()))
}

async fn read_metered(
    settings: &Settings,
    request: &ModelRequest,
    reporter: &Reporter,
    mut meter: Meter,
) -> Result<(String, Vec<ToolCall>), A2AError> {
    let mut events = settings.model.stream(request).await?;
    let (mut text, mut calls) = (String::new(), Vec::new());
    let wrong = |kind, problem: &str| A2AError::new(kind, format!("the model's answer {problem}"));
    let reason = loop {
        let event = events.try_next().await?;
        match event.ok_or_else(|| wrong(ErrorKind::ConnectionLost, "was cut off"))? {
            ModelEvent::Text(token) if text.len() + token.len() > MAX_TEXT_BYTES => {
                let problem = format!("is over {MAX_TEXT_BYTES} bytes");
                return Err(wrong(ErrorKind::LimitExceeded, &problem));
            }
            ModelEvent::Text(token) if token.is_empty() => {}
            ModelEvent::Text(token) => {
                text += &token;
                reporter.send(Ok(AgentEvent::Text(token))).await;
            }
            ModelEvent::ToolCall(call) => calls.push(call),
            usage @ ModelEvent::Usage(_) => meter.note(&usage),
            ModelEvent::Finish(reason) => break reason,
        }
    };
    meter.read_tail(events);
    match reason {
        FinishReason::Done if text.trim().is_empty() && calls.is_empty() => {
            Err(wrong(ErrorKind::InvalidAgentResponse, "is empty"))
        }
        FinishReason::Done => Ok((text, calls)),
        FinishReason::Length => {
            Err(wrong(ErrorKind::LimitExceeded, "was cut off at its limit on tokens"))
        }
        FinishReason::Refused(why) => {
            let colon = if why.is_empty() { "" } else { ": " };
            Err(wrong(ErrorKind::TaskFailed, &format!("was refused{colon}{why}")))
        }
    }
}
