//! The errors of an exchange. Their kinds decide whether a call is tried again.

use a2akit_core::urls::shown;
use a2akit_core::{A2AError, ErrorKind, Id};
use reqwest::StatusCode;
use url::Url;

pub(crate) fn connection_error(url: &Url, cause: reqwest::Error) -> A2AError {
    let (kind, what) = match cause.is_connect() {
        true => (ErrorKind::Unreachable, "cannot connect to"),
        false => (ErrorKind::ConnectionLost, "lost the connection to"),
    };
    let cause = cause.without_url();
    let chain =
        std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
    let root = chain.last().map(ToString::to_string).unwrap_or_default();
    A2AError::new(kind, format!("{what} {}: {root}", shown(url)))
}

/// The error for a response that is not A2A's, such as a proxy's page.
pub(crate) fn status_error(url: &Url, status: StatusCode, body: &[u8]) -> A2AError {
    let kind = match status.as_u16() {
        401 => ErrorKind::Unauthenticated,
        403 => ErrorKind::PermissionDenied,
        413 => ErrorKind::LimitExceeded,
        429 => ErrorKind::RateLimited,
        408 | 502..=504 => ErrorKind::Unavailable,
        _ => ErrorKind::InvalidAgentResponse,
    };
    let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
    let start = start.split_whitespace().collect::<Vec<_>>().join(" ");
    A2AError::new(kind, format!("{} answered HTTP {status}: {start}", shown(url)))
}

/// The error that a response holds, as its HTTP status qualifies it.
pub(crate) fn with_status(error: A2AError, status: StatusCode) -> A2AError {
    // Agents and gateways give these refusals all sorts of codes, but one status.
    let kind = match status.as_u16() {
        401 => ErrorKind::Unauthenticated,
        403 => ErrorKind::PermissionDenied,
        429 => ErrorKind::RateLimited,
        503 => ErrorKind::Unavailable,
        _ => return error,
    };
    let message = error.message().to_owned();
    error.restated(kind, message)
}

/// `limit` is the setting's name, or else says what the limit is for.
pub(crate) fn over_limit(url: &Url, max_bytes: usize, limit: &str) -> A2AError {
    let problem =
        format!("the reply from {} is over the limit of {max_bytes} bytes ({limit})", shown(url));
    A2AError::new(ErrorKind::LimitExceeded, problem)
}

pub(crate) fn invalid_response(problem: impl std::fmt::Display) -> A2AError {
    A2AError::new(ErrorKind::InvalidAgentResponse, format!("the agent's reply {problem}"))
}

pub(crate) fn unreadable(problem: impl std::fmt::Display) -> A2AError {
    invalid_response(format_args!("cannot be read: {problem}"))
}

/// The error for a reply that is not UTF-8, or is out of bounds.
pub(crate) fn refused_text(error: A2AError) -> A2AError {
    if error.kind() == ErrorKind::LimitExceeded { error } else { unreadable(error) }
}

/// Marks an error as a call's, so that an agent which makes the call does not show it as its own.
pub(crate) fn remote(error: A2AError) -> A2AError {
    let code = error.code();
    if error.is_remote() { error } else { error.with_remote(code, None) }
}

/// Names the agent's task in an error, in its text too, so that the task can be looked into.
pub(crate) fn about_task(error: A2AError, task_id: Option<&Id>) -> A2AError {
    let Some(task_id) = task_id.filter(|id| !id.is_empty()) else { return error };
    let name = format!("task {task_id:.200}");
    if error.message().contains(&name) {
        return error.with_task_id(task_id);
    }
    let (kind, message) = (error.kind(), format!("{name}: {}", error.message()));
    error.restated(kind, message).with_task_id(task_id)
}

/// Refuses a reply that belongs to another task. An id that either side leaves out fits any.
pub(crate) fn check_task_id(expected: Option<&Id>, got: Option<&Id>) -> Result<(), A2AError> {
    match (expected, got) {
        (Some(expected), Some(got))
            if expected != got && !expected.is_empty() && !got.is_empty() =>
        {
            let error = invalid_response(format_args!("belongs to another task, {got:.200}"));
            Err(about_task(error, Some(expected)))
        }
        _ => Ok(()),
    }
}

/// Reads an `http` or `https` URL. The error does not quote it, as it may hold a password.
pub(crate) fn parse_http_url(text: &str, kind: ErrorKind) -> Result<Url, A2AError> {
    let wrong = |problem: &dyn std::fmt::Display| {
        A2AError::new(
            kind,
            format!("the agent's URL must be like http://localhost:8080: {problem}"),
        )
    };
    let url = Url::parse(text).map_err(|cause| wrong(&cause))?;
    if matches!(url.scheme(), "http" | "https") {
        Ok(url)
    } else {
        Err(wrong(&"its scheme is neither http nor https"))
    }
}
