//! The contexts, each with its messages and the list of its tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use a2akit_core::{Id, Measure, Message};

use super::by_owner::Owned;
use super::packing::{is_worth_packing, pack, unpack};
use super::timeline::{Move, Timeline};
use super::{Records, Tick};
use crate::sharded::KeyMap;
use crate::storage::StorageKey;

/// What a context's id, map entry and index entry take.
const RECORD_BYTES: usize = 256;
/// What a message's place in the list and its allocation's rounding take.
const MESSAGE_BYTES: usize = 32;

/// One caller's contexts in one shard.
#[derive(Default)]
pub(super) struct Contexts {
    /// The contexts with no live task, by when they were last used.
    idle: Records<Context>,
    /// Those with a live task, and those in `idle_out_of_order`.
    others: KeyMap<Context>,
    /// Contexts that became idle long after their last use, as their waiting task was dropped.
    idle_out_of_order: BTreeMap<Tick, StorageKey>,
}

#[derive(Default)]
pub(super) struct Context {
    messages: Vec<StoredMessage>,
    tasks: Timeline,
    live_tasks: usize,
    last_used: Tick,
    bytes: usize,
}

pub(super) enum StoredMessage {
    Whole(Arc<Message>),
    Packed(Box<[u8]>),
}

impl StoredMessage {
    /// The message in its stored form, with the memory that this takes.
    pub(super) fn new(message: Arc<Message>, context_id: &Id) -> (Self, usize) {
        let size = message.size();
        if !is_worth_packing(size) {
            return (Self::Whole(message), size.memory() + MESSAGE_BYTES);
        }
        let packed = pack(&*message, size, [context_id; 2]);
        let bytes = packed.len() + MESSAGE_BYTES;
        (Self::Packed(packed), bytes)
    }

    pub(super) fn read(&self, context_id: &Id) -> Arc<Message> {
        match self {
            Self::Whole(message) => message.clone(),
            Self::Packed(bytes) => Arc::new(unpack(bytes, [context_id; 2])),
        }
    }
}

impl Context {
    pub(super) fn add_message(&mut self, (message, bytes): (StoredMessage, usize), now: Tick) {
        // Most contexts have one or two, where a list would make room for four.
        if self.messages.is_empty() {
            self.messages.reserve_exact(2);
        }
        self.messages.push(message);
        self.bytes += bytes;
        self.last_used = now;
    }

    pub(super) fn move_task(&mut self, moved: Move) {
        let was_live = moved.from.is_some_and(|(_, state)| !state.is_terminal());
        let is_live = moved.to.as_ref().is_some_and(|listed| !listed.state.is_terminal());
        self.live_tasks = (self.live_tasks + usize::from(is_live)).saturating_sub(was_live.into());
        // It is used as late as its task ends, and so never goes before the task.
        if let Some(ended) = moved.to.as_ref().filter(|_| !is_live) {
            self.last_used = self.last_used.max(ended.position.tick);
        }
        self.tasks.update(moved);
    }
}

impl Contexts {
    fn get(&self, context: &StorageKey) -> Option<&Context> {
        self.others.get(context).or_else(|| self.idle.get(context))
    }

    pub(super) fn messages(&self, context: &StorageKey) -> &[StoredMessage] {
        self.get(context).map_or(&[], |context| &context.messages)
    }

    pub(super) fn timeline(&self, context: &StorageKey) -> Option<&Timeline> {
        self.get(context).map(|context| &context.tasks)
    }

    /// The earliest last use of a context with no live task.
    pub(super) fn oldest(&self) -> Option<Tick> {
        let in_order = self.idle.front().map(|(_, context)| context.last_used);
        in_order.into_iter().chain(self.idle_out_of_order.keys().next().copied()).min()
    }

    fn put(&mut self, key: StorageKey, context: Context) {
        if context.live_tasks == 0 {
            if self.idle.back().is_none_or(|(_, latest)| latest.last_used < context.last_used) {
                self.idle.insert(key, context);
                return;
            }
            self.idle_out_of_order.insert(context.last_used, key.clone());
        }
        self.others.insert(key, context);
    }
}

impl Owned<Contexts> {
    /// Changes a context, which is created if it is missing.
    pub(super) fn change_context(
        &mut self,
        key: &StorageKey,
        next_tick: impl FnOnce() -> Tick,
        change: impl FnOnce(&mut Context),
    ) {
        let contexts = &mut self.records;
        if let Some(context) = contexts.idle.get_mut(key) {
            let (last_used, old_bytes) = (context.last_used, context.bytes);
            change(context);
            self.bytes += context.bytes - old_bytes;
            if context.live_tasks > 0 {
                contexts.others.extend(contexts.idle.remove_entry(key));
            } else if context.last_used != last_used {
                contexts.idle.to_back(key);
            }
            return;
        }
        let known = contexts.others.remove_entry(key);
        let (key, mut context) = known.unwrap_or_else(|| (key.clone(), Context::default()));
        contexts.idle_out_of_order.remove(&context.last_used);
        let old_bytes = context.bytes;
        context.bytes = old_bytes.max(RECORD_BYTES);
        change(&mut context);
        if context.last_used == 0 {
            context.last_used = next_tick();
        }
        self.bytes += context.bytes - old_bytes;
        contexts.put(key, context);
    }

    /// Takes out the context that has been idle the longest.
    pub(super) fn remove_oldest(&mut self) -> Option<Context> {
        let contexts = &mut self.records;
        let oldest = contexts.oldest()?;
        let context = match contexts.idle_out_of_order.remove(&oldest) {
            Some(key) => contexts.others.remove(&key)?,
            None => contexts.idle.pop_front()?.1,
        };
        self.bytes -= context.bytes;
        Some(context)
    }
}
