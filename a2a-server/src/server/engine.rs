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
#[async_trait::async_trait]
impl crate::host::Replicas for Engine {
    async fn join(&self, address: &a2akit_mqtt_registry::AgentAddress) {
        let environment = self.environment();
        // If this fails, the replica leaves as if it were the last.
        _ = environment.storage.try_lease(&format!("registration {address}")).await;
    }

    async fn leave(&self) -> a2akit_mqtt_registry::Departure {
        use a2akit_mqtt_registry::Departure;

        let environment = self.environment();
        let Some(broker) = environment.broker.get() else { return Departure::Alone };
        let address = broker.registry.address();
        match environment.storage.release_lease(&format!("registration {address}")).await {
            None => Departure::Alone,
            Some(true) => Departure::OthersRemain,
            Some(false) => Departure::LastReplica,
        }
    }
}
