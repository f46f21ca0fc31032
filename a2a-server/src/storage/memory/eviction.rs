//! Dropping the oldest tasks and contexts, by age and for room.
//!
//! Room is made at the cost of whichever caller uses the most, so one that overflows the store
//! loses only its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use a2akit_core::Id;

use super::record::Stage;
use super::{InMemoryStorage, Tick};
use crate::sharded::SHARDS;

const EVICTIONS: &str = "a2a_waiting_tasks_evicted_total";

/// What may be dropped. Each caller has one queue of each kind in each shard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    WaitingTasks,
    EndedTasks,
    IdleContexts,
}

const FINISHED: &[Queue] = &[Queue::EndedTasks, Queue::IdleContexts];

impl Queue {
    fn stage(self) -> Option<Stage> {
        match self {
            Self::WaitingTasks => Some(Stage::Waiting),
            Self::EndedTasks => Some(Stage::Ended),
            Self::IdleContexts => None,
        }
    }
}

/// A caller at whose cost room may be made. The greatest pays first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Usage {
    /// Cleared when it has nothing finished left, so that others' finished work goes before its
    /// waiting tasks.
    may_have_finished_work: bool,
    bytes: usize,
    owner: Id,
}

pub(super) fn expire(store: &InMemoryStorage) {
    let now = store.tick();
    let ages = [store.retention.waiting, store.retention.ended, store.retention.ended];
    for (queue, age) in
        [Queue::WaitingTasks, Queue::EndedTasks, Queue::IdleContexts].into_iter().zip(ages)
    {
        let is_due = |tick: Tick| Duration::from_nanos(now.saturating_sub(tick)) >= age;
        for shard in 0..SHARDS {
            for owner in owners_with(store, queue, shard, is_due) {
                while drop_oldest(store, (queue, shard), &owner, is_due).is_some() {}
            }
        }
    }
}

/// Brings the store under its size, and tells whether `caller` may add to it.
pub(super) fn shrink(store: &InMemoryStorage, caller: Option<&Id>) -> bool {
    let limit = store.retention.max_bytes;
    if store.used_bytes() <= limit {
        return true;
    }
    let _one_at_a_time = store.shrinking.lock();
    let (mut usages, tables) = usages(store);
    // Going a little below the limit spares the next requests another look at every table.
    let mut slack = if store.used_bytes() > limit {
        (limit / 1024).max(tables.saturating_sub(2 * SHARDS) * 32)
    } else {
        0
    };
    // What callers have that cannot be dropped, and what the others may have between them.
    let (mut pinned, mut budget) = (0, limit);
    let excess = |allowed: usize| store.used_bytes().saturating_sub(allowed);

    while excess(pinned + budget.saturating_sub(slack)) > 0 {
        let Some(mut usage) = usages.pop() else { return false };
        let lead = usage.bytes.saturating_sub(usages.peek().map_or(0, |next| next.bytes));
        let wanted = excess(pinned + budget.saturating_sub(slack)).min(lead.max(slack / 16));
        let mut freed = drop_finished(store, &usage.owner, wanted);
        if freed == 0 {
            // Nothing that is still wanted goes for the sake of the slack.
            slack = 0;
            if excess(pinned + budget) == 0 {
                break;
            }
            if usage.may_have_finished_work && usage.bytes <= budget / 2 {
                usages.push(Usage { may_have_finished_work: false, ..usage });
                continue;
            }
            freed = drop_waiting_task(store, &usage.owner);
        }
        if freed > 0 {
            usage.bytes = usage.bytes.saturating_sub(freed);
            usages.push(usage);
        } else if caller == Some(&usage.owner) {
            return false;
        } else {
            // Running work cannot be dropped. However much one caller has, others keep some room.
            pinned += usage.bytes;
            budget = budget.saturating_sub(usage.bytes).max(budget / 8);
        }
    }
    budget > 0
}

/// Each caller's use of memory, and how many tables were looked at for that.
fn usages(store: &InMemoryStorage) -> (BinaryHeap<Usage>, usize) {
    let mut bytes = foldhash::HashMap::<Id, usize>::default();
    let mut tables = 0;
    let mut add = |owner: &Id, owned_bytes: usize| {
        *bytes.entry(owner.clone()).or_default() += owned_bytes;
        tables += 1;
    };
    for shard in store.tasks.each() {
        for (owner, owned) in shard.owners.iter() {
            add(owner, owned.bytes);
        }
    }
    for shard in store.contexts.each() {
        for (owner, owned) in shard.iter() {
            add(owner, owned.bytes);
        }
    }
    let usage = |(owner, bytes)| Usage { may_have_finished_work: true, bytes, owner };
    (bytes.into_iter().map(usage).collect(), tables)
}

