//! The default store, which keeps everything in this process.
//!
//! A task's shard is locked before its context's shard, the wake-ups or the owed webhooks.

mod by_owner;
mod contexts;
mod eviction;
mod journal;
mod listing;
mod owing;
mod packing;
mod record;
mod tasks;
mod timeline;
mod webhooks;

use std::collections::BTreeSet;
use std::hash::BuildHasherDefault;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Event, Id, Message, Timestamp};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::by_owner::ByOwner;
use self::contexts::{Context, Contexts, StoredMessage};
use self::journal::Journal;
use self::owing::OwingTasks;
use self::record::Record;
use self::tasks::{TaskShard, apply_events};
use self::timeline::Move;
use self::webhooks::Webhooks;
use super::{
    Changes, Commit, Committed, DueTasks, Storage, StorageKey, StoredTask, TaskHead, TaskPage,
    TaskQuery, Webhook, WebhookProgress,
};
use crate::sharded::{CarriedHash, Sharded};

/// Nanoseconds since the store was made. No two ticks are equal.
type Tick = u64;

/// Records in the order of their arrival, which is the order in which they go.
type Records<V> = hashlink::LinkedHashMap<StorageKey, V, BuildHasherDefault<CarriedHash>>;

/// How long [`InMemoryStorage`] keeps things.
///
/// A task that runs, or has a wake-up time, never goes. A context stays while it has a task that
/// has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retention {
    /// For ended tasks and idle contexts. The default is 24 hours.
    pub ended: Duration,
    /// For tasks that wait for input or credentials. The default is 7 days.
    pub waiting: Duration,
    /// Past this much memory, the caller that uses the most loses its oldest sooner, waiting tasks
    /// last. If only its running work is left, its new work is refused, and the other callers may
    /// take an eighth more between them. The default is 1 GiB.
    pub max_bytes: usize,
}

impl Default for Retention {
    fn default() -> Self {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        Self { ended: DAY, waiting: 7 * DAY, max_bytes: 1 << 30 }
    }
}

/// Keeps tasks and messages in memory, within a [`Retention`].
pub struct InMemoryStorage {
    id: Id,
    retention: Retention,
    tasks: Sharded<TaskShard>,
    contexts: Sharded<ByOwner<Contexts>>,
    /// Each wake-up time, with its task's owner and id.
    wake_ups: Mutex<BTreeSet<(Timestamp, Id, Id)>>,
    owing: Mutex<OwingTasks>,
    used_bytes: AtomicUsize,
    shrinking: Mutex<()>,
    started: (Instant, Timestamp),
    last_tick: AtomicU64,
}

impl InMemoryStorage {
    /// An empty store.
    pub fn new(retention: Retention) -> Self {
        Self {
            id: Id::random(),
            retention,
            tasks: Sharded::default(),
            contexts: Sharded::default(),
            wake_ups: Mutex::default(),
            owing: Mutex::default(),
            used_bytes: AtomicUsize::new(0),
            shrinking: Mutex::default(),
            started: (Instant::now(), Timestamp::now()),
            last_tick: AtomicU64::new(0),
        }
    }

    /// About how much memory the tasks and messages take.
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    fn tick(&self) -> Tick {
        let now = self.started.0.elapsed().as_nanos() as Tick;
        let next = |last: Tick| now.max(last + 1);
        let (Ok(last) | Err(last)) =
            self.last_tick.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        next(last)
    }

    /// Stores all of a commit but its messages, and tells whether the task owes a webhook events.
    fn commit_to_task(&self, commit: &mut Commit) -> Result<bool, A2AError> {
        let (key, events) = (&commit.task, std::mem::take(&mut commit.events));
        let has_journal = !commit.entries.is_empty()
            || commit.wake_at.flatten().is_some()
            || commit.enqueued.is_some()
            || commit.webhook.is_some();
        if events.is_empty()
            && !has_journal
            && commit.wake_at.is_none()
            && commit.dequeued.is_empty()
        {
            return Ok(false);
        }
        let is_first = matches!(events.first(), Some(Event::Task(_)));
        let created = || is_first.then(|| Record::new(commit.context.id().clone()));

        let TaskShard { owners, unpacked } = &mut *self.tasks.of(key);
        let change = |record: &mut Record| {
            if has_journal {
                record.journal.get_or_insert_default();
            }
            if let Some(journal) = &mut record.journal {
                if let Some(webhook) = commit.webhook.take() {
                    journal.webhooks.set(*webhook);
                }
                journal.webhooks.keep(&events);
                journal.change_queue(commit.enqueued.take(), &commit.dequeued);
                for (name, value) in commit.entries.drain(..) {
                    journal.write_entry(name, value);
                }
                if let Some(wake_at) = commit.wake_at {
                    self.move_wake_up(
                        key,
                        std::mem::replace(&mut journal.wake_at, wake_at),
                        wake_at,
                    );
                }
            }
            if !events.is_empty() {
                apply_events((key, record), events, commit.size, || self.tick(), unpacked)?;
            }
            Ok(self.note_owed_webhooks(key, record))
        };
        let (owes_webhooks, moved) = owners
            .change(key.owner(), &self.used_bytes, |it| it.change_task(key, created, change))?;
        if let Some(moved) = moved {
            self.change_context(&commit.context, |context| context.move_task(moved));
        }
        Ok(owes_webhooks)
    }

