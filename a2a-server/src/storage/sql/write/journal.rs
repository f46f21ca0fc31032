//! Adding to tasks' journals and their contexts, and keeping the lists up to date.

use std::collections::{BTreeMap, HashMap};

use a2akit_core::{Event, Id, Size, TaskState, Timestamp};
use hashlink::LinkedHashMap;

use super::WebhookRow;
use crate::storage::sql::driver::{Dialect, Statement, params};
use crate::storage::sql::encoding::{encode_outcome, state_number};
use crate::storage::sql::keys::{Key, hash, next_tick, webhook_key};
use crate::storage::sql::lines::LineEncoder;
use crate::storage::sql::replica::Replica;
use crate::storage::{Commit, Lease, QueuedMessage, Release, StorageKey};

/// Output up to this size shares its row with other events, and so is read by a list that skips it.
const MIXED_ROW_BYTES: usize = 4096;
/// Replicas that start one after another count in different rows, and so do not wait for each other.
const SLOTS: u64 = 16;

/// A commit in its stored form. Its sender encodes it, so that the committer need not.
pub(in crate::storage::sql) struct CommitRows {
    pub(super) name: StorageKey,
    pub(in crate::storage::sql) task: Key,
    pub(in crate::storage::sql) tick: i64,
    context: Key,
    pub(super) is_new_task: bool,
    status: Option<StatusRow>,
    pub(super) runs: Vec<Run>,
    messages: Vec<String>,
    parts: HashMap<Key, String>,
    /// The last write to each entry, by the hash of its name.
    entries: LinkedHashMap<Key, (String, Option<String>)>,
    wake_at: Option<Option<Timestamp>>,
    enqueued: Option<QueuedMessage>,
    dequeued: Vec<Id>,
    pub(super) webhook: Option<(Key, WebhookRow)>,
    /// An idempotency key, and its outcome.
    pub(super) answer: Option<(Key, String)>,
    pub(super) lease: Option<Lease>,
    pub(super) release: Option<Release>,
    pub(super) is_new_work: bool,
    pub(super) needs_sync: bool,
    /// About how much it writes.
    pub(super) bytes: usize,
}

/// A task's new place in lists.
struct StatusRow {
    scope: Key,
    id_hash: i64,
    context_hash: i64,
    earlier_state: Option<TaskState>,
    state: TaskState,
    time: i64,
    version: u64,
    size: Size,
}

/// Events that share a row.
pub(super) struct Run {
    first_version: u64,
    last_version: u64,
    is_output: bool,
    lines: String,
}

fn runs_of<'a>(events: &'a [Event], after: u64, encoder: &mut LineEncoder<'a>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (event, version) in events.iter().zip(after + 1..) {
        let (line, is_output) = (encoder.encode(event), matches!(event, Event::ArtifactUpdate(_)));
        let fits = |run: &&mut Run| {
            run.is_output == is_output
                || is_output && run.lines.len() + line.len() < MIXED_ROW_BYTES
        };
        match runs.last_mut().filter(fits) {
            Some(run) => {
                run.lines.extend(["\n", &line]);
                run.last_version = version;
            }
            None => runs.push(Run {
                first_version: version,
                last_version: version,
                is_output,
                lines: line,
            }),
        }
    }
    runs
}

impl CommitRows {
    /// Gives the commit's events back.
    pub(in crate::storage::sql) fn new(
        mut commit: Commit,
        replica: &Replica,
    ) -> (Self, Vec<Event>) {
        // A first message that has no task yet is acknowledged only by a later commit.
        let is_only_first_message = commit.is_new_work
            && commit.events.is_empty()
            && commit.entries.is_empty()
            && commit.enqueued.is_none()
            && commit.answer.is_none()
            && commit.webhook.is_none()
            && commit.wake_at.is_none();
        let agent = &replica.agent;
        let (task, context) = (agent.task(&commit.task), agent.context(&commit.context));
        let status = commit.events.iter().rev().find_map(Event::status).map(|status| StatusRow {
            scope: agent.scope(commit.task.owner()),
            id_hash: agent.id_hash(commit.task.id()),
            context_hash: agent.id_hash(commit.context.id()),
            earlier_state: commit.earlier_state,
            state: status.state,
            time: status.timestamp.map_or(0, Timestamp::unix_millis),
            version: commit.version + commit.events.len() as u64,
            size: commit.size,
        });
        let mut encoder = LineEncoder::new(&context);
        let runs = runs_of(&commit.events, commit.version, &mut encoder);
        let messages: Vec<String> =
            commit.messages.iter().map(|it| encoder.encode(&**it)).collect();
        let parts = encoder.parts;

        let mut entries = LinkedHashMap::new();
        for entry in commit.entries {
            entries.replace(hash(&[&entry.0]), entry);
        }
        commit.enqueued.take_if(|message| commit.dequeued.contains(&message.id));
        let texts = (runs.iter().map(|run| &run.lines).chain(&messages).chain(parts.values()))
            .chain(entries.values().filter_map(|(_, value)| value.as_ref()))
            .chain(commit.enqueued.iter().map(|message| &message.request));
        let rows = Self {
            bytes: texts.map(String::len).sum(),
            name: commit.task,
            task,
            tick: next_tick(replica.fence()),
            context,
            is_new_task: commit.version == 0 && !runs.is_empty(),
            status,
            runs,
            messages,
            parts,
            entries,
            wake_at: commit.wake_at,
            enqueued: commit.enqueued,
            dequeued: commit.dequeued,
            webhook: commit
                .webhook
                .map(|it| (webhook_key(&task, &it.config.id), WebhookRow::of(&it))),
            answer: commit.answer.map(|it| (agent.idempotency_key(&it.0), encode_outcome(it.1))),
            lease: commit.lease,
            release: commit.release,
            is_new_work: commit.is_new_work,
            needs_sync: !is_only_first_message,
        };
        (rows, commit.events)
    }

