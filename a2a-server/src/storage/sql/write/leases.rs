//! Taking and ending the leases of tasks.

use super::CommitRows;
use crate::storage::sql::driver::{Statement, params};
use crate::storage::sql::keys::Key;
use crate::storage::sql::replica::Replica;
use crate::storage::{Release, StorageKey};

/// It returns a row if the lease is granted.
pub(in crate::storage::sql) struct LeaseRequest {
    pub(in crate::storage::sql) name: StorageKey,
    pub(in crate::storage::sql) task: Key,
    /// With none, the lease is for a turn.
    pub(in crate::storage::sql) cancel_request: Option<String>,
}

pub(super) fn add_statements<'a>(
    statements: &mut Vec<Statement<'a>>,
    replica: &'a Replica,
    requests: &[&'a LeaseRequest],
    commits: &[&'a CommitRows],
) {
    let (agent, fence) = (&*replica.agent.name, replica.fence());
    let row = |task: &'a Key, name: &'a StorageKey, holder: u64| {
        params![task, agent, name.owner().as_bytes(), name.id().as_bytes(), holder]
    };
    if !requests.is_empty() {
        let is_available =
            |column| format!("({} OR {column} = {fence})", replica.is_nobody(column));
        let (holder, receiver) = (is_available("a2a_leases.holder"), is_available("receiver"));
        // Looking first leaves the row of a lease that is held unlocked.
        let acquire = format!(
            "INSERT INTO a2a_leases (task, agent, owner, task_id, holder)
             SELECT column1, column2, column3, column4, column5 FROM ({{rows}}) wanted WHERE COALESCE(
                 (SELECT {holder} FROM a2a_leases WHERE task = column1 AND NOT {nobody}),
                 (SELECT {receiver} OR column6 = 1 FROM a2a_queue WHERE task = column1 ORDER BY position LIMIT 1),
                 true)
             ON CONFLICT (task) DO UPDATE SET holder = excluded.holder WHERE {holder} RETURNING task, ''",
            nobody = replica.is_nobody("holder"),
        );
        let wanted = requests.iter().map(|&request| {
            let [task, agent, owner, id, holder] = row(&request.task, &request.name, fence);
            [task, agent, owner, id, holder, request.cancel_request.is_some().into()]
        });
        statements.push(Statement::new(acquire, wanted));

        let leave_request = format!(
            "UPDATE a2a_leases SET cancel_request = column2 FROM ({{rows}}) requests
             WHERE task BETWEEN column1 AND column1 AND cancel_request IS NULL AND NOT {holder}"
        );
        let cancels =
            requests.iter().filter_map(|&it| Some(params![&it.task, it.cancel_request.as_ref()?]));
        statements.push(Statement::new(leave_request, cancels));
    }

    // A task that begins and ends within one commit never gets a row.
    let (mut recorded, mut finished) = (Vec::new(), Vec::new());
    for &CommitRows { name, task, lease, release, runs, .. } in commits {
        let Some(lease) = lease.filter(|lease| lease.is_recorded || !runs.is_empty()) else {
            continue;
        };
        match release {
            None if !lease.is_recorded => recorded.push(row(task, name, fence)),
            Some(Release::Unfinished) => recorded.push(row(task, name, 0)),
            Some(Release::Finished) if lease.is_recorded => finished.push(task),
            _ => {}
        }
    }
    statements.extend([
        Statement::new(
            "INSERT INTO a2a_leases (task, agent, owner, task_id, holder) {rows}
             ON CONFLICT (task) DO UPDATE SET holder = excluded.holder, cancel_request = NULL",
            recorded,
        ),
        Statement::for_keys("DELETE FROM a2a_leases WHERE task {in_keys}", finished),
    ]);
}