    fn change_context(&self, key: &StorageKey, change: impl FnOnce(&mut Context)) {
        self.contexts.of(key).change(key.owner(), &self.used_bytes, |contexts| {
            contexts.change_context(key, || self.tick(), change);
        });
    }

    /// `change` is also given the task's version.
    fn change_webhooks<R>(
        &self,
        key: &StorageKey,
        change: impl FnOnce(&mut Webhooks, u64) -> R,
    ) -> Result<R, A2AError> {
        let change = |record: &mut Record| {
            let result =
                change(&mut record.journal.get_or_insert_default().webhooks, record.version);
            self.note_owed_webhooks(key, record);
            Ok(result)
        };
        let owners = &mut self.tasks.of(key).owners;
        Ok(owners
            .change(key.owner(), &self.used_bytes, |it| it.change_task(key, || None, change))?
            .0)
    }

    /// `read` is also given the task's version.
    fn read_journal<R>(
        &self,
        key: &StorageKey,
        read: impl FnOnce(&Journal, u64) -> R,
    ) -> Option<R> {
        let shard = self.tasks.of(key);
        let record = shard.record(key)?;
        Some(match &record.journal {
            Some(journal) => read(journal, record.version),
            None => read(&Journal::default(), record.version),
        })
    }

    fn read_messages<R>(
        &self,
        context: &StorageKey,
        read: impl FnOnce(&[StoredMessage]) -> R,
    ) -> R {
        let shard = self.contexts.of(context);
        read(shard.get(context.owner()).map_or(&[], |contexts| contexts.messages(context)))
    }

    fn note_owed_webhooks(&self, key: &StorageKey, record: &Record) -> bool {
        let owes = record.journal.as_ref().is_some_and(|it| it.webhooks.are_owed(record.version));
        if owes {
            self.owing.lock().add(key);
        }
        owes
    }

    fn move_wake_up(&self, key: &StorageKey, from: Option<Timestamp>, to: Option<Timestamp>) {
        let entry = |time| (time, key.owner().clone(), key.id().clone());
        let mut wake_ups = self.wake_ups.lock();
        if let Some(time) = from {
            wake_ups.remove(&entry(time));
        }
        wake_ups.extend(to.map(entry));
    }

    /// Takes a task that has been dropped out of its context and the indexes.
    fn forget_task(&self, key: &StorageKey, record: &Record, moved: Move) {
        if let Some(journal) = &record.journal {
            self.move_wake_up(key, journal.wake_at, None);
            self.owing.lock().remove(key);
        }
        let context = StorageKey::new(key.owner(), &record.context_id);
        self.change_context(&context, |context| context.move_task(moved));
    }
}

impl Default for InMemoryStorage {
    fn default() -> Self {
        Self::new(Retention::default())
    }
}

