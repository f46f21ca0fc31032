//! A task's webhooks: adding, finding and removing them.

use std::sync::Arc;

use a2akit_core::protocol::Version;
use a2akit_core::{
    A2AError, ErrorKind, Id, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest,
};

use super::delivery::Start;
use super::writer::Writer;
use super::{Engine, detached};
use crate::storage::{StorageKey, Webhook};

impl Engine {
    /// Refuses a webhook that could not be delivered to.
    pub(super) fn admit_webhook(
        &self,
        config: &TaskPushNotificationConfig,
    ) -> Result<(), A2AError> {
        self.poster.check(&config.url)?;
        let limit = self.limits.running_turns;
        if self.deliveries.running() >= limit {
            let problem =
                format!("the agent is at its limit of {limit} busy webhooks (running_turns)");
            return Err(A2AError::new(ErrorKind::Unavailable, problem));
        }
        Ok(())
    }

    pub(crate) async fn add_webhook(
        self: &Arc<Self>,
        owner: &Id,
        mut webhook: Webhook,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        let live = self.live_task(StorageKey::new(owner, &webhook.config.task_id));
        name(&mut webhook, live.key.id());
        detached::finish(async move {
            let mut writer = live.writer().await;
            let webhooks = writer.webhooks_with(Some(webhook.clone())).await?;
            live.engine.admit_webhook(&webhook.config)?;
            writer.store_webhooks(webhooks).await?;
            if writer.is_active() {
                writer.start_deliveries().await?;
            }
            Ok(webhook.config)
        })
        .await
    }

    pub(crate) async fn webhook(
        &self,
        owner: &Id,
        request: TaskPushNotificationConfigRequest,
        version: Version,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        let webhooks = self.tasks.webhooks(&StorageKey::new(owner, &request.task_id)).await?;
        // A caller of 0.3 that names no webhook is read as naming the task's id.
        let any =
            webhooks.first().filter(|_| version == Version::V0_3 && request.id == request.task_id);
        let found = webhooks.iter().find(|webhook| webhook.config.id == request.id).or(any);
        found.map(|webhook| webhook.config.clone()).ok_or_else(|| {
            A2AError::new(
                ErrorKind::TaskNotFound,
                format!("task {} has no webhook {}", request.task_id, request.id),
            )
        })
    }

    pub(crate) async fn list_webhooks(
        &self,
        owner: &Id,
        request: ListTaskPushNotificationConfigsRequest,
    ) -> Result<ListTaskPushNotificationConfigsResponse, A2AError> {
        let webhooks = self.tasks.webhooks(&StorageKey::new(owner, &request.task_id)).await?;
        let skipped = Some(&request.page_token)
            .filter(|token| !token.is_empty())
            .map_or(Ok(0), |token| token.parse());
        let skipped: usize = skipped
            .map_err(|_| A2AError::invalid_param("pageToken", "is not one of this server's"))?;
        let page_size = if request.page_size > 0 { request.page_size as usize } else { usize::MAX };
        let end = Some(skipped.saturating_add(page_size)).filter(|end| *end < webhooks.len());
        Ok(ListTaskPushNotificationConfigsResponse {
            configs: webhooks
                .into_iter()
                .skip(skipped)
                .take(page_size)
                .map(|webhook| webhook.config)
                .collect(),
            next_page_token: end.map(|end| end.to_string()).unwrap_or_default(),
        })
    }

    pub(crate) async fn remove_webhook(
        self: &Arc<Self>,
        owner: &Id,
        request: TaskPushNotificationConfigRequest,
    ) -> Result<(), A2AError> {
        let live = self.live_task(StorageKey::new(owner, &request.task_id));
        detached::finish(async move {
            let mut writer = live.writer().await;
            let mut webhooks = writer.webhooks_with(None).await?;
            webhooks.retain(|webhook| webhook.config.id != request.id);
            writer.store_webhooks(webhooks).await
        })
        .await
    }
}

/// Fills in a webhook's ids. In 0.3, setting one with no id again replaces it.
fn name(Webhook { config, version, .. }: &mut Webhook, task_id: &Id) {
    (config.task_id, config.tenant) = (task_id.clone(), None);
    if config.id.is_empty() {
        config.id = if *version == Version::V0_3 { task_id.clone() } else { Id::random() };
    }
}

impl Writer<'_> {
    /// Whether a turn or a cancel may still change the task.
    pub(super) fn is_active(&self) -> bool {
        let has_ended = self.task_state().is_some_and(|state| state.is_terminal());
        (self.state.turn.is_some() || self.state.is_cancelling) && !has_ended
    }

    /// The task's webhooks as they would be with this one added, or put in place of its namesake.
    pub(super) async fn webhooks_with(
        &self,
        added: Option<Webhook>,
    ) -> Result<Vec<Webhook>, A2AError> {
        let engine = &self.live.engine;
        let mut webhooks = engine.tasks.webhooks(&self.live.key).await?;
        let Some(mut added) = added else { return Ok(webhooks) };
        // Callers attach the same webhook to each message of a task.
        let is_twin = |known: &TaskPushNotificationConfig| {
            let new = &added.config;
            new.id.is_empty()
                && (&known.url, &known.token, &known.authentication)
                    == (&new.url, &new.token, &new.authentication)
        };
        if let Some(twin) = webhooks.iter().find(|known| is_twin(&known.config)) {
            added.config.id = twin.config.id.clone();
        }
        name(&mut added, self.live.key.id());
        match webhooks.iter_mut().find(|known| known.config.id == added.config.id) {
            Some(known) => *known = Webhook { is_behind: known.is_behind, ..added },
            None => webhooks.push(added),
        }
        let limit = engine.limits.webhooks_per_task;
        if webhooks.len() > limit {
            let problem = format!("the task has its limit of {limit} webhooks (webhooks_per_task)");
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        }
        Ok(webhooks)
    }

    /// Stores the list. A delivery whose webhook has gone stops, and one whose webhook has changed
    /// begins again from the task as it stands.
    pub(super) async fn store_webhooks(&mut self, webhooks: Vec<Webhook>) -> Result<(), A2AError> {
        let before = self.webhooks_with(None).await?;
        self.live.engine.tasks.set_webhooks(&self.live.key, webhooks.clone()).await?;
        for old in before.iter().filter(|old| !webhooks.contains(old)) {
            let successor = webhooks.iter().find(|webhook| webhook.config.id == old.config.id);
            if self.stop_delivery(&old.config.id)
                && let Some(webhook) = successor
            {
                self.start_delivery(webhook.clone(), Start::WithCurrentTask);
            }
        }
        Ok(())
    }

    /// Attaches the webhook of the message that has just created the task, before any update.
    pub(super) async fn add_first_webhook(&mut self, mut webhook: Webhook) -> Result<(), A2AError> {
        name(&mut webhook, self.live.key.id());
        self.live.engine.tasks.set_webhooks(&self.live.key, vec![webhook.clone()]).await?;
        let created = self.live.engine.stored(&self.live.key).await?;
        self.start_delivery(webhook, Start::With(created));
        Ok(())
    }
}
