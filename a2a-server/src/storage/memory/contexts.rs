use std::collections::BTreeMap;
use std::sync::Arc;

use a2akit_core::{Measure, Message};

use super::tasks::Move;
use super::timeline::Timeline;
use super::{InMemoryStorage, Tick};
use crate::sharded::KeyMap;
use crate::storage::StorageKey;

/// What a context's map entry and index entry take.
const RECORD_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Shard {
    records: KeyMap<Record>,
    /// The contexts with no live task, by when they were last used.
    pub(super) idle: BTreeMap<Tick, StorageKey>,
}

#[derive(Default)]
struct Record {
    messages: Vec<Arc<Message>>,
    tasks: Timeline,
    live_tasks: usize,
    last_used: Tick,
    bytes: usize,
}

impl InMemoryStorage {
    pub(super) fn add_message(&self, context: &StorageKey, message: Arc<Message>) {
        let bytes = message.size().memory();
        self.change_context(context, |record| {
            record.messages.push(message);
            record.bytes += bytes;
            record.last_used = self.tick();
        });
    }

    pub(super) fn move_in_context(&self, context: &StorageKey, Move { from, to }: Move) {
        self.change_context(context, |record| {
            let was_live = from.is_some_and(|(_, state)| !state.is_terminal());
            let is_live = to.as_ref().is_some_and(|listed| !listed.state.is_terminal());
            record.live_tasks =
                (record.live_tasks + usize::from(is_live)).saturating_sub(was_live.into());
            // The tick is later than the task's, so a context never goes before its ended tasks.
            if (to.is_some() && !is_live) || record.last_used == 0 {
                record.last_used = self.tick();
            }
            record.tasks.update(from.map(|(place, _)| place), to);
        });
    }

    fn change_context(&self, context: &StorageKey, change: impl FnOnce(&mut Record)) {
        let Shard { records, idle } = &mut *self.contexts.of(context);
        let record = records.entry(context.clone()).or_default();
        let old_bytes = record.bytes;
        if old_bytes == 0 {
            record.bytes = RECORD_BYTES;
        } else if record.live_tasks == 0 {
            idle.remove(&record.last_used);
        }
        change(record);
        if record.live_tasks == 0 {
            idle.insert(record.last_used, context.clone());
        }
        self.resize(old_bytes, record.bytes);
    }

    pub(super) fn remove_context(&self, shard: &mut Shard, context: &StorageKey) {
        if let Some(record) = shard.records.remove(context) {
            self.resize(record.bytes, 0);
        }
    }

    pub(super) fn latest_messages(&self, context: &StorageKey, count: usize) -> Vec<Arc<Message>> {
        let shard = self.contexts.of(context);
        let messages =
            shard.records.get(context).map(|record| &*record.messages).unwrap_or_default();
        messages[messages.len().saturating_sub(count)..].to_vec()
    }

    pub(super) fn with_timeline<T>(
        &self,
        context: &StorageKey,
        read: impl FnOnce(&Timeline) -> T,
    ) -> Option<T> {
        self.contexts.of(context).records.get(context).map(|record| read(&record.tasks))
    }
}
