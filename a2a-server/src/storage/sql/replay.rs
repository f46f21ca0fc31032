//! Making a task from its stored events, in memory that does not depend on how many there are.

use std::sync::Arc;

use a2akit_core::{A2AError, EventRef, Measure, Reducer, Task};

use super::database::Database;
use super::encoding::{Key, decode, encode};
use super::link::{Column, cells};
use crate::storage::StoredTask;

const RUNS_AT_ONCE: usize = 64;
/// Events this much longer than twice their task are worth a snapshot.
const SLACK_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Replay {
    task: Task,
    reducer: Reducer,
    pub(super) version: u64,
    /// How much has been read for it.
    bytes: usize,
}

impl Replay {
    /// Applies a run of events, which brings the task to this version.
    pub(super) fn apply(&mut self, version: i64, lines: &str) -> Result<(), A2AError> {
        for line in lines.lines() {
            self.reducer.apply(&mut self.task, decode(line)?);
        }
        (self.version, self.bytes) = (version as u64, self.bytes + lines.len());
        Ok(())
    }

    /// Reads the rest of the task, from its snapshot if it has a newer one.
    pub(super) async fn finish(&mut self, database: &Database, task: &Key) -> Result<(), A2AError> {
        let sql = "SELECT version, event FROM a2a_snapshots WHERE task = $1 AND version > $2
                   UNION ALL SELECT * FROM (
                       SELECT last_version, events FROM a2a_events WHERE task = $1 AND first_version > COALESCE(
                           (SELECT version FROM a2a_snapshots WHERE task = $1 AND version > $2), $2)
                       ORDER BY first_version LIMIT $3) runs";
        self.read_on(database, task, sql).await?;
        // An agent that replaces its artifact again and again leaves events far longer than its task.
        if self.bytes > SLACK_BYTES && self.bytes - SLACK_BYTES > 2 * self.task.size().bytes {
            let sql = "INSERT INTO a2a_snapshots (task, version, event) VALUES ($1, $2, $3)
                       ON CONFLICT (task) DO UPDATE SET version = excluded.version, event = excluded.event
                       WHERE excluded.version > a2a_snapshots.version";
            let event = encode(&EventRef::Task(&self.task));
            // Without it, the next read only takes as long as this one.
            _ = database.read(sql, &cells![task, self.version, &*event]).await;
        }
        Ok(())
    }

    /// Reads the rest, where the artifacts are not needed.
    pub(super) async fn finish_without_output(
        &mut self,
        database: &Database,
        task: &Key,
    ) -> Result<(), A2AError> {
        let sql = "SELECT last_version, events FROM a2a_events
                   WHERE task = $1 AND first_version > $2 AND is_output = 0 ORDER BY first_version LIMIT $3";
        self.read_on(database, task, sql).await
    }

    async fn read_on(
        &mut self,
        database: &Database,
        task: &Key,
        sql: &str,
    ) -> Result<(), A2AError> {
        loop {
            let mut rows = database.read(sql, &cells![task, self.version, RUNS_AT_ONCE]).await?;
            rows.sort_by_key(|row| row.number(0));
            rows.iter().try_for_each(|row| self.apply(row.number(0), row.text(1)))?;
            if rows.len() < RUNS_AT_ONCE {
                return Ok(());
            }
        }
    }

    pub(super) fn into_task(self) -> Option<StoredTask> {
        (self.version > 0).then(|| StoredTask { task: Arc::new(self.task), version: self.version })
    }
}
