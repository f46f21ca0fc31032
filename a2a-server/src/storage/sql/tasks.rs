//! Reading a task: from the cache or its snapshot, plus the events that follow.

use a2akit_core::{A2AError, Event, EventRef, Size, Timestamp};

use super::cache::{CachedTask, Snapshot};
use super::database::Database;
use super::driver::{Row, params};
use super::encoding::encode;
use super::errors::{ReadResult, damaged};
use super::keys::Key;
use super::lines::decode_rows;
use super::replica::Replica;
use crate::storage::{Changes, StorageKey, StoredTask, TaskHead};

/// A read takes this many rows of events at first, and more at a time while they are short.
const FEWEST_RUNS: usize = 16;
const MOST_RUNS: usize = 4096;
const SHORT_PAGE_BYTES: usize = 256 << 10;
/// Events this much longer than twice their task are worth a snapshot.
const SLACK_BYTES: usize = 1 << 20;

/// SQL for the version of the task that `task` names. It is NULL if there is none.
pub(super) fn version_of(task: &str) -> String {
    format!(
        "(SELECT last_version FROM a2a_journal WHERE task = {task} ORDER BY first_version DESC LIMIT 1)"
    )
}

pub(super) async fn get(
    replica: &Replica,
    task: &StorageKey,
    history_length: usize,
) -> ReadResult<Option<StoredTask>> {
    let key = replica.agent.task(task);
    let cached = replica.cache.entry(key);
    if let Some(stored) = cached.if_current(history_length) {
        return Ok(Some(stored));
    }
    let _reading = cached.reading.lock().await;
    let _share = replica.database.share_of(task.owner()).await;
    let is_found = refresh(&replica.database, &key, &cached).await;
    match is_found {
        Ok(false) => replica.cache.forget(&key),
        _ => replica.cache.count(&key, &cached),
    }
    Ok(if is_found? { cached.read(history_length) } else { None })
}

/// Brings a cached task up to date, and tells whether the task is there.
async fn refresh(database: &Database, key: &Key, cached: &CachedTask) -> ReadResult<bool> {
    if let Some(version) = cached.version() {
        let mut journal = JournalReader::new(database, key, version, Source::Events);
        while let Some(page) = journal.next_page().await?
            && cached.add_tail(page.created, page.runs)
        {
            if !page.has_more {
                return Ok(true);
            }
        }
    }
    let Some(snapshot) = load(database, key, Source::SnapshotAndEvents).await? else {
        return Ok(false);
    };
    cached.replace(snapshot);
    Ok(true)
}

/// What a task is made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Events,
    SnapshotAndEvents,
    /// Where the artifacts are not needed.
    EventsButOutput,
}

/// Reads a whole task, in memory that does not depend on how many events it has.
pub(super) async fn load(
    database: &Database,
    key: &Key,
    source: Source,
) -> ReadResult<Option<Snapshot>> {
    let mut journal = JournalReader::new(database, key, 0, source);
    let mut snapshot: Option<Snapshot> = None;
    loop {
        let Some(page) = journal.next_page().await? else { return Ok(None) };
        let so_far = snapshot.get_or_insert_with(|| Snapshot::new(page.created));
        if so_far.created != page.created {
            return Ok(None);
        }
        for (events, last_version) in page.runs {
            so_far.add(events, last_version);
        }
        if !page.has_more {
            break;
        }
    }
    let Some(mut snapshot) = snapshot.filter(|it| it.version > 0) else {
        return Err(damaged("a task has no events").into());
    };
    // An agent that streams tokens, or replaces its artifact often, leaves events far longer than its task.
    let task_bytes = snapshot.measure();
    if source == Source::SnapshotAndEvents
        && journal.bytes.saturating_sub(SLACK_BYTES) > 2 * task_bytes
    {
        let sql = "INSERT INTO a2a_snapshots (task, version, event)
                   SELECT task, $2, $3 FROM a2a_tasks WHERE task = $1 AND created = $4
                   ON CONFLICT (task) DO UPDATE SET version = excluded.version, event = excluded.event
                   WHERE excluded.version > a2a_snapshots.version";
        let event = encode(&EventRef::Task(&snapshot.read().task));
        // Without it, the next read only takes as long as this one.
        _ = database.query(sql, &params![key, snapshot.version, &event, snapshot.created]).await;
    }
    Ok(Some(snapshot))
}