    /// Whether another replica may be waiting to hear of it. None can be watching a new task.
    pub(super) fn is_news(&self) -> bool {
        !self.is_new_task
            && (!self.runs.is_empty() || self.release.is_some() || self.enqueued.is_some())
    }
}

/// Changes to the numbers of tasks, by scope and state.
#[derive(Default)]
pub(in crate::storage::sql) struct Counts(BTreeMap<(Key, i64), i64>);

impl Counts {
    /// The slot that no replica's committer uses.
    pub(in crate::storage::sql) const SPARE_SLOT: u64 = SLOTS;

    pub(super) fn of(commits: &[&CommitRows]) -> Self {
        let mut counts = Self::default();
        for status in commits.iter().filter_map(|commit| commit.status.as_ref()) {
            counts.add(status.scope, state_number(status.state), 1);
            if let Some(earlier) = status.earlier_state {
                counts.add(status.scope, state_number(earlier), -1);
            }
        }
        counts
    }

    pub(in crate::storage::sql) fn add(&mut self, scope: Key, state: i64, tasks: i64) {
        *self.0.entry((scope, state)).or_default() += tasks;
    }

    pub(in crate::storage::sql) fn statement<'a>(
        &'a self,
        agent: &'a str,
        slot: u64,
    ) -> Statement<'a> {
        let changed = self.0.iter().filter(|(_, tasks)| **tasks != 0);
        Statement::new(
            "INSERT INTO a2a_counts (agent, scope, state, slot, tasks) {rows}
             ON CONFLICT (agent, scope, state, slot) DO UPDATE SET tasks = a2a_counts.tasks + excluded.tasks",
            changed.map(|((scope, state), tasks)| params![agent, scope, *state, slot, *tasks]),
        )
    }
}

pub(super) fn add_statements<'a>(
    statements: &mut Vec<Statement<'a>>,
    replica: &'a Replica,
    commits: &[&'a CommitRows],
    counts: &'a Counts,
) {
    let agent = &*replica.agent.name;
    let slot = replica.database.dialect.pick(0, replica.fence() % SLOTS);
    statements.extend(events(agent, commits));
    statements.push(counts.statement(agent, slot));
    statements.extend(messages(agent, commits));
    statements.extend(entries(replica.database.dialect, commits));
    statements.extend(wake_ups(agent, commits));
    statements.extend(queue(agent, replica.fence(), commits));
}

fn events<'a>(agent: &'a str, commits: &[&'a CommitRows]) -> [Statement<'a>; 3] {
    let runs = |is_new_task: bool| {
        let commits = commits.iter().filter(move |commit| commit.is_new_task == is_new_task);
        commits.flat_map(|&commit| {
            let row = |run: &'a Run| {
                params![
                    &commit.task,
                    run.first_version,
                    run.last_version,
                    run.is_output,
                    &run.lines
                ]
            };
            commit.runs.iter().map(row)
        })
    };
    let statuses = commits.iter().filter_map(|&commit| {
        let (status, name) = (commit.status.as_ref()?, &commit.name);
        Some(params![
            &commit.task,
            agent,
            &status.scope,
            &commit.context,
            status.id_hash,
            status.context_hash,
            state_number(status.state),
            status.time,
            commit.tick,
            commit.tick,
            status.version,
            status.size.bytes,
            status.size.items,
            name.owner().as_bytes(),
            name.id().as_bytes()
        ])
    });
    [
        Statement::new(
            "INSERT INTO a2a_journal (task, first_version, last_version, is_output, events) {rows}",
            runs(true),
        ),
        // Where the task has expired meanwhile, its key is NULL, and the transaction is rejected.
        Statement::new(
            "INSERT INTO a2a_journal (task, first_version, last_version, is_output, events)
             SELECT (SELECT task FROM a2a_tasks WHERE task = column1), column2, column3, column4, column5
             FROM ({rows}) runs",
            runs(false),
        ),
        Statement::new(
            "INSERT INTO a2a_tasks (task, agent, scope, context, id_hash, context_hash, state, status_time,
                 tick, created, version, bytes, items, owner, task_id) {rows}
             ON CONFLICT (task) DO UPDATE SET state = excluded.state, status_time = excluded.status_time,
                 tick = excluded.tick, version = excluded.version, bytes = excluded.bytes,
                 items = excluded.items, owner = excluded.owner",
            statuses,
        ),
    ]
}

