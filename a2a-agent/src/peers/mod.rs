//! The agents on a broker, as a model's tools.

mod catalog;
mod delegation;
mod remote;

use std::collections::HashMap;
use std::sync::Arc;

use a2akit_client::{A2AClient, ClientBuilder, RegistryAgentCardResolver};
use a2akit_core::A2AError;
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, AgentStatus, Directory, Query};
use a2akit_server::RequestContext;
use parking_lot::Mutex;

pub(crate) use self::delegation::{Delegation, PeerTool};
pub(crate) use self::remote::{RemoteTask, Unfinished, render};

/// The key in a message's metadata that says how often its request has been delegated.
const HOPS: &str = "a2akit.hops";
const KEPT_CLIENTS: usize = 256;

/// Where a run stands in a chain of agents.
#[derive(Clone, Default)]
pub(crate) struct Position {
    own_address: Option<AgentAddress>,
    hops: u64,
}

impl Position {
    pub(crate) fn of(context: &RequestContext) -> Self {
        // As a float, since protobuf turns every number in metadata into one.
        let hops = context.message().metadata.get(HOPS).and_then(|hops| hops.as_f64());
        Self { own_address: context.address().cloned(), hops: hops.unwrap_or_default() as u64 }
    }
}

/// A client, with the entry that it was made from.
type KeptClient = (Option<Arc<AgentEntry>>, A2AClient);

#[derive(Clone)]
pub(crate) struct Peers {
    directory: Directory,
    query: Query,
    clients: Arc<Mutex<HashMap<AgentAddress, KeptClient>>>,
}

impl Peers {
    pub(crate) fn new(directory: Directory, query: Query) -> Self {
        Self { directory, query, clients: Arc::default() }
    }

    pub(crate) fn without_clients(self) -> Self {
        Self::new(self.directory, self.query)
    }

    /// The agents that may be called now.
    fn online(&self, position: &Position) -> Vec<Arc<AgentEntry>> {
        let mut agents = self.directory.list(&self.query.clone().and_status(AgentStatus::Online));
        agents.retain(|agent| Some(&agent.address) != position.own_address.as_ref());
        agents
    }

    /// A client for one agent. It is kept for its connections until the agent's card changes.
    async fn client(
        &self,
        address: &AgentAddress,
        builder: &ClientBuilder,
    ) -> Result<A2AClient, A2AError> {
        let entry = self.directory.get(address);
        if let Some((_, client)) = self.clients.lock().get(address).filter(|it| it.0 == entry) {
            return Ok(client.clone());
        }
        let query = self.query.clone().and_address(address.clone());
        let resolver = RegistryAgentCardResolver::new(&self.directory, query);
        let client = builder.clone().resolve(resolver).await?;
        let mut clients = self.clients.lock();
        if clients.len() >= KEPT_CLIENTS {
            clients.clear();
        }
        clients.insert(address.clone(), (entry, client.clone()));
        Ok(client)
    }
}
