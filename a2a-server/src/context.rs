use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use a2akit_core::{A2AError, Id, Message, Metadata, SendMessageConfiguration, Task};
use http::HeaderMap;
use tokio_util::sync::CancellationToken;

use crate::Caller;
use crate::engine::Engine;
use crate::handler::CallInfo;
use crate::storage::{
    Commit, ContextMessageStorage, ContextTaskStorage, Storage, StorageKey, Webhook,
};

/// The request that began a turn.
pub(crate) struct TurnRequest {
    pub(crate) origin: CallInfo,
    pub(crate) message: Arc<Message>,
    pub(crate) configuration: SendMessageConfiguration,
    pub(crate) metadata: Metadata,
    pub(crate) task_id: Id,
    pub(crate) context: StorageKey,
}

impl TurnRequest {
    pub(crate) fn task(&self) -> StorageKey {
        StorageKey::new(self.context.owner(), &self.task_id)
    }

    /// The webhook that came with the message.
    pub(crate) fn webhook(&self) -> Option<Webhook> {
        let config = self.configuration.task_push_notification_config.as_deref()?.clone();
        Some(Webhook::new(config, self.origin.version))
    }
}

/// What an executor knows about its turn. Clones are cheap.
#[derive(Clone)]
pub struct RequestContext(Arc<Inner>);

struct Inner {
    engine: Arc<Engine>,
    request: TurnRequest,
    task: Option<Arc<Task>>,
    token: CancellationToken,
    joined_text: OnceLock<String>,
}

impl RequestContext {
    pub(crate) fn new(engine: Arc<Engine>, request: TurnRequest, task: Option<Arc<Task>>) -> Self {
        let (token, joined_text) = Default::default();
        Self(Arc::new(Inner { engine, request, task, token, joined_text }))
    }

    pub(crate) fn request(&self) -> &TurnRequest {
        &self.0.request
    }

    /// The store, once it has all that this turn has sent.
    pub(crate) async fn storage(&self) -> Result<&dyn Storage, A2AError> {
        self.0.engine.catch_store_up(self.request().task()).await?;
        Ok(&*self.0.engine.storage)
    }

    /// Adds a message to the context, under the task's lease if the turn still has it.
    pub(crate) async fn save(&self, message: Message) -> Result<(), A2AError> {
        let (engine, request) = (&self.0.engine, self.request());
        let mut commit = Commit::new(request.task(), request.context.clone());
        commit.lease = engine.catch_store_up(request.task()).await?;
        commit.messages.push(Arc::new(message.context_id(request.context.id())));
        engine.storage.commit(commit).await
    }

    /// The caller's message. In `cancel`, it is the caller's latest message to the task.
    pub fn message(&self) -> &Message {
        &self.request().message
    }

    /// The message's text parts, one to a line.
    pub fn text(&self) -> &str {
        if let Some(joined) = self.0.joined_text.get() {
            return joined;
        }
        match self.message().text() {
            Cow::Borrowed(text) => text,
            Cow::Owned(joined) => self.0.joined_text.get_or_init(|| joined),
        }
    }

    /// The id that the task has, or will have once the turn sends a task event.
    pub fn task_id(&self) -> &Id {
        &self.request().task_id
    }

    /// The id of the conversation.
    pub fn context_id(&self) -> &Id {
        self.request().context.id()
    }

    /// The task that the message continues, as it stood before the message: its status holds the
    /// question that is being answered. `None` on a first turn. In `cancel`, it is the task as it stands.
    pub fn task(&self) -> Option<&Task> {
        self.0.task.as_deref()
    }

    /// This agent's own address on its broker, if it has a registry.
    #[cfg(feature = "mqtt")]
    pub fn address(&self) -> Option<&a2akit_mqtt_registry::AgentAddress> {
        self.0.engine.address.get()
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.request().origin.caller
    }

    /// How the call arrived, with the values that layers have attached to it.
    pub fn call(&self) -> &CallInfo {
        &self.request().origin
    }

    /// The request's headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.request().origin.headers
    }

    /// Whether the caller has asked for the extension with this URI.
    pub fn uses_extension(&self, uri: &str) -> bool {
        self.call().uses_extension(uri)
    }

    /// How the caller wants to be answered, such as the media types that it accepts.
    pub fn configuration(&self) -> &SendMessageConfiguration {
        &self.request().configuration
    }

    /// The request's metadata. The message has metadata of its own.
    pub fn metadata(&self) -> &Metadata {
        &self.request().metadata
    }

    /// Signalled when the task is cancelled, or the server stops the turn at shutdown.
    ///
    /// The run is then dropped, so only work that it has spawned needs to watch the token.
    pub fn cancellation_token(&self) -> &CancellationToken {
        &self.0.token
    }

    /// The tasks of this conversation.
    pub fn task_storage(&self) -> ContextTaskStorage<'_> {
        ContextTaskStorage(self)
    }

    /// Both sides' messages in this conversation, up to and including the current one.
    pub fn message_storage(&self) -> ContextMessageStorage<'_> {
        ContextMessageStorage(self)
    }
}

/// Shows no headers and no message, as they may hold secrets.
impl fmt::Debug for RequestContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("RequestContext");
        fields.field("task_id", self.task_id()).field("context_id", self.context_id());
        fields.field("caller", &self.caller().name()).finish_non_exhaustive()
    }
}
