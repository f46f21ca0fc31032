use std::fmt::Display;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::thread::JoinHandle;

use a2akit_core::{A2AError, ErrorKind};
use tokio::sync::oneshot;

use crate::{BrokerBuilder, CardRegistry, rmqtt_adapter};

/// A running broker. Dropping it stops it and frees its port.
#[derive(Debug)]
#[must_use = "the broker stops when this is dropped"]
pub struct Broker {
    local_addr: SocketAddr,
    scheme: &'static str,
    has_users: bool,
    registry: CardRegistry,
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Running {
    /// Blocks until the broker has closed its sockets.
    fn stop(self) {
        drop(self.stop);
        if self.thread.join().is_err() {
            tracing::error!("the broker's thread panicked");
        }
    }
}

impl Broker {
    /// Starts a broker on a loopback `HOST:PORT`. Port 0 takes any free port.
    ///
    /// It has the default settings and no users, and keeps its cards in memory.
    ///
    /// # Errors
    ///
    /// As for [`BrokerBuilder::start`].
    pub async fn start(address: impl Display) -> Result<Self, A2AError> {
        Self::builder(address).start().await
    }

    /// Prepares a broker on `HOST:PORT`, with settings other than the defaults.
    pub fn builder(address: impl Display) -> BrokerBuilder {
        BrokerBuilder::new(address.to_string())
    }

    pub(crate) async fn spawn(
        address: SocketAddr,
        options: BrokerBuilder,
    ) -> Result<Self, A2AError> {
        let scheme = if options.tls.is_some() { "mqtts" } else { "mqtt" };
        let has_users = !options.users.is_empty();
        let (stop, stopped) = oneshot::channel();
        let (report, listening) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("a2akit-broker".into())
            .spawn(move || rmqtt_adapter::run(address, options, report, stopped))
            .map_err(rmqtt_adapter::start_error)?;
        let (local_addr, registry) = listening.await.map_err(|_| {
            A2AError::new(ErrorKind::Internal, "the broker's thread ended while starting")
        })??;
        tracing::info!(address = %local_addr, "the MQTT broker is listening");
        Ok(Self {
            local_addr,
            scheme,
            has_users,
            registry,
            running: Some(Running { stop, thread }),
        })
    }

    /// The address that the broker is bound to.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// The cards, and the settings that govern them.
    pub fn registry(&self) -> &CardRegistry {
        &self.registry
    }

    /// Whether clients must log in.
    pub fn has_users(&self) -> bool {
        self.has_users
    }

    /// The URL by which a client on this machine reaches the broker.
    pub fn url(&self) -> String {
        let mut address = self.local_addr;
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        format!("{}://{address}", self.scheme)
    }

    /// Closes every connection, and returns once the port and the data directory are free.
    pub async fn shutdown(self) {
        // This fails only if the runtime is ending, which drops the broker too.
        let _ = tokio::task::spawn_blocking(move || drop(self)).await;
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            running.stop();
        }
    }
}
