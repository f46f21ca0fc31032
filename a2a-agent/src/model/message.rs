//! A conversation with a model. These types are stored, so a change to them is a change of format.

use a2akit_core::{Id, Metadata, Part, PartContent};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::parse;

/// One message of a conversation with a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatMessage {
    /// The agent's instructions.
    System(String),
    /// What the user sent.
    User(Vec<Part>),
    /// An earlier reply.
    Assistant {
        /// What the model said.
        text: String,
        /// The tools that it called.
        tool_calls: Vec<ToolCall>,
        /// What its server wants to get back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reasoning: Option<Reasoning>,
    },
    /// A tool's result.
    Tool {
        /// The id of the call.
        call_id: String,
        /// The result, or the error.
        text: String,
    },
}

impl ChatMessage {
    /// A user's message that has only text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Part::text(text.into())])
    }

    /// A reply that has only text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant { text: text.into(), tool_calls: Vec::new(), reasoning: None }
    }

    /// The message's text, without its other parts and its calls.
    pub fn text(&self) -> String {
        match self {
            Self::System(text) | Self::Assistant { text, .. } | Self::Tool { text, .. } => {
                text.clone()
            }
            Self::User(parts) => {
                parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
            }
        }
    }

    /// The bytes of its content, which count towards an agent's budgets.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::System(text) | Self::Tool { text, .. } => text.len(),
            Self::User(parts) => parts.iter().map(bytes_of_part).sum(),
            Self::Assistant { text, tool_calls, .. } => {
                let calls = tool_calls.iter().map(|call| call.name.len() + call.arguments.len());
                text.len() + calls.sum::<usize>()
            }
        }
    }
}

pub(crate) fn bytes_of_part(part: &Part) -> usize {
    match &part.content {
        PartContent::Text(text) => text.len(),
        PartContent::Data(data) => data.json().len(),
        PartContent::Url(url) => url.len(),
        PartContent::Raw(bytes) => bytes.len(),
    }
}

/// A model's reasoning, in the form in which its server wants it back. No caller is shown it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    api: String,
    model: String,
    data: Value,
}

impl Reasoning {
    /// Keeps `data`, which this model has sent through this API.
    pub fn new(api: impl Into<String>, model: impl Into<String>, data: Value) -> Self {
        Self { api: api.into(), model: model.into(), data }
    }

    /// The data, if it came from this model and API. Any other would refuse it.
    pub fn data_for(&self, api: &str, model: &str) -> Option<&Value> {
        (self.api == api && self.model == model).then_some(&self.data)
    }
}

/// A model's request to use a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Ties the result to the call.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// Fields of the call that the server wants to get back, such as a signature.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
}

impl ToolCall {
    /// A call with a new id.
    pub fn new(name: impl Into<String>, arguments: impl ToString) -> Self {
        let (id, extra) = (Self::new_id(), Metadata::new());
        Self { id, name: name.into(), arguments: arguments.to_string(), extra }
    }

    /// OpenAI takes ids of up to 40 characters.
    pub(crate) fn new_id() -> String {
        format!("call_{}", Id::random().replace('-', ""))
    }

    /// The arguments for a later request. Servers parse them, and fail on any that are no object.
    pub(super) fn valid_arguments(&self) -> &str {
        let is_valid = parse(&self.arguments).is_ok_and(|value| value.is_object());
        if is_valid { &self.arguments } else { "{}" }
    }
}