/// Drops at least one of a caller's oldest ended tasks and idle contexts, until `wanted` bytes are
/// free. Gives how many are.
fn drop_finished(store: &InMemoryStorage, owner: &Id, wanted: usize) -> usize {
    let mut fronts = fronts(store, FINISHED, owner);
    let mut freed = 0;
    while freed < wanted.max(1)
        && let Some(Reverse((tick, queue))) = fronts.pop()
    {
        freed += drop_oldest(store, queue, owner, |oldest| oldest == tick).map_or(0, |it| it.bytes);
        fronts.extend(oldest(store, queue, owner).map(|tick| Reverse((tick, queue))));
    }
    freed
}

/// Drops the caller's task that has waited the longest, and gives how many bytes that frees.
fn drop_waiting_task(store: &InMemoryStorage, owner: &Id) -> usize {
    let Some(Reverse((_, queue))) = fronts(store, &[Queue::WaitingTasks], owner).pop() else {
        return 0;
    };
    let Some(Dropped { task_id: Some(task), bytes }) = drop_oldest(store, queue, owner, |_| true)
    else {
        return 0;
    };
    let limit = store.retention.max_bytes;
    tracing::warn!(
        %task,
        caller = ?owner.as_str(),
        "a waiting task was dropped, as its caller has the most in a store of {limit} bytes (max_bytes)"
    );
    metrics::describe_counter!(EVICTIONS, "Waiting tasks that a full memory store has dropped.");
    metrics::counter!(EVICTIONS).increment(1);
    bytes
}

/// A kind of queue, and the number of its shard.
type QueueId = (Queue, usize);

/// The oldest item of each of a caller's queues of these kinds.
fn fronts(
    store: &InMemoryStorage,
    queues: &[Queue],
    owner: &Id,
) -> BinaryHeap<Reverse<(Tick, QueueId)>> {
    let ids = queues.iter().flat_map(|&queue| (0..SHARDS).map(move |shard| (queue, shard)));
    ids.filter_map(|id| Some(Reverse((oldest(store, id, owner)?, id)))).collect()
}

fn oldest(store: &InMemoryStorage, (queue, shard): QueueId, owner: &Id) -> Option<Tick> {
    match queue.stage() {
        Some(stage) => store.tasks.at(shard).owners.get(owner)?.oldest(stage),
        None => store.contexts.at(shard).get(owner)?.oldest(),
    }
}

/// The callers whose oldest item in a queue is due.
fn owners_with(
    store: &InMemoryStorage,
    queue: Queue,
    shard: usize,
    is_due: impl Fn(Tick) -> bool,
) -> Vec<Id> {
    let if_due =
        |owner: &Id, oldest: Option<Tick>| oldest.is_some_and(&is_due).then(|| owner.clone());
    match queue.stage() {
        Some(stage) => {
            let shard = store.tasks.at(shard);
            shard
                .owners
                .iter()
                .filter_map(|(owner, it)| if_due(owner, it.records.oldest(stage)))
                .collect()
        }
        None => {
            let shard = store.contexts.at(shard);
            shard.iter().filter_map(|(owner, it)| if_due(owner, it.records.oldest())).collect()
        }
    }
}

struct Dropped {
    task_id: Option<Id>,
    bytes: usize,
}

/// Drops the oldest item of a caller's queue, if `is_due` says so of its tick.
fn drop_oldest(
    store: &InMemoryStorage,
    (queue, shard): QueueId,
    owner: &Id,
    is_due: impl Fn(Tick) -> bool,
) -> Option<Dropped> {
    let Some(stage) = queue.stage() else {
        return store.contexts.at(shard).change(owner, &store.used_bytes, |contexts| {
            contexts.records.oldest().filter(|tick| is_due(*tick))?;
            let old_bytes = contexts.bytes;
            contexts.remove_oldest()?;
            Some(Dropped { task_id: None, bytes: old_bytes - contexts.bytes })
        });
    };
    let shard = &mut *store.tasks.at(shard);
    let (key, record, moved) = shard.owners.change(owner, &store.used_bytes, |tasks| {
        tasks.records.oldest(stage).filter(|tick| is_due(*tick))?;
        tasks.remove_oldest(stage)
    })?;
    shard.unpacked.forget(&key, record.position.tick);
    store.forget_task(&key, &record, moved);
    Some(Dropped { task_id: Some(key.id().clone()), bytes: record.bytes() })
}