struct JournalReader<'a> {
    database: &'a Database,
    task: &'a Key,
    source: Source,
    version: u64,
    runs_at_once: usize,
    /// How much it has read.
    bytes: usize,
}

struct Page {
    created: i64,
    /// Runs of events, each with the version that it brings the task to.
    runs: Vec<(Vec<Event>, u64)>,
    has_more: bool,
}

impl<'a> JournalReader<'a> {
    fn new(database: &'a Database, task: &'a Key, version: u64, source: Source) -> Self {
        Self { database, task, source, version, runs_at_once: FEWEST_RUNS, bytes: 0 }
    }

    /// `None` if the task is not there.
    async fn next_page(&mut self) -> ReadResult<Option<Page>> {
        let from_snapshot = self.source == Source::SnapshotAndEvents && self.version == 0;
        let (snapshot, after) = match from_snapshot {
            true => (
                "SELECT CAST(1 AS BIGINT), version, event FROM a2a_snapshots WHERE task = $1 UNION ALL",
                "COALESCE((SELECT version FROM a2a_snapshots WHERE task = $1), $2)",
            ),
            false => ("", "$2"),
        };
        let skips_output = self.source == Source::EventsButOutput;
        let wanted = if skips_output { "AND is_output = 0" } else { "" };
        // The task's own row comes first, with its creation tick.
        let sql = format!(
            "SELECT CAST(0 AS BIGINT), created, NULL FROM a2a_tasks WHERE task = $1 UNION ALL {snapshot}
             SELECT * FROM (SELECT first_version, last_version, events FROM a2a_journal
                 WHERE task = $1 AND first_version > {after} {wanted} ORDER BY first_version LIMIT $3) runs"
        );
        let mut rows =
            self.database.query(&sql, &params![self.task, self.version, self.runs_at_once]).await?;
        sort_by_first_column(&mut rows)?;
        let created = match rows.first() {
            Some(row) if row.integer(0)? == 0 => row.integer(1)?,
            _ => return Ok(None),
        };
        let mut page = Page { created, runs: Vec::new(), has_more: rows.len() > self.runs_at_once };
        let bytes_before = self.bytes;
        for (row, events) in decode_rows(self.database, rows, 2).await?.into_iter().skip(1) {
            if !skips_output && row.unsigned(0)? != self.version + 1 {
                return Err(damaged("some of a task's events are missing").into());
            }
            self.version = row.unsigned(1)?;
            self.bytes += row.text(2)?.len();
            page.runs.push((events, self.version));
        }
        self.runs_at_once = match self.bytes - bytes_before < SHORT_PAGE_BYTES {
            true => (self.runs_at_once * 2).min(MOST_RUNS),
            false => (self.runs_at_once / 2).max(FEWEST_RUNS),
        };
        Ok(Some(page))
    }
}

/// Sorting in the database would copy each row's events once more.
pub(super) fn sort_by_first_column(rows: &mut [Row]) -> sqlx::Result<()> {
    for row in &*rows {
        row.optional_integer(0)?;
    }
    rows.sort_by_cached_key(|row| row.optional_integer(0).ok());
    Ok(())
}

