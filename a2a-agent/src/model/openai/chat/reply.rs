//! Reads the chunks of a reply.

use std::collections::VecDeque;
use std::mem;

use a2akit_core::{A2AError, json};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls::{CallPiece, Calls};
use super::reasoning::{REASONING, REASONING_CONTENT, ReasoningFields, THINKING};
use crate::model::http::Errors;
use crate::model::openai::stream::{ReadEvents, extend_refusal, usage};
use crate::schema::parse;
use crate::{FinishReason, ModelEvent};

/// What has no fixed shape stays text, since reading it as a `Value` would escape the bounds.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    error: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<String>,
    reasoning: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    reasoning_details: Option<Vec<&'a RawValue>>,
    tool_calls: Option<Vec<&'a RawValue>>,
}

#[derive(Default)]
pub(in crate::model::openai) struct Reader {
    model: String,
    calls: Calls,
    reasoning: ReasoningFields,
    refusal: String,
}

impl ReadEvents for Reader {
    fn read(
        &mut self,
        json: &str,
        output: &mut VecDeque<ModelEvent>,
        errors: &Errors,
    ) -> Result<(), A2AError> {
        let chunk: Chunk = json::read(json).map_err(|cause| errors.unreadable(cause))?;
        if let Some(error) = chunk.error {
            return Err(errors.broke_off(error));
        }
        let counts = chunk.usage.and_then(|counts| usage(counts, "prompt", "completion"));
        output.extend(counts.map(ModelEvent::Usage));
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        let delta = choice.delta.unwrap_or_default();

        extend_refusal(&mut self.refusal, delta.refusal.as_deref().unwrap_or_default());
        self.read_reasoning(&delta, output).map_err(|cause| errors.unreadable(cause))?;
        if let Some(content) = delta.content {
            self.read_content(content.get(), output).map_err(|cause| errors.unreadable(cause))?;
        }
        for piece in delta.tool_calls.into_iter().flatten() {
            output.push_back(ModelEvent::Buffered(piece.get().len()));
            let piece = CallPiece::read(piece.get()).map_err(|cause| errors.unreadable(cause))?;
            self.calls.add(piece)?;
        }
        match choice.finish_reason.filter(|reason| !reason.is_empty()) {
            Some(reason) => self.finish(&reason.to_ascii_lowercase(), output, errors),
            None => Ok(()),
        }
    }
}

impl Reader {
    pub(in crate::model::openai) fn new(model: &str) -> Self {
        Self { model: model.to_owned(), ..Self::default() }
    }

    fn read_reasoning(
        &mut self,
        delta: &Delta<'_>,
        output: &mut VecDeque<ModelEvent>,
    ) -> anyhow::Result<()> {
        let texts = [(REASONING, delta.reasoning), (REASONING_CONTENT, delta.reasoning_content)];
        for (field, more) in texts {
            if let Some(more) = more.and_then(|more| json::read::<String>(more.get()).ok()) {
                output.push_back(ModelEvent::Buffered(more.len()));
                self.reasoning.add_text(field, &more);
            }
        }
        for detail in delta.reasoning_details.iter().flatten() {
            output.push_back(ModelEvent::Buffered(detail.get().len()));
            if let Value::Object(piece) = parse(detail.get())? {
                self.reasoning.add_detail(piece);
            }
        }
        Ok(())
    }

    /// Content is a string, or from Mistral, a list of blocks.
    fn read_content(
        &mut self,
        json: &str,
        output: &mut VecDeque<ModelEvent>,
    ) -> anyhow::Result<()> {
        if !json.starts_with('[') {
            output.push_back(ModelEvent::Text(json::read(json)?));
            return Ok(());
        }
        for block in parse(json)?.as_array().into_iter().flatten() {
            if block["type"] == "text" {
                output.extend(block["text"].as_str().map(|text| ModelEvent::Text(text.into())));
            }
            let thoughts = block[THINKING].as_array().into_iter().flatten();
            for thought in thoughts.filter_map(|thought| thought["text"].as_str()) {
                output.push_back(ModelEvent::Buffered(thought.len()));
                self.reasoning.add_text(THINKING, thought);
            }
        }
        Ok(())
    }

    fn finish(
        &mut self,
        reason: &str,
        output: &mut VecDeque<ModelEvent>,
        errors: &Errors,
    ) -> Result<(), A2AError> {
        let reason = match reason {
            _ if reason.starts_with("content_filter") || !self.refusal.is_empty() => {
                FinishReason::Refused(mem::take(&mut self.refusal))
            }
            "length" | "max_tokens" | "model_length" => FinishReason::Length,
            // vLLM says `stop` after calls too, so the calls themselves decide what comes next.
            "stop" | "tool_calls" | "tool_call" | "tool_use" | "function_call" | "eos"
            | "eos_token" | "end_turn" | "stop_sequence" => FinishReason::Done,
            // Such as vLLM's `abort`. A reason that is not known is not taken for success.
            other => return Err(errors.broke_off(format_args!("its finish reason is {other}"))),
        };
        output.extend(mem::take(&mut self.calls).finish().map(ModelEvent::ToolCall));
        output
            .extend(mem::take(&mut self.reasoning).finish(&self.model).map(ModelEvent::Reasoning));
        output.push_back(ModelEvent::Finish(reason));
        Ok(())
    }
}
