//! The name of a task, a context or an idempotency key.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use a2akit_core::Id;

/// Names a task or a context. Each caller has ids of its own, so one never finds another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorageKey {
    hash: u64,
    owner: Id,
    id: Id,
}

impl StorageKey {
    /// The key of what `owner` calls `id`.
    pub fn new(owner: &Id, id: &Id) -> Self {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        Self { hash: HASHER.hash_one((owner, id)), owner: owner.clone(), id: id.clone() }
    }

    /// The caller's name. It is empty for anonymous callers.
    pub fn owner(&self) -> &Id {
        &self.owner
    }

    /// The id of the task or context.
    pub fn id(&self) -> &Id {
        &self.id
    }

    pub(crate) fn carried_hash(&self) -> u64 {
        self.hash
    }
}

impl Hash for StorageKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
