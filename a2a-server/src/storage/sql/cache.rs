//! The tasks that this process has lately written or read, so that a read costs only the events
//! that have been added since.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{Event, Measure};
use hashlink::LinkedHashMap;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::keys::Key;
use crate::storage::StoredTask;
use crate::storage::task_builder::TaskBuilder;

const MAX_TASKS: usize = 1024;
const MAX_BYTES: usize = 128 << 20;
/// For this long after its own commit, a task that nobody else can write is read with no query.
const TRUSTED_TIME: Duration = Duration::from_millis(100);

/// A task as of a version.
#[derive(Default)]
pub(super) struct Snapshot {
    builder: TaskBuilder,
    pub(super) version: u64,
    /// The tick of its first commit, which tells it from another task that has had its id.
    pub(super) created: i64,
    /// No less than the memory that it takes.
    bytes: usize,
}

impl Snapshot {
    pub(super) fn new(created: i64) -> Self {
        Self { created, ..Self::default() }
    }

    /// Adds the events that end at `last_version`, less those that it has.
    pub(super) fn add(&mut self, events: Vec<Event>, last_version: u64) {
        let known = events.len().saturating_sub(last_version.saturating_sub(self.version) as usize);
        for event in events.into_iter().skip(known) {
            self.builder.apply(event);
        }
        self.version = self.version.max(last_version);
    }

    pub(super) fn measure(&mut self) -> usize {
        let size = self.builder.task().size();
        self.bytes = size.memory();
        size.bytes
    }

    pub(super) fn read(&mut self) -> StoredTask {
        self.read_recent(usize::MAX)
    }

    fn read_recent(&mut self, history_length: usize) -> StoredTask {
        StoredTask { task: self.builder.recent(history_length), version: self.version }
    }
}

#[derive(Default)]
pub(super) struct CachedTask {
    /// Held by the one reader that asks the database, so that the others use what it has read.
    pub(super) reading: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    snapshot: Option<Snapshot>,
    trusted_until: Option<Instant>,
}

impl CachedTask {
    /// The task, if it is known to have no later event.
    pub(super) fn if_current(&self, history_length: usize) -> Option<StoredTask> {
        let state = &mut *self.state.lock();
        state.trusted_until.filter(|until| Instant::now() < *until)?;
        state.snapshot.as_mut().map(|snapshot| snapshot.read_recent(history_length))
    }

    pub(super) fn read(&self, history_length: usize) -> Option<StoredTask> {
        self.state.lock().snapshot.as_mut().map(|snapshot| snapshot.read_recent(history_length))
    }

    pub(super) fn version(&self) -> Option<u64> {
        self.state.lock().snapshot.as_ref().map(|it| it.version)
    }

    /// Adds runs of events that were read after its version, unless they are another task's.
    pub(super) fn add_tail(&self, created: i64, runs: Vec<(Vec<Event>, u64)>) -> bool {
        let mut state = self.state.lock();
        let Some(snapshot) = state.snapshot.as_mut().filter(|it| it.created == created) else {
            return false;
        };
        for (events, last_version) in runs {
            if last_version > snapshot.version {
                snapshot.bytes += events.iter().map(|event| event.size().memory()).sum::<usize>();
                snapshot.add(events, last_version);
            }
        }
        true
    }

    pub(super) fn replace(&self, snapshot: Snapshot) {
        *self.state.lock() = State { snapshot: Some(snapshot), trusted_until: None };
    }

    fn bytes(&self) -> usize {
        self.state.lock().snapshot.as_ref().map_or(0, |it| it.bytes)
    }
}

/// The events of a commit that has been stored.
pub(super) struct StoredEvents {
    pub(super) events: Vec<Event>,
    /// The task's version before them.
    pub(super) version: u64,
    pub(super) tick: i64,
    /// The task's memory with them.
    pub(super) bytes: usize,
    /// Whether only this process can write the task's next event.
    pub(super) is_exclusive: bool,
}

/// The least recently used tasks go first.
#[derive(Default)]
pub(super) struct TaskCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Each task with the size at which it was last counted.
    tasks: LinkedHashMap<Key, (Arc<CachedTask>, usize)>,
    bytes: usize,
}

impl TaskCache {
    /// The task's entry, which is empty if it is new. Call [`count`](Self::count) afterwards.
    pub(super) fn entry(&self, task: Key) -> Arc<CachedTask> {
        let mut entries = self.0.lock();
        if let Some((cached, _)) = entries.tasks.to_back(&task) {
            return cached.clone();
        }
        let cached = Arc::<CachedTask>::default();
        entries.tasks.insert(task, (cached.clone(), 0));
        Self::make_room(entries);
        cached
    }

    fn get(&self, task: &Key) -> Option<Arc<CachedTask>> {
        self.0.lock().tasks.get(task).map(|(cached, _)| cached.clone())
    }

    /// Counts the present size of an entry, and makes room for it.
    pub(super) fn count(&self, task: &Key, cached: &CachedTask) {
        let bytes = cached.bytes();
        if bytes == 0 || bytes > MAX_BYTES {
            return self.forget(task);
        }
        let mut entries = self.0.lock();
        if let Some((_, counted)) = entries.tasks.get_mut(task) {
            let earlier = std::mem::replace(counted, bytes);
            entries.bytes = entries.bytes + bytes - earlier;
        }
        Self::make_room(entries);
    }

    fn make_room(mut entries: MutexGuard<'_, Entries>) {
        let mut dropped = Vec::new();
        while (entries.bytes > MAX_BYTES || entries.tasks.len() > MAX_TASKS)
            && let Some((_, (oldest, bytes))) = entries.tasks.pop_front()
        {
            entries.bytes -= bytes;
            dropped.push(oldest);
        }
        // Freeing a large task takes a while, so the lock goes first.
        drop(entries);
    }

    /// Called before a commit with events is sent, whose outcome may never be known.
    pub(super) fn distrust(&self, task: &Key) {
        if let Some(cached) = self.get(task) {
            cached.state.lock().trusted_until = None;
        }
    }

    pub(super) fn add_commit(&self, task: Key, stored: StoredEvents) {
        let is_new = stored.version == 0;
        let Some(cached) = is_new.then(|| self.entry(task)).or_else(|| self.get(&task)) else {
            return;
        };
        {
            let state = &mut *cached.state.lock();
            if is_new {
                state.snapshot = Some(Snapshot::new(stored.tick));
            }
            let Some(snapshot) = state.snapshot.as_mut().filter(|it| it.version >= stored.version)
            else {
                return;
            };
            let last_version = stored.version + stored.events.len() as u64;
            snapshot.add(stored.events, last_version);
            snapshot.bytes = stored.bytes;
            state.trusted_until = stored.is_exclusive.then(|| Instant::now() + TRUSTED_TIME);
        }
        self.count(&task, &cached);
    }

    pub(super) fn forget(&self, task: &Key) {
        let mut entries = self.0.lock();
        let removed = entries.tasks.remove(task);
        entries.bytes -= removed.as_ref().map_or(0, |(_, bytes)| *bytes);
        drop(entries);
    }

    /// After a failover, the database may have less than was read from it.
    pub(super) fn clear(&self) {
        *self.0.lock() = Entries::default();
    }
}
