use std::fmt;

use a2akit_core::{A2AError, ErrorKind};
use serde::{Deserialize, Serialize};

/// Why a model gave no answer. The caller may see its message, and a step can record it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Recorded", into = "Recorded")]
pub(crate) struct RunFailure(A2AError);

/// The error's source is left out, since it may be private. It is in the log.
#[derive(Serialize, Deserialize)]
struct Recorded {
    code: i64,
    reason: String,
    message: String,
}

impl RunFailure {
    pub(crate) fn into_error(self) -> A2AError {
        self.0
    }

    /// Any error of a run, as its user gets it.
    pub(crate) fn error_of(error: anyhow::Error) -> A2AError {
        match error.downcast::<Self>() {
            Ok(failure) => failure.0,
            Err(cause) => {
                A2AError::new(ErrorKind::Internal, "the run has failed").with_source(cause)
            }
        }
    }
}

impl From<A2AError> for RunFailure {
    fn from(error: A2AError) -> Self {
        Self(error)
    }
}

impl From<RunFailure> for Recorded {
    fn from(RunFailure(error): RunFailure) -> Self {
        let kind = error.kind();
        Self { code: kind.code(), reason: kind.reason().into(), message: error.message().into() }
    }
}

impl From<Recorded> for RunFailure {
    fn from(Recorded { code, reason, message }: Recorded) -> Self {
        Self(A2AError::new(ErrorKind::from_code(code, Some(&reason)), message))
    }
}

impl fmt::Display for RunFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.message())
    }
}

impl std::error::Error for RunFailure {}
