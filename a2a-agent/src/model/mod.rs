//! The [`Model`] trait and its providers.
//!
//! A provider only translates one request and its reply. Retries, time-outs, limits and fallback are
//! in `run::model_call`, the same for all. This module depends on `schema` and on `ToolSpec`.

pub(crate) mod content;
#[cfg(feature = "genai")]
mod genai;
mod http;
mod message;
mod openai;
mod scripted;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Metadata};
use async_trait::async_trait;
use futures::stream::BoxStream;
use serde_json::Value;

#[cfg(feature = "genai")]
pub use self::genai::GenAI;
pub(crate) use self::message::bytes_of_part;
pub use self::message::{ChatMessage, Reasoning, ToolCall};
pub use self::openai::OpenAI;
pub(crate) use self::openai::take_reasoning_of_call;
pub use self::scripted::{ScriptedModel, ScriptedReply};
use crate::{TokenUsage, ToolSpec};

const MAX_CALLS: usize = 128;

/// A source of chat completions.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// Begins one reply. Dropping the future or the stream must stop the request.
    ///
    /// The agent tries again after an error whose kind [is transient](ErrorKind::is_transient). A
    /// served agent's caller sees an error's message, so keep anything private in its source.
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, A2AError>;

    /// How the agent calls this model.
    fn profile(&self) -> ModelProfile {
        ModelProfile::default()
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, A2AError> {
        (**self).stream(request).await
    }

    fn profile(&self) -> ModelProfile {
        (**self).profile()
    }
}

/// How an agent calls a [`Model`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelProfile {
    /// The provider's name in traces, such as `openai`.
    pub provider: &'static str,
    /// How long the model may be silent, before its reply or within it. The default is 2 minutes.
    pub timeout: Duration,
    /// How often a request is sent again after a transient error. The default is 3.
    pub retries: usize,
}

impl Default for ModelProfile {
    fn default() -> Self {
        Self { provider: "custom", timeout: Duration::from_secs(120), retries: 3 }
    }
}

/// One reply. If it ends without a [`ModelEvent::Finish`], it counts as cut.
pub type ModelStream = BoxStream<'static, Result<ModelEvent, A2AError>>;

/// What a model is asked.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The model's name.
    pub model: String,
    /// The conversation so far, oldest first.
    pub messages: Vec<ChatMessage>,
    /// The tools that it may call.
    pub tools: Vec<ToolSpec>,
    /// The JSON Schema that its answer must fit. Each `required` list is in the fields' own order.
    pub output_schema: Option<Value>,
    /// Further fields of the request, such as `temperature`.
    pub options: Metadata,
    /// The same for all requests of one conversation, which helps a server to find its cache.
    pub cache_key: Option<String>,
}

impl ModelRequest {
    /// The options on top of a provider's `defaults`. A null option removes a default.
    fn options_over(&self, mut defaults: Metadata) -> Metadata {
        defaults.extend(self.options.clone());
        defaults.retain(|name, value| match name.as_str() {
            // These are the provider's to write.
            "model" | "stream" | "messages" | "input" | "tools" => false,
            // Servers refuse these without tools.
            "tool_choice" | "parallel_tool_calls" if self.tools.is_empty() => false,
            "response_format" if self.output_schema.is_some() => false,
            _ => !value.is_null(),
        });
        defaults
    }
}

/// One item of a reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelEvent {
    /// The next piece of text.
    Text(String),
    /// A whole call of a tool.
    ToolCall(ToolCall),
    /// What the server wants to get back with this reply in later requests.
    Reasoning(Reasoning),
    /// The provider has buffered this many more bytes, of reasoning or of an unfinished call. It
    /// shows that the model is not silent, and counts towards the limit on a reply's size.
    Buffered(usize),
    /// The end of the reply.
    Finish(FinishReason),
    /// What the reply has cost. The last one counts, and it may follow the finish within a second.
    Usage(TokenUsage),
}

/// Why a reply ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FinishReason {
    /// The model has said all that it meant to, be that text or calls.
    Done,
    /// It ran into a limit on tokens.
    Length,
    /// The model or a filter refused, with this explanation if there is one.
    Refused(String),
}

/// A model's whole reply.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelReply {
    /// What it said.
    pub text: String,
    /// The tools that it called.
    pub tool_calls: Vec<ToolCall>,
    /// What its server wants to get back.
    pub reasoning: Option<Reasoning>,
    /// What it has cost, with any attempts that failed before it.
    pub usage: TokenUsage,
}

/// Refuses a reply that has too many calls.
pub(crate) fn check_call_count(count: usize) -> Result<(), A2AError> {
    if count > MAX_CALLS {
        let problem = format!("the model's reply has over {MAX_CALLS} calls");
        return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
    }
    Ok(())
}
