//! One call of the model, with what is the same for every provider: retries, time-outs, limits and
//! fallback. Only a reply that the model itself has ended counts.

use std::collections::HashSet;
use std::time::Duration;

use a2akit_client::retry_delay;
use a2akit_core::{A2AError, ErrorKind};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, TryStreamExt};
use tracing::Instrument;

use super::spans::ModelSpan;
use super::think::ThinkFilter;
use crate::agent::{NamedModel, Settings};
use crate::events::TextWriter;
use crate::model::check_call_count;
use crate::{
    FinishReason, ModelEvent, ModelReply, ModelRequest, ModelStream, RunContext, TokenUsage,
    ToolCall,
};

/// The limit on a reply's text, and on its calls and reasoning. It ends a model that never stops.
const MAX_BYTES: usize = 16 << 20;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
/// Bounds on what is read after a reply's finish.
const TAIL_TIMEOUT: Duration = Duration::from_secs(1);
const TAIL_EVENTS: usize = 8;

/// Gives the reply of the first model that has one, and adds the cost of every attempt to `usage`.
pub(super) async fn complete(
    settings: &Settings,
    mut request: ModelRequest,
    context: &RunContext,
    writer: &mut TextWriter<'_>,
    usage: &mut TokenUsage,
) -> Result<ModelReply, A2AError> {
    let mut outcome = with_retries(&settings.model, &request, context, writer, usage).await;
    for fallback in &settings.fallbacks {
        let Err(error) = &outcome else { break };
        tracing::warn!(
            model = request.model,
            fallback = fallback.name,
            "a model failed: {error:?}"
        );
        writer.discard().await.map_err(unsent)?;
        request.model.clone_from(&fallback.name);
        outcome = with_retries(fallback, &request, context, writer, usage).await;
    }
    // A model that refuses or runs out of tokens has not failed, so no other is asked.
    let (reply, reason) = outcome?;
    let (kind, problem) = match reason {
        FinishReason::Done if reply.text.trim().is_empty() && reply.tool_calls.is_empty() => {
            (ErrorKind::InvalidAgentResponse, "is empty".into())
        }
        FinishReason::Done => return Ok(reply),
        FinishReason::Length => {
            (ErrorKind::LimitExceeded, "was cut off at its limit on tokens".into())
        }
        FinishReason::Refused(why) if why.is_empty() => {
            (ErrorKind::TaskFailed, "was refused".into())
        }
        FinishReason::Refused(why) => (ErrorKind::TaskFailed, format!("was refused: {why}")),
    };
    Err(A2AError::new(kind, format!("the model's answer {problem}")))
}

async fn with_retries(
    model: &NamedModel,
    request: &ModelRequest,
    context: &RunContext,
    writer: &mut TextWriter<'_>,
    usage: &mut TokenUsage,
) -> Result<(ModelReply, FinishReason), A2AError> {
    let profile = model.provider.profile();
    let delays = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_DELAY).with_jitter();
    let mut delays = delays.with_max_times(profile.retries).build();
    loop {
        let mut attempt = Attempt {
            span: ModelSpan::new(profile.provider, request, context),
            timeout: profile.timeout,
            reply: ModelReply::default(),
            filter: ThinkFilter::default(),
            text_bytes: 0,
            buffered_bytes: 0,
        };
        let span = attempt.span.span();
        let outcome = attempt.run(model, request, writer).instrument(span).await;
        *usage += attempt.span.usage.unwrap_or_default();
        attempt.span.record_outcome(outcome.as_ref(), !attempt.reply.tool_calls.is_empty());
        let error = match outcome {
            Ok(reason) => return Ok((attempt.reply, reason)),
            Err(error) => error,
        };
        // A server that has been silent for the whole time-out is not waited for again.
        let may_pass = error.kind().is_transient() && error.kind() != ErrorKind::Timeout;
        let may_retry = may_pass && attempt.reply.text.is_empty();
        drop(attempt);
        match retry_delay(&error, delays.next()).filter(|_| may_retry) {
            Some(delay) => tokio::time::sleep(delay).await,
            None => return Err(error),
        }
    }
}

