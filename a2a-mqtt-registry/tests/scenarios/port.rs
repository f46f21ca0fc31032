use std::net::SocketAddr;

use tokio::net::TcpSocket;

/// A free loopback port, on which a broker can come and go.
pub struct Port {
    pub address: SocketAddr,
    /// On Linux this keeps other tests off the port, yet lets a broker listen there.
    _held: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        Self { address, _held: cfg!(target_os = "linux").then_some(socket) }
    }

    pub fn url(&self) -> String {
        format!("mqtt://{}", self.address)
    }
}
