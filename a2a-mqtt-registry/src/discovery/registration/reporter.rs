use a2akit_core::A2AError;
use tokio::sync::{oneshot, watch};

use super::RegistrationState;

pub(super) type StartOutcome = oneshot::Sender<Result<(), A2AError>>;

/// Tells the registration's owner, and the log, how it stands.
pub(super) struct Reporter {
    pub state: watch::Sender<RegistrationState>,
    /// Present while `Registration::start` waits.
    pub start: Option<StartOutcome>,
}

impl Reporter {
    pub fn state(&self) -> RegistrationState {
        self.state.borrow().clone()
    }

    pub fn set(&mut self, state: RegistrationState) {
        let registered = state.is_registered();
        if state != self.state() {
            tracing::info!(?state, "the registration has changed");
            self.state.send_replace(state);
        }
        if registered {
            self.end_start(Ok(()));
        }
    }

    pub fn end_start(&mut self, outcome: Result<(), A2AError>) {
        if let Some(start) = self.start.take() {
            // If `start` was cancelled, the keeper is being stopped as well.
            let _ = start.send(outcome);
        }
    }
}
