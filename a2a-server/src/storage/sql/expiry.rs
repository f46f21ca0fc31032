//! Deleting what has outlived its retention, in transactions short enough not to hold up the work.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::TaskState::{self, *};
use tokio::time::{Instant, sleep};

use super::SqlOptions;
use super::driver::{Connection, Param, Statement, params};
use super::encoding::state_number;
use super::errors::{Failure, failure};
use super::keys::{Key, tick_before, unix_millis};
use super::notifications::Announcement;
use super::replica::Replica;
use super::tasks::version_of;
use super::write::{Counts, is_expired};

const KEY_PERIOD: Duration = Duration::from_secs(60);
const FOUND_AT_ONCE: usize = 100_000;
const DELETED_AT_ONCE: usize = 256;
const PAGES_FREED_AT_ONCE: usize = 2048;
/// SQLite's lock is not fair, so the committer needs gaps in which to get it.
pub(super) const GAP: Duration = Duration::from_millis(25);

pub(super) async fn run(replica: Arc<Replica>, options: SqlOptions) {
    // Finding what has expired reads whole tables, so it is done no more often than the ages call for.
    let shortest = options.keep_ended.into_iter().chain(options.keep_waiting).min();
    let period = (shortest.unwrap_or(Duration::MAX) / 10)
        .clamp(Duration::from_secs(1), Duration::from_secs(3600));
    let mut due = Instant::now();
    loop {
        sleep(period.min(KEY_PERIOD)).await;
        let is_due = Instant::now() >= due;
        match sweep(&replica, is_due.then_some(&options)).await {
            Ok(()) if is_due => due = Instant::now() + period,
            Ok(()) => {}
            // The committer reports outages.
            Err(cause) if Failure::of(&cause).is_outage() => {}
            Err(cause) => {
                tracing::warn!("what has expired could not be deleted: {}", failure(cause))
            }
        }
    }
}

async fn sweep(replica: &Replica, retention: Option<&SqlOptions>) -> sqlx::Result<()> {
    let connection = replica.database.connector.connect().await?;
    let mut sweep = Sweep { replica, connection };
    sweep.expire_keys().await?;
    if let Some(age) = retention.and_then(|it| it.keep_waiting) {
        sweep.expire_tasks(&[InputRequired, AuthRequired], tick_before(age)).await?;
    }
    if let Some(age) = retention.and_then(|it| it.keep_ended) {
        sweep.expire_tasks(&[Completed, Failed, Canceled, Rejected], tick_before(age)).await?;
        sweep.expire_contexts(tick_before(age)).await?;
    }
    if !replica.database.is_shared() {
        sweep.shrink_file().await?;
    }
    sweep.connection.close().await
}

struct Sweep<'a> {
    replica: &'a Replica,
    connection: Connection,
}

