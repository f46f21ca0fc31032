//! What reading a streamed reply has in common in both APIs.
//!
//! The readers have lenient types of their own. async-openai's demand fields that other servers leave
//! out, and it logs the whole of an event that does not fit.

use std::collections::VecDeque;

use a2akit_core::json::{self, Bounds};
use a2akit_core::{A2AError, ErrorKind};
use async_openai::error::OpenAIError;
use futures::{Stream, StreamExt, stream};
use serde_json::value::RawValue;

use super::transport::Exchange;
use crate::model::http::Errors;
use crate::{ModelEvent, ModelStream, TokenUsage, clip};

const REFUSAL_BYTES: usize = 1000;

/// Turns the events of one API into ours.
pub(super) trait ReadEvents: Send + 'static {
    fn read(
        &mut self,
        json: &str,
        output: &mut VecDeque<ModelEvent>,
        errors: &Errors,
    ) -> Result<(), A2AError>;
}

struct State<S, R> {
    events: S,
    reader: R,
    exchange: Exchange,
    ready: VecDeque<ModelEvent>,
    has_begun: bool,
}

pub(super) fn read(
    events: impl Stream<Item = Result<Box<RawValue>, OpenAIError>> + Send + Unpin + 'static,
    reader: impl ReadEvents,
    exchange: Exchange,
) -> ModelStream {
    let state = State { events, reader, exchange, ready: VecDeque::new(), has_begun: false };
    // Boxed, so that yielding an event does not copy the reader.
    stream::try_unfold(Box::new(state), |mut state| async move {
        loop {
            if let Some(event) = state.ready.pop_front() {
                return Ok(Some((event, state)));
            }
            let Some(event) = state.events.next().await else {
                return if state.has_begun { Ok(None) } else { Err(no_events()) };
            };
            state.has_begun = true;
            let event = event.map_err(|error| state.exchange.explain(error))?;
            json::check_bounds(event.get(), Bounds::default())?;
            state.reader.read(event.get(), &mut state.ready, state.exchange.errors())?;
        }
    })
    .boxed()
}

fn no_events() -> A2AError {
    let problem = "the model's server sent no events: check its base URL, which usually ends in \
        /v1, and that it can stream";
    A2AError::new(ErrorKind::InvalidAgentResponse, problem)
}

/// Reads counts whose keys begin with `input` and `output`. An odd shape does not fail the reply.
pub(super) fn usage(counts: &RawValue, input: &str, output: &str) -> Option<TokenUsage> {
    let counts = json::value(counts.get()).ok()?;
    let total = |side| counts[format!("{side}_tokens")].as_u64();
    let detail = |side, key: &str| counts[format!("{side}_tokens_details")][key].as_u64();
    Some(TokenUsage {
        input: total(input)?,
        output: total(output).unwrap_or_default(),
        cached: detail(input, "cached_tokens").unwrap_or_default(),
        reasoning: detail(output, "reasoning_tokens").unwrap_or_default(),
    })
}

pub(super) fn extend_refusal(refusal: &mut String, more: &str) {
    refusal.push_str(clip(more, REFUSAL_BYTES - refusal.len()));
}
