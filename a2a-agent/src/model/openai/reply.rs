//! Reads a streamed reply, with types that are looser than async-openai's own.

use std::collections::VecDeque;

use a2akit_core::{A2AError, ErrorKind};
use async_openai::error::OpenAIError;
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::calls::{CallPiece, Calls};
use super::transport::Transport;
use crate::{FinishReason, ModelEvent, ModelStream, TokenUsage, clip};

const REFUSAL_BYTES: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Chunk {
    choices: Option<Vec<Choice>>,
    error: Option<Value>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallPiece>>,
}

struct Reader {
    transport: Transport,
    ready: VecDeque<ModelEvent>,
    calls: Calls,
    refusal: String,
}

pub(super) fn events(
    chunks: impl Stream<Item = Result<Chunk, OpenAIError>> + Send + Unpin + 'static,
    transport: Transport,
) -> ModelStream {
    let (ready, calls, refusal) = Default::default();
    let reader = Reader { transport, ready, calls, refusal };
    stream::try_unfold((chunks, reader), |(mut chunks, mut reader)| async move {
        loop {
            if let Some(event) = reader.ready.pop_front() {
                return Ok(Some((event, (chunks, reader))));
            }
            let Some(chunk) = reader.transport.in_time(chunks.next()).await? else {
                return Ok(None);
            };
            reader.read(chunk.map_err(|error| reader.transport.explain(error))?)?;
        }
    })
    .boxed()
}

/// A count in an odd shape is no reason to fail the reply.
fn usage(counts: &Value) -> Option<TokenUsage> {
    let output = counts["completion_tokens"].as_u64().unwrap_or_default();
    Some(TokenUsage { input: counts["prompt_tokens"].as_u64()?, output })
}

impl Reader {
    fn read(&mut self, chunk: Chunk) -> Result<(), A2AError> {
        if let Some(error) = chunk.error {
            return Err(self.broke_off(&error.to_string()));
        }
        self.ready.extend(chunk.usage.as_ref().and_then(usage).map(ModelEvent::Usage));
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        let delta = choice.delta.unwrap_or_default();
        self.ready.extend(delta.content.map(ModelEvent::Text));
        let room = REFUSAL_BYTES - self.refusal.len();
        self.refusal += clip(&delta.refusal.unwrap_or_default(), room);
        delta.tool_calls.into_iter().flatten().try_for_each(|piece| self.calls.add(piece))?;

        let reason = match choice.finish_reason.unwrap_or_default().to_ascii_lowercase().as_str() {
            "" => return Ok(()),
            reason if reason.starts_with("content_filter") || !self.refusal.is_empty() => {
                FinishReason::Refused(std::mem::take(&mut self.refusal))
            }
            "length" | "max_tokens" => FinishReason::Length,
            // vLLM says `stop` after calls too, so the calls themselves decide what comes next.
            "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end_turn"
            | "stop_sequence" => FinishReason::Done,
            // Such as vLLM's `abort`. A reason that is not known is not taken for success.
            other => return Err(self.broke_off(&format!("its finish reason is {other}"))),
        };
        self.ready.extend(std::mem::take(&mut self.calls).finish().map(ModelEvent::ToolCall));
        self.ready.push_back(ModelEvent::Finish(reason));
        Ok(())
    }

    fn broke_off(&self, said: &str) -> A2AError {
        self.transport.quoting(ErrorKind::Internal, "the model's server broke off its answer", said)
    }
}
