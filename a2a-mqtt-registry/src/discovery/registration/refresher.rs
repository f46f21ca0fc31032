//! Replacing the card of a running registration.

use std::fmt;
use std::sync::Weak;

use a2akit_core::A2AError;
use tokio::sync::{mpsc, oneshot, watch};

use super::RegistrationState;
use super::process::AgentProcess;

/// Asks the registration's task to publish the card anew, and takes its answer.
pub(super) type RefreshRequest = oneshot::Sender<Result<(), A2AError>>;

/// Has a [`Registration`](super::Registration) call its card closure again.
#[derive(Clone)]
pub struct CardRefresher {
    /// Weak, since whatever the card closure holds may hold this handle.
    pub(super) process: Weak<AgentProcess>,
    pub(super) requests: mpsc::UnboundedSender<RefreshRequest>,
    pub(super) state: watch::Receiver<RegistrationState>,
}

impl CardRefresher {
    /// Makes the card anew and publishes it, and returns once the broker has accepted it. A process
    /// that does not hold the address only checks the card, and publishes it when it does.
    ///
    /// MQTT fixes a will at connect. So if the process dies before it next connects, the card that
    /// the broker marks offline is the earlier one.
    ///
    /// # Errors
    ///
    /// The card is invalid, or the broker refuses it. The registration goes on, so have the closure
    /// give the earlier card again.
    pub async fn refresh(&self) -> Result<(), A2AError> {
        let Some(process) = self.process.upgrade() else { return Ok(()) };
        match process.card().await {
            Err(error) if !error.kind().is_transient() => return Err(error),
            _ => {}
        }
        let (request, answer) = oneshot::channel();
        _ = self.requests.send(request);
        let mut state = self.state.clone();
        tokio::select! {
            biased;
            answer = answer => answer.unwrap_or(Ok(())),
            _ = state.wait_for(|state| !state.is_registered()) => Ok(()),
        }
    }
}

impl fmt::Debug for CardRefresher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CardRefresher").finish_non_exhaustive()
    }
}
