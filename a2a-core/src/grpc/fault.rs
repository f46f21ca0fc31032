//! What is wrong with a message, and where.

use std::fmt;

use crate::lenient::camel_case;
use crate::{A2AError, ErrorKind};

pub(crate) type Outcome<T = ()> = Result<T, Fault>;

/// A message that is past a limit, or wrong at some path.
#[derive(Debug)]
pub(crate) struct Fault(Box<Cause>);

#[derive(Debug)]
enum Cause {
    Limit(A2AError),
    Field { path: String, problem: String },
}

impl Fault {
    pub(super) fn new(problem: impl fmt::Display) -> Self {
        Self(Box::new(Cause::Field { path: String::new(), problem: problem.to_string() }))
    }

    /// Puts a field's name, or an `[index]`, before the path. Paths are spelt as in JSON.
    pub(super) fn within(mut self, step: &str) -> Self {
        if let Cause::Field { path, .. } = &mut *self.0 {
            let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
            *path = format!("{}{dot}{path}", camel_case(step));
        }
        self
    }

    /// The error for a request's parameters.
    pub(super) fn into_invalid_param(self) -> A2AError {
        match *self.0 {
            Cause::Limit(error) => error,
            Cause::Field { path, problem } => {
                A2AError::invalid_param(if path.is_empty() { "params" } else { &path }, problem)
            }
        }
    }

    /// The error for a reply, which says what cannot be done with it.
    pub(super) fn into_reply_error(self, kind: ErrorKind, failure: &str) -> A2AError {
        match *self.0 {
            Cause::Limit(error) => error,
            Cause::Field { path, problem } => {
                let path = if path.is_empty() { "it" } else { &path };
                A2AError::new(kind, format!("the agent's reply {failure}: {path} {problem}"))
            }
        }
    }
}

impl From<A2AError> for Fault {
    fn from(limit: A2AError) -> Self {
        Self(Box::new(Cause::Limit(limit)))
    }
}
