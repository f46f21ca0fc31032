//! Webhooks: their configs, and the delivery of a task's events to them.
//!
//! The store is the queue. Each webhook has a cursor into its task's journal and a claim of its own,
//! so delivery never holds a task's lease. This depends on `storage`, and not on the engine.

mod delivery;
mod poster;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::protocol::Version;
use a2akit_core::{
    A2AError, ErrorKind, Id, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, TaskPushNotificationConfig,
};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::delivery::{Deliveries, Delivery, HELD_BYTES};
use self::poster::Poster;
use crate::Limits;
use crate::sharded::SHARDS;
use crate::storage::{Storage, StorageKey, Webhook};
use crate::telemetry::Meters;

/// How often a durable store is asked for webhooks that other processes have left.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const CLAIMS_AT_ONCE: usize = 500;
/// How long webhooks get at shutdown to take their last events.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Webhooks {
    storage: Arc<dyn Storage>,
    limits: Limits,
    deliveries: Arc<Deliveries>,
    /// Held while a task's list is checked against its limit and changed.
    changing: [tokio::sync::Mutex<()>; SHARDS],
    /// Held from a claim until its delivery is counted.
    claiming: tokio::sync::Mutex<()>,
}

impl Webhooks {
    /// `stopped` ends all deliveries.
    pub(crate) fn new(
        storage: Arc<dyn Storage>,
        limits: Limits,
        allowed_hosts: Vec<String>,
        meters: Option<Arc<Meters>>,
        stopped: CancellationToken,
    ) -> Arc<Self> {
        let deliveries = Arc::new(Deliveries {
            storage: storage.clone(),
            poster: Poster::new(allowed_hosts),
            memory: Semaphore::new(HELD_BYTES),
            patience: limits.webhook_patience,
            meters,
            stopped,
            owed: Notify::new(),
            running: parking_lot::Mutex::new(HashMap::new()),
            count: Default::default(),
        });
        Arc::new(Self {
            storage,
            limits,
            deliveries,
            changing: Default::default(),
            claiming: Default::default(),
        })
    }

    /// Refuses a webhook that could not be delivered to, and fills in its ids.
    pub(crate) fn admit(
        &self,
        task: &StorageKey,
        mut webhook: Webhook,
    ) -> Result<Webhook, A2AError> {
        self.deliveries.poster.check(&webhook.config.url)?;
        let limit = self.limits.running_turns;
        if self.deliveries.count() >= limit {
            let problem =
                format!("the agent is at its limit of {limit} busy webhooks (running_turns)");
            return Err(A2AError::new(ErrorKind::Unavailable, problem));
        }
        // Anonymous callers share one name, so they have only the limit above.
        let limit = self.limits.webhooks_per_caller;
        if !task.owner().is_empty() && self.deliveries.count_of(task.owner()) >= limit {
            let problem =
                format!("the caller has its limit of {limit} busy webhooks (webhooks_per_caller)");
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        }
        let config = &mut webhook.config;
        config.task_id = task.id().clone();
        config.tenant = None;
        if config.id.is_empty() {
            // In 0.3, setting a webhook with no id again replaces it.
            config.id =
                if webhook.version == Version::V0_3 { task.id().clone() } else { Id::random() };
        }
        Ok(webhook)
    }

    /// Adds a webhook, or replaces the one with its id.
    pub(crate) async fn add(
        &self,
        task: &StorageKey,
        webhook: Webhook,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        let _changing = self.changing[task.carried_hash() as usize % SHARDS].lock().await;
        let known = self.storage.webhooks(task).await?;
        let limit = self.limits.webhooks_per_task;
        let webhook = self.admit(task, webhook)?;
        if known.iter().filter(|known| known.config.id != webhook.config.id).count() >= limit {
            let problem = format!("the task has its limit of {limit} webhooks (webhooks_per_task)");
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        }
        let config = webhook.config.clone();
        self.storage.set_webhook(task, webhook).await?;
        Ok(config)
    }

