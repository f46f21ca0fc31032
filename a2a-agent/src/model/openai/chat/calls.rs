//! Puts tool calls together from their pieces, which each server numbers in its own way.

use a2akit_core::{A2AError, Metadata};
use anyhow::bail;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::ToolCall;
use crate::model::check_call_count;
use crate::schema::parse;

/// What one chunk has of a call.
pub(super) struct CallPiece {
    index: Option<u64>,
    call: ToolCall,
}

impl CallPiece {
    pub(super) fn read(json: &str) -> anyhow::Result<Self> {
        let mut extra = fields_of(parse(json)?)?;
        let mut function = extra.remove("function").map_or(Ok(Metadata::new()), fields_of)?;
        let index = extra.remove("index").and_then(|index| index.as_u64());
        // `arguments` is part of a JSON text, or from llama.cpp, the object itself.
        let [id, name, arguments] =
            [extra.remove("id"), function.remove("name"), function.remove("arguments")].map(
                |field| match field {
                    Some(Value::String(text)) => text,
                    other => other.map(|whole| whole.to_string()).unwrap_or_default(),
                },
            );
        Ok(Self { index, call: ToolCall { id, name, arguments, extra } })
    }
}

/// A null counts as absent, and so does not erase what an earlier piece has brought.
fn fields_of(object: Value) -> anyhow::Result<Metadata> {
    let Value::Object(mut fields) = object else { bail!("a call is not an object") };
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

#[derive(Default)]
pub(super) struct Calls {
    indexed: Vec<(Option<u64>, ToolCall)>,
}

impl Calls {
    pub(super) fn add(&mut self, piece: CallPiece) -> Result<(), A2AError> {
        let CallPiece { index, call: more } = piece;
        match self.continued(index, &more.id, &more.name) {
            Some(call) => {
                call.arguments += &more.arguments;
                call.extra.extend(more.extra);
                if call.name.is_empty() {
                    call.name = more.name;
                }
            }
            None => self.indexed.push((index, more)),
        }
        check_call_count(self.indexed.len())
    }

    /// The call that a piece belongs to. Gemini gives no index and Ollama always 0, so a new id, a
    /// new name, or a name after whole arguments, also begins a call.
    fn continued(&mut self, index: Option<u64>, id: &str, name: &str) -> Option<&mut ToolCall> {
        let (_, call) = self.indexed.iter_mut().rfind(|(known, call)| {
            (index.is_none() || *known == index) && (id.is_empty() || call.id == id)
        })?;
        let is_whole = |json: &str| {
            json.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(json).is_ok()
        };
        let is_same = call.name.is_empty() || call.name == name;
        (name.is_empty() || is_same && !is_whole(&call.arguments)).then_some(call)
    }

    pub(super) fn finish(self) -> impl Iterator<Item = ToolCall> {
        self.indexed.into_iter().map(|(_, call)| call)
    }
}
