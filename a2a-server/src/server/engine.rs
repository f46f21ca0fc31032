//! Building the engine that runs an executor.

use std::sync::Arc;

use super::Settings;
use crate::AgentExecutor;
use crate::engine::Engine;
use crate::storage::InMemoryStorage;
use crate::telemetry::Meters;

pub(super) fn build(
    executor: Box<dyn AgentExecutor>,
    settings: &Settings,
    meters: Option<Arc<Meters>>,
) -> Arc<Engine> {
    let storage = settings.storage.clone().unwrap_or_else(|| Arc::new(InMemoryStorage::default()));
    let (limits, webhook_hosts) = (settings.limits.clone(), settings.webhook_hosts.clone());
    Arc::new(Engine::new(executor, storage, limits, webhook_hosts, meters))
}

#[cfg(feature = "mqtt")]
mod replicas {
    use a2akit_core::Id;
    use a2akit_mqtt_registry::{AgentAddress, Departure};
    use async_trait::async_trait;

    use crate::engine::Engine;
    use crate::host::Replicas;
    use crate::storage::NamedLease;

    fn lease(engine: &Engine, address: &AgentAddress) -> NamedLease {
        NamedLease::new(engine.environment().storage.clone(), format!("registration {address}"))
    }

    #[async_trait]
    impl Replicas for Engine {
        fn store_id(&self) -> Option<Id> {
            self.environment().storage.id()
        }

        async fn join(&self, address: &AgentAddress) -> bool {
            lease(self, address).try_acquire().await.unwrap_or(false)
        }

        async fn lease_changed(&self, address: &AgentAddress, has_lease: bool) {
            let lease = lease(self, address);
            if has_lease { lease.lost().await } else { lease.acquired().await }
        }

        async fn leave(&self, address: &AgentAddress) -> Departure {
            match lease(self, address).release().await {
                None => Departure::Alone,
                Some(true) => Departure::OthersRemain,
                Some(false) => Departure::LastReplica,
            }
        }
    }
}
