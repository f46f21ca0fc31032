use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::Id;

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $kind:ident = $code:literal, $reason:literal;)*) => {
        /// What went wrong, to match on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind { $($(#[$doc])* $kind,)* }

        impl ErrorKind {
            const ALL: &'static [Self] = &[$(Self::$kind),*];

            /// The JSON-RPC error code. Kinds that A2A does not define share a general code.
            pub fn code(self) -> i64 {
                match self { $(Self::$kind => $code,)* }
            }

            /// The `reason` of the error's `google.rpc.ErrorInfo` detail.
            pub fn reason(self) -> &'static str {
                match self { $(Self::$kind => $reason,)* }
            }
        }
    };
}

// The first kind with a code is the one that the bare code means.
error_kinds! {
    /// The request is not JSON.
    Parse = -32700, "PARSE_ERROR";
    /// The request is JSON, but not a JSON-RPC request.
    InvalidRequest = -32600, "INVALID_REQUEST";
    /// The method is not one of the protocol's.
    MethodNotFound = -32601, "METHOD_NOT_FOUND";
    /// A parameter is missing or wrong.
    InvalidParams = -32602, "INVALID_PARAMS";
    /// The agent failed for a reason of its own.
    Internal = -32603, "INTERNAL_ERROR";
    /// The task does not exist, or belongs to another caller.
    TaskNotFound = -32001, "TASK_NOT_FOUND";
    /// The task has already ended.
    TaskNotCancelable = -32002, "TASK_NOT_CANCELABLE";
    /// The agent sends no push notifications.
    PushNotificationNotSupported = -32003, "PUSH_NOTIFICATION_NOT_SUPPORTED";
    /// The agent, or the task in its state, does not allow the operation.
    UnsupportedOperation = -32004, "UNSUPPORTED_OPERATION";
    /// The agent does not take a part's media type.
    ContentTypeNotSupported = -32005, "CONTENT_TYPE_NOT_SUPPORTED";
    /// The agent's answer breaks the protocol.
    InvalidAgentResponse = -32006, "INVALID_AGENT_RESPONSE";
    /// The agent has no extended card.
    ExtendedAgentCardNotConfigured = -32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED";
    /// The caller did not ask for an extension that the agent requires.
    ExtensionSupportRequired = -32008, "EXTENSION_SUPPORT_REQUIRED";
    /// The two sides share no version of the protocol.
    VersionNotSupported = -32009, "VERSION_NOT_SUPPORTED";
    /// Credentials are missing or wrong.
    Unauthenticated = -32600, "UNAUTHENTICATED";
    /// The caller is not allowed to do this.
    PermissionDenied = -32600, "PERMISSION_DENIED";
    /// An input is past a limit, which the message names.
    LimitExceeded = -32600, "LIMIT_EXCEEDED";
    /// The peer is overloaded or shutting down. A later try may work.
    Unavailable = -32603, "UNAVAILABLE";
    /// No connection was made, so nothing was sent.
    Unreachable = -32603, "UNREACHABLE";
    /// The connection broke. The request may have been accepted.
    ConnectionLost = -32603, "CONNECTION_LOST";
    /// The peer did not answer in time. The request may have been accepted.
    Timeout = -32603, "TIMEOUT";
    /// The task that was to give an answer failed, or was rejected or cancelled.
    TaskFailed = -32603, "TASK_FAILED";
    /// No agent matches the query or the URL.
    AgentNotFound = -32603, "AGENT_NOT_FOUND";
    /// An agent card cannot be used.
    InvalidCard = -32603, "INVALID_CARD";
    /// A setting is wrong.
    InvalidConfig = -32603, "INVALID_CONFIG";
}

impl ErrorKind {
    /// The kind that a peer means by a code and a reason. An unknown code is `Internal`.
    pub fn from_wire(code: i64, reason: Option<&str>) -> Self {
        // Whether a request was sent is for this side to know, so a peer cannot claim `Unreachable`.
        let mut with_code = Self::ALL
            .iter()
            .copied()
            .filter(|kind| kind.code() == code && *kind != Self::Unreachable);
        let named = with_code.clone().find(|kind| Some(kind.reason()) == reason);
        named.or_else(|| with_code.next()).unwrap_or(Self::Internal)
    }

    /// Whether the same call may work later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Unavailable | Self::Unreachable | Self::ConnectionLost | Self::Timeout)
    }
}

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
            .try_for_each(|cause| write!(formatter, ": {cause}"))
    }
}

impl Error for A2AError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
