//! Every kind of error, with its form in each binding.

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $kind:ident = $code:literal, $reason:literal, $status:literal, $http:literal;)*) => {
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

            /// The name of the gRPC status code, which REST errors give too.
            pub fn status_name(self) -> &'static str {
                match self { $(Self::$kind => $status,)* }
            }

            /// The HTTP status of a REST error.
            pub fn http_status(self) -> u16 {
                match self { $(Self::$kind => $http,)* }
            }
        }
    };
}

// The first kind with a code is the one that the bare code means.
error_kinds! {
    /// The request is not JSON.
    Parse = -32700, "PARSE_ERROR", "INVALID_ARGUMENT", 400;
    /// The request is JSON, but not a JSON-RPC request.
    InvalidRequest = -32600, "INVALID_REQUEST", "INVALID_ARGUMENT", 400;
    /// The method is not one of the protocol's.
    MethodNotFound = -32601, "METHOD_NOT_FOUND", "UNIMPLEMENTED", 404;
    /// A parameter is missing or wrong.
    InvalidParams = -32602, "INVALID_PARAMS", "INVALID_ARGUMENT", 400;
    /// The agent failed for a reason of its own.
    Internal = -32603, "INTERNAL_ERROR", "INTERNAL", 500;
    /// The task does not exist, or belongs to another caller.
    TaskNotFound = -32001, "TASK_NOT_FOUND", "NOT_FOUND", 404;
    /// The task has already ended.
    TaskNotCancelable = -32002, "TASK_NOT_CANCELABLE", "FAILED_PRECONDITION", 400;
    /// The agent sends no push notifications.
    PushNotificationNotSupported = -32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", "FAILED_PRECONDITION", 400;
    /// The agent, or the task in its state, does not allow the operation.
    UnsupportedOperation = -32004, "UNSUPPORTED_OPERATION", "FAILED_PRECONDITION", 400;
    /// The agent does not take a part's media type.
    ContentTypeNotSupported = -32005, "CONTENT_TYPE_NOT_SUPPORTED", "INVALID_ARGUMENT", 400;
    /// The agent's answer breaks the protocol.
    InvalidAgentResponse = -32006, "INVALID_AGENT_RESPONSE", "INTERNAL", 500;
    /// The agent has no extended card.
    ExtendedAgentCardNotConfigured = -32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", "FAILED_PRECONDITION", 400;
    /// The caller did not ask for an extension that the agent requires.
    ExtensionSupportRequired = -32008, "EXTENSION_SUPPORT_REQUIRED", "FAILED_PRECONDITION", 400;
    /// The two sides share no version of the protocol.
    VersionNotSupported = -32009, "VERSION_NOT_SUPPORTED", "FAILED_PRECONDITION", 400;
    /// Credentials are missing or wrong.
    Unauthenticated = -32600, "UNAUTHENTICATED", "UNAUTHENTICATED", 401;
    /// The caller is not allowed to do this.
    PermissionDenied = -32600, "PERMISSION_DENIED", "PERMISSION_DENIED", 403;
    /// An input is past a limit, which the message names.
    LimitExceeded = -32600, "LIMIT_EXCEEDED", "RESOURCE_EXHAUSTED", 413;
    /// The caller has sent too much. The call did not run, and a later try may work.
    RateLimited = -32603, "RATE_LIMITED", "RESOURCE_EXHAUSTED", 429;
    /// The peer is overloaded or shutting down. A later try may work.
    Unavailable = -32603, "UNAVAILABLE", "UNAVAILABLE", 503;
    /// The message has run, or may have, but its result is not known. Get the task that the error
    /// names. Sending the message again could run it twice.
    OutcomeUnknown = -32603, "OUTCOME_UNKNOWN", "UNKNOWN", 500;
    /// No connection was made, so nothing was sent.
    Unreachable = -32603, "UNREACHABLE", "INTERNAL", 500;
    /// The connection broke. The request may have been accepted.
    ConnectionLost = -32603, "CONNECTION_LOST", "INTERNAL", 500;
    /// The peer did not answer in time. The request may have been accepted.
    Timeout = -32603, "TIMEOUT", "DEADLINE_EXCEEDED", 408;
    /// The task that was to give an answer failed, or was rejected or cancelled.
    TaskFailed = -32603, "TASK_FAILED", "INTERNAL", 500;
    /// No agent matches the query or the URL.
    AgentNotFound = -32603, "AGENT_NOT_FOUND", "INTERNAL", 500;
    /// An agent card cannot be used.
    InvalidCard = -32603, "INVALID_CARD", "INTERNAL", 500;
    /// A setting is wrong.
    InvalidConfig = -32603, "INVALID_CONFIG", "INTERNAL", 500;
}

impl ErrorKind {
    /// The kind that a peer means by a JSON-RPC code and a reason. An unknown code is `Internal`.
    pub fn from_code(code: i64, reason: Option<&str>) -> Self {
        let named = Self::from_reason(reason).filter(|kind| kind.code() == code);
        named
            .or_else(|| Self::ALL.iter().copied().find(|kind| kind.code() == code))
            .unwrap_or(Self::Internal)
    }

    /// The kind that a peer means by the name of a gRPC status code and a reason.
    pub(crate) fn from_status(status_name: &str, reason: Option<&str>) -> Self {
        Self::from_reason(reason).unwrap_or(match status_name {
            "INVALID_ARGUMENT" => Self::InvalidParams,
            "NOT_FOUND" => Self::TaskNotFound,
            "FAILED_PRECONDITION" | "UNIMPLEMENTED" => Self::UnsupportedOperation,
            "UNAUTHENTICATED" => Self::Unauthenticated,
            "PERMISSION_DENIED" => Self::PermissionDenied,
            "RESOURCE_EXHAUSTED" => Self::LimitExceeded,
            "UNAVAILABLE" => Self::Unavailable,
            "DEADLINE_EXCEEDED" => Self::Timeout,
            _ => Self::Internal,
        })
    }

    fn from_reason(reason: Option<&str>) -> Option<Self> {
        // Whether a request was sent is for this side to know, so a peer cannot claim `Unreachable`.
        Self::ALL
            .iter()
            .copied()
            .find(|kind| Some(kind.reason()) == reason && *kind != Self::Unreachable)
    }

    /// Whether the same call may work later.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::RateLimited
                | Self::Unavailable
                | Self::Unreachable
                | Self::ConnectionLost
                | Self::Timeout
        )
    }
}
