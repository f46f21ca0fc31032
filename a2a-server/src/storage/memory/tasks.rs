//! The tasks of one shard.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Event, Size, Task, Timestamp};

use super::by_owner::{ByOwner, Owned};
use super::packing::{is_worth_packing, pack, unpack};
use super::record::{Body, Record, Stage};
use super::timeline::{Listed, Move, Timeline};
use super::{Records, Tick};
use crate::storage::page_cursor::PageCursor;
use crate::storage::{StorageKey, StoredTask};

const RECENT_READS: usize = 8;

#[derive(Default)]
pub(super) struct TaskShard {
    pub(super) owners: ByOwner<Tasks>,
    pub(super) unpacked: Unpacked,
}

/// One caller's tasks in one shard.
#[derive(Default)]
pub(super) struct Tasks {
    /// By [`Stage`], each in the order of its tasks' latest statuses.
    stages: [Records<Record>; 3],
    pub(super) timeline: Timeline,
}

/// A few packed tasks in their whole form, each known by its tick.
#[derive(Default)]
pub(super) struct Unpacked {
    /// For the caller that waits for it, which takes it away while its memory is still in the cache.
    just_ended: Option<(Tick, Arc<Task>)>,
    /// Tasks that have been read are likely to be read again.
    just_read: [Option<(Tick, Arc<Task>)>; RECENT_READS],
}

impl Unpacked {
    fn slot_of(&mut self, key: &StorageKey) -> &mut Option<(Tick, Arc<Task>)> {
        &mut self.just_read[key.carried_hash() as usize % RECENT_READS]
    }

    pub(super) fn forget(&mut self, key: &StorageKey, tick: Tick) {
        self.just_ended.take_if(|(kept, _)| *kept == tick);
        self.slot_of(key).take_if(|(kept, _)| *kept == tick);
    }
}

impl TaskShard {
    pub(super) fn record(&self, key: &StorageKey) -> Option<&Record> {
        self.owners.get(key.owner())?.get(key)
    }

    pub(super) fn find(&mut self, key: &StorageKey, history_length: usize) -> Option<StoredTask> {
        let record = self.owners.get_mut(key.owner())?.get_mut(key)?;
        let (tick, version) = (record.position.tick, record.version);
        let bytes = match &mut record.body {
            Body::Whole(whole) => {
                return Some(StoredTask { task: whole.builder.recent(history_length), version });
            }
            Body::Packed(bytes) => bytes,
        };
        if let Some((_, task)) = self.unpacked.just_ended.take_if(|(kept, _)| *kept == tick) {
            return Some(StoredTask { task, version });
        }
        let slot = self.unpacked.slot_of(key);
        slot.take_if(|(kept, _)| *kept != tick);
        let known = [key.id(), &record.context_id];
        let (_, task) = slot.get_or_insert_with(|| (tick, Arc::new(unpack(bytes, known))));
        Some(StoredTask { task: task.clone(), version })
    }
}

impl Tasks {
    pub(super) fn get(&self, key: &StorageKey) -> Option<&Record> {
        self.stages.iter().find_map(|records| records.get(key))
    }

    fn get_mut(&mut self, key: &StorageKey) -> Option<&mut Record> {
        self.stages.iter_mut().find_map(|records| records.get_mut(key))
    }

    /// The tick of the task that has been at this stage the longest.
    pub(super) fn oldest(&self, stage: Stage) -> Option<Tick> {
        self.stages[stage as usize].front().map(|(_, record)| record.position.tick)
    }
}

impl Owned<Tasks> {
    /// Changes a task, which is `created` if it is missing, and keeps its size and its place in the
    /// lists right. The move is given if the task has a new status.
    pub(super) fn change_task<R>(
        &mut self,
        key: &StorageKey,
        created: impl FnOnce() -> Option<Record>,
        change: impl FnOnce(&mut Record) -> Result<R, A2AError>,
    ) -> Result<(R, Option<Move>), A2AError> {
        let mut new_record = None;
        let (old_bytes, record) = match self.records.get_mut(key) {
            Some(known) => (known.bytes(), known),
            None => {
                let record = created().ok_or_else(|| A2AError::task_not_found(key.id()))?;
                (0, new_record.insert(record))
            }
        };
        let (old_stage, old_position, old_state) = (record.stage(), record.position, record.state);
        let result = change(record)?;
        let (new_bytes, stage) = (record.bytes(), record.stage());
        let moved = (record.position != old_position).then(|| Move {
            from: (old_bytes > 0).then_some((old_position, old_state)),
            to: Some(Listed {
                position: record.position,
                state: record.state,
                task_id: key.id().clone(),
            }),
        });
        self.resize(old_bytes, new_bytes);

        let Tasks { stages, timeline } = &mut self.records;
        if let Some(record) = new_record {
            stages[stage as usize].insert(key.clone(), record);
        } else if moved.is_some() || stage != old_stage {
            let entry = stages[old_stage as usize].remove_entry(key);
            stages[stage as usize].extend(entry);
        }
        if let Some(moved) = &moved {
            timeline.update(moved.clone());
        }
        Ok((result, moved))
    }

    /// Takes out the task that has been at this stage the longest.
    pub(super) fn remove_oldest(&mut self, stage: Stage) -> Option<(StorageKey, Record, Move)> {
        let (key, record) = self.records.stages[stage as usize].pop_front()?;
        let moved = Move { from: Some((record.position, record.state)), to: None };
        self.records.timeline.update(moved.clone());
        self.resize(record.bytes(), 0);
        Some((key, record, moved))
    }
}

/// Adds events to a task, which then has this size. A task that has ended is packed if it is small.
pub(super) fn apply_events(
    (key, record): (&StorageKey, &mut Record),
    events: Vec<Event>,
    size: Size,
    next_tick: impl FnOnce() -> Tick,
    unpacked: &mut Unpacked,
) -> Result<(), A2AError> {
    let Body::Whole(whole) = &mut record.body else {
        return Err(A2AError::new(ErrorKind::Internal, "an ended task takes no events"));
    };
    if let Some(status) = events.iter().rev().find_map(Event::status) {
        let unix_millis = status.timestamp.map_or(0, Timestamp::unix_millis);
        record.position = PageCursor { unix_millis, tick: next_tick() };
        record.state = status.state;
    }
    record.version += events.len() as u64;
    for event in events {
        whole.builder.apply(event);
    }
    whole.size = size;
    if record.state.is_terminal() && is_worth_packing(size) {
        let task = whole.builder.task().clone();
        record.body = Body::Packed(pack(&*task, size, [key.id(), &record.context_id]));
        unpacked.just_ended = Some((record.position.tick, task));
    }
    Ok(())
}
