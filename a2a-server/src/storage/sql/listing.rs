//! A page of tasks, at a cost that does not depend on how many there are.

use std::collections::HashMap;

use a2akit_core::{Id, Measure, TaskState, Timestamp};

use super::cache::Snapshot;
use super::driver::{Param, Row, Statement, params};
use super::encoding::state_number;
use super::errors::ReadResult;
use super::keys::Key;
use super::lines::decode_rows;
use super::replica::Replica;
use super::tasks::{self, Source, sort_by_first_column};
use crate::storage::page_cursor::PageCursor;
use crate::storage::{ListedTask, StorageKey, TaskPage, TaskQuery};

/// Tasks are read together until they would take this much.
const BYTES_AT_ONCE: u64 = 16 << 20;
const SHORT_TASK_EVENTS: u64 = 16;

/// Splits tasks into groups that are small enough to be read together.
pub(super) fn by_size<T>(tasks: &[T], bytes_of: impl Fn(&T) -> u64) -> impl Iterator<Item = &[T]> {
    let mut later_bytes = 0;
    tasks.chunk_by(move |previous, next| {
        later_bytes += bytes_of(previous);
        let fits = later_bytes + bytes_of(next) <= BYTES_AT_ONCE;
        if !fits {
            later_bytes = 0;
        }
        fits
    })
}

/// The ranges of one index that hold a query's tasks.
struct Ranges<'a> {
    /// The table, with a hint for SQLite, which has no statistics to choose an index by.
    table: String,
    /// Conditions on the parameters.
    conditions: Vec<String>,
    params: Vec<Param<'a>>,
}

impl<'a> Ranges<'a> {
    /// `key` is that of the caller's context or of the caller, where the query names one.
    fn new(replica: &'a Replica, query: &TaskQuery, key: Option<&'a Key>) -> Self {
        let context_hash = query.context_id.as_ref().map(|id| replica.agent.id_hash(id));
        let (index, condition, params) = match (context_hash, key) {
            (Some(hash), Some(key)) => {
                ("context", "context_hash = $1 AND context = $2", params![hash, key].to_vec())
            }
            (Some(hash), None) => ("context", "context_hash = $1", params![hash].to_vec()),
            (None, Some(key)) => ("scope", "scope = $1", params![key].to_vec()),
            (None, None) => ("agent", "agent = $1", params![&replica.agent.name].to_vec()),
        };
        let in_state =
            |state: TaskState| format!("{condition} AND state = {}", state_number(state));
        let conditions = match query.state {
            Some(state) => vec![in_state(state)],
            None if context_hash.is_some() => vec![condition.to_owned()],
            None => TaskState::ALL.iter().copied().map(in_state).collect(),
        };
        let hint = format!("INDEXED BY a2a_tasks_by_{index}");
        Self {
            table: format!("a2a_tasks {}", replica.database.dialect.pick(&*hint, "")),
            conditions,
            params,
        }
    }

    /// Adds a parameter, and gives its placeholder.
    fn bind(&mut self, value: impl Into<Param<'a>>) -> String {
        self.params.push(value.into());
        format!("${}", self.params.len())
    }
}

/// A task's row.
struct Listed {
    task: Key,
    position: PageCursor,
    bytes: u64,
    owner: Option<Id>,
}

impl Listed {
    fn of(row: &Row) -> sqlx::Result<Self> {
        Ok(Self {
            task: row.key(0)?,
            position: PageCursor { unix_millis: row.integer(1)?, tick: row.unsigned(2)? },
            bytes: row.unsigned(3)?,
            owner: row.optional_name(4)?.map(Id::from),
        })
    }
}

