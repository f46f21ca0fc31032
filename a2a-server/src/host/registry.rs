//! Publishing a server's cards, and connecting its agents to their brokers.

use std::sync::Arc;

use a2akit_core::{A2AError, Id};
use a2akit_mqtt_registry::{AgentAddress, Departure, Registration, RegistrationOptions};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Host;
use crate::binding::mqtt::MqttBinding;
use crate::endpoint::Endpoint;

/// The processes that serve one agent from one task store. A lease in the store chooses which of them
/// holds the agent's address. A process that has a store to itself always has the lease.
#[async_trait]
pub(crate) trait Replicas: Send + Sync {
    /// An id that they all have, and no other process.
    fn store_id(&self) -> Option<Id>;

    /// Counts this process among them, and tells whether it has the lease.
    async fn join(&self, address: &AgentAddress) -> bool;

    /// Returns once it is no longer true that this process has the lease, or lacks it.
    async fn lease_changed(&self, address: &AgentAddress, has_lease: bool);

    /// Gives the lease up, and learns whether this process is the last.
    async fn leave(&self, address: &AgentAddress) -> Departure;
}

/// How one agent is to be registered.
pub(crate) struct Registry {
    pub(crate) agent: Arc<Endpoint>,
    pub(crate) options: RegistrationOptions,
    /// `None` for a handler that knows of no replicas.
    pub(crate) replicas: Option<Arc<dyn Replicas>>,
}

/// What a running registration was started from.
struct Started {
    registry: Registry,
    /// The task that tells the registration of changes to the lease.
    lease_follower: JoinSet<()>,
}

impl Started {
    async fn join(mut registry: Registry) -> Self {
        let mut lease_follower = JoinSet::new();
        let Some(replicas) = registry.replicas.clone() else {
            return Self { registry, lease_follower };
        };
        let address = registry.options.address().clone();
        let mut has_lease = replicas.join(&address).await;
        let (tell, lease) = watch::channel(has_lease);
        registry.options = registry.options.lease(lease);
        lease_follower.spawn(async move {
            loop {
                replicas.lease_changed(&address, has_lease).await;
                has_lease = !has_lease;
                tell.send_replace(has_lease);
            }
        });
        Self { registry, lease_follower }
    }

    async fn leave(mut self) -> Departure {
        // It would take the lease again.
        self.lease_follower.shutdown().await;
        match &self.registry.replicas {
            Some(replicas) => replicas.leave(self.registry.options.address()).await,
            None => Departure::Alone,
        }
    }
}

impl Registry {
    async fn register(&self, host: &Arc<Host>) -> Result<Registration, A2AError> {
        let store_id = self.replicas.as_ref().and_then(|replicas| replicas.store_id());
        let binding = Arc::new(MqttBinding::new(self.agent.clone(), store_id));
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
    /// One for each of `running`.
    started: Vec<Started>,
}

impl Registrations {
    /// Registers every agent at once. After an error, those that did register must be shut down.
    pub(crate) async fn start(
        &mut self,
        host: &Arc<Host>,
        registries: Vec<Registry>,
    ) -> Result<(), A2AError> {
        let starting = registries.into_iter().map(|registry| async {
            let started = Started::join(registry).await;
            (started.registry.register(host).await, started)
        });
        let mut result = Ok(());
        for (outcome, started) in join_all(starting).await {
            match outcome {
                Ok(registration) => {
                    self.running.push(registration);
                    self.started.push(started);
                }
                Err(error) => {
                    started.leave().await;
                    result = result.and(Err(error));
                }
            }
        }
        result
    }

    pub(crate) fn all(&self) -> &[Registration] {
        &self.running
    }

    pub(crate) fn of(&self, agent: &Arc<Endpoint>) -> Option<&Registration> {
        let index = self.started.iter().position(|it| Arc::ptr_eq(&it.registry.agent, agent))?;
        self.running.get(index)
    }

    /// Withdraws every card, then runs `drain`, and only then disconnects, so that the calls that
    /// came through a broker are still answered.
    pub(crate) async fn shutdown_around(self, drain: impl Future<Output = ()>) {
        let drain = drain.shared();
        let all_withdrawn = tokio::sync::Barrier::new(self.running.len());
        let leave = async |(registration, started): (Registration, Started)| {
            let departure = started.leave().await;
            let work = all_withdrawn.wait().then(|_| drain.clone());
            registration.shutdown_around(departure, work).await;
        };
        join_all(self.running.into_iter().zip(self.started).map(leave)).await;
        drain.await;
    }
}
