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
use crate::rmqtt_adapter::connection::{INITIAL_BUFFER_BYTES, capacity_after};
use crate::rmqtt_adapter::message::{memory_bytes, packet_bytes};

/// A client with less than this waiting is keeping up.
const BACKLOG_BYTES: usize = 1 << 20;

/// A number of bytes that the broker holds.
pub(super) type ByteCount = Arc<AtomicUsize>;

pub(super) struct QueueMeter {
    pub account: Arc<Account>,
    waiting: ByteCount,
    limit: usize,
    /// The size of the client's write buffer once all that was admitted has been written.
    write_buffer: usize,
    /// The part of that which other users' messages have caused.
    growth_by_others: Vec<Counted>,
}

impl QueueMeter {
    pub fn new(account: Arc<Account>, limit: usize) -> Self {
        Self {
            account,
            waiting: ByteCount::default(),
            limit,
            write_buffer: INITIAL_BUFFER_BYTES,
            growth_by_others: Vec::new(),
        }
    }

    /// A new connection has a new write buffer, unless waiting messages are about to grow it again.
    pub fn for_new_connection(self) -> Self {
        if self.waiting.load(Relaxed) == 0 { Self::new(self.account, self.limit) } else { self }
    }

    /// Counts a message until it is dropped, or gives `None` if there is no room for it.
    ///
    /// `between_users` is given for another user's message. It counts what that user's messages hold
    /// at all clients of this one's user, in queues and in write buffers, which may be half of one
    /// queue's limit.
    pub fn admit(
        &mut self,
        mut message: Publish,
        between_users: Option<ByteCount>,
    ) -> Option<Publish> {
        let (bytes, waiting) = (memory_bytes(&message), self.waiting.load(Relaxed));
        let growth = capacity_after(self.write_buffer, packet_bytes(&message)) - self.write_buffer;
        // An empty queue takes a message of any size, and so does an unused share.
        let is_full = waiting > 0 && waiting + bytes > self.limit;
        let added = growth + if waiting > BACKLOG_BYTES { bytes } else { 0 };
        let held = between_users.as_ref().map(|count| count.load(Relaxed));
        let is_past_share = held.is_some_and(|held| {
            let is_checked = waiting > BACKLOG_BYTES || growth > 0 && held > 0;
            is_checked && held + added > self.limit / 2
        });
        if is_full || is_past_share {
            return None;
        }
        self.write_buffer += growth;
        if let Some(count) = between_users.as_ref().filter(|_| growth > 0) {
            self.growth_by_others.push(Counted::new(count.clone(), growth));
        }
        message.payload = Bytes::from_owner(ChargedPayload {
            payload: std::mem::take(&mut message.payload),
            _waiting: Counted::new(self.waiting.clone(), bytes),
            _between_users: between_users.map(|count| Counted::new(count, bytes)),
            _charge: self.account.charge(bytes),
        });
        Some(message)
    }
}

/// Bytes that are part of a count until this is dropped.
struct Counted {
    count: ByteCount,
    bytes: usize,
}

impl Counted {
    fn new(count: ByteCount, bytes: usize) -> Self {
        count.fetch_add(bytes, Relaxed);
        Self { count, bytes }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.count.fetch_sub(self.bytes, Relaxed);
    }
}

struct ChargedPayload {
    payload: Bytes,
    _waiting: Counted,
    _between_users: Option<Counted>,
    _charge: Charge,
}

impl AsRef<[u8]> for ChargedPayload {
    fn as_ref(&self) -> &[u8] {
        &self.payload
    }
}
