//! The store as an executor sees it: one caller's one context, and nothing else.

use std::sync::Arc;

use a2akit_core::{A2AError, Id, Message, Task};

use super::context::RequestContext;
use super::turn::Write;
use crate::storage::{StorageKey, TaskQuery};

/// The tasks of one conversation. They change only through events.
#[derive(Clone, Copy, Debug)]
pub struct ContextTaskStorage<'a>(pub(super) &'a RequestContext);

impl ContextTaskStorage<'_> {
    /// The task with this id, if it belongs to the conversation.
    pub async fn get(self, task_id: impl Into<Id>) -> Result<Option<Arc<Task>>, A2AError> {
        let key = StorageKey::new(self.0.request().task.owner(), &task_id.into());
        let stored = self.0.read(|storage| storage.get(&key)).await?;
        Ok(stored.map(|stored| stored.task).filter(|task| task.context_id == *self.0.context_id()))
    }

    /// Every task of the conversation, the one with the latest status last.
    pub async fn all(self) -> Result<Vec<Arc<Task>>, A2AError> {
        let query = TaskQuery {
            owner: Some(self.0.request().task.owner().clone()),
            context_id: Some(self.0.context_id().clone()),
            page_size: usize::MAX,
            ..TaskQuery::default()
        };
        let page = self.0.read(|storage| storage.list(&query)).await?;
        Ok(page.tasks.into_iter().rev().map(|listed| listed.task).collect())
    }
}

/// The messages of one conversation. The server records both sides' messages here.
#[derive(Clone, Copy, Debug)]
pub struct ContextMessageStorage<'a>(pub(super) &'a RequestContext);

impl ContextMessageStorage<'_> {
    /// Every message, oldest first.
    pub async fn all(self) -> Result<Vec<Arc<Message>>, A2AError> {
        self.latest(usize::MAX).await
    }

    /// The latest `count` messages, oldest first.
    pub async fn latest(self, count: usize) -> Result<Vec<Arc<Message>>, A2AError> {
        self.0.read(|storage| storage.messages(&self.0.request().context, count)).await
    }

    /// Keeps a message for later turns. The caller does not see it. It counts towards the task's
    /// size during this turn, and is refused once the turn is over.
    pub async fn save(self, message: Message) -> Result<(), A2AError> {
        self.0.write(Write::Message(Arc::new(message.context_id(self.0.context_id())))).await
    }
}