impl Sweep<'_> {
    /// The keys that a query finds, in the order in which they are to be locked.
    async fn find(&mut self, sql: &str, params: &[Param<'_>]) -> sqlx::Result<Vec<Key>> {
        let rows = self.connection.query(sql, params).await?;
        let mut keys: Vec<Key> = rows.iter().map(|row| row.key(0)).collect::<Result<_, _>>()?;
        keys.sort_unstable();
        Ok(keys)
    }

    async fn delete_in_steps(&mut self, statements: &[String], keys: &[Key]) -> sqlx::Result<()> {
        for keys in keys.chunks(DELETED_AT_ONCE) {
            self.connection.begin().await?;
            for sql in statements {
                self.connection.run(&Statement::for_keys(sql.clone(), keys)).await?;
            }
            self.connection.commit().await?;
            sleep(GAP).await;
        }
        Ok(())
    }

    async fn expire_keys(&mut self) -> sqlx::Result<()> {
        let is_expired = is_expired(self.replica, &unix_millis().to_string());
        let sql = format!("SELECT retry_key FROM a2a_idempotency_keys k WHERE {is_expired}");
        let expired = self.find(&sql, &[]).await?;
        let sql = format!(
            "DELETE FROM a2a_idempotency_keys AS k WHERE {is_expired} AND retry_key {{in_keys}}"
        );
        self.delete_in_steps(&[sql], &expired).await
    }

    async fn expire_tasks(&mut self, states: &[TaskState], before: i64) -> sqlx::Result<()> {
        let states: Vec<_> = states.iter().map(|state| state_number(*state).to_string()).collect();
        let sql = format!(
            "SELECT task FROM a2a_tasks t WHERE agent = $1 AND state IN ({}) AND {} LIMIT $2",
            states.join(","),
            may_go(before)
        );
        let replica = self.replica;
        loop {
            let found = self.find(&sql, &params![&replica.agent.name, FOUND_AT_ONCE]).await?;
            let mut deleted = 0;
            for tasks in found.chunks(DELETED_AT_ONCE) {
                deleted += self.delete_tasks(tasks, before).await?;
                sleep(GAP).await;
            }
            if found.len() < FOUND_AT_ONCE || deleted == 0 {
                return Ok(());
            }
        }
    }

    /// Deletes those of the tasks that nobody holds or has changed, and gives their number.
    async fn delete_tasks(&mut self, tasks: &[Key], before: i64) -> sqlx::Result<usize> {
        let (replica, connection) = (self.replica, &mut self.connection);
        connection.begin().await?;
        // These leases never show outside the transaction, but whoever wants one waits for its end.
        let sql = "INSERT INTO a2a_leases (task, agent, owner, task_id, holder) {rows}
                   ON CONFLICT DO NOTHING RETURNING task";
        let leases =
            Statement::new(sql, tasks.iter().map(|task| params![task, "", &[], &[], -1_i64]));
        let held: Vec<Key> = connection
            .run(&leases)
            .await?
            .iter()
            .map(|row| row.key(0))
            .collect::<Result<_, _>>()?;

        let sql = format!(
            "DELETE FROM a2a_tasks AS t WHERE {} AND task {{in_keys}} RETURNING task, scope, state",
            may_go(before)
        );
        let (mut deleted, mut counts) = (Vec::new(), Counts::default());
        for row in connection.run(&Statement::for_keys(sql, &held)).await? {
            deleted.push(row.key(0)?);
            counts.add(row.key(1)?, row.integer(2)?, -1);
        }
        for (table, tasks) in [
            ("journal", &deleted),
            ("entries", &deleted),
            ("webhooks", &deleted),
            ("leases", &held),
        ] {
            let sql = format!("DELETE FROM a2a_{table} WHERE task {{in_keys}}");
            connection.run(&Statement::for_keys(sql, tasks)).await?;
        }
        connection.run(&counts.statement(&replica.agent.name, Counts::SPARE_SLOT)).await?;
        connection.run(&Announcement::new(replica, &deleted, false).statement()).await?;
        connection.commit().await?;
        for task in &deleted {
            replica.cache.forget(task);
            replica.notifications.wake(task);
        }
        Ok(deleted.len())
    }

    async fn expire_contexts(&mut self, before: i64) -> sqlx::Result<()> {
        let sql = "SELECT context FROM a2a_messages WHERE agent = $1 GROUP BY context HAVING MAX(tick) < $2
                   EXCEPT SELECT context FROM a2a_tasks WHERE agent = $1 LIMIT $3";
        // A context that has been used since it was found keeps everything.
        let deletions = [
            format!(
                "DELETE FROM a2a_messages WHERE context IN (SELECT context FROM a2a_messages
                 WHERE context {{in_keys}} GROUP BY context HAVING MAX(tick) < {before})"
            ),
            format!(
                "DELETE FROM a2a_parts AS p WHERE tick < {before}
                 AND NOT EXISTS (SELECT 1 FROM a2a_messages WHERE context = p.context) AND context {{in_keys}}"
            ),
        ];
        let replica = self.replica;
        loop {
            let idle = self.find(sql, &params![&replica.agent.name, before, FOUND_AT_ONCE]).await?;
            self.delete_in_steps(&deletions, &idle).await?;
            if idle.len() < FOUND_AT_ONCE {
                return Ok(());
            }
        }
    }

    /// Gives SQLite's free pages back to the file system.
    async fn shrink_file(&mut self) -> sqlx::Result<()> {
        let rows = self.connection.query("PRAGMA freelist_count", &[]).await?;
        let free_pages = rows.first().ok_or(sqlx::Error::RowNotFound)?.unsigned(0)? as usize;
        // A few are soon used again.
        if free_pages < PAGES_FREED_AT_ONCE / 8 {
            return Ok(());
        }
        for _ in 0..free_pages.div_ceil(PAGES_FREED_AT_ONCE) {
            self.connection
                .script(&format!("PRAGMA incremental_vacuum({PAGES_FREED_AT_ONCE})"))
                .await?;
            sleep(GAP).await;
        }
        // It holds up the committer while it waits for readers, so it does not wait long.
        self.connection.script("PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(TRUNCATE)").await
    }
}

/// The SQL condition that the task `t` has not changed since `before`, and has no work to come.
fn may_go(before: i64) -> String {
    format!(
        "t.tick < {before} AND NOT EXISTS (SELECT 1 FROM a2a_wake_ups WHERE task = t.task)
         AND NOT EXISTS (SELECT 1 FROM a2a_queue WHERE task = t.task)
         AND NOT EXISTS (SELECT 1 FROM a2a_webhooks WHERE task = t.task AND posted < {})",
        version_of("t.task")
    )
}
