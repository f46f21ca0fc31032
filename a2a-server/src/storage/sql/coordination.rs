//! The store as the [`Coordinator`] of its replicas.

use std::time::Duration;

use a2akit_core::{A2AError, Id, SendMessageRequest};
use async_trait::async_trait;
use futures::stream::BoxStream;
use sqlx::any::AnyRow;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::SqlStorage;
use super::encoding::{decode, errand_from, request_hash};
use super::group::{Claim, Write};
use super::link::{Column, cells};
use crate::storage::{Acquired, Changes, Coordinator, KeyClaim, StorageKey, Ticket};

/// How many rows of events are read at once for a follower. Only a large event makes one long.
const RUNS_AT_ONCE: usize = 16;
const ORPHANS_AT_ONCE: usize = 1000;
/// How long shutdown waits for each step on a store that is in trouble.
const PARTING_TIMEOUT: Duration = Duration::from_secs(3);

/// The task that a lease's first two columns name.
fn leased_task(row: &AnyRow) -> StorageKey {
    let [owner, id] = [0, 1].map(|column| Id::from(String::from_utf8_lossy(row.bytes(column))));
    StorageKey::new(&owner, &id)
}

#[async_trait]
impl Coordinator for SqlStorage {
    fn fence(&self) -> u64 {
        self.replica.fence()
    }

    async fn acquire(&self, ticket: &Ticket) -> Result<Acquired, A2AError> {
        let acquired = self.ask(Write::Acquire, Box::new(ticket.clone())).await?;
        // Others may stand behind it in the queue.
        if ticket.is_queued && matches!(acquired, Acquired::Granted(_)) {
            self.replica.wakes.tickets.notify_one();
        }
        Ok(acquired)
    }

    fn withdraw(&self, ticket_id: &Id) {
        _ = self.writes.send(Write::Withdraw(ticket_id.clone()));
    }

    async fn tickets(&self) -> Result<Vec<Ticket>, A2AError> {
        _ = timeout(self.replica.heartbeat(), self.replica.wakes.tickets.notified()).await;
        if !self.replica.database.is_shared() {
            return Ok(Vec::new());
        }
        // The subquery makes it start from the tickets, which are few.
        let sql = "SELECT l.owner, l.task_id, t.id, t.since, t.errand FROM a2a_tickets t,
                   LATERAL (SELECT * FROM a2a_leases WHERE task = t.task OFFSET 0) l
                   WHERE l.holder = $1 AND t.asker <> $1";
        let rows = self.replica.database.read(sql, &cells![self.fence()]).await?;
        let ticket = |row: &AnyRow| {
            let (task, errand) = (leased_task(row), Some(errand_from(row.text(4)).ok()?));
            Some(Ticket {
                id: row.text(2).into(),
                task,
                since: row.number(3),
                errand,
                is_queued: true,
            })
        };
        // One that a newer version wrote waits until its asker gets the lease.
        Ok(rows.iter().filter_map(ticket).collect())
    }

    async fn orphans(&self) -> Result<Vec<StorageKey>, A2AError> {
        let (replica, agent) = (&self.replica, &*self.replica.agent.name);
        // After an outage of the database, the others get time to renew their leases.
        let is_settled =
            replica.well_since.lock().is_some_and(|it| it.elapsed() > replica.heartbeat() * 2);
        if replica.database.is_shared() && is_settled {
            let sql = "DELETE FROM a2a_replicas WHERE id IN (SELECT id FROM a2a_replicas
                       WHERE agent = $1 AND id <> $2 AND expires < {now} FOR UPDATE SKIP LOCKED)";
            replica.database.read(sql, &cells![agent, self.fence()]).await?;
        }
        let sql =
            "SELECT owner, task_id FROM a2a_leases WHERE holder IS NULL AND agent = $1 LIMIT $2";
        let rows = replica.database.read(sql, &cells![agent, ORPHANS_AT_ONCE]).await?;
        Ok(rows.iter().map(leased_task).collect())
    }

    async fn changes(&self, task: &StorageKey, after: u64) -> Result<Changes, A2AError> {
        let sql = "SELECT e.first_version, e.events, l.task FROM a2a_tasks t
                   LEFT JOIN a2a_leases l ON l.task = t.task
                   LEFT JOIN (SELECT first_version, events FROM a2a_events
                       WHERE task = $1 AND last_version > $2 AND first_version >= (
                           SELECT MAX(first_version) FROM a2a_events WHERE task = $1 AND first_version <= $2 + 1)
                       ORDER BY first_version LIMIT $3) e ON true
                   WHERE t.task = $1";
        let key = self.replica.agent.task(task);
        let mut rows = self.replica.database.read(sql, &cells![&key, after, RUNS_AT_ONCE]).await?;
        rows.sort_by_key(|row| row.number(0));
        let first = rows.first().ok_or_else(|| A2AError::task_not_found(task.id()))?;
        let seen = (after + 1).saturating_sub(first.number(0) as u64);
        let lines = rows.iter().flat_map(|row| row.text(1).lines()).skip(seen as usize);
        Ok(Changes {
            events: lines.map(decode).collect::<Result<_, _>>()?,
            has_more: rows.len() == RUNS_AT_ONCE,
            is_held: !first.bytes(2).is_empty(),
        })
    }

    fn watch(&self, task: &StorageKey) -> BoxStream<'static, ()> {
        self.replica.wakes.watch(self.replica.agent.task(task))
    }

    async fn claim_key(
        &self,
        key: &StorageKey,
        request: &SendMessageRequest,
        window: Duration,
    ) -> Result<KeyClaim, A2AError> {
        let (key, request) = (self.replica.agent.retry_key(key), request_hash(request));
        self.ask(Write::Claim, Claim { key, request, lifetime: window }).await
    }

    fn free_key(&self, key: &StorageKey) {
        _ = self.writes.send(Write::Free(self.replica.agent.retry_key(key)));
    }

    async fn enlist(&self, address: &str) {
        address.clone_into(&mut self.replica.address.lock());
        // If this fails, the next write brings the address.
        _ = self.ask(Write::Pulse, ()).await;
    }

    async fn leave(&self) -> Option<bool> {
        let replica = Some(&self.replica).filter(|replica| replica.database.is_shared())?;
        let address = std::mem::take(&mut *replica.address.lock());
        let others = async {
            self.ask(Write::Pulse, ()).await?;
            // One that has missed a few heartbeats is taken for dead.
            let margin = (replica.lease - replica.heartbeat() * 3).as_millis();
            let sql = "SELECT id FROM a2a_replicas WHERE agent = $1 AND address = $2 AND expires > {now} + $3";
            replica.database.read(sql, &cells![&*replica.agent.name, &*address, margin]).await
        };
        // In doubt, the card must stay.
        Some(!matches!(timeout(PARTING_TIMEOUT, others).await, Ok(Ok(others)) if others.is_empty()))
    }

    async fn close(&self) {
        let (closer, closed) = oneshot::channel();
        _ = self.writes.send(Write::Close(closer));
        _ = timeout(PARTING_TIMEOUT, closed).await;
    }
}
