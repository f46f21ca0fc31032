//! A page of tasks, at a cost that does not depend on how many there are.

use std::collections::HashMap;

use a2akit_core::{A2AError, Measure, Timestamp};
use sqlx::any::AnyRow;

use super::committer::Replica;
use super::encoding::{Key, state_number};
use super::link::{Column, cells, key_rows};
use super::replay::Replay;
use crate::storage::place::Place;
use crate::storage::{StorageKey, TaskPage, TaskQuery};

/// Tasks are read together until they would take this much.
const BYTES_AT_ONCE: i64 = 16 << 20;
const SHORT_TASK_EVENTS: u64 = 16;

pub(super) async fn page(replica: &Replica, query: &TaskQuery) -> Result<TaskPage, A2AError> {
    let after = Place::from_token(&query.page_token)?;
    let after = after.unwrap_or(Place { unix_millis: i64::MAX, tick: u64::MAX });
    let (column, key) = match &query.context_id {
        Some(id) => ("context", replica.agent.context(&StorageKey::new(&query.owner, id))),
        None => ("scope", replica.agent.scope(&query.owner)),
    };
    let state = query.state.map(|state| format!("AND state = {}", state_number(state)));
    let filter = format!("{column} = $1 {}", state.unwrap_or_default());
    // With no statistics, SQLite would walk all of a caller's tasks in search of one state.
    let is_by_state = query.state.is_some() && query.context_id.is_none();
    let index = if is_by_state { "INDEXED BY a2a_tasks_by_state" } else { "" };
    let tasks = format!("a2a_tasks {}", replica.database.dialect.pick(index, ""));
    let since = query.since.map_or(i64::MIN, Timestamp::unix_millis);

    let sql = format!(
        "SELECT task, status_time, tick, bytes FROM {tasks}
         WHERE {filter} AND status_time >= $2 AND (status_time, tick) < ($3, $4)
         ORDER BY status_time DESC, tick DESC LIMIT $5"
    );
    let cells =
        cells![&key, since, after.unix_millis, after.tick, query.page_size.saturating_add(1)];
    let heads = replica.database.read(&sql, &cells).await?;

    let counted = if query.context_id.is_none() && query.since.is_none() {
        let sql = format!("SELECT CAST(SUM(tasks) AS BIGINT) FROM a2a_counts WHERE {filter}");
        replica.database.read(&sql, &cells[..1]).await?
    } else {
        let sql = format!("SELECT COUNT(*) FROM {tasks} WHERE {filter} AND status_time >= $2");
        replica.database.read(&sql, &cells[..2]).await?
    };
    let total = counted.first().map_or(0, |row| row.number(0) as usize);

    let mut page =
        TaskPage { total, has_more: heads.len() > query.page_size, ..TaskPage::default() };
    let (mut rest, mut bytes) = (&heads[..heads.len().min(query.page_size)], 0);
    while !rest.is_empty() && query.enough_bytes.is_none_or(|enough| bytes <= enough) {
        let mut room = BYTES_AT_ONCE;
        let fits = |head: &&AnyRow| {
            room -= head.number(3);
            room >= 0
        };
        let (some, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        bytes += add_tasks(replica, some, query.skips_artifacts, &mut page).await?;
        rest = later;
    }
    page.has_more |= !rest.is_empty();
    Ok(page)
}

/// Gives the size of the tasks that it has added.
async fn add_tasks(
    replica: &Replica,
    heads: &[AnyRow],
    skips_artifacts: bool,
    page: &mut TaskPage,
) -> Result<usize, A2AError> {
    // Most tasks are short, and one query reads them all.
    let wanted = if skips_artifacts { "is_output = 0" } else { "true" };
    let sql = format!(
        "SELECT task, last_version, CASE WHEN {wanted} THEN events ELSE '' END FROM a2a_events
         WHERE task IN ({{rows}}) AND first_version <= {SHORT_TASK_EVENTS}"
    );
    let keys: Vec<Key> = heads.iter().map(|head| head.key(0)).collect();
    let mut rows = replica.database.read_for(&sql, &key_rows(&keys)).await?;
    rows.sort_by_key(|row| row.number(1));
    let mut replays: HashMap<Key, Replay> = HashMap::new();
    for row in rows {
        replays.entry(row.key(0)).or_default().apply(row.number(1), row.text(2))?;
    }
    let mut bytes = 0;
    for (head, key) in heads.iter().zip(&keys) {
        let mut replay = replays.remove(key).unwrap_or_default();
        match replay.version >= SHORT_TASK_EVENTS {
            true if skips_artifacts => replay.finish_without_output(&replica.database, key).await?,
            true => replay.finish(&replica.database, key).await?,
            false => {}
        }
        // A task may have expired since its head was read.
        let Some(stored) = replay.into_task() else { continue };
        bytes += stored.task.size().bytes;
        let place = Place { unix_millis: head.number(1), tick: head.number(2) as u64 };
        page.tasks.push((stored.task, place.token()));
    }
    Ok(bytes)
}
