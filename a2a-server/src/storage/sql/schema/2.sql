-- Where schema 1's comment on keys and times says nothing else, it still holds. Names and ids are
-- bytes, as PostgreSQL's text cannot hold a NUL character. A holder or receiver is a fencing
-- number, and 0 for nobody. `copy_tasks` fills the new a2a_tasks and a2a_webhooks.

ALTER TABLE a2a_tasks RENAME TO a2a_old_tasks;
ALTER TABLE a2a_webhooks RENAME TO a2a_old_webhooks;
ALTER TABLE a2a_leases RENAME TO a2a_old_leases;
DROP INDEX a2a_tasks_by_time;
DROP INDEX a2a_tasks_by_state;
DROP INDEX a2a_tasks_by_context;
DROP TABLE a2a_counts;
DROP TABLE a2a_snapshots;
DROP TABLE a2a_tickets;

-- One row. `probes` is written to find out whether the database takes writes again.
CREATE TABLE a2a_store (
    id TEXT PRIMARY KEY,
    probes BIGINT NOT NULL
);

-- On PostgreSQL, a row for each replica. Its id is the replica's fencing number, and each of the
-- replica's transactions updates it first.
CREATE TABLE a2a_heartbeats (
    id {serial},
    agent TEXT NOT NULL,
    lease_millis BIGINT NOT NULL,
    last_group BIGINT NOT NULL,
    written_at BIGINT NOT NULL
);

-- Slot 0 is the holder's. Each replica that has asked for the lease has a slot with its own id.
CREATE TABLE a2a_named_leases (
    name {bytes} NOT NULL,
    slot BIGINT NOT NULL,
    replica BIGINT NOT NULL REFERENCES a2a_heartbeats (id) ON DELETE CASCADE,
    PRIMARY KEY (name, slot)
);

-- What listing needs. A row changes only with its task's status. The hashes leave the caller out,
-- for operators. `created` tells a task from an expired one that had its id. The owner of a task
-- from schema 1 is NULL until that caller is seen again. `bytes` and `items` are its size at `version`.
CREATE TABLE a2a_tasks (
    task {bytes} PRIMARY KEY,
    agent TEXT NOT NULL,
    scope {bytes} NOT NULL,
    context {bytes} NOT NULL,
    id_hash BIGINT NOT NULL,
    context_hash BIGINT NOT NULL,
    state BIGINT NOT NULL,
    status_time BIGINT NOT NULL,
    tick BIGINT NOT NULL,
    created BIGINT NOT NULL,
    version BIGINT NOT NULL DEFAULT 0,
    bytes BIGINT NOT NULL,
    items BIGINT NOT NULL DEFAULT 0,
    owner {bytes},
    task_id {bytes} NOT NULL
) {clustered};
CREATE INDEX a2a_tasks_by_scope ON a2a_tasks (scope, state, status_time, tick);
CREATE INDEX a2a_tasks_by_agent ON a2a_tasks (agent, state, status_time, tick);
CREATE INDEX a2a_tasks_by_context ON a2a_tasks (context_hash, context, status_time, tick);
CREATE INDEX a2a_tasks_by_id ON a2a_tasks (id_hash);
CREATE INDEX a2a_tasks_unnamed ON a2a_tasks (scope) WHERE owner IS NULL;

-- How many tasks a caller has in a state is the sum over the slots, which keep replicas apart.
CREATE TABLE a2a_counts (
    agent TEXT NOT NULL,
    scope {bytes} NOT NULL,
    state BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (agent, scope, state, slot)
) {clustered};
INSERT INTO a2a_counts SELECT agent, scope, state, 0, COUNT(*) FROM a2a_old_tasks GROUP BY agent, scope, state;

-- A line of a2a_journal or a2a_messages may now end with references to a2a_parts, which the
-- previous release must not read, and so the journal has a new name.
ALTER TABLE a2a_events RENAME TO a2a_journal;

-- The parts of a large message, which both its task and its context refer to. They go with the context.
CREATE TABLE a2a_parts (
    parts_key {bytes} PRIMARY KEY,
    context {bytes} NOT NULL,
    tick BIGINT NOT NULL,
    parts TEXT NOT NULL
);
CREATE INDEX a2a_parts_by_context ON a2a_parts (context);

-- The task as of a version, where that is much shorter than the events. It can be made again from them.
CREATE TABLE a2a_snapshots (
    task {bytes} PRIMARY KEY REFERENCES a2a_tasks (task) ON DELETE CASCADE,
    version BIGINT NOT NULL,
    event TEXT NOT NULL
);

CREATE TABLE a2a_entries (
    position {position},
    task {bytes} NOT NULL,
    name_hash {bytes} NOT NULL,
    bytes BIGINT NOT NULL,
    name {bytes} NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (task, name_hash)
);

CREATE TABLE a2a_wake_ups (
    task {bytes} PRIMARY KEY,
    agent TEXT NOT NULL,
    owner {bytes} NOT NULL,
    task_id {bytes} NOT NULL,
    wake_at BIGINT NOT NULL
) {clustered};
CREATE INDEX a2a_wake_ups_by_time ON a2a_wake_ups (agent, wake_at);

-- Messages that have been accepted and wait for their turn.
CREATE TABLE a2a_queue (
    position {position},
    id {bytes} NOT NULL UNIQUE,
    task {bytes} NOT NULL,
    agent TEXT NOT NULL,
    owner {bytes} NOT NULL,
    task_id {bytes} NOT NULL,
    receiver BIGINT NOT NULL,
    request TEXT NOT NULL
);
CREATE INDEX a2a_queue_by_task ON a2a_queue (task, position);

-- `changes` counts the writes after which the webhook may be owed events, and `checked` is the
-- count at which it was last found to be owed none.
CREATE TABLE a2a_webhooks (
    position {position},
    webhook {bytes} NOT NULL UNIQUE,
    task {bytes} NOT NULL,
    agent TEXT NOT NULL,
    posted BIGINT NOT NULL,
    is_behind BIGINT NOT NULL,
    holder BIGINT NOT NULL DEFAULT 0,
    changes BIGINT NOT NULL DEFAULT 1,
    checked BIGINT NOT NULL DEFAULT 0,
    is_v0_3 BIGINT NOT NULL,
    config TEXT NOT NULL
);
CREATE INDEX a2a_webhooks_by_task ON a2a_webhooks (task);
CREATE INDEX a2a_webhooks_to_check ON a2a_webhooks (agent, holder) WHERE changes > checked;

-- A task has a row while it runs. One with no holder has work left, and is due.
CREATE TABLE a2a_leases (
    task {bytes} PRIMARY KEY,
    agent TEXT NOT NULL,
    owner {bytes} NOT NULL,
    task_id {bytes} NOT NULL,
    holder BIGINT NOT NULL,
    cancel_request TEXT
) {clustered};
CREATE INDEX a2a_leases_to_cancel ON a2a_leases (holder) WHERE cancel_request IS NOT NULL;
INSERT INTO a2a_leases SELECT task, agent, owner, task_id, 0, NULL FROM a2a_old_leases;

-- `claim` is the tick of the claim, by which a replica knows its own when it has to send it again.
ALTER TABLE a2a_retry_keys RENAME TO a2a_idempotency_keys;
ALTER TABLE a2a_idempotency_keys ADD COLUMN claim BIGINT NOT NULL DEFAULT 0;
UPDATE a2a_idempotency_keys SET holder = 0 WHERE COALESCE(outcome, '') = '';
