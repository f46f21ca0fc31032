//! Taking and ending leases, and queueing for them.

use a2akit_core::Id;

use super::Asked;
use crate::storage::sql::committer::Replica;
use crate::storage::sql::encoding::{Rows, encode_errand};
use crate::storage::sql::link::{Link, cells, key_rows};
use crate::storage::{Acquired, Errand, Lease, Release, Ticket};

const NO_EARLIER_TURN: &str =
    "NOT EXISTS (SELECT 1 FROM a2a_tickets t WHERE t.task = $1 AND t.is_turn = 1 AND t.since < $3)";

/// Answers each ticket, and tells whether any has joined a queue.
pub(super) async fn acquire_all(
    link: &mut Link<'_>,
    replica: &Replica,
    tickets: &mut [Asked<Box<Ticket>, Acquired>],
) -> sqlx::Result<bool> {
    tickets.sort_by_cached_key(|asked| replica.agent.task(&asked.question.task));
    let mut has_queued = false;
    for Asked { question: ticket, answer, .. } in tickets {
        let acquired = *answer.insert(acquire(link, replica, ticket).await?);
        if let (Acquired::Held, false, Some(errand)) = (acquired, ticket.is_queued, &ticket.errand)
        {
            let sql = "INSERT INTO a2a_tickets (id, task, asker, since, is_turn, errand)
                       VALUES ($1, $2, $3, $4, $5, $6)";
            let (task, is_turn) =
                (replica.agent.task(&ticket.task), i64::from(*errand == Errand::Turn));
            let errand = encode_errand(errand.clone());
            link.run(
                sql,
                &cells![&*ticket.id, &task, replica.fence(), ticket.since, is_turn, &*errand],
            )
            .await?;
            has_queued = true;
        }
    }
    Ok(has_queued)
}

async fn acquire(
    link: &mut Link<'_>,
    replica: &Replica,
    ticket: &Ticket,
) -> sqlx::Result<Acquired> {
    let sql = "SELECT since FROM a2a_tickets WHERE id = $1";
    if ticket.is_queued && link.run(sql, &cells![&*ticket.id]).await?.is_empty() {
        return Ok(Acquired::Done);
    }
    // A cancel, or a change to a webhook, goes ahead of the turns that wait.
    let since = if matches!(ticket.errand, None | Some(Errand::Turn)) { ticket.since } else { 0 };
    let (task, fence, name) = (replica.agent.task(&ticket.task), replica.fence(), &ticket.task);
    let cells = cells![
        &task,
        fence,
        since,
        &*replica.agent.name,
        name.owner().as_bytes(),
        name.id().as_bytes()
    ];
    let take = format!(
        "INSERT INTO a2a_leases (task, holder, agent, owner, task_id) SELECT $1, $2, $4, $5, $6
         WHERE {NO_EARLIER_TURN} ON CONFLICT DO NOTHING RETURNING holder"
    );
    let adopt = format!(
        "UPDATE a2a_leases SET holder = $2 WHERE task = $1 AND holder IS NULL AND {NO_EARLIER_TURN}
         RETURNING holder"
    );
    let is_taken = !link.run(&take, &cells).await?.is_empty()
        || !link.run(&adopt, &cells[..3]).await?.is_empty();
    Ok(if is_taken {
        Acquired::Granted(Lease { fence, is_recorded: true })
    } else {
        Acquired::Held
    })
}

/// A task that begins and ends within one commit never gets a row.
pub(super) async fn record_and_release(
    link: &mut Link<'_>,
    replica: &Replica,
    commits: &[&Rows],
) -> sqlx::Result<()> {
    let (mut recorded, mut finished, mut unfinished) = (vec![], vec![], vec![]);
    for Rows { name, task, lease, release, runs, .. } in commits {
        let Some(lease) = lease.filter(|lease| lease.is_recorded || !runs.is_empty()) else {
            continue;
        };
        if !lease.is_recorded && *release != Some(Release::Finished) {
            let (owner, task_id) = (name.owner().as_bytes(), name.id().as_bytes());
            recorded.push(cells![task, lease.fence, &*replica.agent.name, owner, task_id]);
        }
        match release {
            Some(Release::Finished) if lease.is_recorded => finished.push(task),
            Some(Release::Unfinished) => unfinished.push(task),
            _ => {}
        }
    }
    let sql = "INSERT INTO a2a_leases (task, holder, agent, owner, task_id) VALUES {rows}";
    link.run_for(sql, &recorded).await?;
    link.run_for("DELETE FROM a2a_leases WHERE task IN ({rows})", &key_rows(finished)).await?;
    let sql = "UPDATE a2a_leases SET holder = NULL WHERE task IN ({rows})";
    link.run_for(sql, &key_rows(unfinished)).await.map(drop)
}

pub(super) async fn withdraw(link: &mut Link<'_>, ticket_ids: &[Id]) -> sqlx::Result<()> {
    let mut ticket_ids: Vec<&str> = ticket_ids.iter().map(Id::as_str).collect();
    ticket_ids.sort_unstable();
    let rows: Vec<_> = ticket_ids.into_iter().map(|id| cells![id]).collect();
    link.run_for("DELETE FROM a2a_tickets WHERE id IN ({rows})", &rows).await.map(drop)
}
