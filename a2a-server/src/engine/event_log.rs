//! A task's recent events, in order, with a cursor for each stream that reads them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Event, Id, TaskState};
use parking_lot::Mutex;
use slab::Slab;
use tokio::time::Instant;

use crate::handler::Entry;

/// Bounds what one reader holds outside the log.
const BATCH_BYTES: usize = 128 << 10;
/// What all logs of the process may keep for readers that are behind, unless one task may be larger.
const ALL_LOGS_BYTES: usize = 256 << 20;
/// A log counts towards that in steps of this size, so that most never touch the shared counter.
const STEP_BYTES: usize = 256 << 10;

static ALL_LOGS: AtomicUsize = AtomicUsize::new(0);

enum Item {
    Event(Arc<Entry>),
    /// The turn has returned, and left its task waiting in this state.
    Pause(TaskState),
    /// No more can be shown.
    Abort(A2AError),
}

struct Slot {
    item: Item,
    /// The task's version once it had the item.
    version: u64,
    bytes: usize,
    unread_by: usize,
}

#[derive(Default)]
struct Cursor {
    next: u64,
    waker: Option<Waker>,
    /// When maintenance first found the reader behind, if it has taken nothing since.
    behind_since: Option<Instant>,
    cut_off: Option<A2AError>,
}

#[derive(Default)]
pub(super) struct EventLog {
    slots: VecDeque<Slot>,
    /// The position of the first slot.
    start: u64,
    /// The version of the last event that was published.
    version: u64,
    bytes: usize,
    counted_bytes: usize,
    cursors: Slab<Cursor>,
    /// The cursors that have not been cut off.
    readers: usize,
    has_wakers: bool,
}

impl EventLog {
    pub(super) fn has_readers(&self) -> bool {
        self.readers > 0
    }

