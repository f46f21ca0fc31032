//! Telling a registration's owner, and the log, how it stands.

use a2akit_core::A2AError;
use tokio::sync::{oneshot, watch};

use super::RegistrationState;

pub(super) struct Reporter {
    pub state: watch::Sender<RegistrationState>,
    /// Present while `Registration::start` waits.
    pub start: Option<oneshot::Sender<Result<(), A2AError>>>,
}

impl Reporter {
    pub fn state(&self) -> RegistrationState {
        self.state.borrow().clone()
    }

    /// Any state that is set ends the wait of `Registration::start`.
    pub fn set(&mut self, state: RegistrationState) {
        if state != self.state() {
            tracing::info!(?state, "the registration has changed");
            self.state.send_replace(state);
        }
        self.end_start(Ok(()));
    }

    pub fn end_start(&mut self, outcome: Result<(), A2AError>) {
        if let Some(start) = self.start.take() {
            // If `start` was cancelled, the registration is being stopped as well.
            let _ = start.send(outcome);
        }
    }
}
