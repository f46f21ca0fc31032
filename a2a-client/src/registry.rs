//! Finding agents on an MQTT broker.

use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::calls::CallTimeouts;
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, Directory, Query};
use async_trait::async_trait;

use crate::builder::ClientBuilder;
use crate::client::A2AClient;
use crate::network::Network;
use crate::resolver::{AgentCardResolver, FoundAgent, Listing};

/// Finds the agents in a [`Directory`] that match a query, those that are online first.
#[derive(Clone, Debug)]
pub struct RegistryAgentCardResolver {
    directory: Directory,
    query: Query,
}

impl RegistryAgentCardResolver {
    /// A resolver for this query.
    pub fn new(directory: &Directory, query: Query) -> Self {
        Self { directory: directory.clone(), query }
    }
}

#[async_trait]
impl AgentCardResolver for RegistryAgentCardResolver {
    async fn resolve(&self, _: &Network) -> Result<Vec<FoundAgent>, A2AError> {
        let mut entries = self.directory.list(&self.query);
        if entries.is_empty() {
            // The card may be among those that the broker has yet to send.
            let completeness = tokio::select! {
                _ = self.directory.wait_for(&self.query) => Ok(()),
                completeness = self.directory.confirm_complete() => completeness,
            };
            entries = self.directory.list(&self.query);
            if entries.is_empty() {
                let problem = match completeness {
                    Ok(()) => format!("no agent on the broker has {}", self.query),
                    Err(cause) => format!("no agent that has {} is known, but {cause}", self.query),
                };
                return Err(A2AError::new(ErrorKind::AgentNotFound, problem));
            }
        }
        Ok(entries.iter().map(|entry| FoundAgent::listed(&self.directory, entry)).collect())
    }
}

impl FoundAgent {
    /// An agent of a directory, which can also be called through that directory's broker.
    pub fn listed(directory: &Directory, entry: &AgentEntry) -> Self {
        let listing = Listing { directory: directory.clone(), address: entry.address.clone() };
        Self { listing: Some(listing), ..Self::new(entry.address.as_str(), entry.document.clone()) }
    }
}

impl ClientBuilder {
    /// How long [`discover`](Self::discover) waits for an agent to appear. The default is 5 s.
    /// While the broker is still sending its cards, it also waits for the rest of those.
    pub fn discovery_timeout(mut self, timeout: Duration) -> Self {
        self.discovery_timeout = timeout;
        self
    }

    /// Lets credentials go through the broker, which can read them, to agents that are called there.
    /// Even then they go only over TLS or loopback.
    pub fn trust_broker(mut self) -> Self {
        self.trusts_broker = true;
        self
    }

    /// Sets the time-outs and retries of calls through the broker.
    pub fn mqtt_timeouts(mut self, timeouts: CallTimeouts) -> Self {
        self.mqtt_timeouts = timeouts;
        self
    }

    /// Takes the best agent that matches a query. See [`A2AClient::discover`].
    pub async fn discover(
        self,
        directory: &Directory,
        query: Query,
    ) -> Result<A2AClient, A2AError> {
        // The resolver reports it if none has appeared.
        _ = tokio::time::timeout(self.discovery_timeout, directory.wait_for(&query)).await;
        self.resolve(RegistryAgentCardResolver::new(directory, query)).await
    }
}

impl A2AClient {
    /// A client for the agents that match a query. It waits up to 5 s for one to appear.
    ///
    /// It prefers HTTP, and calls through the broker where there is nothing else or that cannot be
    /// reached. It calls online agents first, and turns to the next when it cannot connect. A
    /// message that may have been accepted, or that belongs to a conversation, never goes to a
    /// second agent.
    pub async fn discover(directory: &Directory, query: Query) -> Result<Self, A2AError> {
        Self::builder().discover(directory, query).await
    }

    /// The address of the agent that calls go to, if it was found on a broker. Keep it with a task's
    /// id to reach that task from another process, through [`Query::address`].
    pub fn address(&self) -> Option<AgentAddress> {
        self.route.peer().listing.as_ref().map(|listing| listing.address.clone())
    }
}
