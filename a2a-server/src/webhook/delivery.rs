//! Posting a task's events to one webhook, in order, from its cursor to the end of the journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Event, Id, TaskState};
use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::poster::Poster;
use crate::handler::{Entry, SharedEvent};
use crate::storage::{Storage, StorageKey, Webhook, WebhookProgress};
use crate::telemetry::Meters;

/// Posting the whole task for each chunk would cost the square of their number, so that is paced.
const WHOLE_TASK_BYTES_A_SECOND: f32 = 32_768.0;
/// How often a paced delivery looks for a new status, which ends its pause.
const STATUS_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_millis(500);

/// One caller's deliveries, by task and webhook, each with the token that stops it.
type OfCaller = HashMap<(Id, Id), CancellationToken>;

/// The deliveries under way, and what they share.
pub(super) struct Deliveries {
    pub(super) storage: Arc<dyn Storage>,
    pub(super) poster: Poster,
    pub(super) patience: Duration,
    pub(super) meters: Option<Arc<Meters>>,
    pub(super) stopped: CancellationToken,
    /// Signalled when the store may have a webhook to claim.
    pub(super) owed: Notify,
    pub(super) running: Mutex<HashMap<Id, OfCaller>>,
    pub(super) count: AtomicUsize,
}

impl Deliveries {
    pub(super) fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    pub(super) fn count_of(&self, caller: &Id) -> usize {
        self.running.lock().get(caller).map_or(0, HashMap::len)
    }

    /// Stops the delivery to a webhook whose claim it no longer has.
    pub(super) fn stop(&self, task: &StorageKey, id: &Id) {
        let mut running = self.running.lock();
        let Some(of_caller) = running.get_mut(task.owner()) else { return };
        if let Some(token) = of_caller.remove(&(task.id().clone(), id.clone())) {
            token.cancel();
        }
        if of_caller.is_empty() {
            running.remove(task.owner());
        }
    }
}

/// Why a delivery ends early.
enum Stop {
    /// The webhook, its task or this replica's claim has gone.
    Gone,
    Receiver(A2AError),
    Store(A2AError),
}

impl From<A2AError> for Stop {
    fn from(error: A2AError) -> Self {
        if error.kind() == ErrorKind::TaskNotFound { Self::Gone } else { Self::Store(error) }
    }
}

pub(super) struct Delivery {
    shared: Arc<Deliveries>,
    task: StorageKey,
    webhook: Webhook,
}

impl Delivery {
    /// Starts the delivery to a webhook that has just been claimed.
    pub(super) fn start(shared: &Arc<Deliveries>, task: StorageKey, webhook: Webhook) {
        let (id, replaced) = (webhook.config.id.clone(), CancellationToken::new());
        shared.stop(&task, &id);
        let key = (task.id().clone(), id.clone());
        shared
            .running
            .lock()
            .entry(task.owner().clone())
            .or_default()
            .insert(key, replaced.clone());
        shared.count.fetch_add(1, SeqCst);
        let (shared, mut delivery) =
            (shared.clone(), Self { shared: shared.clone(), task, webhook });
        tokio::spawn(async move {
            let run = shared.stopped.run_until_cancelled(delivery.run());
            if replaced.run_until_cancelled(run).await.is_some() {
                shared.stop(&delivery.task, &id);
                delivery.release().await;
            }
            shared.count.fetch_sub(1, SeqCst);
            // Events may have come since it last looked, and there is room for another delivery.
            shared.owed.notify_one();
        });
    }

    async fn run(&mut self) {
        let (shared, task) = (self.shared.clone(), self.task.clone());
        let cause = loop {
            match self.post_all().await {
                Ok(()) | Err(Stop::Gone) => return,
                Err(Stop::Store(cause)) if cause.kind().is_transient() => sleep(FIRST_RETRY).await,
                Err(Stop::Store(cause) | Stop::Receiver(cause)) => break cause,
            }
        };
        tracing::warn!(task = %task.id(), "a webhook was given up: {cause:?}");
        if let Some(meters) = &shared.meters {
            meters.count_webhook_given_up();
        }
        // One that can never take a post is removed. Another gets the whole task when that settles.
        if cause.kind() == ErrorKind::InvalidConfig {
            _ = shared.storage.remove_webhook(&task, &self.webhook.config.id).await;
        } else if let Ok(Some(head)) = shared.storage.head(&task).await {
            self.webhook.posted = head.version;
            self.webhook.is_behind = true;
        }
    }