fn messages<'a>(agent: &'a str, commits: &[&'a CommitRows]) -> [Statement<'a>; 2] {
    let (mut messages, mut parts) = (Vec::new(), BTreeMap::new());
    for &commit in commits {
        messages.extend(
            commit.messages.iter().map(|line| params![agent, &commit.context, commit.tick, line]),
        );
        parts.extend(
            commit
                .parts
                .iter()
                .map(|(key, json)| (key, params![key, &commit.context, commit.tick, json])),
        );
    }
    [
        Statement::new("INSERT INTO a2a_messages (agent, context, tick, message) {rows}", messages),
        // The new tick keeps them from expiry that is under way.
        Statement::new(
            "INSERT INTO a2a_parts (parts_key, context, tick, parts) {rows}
             ON CONFLICT (parts_key) DO UPDATE SET tick = excluded.tick",
            parts.into_values(),
        ),
    ]
}

fn entries<'a>(dialect: Dialect, commits: &[&'a CommitRows]) -> [Statement<'a>; 2] {
    let (mut set, mut removed) = (Vec::new(), Vec::new());
    for &commit in commits {
        for (name_hash, (name, value)) in &commit.entries {
            match value {
                Some(value) => set.push(params![
                    &commit.task,
                    name_hash,
                    name.len() + value.len(),
                    name.as_bytes(),
                    value
                ]),
                None => removed.push(params![&commit.task, name_hash]),
            }
        }
    }
    [
        Statement::new(
            "INSERT INTO a2a_entries (task, name_hash, bytes, name, value) {rows}
             ON CONFLICT (task, name_hash) DO UPDATE SET bytes = excluded.bytes, value = excluded.value",
            set,
        ),
        Statement::new(
            dialect.pick(
                "DELETE FROM a2a_entries WHERE (task, name_hash) IN (SELECT * FROM ({rows}))",
                "DELETE FROM a2a_entries USING ({rows}) removed
                 WHERE (task, name_hash) BETWEEN (column1, column2) AND (column1, column2)",
            ),
            removed,
        ),
    ]
}

fn wake_ups<'a>(agent: &'a str, commits: &[&'a CommitRows]) -> [Statement<'a>; 2] {
    let (mut set, mut cleared) = (Vec::new(), Vec::new());
    for &CommitRows { task, name, wake_at, is_new_task, .. } in commits {
        match wake_at {
            Some(Some(time)) => set.push(params![
                task,
                agent,
                name.owner().as_bytes(),
                name.id().as_bytes(),
                time.unix_millis()
            ]),
            Some(None) if !is_new_task => cleared.push(task),
            _ => {}
        }
    }
    [
        Statement::new(
            "INSERT INTO a2a_wake_ups (task, agent, owner, task_id, wake_at) {rows}
             ON CONFLICT (task) DO UPDATE SET wake_at = excluded.wake_at",
            set,
        ),
        Statement::for_keys("DELETE FROM a2a_wake_ups WHERE task {in_keys}", cleared),
    ]
}

fn queue<'a>(agent: &'a str, fence: u64, commits: &[&'a CommitRows]) -> [Statement<'a>; 2] {
    let enqueued = commits.iter().filter_map(|&commit| {
        let (QueuedMessage { id, request }, name) = (commit.enqueued.as_ref()?, &commit.name);
        Some(params![
            id.as_bytes(),
            &commit.task,
            agent,
            name.owner().as_bytes(),
            name.id().as_bytes(),
            fence,
            request
        ])
    });
    let dequeued = commits.iter().flat_map(|&commit| &commit.dequeued).map(|id| id.as_bytes());
    [
        Statement::new(
            "INSERT INTO a2a_queue (id, task, agent, owner, task_id, receiver, request) {rows}",
            enqueued,
        ),
        Statement::for_keys("DELETE FROM a2a_queue WHERE id {in_keys}", dequeued),
    ]
}
