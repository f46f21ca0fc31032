use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use a2akit_core::A2AError;
use async_trait::async_trait;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

use super::{FinishReason, Model, ModelEvent, ModelRequest, ModelStream, ToolCall};
use crate::TokenUsage;

/// A served agent may run on a script for long, so older requests are forgotten.
const KEPT_REQUESTS: usize = 100;

type Script = dyn FnMut(&ModelRequest) -> Option<ScriptedReply> + Send;

/// A model that says what it was told to, for tests. Clones share the script.
///
/// ```
/// use a2akit_agent::{AIAgent, ScriptedModel, ScriptedReply};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), a2akit_core::A2AError> {
/// let model = ScriptedModel::new([ScriptedReply::text("Hello!")]);
/// AIAgent::new(model.clone(), "scripted").run("Hi").await?;
/// assert_eq!(model.requests()[0].messages[0].text(), "Hi");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct ScriptedModel {
    script: Arc<Mutex<Script>>,
    requests: Arc<Mutex<VecDeque<ModelRequest>>>,
}

impl ScriptedModel {
    /// Gives these replies in order, and an error after the last.
    pub fn new(replies: impl IntoIterator<Item = ScriptedReply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::of(move |_| replies.next())
    }

    /// Makes each reply from its request.
    pub fn from_fn(mut reply: impl FnMut(&ModelRequest) -> ScriptedReply + Send + 'static) -> Self {
        Self::of(move |request| Some(reply(request)))
    }

    fn of(script: impl FnMut(&ModelRequest) -> Option<ScriptedReply> + Send + 'static) -> Self {
        Self { script: Arc::new(Mutex::new(script)), requests: Arc::default() }
    }

    /// The latest 100 requests, oldest first.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().iter().cloned().collect()
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, A2AError> {
        let mut requests = self.requests.lock();
        if requests.len() == KEPT_REQUESTS {
            requests.pop_front();
        }
        requests.push_back(request.clone());
        drop(requests);
        let reply = self.script.lock()(request);
        let reply = reply
            .ok_or_else(|| A2AError::invalid_config("the scripted model has no reply left"))?;
        let events = reply.events.into_iter().chain([ModelEvent::Finish(reply.reason)]);
        Ok(stream::iter(events.map(Ok)).boxed())
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ScriptedModel").finish_non_exhaustive()
    }
}

/// One reply of a [`ScriptedModel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ScriptedReply {
    events: Vec<ModelEvent>,
    reason: FinishReason,
}

impl ScriptedReply {
    /// Text, which is streamed word by word.
    pub fn text(text: impl AsRef<str>) -> Self {
        let words = text.as_ref().split_inclusive(' ').map(|word| ModelEvent::Text(word.into()));
        Self { events: words.collect(), reason: FinishReason::Done }
    }

    /// A call of a tool.
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self::text("").and_call(tool, arguments)
    }

    /// Adds a call to the same reply.
    pub fn and_call(mut self, tool: impl Into<String>, arguments: Value) -> Self {
        self.events.push(ModelEvent::ToolCall(ToolCall::new(tool, arguments)));
        self
    }

    /// Reports what the reply has cost.
    pub fn usage(mut self, usage: TokenUsage) -> Self {
        self.events.push(ModelEvent::Usage(usage));
        self
    }

    /// Ends the reply for another reason than being done.
    pub fn finish(self, reason: FinishReason) -> Self {
        Self { reason, ..self }
    }
}
