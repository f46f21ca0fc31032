//! What a database's failures mean, to callers and to the operator.

use std::borrow::Cow;

use a2akit_core::{A2AError, ErrorKind};

/// The kinds of failure that are handled differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    /// The connection is lost, or was never made. A write that was sent may have been stored.
    Unreachable,
    FullDisk,
    /// The database has refused for now, as it is busy, read-only or short of something.
    Temporary,
    Damaged,
    /// The database has refused this statement, and will again.
    Rejected,
}

pub(super) fn code_of(cause: &sqlx::Error) -> Option<Cow<'_, str>> {
    cause.as_database_error()?.code()
}

impl Failure {
    pub(super) fn of(cause: &sqlx::Error) -> Self {
        let Some(code) = code_of(cause) else {
            return match cause {
                sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) => Self::Damaged,
                sqlx::Error::Encode(_) => Self::Rejected,
                _ => Self::Unreachable,
            };
        };
        // PostgreSQL's codes have five characters, of which the first two are the class.
        if code.len() == 5 {
            return match (&*code, &code[..2]) {
                ("53100", _) => Self::FullDisk,
                ("XX001" | "XX002", _) => Self::Damaged,
                ("57014", _) => Self::Temporary,
                (_, "08" | "57") => Self::Unreachable,
                (_, "25" | "40" | "53" | "55" | "58") => Self::Temporary,
                _ => Self::Rejected,
            };
        }
        // The low byte of SQLite's code is its primary code.
        match code.parse::<u32>().unwrap_or_default() & 0xff {
            13 => Self::FullDisk,
            // CORRUPT and NOTADB.
            11 | 26 => Self::Damaged,
            // BUSY, LOCKED, NOMEM, READONLY, IOERR and CANTOPEN.
            5..=8 | 10 | 14 => Self::Temporary,
            _ => Self::Rejected,
        }
    }

    /// Whether trying again later may help.
    pub(super) fn is_outage(self) -> bool {
        !matches!(self, Self::Damaged | Self::Rejected)
    }
}

pub(super) fn unavailable(problem: &str) -> A2AError {
    A2AError::new(ErrorKind::Unavailable, format!("the agent's store {problem}; try again later"))
}

pub(super) fn closed() -> A2AError {
    unavailable("has been closed")
}

/// Logs damage, of which the operator would otherwise hear only from a caller.
pub(super) fn damaged(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> A2AError {
    let cause = cause.into();
    tracing::error!(
        "the store is damaged, and should be checked or restored from a backup: {cause}"
    );
    A2AError::new(ErrorKind::Internal, "the agent's store is damaged").with_source(cause)
}

/// What a caller may know of a failure. The database's own words go only to the log.
pub(super) fn failure(cause: sqlx::Error) -> A2AError {
    let error = match Failure::of(&cause) {
        _ if matches!(cause, sqlx::Error::PoolClosed) => return closed(),
        Failure::Damaged => return damaged(cause),
        Failure::Unreachable => unavailable("cannot be reached"),
        Failure::FullDisk => unavailable("has a full disk"),
        Failure::Temporary => unavailable("has failed"),
        Failure::Rejected => {
            tracing::error!("the store has rejected a statement: {cause}");
            A2AError::new(ErrorKind::Internal, "the agent's store has rejected the request")
        }
    };
    error.with_source(cause)
}

/// For the operator, who needs the database's own words.
pub(super) fn cannot_open(cause: sqlx::Error) -> A2AError {
    let is_down = matches!(cause, sqlx::Error::Io(_));
    let kind = if is_down { ErrorKind::Unavailable } else { ErrorKind::InvalidConfig };
    let state = if Failure::of(&cause) == Failure::Damaged { "is damaged, and " } else { "" };
    A2AError::new(kind, format!("the store {state}cannot be opened: {cause}"))
}

/// Either kind of error that a read can meet, so that `?` serves for both.
pub(super) struct ReadError(A2AError);

pub(super) type ReadResult<T> = Result<T, ReadError>;

impl From<sqlx::Error> for ReadError {
    fn from(cause: sqlx::Error) -> Self {
        Self(failure(cause))
    }
}

impl From<A2AError> for ReadError {
    fn from(error: A2AError) -> Self {
        Self(error)
    }
}

impl From<ReadError> for A2AError {
    fn from(error: ReadError) -> Self {
        error.0
    }
}
