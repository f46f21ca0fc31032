//! How a process leaves its address.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

/// Whom a stopping process leaves behind at its address.
///
/// The broker cannot tell how many replicas stand by, so this comes from a store that they share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Departure {
    /// It has no replicas. The card is withdrawn if this process holds the address.
    #[default]
    Alone,
    /// Other replicas go on, so the card is never cleared. If this process holds the address, it
    /// serves there until a successor takes over. If none does in a second, the card is marked offline.
    OthersRemain,
    /// Every other replica has stopped or is stopping. The card is withdrawn whichever of them
    /// published it, unless a process is online at the address and stays.
    LastReplica,
}

/// Tells a registration's task when to stop, and how.
#[derive(Clone, Default)]
pub(super) struct Stop {
    /// Leave the address.
    pub leave: CancellationToken,
    /// Set before `leave`, unless the registration was dropped.
    pub departure: Arc<OnceLock<Departure>>,
    /// Send the last replies, and disconnect.
    pub disconnect: CancellationToken,
}

impl Stop {
    pub fn departure(&self) -> Departure {
        self.departure.get().copied().unwrap_or_default()
    }
}
