//! What a program can do with an agent while it runs.

use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard};

use super::A2AServer;
use super::assembly::Mounting;
use crate::LocalAgent;
use crate::endpoint::Endpoint;
use crate::host::Host;

/// An agent of a running server. Clones are cheap, and none keeps the server running.
///
/// A [`ServerHandle`](crate::ServerHandle) has these methods for its main agent, and
/// [`A2AServer::while_running`] gives one to background work.
#[derive(Clone)]
pub struct RunningAgent {
    pub(super) server: Arc<RunningServer>,
    pub(super) endpoint: Arc<Endpoint>,
}

pub(super) struct RunningServer {
    pub(super) host: Arc<Host>,
    pub(super) mounting: parking_lot::Mutex<Mounting>,
}

impl RunningAgent {
    pub(super) fn host(&self) -> &Arc<Host> {
        &self.server.host
    }

    /// The URL to give a client: the public one, or else one that works from this machine. For a
    /// server with no HTTP listener, it is the broker's.
    pub fn url(&self) -> String {
        let site_url = self.host().local_url();
        if site_url.is_empty() {
            return self.card().supported_interfaces.pop().map(|it| it.url).unwrap_or_default();
        }
        self.endpoint.place(&site_url).base_url()
    }

    /// The card, as a caller on this machine gets it.
    pub fn card(&self) -> AgentCard {
        self.endpoint.card(&self.host().local_url())
    }

    /// Replaces the card, on HTTP and on the broker. Write it as for [`A2AServer::new`]: the server
    /// completes and signs it again. Later calls are checked against it.
    ///
    /// # Errors
    ///
    /// The broker refuses the card, or it is not fit to be registered. The old card then stays.
    pub async fn set_card(&self, card: AgentCard) -> Result<(), A2AError> {
        self.endpoint.replace_card(card, self.host().site.reach.public_url()).await
    }

    /// Calls the agent from within this process, past its authenticators and through its layers.
    /// The caller is anonymous until you name one with [`LocalAgent::as_caller`].
    pub fn local(&self) -> LocalAgent {
        LocalAgent::of(self.endpoint.clone())
    }

    /// A client that calls the agent from within this process, as `caller`. See [`local`](Self::local).
    #[cfg(feature = "client")]
    pub fn client(&self, caller: crate::Caller) -> a2akit_client::A2AClient {
        self.local().as_caller(caller).client()
    }

    /// Finds the caller by this agent's authenticators, for [further routes](A2AServer::routes).
    ///
    /// # Errors
    ///
    /// No authenticator admits these headers.
    pub async fn authenticate(&self, headers: &http::HeaderMap) -> Result<crate::Caller, A2AError> {
        self.endpoint.authenticate(headers).await
    }

    /// The agent that is mounted on this server under `name`.
    pub fn mounted(&self, name: &str) -> Option<Self> {
        let endpoint = self.host().site.agents.get(name)?;
        Some(Self { server: self.server.clone(), endpoint })
    }

    /// Adds an agent to this server, as [`A2AServer::mount`] does before the start.
    ///
    /// # Errors
    ///
    /// As at the start. An agent that is added now can have no registry and no background work.
    pub async fn mount(&self, name: &str, agent: A2AServer) -> Result<Self, A2AError> {
        let agents = &self.host().site.agents;
        if agent.needs_start() {
            return Err(A2AError::invalid_config(format!(
                "the agent {name:?} has a registry or background work, so mount it before the start"
            )));
        }
        let endpoint = self.server.mounting.lock().build(name, agent)?.endpoint;
        let started = endpoint.handler.start().await;
        if let Err(error) = started.and_then(|()| agents.insert(endpoint.clone())) {
            endpoint.handler.shutdown().await;
            self.server.mounting.lock().forget(name);
            return Err(error);
        }
        Ok(Self { server: self.server.clone(), endpoint })
    }

    /// Removes a mounted agent. It gets no new calls, and shuts down as it would with the server.
    ///
    /// # Errors
    ///
    /// No agent has this name, or the agent has a registry or background work.
    pub async fn unmount(&self, name: &str) -> Result<(), A2AError> {
        self.server.mounting.lock().check_removable(name)?;
        let missing = || A2AError::invalid_config(format!("no agent is mounted as {name:?}"));
        let endpoint = self.host().site.agents.remove(name).ok_or_else(missing)?;
        self.server.mounting.lock().forget(name);
        endpoint.handler.shutdown().await;
        Ok(())
    }
}

impl fmt::Debug for RunningAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("RunningAgent").field(&self.url()).finish()
    }
}
