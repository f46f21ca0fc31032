//! Telling which replicas on PostgreSQL are alive, and freeing the work of those that are not.
//!
//! A replica counts its transactions in its row. Another takes it for dead when that count has stood
//! still for a whole lease during which its own kept rising, by its monotonic clock. So an outage, a
//! pause or a step of any clock that all replicas share retires nobody.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::driver::{Connection, params, within};
use super::errors::ReadResult;
use super::keys::unix_millis;
use super::replica::Replica;

/// The first part of each transaction. It gives no row if the replica has been retired, or if the
/// group with this number has been stored already. Its parameters are the fence, the group's number
/// and the time.
pub(super) const GUARD: &str = "UPDATE a2a_heartbeats SET last_group = $2, written_at = $3
    WHERE id = $1 AND last_group < $2 RETURNING id";

/// Adds a row for this replica, and gives its fencing number.
pub(super) async fn enrol(connection: &mut Connection, replica: &Replica) -> sqlx::Result<u64> {
    let sql = "INSERT INTO a2a_heartbeats (agent, lease_millis, last_group, written_at)
               VALUES ($1, $2, 0, $3) RETURNING id";
    let params = params![&replica.agent.name, replica.lease.as_millis(), unix_millis()];
    connection.query(sql, &params).await?.first().ok_or(sqlx::Error::RowNotFound)?.unsigned(0)
}

pub(super) async fn is_enrolled(connection: &mut Connection, fence: u64) -> sqlx::Result<bool> {
    let sql = "SELECT 1 FROM a2a_heartbeats WHERE id = $1";
    Ok(!connection.query(sql, &params![fence]).await?.is_empty())
}

/// Deletes a replica's row unless it has stored a later group than `last_group`, and frees all that
/// it held. Tells whether it did.
pub(super) async fn retire(
    connection: &mut Connection,
    fence: u64,
    last_group: u64,
) -> sqlx::Result<bool> {
    connection.begin().await?;
    // A row that is locked is being written.
    let sql = "DELETE FROM a2a_heartbeats WHERE id = (SELECT id FROM a2a_heartbeats
               WHERE id = $1 AND last_group <= $2 FOR UPDATE SKIP LOCKED) RETURNING id";
    let is_deleted = !connection.query(sql, &params![fence, last_group]).await?.is_empty();
    if is_deleted {
        let sql = format!(
            "UPDATE a2a_leases SET holder = 0, cancel_request = NULL WHERE holder = {fence};
             UPDATE a2a_queue SET receiver = 0 WHERE receiver = {fence};
             UPDATE a2a_webhooks SET holder = 0 WHERE changes > checked AND holder = {fence}"
        );
        connection.script(&sql).await?;
    }
    connection.commit().await.map(|()| is_deleted)
}

/// Another replica's count, and since when it has been seen at that.
struct Observation {
    last_group: u64,
    since: Instant,
    /// How long it may stay there.
    patience: Duration,
}

struct Monitor {
    replica: Arc<Replica>,
    /// This replica's own count, and when it was last seen to rise.
    own: Option<(u64, Instant)>,
    others: HashMap<u64, Observation>,
}

/// Watches the other replicas, for ever.
pub(super) async fn monitor(replica: Arc<Replica>) {
    let period = replica.heartbeat() / 2;
    let mut monitor = Monitor { replica, own: None, others: HashMap::new() };
    loop {
        // The committer reports outages.
        if monitor.observe().await.is_err() {
            monitor.others.clear();
        }
        sleep(period).await;
    }
}

impl Monitor {
    async fn observe(&mut self) -> ReadResult<()> {
        let replica = self.replica.clone();
        let sql = "SELECT id, last_group, lease_millis, written_at, CAST(1000 * date_part('epoch',
                       clock_timestamp() - pg_postmaster_start_time()) AS BIGINT)
                   FROM a2a_heartbeats WHERE agent = $1";
        let rows = replica.database.query(sql, &params![&replica.agent.name]).await?;
        let (now, is_starting) = (Instant::now(), self.own.is_none());
        if !replica.is_writable()
            || self.own.is_some_and(|(_, rose)| now - rose > replica.lease / 2)
        {
            self.others.clear();
        }

        let mut earlier = std::mem::take(&mut self.others);
        for row in &rows {
            let (fence, last_group, lease) = (row.unsigned(0)?, row.unsigned(1)?, row.integer(2)?);
            if fence == replica.fence() {
                if self.own.is_none_or(|(own, _)| own != last_group) {
                    self.own = Some((last_group, now));
                }
                continue;
            }
            // A replica that crashed long before this one started need not be waited for in full,
            // unless the database itself is new.
            let is_long_gone =
                is_starting && unix_millis() - row.integer(3)? > lease && row.integer(4)? > lease;
            let lease = Duration::from_millis(lease.unsigned_abs());
            let patience = if is_long_gone { lease / 4 } else { lease };
            let unchanged = earlier.remove(&fence).filter(|seen| seen.last_group == last_group);
            self.others.insert(
                fence,
                unchanged.unwrap_or(Observation { last_group, since: now, patience }),
            );
        }

        let is_silent = |seen: &Observation| now - seen.since > seen.patience * 3 / 10;
        let silent = self.others.iter().filter(|(_, seen)| is_silent(seen));
        *replica.silent_replicas.lock() = silent.map(|(fence, _)| *fence).collect();
        for (fence, seen) in
            self.others.iter().filter(|(_, seen)| now - seen.since >= seen.patience)
        {
            let mut connection = replica.database.connector.connect().await?;
            if within(replica.lease, retire(&mut connection, *fence, seen.last_group)).await? {
                tracing::warn!(
                    "replica {fence} has been silent for its whole lease, so others take its work"
                );
            }
            connection.close().await?;
        }
        Ok(())
    }
}