    async fn release(&mut self) {
        while let Err(Stop::Store(cause)) = self.save(true).await
            && cause.kind().is_transient()
            && !self.shared.stopped.is_cancelled()
        {
            sleep(FIRST_RETRY).await;
        }
    }

    /// Stores the cursor, and learns whether the webhook has been changed or removed.
    async fn save(&mut self, releases: bool) -> Result<(), Stop> {
        let Webhook { posted, is_behind, ref config, .. } = self.webhook;
        let progress = WebhookProgress { posted, is_behind, releases };
        let saved = self.shared.storage.update_webhook(&self.task, &config.id, progress).await?;
        self.webhook = saved.ok_or(Stop::Gone)?;
        Ok(())
    }

    async fn post_all(&mut self) -> Result<(), Stop> {
        loop {
            let after = self.webhook.posted;
            let changes = self.shared.storage.changes(&self.task, after).await?;
            let has_lost_events = changes.events.is_empty();
            if after >= changes.version {
                return Ok(());
            } else if self.webhook.is_behind {
                let settles = |event: &Event| event.state().is_some_and(TaskState::is_settled);
                if has_lost_events || changes.events.iter().any(settles) {
                    self.post_whole_task().await?;
                } else {
                    self.webhook.posted += changes.events.len() as u64;
                }
            } else if has_lost_events || self.webhook.version == Version::V0_3 {
                self.post_whole_task().await?;
            } else {
                for (event, version) in changes.events.into_iter().zip(after + 1..) {
                    // The caller's own messages are not posted, nor is metadata with no status.
                    if matches!(event, Event::ArtifactUpdate(_)) || event.status().is_some() {
                        self.post(Some((Entry::new(event.into()), version))).await?;
                    }
                    self.webhook.posted = version;
                }
            }
        }
    }

    /// Posts the task as it stands, and then lets chunks gather for a time that fits its size.
    async fn post_whole_task(&mut self) -> Result<(), Stop> {
        let (bytes, state) = self.post(None).await?;
        if self.webhook.version != Version::V0_3 || state.is_some_and(TaskState::is_settled) {
            return Ok(());
        }
        let until =
            Instant::now() + Duration::from_secs_f32(bytes as f32 / WHOLE_TASK_BYTES_A_SECOND);
        let mut seen = self.webhook.posted;
        while Instant::now() < until {
            let changes = self.shared.storage.changes(&self.task, seen).await?;
            let has_lost_events = changes.events.is_empty() && seen < changes.version;
            if has_lost_events || changes.events.iter().any(|event| event.status().is_some()) {
                break;
            }
            seen += changes.events.len() as u64;
            if !changes.has_more {
                tokio::time::sleep_until(until.min(Instant::now() + STATUS_CHECK_INTERVAL)).await;
            }
        }
        Ok(())
    }

    /// Posts an event with its version, or else the newest whole task, until the receiver takes it
    /// or has failed for too long. Gives the size of what it took, and the state in that.
    async fn post(
        &mut self,
        event: Option<(Arc<Entry>, u64)>,
    ) -> Result<(usize, Option<TaskState>), Stop> {
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_RETRY).without_max_times();
        let (mut delays, began) = (backoff.with_jitter().build(), Instant::now());
        loop {
            let (entry, version) = match &event {
                Some(event) => event.clone(),
                None => {
                    let stored = self.shared.storage.get(&self.task).await?.ok_or(Stop::Gone)?;
                    (Entry::new(SharedEvent::Task(stored.task)), stored.version)
                }
            };
            let posted = self.shared.poster.post(self.task.owner(), &self.webhook, &entry).await;
            if let Some(meters) = &self.shared.meters {
                meters.count_post(posted.is_ok());
            }
            match posted {
                Ok(bytes) => {
                    self.webhook.posted = version;
                    self.webhook.is_behind = false;
                    return self.save(false).await.map(|()| (bytes, entry.event.state()));
                }
                Err(cause)
                    if cause.kind() == ErrorKind::Unavailable
                        && began.elapsed() < self.shared.patience =>
                {
                    sleep(delays.next().unwrap_or_default()).await;
                    self.save(false).await?;
                }
                Err(cause) => return Err(Stop::Receiver(cause)),
            }
        }
    }
}
