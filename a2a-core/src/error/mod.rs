mod details;
mod kind;

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub(crate) use details::ErrorObject;
#[cfg(feature = "grpc")]
pub(crate) use details::{BAD_REQUEST, ERROR_INFO, RETRY_INFO, read_duration};
pub use kind::ErrorKind;

use crate::Id;

/// The error of every a2akit call: a kind to match on, a message, and the cause.
///
/// ```
/// use a2akit_core::{A2AError, ErrorKind};
///
/// let error = A2AError::invalid_param("message.parts", "must hold a CSV file");
/// assert_eq!(error.kind(), ErrorKind::InvalidParams);
/// assert_eq!(error.to_string(), "message.parts: must hold a CSV file");
/// ```
#[derive(Clone)]
pub struct A2AError(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    field: Option<String>,
    task_id: Option<Id>,
    retry_after: Option<Duration>,
    remote: Option<(i64, Option<Value>)>,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl A2AError {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Inner {
            kind,
            message,
            field: None,
            task_id: None,
            retry_after: None,
            remote: None,
            source: None,
        }))
    }

    /// A wrong parameter, named by its JSON path.
    pub fn invalid_param(field: impl Into<String>, problem: impl fmt::Display) -> Self {
        let field = field.into();
        let mut error = Self::new(ErrorKind::InvalidParams, format!("{field}: {problem}"));
        error.0.field = Some(field);
        error
    }

    /// A mistake in how the program was set up, which no retry will mend.
    pub fn invalid_config(problem: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidConfig, problem)
    }

    /// A task that does not exist for this caller.
    pub fn task_not_found(task_id: &Id) -> Self {
        Self::new(ErrorKind::TaskNotFound, format!("task {task_id} was not found"))
            .with_task_id(task_id)
    }

    /// Adds the cause. It is never sent to a peer.
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Names the task that the error concerns.
    pub fn with_task_id(mut self, task_id: impl Into<Id>) -> Self {
        self.0.task_id = Some(task_id.into());
        self
    }

    /// Marks the error as another agent's, with the code and the data that it sent.
    pub fn with_remote(mut self, code: i64, data: Option<Value>) -> Self {
        self.0.remote = Some((code, data));
        self
    }

    /// Sets how long the caller should wait before it tries again. It crosses every binding.
    pub fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.0.retry_after = wait;
        self
    }

    /// The same error, with its task, its cause and the rest, as another kind or in other words.
    pub fn restated(mut self, kind: ErrorKind, message: impl Into<String>) -> Self {
        (self.0.kind, self.0.message) = (kind, message.into());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The text, without the cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The JSON-RPC code: the peer's own, where it sent the error.
    pub fn code(&self) -> i64 {
        self.0.remote.as_ref().map_or(self.kind().code(), |(code, _)| *code)
    }

    /// The JSON path of the parameter that was wrong.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The task that the error concerns. After a lost stream, use it to get the task later.
    pub fn task_id(&self) -> Option<&Id> {
        self.0.task_id.as_ref()
    }

    /// How long the server has asked the caller to wait before it tries again.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether the error came from calling another agent. A server does not pass such errors on.
    pub fn is_remote(&self) -> bool {
        self.0.remote.is_some()
    }

    /// The error's `data`, as the peer sent it.
    pub fn data(&self) -> Option<&Value> {
        self.0.remote.as_ref()?.1.as_ref()
    }
}

impl fmt::Display for A2AError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Messages quote peers, and errors end up in terminals.
        formatter.write_str(&crate::printable(self.message()))
    }
}

impl fmt::Debug for A2AError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.kind())?;
        std::iter::successors(self.source(), |cause| (*cause).source())
            .try_for_each(|cause| write!(formatter, ": {}", crate::printable(&cause.to_string())))
    }
}

impl Error for A2AError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
