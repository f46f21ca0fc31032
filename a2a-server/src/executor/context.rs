//! What an executor can read.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{
    A2AError, ErrorKind, Id, Message, Metadata, SendMessageConfiguration, Task, Timestamp,
};
use futures::future::BoxFuture;
use http::HeaderMap;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::conversation::{ContextMessageStorage, ContextTaskStorage};
use super::turn::{TaskOwner, Turn, TurnReason, TurnRequest, Write};
use crate::Caller;
use crate::handler::CallInfo;
use crate::storage::Storage;

/// The pause between tries at reading a store that is down.
const READ_RETRY: Duration = Duration::from_millis(200);

/// The key of the private entry that holds a user's private state.
pub(super) fn private_state_entry(key: &str) -> String {
    format!("user/{key}")
}

/// What an executor knows about its turn. Clones are cheap.
#[derive(Clone)]
pub struct RequestContext {
    owner: Arc<dyn TaskOwner>,
    turn: Arc<Turn>,
}

impl RequestContext {
    pub(crate) fn new(owner: Arc<dyn TaskOwner>, turn: Arc<Turn>) -> Self {
        Self { owner, turn }
    }

    pub(super) fn request(&self) -> &TurnRequest {
        &self.turn.request
    }

    /// Gives the task's owner a write. Dropping the future does not undo it.
    pub(super) async fn write(&self, write: Write) -> Result<(), A2AError> {
        // An executor that only sends would otherwise never let readers or other tasks run.
        tokio::task::coop::consume_budget().await;
        let batch = self.owner.clone().write(&self.turn, write)?;
        self.until_stored(batch).await
    }

    async fn until_stored(&self, batch: Option<u64>) -> Result<(), A2AError> {
        if let Some(batch) = batch {
            std::future::poll_fn(|context| self.owner.poll_finished(batch, context)).await;
        }
        self.turn.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// Reads the store once it has all that this turn has sent. A turn waits out an outage.
    pub(super) async fn read<'a, T>(
        &'a self,
        read: impl Fn(&'a dyn Storage) -> BoxFuture<'a, Result<T, A2AError>>,
    ) -> Result<T, A2AError> {
        let storage = &*self.owner.environment().storage;
        if self.turn.is_check {
            return read(storage).await;
        }
        self.until_stored(self.owner.latest_batch()).await?;
        loop {
            match read(storage).await {
                Err(error) if error.kind().is_transient() => {
                    if self
                        .turn
                        .token
                        .run_until_cancelled(tokio::time::sleep(READ_RETRY))
                        .await
                        .is_none()
                    {
                        // Not the store's own error, which would tell the caller that nothing has run.
                        let error = A2AError::new(ErrorKind::Internal, "the store cannot be read")
                            .with_source(error);
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }

    /// The task's private entries whose keys begin with `prefix`, in the order of their first write.
    pub(crate) async fn entries(&self, prefix: &str) -> Result<Vec<(String, String)>, A2AError> {
        self.read(|storage| storage.entries(&self.request().task, prefix)).await
    }

    /// Whether the agent's executor may be run again, and so may suspend its task.
    pub(crate) fn is_resumable(&self) -> bool {
        self.owner.environment().is_resumable
    }

    /// The store's clock, by which wake-ups go.
    pub(crate) fn now(&self) -> Timestamp {
        self.owner.environment().storage.now()
    }

    /// What this turn or an earlier one has kept under `key` with
    /// [`set_private_state`](crate::SessionEventProcessor::set_private_state).
    pub async fn private_state<T: DeserializeOwned>(&self, key: &str) -> anyhow::Result<Option<T>> {
        let entry = private_state_entry(key);
        let Some((_, json)) =
            self.entries(&entry).await?.into_iter().find(|(key, _)| *key == entry)
        else {
            return Ok(None);
        };
        let value = serde_json::from_str(&json);
        anyhow::Context::with_context(value.map(Some), || {
            format!("the private state {key:?} does not fit its type")
        })
    }

    /// Why the executor is called. Unless it [is resumable](crate::AgentExecutor::is_resumable),
    /// `execute` is only ever called for a message.
    pub fn reason(&self) -> TurnReason {
        self.turn.reason
    }

    /// The caller's message. In `cancel`, it is the caller's latest message to the task.
    pub fn message(&self) -> &Message {
        &self.request().message
    }

    /// The message's text parts, one to a line.
    pub fn text(&self) -> &str {
        if let Some(joined) = self.turn.joined_text.get() {
            return joined;
        }
        match self.message().text() {
            Cow::Borrowed(text) => text,
            Cow::Owned(joined) => self.turn.joined_text.get_or_init(|| joined),
        }
    }

    /// The id that the task has, or will have once the turn sends a task event.
    pub fn task_id(&self) -> &Id {
        self.request().task.id()
    }

    /// The id of the conversation.
    pub fn context_id(&self) -> &Id {
        self.request().context.id()
    }

    /// The task that the message continues, as it stood before the message: its status holds the
    /// question that is being answered. `None` on a first turn. In `cancel`, and in a run
    /// that is resumed or woken, it is the task as it stands.
    pub fn task(&self) -> Option<&Task> {
        self.turn.task()
    }

    #[cfg(feature = "mqtt")]
    pub(super) fn environment(&self) -> &super::Environment {
        self.owner.environment()
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.request().call.caller
    }

    /// The name of the caller whose task it is. It differs from [`caller`](Self::caller) only when
    /// an operator acts on another's task.
    pub fn owner(&self) -> Option<&str> {
        Some(self.request().task.owner().as_str()).filter(|name| !name.is_empty())
    }

    /// How the call arrived, with the values that layers have attached to it.
    pub fn call(&self) -> &CallInfo {
        &self.request().call
    }

    /// The request's headers. A turn that is taken up after a crash or a shutdown has only those for
    /// extensions and tracing, since credentials are never stored.
    pub fn headers(&self) -> &HeaderMap {
        &self.request().call.headers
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
        &self.turn.token
    }

    /// Signalled when the server begins to shut down, and the turn has `shutdown_grace` left.
    pub fn shutdown_token(&self) -> &CancellationToken {
        &self.owner.environment().shutdown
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
