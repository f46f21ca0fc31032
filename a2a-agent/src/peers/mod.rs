//! Other agents, as a model's tools.
//!
//! `tools` says what the model is offered and whom its request is for, `catalog` what it reads of
//! cards, and `call` sends the request by a workflow's call.

mod call;
mod catalog;
mod tools;

use std::sync::Arc;

use a2akit_client::{A2AClient, ClientBuilder};
use a2akit_mqtt_registry::{AgentEntry, AgentStatus, Directory, Query};
use a2akit_server::Peers;

pub(crate) use self::call::{PeerAnswer, PeerCall};
pub(crate) use self::tools::{PeerAction, PeerRequest, PeerTarget, PeerTool};
use crate::context::RequestInfo;

/// Which agents may be called, and how.
#[derive(Clone)]
pub(crate) struct PeerSettings {
    offered: Option<(Directory, Query)>,
    /// The peers that were given as clients, each under a name of its own.
    fixed: Vec<(String, A2AClient)>,
    pub(crate) clients: Peers,
    pub(crate) listed: usize,
    pub(crate) reply_bytes: usize,
    pub(crate) max_hops: u64,
}

impl PeerSettings {
    pub(crate) fn new(client: ClientBuilder) -> Self {
        let clients = Peers::new().client(client);
        Self {
            offered: None,
            fixed: Vec::new(),
            clients,
            listed: 8,
            reply_bytes: 256 << 20,
            max_hops: 4,
        }
    }

    pub(crate) fn set_directory(&mut self, directory: Directory, query: Query) {
        self.clients = self.clients.clone().directory(directory.clone());
        self.offered = Some((directory, query));
    }

    pub(crate) fn set_client(&mut self, client: ClientBuilder) {
        self.clients = self.clients.clone().client(client);
    }

    pub(crate) fn add_client(&mut self, client: A2AClient) {
        let stem = Some(client.card().name.clone()).filter(|name| !name.is_empty());
        let stem = stem.unwrap_or_else(|| "peer".into());
        let mut name = stem.clone();
        for number in 2.. {
            if self.fixed.iter().all(|(taken, _)| *taken != name) {
                break;
            }
            name = format!("{stem}_{number}");
        }
        self.fixed.push((name, client));
    }

    pub(crate) fn is_set(&self) -> bool {
        self.offered.is_some() || !self.fixed.is_empty()
    }

    /// The broker's agents that may be called now, for this request: those that are online, and
    /// then those whose status is unknown.
    fn online(&self, request: &RequestInfo) -> Vec<Arc<AgentEntry>> {
        let offered = self.offered.as_ref().filter(|_| request.hops < self.max_hops);
        let Some((directory, query)) = offered else { return Vec::new() };
        let mut agents = directory.list(query);
        agents.retain(|agent| agent.likely_status() != AgentStatus::Offline);
        agents.retain(|agent| Some(&agent.address) != request.own_address.as_ref());
        agents
    }
}
