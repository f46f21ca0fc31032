use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// A TCP proxy on loopback that gives each connection to the next replica, and passes over those
/// that refuse it. A client that keeps its connections stays with one replica. Dropping it closes
/// them all.
pub struct Balancer {
    address: SocketAddr,
    replicas: Arc<Mutex<Vec<SocketAddr>>>,
    _accepting: JoinSet<()>,
}

impl Balancer {
    /// Starts with no replicas, so that they can be given its URL as their public one.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, replicas) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (members, mut accepting) = (replicas.clone(), JoinSet::new());
        accepting.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while relays.try_join_next().is_some() {}
                let mut members = members.lock().unwrap();
                relays.spawn(relay(client, members.clone()));
                if !members.is_empty() {
                    members.rotate_left(1);
                }
            }
        });
        Self { address, replicas, _accepting: accepting }
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Gives a share of the connections to the replica at this URL, such as `http://127.0.0.1:8080`.
    pub fn add(&self, url: &str) {
        self.replicas.lock().unwrap().push(address_of(url));
    }

    /// Gives a replica no more connections. Those that it has stay open.
    pub fn remove(&self, url: &str) {
        let address = address_of(url);
        self.replicas.lock().unwrap().retain(|replica| *replica != address);
    }
}

fn address_of(url: &str) -> SocketAddr {
    url.trim_start_matches("http://").trim_end_matches('/').parse().expect(url)
}

async fn relay(mut client: TcpStream, replicas: Vec<SocketAddr>) -> std::io::Result<()> {
    let mut replica = TcpStream::connect(&*replicas).await?;
    client.set_nodelay(true)?;
    replica.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut replica).await.map(drop)
}