pub(super) async fn page(replica: &Replica, query: &TaskQuery) -> ReadResult<TaskPage> {
    let after = PageCursor::from_token(&query.page_token)?;
    let after = after.unwrap_or(PageCursor { unix_millis: i64::MAX, tick: u64::MAX });
    let key = query.owner.as_ref().map(|owner| match &query.context_id {
        Some(id) => replica.agent.context(&StorageKey::new(owner, id)),
        None => replica.agent.scope(owner),
    });
    let _share = replica.database.share_of(&query.owner.clone().unwrap_or_default()).await;

    let mut ranges = Ranges::new(replica, query, key.as_ref());
    let since = ranges.bind(query.since.map_or(i64::MIN, Timestamp::unix_millis));
    let total = count(replica, query, &ranges, &since).await?;
    let (time, tick) = (ranges.bind(after.unix_millis), ranges.bind(after.tick));
    let order = format!(
        "ORDER BY status_time DESC, tick DESC LIMIT {}",
        ranges.bind(query.page_size.saturating_add(1))
    );
    let select = |condition: &String| {
        format!(
            "SELECT * FROM (SELECT task, status_time, tick, bytes, owner FROM {} WHERE {condition}
             AND status_time >= {since} AND (status_time, tick) < ({time}, {tick}) {order}) latest",
            ranges.table
        )
    };
    let selects: Vec<String> = ranges.conditions.iter().map(select).collect();
    let rows = replica
        .database
        .query(&format!("{} {order}", selects.join(" UNION ALL ")), &ranges.params)
        .await?;
    let listed: Vec<Listed> =
        rows.iter().take(query.page_size).map(Listed::of).collect::<Result<_, _>>()?;

    let mut page = TaskPage { total, has_more: rows.len() > listed.len(), tasks: Vec::new() };
    let mut bytes = 0;
    for group in by_size(&listed, |task| task.bytes).collect::<Vec<_>>() {
        if query.enough_bytes.is_some_and(|enough| bytes > enough) {
            page.has_more = true;
            break;
        }
        let tasks = read_tasks(replica, group, query).await?;
        bytes += tasks.iter().map(|listed| listed.task.size().bytes).sum::<usize>();
        page.tasks.extend(tasks);
    }
    Ok(page)
}

/// Counters give the total, except with a context or a time as the filter.
async fn count(
    replica: &Replica,
    query: &TaskQuery,
    ranges: &Ranges<'_>,
    since: &str,
) -> ReadResult<usize> {
    let rows = if query.context_id.is_none() && query.since.is_none() {
        let scope = query.owner.as_ref().map(|owner| replica.agent.scope(owner));
        let mut params = params![&replica.agent.name].to_vec();
        params.extend(scope.as_ref().map(Param::from));
        let sql = format!(
            "SELECT CAST(COALESCE(SUM(tasks), 0) AS BIGINT) FROM a2a_counts WHERE agent = $1 {} {}",
            if scope.is_some() { "AND scope = $2" } else { "" },
            query
                .state
                .map(|state| format!("AND state = {}", state_number(state)))
                .unwrap_or_default()
        );
        replica.database.query(&sql, &params).await?
    } else {
        let count = |condition| {
            format!(
                "(SELECT COUNT(*) FROM {} WHERE {condition} AND status_time >= {since})",
                ranges.table
            )
        };
        let counts: Vec<String> = ranges.conditions.iter().map(count).collect();
        replica.database.query(&format!("SELECT {}", counts.join(" + ")), &ranges.params).await?
    };
    Ok(rows.first().ok_or(sqlx::Error::RowNotFound)?.integer(0)?.max(0) as usize)
}

async fn read_tasks(
    replica: &Replica,
    listed: &[Listed],
    query: &TaskQuery,
) -> ReadResult<Vec<ListedTask>> {
    // Most tasks are short, and one query reads them all.
    let wanted = if query.skips_artifacts { "is_output = 0" } else { "true" };
    let sql = format!(
        "SELECT last_version, task, CASE WHEN {wanted} THEN events END FROM a2a_journal
         WHERE first_version <= {SHORT_TASK_EVENTS} AND task {{in_keys}}"
    );
    let database = &replica.database;
    let mut rows =
        database.run(&Statement::for_keys(sql, listed.iter().map(|it| &it.task))).await?;
    sort_by_first_column(&mut rows)?;
    let mut beginnings: HashMap<Key, Snapshot> = HashMap::new();
    for (row, events) in decode_rows(database, rows, 2).await? {
        beginnings.entry(row.key(1)?).or_default().add(events, row.unsigned(0)?);
    }

    let source =
        if query.skips_artifacts { Source::EventsButOutput } else { Source::SnapshotAndEvents };
    let mut found = Vec::with_capacity(listed.len());
    for Listed { task, position, owner, .. } in listed {
        let mut snapshot = beginnings.remove(task);
        if snapshot.as_ref().is_some_and(|it| it.version >= SHORT_TASK_EVENTS) {
            snapshot = tasks::load(database, task, source).await?;
        }
        // A task may have expired since its row was read.
        let Some(mut snapshot) = snapshot else { continue };
        let owner = owner.clone().or_else(|| query.owner.clone());
        found.push(ListedTask { task: snapshot.read().task, owner, page_token: position.token() });
    }
    Ok(found)
}
