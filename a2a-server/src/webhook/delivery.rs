//! Posting a task's events to one webhook, in order, from its cursor to the end of the journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Event, Id, TaskState};
use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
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
/// What all deliveries together may hold of events, apart from those that hold little.
pub(super) const HELD_BYTES: usize = 64 << 20;
const FREE_BYTES: usize = 128 << 10;

/// One caller's deliveries, by task and webhook, each with the token that stops it.
type OfCaller = HashMap<(Id, Id), CancellationToken>;

/// The deliveries under way, and what they share.
pub(super) struct Deliveries {
    pub(super) storage: Arc<dyn Storage>,
    pub(super) poster: Poster,
    /// Has a permit for each of [`HELD_BYTES`].
    pub(super) memory: Semaphore,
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

    /// The named callers that have at least this many deliveries.
    pub(super) fn callers_at(&self, limit: usize) -> Vec<Id> {
        if self.count() < limit {
            return Vec::new();
        }
        let running = self.running.lock();
        let full = running.iter().filter(|(caller, own)| !caller.is_empty() && own.len() >= limit);
        full.map(|(caller, _)| caller.clone()).collect()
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

/// What a delivery does next.
enum Next {
    Post,
    /// Wait, having posted a whole task of this size.
    Pace(usize),
    Release,
}

/// Why a delivery cannot go on.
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
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_RETRY).without_max_times().with_jitter();
        // Since when the receiver has refused the post after this version, and the pauses to come.
        let mut failing = (self.webhook.posted, Instant::now(), backoff.build());
        let cause = loop {
            let result = self.post_next().await;
            if failing.0 != self.webhook.posted {
                failing = (self.webhook.posted, Instant::now(), backoff.build());
            }
            match result {
                Ok(Next::Post) => {}
                Ok(Next::Pace(bytes)) => self.pace(bytes).await,
                Ok(Next::Release) | Err(Stop::Gone) => return,
                Err(Stop::Store(cause)) if cause.kind().is_transient() => sleep(FIRST_RETRY).await,
                Err(Stop::Receiver(cause))
                    if cause.kind().is_transient() && failing.1.elapsed() < shared.patience =>
                {
                    sleep(failing.2.next().unwrap_or_default()).await;
                    if let Err(Stop::Gone) = self.save(false).await {
                        return;
                    }
                }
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

    /// Posts some of what the webhook is owed. Events are held only while they can be posted, so a
    /// receiver that is down costs no memory.
    async fn post_next(&mut self) -> Result<Next, Stop> {
        let shared = self.shared.clone();
        let (caller, url) = (self.task.owner(), &self.webhook.config.url);
        let _slot = shared.poster.slot(caller, url).await.map_err(Stop::Receiver)?;
        let Some((mut posts, mut version)) = self.read_next().await? else {
            return Ok(Next::Release);
        };
        let bytes = posts.iter().map(|(entry, _)| entry.bytes).sum::<usize>();
        let needed = if bytes > FREE_BYTES { bytes.min(HELD_BYTES) as u32 } else { 0 };
        let mut held = shared.memory.try_acquire_many(needed).ok();
        if held.is_none() {
            drop(posts);
            held = shared.memory.acquire_many(needed).await.ok();
            (posts, version) = self.read_next().await?.ok_or(Stop::Gone)?;
        }
        let mut next = Next::Post;
        for (entry, version) in posts {
            let posted = shared.poster.post(&self.webhook, &entry).await;
            if let Some(meters) = &shared.meters {
                meters.count_post(posted.is_ok());
            }
            let bytes = posted.map_err(Stop::Receiver)?;
            self.webhook.posted = version;
            self.webhook.is_behind = false;
            self.save(false).await?;
            if self.webhook.version == Version::V0_3
                && !entry.event.state().is_some_and(TaskState::is_settled)
            {
                next = Next::Pace(bytes);
            }
        }
        drop(held);
        self.webhook.posted = version;
        Ok(next)
    }

    /// The next posts, each with its version, and the version after them all.
    async fn read_next(&self) -> Result<Option<(Vec<(Arc<Entry>, u64)>, u64)>, Stop> {
        let (storage, after) = (&self.shared.storage, self.webhook.posted);
        let changes = storage.changes(&self.task, after).await?;
        if after >= changes.version {
            return Ok(None);
        }
        let end = after + changes.events.len() as u64;
        let settles = |event: &Event| event.state().is_some_and(TaskState::is_settled);
        let has_lost_events = changes.events.is_empty();
        if self.webhook.is_behind && !has_lost_events && !changes.events.iter().any(settles) {
            return Ok(Some((Vec::new(), end)));
        }
        if self.webhook.is_behind || has_lost_events || self.webhook.version == Version::V0_3 {
            let stored = storage.get(&self.task).await?.ok_or(Stop::Gone)?;
            let whole = (Entry::new(SharedEvent::Task(stored.task)), stored.version);
            return Ok(Some((vec![whole], stored.version)));
        }
        // The caller's own messages are not posted, nor is metadata with no status.
        let is_posted =
            |event: &Event| matches!(event, Event::ArtifactUpdate(_)) || event.status().is_some();
        let events =
            changes.events.into_iter().zip(after + 1..).filter(|(event, _)| is_posted(event));
        Ok(Some((
            events.map(|(event, version)| (Entry::new(event.into()), version)).collect(),
            end,
        )))
    }

    /// After a whole task of this size, lets chunks gather for a while, or until a new status.
    async fn pace(&self, bytes: usize) {
        let until =
            Instant::now() + Duration::from_secs_f32(bytes as f32 / WHOLE_TASK_BYTES_A_SECOND);
        let mut seen = self.webhook.posted;
        while Instant::now() < until {
            let Ok(changes) = self.shared.storage.changes(&self.task, seen).await else { return };
            let has_lost_events = changes.events.is_empty() && seen < changes.version;
            if has_lost_events || changes.events.iter().any(|event| event.status().is_some()) {
                return;
            }
            seen += changes.events.len() as u64;
            if !changes.has_more {
                tokio::time::sleep_until(until.min(Instant::now() + STATUS_CHECK_INTERVAL)).await;
            }
        }
    }
}
