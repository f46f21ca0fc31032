-- A task, context, scope or retry key is the first 16 bytes of a SHA-256 over its kind, the agent,
-- the caller and the id. So each has one length and may hold any character.
-- Times are milliseconds of Unix time. A tick is about the time in nanoseconds, and is unique.

-- A replica's id is the fencing number of its leases. Each of its transactions updates this row first.
CREATE TABLE a2a_replicas (
    id {serial},
    agent TEXT NOT NULL,
    address TEXT NOT NULL,
    last_group BIGINT NOT NULL,
    expires BIGINT NOT NULL
);

-- What listing needs. A row changes only with its task's status.
CREATE TABLE a2a_tasks (
    task {bytes} PRIMARY KEY,
    agent TEXT NOT NULL,
    scope {bytes} NOT NULL,
    context {bytes} NOT NULL,
    state BIGINT NOT NULL,
    status_time BIGINT NOT NULL,
    tick BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);
CREATE INDEX a2a_tasks_by_time ON a2a_tasks (scope, status_time, tick);
CREATE INDEX a2a_tasks_by_state ON a2a_tasks (scope, state, status_time, tick);
CREATE INDEX a2a_tasks_by_context ON a2a_tasks (context, status_time, tick);

-- How many tasks a caller has in a state is the sum over the slots, which keep replicas apart.
CREATE TABLE a2a_counts (
    scope {bytes} NOT NULL,
    state BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (scope, state, slot)
);

-- Runs of events in A2A 1.0's JSON, one to a line. A row of output has only artifact updates.
CREATE TABLE a2a_events (
    task {bytes} NOT NULL,
    first_version BIGINT NOT NULL,
    last_version BIGINT NOT NULL,
    is_output BIGINT NOT NULL,
    events TEXT NOT NULL,
    PRIMARY KEY (task, first_version)
);

-- The task as of a version, where that is much shorter than the events. It can be made again from them.
CREATE TABLE a2a_snapshots (
    task {bytes} PRIMARY KEY REFERENCES a2a_tasks (task) ON DELETE CASCADE,
    version BIGINT NOT NULL,
    event TEXT NOT NULL
);

CREATE TABLE a2a_messages (
    id {serial},
    agent TEXT NOT NULL,
    context {bytes} NOT NULL,
    tick BIGINT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX a2a_messages_by_context ON a2a_messages (context, id);

CREATE TABLE a2a_webhooks (
    task {bytes} PRIMARY KEY,
    webhooks TEXT NOT NULL
);

-- A task has a row while it runs or owes a webhook events. One with no holder is an orphan.
CREATE TABLE a2a_leases (
    task {bytes} PRIMARY KEY,
    agent TEXT NOT NULL,
    owner {bytes} NOT NULL,
    task_id {bytes} NOT NULL,
    holder BIGINT REFERENCES a2a_replicas (id) ON DELETE SET NULL
);
CREATE INDEX a2a_leases_by_holder ON a2a_leases (holder);

CREATE TABLE a2a_tickets (
    id TEXT PRIMARY KEY,
    task {bytes} NOT NULL,
    asker BIGINT NOT NULL REFERENCES a2a_replicas (id) ON DELETE CASCADE,
    since BIGINT NOT NULL,
    is_turn BIGINT NOT NULL,
    errand TEXT NOT NULL
);
CREATE INDEX a2a_tickets_by_task ON a2a_tickets (task);

CREATE TABLE a2a_retry_keys (
    retry_key {bytes} PRIMARY KEY,
    request {bytes} NOT NULL,
    holder BIGINT NOT NULL,
    lifetime BIGINT NOT NULL,
    since BIGINT NOT NULL,
    outcome TEXT,
    answered_task {bytes}
);
