//! Accepting connections, until the server stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use tokio::net::{TcpListener, TcpSocket, ToSocketAddrs};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Host;
use super::connection::ConnectionServer;
use super::routes::{Extras, Routes};

/// Room for a burst of connections. The system may allow less.
const BACKLOG: u32 = 4096;
/// How long callers get to read their last replies, once every turn has ended.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) async fn resolve(address: impl ToSocketAddrs) -> Result<SocketAddr, A2AError> {
    let wrong = || A2AError::invalid_config("the address to listen on must be like 127.0.0.1:8080");
    let found =
        tokio::net::lookup_host(address).await.map_err(|cause| wrong().with_source(cause))?;
    // For a name such as localhost, IPv4 is what every client tries.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(wrong)
}

pub(crate) fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), A2AError> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this option would let another process take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?, bound))
    };
    listen().map_err(|cause: std::io::Error| {
        A2AError::invalid_config(format!("cannot listen on {address}: {cause}"))
    })
}

/// The task that accepts a server's connections. Dropping this stops it in the background.
pub(crate) struct Listener {
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<()>,
}

impl Listener {
    /// With no socket, the task only waits to shut the agents down.
    pub(crate) fn start(
        host: &Arc<Host>,
        socket: Option<TcpListener>,
        tls: Option<TlsAcceptor>,
        extras: Extras,
    ) -> Self {
        let (stop, stop_requested) = oneshot::channel();
        let site = host.site.clone();
        let routes = Routes::new(host, extras);
        let server = Arc::new(ConnectionServer::new(routes, tls, &site.agents.main().limits));
        let stopped = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            tokio::select! {
                _ = stop_requested => {}
                () = accept(socket, &server, &mut connections) => {}
            }
            server.stop();
            site.agents.shutdown().await;
            close(connections).await;
        });
        Self { stop, stopped }
    }

    /// Closes the port, shuts the agents down, and then closes the connections.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        _ = self.stopped.await;
    }
}

async fn accept(
    socket: Option<TcpListener>,
    server: &Arc<ConnectionServer>,
    connections: &mut JoinSet<()>,
) {
    let Some(socket) = socket else { return std::future::pending().await };
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = socket.accept() => match accepted {
                Ok((stream, peer_address)) => {
                    connections.spawn(server.clone().serve(stream, peer_address));
                }
                Err(cause) => {
                    // Most likely there are no file descriptors left, which passes.
                    tracing::warn!("cannot accept a connection: {cause}");
                    sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
}

async fn close(mut connections: JoinSet<()>) {
    let all_ended = async { while connections.join_next().await.is_some() {} };
    if timeout(FLUSH_TIMEOUT, all_ended).await.is_err() {
        tracing::warn!("closing {} connections whose calls have not ended", connections.len());
    }
    connections.shutdown().await;
}