/// One request to one model.
struct Attempt {
    span: ModelSpan,
    timeout: Duration,
    reply: ModelReply,
    filter: ThinkFilter,
    text_bytes: usize,
    buffered_bytes: usize,
}

impl Attempt {
    async fn run(
        &mut self,
        model: &NamedModel,
        request: &ModelRequest,
        writer: &mut TextWriter<'_>,
    ) -> Result<FinishReason, A2AError> {
        let mut events = in_time(self.timeout, model.provider.stream(request)).await?;
        let reason = loop {
            let cut = || A2AError::new(ErrorKind::ConnectionLost, "the model's answer was cut off");
            match in_time(self.timeout, events.try_next()).await?.ok_or_else(cut)? {
                ModelEvent::Text(token) => {
                    add_bytes(&mut self.text_bytes, token.len(), "text")?;
                    let shown = self.filter.push(token);
                    self.add_text(shown, writer).await?;
                }
                ModelEvent::ToolCall(call) => {
                    self.reply.tool_calls.push(call);
                    check_call_count(self.reply.tool_calls.len())?;
                }
                ModelEvent::Buffered(bytes) => {
                    // An event with no content counts too, so that no stream of them is endless.
                    add_bytes(&mut self.buffered_bytes, bytes.max(1), "calls and reasoning")?;
                }
                ModelEvent::Reasoning(reasoning) => self.reply.reasoning = Some(reasoning),
                ModelEvent::Usage(usage) => self.span.usage = Some(usage),
                ModelEvent::Finish(reason) => break reason,
            }
        };
        let rest = self.filter.finish();
        self.add_text(rest, writer).await?;
        make_ids_unique(&mut self.reply.tool_calls);
        _ = tokio::time::timeout(TAIL_TIMEOUT, self.read_tail(events)).await;
        Ok(reason)
    }

    async fn add_text(
        &mut self,
        text: String,
        writer: &mut TextWriter<'_>,
    ) -> Result<(), A2AError> {
        if text.is_empty() {
            return Ok(());
        }
        self.reply.text += &text;
        writer.write(text).await.map_err(unsent)
    }

    /// OpenAI gives the usage only after the finish, and the connection can then be used again.
    async fn read_tail(&mut self, events: ModelStream) {
        let mut tail = events.take(TAIL_EVENTS);
        while let Some(Ok(event)) = tail.next().await {
            if let ModelEvent::Usage(usage) = event {
                self.span.usage = Some(usage);
            }
        }
    }
}

async fn in_time<T>(
    timeout: Duration,
    waiting: impl Future<Output = Result<T, A2AError>>,
) -> Result<T, A2AError> {
    tokio::time::timeout(timeout, waiting).await.unwrap_or_else(|_| {
        let problem = format!("the model's server sent nothing for {timeout:?}");
        Err(A2AError::new(ErrorKind::Timeout, problem))
    })
}

fn add_bytes(total: &mut usize, more: usize, what: &str) -> Result<(), A2AError> {
    *total = total.saturating_add(more);
    if *total > MAX_BYTES {
        let problem = format!("the model's reply has over {MAX_BYTES} bytes of {what}");
        return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
    }
    Ok(())
}

/// Some servers give no ids, or the same one twice.
fn make_ids_unique(calls: &mut [ToolCall]) {
    let mut ids = HashSet::new();
    for call in calls {
        if call.id.is_empty() || !ids.insert(call.id.clone()) {
            call.id = ToolCall::new_id();
        }
    }
}

/// The task has refused a token, as it does once it is too large or has ended.
pub(super) fn unsent(cause: anyhow::Error) -> A2AError {
    A2AError::new(ErrorKind::Internal, "the model's answer cannot be stored").with_source(cause)
}
