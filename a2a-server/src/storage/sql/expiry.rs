//! Deleting what has outlived its retention, in transactions short enough not to hold up the work.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::TaskState::{self, *};
use sqlx::Connection;
use tokio::time::{Instant, sleep};

use super::committer::Replica;
use super::encoding::{Key, state_number};
use super::group::{Counts, IS_EXPIRED, tick_before};
use super::link::{Column, Link, cells, key_rows};
use super::{SqlOptions, wakes};

const RETRY_KEY_PERIOD: Duration = Duration::from_secs(60);
const FOUND_AT_ONCE: usize = 100_000;
const DELETED_AT_ONCE: usize = 256;
/// SQLite's lock is not fair, so the committer needs gaps in which to get it.
const GAP: Duration = Duration::from_millis(25);

pub(super) async fn run(replica: Arc<Replica>, options: SqlOptions) {
    // Finding what has expired reads whole tables, so it is done no more often than the ages call for.
    let shortest = options.keep_ended.into_iter().chain(options.keep_waiting).min();
    let period = (shortest.unwrap_or(Duration::MAX) / 10)
        .clamp(Duration::from_secs(1), Duration::from_secs(3600));
    let mut due = Instant::now();
    loop {
        sleep(period.min(RETRY_KEY_PERIOD)).await;
        let is_due = Instant::now() >= due;
        match sweep(&replica, Some(&options).filter(|_| is_due)).await {
            Ok(()) if is_due => due = Instant::now() + period,
            Ok(()) => {}
            Err(cause) => tracing::debug!("what has expired could not be deleted: {cause}"),
        }
    }
}

async fn sweep(replica: &Replica, retention: Option<&SqlOptions>) -> sqlx::Result<()> {
    let mut connection = replica.database.connect().await?;
    let link = &mut replica.database.link(&mut connection);
    let sql = format!("SELECT retry_key FROM a2a_retry_keys WHERE {IS_EXPIRED}");
    let expired = keys(link, &sql, None).await?;
    let sql = format!("DELETE FROM a2a_retry_keys WHERE retry_key IN ({{rows}}) AND {IS_EXPIRED}");
    delete_in_steps(link, &sql, &expired).await?;

    if let Some(age) = retention.and_then(|it| it.keep_waiting) {
        expire_tasks(link, replica, &[InputRequired, AuthRequired], tick_before(age)).await?;
    }
    if let Some(age) = retention.and_then(|it| it.keep_ended) {
        expire_tasks(link, replica, &[Completed, Failed, Canceled, Rejected], tick_before(age))
            .await?;
        expire_contexts(link, replica, tick_before(age)).await?;
    }
    connection.close().await
}

/// The keys that a query finds, in the order in which they are to be locked.
async fn keys(
    link: &mut Link<'_>,
    sql: &str,
    of: Option<(&Replica, i64)>,
) -> sqlx::Result<Vec<Key>> {
    let cells = of.map(|(replica, before)| cells![&*replica.agent.name, before, FOUND_AT_ONCE]);
    let rows = link.run(sql, cells.as_ref().map_or(&[], |cells| cells)).await?;
    let mut keys: Vec<Key> = rows.iter().map(|row| row.key(0)).collect();
    keys.sort_unstable();
    Ok(keys)
}

async fn delete_in_steps(link: &mut Link<'_>, sql: &str, keys: &[Key]) -> sqlx::Result<()> {
    for keys in keys.chunks(DELETED_AT_ONCE) {
        link.begin().await?;
        link.run_for(sql, &key_rows(keys)).await?;
        link.commit().await?;
        sleep(GAP).await;
    }
    Ok(())
}

async fn expire_tasks(
    link: &mut Link<'_>,
    replica: &Replica,
    states: &[TaskState],
    before: i64,
) -> sqlx::Result<()> {
    let states: Vec<_> = states.iter().map(|state| state_number(*state).to_string()).collect();
    let sql = format!(
        "SELECT task FROM a2a_tasks t WHERE agent = $1 AND tick < $2 AND state IN ({})
         AND NOT EXISTS (SELECT 1 FROM a2a_leases l WHERE l.task = t.task) LIMIT $3",
        states.join(",")
    );
    loop {
        let found = keys(link, &sql, Some((replica, before))).await?;
        for tasks in found.chunks(DELETED_AT_ONCE) {
            delete_tasks(link, replica, tasks, before).await?;
            sleep(GAP).await;
        }
        if found.len() < FOUND_AT_ONCE {
            return Ok(());
        }
    }
}

/// Deletes those of the tasks that nobody has taken up since they were found.
async fn delete_tasks(
    link: &mut Link<'_>,
    replica: &Replica,
    tasks: &[Key],
    before: i64,
) -> sqlx::Result<()> {
    link.begin().await?;
    // These leases never show outside the transaction, but whoever wants one waits for its end.
    let none: &[u8] = &[];
    let rows: Vec<_> = tasks.iter().map(|task| cells![task, "", none, none]).collect();
    let sql = "INSERT INTO a2a_leases (task, agent, owner, task_id) VALUES {rows} ON CONFLICT DO NOTHING RETURNING task";
    let held: Vec<Key> = link.run_for(sql, &rows).await?.iter().map(|row| row.key(0)).collect();

    let sql = format!(
        "DELETE FROM a2a_tasks WHERE task IN ({{rows}}) AND tick < {before} RETURNING task, scope, state"
    );
    let (mut deleted, mut counts) = (Vec::new(), Counts::default());
    for row in link.run_for(&sql, &key_rows(&held)).await? {
        deleted.push(row.key(0));
        counts.add(row.key(1), row.number(2), -1);
    }
    for (table, tasks) in [("events", &deleted), ("webhooks", &deleted), ("leases", &held)] {
        link.run_for(
            &format!("DELETE FROM a2a_{table} WHERE task IN ({{rows}})"),
            &key_rows(tasks),
        )
        .await?;
    }
    counts.write(link, Counts::SPARE_SLOT).await?;
    wakes::notify(link, replica, &deleted, false).await?;
    link.commit().await?;
    deleted.iter().for_each(|task| replica.wakes.wake(task));
    Ok(())
}

async fn expire_contexts(link: &mut Link<'_>, replica: &Replica, before: i64) -> sqlx::Result<()> {
    let sql =
        "SELECT context FROM a2a_messages m WHERE agent = $1 GROUP BY context HAVING MAX(tick) < $2
               AND NOT EXISTS (SELECT 1 FROM a2a_tasks t WHERE t.context = m.context) LIMIT $3";
    let delete = format!(
        "DELETE FROM a2a_messages WHERE context IN (SELECT context FROM a2a_messages
         WHERE context IN ({{rows}}) GROUP BY context HAVING MAX(tick) < {before})"
    );
    loop {
        let idle = keys(link, sql, Some((replica, before))).await?;
        delete_in_steps(link, &delete, &idle).await?;
        if idle.len() < FOUND_AT_ONCE {
            return Ok(());
        }
    }
}
