//! The keys of rows. A change to any of them needs a migration.
//!
//! A key is a hash, so that it has one length and its name may hold any character.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use a2akit_core::Id;
use aws_lc_rs::digest::{Context, SHA256};

use crate::storage::StorageKey;

pub(super) type Key = [u8; 16];

pub(super) fn hash<T: AsRef<[u8]> + ?Sized>(parts: &[&T]) -> Key {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&(part.as_ref().len() as u64).to_be_bytes());
        digest.update(part.as_ref());
    }
    digest.finish().as_ref().first_chunk().copied().unwrap_or_default()
}

pub(super) fn webhook_key(task: &Key, webhook_id: &Id) -> Key {
    hash(&[&b"webhook"[..], task, webhook_id.as_bytes()])
}

pub(super) fn to_hex(key: &Key) -> String {
    format!("{:032x}", u128::from_be_bytes(*key))
}

pub(super) fn from_hex(text: &str) -> Option<Key> {
    u128::from_str_radix(text, 16).ok().map(u128::to_be_bytes)
}

/// Makes the keys of one agent's rows.
pub(super) struct AgentKeys {
    pub(super) name: String,
}

impl AgentKeys {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned() }
    }

    pub(super) fn task(&self, key: &StorageKey) -> Key {
        hash::<str>(&["task", &self.name, key.owner(), key.id()])
    }

    pub(super) fn context(&self, key: &StorageKey) -> Key {
        hash::<str>(&["context", &self.name, key.owner(), key.id()])
    }

    pub(super) fn idempotency_key(&self, key: &StorageKey) -> Key {
        hash::<str>(&["retry", &self.name, key.owner(), key.id()])
    }

    /// Stands for all of one caller's tasks.
    pub(super) fn scope(&self, owner: &Id) -> Key {
        self.named("scope", owner)
    }

    /// Stands for the id of a task or a context, whoever its caller is.
    pub(super) fn id_hash(&self, id: &Id) -> i64 {
        i128::from_be_bytes(self.named("id", id)) as i64
    }

    pub(super) fn named(&self, kind: &str, name: &str) -> Key {
        hash::<str>(&[kind, &self.name, name])
    }

    /// The name of its notifications' channel.
    pub(super) fn channel(&self) -> String {
        format!("a2a_{}", to_hex(&hash::<str>(&["channel", &self.name])))
    }
}

pub(super) fn unix_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

pub(super) fn unix_millis() -> i64 {
    unix_micros() / 1000
}

/// About the time in nanoseconds. It is later than every earlier one of this process, and in its
/// last digits unlike other replicas'.
pub(super) fn next_tick(fence: u64) -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(unix_micros(), Relaxed);
    LAST.fetch_add(1, Relaxed) * 1000 + (fence % 1000) as i64
}

/// The tick of this long ago.
pub(super) fn tick_before(age: Duration) -> i64 {
    (unix_micros() * 1000).saturating_sub(age.as_nanos().try_into().unwrap_or(i64::MAX))
}