    /// Adds the webhook of a message, unless the task has it: callers attach it to every message.
    pub(crate) async fn attach(&self, task: &StorageKey, webhook: Webhook) -> Result<(), A2AError> {
        let is_same = |known: &Webhook| {
            let (old, new) = (&known.config, &webhook.config);
            (new.id.is_empty() || new.id == old.id)
                && known.version == webhook.version
                && (&old.url, &old.token, &old.authentication)
                    == (&new.url, &new.token, &new.authentication)
        };
        if !self.storage.webhooks(task).await?.iter().any(is_same) {
            self.add(task, webhook).await?;
        }
        Ok(())
    }

    pub(crate) async fn get(
        &self,
        task: &StorageKey,
        id: &Id,
        version: Version,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        let webhooks = self.storage.webhooks(task).await?;
        // A caller of 0.3 that names no webhook is read as naming the task's id.
        let any = webhooks.first().filter(|_| version == Version::V0_3 && id == task.id());
        match webhooks.iter().find(|webhook| webhook.config.id == *id).or(any) {
            Some(webhook) => Ok(webhook.config.clone()),
            None => Err(A2AError::new(
                ErrorKind::TaskNotFound,
                format!("task {} has no webhook {id}", task.id()),
            )),
        }
    }

    pub(crate) async fn list(
        &self,
        task: &StorageKey,
        request: &ListTaskPushNotificationConfigsRequest,
    ) -> Result<ListTaskPushNotificationConfigsResponse, A2AError> {
        let webhooks = self.storage.webhooks(task).await?;
        let skipped: usize = match request.page_token.as_str() {
            "" => 0,
            token => token
                .parse()
                .map_err(|_| A2AError::invalid_param("pageToken", "is not one of this server's"))?,
        };
        let page_size = if request.page_size > 0 { request.page_size as usize } else { usize::MAX };
        let end = Some(skipped.saturating_add(page_size)).filter(|end| *end < webhooks.len());
        let page = webhooks.into_iter().skip(skipped).take(page_size);
        Ok(ListTaskPushNotificationConfigsResponse {
            configs: page.map(|webhook| webhook.config).collect(),
            next_page_token: end.map(|end| end.to_string()).unwrap_or_default(),
        })
    }

    pub(crate) async fn remove(&self, task: &StorageKey, id: &Id) -> Result<(), A2AError> {
        self.storage.remove_webhook(task, id).await?;
        self.deliveries.stop(task, id);
        Ok(())
    }

    /// Says that a commit has left a webhook with events to get.
    pub(crate) fn wake(&self) {
        self.deliveries.owed.notify_one();
    }

    /// Starts a delivery for each webhook that is owed events, for ever.
    pub(crate) async fn dispatch(self: Arc<Self>) {
        loop {
            // The store reports its own outages.
            let has_failed = self.claim().await.is_err();
            let polls = has_failed || self.storage.coordinator().is_some();
            let pause = if polls { POLL_INTERVAL } else { Duration::MAX };
            _ = timeout(pause, self.deliveries.owed.notified()).await;
        }
    }

    /// Gives the number of deliveries under way after it.
    async fn claim(&self) -> Result<usize, A2AError> {
        let _claiming = self.claiming.lock().await;
        let running = self.deliveries.count();
        // All of a batch may be one caller's, which can then pass its limit by that much.
        let per_caller = self.limits.webhooks_per_caller;
        let batch = (per_caller / 10).clamp(1, CLAIMS_AT_ONCE);
        let room = self.limits.running_turns.saturating_sub(running).min(batch);
        if room == 0 {
            return Ok(running);
        }
        let full_callers = self.deliveries.callers_at(per_caller);
        let claimed = self.storage.claim_webhooks(room, &full_callers).await?;
        let count = claimed.len();
        if count == batch {
            self.wake();
        }
        for (task, webhook) in claimed {
            Delivery::start(&self.deliveries, task, webhook);
        }
        Ok(running + count)
    }

    /// Waits a while for the webhooks to take all that they are owed.
    pub(crate) async fn drain(&self) {
        let drained = async {
            while self.claim().await.is_ok_and(|running| running > 0) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
            let count = self.deliveries.count();
            tracing::warn!("{count} webhooks had not been given all their events");
        }
    }

    /// Once deliveries have been stopped, waits a while for them to give up their claims.
    pub(crate) async fn release_all(&self) {
        let released = async {
            while self.deliveries.count() > 0 {
                sleep(Duration::from_millis(1)).await;
            }
        };
        _ = timeout(Duration::from_secs(1), released).await;
    }
}
