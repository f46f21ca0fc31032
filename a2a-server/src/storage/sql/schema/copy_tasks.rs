//! The part of the migration to schema 2 that SQL cannot do, as it needs JSON and hashes.

use std::collections::HashMap;

use a2akit_core::{Id, TaskPushNotificationConfig};
use serde::Deserialize;

use crate::storage::sql::driver::{Connection, Row, Statement, params};
use crate::storage::sql::encoding::{decode, encode};
use crate::storage::sql::keys::{AgentKeys, Key, webhook_key};
use crate::storage::sql::listing::by_size;

const ROWS_AT_ONCE: usize = 1000;

#[derive(Default, Deserialize)]
struct FirstEvent {
    task: TaskIds,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskIds {
    id: Id,
    context_id: Id,
}

#[derive(Deserialize)]
struct OldWebhook {
    config: TaskPushNotificationConfig,
    is_v0_3: bool,
    is_behind: bool,
    posted: u64,
}

/// A row that cannot be read is logged, and must not keep the rest of the store from opening.
fn or_default<'a, T: Deserialize<'a> + Default>(what: &str, text: &'a str) -> T {
    decode(text).unwrap_or_else(|error| {
        tracing::error!("{what} could not be migrated: {error:?}");
        T::default()
    })
}

pub(super) async fn copy_tasks(connection: &mut Connection) -> sqlx::Result<()> {
    // Schema 1 has a caller's name only in the lease of a running task.
    let mut names: HashMap<Key, Id> = HashMap::new();
    let sql = "SELECT agent, owner FROM a2a_old_leases
               UNION SELECT agent, $1 FROM a2a_counts";
    for row in connection.query(sql, &params![&[]]).await? {
        let name = Id::from(row.name(1)?);
        names.insert(AgentKeys::new(row.text(0)?).scope(&name), name);
    }
    let mut after = Vec::new();
    loop {
        let sql = "SELECT task, bytes, agent, scope, context, state, status_time, tick
                   FROM a2a_old_tasks WHERE task > $1 ORDER BY task LIMIT $2";
        let tasks = connection.query(sql, &params![&after[..], ROWS_AT_ONCE]).await?;
        let Some(last) = tasks.last() else { return Ok(()) };
        after = last.key::<16>(0)?.to_vec();
        for tasks in by_size(&tasks, |task| task.unsigned(1).unwrap_or_default()) {
            let keys: Vec<Key> = tasks.iter().map(|task| task.key(0)).collect::<Result<_, _>>()?;
            copy_rows(connection, tasks, &keys, &names).await?;
            copy_webhooks(connection, &keys).await?;
        }
    }
}

async fn copy_rows(
    connection: &mut Connection,
    tasks: &[Row],
    keys: &[Key],
    names: &HashMap<Key, Id>,
) -> sqlx::Result<()> {
    let sql = "SELECT task, events FROM a2a_journal WHERE first_version = 1 AND task {in_keys}";
    let mut ids: HashMap<Key, TaskIds> = HashMap::new();
    for row in connection.run(&Statement::for_keys(sql, keys)).await? {
        let first_line = row.text(1)?.lines().next().unwrap_or_default();
        ids.insert(row.key(0)?, or_default::<FirstEvent>("a task's id", first_line).task);
    }
    let (unreadable, mut rows) = (TaskIds::default(), Vec::new());
    for (task, key) in tasks.iter().zip(keys) {
        let (agent, ids) = (AgentKeys::new(task.text(2)?), ids.get(key).unwrap_or(&unreadable));
        let name = names.get(&task.key::<16>(3)?);
        rows.push(params![
            key,
            task.text(2)?,
            task.bytes(3)?,
            task.bytes(4)?,
            agent.id_hash(&ids.id),
            agent.id_hash(&ids.context_id),
            task.integer(5)?,
            task.integer(6)?,
            task.integer(7)?,
            task.integer(1)?,
            name.is_some(),
            name.map_or(&[][..], |name| name.as_bytes()),
            ids.id.as_bytes()
        ]);
    }
    let sql = "INSERT INTO a2a_tasks (task, agent, scope, context, id_hash, context_hash, state,
                   status_time, tick, created, bytes, owner, task_id)
               SELECT column1, column2, column3, column4, column5, column6, column7, column8, column9,
                   0, column10, CASE WHEN column11 = 1 THEN column12 END, column13 FROM ({rows}) old";
    connection.run(&Statement::new(sql, rows)).await.map(drop)
}

async fn copy_webhooks(connection: &mut Connection, keys: &[Key]) -> sqlx::Result<()> {
    let sql = "SELECT w.task, t.agent, w.webhooks,
                   (SELECT COALESCE(MAX(last_version), 0) FROM a2a_journal WHERE task = w.task)
               FROM a2a_old_webhooks w JOIN a2a_old_tasks t ON t.task = w.task WHERE w.task {in_keys}";
    let lists = connection.run(&Statement::for_keys(sql, keys)).await?;
    let mut webhooks = Vec::new();
    for list in &lists {
        for old in or_default::<Vec<OldWebhook>>("a task's webhooks", list.text(2)?) {
            // One that was given up on waits for the task's next event.
            let posted = if old.is_behind { list.unsigned(3)? } else { old.posted };
            let key = webhook_key(&list.key(0)?, &old.config.id);
            webhooks.push((list, key, posted, encode(&old.config), old));
        }
    }
    let mut rows = Vec::new();
    for (list, key, posted, config, old) in &webhooks {
        let is_owed = *posted < list.unsigned(3)?;
        rows.push(params![
            key,
            list.bytes(0)?,
            list.text(1)?,
            *posted,
            old.is_behind,
            is_owed,
            old.is_v0_3,
            config
        ]);
    }
    let sql = "INSERT INTO a2a_webhooks (webhook, task, agent, posted, is_behind, changes, is_v0_3, config) {rows}";
    connection.run(&Statement::new(sql, rows)).await.map(drop)
}
