//! The store as an executor sees it: one caller's one context, and nothing else.

use std::sync::Arc;

use a2akit_core::{A2AError, Id, Message, Task};

use super::{StorageKey, TaskQuery};
use crate::RequestContext;

/// The tasks of one conversation. They change only through events.
#[derive(Clone, Copy)]
pub struct ContextTaskStorage<'a>(pub(crate) &'a RequestContext);

impl ContextTaskStorage<'_> {
    /// The task with this id, if it belongs to the conversation.
    pub async fn get(self, task_id: impl Into<Id>) -> Result<Option<Arc<Task>>, A2AError> {
        let key = StorageKey::new(self.0.caller().owner(), &task_id.into());
        let stored = self.0.storage().await?.get(&key).await?;
        Ok(stored.map(|stored| stored.task).filter(|task| task.context_id == *self.0.context_id()))
    }

    /// Every task of the conversation, the one with the latest status last.
    pub async fn all(self) -> Result<Vec<Arc<Task>>, A2AError> {
        let query = TaskQuery {
            owner: self.0.caller().owner().clone(),
            context_id: Some(self.0.context_id().clone()),
            page_size: usize::MAX,
            ..TaskQuery::default()
        };
        let page = self.0.storage().await?.list(&query).await?;
        Ok(page.tasks.into_iter().rev().map(|(task, _)| task).collect())
    }
}

/// The messages of one conversation. The server records both sides' messages here.
#[derive(Clone, Copy)]
pub struct ContextMessageStorage<'a>(pub(crate) &'a RequestContext);

impl ContextMessageStorage<'_> {
    /// Every message, oldest first.
    pub async fn all(self) -> Result<Vec<Arc<Message>>, A2AError> {
        self.latest(usize::MAX).await
    }

    /// The latest `count` messages, oldest first.
    pub async fn latest(self, count: usize) -> Result<Vec<Arc<Message>>, A2AError> {
        self.0.storage().await?.messages(&self.0.request().context, count).await
    }

    /// Keeps a message for later turns. The caller does not see it.
    pub async fn save(self, message: Message) -> Result<(), A2AError> {
        self.0.save(message).await
    }
}
