//! Checking a whole server's settings, and starting it or turning it into a router.

use std::net::SocketAddr;
use std::sync::Arc;

use a2akit_core::A2AError;
use tokio::task::JoinSet;

use super::assembly::{BuiltAgent, Mounting};
use super::running::RunningServer;
use super::{A2AServer, HostSettings, RunningAgent, ServerHandle};
use crate::binding::http::{Reach, Site};
use crate::endpoint::AgentTable;
use crate::host::{self, Extras, Host, Listener};
use crate::tls::tls_acceptor;

/// A server that is built and has not started.
struct BuiltServer {
    site: Arc<Site>,
    /// The main agent comes first.
    agents: Vec<BuiltAgent>,
    mounting: Mounting,
    extras: Extras,
}

impl HostSettings {
    /// Whether there is a setting that means nothing without an HTTP port.
    pub(super) fn needs_listener(&self) -> bool {
        self.metrics.is_some()
            || self.routes.is_some()
            || !self.cors_origins.is_empty()
            || !self.shutdown_notice.is_zero()
    }
}

impl A2AServer {
    /// With no address, the agents are called only through their brokers.
    pub(super) async fn listen(
        self,
        address: Option<SocketAddr>,
    ) -> Result<ServerHandle, A2AError> {
        let settings = &self.settings.host;
        let (shutdown_notice, serves_metrics) =
            (settings.shutdown_notice, settings.metrics.is_some());
        let tls = settings.tls_files.as_ref().map(|(chain, key)| tls_acceptor(chain, key));
        let tls = tls.transpose()?;
        let is_exposed = address.is_some_and(|it| !it.ip().to_canonical().is_loopback());
        let reach = match address {
            Some(address) if is_exposed && !self.settings.access.admits_strangers() => {
                return Err(A2AError::invalid_config(format!(
                    "anyone who can reach {address} could call this agent: \
                     listen on 127.0.0.1, set an authenticator, or say allow_anonymous"
                )));
            }
            Some(_) => self.reach(is_exposed)?,
            None if settings.needs_listener() => {
                return Err(A2AError::invalid_config(
                    "served metrics, CORS, routes and a shutdown notice need an HTTP listener",
                ));
            }
            None => Reach::Public(String::new()),
        };
        let BuiltServer { site, agents, mounting, extras } = self.build_server(reach)?;
        #[cfg(feature = "mqtt")]
        if address.is_none() && agents.iter().any(|it| it.endpoint.cards.load().broker.is_none()) {
            return Err(A2AError::invalid_config(
                "with no HTTP listener an agent needs a registry, and on a remote broker also an \
                 authenticator with mqtts://, or allow_anonymous",
            ));
        }

        // The port comes first, so that a server which cannot listen takes up no stored work.
        let (socket, address) = address.map(host::bind).transpose()?.unzip();
        for agent in &agents {
            if let Err(error) = agent.endpoint.handler.start().await {
                site.agents.shutdown().await;
                return Err(error);
            }
        }
        let endpoint = site.agents.main().clone();
        let host = Arc::new(Host { site, address, is_stopping: false.into() });
        let listener = Listener::start(&host, socket, tls, extras);
        let server = Arc::new(RunningServer { host, mounting: mounting.into() });
        let handle = ServerHandle {
            agent: RunningAgent { server, endpoint },
            listener,
            #[cfg(feature = "mqtt")]
            registrations: Default::default(),
            background: JoinSet::new(),
            triggers: Default::default(),
            shutdown_notice,
            serves_metrics,
        };
        handle.finish_start(agents).await
    }

    pub(super) fn into_router(self) -> Result<axum::Router, A2AError> {
        let settings = &self.settings.host;
        let mounted = settings.mounted.iter().map(|(_, agent)| agent);
        let problem = if settings.tls_files.is_some() {
            "a router cannot end TLS; use start or serve, or leave TLS to the application"
        } else if !settings.shutdown_notice.is_zero() {
            "a router has no probes and no shutdown to give notice of; use start or serve, or \
             leave the notice to the application"
        } else if settings.routes.is_some() {
            "a router takes no further routes; merge them into the application"
        } else if mounted.chain([&self]).any(Self::needs_start) {
            "a router cannot register or run background work; use start or serve, or start a \
             Registration beside it"
        } else {
            let reach = self.reach(self.settings.access.admits_strangers())?;
            let BuiltServer { site, extras, .. } = self.build_server(reach)?;
            return Ok(host::application_router(&site, extras));
        };
        Err(A2AError::invalid_config(problem))
    }

    fn reach(&self, is_exposed: bool) -> Result<Reach, A2AError> {
        match &self.settings.host.public_url {
            Some(url) => Reach::public(url),
            None if is_exposed => Ok(Reach::AnyHost),
            None => Ok(Reach::Loopback),
        }
    }

    fn build_server(mut self, reach: Reach) -> Result<BuiltServer, A2AError> {
        let settings = std::mem::take(&mut self.settings.host);
        let extras = Extras {
            metrics: settings.metrics.transpose()?.unwrap_or_default(),
            own: settings.routes,
            cors: host::cors_layer(&settings.cors_origins)?,
        };
        let mut mounting = Mounting::new(&self, reach.public_url());
        let main = mounting.build_main(self)?;
        let table = AgentTable::new(main.endpoint.clone());
        let mut agents = vec![main];
        for (name, agent) in settings.mounted {
            let built = mounting.build(&name, agent)?;
            table.insert(built.endpoint.clone())?;
            agents.push(built);
        }
        let scheme = if settings.tls_files.is_some() { "https" } else { "http" };
        let site = Arc::new(Site { agents: table, reach, scheme });
        Ok(BuiltServer { site, agents, mounting, extras })
    }
}

impl ServerHandle {
    async fn finish_start(mut self, agents: Vec<BuiltAgent>) -> Result<Self, A2AError> {
        let Err(refusal) = self.start_agents(agents).await else { return Ok(self) };
        // The port is free again by the time the caller sees the error.
        self.shutdown_notice = std::time::Duration::ZERO;
        self.shutdown().await;
        Err(refusal)
    }

    /// Registers the agents, and then begins their triggers and their background work.
    async fn start_agents(&mut self, agents: Vec<BuiltAgent>) -> Result<(), A2AError> {
        #[cfg(feature = "mqtt")]
        let mut agents = agents;
        #[cfg(feature = "mqtt")]
        {
            let registries = agents.iter_mut().filter_map(|agent| agent.registry.take()).collect();
            self.registrations.start(self.agent.host(), registries).await?;
        }
        for BuiltAgent { endpoint, background, triggers, .. } in agents {
            #[cfg(feature = "mqtt")]
            if let (Some(broker), Some(registration)) =
                (&triggers.broker, self.registrations.of(&endpoint))
            {
                _ = broker.publisher.set(registration.event_publisher());
            }
            let name = endpoint.cards.load().card.name.clone();
            let agent = RunningAgent { server: self.agent.server.clone(), endpoint };
            self.triggers.start(triggers, &agent.local(), &name).await?;
            for work in background {
                self.background.spawn(work.into_inner()(agent.clone()));
            }
        }
        Ok(())
    }
}
