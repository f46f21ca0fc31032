//! The store as the [`Coordinator`] of its replicas, and the tasks that are due.

use std::time::Duration;

use a2akit_core::{A2AError, SendMessageRequest, Timestamp};
use async_trait::async_trait;
use futures::stream::BoxStream;
use hashlink::LinkedHashSet;
use tokio::time::timeout;

use super::driver::{Row, exists, params};
use super::encoding::{decode_outcome, request_hash};
use super::errors::{ReadResult, failure};
use super::keys::{Key, next_tick};
use super::replica::Replica;
use super::write::{KeyAction, KeyWrite, LeaseRequest, Write, is_gone};
use super::{SHUTDOWN_TIMEOUT, SqlStorage};
use crate::storage::{Coordinator, DueTasks, KeyClaim, Lease, LeasePurpose, StorageKey};

/// The task that a row's first two columns name.
fn task_of(row: &Row) -> sqlx::Result<StorageKey> {
    Ok(StorageKey::new(&row.name(0)?.into(), &row.name(1)?.into()))
}

pub(super) async fn due(replica: &Replica, now: Timestamp, limit: usize) -> ReadResult<DueTasks> {
    let has_no_lease = format!("NOT {}", exists("a2a_leases WHERE task = d.task"));
    let has_task = exists("a2a_tasks WHERE task = d.task");
    let sql = format!(
        "SELECT * FROM (SELECT owner, task_id, CAST(NULL AS BIGINT) FROM a2a_leases d
             WHERE agent = $1 AND {holder_is_gone} LIMIT $3) unfinished
         UNION ALL SELECT * FROM (SELECT owner, task_id, CAST(NULL AS BIGINT) FROM a2a_queue d
             WHERE agent = $1 AND {receiver_is_gone} AND {has_no_lease}
                 AND position = (SELECT MIN(position) FROM a2a_queue WHERE task = d.task)
                 AND {has_task} LIMIT $3) queued
         UNION ALL SELECT * FROM (SELECT owner, task_id, CAST(NULL AS BIGINT) FROM a2a_wake_ups d
             WHERE agent = $1 AND wake_at <= $2 AND {has_no_lease} ORDER BY wake_at LIMIT $3) woken
         UNION ALL SELECT NULL, NULL, (SELECT wake_at FROM a2a_wake_ups
             WHERE agent = $1 AND wake_at > $2 ORDER BY wake_at LIMIT 1)",
        holder_is_gone = replica.is_nobody("holder"),
        receiver_is_gone = replica.is_nobody("receiver"),
    );
    let params = params![&replica.agent.name, now.unix_millis(), limit];
    let (mut tasks, mut next_wake) = (LinkedHashSet::new(), None);
    for row in replica.database.query(&sql, &params).await? {
        match row.optional_bytes(0)? {
            Some(_) => _ = tasks.insert(task_of(&row)?),
            None => next_wake = row.optional_integer(2)?.and_then(Timestamp::from_unix_millis),
        }
    }
    Ok(DueTasks { tasks: tasks.into_iter().take(limit).collect(), next_wake })
}

impl SqlStorage {
    /// Gives the fencing number under which the action succeeded, if it did.
    async fn take_key(&self, key: Key, action: KeyAction) -> Result<Option<u64>, A2AError> {
        let stored = self.writer.send(Write::Key(KeyWrite { key, action })).await?;
        Ok(stored.returned.map(|_| stored.fence))
    }

    /// How the send that has the key stands.
    async fn first_send(&self, key: Key, request: Key) -> ReadResult<KeyClaim> {
        let sql = format!(
            "SELECT request, outcome, CASE WHEN {} THEN holder END FROM a2a_idempotency_keys k WHERE retry_key = $1",
            is_gone(&self.replica)
        );
        let rows = self.replica.database.query(&sql, &params![&key]).await?;
        // One that has just been freed is granted at the next try.
        let Some(row) = rows.first() else { return Ok(KeyClaim::Pending) };
        if row.key(0)? != request {
            return Ok(KeyClaim::Mismatched);
        }
        if let Some(outcome) = row.optional_text(1)?.filter(|outcome| !outcome.is_empty()) {
            return Ok(KeyClaim::Answered(decode_outcome(outcome)?));
        }
        if row.optional_integer(2)?.is_none() {
            return Ok(KeyClaim::Pending);
        }
        let taken =
            self.take_key(key, KeyAction::TakeOver { tick: next_tick(self.fence()) }).await?;
        Ok(taken.map_or(KeyClaim::Pending, |fence| KeyClaim::Interrupted { fence }))
    }
}

#[async_trait]
impl Coordinator for SqlStorage {
    fn fence(&self) -> u64 {
        self.replica.fence()
    }

    async fn acquire(
        &self,
        task: &StorageKey,
        purpose: &LeasePurpose,
    ) -> Result<Option<Lease>, A2AError> {
        let cancel_request = match purpose {
            LeasePurpose::Turn => None,
            LeasePurpose::Cancel(request) => Some(request.clone()),
        };
        let request = LeaseRequest {
            name: task.clone(),
            task: self.replica.agent.task(task),
            cancel_request,
        };
        let stored = self.writer.send(Write::Lease(request)).await?;
        Ok(stored.returned.map(|_| Lease { fence: stored.fence, is_recorded: true }))
    }

    async fn cancel_requests(&self) -> Result<Vec<(StorageKey, String)>, A2AError> {
        let replica = &self.replica;
        _ = timeout(replica.heartbeat(), replica.notifications.cancel_requests.notified()).await;
        if !replica.database.is_shared() {
            return Ok(Vec::new());
        }
        let sql = "SELECT owner, task_id, cancel_request FROM a2a_leases
                   WHERE cancel_request IS NOT NULL AND holder = $1";
        let rows = replica.database.query(sql, &params![self.fence()]).await?;
        let request = |row: &Row| Ok((task_of(row)?, row.text(2)?.to_owned()));
        rows.iter().map(request).collect::<Result<_, _>>().map_err(failure)
    }

    fn watch(&self, task: &StorageKey) -> BoxStream<'static, ()> {
        self.replica.notifications.watch(self.replica.agent.task(task))
    }

    async fn claim_key(
        &self,
        key: &StorageKey,
        request: &SendMessageRequest,
        window: Duration,
    ) -> Result<KeyClaim, A2AError> {
        let (key, request) = (self.replica.agent.idempotency_key(key), request_hash(request));
        let claim = KeyAction::Claim { request, lifetime: window, tick: next_tick(self.fence()) };
        match self.take_key(key, claim).await? {
            Some(fence) => Ok(KeyClaim::Granted { fence }),
            None => Ok(self.first_send(key, request).await?),
        }
    }

    fn free_key(&self, key: &StorageKey, has_run: bool) {
        let key = self.replica.agent.idempotency_key(key);
        drop(self.writer.send(Write::Key(KeyWrite { key, action: KeyAction::Free { has_run } })));
    }

    async fn close(&self) {
        self.replica.closing.cancel();
        _ = timeout(SHUTDOWN_TIMEOUT, self.has_stopped.cancelled()).await;
    }
}
