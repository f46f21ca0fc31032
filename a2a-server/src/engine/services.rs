//! What all tasks of one agent share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use a2akit_core::A2AError;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::idempotency::IdempotencyKeys;
use super::task_memory::TaskMemory;
use super::turn_limit::TurnLimit;
use crate::executor::Environment;
use crate::ownership::Ownership;
use crate::storage::{Storage, StorageKey, StoredTask};
use crate::telemetry::Meters;
use crate::webhook::Webhooks;
use crate::{AgentExecutor, Limits};

pub(super) struct Services {
    pub(super) executor: Box<dyn AgentExecutor>,
    pub(super) environment: Environment,
    pub(super) limits: Limits,
    pub(super) meters: Option<Arc<Meters>>,
    pub(super) ownership: Ownership,
    pub(super) webhooks: Arc<Webhooks>,
    pub(super) keys: Arc<IdempotencyKeys>,
    pub(super) turns: Arc<TurnLimit>,
    pub(super) task_memory: TaskMemory,
    /// Tells the scheduler that a task may have become due.
    pub(super) schedule_changed: Arc<Notify>,
    /// Held while due tasks are taken up, so that a start can wait for that.
    pub(super) scheduling: tokio::sync::Mutex<()>,
    /// Ends the background work, at the end of a shutdown or when the engine is dropped.
    pub(super) stopped: CancellationToken,
    /// Set when the grace period of a shutdown is over.
    is_closed: AtomicBool,
    _stop_on_drop: DropGuard,
}

impl Services {
    pub(super) fn new(
        executor: Box<dyn AgentExecutor>,
        storage: Arc<dyn Storage>,
        limits: Limits,
        webhook_hosts: Vec<String>,
        meters: Option<Arc<Meters>>,
    ) -> Self {
        let ownership = Ownership::new(storage.clone());
        let stopped = CancellationToken::new();
        Self {
            environment: Environment::new(storage.clone(), executor.is_resumable()),
            executor,
            webhooks: Webhooks::new(
                storage.clone(),
                limits.clone(),
                webhook_hosts,
                meters.clone(),
                stopped.clone(),
            ),
            keys: IdempotencyKeys::new(ownership.clone(), &limits),
            turns: TurnLimit::new(limits.running_turns),
            task_memory: TaskMemory::new(&*storage, limits.in_flight_bytes),
            limits,
            meters,
            ownership,
            schedule_changed: Arc::default(),
            scheduling: Default::default(),
            _stop_on_drop: stopped.clone().drop_guard(),
            stopped,
            is_closed: AtomicBool::new(false),
        }
    }

    pub(super) fn storage(&self) -> &dyn Storage {
        &*self.environment.storage
    }

    pub(super) async fn stored(&self, key: &StorageKey) -> Result<StoredTask, A2AError> {
        self.storage().get(key).await?.ok_or_else(|| A2AError::task_not_found(key.id()))
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.environment.is_stopping()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }
}
