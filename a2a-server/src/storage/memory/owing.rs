//! The tasks that may have an unclaimed webhook with events to post.

use a2akit_core::Id;

use super::Records;
use crate::storage::StorageKey;

/// Each owner has a queue, so that skipping one costs the same however many tasks it has.
#[derive(Default)]
pub(super) struct OwingTasks(hashlink::LinkedHashMap<Id, Records<()>>);

impl OwingTasks {
    pub(super) fn add(&mut self, task: &StorageKey) {
        match self.0.get_mut(task.owner()) {
            Some(tasks) => _ = tasks.replace(task.clone(), ()),
            None => {
                _ = self.0.insert(task.owner().clone(), Records::from_iter([(task.clone(), ())]))
            }
        }
    }

    pub(super) fn remove(&mut self, task: &StorageKey) {
        let Some(tasks) = self.0.get_mut(task.owner()) else { return };
        tasks.remove(task);
        if tasks.is_empty() {
            self.0.remove(task.owner());
        }
    }

    /// Takes the oldest task of the next owner that is not skipped. The owners take turns.
    pub(super) fn pop(&mut self, skipped_owners: &[Id]) -> Option<StorageKey> {
        let (_, tasks) = self.0.iter().find(|(owner, _)| !skipped_owners.contains(owner))?;
        let task = tasks.front()?.0.clone();
        self.0.to_back(task.owner());
        self.remove(&task);
        Some(task)
    }
}
