//! The names of tasks' owners.

use std::collections::HashSet;
use std::sync::Arc;

use a2akit_core::{A2AError, Id};
use parking_lot::Mutex;

use super::driver::{Connection, params};
use super::errors::ReadResult;
use super::keys::Key;
use super::replica::Replica;

const NAMED_AT_ONCE: usize = 256;

pub(super) async fn owners_of(replica: &Replica, task_id: &Id) -> ReadResult<Vec<Id>> {
    let sql = "SELECT owner FROM a2a_tasks WHERE id_hash = $1 AND task_id = $2";
    let params = params![replica.agent.id_hash(task_id), task_id.as_bytes()];
    let mut owners = Vec::new();
    for row in replica.database.query(sql, &params).await? {
        owners.extend(row.optional_name(0)?.map(Id::from));
    }
    Ok(owners)
}

/// The callers that have tasks from schema 1, which kept only a hash of their name.
pub(super) struct UnnamedOwners(Mutex<HashSet<Key>>);

impl UnnamedOwners {
    pub(super) async fn read(connection: &mut Connection) -> sqlx::Result<Self> {
        let sql = "SELECT DISTINCT scope FROM a2a_tasks WHERE owner IS NULL";
        let scopes = connection
            .query(sql, &[])
            .await?
            .iter()
            .map(|row| row.key(0))
            .collect::<Result<_, _>>()?;
        Ok(Self(Mutex::new(scopes)))
    }

    /// Gives this caller's tasks its name in the background, if they lack it.
    pub(super) fn note(&self, replica: &Arc<Replica>, owner: &Id) {
        let mut scopes = self.0.lock();
        if !scopes.is_empty() && scopes.remove(&replica.agent.scope(owner)) {
            // If it fails, the next start tries again.
            let naming = name_tasks(replica.clone(), owner.clone());
            tokio::spawn(replica.closing.clone().run_until_cancelled_owned(naming));
        }
    }
}

async fn name_tasks(replica: Arc<Replica>, owner: Id) -> Result<(), A2AError> {
    let sql = format!(
        "UPDATE a2a_tasks SET owner = $2 WHERE task IN (SELECT task FROM a2a_tasks
         WHERE scope = $1 AND owner IS NULL LIMIT $3 {}) RETURNING task",
        replica.database.dialect.skip_locked()
    );
    let scope = replica.agent.scope(&owner);
    while !replica
        .database
        .query(&sql, &params![&scope, owner.as_bytes(), NAMED_AT_ONCE])
        .await?
        .is_empty()
    {
        tokio::time::sleep(super::expiry::GAP).await;
    }
    Ok(())
}
