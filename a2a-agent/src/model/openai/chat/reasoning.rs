//! The fields in which servers send a model's reasoning, and want it back on the same message.

use a2akit_core::Metadata;
use serde_json::Value;

use crate::{Reasoning, ToolCall};

pub(super) const API: &str = "chat-completions";
/// Ollama's and vLLM's field.
pub(super) const REASONING: &str = "reasoning";
/// DeepSeek's and llama.cpp's field.
pub(super) const REASONING_CONTENT: &str = "reasoning_content";
/// OpenRouter's list of signed or encrypted blocks.
const REASONING_DETAILS: &str = "reasoning_details";
/// Mistral's thinking, which is a block of the content.
pub(super) const THINKING: &str = "thinking";

/// The reasoning of one reply, as it arrives.
#[derive(Default)]
pub(super) struct ReasoningFields(Metadata);

impl ReasoningFields {
    pub(super) fn add_text(&mut self, field: &str, more: &str) {
        append(&mut self.0, field, more);
    }

    /// A block comes in pieces of one type and index, and its signature covers the whole text.
    pub(super) fn add_detail(&mut self, piece: Metadata) {
        let details = self.0.entry(REASONING_DETAILS).or_insert(Value::Array(Vec::new()));
        let Value::Array(details) = details else { return };
        let is_continued = |block: &&mut Metadata| {
            ["type", "index"].into_iter().all(|key| block.get(key) == piece.get(key))
                && !piece.contains_key("data")
        };
        let Some(block) = details.last_mut().and_then(Value::as_object_mut).filter(is_continued)
        else {
            return details.push(piece.into());
        };
        for (key, value) in piece {
            match (key.as_str(), value) {
                ("text" | "summary", Value::String(more)) => append(block, &key, &more),
                (_, value) if value.is_null() || value == "" => {}
                (_, value) => _ = block.insert(key, value),
            }
        }
    }

    pub(super) fn finish(self, model: &str) -> Option<Reasoning> {
        (!self.0.is_empty()).then(|| Reasoning::new(API, model, self.0.into()))
    }
}

fn append(fields: &mut Metadata, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(Value::String(text)) => text.push_str(more),
        _ => _ = fields.insert(key.into(), more.into()),
    }
}

/// Records of format 1 keep a reply's reasoning among the extra fields of its first call.
pub(crate) fn take_reasoning_of_call(call: &mut ToolCall, model: &str) -> Option<Reasoning> {
    let fields = [REASONING, REASONING_CONTENT].map(|key| call.extra.remove_entry(key));
    ReasoningFields(fields.into_iter().flatten().collect()).finish(model)
}
