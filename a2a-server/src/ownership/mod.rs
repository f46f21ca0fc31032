//! Who may write a task: always this process, or the replica that holds the task's lease.
//!
//! This is the only code above the stores that knows of replicas. It depends only on `storage`.

mod follower;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, SendMessageRequest};
use futures::StreamExt;
use futures::stream::BoxStream;

pub(crate) use self::follower::{EventSink, RemoteEventFollower};
use crate::storage::{KeyClaim, Lease, LeasePurpose, Storage, StorageKey};

/// The pause before another try at what another replica has, usually only for a moment.
pub(crate) fn retry_pause(tries: u32) -> Duration {
    Duration::from_millis(1 << tries.min(8)).min(Duration::from_millis(200))
}

/// Both carry the lease for this replica's commits, which is `None` on a store that has no leases.
pub(crate) enum Acquired {
    Granted(Option<Lease>),
    /// Another replica has the task, or its message comes first. Only the task's queue may be written.
    HeldElsewhere(Option<Lease>),
}

/// What other replicas have done that concerns this one's tasks.
pub(crate) struct News {
    /// Set if the replica was taken for dead, and has lost every lease under another number.
    pub(crate) new_fence: Option<u64>,
    /// Tasks, each with the text of its [`LeasePurpose::Cancel`].
    pub(crate) cancel_requests: Vec<(StorageKey, String)>,
}

#[derive(Clone)]
pub(crate) struct Ownership {
    storage: Arc<dyn Storage>,
    is_durable: bool,
}

impl Ownership {
    pub(crate) fn new(storage: Arc<dyn Storage>) -> Self {
        Self { is_durable: storage.coordinator().is_some(), storage }
    }

    /// Whether tasks outlive this process.
    pub(crate) fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// Whether other processes work on the same tasks.
    pub(crate) fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    /// The lease of a task that nobody else can want. The store learns of it with the first events.
    /// `fence` is the number under which the message's idempotency key was claimed, if it has one.
    pub(crate) fn new_lease(&self, fence: Option<u64>) -> Option<Lease> {
        let coordinator = self.storage.coordinator()?;
        Some(Lease { fence: fence.unwrap_or_else(|| coordinator.fence()), is_recorded: false })
    }

    /// Tries once to take a task. A store that only this process uses is asked only about a task
    /// that `is_due`, which takes that off its list.
    pub(crate) async fn acquire(
        &self,
        task: &StorageKey,
        purpose: &LeasePurpose,
        is_due: bool,
    ) -> Result<Acquired, A2AError> {
        let Some(coordinator) = self.storage.coordinator().filter(|_| is_due || self.is_shared())
        else {
            return Ok(Acquired::Granted(self.new_lease(None)));
        };
        Ok(match coordinator.acquire(task, purpose).await? {
            Some(lease) => Acquired::Granted(Some(lease)),
            None => Acquired::HeldElsewhere(self.new_lease(None)),
        })
    }

    /// Ends at once on a store with no leases.
    pub(crate) fn news(&self) -> BoxStream<'static, News> {
        let fence = self.storage.coordinator().map(|coordinator| coordinator.fence());
        let next = async |(storage, known_fence): (Arc<dyn Storage>, Option<u64>)| {
            let coordinator = storage.coordinator()?;
            // The store reports its own outages.
            let cancel_requests = coordinator.cancel_requests().await.unwrap_or_default();
            let fence = Some(coordinator.fence());
            let news = News { new_fence: fence.filter(|_| fence != known_fence), cancel_requests };
            Some((news, (storage, fence)))
        };
        futures::stream::unfold((self.storage.clone(), fence), next).boxed()
    }

    /// Tries once to take an idempotency key among all replicas. `None`: the store keeps no keys.
    pub(crate) async fn claim_key(
        &self,
        key: &StorageKey,
        request: &SendMessageRequest,
        window: Duration,
    ) -> Result<Option<KeyClaim>, A2AError> {
        match self.storage.coordinator() {
            Some(coordinator) => coordinator.claim_key(key, request, window).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) fn free_key(&self, key: &StorageKey, has_run: bool) {
        if let Some(coordinator) = self.storage.coordinator() {
            coordinator.free_key(key, has_run);
        }
    }

    /// Leaves whatever this replica still holds to the others, or to the next start.
    pub(crate) async fn close(&self) {
        if let Some(coordinator) = self.storage.coordinator() {
            coordinator.close().await;
        }
    }
}
