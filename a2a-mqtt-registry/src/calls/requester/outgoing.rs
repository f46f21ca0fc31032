//! A request, and how long its requester waits.

use std::fmt;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Id};
use bytes::Bytes;

use crate::AgentAddress;

/// How long a requester waits. The defaults are the profile's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallTimeouts {
    /// For the first reply to each attempt, and for the agent to be back after a lost connection.
    /// The default is 15 s.
    pub first_reply: Duration,
    /// For each further event, before the task is asked for again. The default is 30 s.
    pub stream_idle: Duration,
    /// How many times a request is published. The default is 3.
    pub attempts: u32,
    /// The pause before the second attempt. It doubles, and varies by 20%. The default is 1 s.
    pub backoff: Duration,
}

impl Default for CallTimeouts {
    fn default() -> Self {
        Self {
            first_reply: Duration::from_secs(15),
            stream_idle: Duration::from_secs(30),
            attempts: 3,
            backoff: Duration::from_secs(1),
        }
    }
}

/// What a request does, which decides where it may go and be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestKind {
    /// A message that begins a task.
    NewTask,
    /// A message to a task that exists.
    FollowUp,
    /// Any other request. Running it twice does no harm.
    Idempotent,
}

/// A request.
#[derive(Clone)]
pub struct Outgoing {
    /// The agent whose card was found.
    pub to: AgentAddress,
    /// What the request does.
    pub kind: RequestKind,
    /// The pool that the agent's card names.
    pub pool: Option<String>,
    /// Whether the request's credentials, if any, may go to other agents of the unit.
    pub may_go_elsewhere: bool,
    /// The task that the request concerns.
    pub task_id: Option<Id>,
    /// The context that the request concerns.
    pub context_id: Option<Id>,
    /// The JSON-RPC request.
    pub payload: Bytes,
    /// Its MQTT user properties.
    pub properties: Vec<(String, String)>,
    /// How long to wait.
    pub timeouts: CallTimeouts,
}

impl Outgoing {
    /// The error for a message that the agent may have taken, although no answer can be had.
    pub fn outcome_unknown(&self, cause: A2AError) -> A2AError {
        let task = self.task_id.as_deref().unwrap_or_default();
        let problem = format!(
            "the outcome of task {task} is unknown, as {} may have run the message: {}",
            self.to,
            cause.message()
        );
        A2AError::new(ErrorKind::OutcomeUnknown, problem).with_task_id(task).with_source(cause)
    }

    /// The pool, if the request may go to its members.
    pub(super) fn usable_pool(&self) -> Option<&str> {
        self.pool.as_deref().filter(|_| self.may_go_elsewhere)
    }
}

/// Leaves out the properties, which may hold credentials.
impl fmt::Debug for Outgoing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Outgoing");
        fields.field("to", &self.to).field("kind", &self.kind).field("task_id", &self.task_id);
        fields.finish_non_exhaustive()
    }
}