    fn end(&self) -> u64 {
        self.start + self.slots.len() as u64
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// Adds the event that made this version, unless it has been published already. Readers that it
    /// leaves more than `max_bytes` behind are cut off.
    pub(super) fn publish(&mut self, event: Event, version: u64, bytes: usize, max_bytes: usize) {
        if version <= self.version {
            return;
        }
        self.version = version;
        // Streams repeat neither their Task nor the caller's messages, and get metadata with a status.
        match &event {
            Event::ArtifactUpdate(_) => {}
            Event::StatusUpdate(_) if event.status().is_some() => {}
            _ => return,
        }
        self.push(Item::Event(Entry::with_size(event.into(), bytes)), version, bytes);
        while self.slots.len() > 1 && self.is_too_large(max_bytes) {
            let slowest = self.start;
            let reason = if self.bytes > max_bytes {
                format!("the stream fell more than {max_bytes} bytes behind its task (task_bytes)")
            } else {
                "the stream fell behind while the server kept all it can for slow streams"
                    .to_owned()
            };
            self.cut_off(&reason, |cursor| cursor.next == slowest);
        }
    }

    fn is_too_large(&self, max_bytes: usize) -> bool {
        self.bytes > max_bytes
            || self.counted_bytes > 0 && ALL_LOGS.load(Relaxed) > ALL_LOGS_BYTES.max(max_bytes)
    }

    /// Notes that a turn has ended with the task waiting, unless the next turn has begun.
    pub(super) fn pause(&mut self, state: TaskState, version: u64) {
        if version >= self.version {
            self.push(Item::Pause(state), version, 0);
        }
    }

    /// Ends every stream with an error, once it has had the events so far.
    pub(super) fn abort(&mut self, error: A2AError) {
        self.push(Item::Abort(error), self.version, 0);
    }

    fn push(&mut self, item: Item, version: u64, bytes: usize) {
        if !self.has_readers() {
            return;
        }
        self.slots.push_back(Slot { item, version, bytes, unread_by: self.readers });
        self.set_bytes(self.bytes + bytes);
        if std::mem::take(&mut self.has_wakers) {
            for waker in self.cursors.iter_mut().filter_map(|(_, cursor)| cursor.waker.take()) {
                waker.wake();
            }
        }
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.bytes = bytes;
        let counted = bytes - bytes % STEP_BYTES;
        if counted != self.counted_bytes {
            ALL_LOGS.fetch_add(counted.wrapping_sub(self.counted_bytes), Relaxed);
            self.counted_bytes = counted;
        }
    }

    /// Gives `take` each ready item with its version, until it declines or a batch is full.
    fn poll_read(
        &mut self,
        reader: usize,
        context: &Context<'_>,
        mut take: impl FnMut(&Item, u64) -> bool,
    ) -> Poll<Result<(), A2AError>> {
        let end = self.end();
        let cursor = &mut self.cursors[reader];
        if let Some(error) = &cursor.cut_off {
            return Poll::Ready(Err(error.clone()));
        }
        cursor.behind_since = None;
        if cursor.next == end {
            cursor.waker = Some(context.waker().clone());
            self.has_wakers = true;
            return Poll::Pending;
        }
        let mut taken_bytes = 0;
        for slot in self.slots.range_mut((cursor.next - self.start) as usize..) {
            cursor.next += 1;
            slot.unread_by -= 1;
            taken_bytes += slot.bytes;
            if !take(&slot.item, slot.version) || taken_bytes >= BATCH_BYTES {
                break;
            }
        }
        self.trim();
        Poll::Ready(Ok(()))
    }

    /// Cuts off the readers that have had items waiting, and taken none, for `limit`.
    pub(super) fn cut_off_stalled(&mut self, now: Instant, limit: Duration) {
        if self.slots.is_empty() {
            return;
        }
        let end = self.end();
        let reason = format!("the stream accepted nothing for {limit:?} (stall_timeout)");
        self.cut_off(&reason, |it| {
            it.next < end && now - *it.behind_since.get_or_insert(now) >= limit
        });
    }

    fn cut_off(&mut self, reason: &str, mut is_due: impl FnMut(&mut Cursor) -> bool) {
        let mut positions = Vec::new();
        for (_, cursor) in &mut self.cursors {
            if cursor.cut_off.is_none() && is_due(cursor) {
                cursor.cut_off = Some(A2AError::new(ErrorKind::Unavailable, reason));
                positions.push(cursor.next);
            }
        }
        for next in positions {
            self.release(next);
        }
    }

    /// Stops keeping items for a reader that stood at `next`.
    fn release(&mut self, next: u64) {
        self.readers -= 1;
        self.slots.range_mut((next - self.start) as usize..).for_each(|slot| slot.unread_by -= 1);
        self.trim();
    }

    fn trim(&mut self) {
        let mut bytes = self.bytes;
        while let Some(slot) = self.slots.pop_front_if(|slot| slot.unread_by == 0) {
            self.start += 1;
            bytes -= slot.bytes;
        }
        self.set_bytes(bytes);
    }
}

/// What has a task's log. A reader keeps it alive, so that later turns publish to the same log.
pub(super) trait LogHolder: Send + Sync {
    fn log(&self) -> &Mutex<EventLog>;
    fn task_id(&self) -> &Id;
}

/// A cursor into a task's log.
pub(super) struct Reader {
    holder: Arc<dyn LogHolder>,
    cursor: usize,
    /// Events up to this version are in the snapshot that the reader began with.
    pub(super) snapshot_version: u64,
}

impl Reader {
    /// A reader of every item from now on.
    pub(super) fn attach(holder: Arc<dyn LogHolder>) -> Self {
        let mut log = holder.log().lock();
        let cursor = Cursor { next: log.end(), ..Cursor::default() };
        let cursor = log.cursors.insert(cursor);
        log.readers += 1;
        drop(log);
        Self { holder, cursor, snapshot_version: 0 }
    }

    /// Adds the events that are ready to `batch`. Gives the stream's end if it has come, which
    /// follows those events.
    pub(super) fn poll(
        &self,
        context: &Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        let mut end = None;
        let read =
            ready!(self.holder.log().lock().poll_read(self.cursor, context, |item, version| {
                end = match item {
                    Item::Abort(error) => Some(Err(error.clone())),
                    _ if version <= self.snapshot_version => None,
                    Item::Pause(state) => (*state == TaskState::AuthRequired).then_some(Ok(())),
                    Item::Event(entry) => {
                        batch.push(entry.clone());
                        entry.event.state().is_some_and(TaskState::ends_stream).then_some(Ok(()))
                    }
                };
                end.is_none()
            }));
        let end = read.err().map(Err).or(end);
        Poll::Ready(end.map(|end| end.map_err(|error| error.with_task_id(self.holder.task_id()))))
    }

    /// Notes that the reader is still accepting what it took earlier.
    pub(super) fn note_progress(&self) {
        self.holder.log().lock().cursors[self.cursor].behind_since = None;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut log = self.holder.log().lock();
        let cursor = log.cursors.remove(self.cursor);
        if cursor.cut_off.is_none() {
            log.release(cursor.next);
        }
    }
}
