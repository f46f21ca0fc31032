//! Puts tool calls together from their pieces, which each server numbers in its own way.

use a2akit_core::{A2AError, ErrorKind, Metadata};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::ToolCall;

const MAX_CALLS: usize = 128;
const MAX_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
pub(super) struct CallPiece {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    #[serde(flatten)]
    extra: Metadata,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    /// Part of a JSON text, or from llama.cpp, the object itself.
    arguments: Option<Value>,
}

#[derive(Default)]
pub(super) struct Calls {
    indexed: Vec<(Option<u64>, ToolCall)>,
    bytes: usize,
}

impl Calls {
    pub(super) fn add(&mut self, piece: CallPiece) -> Result<(), A2AError> {
        let Function { name, arguments } = piece.function.unwrap_or_default();
        let (id, name) = (piece.id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = match arguments {
            Some(Value::String(text)) => text,
            other => other.map(|whole| whole.to_string()).unwrap_or_default(),
        };
        self.bytes += arguments.len();
        match self.continued(piece.index, &id, &name) {
            Some(call) => {
                call.arguments += &arguments;
                call.extra.extend(piece.extra);
                if call.name.is_empty() {
                    call.name = name;
                }
            }
            None => self
                .indexed
                .push((piece.index, ToolCall { id, name, arguments, extra: piece.extra })),
        }
        if self.indexed.len() > MAX_CALLS || self.bytes > MAX_BYTES {
            let problem =
                format!("the model's reply has over {MAX_CALLS} calls or {MAX_BYTES} bytes");
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        }
        Ok(())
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

    /// The calls, each with an id of its own.
    pub(super) fn finish(self) -> impl Iterator<Item = ToolCall> {
        let mut ids = std::collections::HashSet::new();
        self.indexed.into_iter().map(move |(_, mut call)| {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = ToolCall::new("", "").id;
            }
            call
        })
    }
}
