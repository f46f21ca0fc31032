//! How many webhook deliveries each caller has under way.

use std::collections::HashMap;
use std::sync::Arc;

use a2akit_core::Id;
use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(super) struct Shares(Arc<Mutex<HashMap<Id, usize>>>);

/// Counts for its caller until it is dropped.
pub(super) struct Share(Shares, Id);

impl Shares {
    pub(super) fn of(&self, owner: &Id) -> usize {
        self.0.lock().get(owner).copied().unwrap_or_default()
    }

    pub(super) fn take(&self, owner: &Id) -> Share {
        *self.0.lock().entry(owner.clone()).or_default() += 1;
        Share(self.clone(), owner.clone())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let Self(Shares(counts), owner) = self;
        let mut counts = counts.lock();
        match counts.get_mut(&*owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = counts.remove(&*owner),
        }
    }
}
