//! A task's webhooks: adding, finding and removing them.

use std::sync::Arc;

use a2akit_core::protocol::Version;
use a2akit_core::{
    A2AError, ErrorKind, Id, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest,
};

use super::delivery::Start;
use super::lease::undone;
use super::writer::Writer;
use super::{Engine, LiveTask, detached};
use crate::storage::{Errand, StorageKey, Webhook};

impl Engine {
    /// Refuses a webhook that could not be delivered to.
    pub(super) fn admit_webhook(
        &self,
        owner: &Id,
        config: &TaskPushNotificationConfig,
    ) -> Result<(), A2AError> {
        self.poster.check(&config.url)?;
        let limit = self.limits.running_turns;
        if self.deliveries.running() >= limit {
            let problem =
                format!("the agent is at its limit of {limit} busy webhooks (running_turns)");
            return Err(A2AError::new(ErrorKind::Unavailable, problem));
        }
        // Anonymous callers share one name, so they have only the limit above.
        let limit = self.limits.webhooks_per_caller;
        if !owner.is_empty() && self.delivery_shares.of(owner) >= limit {
            let problem =
                format!("the caller has its limit of {limit} busy webhooks (webhooks_per_caller)");
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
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
        let check = async |live: &LiveTask, webhook: &Webhook| {
            let known = live.engine.storage.webhooks(&live.key).await?;
            with_webhook(&known, webhook.clone(), live, 0).map(|_| known)
        };
        check(&live, &webhook).await?;
        self.admit_webhook(owner, &webhook.config)?;
        detached::finish(async move {
            let errand = Errand::SetWebhook(webhook.clone());
            let Some(mut writer) = live.hold_ledger(errand).await? else {
                let mut known = check(&live, &webhook).await?.into_iter().map(|it| it.config);
                return known
                    .find(|it| *it == webhook.config)
                    .ok_or_else(|| undone("add the webhook"));
            };
            let webhooks =
                with_webhook(writer.webhooks(), webhook.clone(), &live, writer.version())?;
            writer.set_webhooks(webhooks);
            if writer.is_active() {
                writer.start_deliveries();
            }
            writer.flush().await.map(|()| webhook.config)
        })
        .await
    }

    pub(crate) async fn webhook(
        &self,
        owner: &Id,
        request: TaskPushNotificationConfigRequest,
        version: Version,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        let webhooks = self.storage.webhooks(&StorageKey::new(owner, &request.task_id)).await?;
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
        let webhooks = self.storage.webhooks(&StorageKey::new(owner, &request.task_id)).await?;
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
        task: StorageKey,
        id: Id,
    ) -> Result<(), A2AError> {
        let live = self.live_task(task);
        detached::finish(async move {
            let Some(mut writer) = live.hold_ledger(Errand::RemoveWebhook(id.clone())).await?
            else {
                let known = live.engine.storage.webhooks(&live.key).await?;
                let is_gone = known.iter().all(|webhook| webhook.config.id != id);
                return if is_gone { Ok(()) } else { Err(undone("remove the webhook")) };
            };
            let kept = writer.webhooks().iter().filter(|it| it.config.id != id).cloned().collect();
            writer.set_webhooks(kept);
            writer.flush().await
        })
        .await
    }
}

impl LiveTask {
    /// Like [`hold`](Self::hold), for a task that must exist, with its ledger in place.
    async fn hold_ledger<'a>(
        self: &'a Arc<Self>,
        errand: Errand,
    ) -> Result<Option<Writer<'a>>, A2AError> {
        let Some(mut writer) = self.hold(Some(errand), None).await? else { return Ok(None) };
        if writer.state.ledger.is_none() {
            writer.load_existing().await?;
        }
        Ok(Some(writer))
    }
}

/// Fills in a webhook's ids. In 0.3, setting one with no id again replaces it.
fn name(Webhook { config, version, .. }: &mut Webhook, task_id: &Id) {
    (config.task_id, config.tenant) = (task_id.clone(), None);
    if config.id.is_empty() {
        config.id = if *version == Version::V0_3 { task_id.clone() } else { Id::random() };
    }
}

/// The webhooks with this one added, to get what follows `version`, or put in place of its namesake.
pub(super) fn with_webhook(
    known: &[Webhook],
    mut added: Webhook,
    live: &LiveTask,
    version: u64,
) -> Result<Vec<Webhook>, A2AError> {
    let mut webhooks = known.to_vec();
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
    name(&mut added, live.key.id());
    match webhooks.iter_mut().find(|known| known.config.id == added.config.id) {
        Some(known) => (known.config, known.version) = (added.config, added.version),
        None => webhooks.push(Webhook { posted: version, ..added }),
    }
    let limit = live.engine.limits.webhooks_per_task;
    if webhooks.len() > limit {
        let problem = format!("the task has its limit of {limit} webhooks (webhooks_per_task)");
        return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
    }
    Ok(webhooks)
}

impl Writer<'_> {
    /// Whether a turn or a cancel may still change the task.
    pub(super) fn is_active(&self) -> bool {
        let has_ended = self.task_state().is_some_and(|state| state.is_terminal());
        (self.state.turn.is_some() || self.state.is_cancelling) && !has_ended
    }

    pub(super) fn webhooks(&self) -> &[Webhook] {
        self.state.ledger.as_ref().map_or(&[], |ledger| &ledger.webhooks)
    }

    /// Changes the webhooks, with the next commit.
    pub(super) fn change_webhooks(&mut self, change: impl FnOnce(&mut Vec<Webhook>)) {
        let state = &mut *self.state;
        if let Some(ledger) = &mut state.ledger {
            change(&mut ledger.webhooks);
            state.outbox.has_webhooks = true;
        }
    }

    /// Sets the list. A delivery whose webhook has gone stops, and one whose webhook has changed
    /// begins again from the task as it stands.
    pub(super) fn set_webhooks(&mut self, webhooks: Vec<Webhook>) {
        for old in self.webhooks().to_vec().iter().filter(|old| !webhooks.contains(old)) {
            let successor = webhooks.iter().find(|webhook| webhook.config.id == old.config.id);
            if self.stop_delivery(&old.config.id)
                && let Some(webhook) = successor
            {
                self.start_delivery(webhook.clone(), Start::WithCurrentTask);
            }
        }
        self.change_webhooks(|known| *known = webhooks);
    }

    /// Attaches the webhook of the message that has just created the task, before any update.
    pub(super) async fn add_first_webhook(&mut self, mut webhook: Webhook) -> Result<(), A2AError> {
        name(&mut webhook, self.live.key.id());
        self.change_webhooks(|webhooks| webhooks.push(webhook.clone()));
        self.flush().await?;
        let start = match self.live.engine.coordinator() {
            Some(_) => Start::WhereItStopped,
            None => Start::With(self.live.engine.stored(&self.live.key).await?),
        };
        self.start_delivery(webhook, start);
        Ok(())
    }
}
