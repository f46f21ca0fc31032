//! What a task may have beside its content: entries, a wake-up time, a queue and webhooks.

use a2akit_core::{Id, Timestamp};
use hashlink::LinkedHashMap;

use super::webhooks::Webhooks;
use crate::storage::{QueuedMessage, TaskHead};

/// What an entry or a queued message takes beside its text.
const ITEM_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Journal {
    entries: LinkedHashMap<Box<str>, Box<str>>,
    entry_bytes: usize,
    pub(super) wake_at: Option<Timestamp>,
    queue: Vec<QueuedMessage>,
    pub(super) webhooks: Webhooks,
}

impl Journal {
    pub(super) fn write_entry(&mut self, key: String, value: Option<String>) {
        let key_bytes = key.len();
        let old_value = match value {
            Some(value) => {
                self.entry_bytes += key_bytes + value.len();
                self.entries.replace(key.into(), value.into())
            }
            None => self.entries.remove(key.as_str()),
        };
        self.entry_bytes -= old_value.map_or(0, |value| key_bytes + value.len());
    }

    pub(super) fn entries(&self, prefix: &str) -> Vec<(String, String)> {
        let wanted = self.entries.iter().filter(|(key, _)| key.starts_with(prefix));
        wanted.map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    pub(super) fn change_queue(&mut self, enqueued: Option<QueuedMessage>, dequeued: &[Id]) {
        self.queue.extend(enqueued);
        self.queue.retain(|message| !dequeued.contains(&message.id));
    }

    pub(super) fn head(&self) -> TaskHead {
        TaskHead {
            entry_bytes: self.entry_bytes,
            wake_at: self.wake_at,
            queue: self.queue.iter().map(|message| message.id.clone()).collect(),
            first_queued: self.queue.first().map(|message| message.request.clone()),
            ..TaskHead::default()
        }
    }

    pub(super) fn will_run(&self) -> bool {
        self.wake_at.is_some() || !self.queue.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        let items = self.entries.len() + self.queue.len() + usize::from(self.wake_at.is_some());
        let queued: usize = self.queue.iter().map(|message| message.request.capacity()).sum();
        size_of::<Self>() + items * ITEM_BYTES + self.entry_bytes + queued + self.webhooks.bytes()
    }
}
