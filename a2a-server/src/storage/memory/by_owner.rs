//! A shard's records, apart for each caller, so that each caller's use of memory is known.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use a2akit_core::Id;

/// What one more caller's empty tables take in a shard.
const OWNER_BYTES: usize = 640;

#[derive(Default)]
pub(super) struct ByOwner<T>(foldhash::HashMap<Id, Owned<T>>);

#[derive(Default)]
pub(super) struct Owned<T> {
    pub(super) records: T,
    /// What the records take. A caller with none is forgotten.
    pub(super) bytes: usize,
}

impl<T> Owned<T> {
    pub(super) fn resize(&mut self, old_bytes: usize, new_bytes: usize) {
        self.bytes = self.bytes + new_bytes - old_bytes;
    }
}

impl<T: Default> ByOwner<T> {
    pub(super) fn get(&self, owner: &Id) -> Option<&T> {
        self.0.get(owner).map(|owned| &owned.records)
    }

    /// For a change that leaves the records' size as it is.
    pub(super) fn get_mut(&mut self, owner: &Id) -> Option<&mut T> {
        self.0.get_mut(owner).map(|owned| &mut owned.records)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Id, &Owned<T>)> {
        self.0.iter()
    }

    /// Changes a caller's records, and adds the change in their size to `total`.
    pub(super) fn change<R>(
        &mut self,
        owner: &Id,
        total: &AtomicUsize,
        change: impl FnOnce(&mut Owned<T>) -> R,
    ) -> R {
        let old_overhead = self.overhead();
        let owned = match self.0.get_mut(owner) {
            Some(owned) => owned,
            None => self.0.entry(owner.clone()).or_default(),
        };
        let old_bytes = owned.bytes;
        let result = change(owned);
        let new_bytes = owned.bytes;
        if new_bytes == 0 {
            self.0.remove(owner);
        }
        let growth = (new_bytes + self.overhead()).wrapping_sub(old_bytes + old_overhead);
        total.fetch_add(growth, Relaxed);
        result
    }

    /// The first caller's tables are part of the store's fixed cost.
    fn overhead(&self) -> usize {
        self.0.len().saturating_sub(1) * OWNER_BYTES
    }
}
