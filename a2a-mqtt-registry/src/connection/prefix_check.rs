//! Recognizes a broker that takes no topic beginning with `$`, as the default prefix does.
//!
//! HiveMQ hangs up on whoever publishes to one, and VerneMQ drops the message with no answer. Once,
//! either looks like any lost connection.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use a2akit_core::{A2AError, ErrorKind};

/// After this many failures and no success, the cause is taken to be the prefix.
const FAILURES_UNTIL_FINAL: usize = 3;

/// Shared by all connections that are made from one set of options.
pub(crate) struct PrefixCheck {
    is_dollar: bool,
    has_worked: AtomicBool,
    failures: AtomicUsize,
}

impl PrefixCheck {
    pub(super) fn new(prefix: &str) -> Self {
        let is_dollar = prefix.starts_with('$');
        Self { is_dollar, has_worked: AtomicBool::new(false), failures: AtomicUsize::new(0) }
    }

    /// Adds the remedy to an error that the prefix may have caused.
    pub fn advise(&self, error: A2AError) -> A2AError {
        if !self.is_dollar {
            return error;
        }
        let message = format!(
            "{}. Some brokers refuse or drop topics that begin with `$`: there, give all agents and \
             callers `--topic-prefix a2a/v1`",
            error.message()
        );
        let kind = error.kind();
        error.restated(kind, message)
    }

    /// The broker has accepted a message or passed one on.
    pub(super) fn note_success(&self) {
        self.has_worked.store(true, Relaxed);
    }

    /// For the failure that followed a publish.
    pub(super) fn note_failure(&self, error: A2AError) -> A2AError {
        if !self.is_dollar || self.has_worked.load(Relaxed) {
            return error;
        }
        let error = self.advise(error);
        let failures = self.failures.fetch_add(1, Relaxed) + 1;
        if error.kind().is_transient() && failures >= FAILURES_UNTIL_FINAL {
            return A2AError::new(ErrorKind::InvalidConfig, error.message());
        }
        error
    }
}
