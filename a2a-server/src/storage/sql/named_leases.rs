//! Named leases on PostgreSQL. They go with their replica's row, so its heartbeat keeps them.

use super::driver::params;
use super::errors::{ReadResult, unavailable};
use super::replica::Replica;

pub(super) async fn try_lease(replica: &Replica, name: &str) -> ReadResult<bool> {
    let (name, fence) = (replica.agent.named("lease", name), replica.fence());
    if fence == 0 {
        return Err(unavailable("cannot be reached").into());
    }
    let held = "SELECT slot, replica FROM a2a_named_leases WHERE name = $1 AND slot IN (0, $2) ORDER BY slot";
    let params = params![&name, fence];
    let mut slots = replica.database.query(held, &params).await?;
    if slots.len() < 2 {
        // A replica that has been retired and does not know it yet gets no slot.
        let sql = "INSERT INTO a2a_named_leases (name, slot, replica)
                   SELECT $1, unnest(ARRAY[id, 0]), id FROM a2a_heartbeats WHERE id = $2
                   ON CONFLICT DO NOTHING";
        replica.database.query(sql, &params).await?;
        slots = replica.database.query(held, &params).await?;
    }
    Ok(slots.len() == 2 && slots[0].unsigned(1)? == fence)
}

/// Tells whether other live replicas have asked for the lease.
pub(super) async fn release(replica: &Replica, name: &str) -> ReadResult<bool> {
    let name = replica.agent.named("lease", name);
    let sql = "DELETE FROM a2a_named_leases WHERE name = $1 AND replica = $2";
    replica.database.query(sql, &params![&name, replica.fence()]).await?;
    let sql = "SELECT replica FROM a2a_named_leases WHERE name = $1";
    for row in replica.database.query(sql, &params![&name]).await? {
        if !replica.silent_replicas.lock().contains(&row.unsigned(0)?) {
            return Ok(true);
        }
    }
    Ok(false)
}
