//! Claiming, freeing and answering retry keys.
//!
//! An empty outcome marks a key whose first send was interrupted, and which is still to be answered.

use std::collections::HashSet;
use std::time::Duration;

use super::Asked;
use crate::storage::KeyClaim;
use crate::storage::sql::committer::Replica;
use crate::storage::sql::encoding::{Key, Rows, outcome_from};
use crate::storage::sql::link::{Column, Link, cells, key_rows};

/// A key lasts while its first send runs, and its time counts from its task's last status.
pub(in crate::storage::sql) const IS_EXPIRED: &str = "{now} - since > lifetime
    AND (COALESCE(outcome, '') <> '' OR NOT EXISTS (SELECT 1 FROM a2a_replicas WHERE id = holder))
    AND NOT EXISTS (SELECT 1 FROM a2a_leases l WHERE l.task = answered_task)
    AND NOT EXISTS (SELECT 1 FROM a2a_tasks t WHERE t.task = answered_task AND {now} - t.tick / 1000000 <= lifetime)";

pub(in crate::storage::sql) struct Claim {
    pub(in crate::storage::sql) key: Key,
    pub(in crate::storage::sql) request: Key,
    pub(in crate::storage::sql) lifetime: Duration,
}

pub(super) async fn write(
    link: &mut Link<'_>,
    replica: &Replica,
    freed: &[Key],
    claims: &mut Vec<Asked<Claim, KeyClaim>>,
    commits: &[&Rows],
) -> sqlx::Result<()> {
    let fence = replica.fence();
    // A sender that has gone may have freed its key in this very group, which would come too early.
    claims.retain(|claim| !claim.reply.is_closed());
    claims.sort_unstable_by_key(|claim| claim.question.key);
    let rows: Vec<_> = claims
        .iter()
        .map(|Asked { question: it, .. }| {
            cells![&it.key, &it.request, fence, it.lifetime.as_millis()]
        })
        .collect();
    let sql = "WITH new (retry_key, request, holder, lifetime) AS (VALUES {rows})
               INSERT INTO a2a_retry_keys (retry_key, request, holder, lifetime, since)
               SELECT *, {now} FROM new WHERE true ON CONFLICT DO NOTHING RETURNING retry_key";
    let mut granted: HashSet<Key> =
        link.run_for(sql, &rows).await?.iter().map(|row| row.key(0)).collect();

    // A claim that follows its key's freeing finds it missing below, and is told to ask again.
    let mut freed: Vec<&Key> = freed.iter().filter(|key| !granted.contains(*key)).collect();
    freed.sort_unstable();
    freed.dedup();
    // Each send that an outage refuses leaves one, and all must go within a transaction's time.
    let (rows, abandoned) = (key_rows(freed), replica.abandoned());
    let is_own = format!("retry_key IN ({{rows}}) AND holder IN ({fence}, {abandoned})");
    let sql = format!("DELETE FROM a2a_retry_keys WHERE {is_own} AND outcome IS NULL");
    link.run_for(&sql, &rows).await?;
    let sql = format!("UPDATE a2a_retry_keys SET holder = 0 WHERE {is_own} AND outcome = ''");
    link.run_for(&sql, &rows).await?;

    let answers = commits.iter().filter_map(|rows| Some((rows.answer.as_ref()?, &rows.task)));
    let rows: Vec<_> =
        answers.map(|((key, outcome), task)| cells![key, &**outcome, task]).collect();
    let sql = "WITH answers (answered, answer, task) AS (VALUES {rows})
               UPDATE a2a_retry_keys SET outcome = answer, answered_task = task, since = {now}
               FROM answers WHERE retry_key = answered";
    link.run_for(sql, &rows).await?;

    for Asked { question: claim, answer, .. } in claims {
        *answer = Some(match granted.remove(&claim.key) {
            true => KeyClaim::Granted,
            false => first_send(link, fence, claim).await?,
        });
    }
    Ok(())
}

/// How the send that has the key stands.
async fn first_send(link: &mut Link<'_>, fence: u64, claim: &Claim) -> sqlx::Result<KeyClaim> {
    let sql = format!("DELETE FROM a2a_retry_keys WHERE retry_key = $1 AND {IS_EXPIRED}");
    link.run(&sql, &cells![&claim.key]).await?;
    let sql = "SELECT k.request, k.outcome, r.id, k.holder FROM a2a_retry_keys k
               LEFT JOIN a2a_replicas r ON r.id = k.holder WHERE k.retry_key = $1";
    Ok(match link.run(sql, &cells![&claim.key]).await?.first() {
        Some(row) if row.key(0) != claim.request => KeyClaim::Mismatched,
        Some(row) if !row.text(1).is_empty() => KeyClaim::Answered(outcome_from(row.text(1))),
        Some(row) if row.number(2) == 0 => {
            let sql = "UPDATE a2a_retry_keys SET holder = $2, outcome = '', since = {now}
                       WHERE retry_key = $1 AND holder = $3 RETURNING holder";
            let taken = link.run(sql, &cells![&claim.key, fence, row.number(3)]).await?;
            if taken.is_empty() { KeyClaim::Pending } else { KeyClaim::Interrupted }
        }
        _ => KeyClaim::Pending,
    })
}
