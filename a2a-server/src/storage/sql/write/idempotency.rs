//! Claiming, freeing and answering idempotency keys.
//!
//! An empty outcome marks a key whose first send was interrupted, and which is still to be answered.

use std::time::Duration;

use super::CommitRows;
use crate::storage::sql::driver::{Statement, exists, params};
use crate::storage::sql::keys::{Key, unix_millis};
use crate::storage::sql::replica::Replica;

/// A claim or a take-over returns a row if it succeeds.
pub(in crate::storage::sql) struct KeyWrite {
    pub(in crate::storage::sql) key: Key,
    pub(in crate::storage::sql) action: KeyAction,
}

/// `tick` lets a replica know its own claim, when it has to send that again.
pub(in crate::storage::sql) enum KeyAction {
    /// Takes a key that is new or has expired.
    Claim {
        request: Key,
        lifetime: Duration,
        tick: i64,
    },
    /// Takes an unanswered key whose holder has gone.
    TakeOver {
        tick: i64,
    },
    Free {
        has_run: bool,
    },
}

/// The SQL condition that the holder of the key `k` has gone. Keys are too many to be changed when
/// their replica is retired.
pub(in crate::storage::sql) fn is_gone(replica: &Replica) -> String {
    match replica.database.is_shared() {
        true => "NOT EXISTS (SELECT 1 FROM a2a_heartbeats WHERE id = k.holder)".to_owned(),
        false => replica.is_nobody("k.holder"),
    }
}

/// The SQL condition that the key `k` has expired at `now`. A key lasts while its first send runs,
/// and its time counts from its task's last status.
pub(in crate::storage::sql) fn is_expired(replica: &Replica, now: &str) -> String {
    format!(
        "{now} - k.since > k.lifetime AND (COALESCE(k.outcome, '') <> '' OR {})
         AND NOT {} AND NOT {} AND NOT {}",
        is_gone(replica),
        exists("a2a_leases WHERE task = k.answered_task"),
        exists("a2a_wake_ups WHERE task = k.answered_task"),
        exists(&format!(
            "a2a_tasks WHERE task = k.answered_task AND {now} - tick / 1000000 <= k.lifetime"
        )),
    )
}

pub(super) fn add_statements<'a>(
    statements: &mut Vec<Statement<'a>>,
    replica: &Replica,
    writes: &[&'a KeyWrite],
    commits: &[&'a CommitRows],
) {
    let (fence, now) = (replica.fence(), unix_millis());
    let answers = commits.iter().filter_map(|&commit| {
        let (key, outcome) = commit.answer.as_ref()?;
        Some(params![key, outcome, &commit.task, now])
    });
    statements.push(Statement::new(
        "UPDATE a2a_idempotency_keys SET outcome = column2, answered_task = column3, since = column4
         FROM ({rows}) answers WHERE retry_key BETWEEN column1 AND column1",
        answers,
    ));
    if writes.is_empty() {
        return;
    }

    let (mut claims, mut take_overs, mut unused, mut interrupted) =
        (vec![], vec![], vec![], vec![]);
    for &KeyWrite { key, action } in writes {
        match action {
            KeyAction::Claim { request, lifetime, tick } => {
                claims.push(params![key, request, fence, lifetime.as_millis(), now, *tick]);
            }
            KeyAction::TakeOver { tick } => take_overs.push(params![key, fence, now, *tick]),
            KeyAction::Free { has_run } => {
                if !has_run {
                    unused.push(key);
                }
                interrupted.push(params![key, *has_run]);
            }
        }
    }
    let claim = format!(
        "INSERT INTO a2a_idempotency_keys AS k (retry_key, request, holder, lifetime, since, claim) {{rows}}
         ON CONFLICT (retry_key) DO UPDATE SET request = excluded.request, holder = excluded.holder,
             lifetime = excluded.lifetime, since = excluded.since, claim = excluded.claim,
             outcome = NULL, answered_task = NULL
         WHERE k.claim = excluded.claim AND k.outcome IS NULL OR {} RETURNING retry_key, ''",
        is_expired(replica, "excluded.since")
    );
    let take_over = format!(
        "UPDATE a2a_idempotency_keys AS k SET holder = column2, since = column3, claim = column4, outcome = ''
         FROM ({{rows}}) wanted WHERE retry_key BETWEEN column1 AND column1 AND COALESCE(outcome, '') = ''
             AND (claim = column4 OR {}) RETURNING retry_key, ''",
        is_gone(replica)
    );
    let delete = format!(
        "DELETE FROM a2a_idempotency_keys WHERE holder = {fence} AND outcome IS NULL AND retry_key {{in_keys}}"
    );
    let interrupt = format!(
        "UPDATE a2a_idempotency_keys SET holder = 0, outcome = '' FROM ({{rows}}) freed
         WHERE retry_key BETWEEN column1 AND column1 AND holder = {fence} AND (outcome = '' OR outcome IS NULL AND column2 = 1)"
    );
    statements.extend([
        Statement::new(claim, claims),
        Statement::new(take_over, take_overs),
        Statement::for_keys(delete, unused),
        Statement::new(interrupt, interrupted),
    ]);
}
