//! Dropping the oldest tasks and contexts, by age and for room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use super::{InMemoryStorage, Tick};
use crate::sharded::SHARDS;
use crate::storage::StorageKey;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    EndedTasks,
    IdleContexts,
    WaitingTasks,
}

const FINISHED: &[Queue] = &[Queue::EndedTasks, Queue::IdleContexts];
const EVERYTHING: &[Queue] = &[Queue::EndedTasks, Queue::IdleContexts, Queue::WaitingTasks];

impl InMemoryStorage {
    pub(super) fn expire(&self) {
        let now = self.tick();
        let older_than = |age: Duration| {
            move |tick: Tick| u128::from(now.saturating_sub(tick)) >= age.as_nanos()
        };
        self.evict(&[Queue::WaitingTasks], older_than(self.retention.waiting));
        self.evict(FINISHED, older_than(self.retention.ended));
    }

    /// Brings the store under its size, and tells whether that could be done.
    pub(super) fn shrink(&self) -> bool {
        let limit = self.retention.max_bytes;
        let fits = || self.used_bytes() <= limit;
        while !fits() {
            // Going a little below the limit spares the next requests a look at every shard.
            let freed_some = self.evict(FINISHED, |_| self.used_bytes() > limit - limit / 1024);
            if !freed_some {
                // Each waiting task that goes may leave a context idle, which then goes first.
                let mut once = Some(());
                if !self.evict(EVERYTHING, |_| !fits() && once.take().is_some()) {
                    return fits();
                }
            }
        }
        true
    }

    /// Drops the oldest item of these queues for as long as `is_due` says so of its tick.
    fn evict(&self, queues: &[Queue], mut is_due: impl FnMut(Tick) -> bool) -> bool {
        let front = |queue, shard, dropping| {
            Some(Reverse((self.front(queue, shard, dropping)?, queue, shard)))
        };
        let all = queues
            .iter()
            .flat_map(|queue| (0..SHARDS).filter_map(|shard| front(*queue, shard, None)));
        let mut fronts: BinaryHeap<_> = all.collect();
        let mut dropped_any = false;
        while let Some(Reverse((tick, queue, shard))) = fronts.pop()
            && is_due(tick)
        {
            dropped_any = true;
            fronts.extend(front(queue, shard, Some(tick)));
        }
        dropped_any
    }

    /// Drops the item with the tick `dropping` if it is still queued, and gives the queue's oldest.
    fn front(&self, queue: Queue, shard: usize, dropping: Option<Tick>) -> Option<Tick> {
        let take = |items: &mut BTreeMap<Tick, StorageKey>| items.remove(&dropping?);
        if queue == Queue::IdleContexts {
            let mut shard = self.contexts.at(shard);
            take(&mut shard.idle).inspect(|key| self.remove_context(&mut shard, key));
            return shard.idle.keys().next().copied();
        }
        let shard = &mut *self.tasks.at(shard);
        let is_ended = queue == Queue::EndedTasks;
        let taken = take(if is_ended { &mut shard.ended } else { &mut shard.waiting });
        taken.inspect(|key| self.remove_task(shard, key));
        (if is_ended { &shard.ended } else { &shard.waiting }).keys().next().copied()
    }
}
