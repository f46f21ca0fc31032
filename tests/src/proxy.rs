use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// What a [`Proxy`] does to one connection.
#[derive(Clone, Copy)]
pub enum Cut {
    /// Nothing.
    Never,
    /// Closes it after this many bytes from the server.
    After(u64),
    /// Resets it after this many bytes from the server.
    ResetAfter(u64),
}

/// A TCP proxy on loopback that cuts connections. Dropping it closes them all.
pub struct Proxy {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
    _accepting: JoinSet<()>,
}

impl Proxy {
    /// `plan` is asked for each connection, with its number.
    pub async fn start(
        server: SocketAddr,
        mut plan: impl FnMut(usize) -> Cut + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, connections) =
            (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (count, mut accepting) = (connections.clone(), JoinSet::new());
        accepting.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, server, plan(count.fetch_add(1, SeqCst))));
            }
        });
        Self { address, connections, _accepting: accepting }
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr, cut: Cut) -> std::io::Result<u64> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let allowed = match cut {
        Cut::Never => u64::MAX,
        Cut::After(bytes) => bytes,
        Cut::ResetAfter(bytes) => client.set_zero_linger().map(|()| bytes)?,
    };
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let mut from_server = from_server.take(allowed);
    tokio::select! {
        sent = tokio::io::copy(&mut from_client, &mut to_server) => sent,
        returned = tokio::io::copy(&mut from_server, &mut to_client) => returned,
    }
}
