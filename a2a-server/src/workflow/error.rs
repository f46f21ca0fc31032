//! The error of a step, as it is recorded.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a step has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StepErrorKind {
    /// The step's code, or the agent that was called, gave an error.
    Failed,
    /// The step's last attempt took longer than its time-out.
    TimedOut,
    /// The step may or may not have had its effect, and must not be run again.
    OutcomeUnknown,
    /// A question or a call had no answer by its deadline.
    DeadlinePassed,
}

impl StepErrorKind {
    /// The kind of a step's error, or `None` for any other error.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<StepError>().map(StepError::kind)
    }
}

/// The error of a step.
///
/// Only its kind and its text are recorded, so a workflow gets the same error in every run. To keep
/// an error of your own type, return it inside the step's result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepError {
    pub(super) name: String,
    pub(super) kind: StepErrorKind,
    pub(super) message: String,
}

impl StepError {
    /// The step's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why the step has no result.
    pub fn kind(&self) -> StepErrorKind {
        self.kind
    }

    /// The text of the error and its causes, without the step's name.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for StepError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "step {:?}: {}", self.name, self.message)
    }
}

impl std::error::Error for StepError {}
