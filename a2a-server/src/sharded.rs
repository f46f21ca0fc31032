//! State that is split by key, so that requests do not meet at one lock.

use std::hash::{BuildHasherDefault, Hasher};

use parking_lot::{Mutex, MutexGuard};

use crate::storage::StorageKey;

pub(crate) const SHARDS: usize = 32;

/// A map that uses the hash which its keys carry, so that growing it follows no pointers.
pub(crate) type KeyMap<V> =
    std::collections::HashMap<StorageKey, V, BuildHasherDefault<CarriedHash>>;

#[derive(Default)]
pub(crate) struct CarriedHash(u64);

impl Hasher for CarriedHash {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Aligned, so that two shards never share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard<T>(Mutex<T>);

pub(crate) struct Sharded<T>(Box<[Shard<T>; SHARDS]>);

impl<T: Default> Default for Sharded<T> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<T> Sharded<T> {
    /// Locks the shard that holds this key.
    pub(crate) fn of(&self, key: &StorageKey) -> MutexGuard<'_, T> {
        // Maps use the hash's lowest and highest bits, so the shard comes from its middle.
        self.at((key.carried_hash() >> 32) as usize)
    }

    pub(crate) fn at(&self, index: usize) -> MutexGuard<'_, T> {
        self.0[index % SHARDS].0.lock()
    }

    /// Locks each shard in turn.
    pub(crate) fn each(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        self.0.iter().map(|shard| shard.0.lock())
    }
}