impl std::fmt::Debug for InMemoryStorage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("InMemoryStorage")
            .field("retention", &self.retention)
            .field("used_bytes", &self.used_bytes)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Storage for InMemoryStorage {
    async fn commit(&self, mut commit: Commit) -> Result<Committed, A2AError> {
        let owes_webhooks = self.commit_to_task(&mut commit)?;
        for message in commit.messages {
            let message = StoredMessage::new(message, commit.context.id());
            self.change_context(&commit.context, |context| {
                context.add_message(message, self.tick())
            });
        }
        Ok(Committed { owes_webhooks })
    }

    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError> {
        Ok(self.tasks.of(task).find(task, usize::MAX))
    }

    async fn get_recent(
        &self,
        task: &StorageKey,
        history_length: usize,
    ) -> Result<Option<StoredTask>, A2AError> {
        Ok(self.tasks.of(task).find(task, history_length))
    }

    async fn head(&self, task: &StorageKey) -> Result<Option<TaskHead>, A2AError> {
        Ok(self.tasks.of(task).record(task).map(Record::head))
    }

    async fn entries(
        &self,
        task: &StorageKey,
        prefix: &str,
    ) -> Result<Vec<(String, String)>, A2AError> {
        Ok(self.read_journal(task, |journal, _| journal.entries(prefix)).unwrap_or_default())
    }

    async fn changes(&self, task: &StorageKey, after: u64) -> Result<Changes, A2AError> {
        self.read_journal(task, |journal, version| journal.webhooks.changes(after, version))
            .ok_or_else(|| A2AError::task_not_found(task.id()))
    }

    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError> {
        listing::page(self, query)
    }

    async fn owners_of(&self, task_id: &Id) -> Result<Vec<Id>, A2AError> {
        let mut owners = Vec::new();
        for shard in self.tasks.each() {
            for (owner, owned) in shard.owners.iter() {
                if owned.records.get(&StorageKey::new(owner, task_id)).is_some() {
                    owners.push(owner.clone());
                }
            }
        }
        Ok(owners)
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<DueTasks, A2AError> {
        let wake_ups = self.wake_ups.lock();
        let due = wake_ups.iter().take_while(|(time, ..)| *time <= now).take(limit);
        let tasks = due.map(|(_, owner, id)| StorageKey::new(owner, id)).collect();
        let next_wake = Timestamp::from_unix_millis(now.unix_millis() + 1)
            .and_then(|later| wake_ups.range((later, Id::default(), Id::default())..).next())
            .map(|(time, ..)| *time);
        Ok(DueTasks { tasks, next_wake })
    }

    async fn messages(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError> {
        Ok(self.read_messages(context, |messages| {
            let latest = &messages[messages.len().saturating_sub(count)..];
            latest.iter().map(|message| message.read(context.id())).collect()
        }))
    }

    async fn message(
        &self,
        context: &StorageKey,
        message_id: &Id,
    ) -> Result<Option<Arc<Message>>, A2AError> {
        Ok(self.read_messages(context, |messages| {
            let mut latest_first = messages.iter().rev().map(|message| message.read(context.id()));
            latest_first.find(|message| message.message_id == *message_id)
        }))
    }

    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError> {
        self.read_journal(task, |journal, _| journal.webhooks.list())
            .ok_or_else(|| A2AError::task_not_found(task.id()))
    }

    async fn set_webhook(&self, task: &StorageKey, webhook: Webhook) -> Result<(), A2AError> {
        self.change_webhooks(task, |webhooks, posted| webhooks.set(Webhook { posted, ..webhook }))
    }

    async fn remove_webhook(&self, task: &StorageKey, webhook_id: &Id) -> Result<(), A2AError> {
        self.change_webhooks(task, |webhooks, version| webhooks.remove(webhook_id, version))
    }

    async fn claim_webhooks(
        &self,
        limit: usize,
        skipped_owners: &[Id],
    ) -> Result<Vec<(StorageKey, Webhook)>, A2AError> {
        let mut claimed = Vec::new();
        while claimed.len() < limit {
            let Some(task) = self.owing.lock().pop(skipped_owners) else { break };
            let room = limit - claimed.len();
            let webhooks =
                self.change_webhooks(&task, |webhooks, version| webhooks.claim(version, room));
            claimed.extend(webhooks.into_iter().flatten().map(|webhook| (task.clone(), webhook)));
        }
        Ok(claimed)
    }

    async fn update_webhook(
        &self,
        task: &StorageKey,
        webhook_id: &Id,
        progress: WebhookProgress,
    ) -> Result<Option<Webhook>, A2AError> {
        let update =
            |webhooks: &mut Webhooks, version| webhooks.update(webhook_id, progress, version);
        Ok(self.change_webhooks(task, update).ok().flatten())
    }

    async fn make_room(&self, owner: &Id) -> Result<(), A2AError> {
        if eviction::shrink(self, Some(owner)) {
            return Ok(());
        }
        let limit = self.retention.max_bytes;
        let message = format!("running tasks fill the store's limit of {limit} bytes (max_bytes)");
        Err(A2AError::new(ErrorKind::Unavailable, message))
    }

    async fn sweep(&self) {
        eviction::expire(self);
        eviction::shrink(self, None);
    }

    /// It follows tokio's clock, which a test can pause.
    fn now(&self) -> Timestamp {
        let (instant, time) = self.started;
        let elapsed = instant.elapsed().as_millis() as i64;
        Timestamp::from_unix_millis(time.unix_millis() + elapsed).unwrap_or(time)
    }

    fn id(&self) -> Option<Id> {
        Some(self.id.clone())
    }
}
