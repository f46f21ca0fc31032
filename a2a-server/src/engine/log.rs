//! A task's recent events, in order, with a cursor for each reader.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, TaskState};
use slab::Slab;
use tokio::time::Instant;

pub(super) use crate::handler::{Entry, SharedEvent};

#[derive(Clone)]
pub(super) enum Item {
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
    /// When upkeep first found the reader behind, if it has taken nothing since.
    behind_since: Option<Instant>,
    /// A webhook may be down for a long time without being cut off.
    may_stall: bool,
    cut_off: Option<A2AError>,
}

#[derive(Default)]
pub(super) struct Log {
    slots: VecDeque<Slot>,
    /// The position of the first slot.
    start: u64,
    bytes: usize,
    cursors: Slab<Cursor>,
    /// The cursors that have not been cut off.
    readers: usize,
    has_wakers: bool,
}

impl Log {
    pub(super) fn has_readers(&self) -> bool {
        self.readers > 0
    }

    fn end(&self) -> u64 {
        self.start + self.slots.len() as u64
    }

    /// Adds a reader that will get every later item.
    pub(super) fn attach(&mut self, may_stall: bool) -> usize {
        self.readers += 1;
        self.cursors.insert(Cursor { next: self.end(), may_stall, ..Cursor::default() })
    }

    pub(super) fn detach(&mut self, reader: usize) {
        let cursor = self.cursors.remove(reader);
        if cursor.cut_off.is_none() {
            self.release(cursor.next);
        }
    }

    /// Adds an item, and cuts off the readers that it leaves more than `max_bytes` behind.
    pub(super) fn push(&mut self, item: Item, version: u64, bytes: usize, max_bytes: usize) {
        if !self.has_readers() {
            return;
        }
        self.slots.push_back(Slot { item, version, bytes, unread_by: self.readers });
        self.bytes += bytes;
        while self.bytes > max_bytes && self.slots.len() > 1 {
            let slowest = self.start;
            let reason =
                format!("the stream fell more than {max_bytes} bytes behind its task (task_bytes)");
            self.cut_off(&reason, |cursor| cursor.next == slowest);
        }
        if std::mem::take(&mut self.has_wakers) {
            self.cursors
                .iter_mut()
                .filter_map(|(_, cursor)| cursor.waker.take())
                .for_each(Waker::wake);
        }
    }

    /// Gives `take` each ready item with its version, until it declines or `max_bytes` are taken.
    pub(super) fn poll_read(
        &mut self,
        reader: usize,
        context: &Context<'_>,
        max_bytes: usize,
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
            if !take(&slot.item, slot.version) || taken_bytes >= max_bytes {
                break;
            }
        }
        self.trim();
        Poll::Ready(Ok(()))
    }

    /// Notes that the reader is still accepting what it took earlier.
    pub(super) fn note_progress(&mut self, reader: usize) {
        self.cursors[reader].behind_since = None;
    }

    /// Cuts off the readers that have had items waiting, and taken none, for `limit`.
    pub(super) fn cut_off_stalled(&mut self, now: Instant, limit: Duration) {
        if self.slots.is_empty() {
            return;
        }
        let end = self.end();
        let reason = format!("the stream accepted nothing for {limit:?} (stall_timeout)");
        self.cut_off(&reason, |it| {
            !it.may_stall && it.next < end && now - *it.behind_since.get_or_insert(now) >= limit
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
        positions.into_iter().for_each(|next| self.release(next));
    }

    /// Stops keeping items for a reader that stood at `next`.
    fn release(&mut self, next: u64) {
        self.readers -= 1;
        self.slots.range_mut((next - self.start) as usize..).for_each(|slot| slot.unread_by -= 1);
        self.trim();
    }

    fn trim(&mut self) {
        while let Some(slot) = self.slots.pop_front_if(|slot| slot.unread_by == 0) {
            self.start += 1;
            self.bytes -= slot.bytes;
        }
    }
}
