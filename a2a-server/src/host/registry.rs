//! Publishing a server's cards, and connecting its agents to their brokers.

use std::sync::Arc;

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{AgentAddress, Departure, Registration, RegistrationOptions};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::join_all;

use super::Host;
use crate::binding::mqtt::MqttBinding;
use crate::endpoint::Endpoint;

/// The processes that serve one agent under one address.
#[async_trait]
pub(crate) trait Replicas: Send + Sync {
    /// Counts this process among them.
    async fn join(&self, address: &AgentAddress);

    /// Says that this process is going, and learns whether it is the last.
    async fn leave(&self) -> Departure;
}

/// How one agent is to be registered.
pub(crate) struct Registry {
    pub(crate) agent: Arc<Endpoint>,
    pub(crate) options: RegistrationOptions,
    /// `None` for a handler that knows of no replicas.
    pub(crate) replicas: Option<Arc<dyn Replicas>>,
}

impl Registry {
    async fn register(&self, host: &Arc<Host>) -> Result<Registration, A2AError> {
        let binding = Arc::new(MqttBinding::new(self.agent.clone()));
        let mut options = self.options.clone();
        if self.agent.cards.load().broker.is_some() {
            options = options.serve(binding.clone());
        }
        let (host, agent) = (host.clone(), self.agent.clone());
        let registration = Registration::start(options, move |own_ip| {
            let site_url = host.url(own_ip);
            binding.set_site_url(&site_url);
            agent.card(&site_url)
        })
        .await?;
        let refresher = registration.card_refresher();
        _ = self.agent.publish_card.set(Box::new(move || {
            let refresher = refresher.clone();
            async move { refresher.refresh().await }.boxed()
        }));
        if let Some(meters) = &self.agent.meters {
            meters.follow(&registration);
        }
        Ok(registration)
    }
}

/// A server's registrations, in the order of its agents.
#[derive(Default)]
pub(crate) struct Registrations {
    running: Vec<Registration>,
    /// What each of `running` was started from.
    registries: Vec<Registry>,
}

impl Registrations {
    /// Registers every agent at once. After an error, those that did register must be shut down.
    pub(crate) async fn start(
        &mut self,
        host: &Arc<Host>,
        registries: Vec<Registry>,
    ) -> Result<(), A2AError> {
        for registry in &registries {
            if let Some(replicas) = &registry.replicas {
                replicas.join(registry.options.address()).await;
            }
        }
        let outcomes = join_all(registries.iter().map(|registry| registry.register(host))).await;
        let mut result = Ok(());
        for (registry, outcome) in registries.into_iter().zip(outcomes) {
            match outcome {
                Ok(registration) => {
                    self.running.push(registration);
                    self.registries.push(registry);
                }
                Err(error) => result = result.and(Err(error)),
            }
        }
        result
    }

    pub(crate) fn all(&self) -> &[Registration] {
        &self.running
    }

    pub(crate) fn of(&self, agent: &Arc<Endpoint>) -> Option<&Registration> {
        let index = self.registries.iter().position(|it| Arc::ptr_eq(&it.agent, agent))?;
        self.running.get(index)
    }

    /// Withdraws every card, then runs `drain`, and only then disconnects, so that the calls that
    /// came through a broker are still answered.
    pub(crate) async fn shutdown_around(self, drain: impl Future<Output = ()>) {
        let drain = drain.shared();
        let all_withdrawn = tokio::sync::Barrier::new(self.running.len());
        let leave = async |(registration, registry): (Registration, Registry)| {
            let departure = match &registry.replicas {
                Some(replicas) => replicas.leave().await,
                None => Departure::Alone,
            };
            let work = all_withdrawn.wait().then(|_| drain.clone());
            registration.shutdown_around(departure, work).await;
        };
        join_all(self.running.into_iter().zip(self.registries).map(leave)).await;
        drain.await;
    }
}
