use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, json};

const MIB: usize = 1 << 20;

/// What a server refuses, and how long it waits. Input past a limit gets an error that states it.
///
/// ```
/// use a2akit_server::Limits;
///
/// let limits = Limits { request_bytes: 1 << 20, keep_alive: None, ..Limits::default() };
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// One request, and one event from the executor. The default is 32 MiB.
    pub request_bytes: usize,
    /// The memory of all requests and replies in flight, over all of a server's agents. One caller
    /// may hold half of what the others leave. Past that, its large calls wait or get 503. The
    /// default is 384 MiB.
    pub in_flight_bytes: usize,
    /// Nested arrays and objects in a request or an event. The default is 128.
    pub json_depth: usize,
    /// The memory of one task or one request, and how far a stream may fall behind its task. The
    /// default is 256 MiB.
    pub task_bytes: usize,
    /// Turns that run or wait to run, over all tasks, and likewise webhooks with events to deliver.
    /// The default is 50,000.
    pub running_turns: usize,
    /// Turns that wait behind a task's running one. The default is 64.
    pub queued_turns: usize,
    /// Webhooks on one task. The default is 16.
    pub webhooks_per_task: usize,
    /// Webhooks with events to deliver, past which a named caller may add none and its other
    /// webhooks wait, so that its dead receivers leave room for others. It may be passed by a tenth.
    /// The default is 5,000.
    pub webhooks_per_caller: usize,
    /// How long a webhook may keep failing before it is given up. The default is an hour.
    pub webhook_patience: Duration,
    /// How long an `Idempotency-Key` is remembered after its turn. The default is 10 minutes.
    pub retry_window: Duration,
    /// How many of those keys are remembered; past this the oldest go. The default is a million.
    pub retry_keys: usize,
    /// The time to send a request's headers. The default is 30 s.
    pub header_timeout: Duration,
    /// How long a connection may stay open between requests. The default is 75 s, so that a load
    /// balancer with the usual 60 s closes it first, and never sends a request as it closes.
    pub idle_timeout: Duration,
    /// How long a request's body, or a stream's reader, may make no progress. The default is 60 s.
    pub stall_timeout: Duration,
    /// How long a stream is quiet before it gets a comment, or `None` for never. The default is 15 s.
    pub keep_alive: Option<Duration>,
    /// How long the executor's `cancel` may take. The default is 5 s.
    pub cancel_timeout: Duration,
    /// How long running turns may go on at shutdown. The default is 10 s.
    pub shutdown_grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 32 * MIB,
            in_flight_bytes: 384 * MIB,
            json_depth: json::Bounds::default().depth,
            task_bytes: 256 * MIB,
            running_turns: 50_000,
            queued_turns: 64,
            webhooks_per_task: 16,
            webhooks_per_caller: 5000,
            webhook_patience: Duration::from_secs(3600),
            retry_window: Duration::from_secs(600),
            retry_keys: 1_000_000,
            header_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(75),
            stall_timeout: Duration::from_secs(60),
            keep_alive: Some(Duration::from_secs(15)),
            cancel_timeout: Duration::from_secs(5),
            shutdown_grace: Duration::from_secs(10),
        }
    }
}

impl Limits {
    pub(crate) fn json_bounds(&self) -> json::Bounds {
        json::Bounds { depth: self.json_depth, memory: self.task_bytes }
    }
}

/// The error for something that is larger than the setting `name` allows.
pub(crate) fn too_large(what: &str, name: &str, limit: usize) -> A2AError {
    A2AError::new(
        ErrorKind::LimitExceeded,
        format!("{what} is over the limit of {limit} bytes ({name})"),
    )
}
