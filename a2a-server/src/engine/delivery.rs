//! Posting a task's events to one webhook, in order and off the task's path.
//!
//! A delivery is one more reader of the task's log. It lives while it has something to post or the
//! task is active, so that a waiting task holds none.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Id};
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;

use super::LiveTask;
use super::feed::Reader;
use super::log::{Entry, Item, SharedEvent};
use super::upkeep::Counted;
use super::writer::Writer;
use crate::storage::{StoredTask, Webhook};

/// Posting the whole task for each chunk would cost the square of their number, so that is paced.
const WHOLE_TASK_BYTES_A_SECOND: f32 = 32_768.0;

/// What a webhook gets first.
pub(super) enum Start {
    WithNextEvent,
    With(StoredTask),
    WithCurrentTask,
}

impl Writer<'_> {
    /// Makes sure that each of the task's webhooks gets every event from now on.
    pub(super) async fn start_deliveries(&mut self) -> Result<(), A2AError> {
        let mut webhooks = self.webhooks_with(None).await?;
        let any_is_behind = webhooks.iter().any(|webhook| webhook.is_behind);
        for webhook in &mut webhooks {
            let start = if std::mem::take(&mut webhook.is_behind) {
                Start::WithCurrentTask
            } else {
                Start::WithNextEvent
            };
            if self.state.deliveries.iter().all(|(id, _)| *id != webhook.config.id) {
                self.start_delivery(webhook.clone(), start);
            }
        }
        self.state.has_lapsed_webhook = false;
        if any_is_behind {
            self.live.engine.tasks.set_webhooks(&self.live.key, webhooks).await
        } else {
            Ok(())
        }
    }

    /// Notes that a webhook has missed events, or removes one whose receiver can never take any.
    async fn give_up(&mut self, webhook_id: &Id, cause: &A2AError) -> Result<(), A2AError> {
        let mut webhooks = self.webhooks_with(None).await?;
        webhooks.retain_mut(|webhook| {
            webhook.is_behind |= webhook.config.id == *webhook_id;
            webhook.config.id != *webhook_id || cause.kind() != ErrorKind::InvalidConfig
        });
        self.state.has_lapsed_webhook = true;
        self.live.engine.tasks.set_webhooks(&self.live.key, webhooks).await
    }

    pub(super) fn start_delivery(&mut self, webhook: Webhook, start: Start) {
        let (id, engine) = (webhook.config.id.clone(), &self.live.engine);
        let (counted, closed) =
            (Counted::new(engine, |engine| &engine.deliveries), engine.closed.clone());
        let reader = Reader::attach(self.live, true);
        let delivery = Delivery {
            live: self.live.clone(),
            webhook,
            reader,
            posted: self.version(),
            rested: Instant::now(),
        };
        let running = tokio::spawn(async move {
            closed.run_until_cancelled(delivery.run(start)).await;
            drop(counted);
        });
        self.state.deliveries.push((id, running.abort_handle()));
    }

    /// Tells whether there was a delivery to stop.
    pub(super) fn stop_delivery(&mut self, webhook_id: &Id) -> bool {
        let stopped = self.state.deliveries.extract_if(.., |(id, _)| id == webhook_id);
        stopped.map(|(_, delivery)| delivery.abort()).count() > 0
    }
}

struct Delivery {
    live: Arc<LiveTask>,
    webhook: Webhook,
    reader: Reader,
    /// The task's version as the webhook has been told of it.
    posted: u64,
    /// When a mere chunk is next worth posting the whole task for.
    rested: Instant,
}

impl Delivery {
    async fn run(mut self, start: Start) {
        if let Err(cause) = self.post_all(start).await {
            tracing::warn!(task = %self.live.key.id(), "a webhook was given up: {cause:?}");
            let mut writer = self.live.writer().await;
            // This fails only for a task that has gone, or a store that cannot be written anyway.
            _ = writer.give_up(&self.webhook.config.id, &cause).await;
            writer.stop_delivery(&self.webhook.config.id);
        }
    }

    async fn post_all(&mut self, start: Start) -> Result<(), A2AError> {
        match start {
            Start::WithNextEvent => {}
            Start::With(stored) => self.post(task_entry(stored)).await?,
            Start::WithCurrentTask => self.post_current_task().await?,
        }
        let mut may_be_done = true;
        loop {
            if may_be_done && self.retire_if_done().await {
                return Ok(());
            }
            may_be_done = true;
            match self.reader.next().await {
                Ok((Item::Abort(_), _)) => {
                    self.live.writer().await.stop_delivery(&self.webhook.config.id);
                    return Ok(());
                }
                Ok((Item::Event(entry), version)) if version > self.posted => {
                    if self.webhook.version == Version::V0_3 {
                        if entry.event.state().is_none() {
                            self.rest().await;
                        }
                        self.post_current_task().await?;
                    } else {
                        may_be_done = entry.event.state().is_some();
                        self.post((entry, version)).await?;
                    }
                }
                Ok(_) => {}
                Err(_fell_too_far_behind) => self.post_current_task().await?,
            }
        }
    }

    /// Decided under the writer's lock, so that the next turn either finds this delivery or none.
    async fn retire_if_done(&self) -> bool {
        let mut writer = self.live.writer().await;
        let is_done = !writer.is_active() && self.posted >= writer.version();
        is_done && writer.stop_delivery(&self.webhook.config.id)
    }

    /// Lets chunks gather until the rest is over or the status changes.
    async fn rest(&self) {
        let chunks = async {
            while matches!(self.reader.next().await, Ok((Item::Event(it), _)) if it.event.state().is_none())
            {
            }
        };
        _ = tokio::time::timeout_at(self.rested, chunks).await;
    }

    async fn post_current_task(&mut self) -> Result<(), A2AError> {
        let current = self.current_task().await?;
        self.post(current).await
    }

    /// The task as it stands, in place of every event that has not been posted.
    async fn current_task(&mut self) -> Result<(Arc<Entry>, u64), A2AError> {
        let writer = self.live.writer().await;
        self.reader = Reader::attach(writer.live, true);
        drop(writer);
        Ok(task_entry(self.live.engine.stored(&self.live.key).await?))
    }

    /// Posts one event until the webhook takes it, or has failed for too long.
    async fn post(&mut self, mut due: (Arc<Entry>, u64)) -> Result<(), A2AError> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .without_max_times();
        let (mut delays, began) = (backoff.with_jitter().build(), Instant::now());
        let engine = self.live.engine.clone();
        loop {
            match engine.poster.post(&self.webhook, &due.0).await {
                Ok(bytes) => {
                    self.rested = Instant::now()
                        + Duration::from_secs_f32(bytes as f32 / WHOLE_TASK_BYTES_A_SECOND);
                    break;
                }
                Err(cause)
                    if cause.kind() == ErrorKind::Unavailable
                        && began.elapsed() < engine.limits.webhook_patience =>
                {
                    tokio::time::sleep(delays.next().unwrap_or_default()).await;
                }
                Err(cause) => return Err(cause),
            }
            // 0.3 posts the whole task, so only the newest is worth another try.
            if self.webhook.version == Version::V0_3 {
                due = self.current_task().await?;
            }
        }
        self.posted = due.1;
        Ok(())
    }
}

fn task_entry(stored: StoredTask) -> (Arc<Entry>, u64) {
    (Entry::new(SharedEvent::Task(stored.task)), stored.version)
}
