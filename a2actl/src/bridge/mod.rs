//! The bridge, which keeps an agent of any framework on a broker and takes its calls there.
//!
//! This file follows whether the agent answers, and `executor` passes each turn on. It depends on
//! the public parts of the server, the client and the registry, and on no command.

mod executor;

use std::sync::Arc;
use std::time::Duration;

use a2akit_client::{A2AClient, AgentCardResolver, ClientBuilder, Network, UrlAgentCardResolver};
use a2akit_core::{A2AError, AgentCard, ErrorKind};
use a2akit_mqtt_registry::{
    AgentAddress, AgentStatus, BrokerOptions, CardEditor, Directory, Query, RegistrationOptions,
};
use a2akit_server::storage::InMemoryStorage;
use a2akit_server::{A2AServer, ServerHandle};
use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::executor::Forwarder;
use crate::relayed_card::without_direct_access;

/// Going offline fails the turns that are running, so one missed answer is not enough.
const FAILURES_UNTIL_OFFLINE: u32 = 3;

/// One agent's bridge.
pub(crate) struct Bridge<'a> {
    pub agent: UrlAgentCardResolver,
    pub client: ClientBuilder,
    pub address: AgentAddress,
    pub broker: BrokerOptions,
    /// The pause between two requests for the agent's card.
    pub interval: Duration,
    /// Adds the settings for who may call.
    pub configure: &'a (dyn Fn(A2AServer) -> Result<A2AServer> + Sync),
    /// Is told each time that the agent begins or ceases to answer.
    pub report: fn(&AgentAddress, AgentStatus),
}

/// What a bridge has while its agent answers.
struct Online {
    server: ServerHandle,
    /// The agent's own card, as it was last fetched.
    card: AgentCard,
    client: watch::Sender<A2AClient>,
}

impl Bridge<'_> {
    /// Runs until `stop`, or until it finds a setting that is wrong, and then clears the card.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let network = Network::new(self.client.clone())?;
        // Each time the agent comes back it gets a new server, with the same tasks.
        let storage = Arc::new(InMemoryStorage::default());
        let mut online: Option<Online> = None;
        let mut has_registered = false;
        let mut failures: u32 = 0;
        let mut outcome = Ok(());
        loop {
            self.agent.expire();
            let Some(fetched) = stop.run_until_cancelled(self.agent.fetch(&network)).await else {
                break;
            };
            let step = match fetched {
                Ok(document) => self.publish(document.into_card(), &mut online, &storage).await,
                Err(error) => Err(Failure::Passing(error)),
            };
            match step {
                Ok(()) => (has_registered, failures) = (true, 0),
                Err(Failure::Passing(error)) => {
                    failures = failures.saturating_add(1);
                    if failures == 1 {
                        tracing::warn!("{}: {error}", self.address);
                    }
                    if let Some(gone) = online.take_if(|_| failures >= FAILURES_UNTIL_OFFLINE) {
                        gone.server.shutdown().await;
                        (self.report)(&self.address, AgentStatus::Offline);
                    }
                }
                Err(Failure::Setting(error)) => {
                    outcome = Err(error);
                    break;
                }
            }
            stop.run_until_cancelled(tokio::time::sleep(self.interval)).await;
        }
        if let Some(online) = online {
            online.server.shutdown().await;
        }
        if has_registered && let Err(error) = self.clear_card().await {
            tracing::warn!("the card of {} was not cleared: {error}", self.address);
        }
        outcome.with_context(|| format!("{} cannot be bridged", self.address))
    }

    /// Puts the agent online with this card, unless it is already.
    async fn publish(
        &self,
        card: AgentCard,
        online: &mut Option<Online>,
        storage: &Arc<InMemoryStorage>,
    ) -> Result<(), Failure> {
        if online.as_ref().is_some_and(|online| online.card == card) {
            return Ok(());
        }
        let client = self.client.clone().resolve(self.agent.clone()).await;
        let client = client.map_err(Failure::Passing)?;
        let mut published = without_direct_access(card.clone());
        published.capabilities.extensions.clear();
        if let Some(online) = online {
            online.server.set_card(published).await.map_err(Failure::Passing)?;
            online.client.send_replace(client);
            online.card = card;
            return Ok(());
        }

        let (client, current_client) = watch::channel(client);
        let registration = RegistrationOptions::new(&self.broker, self.address.clone());
        let server = A2AServer::new(Forwarder { client: current_client }, published)
            .storage(storage.clone())
            .registry_options(registration.keep_card_at_shutdown(true));
        let server = (self.configure)(server).map_err(Failure::Setting)?;
        let server = server.start_without_http().await.map_err(Failure::of_start)?;
        *online = Some(Online { server, card, client });
        (self.report)(&self.address, AgentStatus::Online);
        Ok(())
    }

    /// A card that is online by now is that of the bridge which has replaced this one.
    async fn clear_card(&self) -> Result<(), A2AError> {
        let query = Query::address(self.address.clone());
        let card = Directory::connect_filtered(&self.broker, query).await?.get(&self.address);
        if card.is_some_and(|card| card.status != AgentStatus::Online) {
            CardEditor::new(&self.broker).delete(&self.address).await?;
        }
        Ok(())
    }
}

enum Failure {
    /// The agent does not answer or its card is unusable, which can change.
    Passing(A2AError),
    /// The bridge's own settings are wrong.
    Setting(anyhow::Error),
}

impl Failure {
    fn of_start(error: A2AError) -> Self {
        match error.kind() {
            ErrorKind::InvalidConfig | ErrorKind::Unauthenticated | ErrorKind::PermissionDenied => {
                Self::Setting(error.into())
            }
            _ => Self::Passing(error),
        }
    }
}
