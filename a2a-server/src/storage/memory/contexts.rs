use std::collections::BTreeMap;
use std::sync::Arc;

use a2akit_core::{Measure, Message};

use super::packing::{pack, unpack};
use super::tasks::Move;
use super::timeline::Timeline;
use super::{InMemoryStorage, Records, Tick};
use crate::storage::StorageKey;

/// What a context's id, map entry and index entry take.
const RECORD_BYTES: usize = 256;
/// What a packed message's place in the list and its allocation's rounding take.
const PACKED_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Shard {
    records: Records<Record>,
    /// The contexts with no live task, by when they were last used.
    pub(super) idle: BTreeMap<Tick, StorageKey>,
}

#[derive(Default)]
struct Record {
    messages: Vec<Kept>,
    tasks: Timeline,
    live_tasks: usize,
    last_used: Tick,
    bytes: usize,
}

enum Kept {
    Whole(Arc<Message>),
    Packed(Box<[u8]>),
}

impl InMemoryStorage {
    pub(super) fn add_message(&self, context: &StorageKey, message: Arc<Message>) {
        let size = message.size();
        let (bytes, message) = match pack(&*message, size, [context.id(); 2]) {
            Some(packed) => (packed.len() + PACKED_BYTES, Kept::Packed(packed)),
            None => (size.memory(), Kept::Whole(message)),
        };
        self.change_context(context, |record| {
            // Most contexts have one or two, where a list would make room for four.
            record.messages.reserve_exact(2 * usize::from(record.messages.is_empty()));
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
        if let Some(record) = shard.records.swap_remove(context) {
            self.resize(record.bytes, 0);
        }
    }

    pub(super) fn latest_messages(&self, context: &StorageKey, count: usize) -> Vec<Arc<Message>> {
        let shard = self.contexts.of(context);
        let messages =
            shard.records.get(context).map(|record| &*record.messages).unwrap_or_default();
        let whole = |kept: &Kept| match kept {
            Kept::Whole(message) => message.clone(),
            Kept::Packed(bytes) => Arc::new(unpack(bytes, [context.id(); 2])),
        };
        messages[messages.len().saturating_sub(count)..].iter().map(whole).collect()
    }

    pub(super) fn with_timeline<T>(
        &self,
        context: &StorageKey,
        read: impl FnOnce(&Timeline) -> T,
    ) -> Option<T> {
        self.contexts.of(context).records.get(context).map(|record| read(&record.tasks))
    }
}