pub(super) async fn changes(
    replica: &Replica,
    task: &StorageKey,
    after: u64,
) -> ReadResult<Changes> {
    let sql = format!(
        "SELECT e.first_version, e.events, l.holder, {version} FROM a2a_tasks t
         LEFT JOIN a2a_leases l ON l.task = t.task
         LEFT JOIN (SELECT first_version, events FROM a2a_journal
             WHERE task = $1 AND last_version > $2 AND first_version >= (
                 SELECT first_version FROM a2a_journal WHERE task = $1 AND first_version <= $2 + 1
                 ORDER BY first_version DESC LIMIT 1)
             ORDER BY first_version LIMIT $3) e ON true
         WHERE t.task = $1",
        version = version_of("$1")
    );
    let (database, key) = (&replica.database, replica.agent.task(task));
    let _share = database.share_of(task.owner()).await;
    let mut rows = database.query(&sql, &params![&key, after, FEWEST_RUNS]).await?;
    sort_by_first_column(&mut rows)?;
    let first = rows.first().ok_or_else(|| A2AError::task_not_found(task.id()))?;
    let seen =
        first.optional_integer(0)?.map_or(0, |first| (after + 1).saturating_sub(first as u64));
    let (is_held, version) = (first.optional_integer(2)?.is_some(), first.unsigned(3)?);
    let runs = decode_rows(database, rows, 1).await?;
    let events: Vec<Event> =
        runs.into_iter().flat_map(|(_, events)| events).skip(seen as usize).collect();
    let has_more = !events.is_empty() && after + (events.len() as u64) < version;
    Ok(Changes { events, version, has_more, is_held })
}

pub(super) async fn head(replica: &Replica, task: &StorageKey) -> ReadResult<Option<TaskHead>> {
    let sql = format!(
        "SELECT q.position, q.id, {version},
             (SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM a2a_entries WHERE task = $1),
             (SELECT wake_at FROM a2a_wake_ups WHERE task = $1),
             CASE WHEN q.position = (SELECT MIN(position) FROM a2a_queue WHERE task = $1) THEN q.request END,
             t.version, t.bytes, t.items
         FROM a2a_tasks t LEFT JOIN a2a_queue q ON q.task = t.task WHERE t.task = $1",
        version = version_of("$1")
    );
    let mut rows = replica.database.query(&sql, &params![&replica.agent.task(task)]).await?;
    sort_by_first_column(&mut rows)?;
    let Some(first) = rows.first() else { return Ok(None) };
    let version = first.unsigned(2)?;
    let size =
        Size { bytes: first.unsigned(7)? as usize, items: first.unsigned(8)? as usize, depth: 0 };
    let mut head = TaskHead {
        version,
        size: (first.unsigned(6)? == version).then_some(size),
        entry_bytes: first.unsigned(3)? as usize,
        wake_at: first.optional_integer(4)?.and_then(Timestamp::from_unix_millis),
        queue: Vec::new(),
        first_queued: first.optional_text(5)?.map(str::to_owned),
    };
    for row in &rows {
        head.queue.extend(row.optional_name(1)?.map(Into::into));
    }
    Ok(Some(head))
}

pub(super) async fn exists(replica: &Replica, task: &StorageKey) -> Result<bool, A2AError> {
    let sql = "SELECT 1 FROM a2a_tasks WHERE task = $1";
    Ok(!replica.database.query(sql, &params![&replica.agent.task(task)]).await?.is_empty())
}

pub(super) async fn entries(
    replica: &Replica,
    task: &StorageKey,
    prefix: &str,
) -> ReadResult<Vec<(String, String)>> {
    let sql = "SELECT position, name, value FROM a2a_entries
               WHERE task = $1 AND ($3 = 0 OR substr(name, 1, CAST($3 AS INTEGER)) = $2)";
    let key = replica.agent.task(task);
    let _share = replica.database.share_of(task.owner()).await;
    let mut rows =
        replica.database.query(sql, &params![&key, prefix.as_bytes(), prefix.len()]).await?;
    sort_by_first_column(&mut rows)?;
    rows.iter().map(|row| Ok((row.name(1)?.to_owned(), row.text(2)?.to_owned()))).collect()
}
