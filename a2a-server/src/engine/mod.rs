//! The task engine: it runs turns, and checks, stores and then shows their events.
//!
//! A [`LiveTask`] exists while anything runs on a task or reads it. Its [`writer`] is the only code
//! that changes the task, and it runs [`detached`] from every request.

mod cancel;
mod delivery;
mod detached;
mod duties;
mod feed;
mod handler;
mod lease;
mod ledger;
mod live;
mod log;
mod mirror;
mod outbox;
mod prepare;
mod push;
mod query;
mod retry_keys;
mod send;
mod shares;
mod turn;
mod upkeep;
mod writer;

use std::sync::{Arc, Once, Weak};

use a2akit_core::{A2AError, Id, Task};
use tokio_util::sync::CancellationToken;

pub(crate) use handler::EngineHandler;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) use lease::unix_micros;
pub(crate) use live::LiveTask;
pub(crate) use writer::{Author, Wait};

use crate::sharded::{KeyMap, Sharded};
use crate::storage::{Coordinator, Storage, StorageKey, StoredTask};
use crate::telemetry::Meters;
use crate::webhook::Poster;
use crate::{AgentExecutor, Limits};

pub(crate) struct Engine {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) limits: Limits,
    pub(crate) meters: Option<Arc<Meters>>,
    #[cfg(feature = "mqtt")]
    pub(crate) address: std::sync::OnceLock<a2akit_mqtt_registry::AgentAddress>,
    executor: Box<dyn AgentExecutor>,
    live: Sharded<KeyMap<Weak<LiveTask>>>,
    retry_keys: retry_keys::RetryKeys,
    poster: Poster,
    turns: upkeep::Tally,
    deliveries: upkeep::Tally,
    delivery_shares: shares::Shares,
    /// Signalled when shutdown has waited for webhooks as long as it will.
    closed: CancellationToken,
    upkeep: Once,
}

impl Engine {
    pub(crate) fn new(
        executor: Box<dyn AgentExecutor>,
        storage: Arc<dyn Storage>,
        limits: Limits,
        poster: Poster,
        meters: Option<Arc<Meters>>,
    ) -> Arc<Self> {
        let (live, retry_keys, turns, deliveries, closed) = Default::default();
        let engine = Arc::new(Self {
            storage,
            limits,
            meters,
            #[cfg(feature = "mqtt")]
            address: Default::default(),
            executor,
            live,
            retry_keys,
            poster,
            turns,
            deliveries,
            delivery_shares: Default::default(),
            closed,
            upkeep: Once::new(),
        });
        // Tasks from before a restart need attention even if no request comes.
        if engine.has_coordinator() && tokio::runtime::Handle::try_current().is_ok() {
            engine.start_upkeep();
        }
        engine
    }

    pub(crate) fn coordinator(&self) -> Option<&dyn Coordinator> {
        self.storage.coordinator()
    }

    /// Whether the store outlives the process, and may be shared with other replicas.
    fn has_coordinator(&self) -> bool {
        self.coordinator().is_some()
    }

    async fn stored(&self, key: &StorageKey) -> Result<StoredTask, A2AError> {
        self.storage.get(key).await?.ok_or_else(|| A2AError::task_not_found(key.id()))
    }

    pub(crate) async fn task(&self, owner: &Id, task_id: &Id) -> Result<Arc<Task>, A2AError> {
        Ok(self.stored(&StorageKey::new(owner, task_id)).await?.task)
    }
}
