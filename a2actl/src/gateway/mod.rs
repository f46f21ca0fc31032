//! The gateway, which gives each agent and each skill on a broker a URL.
//!
//! It is an [`A2AServer`] with one mounted [`Handler`] for each URL, and it stores no task.
//!
//! | Module | Job |
//! |---|---|
//! | `mounts`, `cards` | The URLs and their cards, as the directory changes |
//! | `search`, `guard` | The list at `/agents`, and who may use the routes that are no agent's |
//! | `relay` | The handler: which agent gets a call, and the call itself |
//! | `upstream` | Clients for agents, with the address guard and the credentials |
//! | `ids`, `errors` | What a caller sees of an agent's ids and errors |
//!
//! It depends on the public parts of the server, the client and the registry, and on no command.

mod cards;
mod errors;
mod guard;
mod ids;
mod mounts;
mod relay;
mod search;
mod upstream;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use a2akit_client::A2AClient;
use a2akit_core::{A2AError, AgentCard, ErrorKind, Request};
use a2akit_mqtt_registry::{AgentAddress, Directory};
use a2akit_server::{
    A2AServer, CallInfo, Caller, Handler, Limits, Reply, RunningAgent, ServerHandle,
};
use async_trait::async_trait;
use tokio::sync::watch;

pub(crate) use self::ids::IdKey;
use self::mounts::Mounts;
use self::relay::{Relay, Target};
pub(crate) use self::search::{Search, find_agents};
pub(crate) use self::upstream::Upstream;

/// What the handlers of all URLs share.
pub(crate) struct Gateway {
    directory: Directory,
    upstream: Upstream,
    key: IdKey,
    /// Each call in progress holds a receiver, so that a shutdown can wait for the last.
    open_calls: watch::Sender<()>,
    /// Is set once the agents are mounted, and never in a gateway that has no port.
    root: OnceLock<RunningAgent>,
}

impl Gateway {
    pub fn new(directory: Directory, upstream: Upstream, key: IdKey) -> Arc<Self> {
        let open_calls = watch::Sender::new(());
        Arc::new(Self { directory, upstream, key, open_calls, root: OnceLock::new() })
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// A client whose calls go as those of `caller` to the agent's URL do, rate limit included.
    pub async fn client(
        self: &Arc<Self>,
        address: &AgentAddress,
        caller: Caller,
    ) -> Result<A2AClient, A2AError> {
        let target = Target::Agent(address.clone());
        let agent = match self.root.get() {
            Some(root) => root.mounted(&target.path()).map(|agent| agent.local()),
            None => self.directory.get(address).map(|agent| {
                let relay = Relay { gateway: self.clone(), target };
                A2AServer::from_handler(relay, cards::of_agent(&agent)).local()
            }),
        };
        let agent = agent.ok_or_else(|| crate::source::not_registered(address))?;
        A2AClient::builder().retries(0).resolve(agent.as_caller(caller)).await
    }

    /// Starts serving. `configure` adds the server's settings, which every URL then has.
    pub async fn start(
        self: Arc<Self>,
        address: SocketAddr,
        configure: impl FnOnce(A2AServer) -> anyhow::Result<A2AServer>,
    ) -> anyhow::Result<ServerHandle> {
        let description = "Relays calls to the agents that are listed at /agents";
        let card = AgentCard::new("a2actl gateway", description, env!("CARGO_PKG_VERSION"));
        let (mounted, has_mounted) = tokio::sync::oneshot::channel();
        let server = A2AServer::from_handler(Root(self.clone()), card)
            .while_running(move |root| Mounts::new(self, root).follow(mounted));
        let server = configure(server)?.start(address).await?;
        has_mounted.await?;
        Ok(server)
    }
}

/// The handler at the gateway's own URL, which is no agent's.
struct Root(Arc<Gateway>);

#[async_trait]
impl Handler for Root {
    async fn call(&self, _call: CallInfo, _request: Request) -> Result<Reply, A2AError> {
        let problem = "this is a gateway: call /agents/ORG/UNIT/AGENT or /skills/ID below it";
        Err(A2AError::new(ErrorKind::UnsupportedOperation, problem))
    }

    fn is_ready(&self) -> bool {
        self.0.root.get().is_some()
    }

    async fn shutdown(&self) {
        let grace = Limits::default().shutdown_grace;
        _ = tokio::time::timeout(grace, self.0.open_calls.closed()).await;
    }
}
