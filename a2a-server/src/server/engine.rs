//! Building the engine that runs an executor.

use std::sync::Arc;

use super::Settings;
use crate::AgentExecutor;
use crate::engine::{Engine, EngineHandler};
use crate::storage::InMemoryStorage;
use crate::telemetry::Meters;
use crate::webhook::Poster;

pub(super) fn build(
    executor: Box<dyn AgentExecutor>,
    settings: &Settings,
    meters: Option<Arc<Meters>>,
) -> Arc<EngineHandler> {
    let storage = settings.storage.clone().unwrap_or_else(|| Arc::new(InMemoryStorage::default()));
    let poster = Poster::new(settings.webhook_hosts.clone());
    Arc::new(EngineHandler(Engine::new(executor, storage, settings.limits.clone(), poster, meters)))
}

#[cfg(feature = "mqtt")]
#[async_trait::async_trait]
impl crate::host::Replicas for EngineHandler {
    async fn join(&self, address: &a2akit_mqtt_registry::AgentAddress) {
        _ = self.0.address.set(address.clone());
        if let Some(coordinator) = self.0.coordinator() {
            coordinator.enlist(address.as_str()).await;
        }
    }

    async fn leave(&self) -> a2akit_mqtt_registry::Departure {
        use a2akit_mqtt_registry::Departure;

        let Some(coordinator) = self.0.coordinator() else { return Departure::Alone };
        match coordinator.leave().await {
            None => Departure::Alone,
            Some(true) => Departure::OthersRemain,
            Some(false) => Departure::LastReplica,
        }
    }
}
