//! The stores as an executor sees them: one caller's one context, and nothing else.

use std::sync::Arc;

use a2akit_core::{A2AError, Id, Message, Task};

use super::{MessageStorage, StorageKey, TaskQuery, TaskStorage};

/// The tasks of one conversation. They change only through events.
#[derive(Clone, Copy)]
pub struct ContextTaskStorage<'a> {
    storage: &'a dyn TaskStorage,
    context: &'a StorageKey,
}

impl<'a> ContextTaskStorage<'a> {
    pub(crate) fn new(storage: &'a dyn TaskStorage, context: &'a StorageKey) -> Self {
        Self { storage, context }
    }

    /// The task with this id, if it belongs to the conversation.
    pub async fn get(self, task_id: impl Into<Id>) -> Result<Option<Arc<Task>>, A2AError> {
        let stored =
            self.storage.get(&StorageKey::new(self.context.owner(), &task_id.into())).await?;
        Ok(stored.map(|stored| stored.task).filter(|task| task.context_id == *self.context.id()))
    }

    /// Every task of the conversation, the one with the latest status last.
    pub async fn all(self) -> Result<Vec<Arc<Task>>, A2AError> {
        let query = TaskQuery {
            owner: self.context.owner().clone(),
            context_id: Some(self.context.id().clone()),
            page_size: usize::MAX,
            ..TaskQuery::default()
        };
        Ok(self.storage.list(&query).await?.tasks.into_iter().rev().map(|(task, _)| task).collect())
    }
}

/// The messages of one conversation. The server records both sides' messages here.
#[derive(Clone, Copy)]
pub struct ContextMessageStorage<'a> {
    storage: &'a dyn MessageStorage,
    context: &'a StorageKey,
}

impl<'a> ContextMessageStorage<'a> {
    pub(crate) fn new(storage: &'a dyn MessageStorage, context: &'a StorageKey) -> Self {
        Self { storage, context }
    }

    /// Every message, oldest first.
    pub async fn all(self) -> Result<Vec<Arc<Message>>, A2AError> {
        self.latest(usize::MAX).await
    }

    /// The latest `count` messages, oldest first.
    pub async fn latest(self, count: usize) -> Result<Vec<Arc<Message>>, A2AError> {
        self.storage.latest(self.context, count).await
    }

    /// Keeps a message for later turns. The caller does not see it.
    pub async fn save(self, message: Message) -> Result<(), A2AError> {
        self.storage.save(self.context, Arc::new(message.context_id(self.context.id()))).await
    }
}
