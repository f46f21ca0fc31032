//! Counts the bytes of the messages that wait for one client.
//!
//! The messages themselves are in rmqtt's channel, its queue and its in-flight window. Each carries
//! its charge inside its payload, so the charge ends whenever and wherever rmqtt drops it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use rmqtt::types::Publish;

use crate::memory::{Account, Charge};
use crate::rmqtt_adapter::message::memory_bytes;

/// A client with less than this waiting is keeping up.
const BACKLOG_BYTES: usize = 1 << 20;

/// A number of bytes that are waiting.
pub(super) type ByteCount = Arc<AtomicUsize>;

pub(super) struct QueueMeter {
    pub account: Arc<Account>,
    waiting: ByteCount,
    limit: usize,
}

impl QueueMeter {
    pub fn new(account: Arc<Account>, limit: usize) -> Self {
        Self { account, waiting: ByteCount::default(), limit }
    }

    /// Counts a message until it is dropped, or gives `None` if there is no room for it.
    ///
    /// `between_users` is given for another user's message. It counts what that user has sent to all
    /// clients of this one's user, which may take half of one queue's limit.
    pub fn admit(&self, mut message: Publish, between_users: Option<ByteCount>) -> Option<Publish> {
        let (bytes, waiting) = (memory_bytes(&message), self.waiting.load(Relaxed));
        // An empty queue takes a message of any size.
        let is_full = waiting > 0 && waiting + bytes > self.limit;
        let is_past_share = waiting > BACKLOG_BYTES
            && between_users.as_ref().is_some_and(|it| it.load(Relaxed) + bytes > self.limit / 2);
        if is_full || is_past_share {
            return None;
        }
        let counts = [Some(self.waiting.clone()), between_users];
        for count in counts.iter().flatten() {
            count.fetch_add(bytes, Relaxed);
        }
        let payload = std::mem::take(&mut message.payload);
        let charge = self.account.charge(bytes);
        message.payload = Bytes::from_owner(ChargedPayload { payload, charge, counts });
        Some(message)
    }
}

struct ChargedPayload {
    payload: Bytes,
    charge: Charge,
    counts: [Option<ByteCount>; 2],
}

impl AsRef<[u8]> for ChargedPayload {
    fn as_ref(&self) -> &[u8] {
        &self.payload
    }
}

impl Drop for ChargedPayload {
    fn drop(&mut self) {
        for count in self.counts.iter().flatten() {
            count.fetch_sub(self.charge.bytes(), Relaxed);
        }
    }
}
