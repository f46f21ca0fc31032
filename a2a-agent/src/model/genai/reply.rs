//! genai's events and errors as ours.

use std::collections::BTreeMap;

use a2akit_core::{A2AError, ErrorKind};
use futures::{StreamExt, stream};
use genai::Error;
use genai::adapter::AdapterKind;
use genai::chat::{ChatStream, ChatStreamEvent, ContentPart, StopReason, StreamEnd, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::http::{self, Errors};
use crate::{FinishReason, ModelEvent, ModelStream, Reasoning, TokenUsage, ToolCall};

/// What goes back to the server with a reply.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeptReasoning {
    /// Thinking and its signatures, which come before the text and the calls.
    pub(super) parts: Vec<ContentPart>,
    /// The signatures of calls, by each call's id.
    pub(super) signatures: BTreeMap<String, Vec<String>>,
}

pub(super) struct Reader {
    adapter: AdapterKind,
    model: String,
    errors: Errors,
    /// The size of the current call's arguments. Each of its chunks has all of them so far.
    argument_bytes: usize,
}

impl Reader {
    pub(super) fn new(adapter: AdapterKind, model: &str, errors: Errors) -> Self {
        Self { adapter, model: model.to_owned(), errors, argument_bytes: 0 }
    }

    pub(super) fn read(mut self, events: ChatStream) -> ModelStream {
        let events = events.flat_map(move |event| {
            let event = event.map_err(|error| explain(error, &self.errors));
            stream::iter(match event.and_then(|event| self.translate(event)) {
                Ok(events) => events.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            })
        });
        events.boxed()
    }

    fn translate(&mut self, event: ChatStreamEvent) -> Result<Vec<ModelEvent>, A2AError> {
        let buffered = match event {
            ChatStreamEvent::Chunk(chunk) => return Ok(vec![ModelEvent::Text(chunk.content)]),
            ChatStreamEvent::End(end) => return self.finish(end),
            ChatStreamEvent::Start | ChatStreamEvent::Heartbeat => 0,
            ChatStreamEvent::ReasoningChunk(chunk)
            | ChatStreamEvent::ThoughtSignatureChunk(chunk) => chunk.content.len(),
            ChatStreamEvent::ToolCallChunk(chunk) => match &chunk.tool_call.fn_arguments {
                Value::String(so_far) => {
                    let before = std::mem::replace(&mut self.argument_bytes, so_far.len());
                    so_far.len().checked_sub(before).unwrap_or(so_far.len()).max(1)
                }
                _ => chunk.tool_call.size(),
            },
        };
        Ok(vec![ModelEvent::Buffered(buffered)])
    }

    fn finish(&self, end: StreamEnd) -> Result<Vec<ModelEvent>, A2AError> {
        let reason = match end.captured_stop_reason {
            // genai also ends a stream that was cut.
            None => return Ok(Vec::new()),
            Some(StopReason::MaxTokens(_)) => FinishReason::Length,
            Some(StopReason::ContentFilter(_)) => FinishReason::Refused(String::new()),
            Some(StopReason::Other(reason)) => {
                return Err(self.errors.broke_off(format_args!("its finish reason is {reason}")));
            }
            Some(_) => FinishReason::Done,
        };
        let mut events = Vec::from_iter(end.captured_usage.map(usage).map(ModelEvent::Usage));
        let mut kept = KeptReasoning::default();
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::Text(_) => {}
                ContentPart::ToolCall(call) => {
                    let arguments = match call.fn_arguments {
                        Value::String(unparsed) => unparsed,
                        parsed => parsed.to_string(),
                    };
                    let (id, name) = (call.call_id, call.fn_name);
                    kept.signatures.extend(call.thought_signatures.map(|it| (id.clone(), it)));
                    let call = ToolCall { id, name, arguments, ..ToolCall::default() };
                    events.push(ModelEvent::ToolCall(call));
                }
                reasoning => kept.parts.push(reasoning),
            }
        }
        if kept.parts.is_empty() {
            kept.parts.extend(end.captured_reasoning_content.map(ContentPart::ReasoningContent));
        }
        if !kept.parts.is_empty() || !kept.signatures.is_empty() {
            let reasoning = Reasoning::new(self.adapter.as_lower_str(), &self.model, json!(kept));
            events.push(ModelEvent::Reasoning(reasoning));
        }
        events.push(ModelEvent::Finish(reason));
        Ok(events)
    }
}

fn usage(usage: Usage) -> TokenUsage {
    let count = |tokens: Option<i32>| tokens.and_then(|it| it.try_into().ok()).unwrap_or_default();
    TokenUsage {
        input: count(usage.prompt_tokens),
        output: count(usage.completion_tokens),
        cached: count(usage.prompt_tokens_details.and_then(|it| it.cached_tokens)),
        reasoning: count(usage.completion_tokens_details.and_then(|it| it.reasoning_tokens)),
    }
}

pub(super) fn explain(error: Error, errors: &Errors) -> A2AError {
    match error {
        Error::HttpError { status, headers, body, .. } => errors.status(status, &headers, &body),
        Error::WebStream { error, .. } => match error.downcast::<Error>() {
            Ok(inner) => explain(*inner, errors),
            Err(other) => match other.downcast::<reqwest::Error>() {
                Ok(cause) => http::connection_error(*cause),
                Err(other) => errors.unreadable(other),
            },
        },
        Error::ChatResponse { body, .. } => errors.broke_off(body),
        Error::MessageContentTypeNotSupported { cause, .. } => errors.quoting(
            ErrorKind::ContentTypeNotSupported,
            "the model cannot read a file",
            cause,
        ),
        Error::StreamParse { .. } | Error::JsonValueExt(_) | Error::SerdeJson(_) => {
            errors.unreadable(error)
        }
        other => errors.quoting(ErrorKind::Internal, "the model cannot be called", other),
    }
}
