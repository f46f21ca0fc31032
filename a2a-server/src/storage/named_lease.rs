//! Choosing one replica for a job.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use tokio::time::sleep;

use super::Storage;

const WAITING_POLL: Duration = Duration::from_millis(250);
const HOLDING_POLL: Duration = Duration::from_millis(500);

/// A lease that one replica of an agent holds at a time, until it releases it, stops or is taken for
/// dead. On a store that is not [shared](Storage::is_shared) it is always granted.
#[derive(Clone)]
pub struct NamedLease {
    storage: Arc<dyn Storage>,
    name: Arc<str>,
}

impl NamedLease {
    /// The lease with this name. Nothing is asked of the store yet.
    pub fn new(storage: Arc<dyn Storage>, name: impl AsRef<str>) -> Self {
        Self { storage, name: name.as_ref().into() }
    }

    /// Tries once, and tells whether this replica holds the lease now.
    pub async fn try_acquire(&self) -> Result<bool, A2AError> {
        self.storage.try_lease(&self.name).await
    }

    /// Returns once this replica holds the lease.
    pub async fn acquired(&self) {
        while !matches!(self.try_acquire().await, Ok(true)) {
            sleep(WAITING_POLL).await;
        }
    }

    /// Returns once the store says that another replica holds the lease. An outage alone does not
    /// end it.
    pub async fn lost(&self) {
        if !self.storage.is_shared() {
            return std::future::pending().await;
        }
        while !matches!(self.try_acquire().await, Ok(false)) {
            sleep(HOLDING_POLL).await;
        }
    }

    /// Gives the lease up, or stops waiting for it. See [`Storage::release_lease`].
    pub async fn release(&self) -> Option<bool> {
        self.storage.release_lease(&self.name).await
    }
}

impl std::fmt::Debug for NamedLease {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("NamedLease").field(&self.name).finish()
    }
}
