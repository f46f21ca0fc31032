//! The writes that share one transaction.

use std::collections::{HashMap, VecDeque};

use a2akit_core::A2AError;

use super::{Pending, Stored, Write, idempotency, journal, leases, webhooks};
use crate::storage::sql::driver::{Connection, Durability};
use crate::storage::sql::keys::{Key, unix_millis};
use crate::storage::sql::liveness::GUARD;
use crate::storage::sql::notifications::Announcement;
use crate::storage::sql::replica::Replica;

/// These keep a transaction short, so that a burst on one task does not hold up the others.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_WRITES: usize = 2048;

/// The texts that a group's statements have returned, by their writes' subjects.
pub(super) type Returned = HashMap<Key, String>;

#[derive(Default)]
pub(super) struct Group {
    pub(super) writes: Vec<Pending>,
    pub(super) bytes: usize,
}

impl Group {
    /// Takes the first writes of the queue, less those that have to wait for an earlier one.
    pub(super) fn take_from(queue: &mut VecDeque<Pending>) -> Self {
        let (mut group, mut keys, mut waiting) =
            (Self::default(), foldhash::HashSet::default(), Vec::new());
        while group.bytes < GROUP_BYTES
            && group.writes.len() + waiting.len() < GROUP_WRITES
            && let Some(pending) = queue.pop_front()
        {
            let must_wait = pending.write.keys().any(|key| keys.contains(key));
            keys.extend(pending.write.keys().copied());
            if must_wait {
                waiting.push(pending);
                continue;
            }
            if let Write::Commit(commit) = &pending.write {
                group.bytes += commit.bytes;
            }
            let is_complete = pending.must_go_alone;
            group.writes.push(pending);
            if is_complete {
                break;
            }
        }
        for pending in waiting.into_iter().rev() {
            queue.push_front(pending);
        }
        group
    }

    /// Runs the transaction. `None` means that the [`GUARD`] has stopped it.
    pub(super) async fn write(
        &self,
        connection: &mut Connection,
        replica: &Replica,
        number: u64,
    ) -> sqlx::Result<Option<Returned>> {
        let (mut commits, mut requests, mut keys, mut hooks) = (vec![], vec![], vec![], vec![]);
        for pending in &self.writes {
            match &pending.write {
                Write::Commit(commit) => commits.push(&**commit),
                Write::Lease(request) => requests.push(request),
                Write::Key(write) => keys.push(write),
                Write::Webhook(write) => hooks.push(write),
            }
        }
        // Replicas that lock rows in one order do not deadlock.
        requests.sort_unstable_by_key(|request| request.task);
        keys.sort_unstable_by_key(|write| write.key);

        let changed: Vec<Key> =
            commits.iter().filter(|it| it.is_news()).map(|it| it.task).collect();
        let has_cancel_requests = requests.iter().any(|request| request.cancel_request.is_some());
        let announcement = Announcement::new(replica, &changed, has_cancel_requests);
        let counts = journal::Counts::of(&commits);

        let mut statements = Vec::with_capacity(16);
        leases::add_statements(&mut statements, replica, &requests, &commits);
        idempotency::add_statements(&mut statements, replica, &keys, &commits);
        journal::add_statements(&mut statements, replica, &commits, &counts);
        webhooks::add_statements(&mut statements, replica, &hooks, &commits);
        statements.push(announcement.statement());

        let needs_sync = self.writes.iter().any(|pending| pending.write.needs_sync());
        let durability =
            if needs_sync { Durability::Synced } else { Durability::WhileProcessLives };
        let guard_params = [replica.fence() as i64, number as i64, unix_millis()];
        let Some(rows) =
            connection.run_atomically((GUARD, &guard_params), &statements, durability).await?
        else {
            return Ok(None);
        };
        let mut returned = Returned::new();
        for row in &rows {
            if row.optional_bytes(0)?.is_some() {
                returned.insert(row.key(0)?, row.text(1)?.to_owned());
            }
        }
        Ok(Some(returned))
    }

    pub(super) fn answer(self, mut returned: Returned, fence: u64) {
        for pending in self.writes {
            let returned = returned.remove(pending.write.subject());
            pending.answer(Ok(Stored { returned, fence }));
        }
    }

    pub(super) fn refuse(&mut self, error: &A2AError, is_refused: impl Fn(&Write) -> bool) {
        for pending in self.writes.extract_if(.., |pending| is_refused(&pending.write)) {
            pending.answer(Err(error.clone()));
        }
    }
}
