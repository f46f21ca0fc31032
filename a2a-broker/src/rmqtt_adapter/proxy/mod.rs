//! Holds each connection to its limits, and passes its bytes on to rmqtt.
//!
//! rmqtt has one packet limit for before and after the login, waits for a first byte for ever, and
//! serves only sockets that it has accepted itself. So it listens on a loopback port behind this.

mod framing;
mod relay;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use rmqtt::net::{Listener, ListenerType, MqttStream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use self::framing::{MAX_CONTROL_BYTES, PacketScanner, fixed_header};
use super::connection::{Connection, Connections};
use crate::limits::{Limits, warn_throttled};

/// An MQTT 5 CONNACK with the reason 0x95.
const PACKET_TOO_LARGE: &[u8] = &[0x20, 3, 0, 0x95, 0];
/// An MQTT 5 CONNACK with the reason 0x97.
const QUOTA_EXCEEDED: &[u8] = &[0x20, 3, 0, 0x97, 0];
/// An MQTT 3 CONNACK with the return code 3.
const SERVER_UNAVAILABLE: &[u8] = &[0x20, 2, 0, 3];
/// Between attempts to get a socket, while the process has no file descriptor to spare.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct ConnectionProxy {
    /// Where rmqtt listens.
    pub rmqtt: SocketAddr,
    pub limits: Limits,
    pub connections: Arc<Connections>,
}

/// A client that has sent a whole CONNECT.
struct NewClient<Io> {
    socket: Io,
    is_v5: bool,
    /// All that it has sent so far.
    received: BytesMut,
}

impl ConnectionProxy {
    pub async fn run(self, listener: Listener) -> Infallible {
        loop {
            let client = match listener.accept().await {
                Ok(client) => client,
                Err(error) => {
                    warn_throttled!(%error, "the broker cannot accept a connection");
                    sleep(SHORTAGE_PAUSE).await;
                    continue;
                }
            };
            let (proxy, peer) = (self.clone(), client.remote_addr);
            if matches!(client.typ, ListenerType::TCP) {
                let opening = Box::pin(async { client.tcp()?.mqtt().await });
                tokio::spawn(proxy.serve(peer, opening));
            } else {
                let opening = Box::pin(async { client.tls().await?.mqtt().await });
                tokio::spawn(proxy.serve(peer, opening));
            }
        }
    }

    async fn serve<Io: AsyncRead + AsyncWrite + Unpin>(
        self,
        peer: SocketAddr,
        opening: impl Future<Output = rmqtt::Result<MqttStream<Io>>>,
    ) {
        let mut registration = self.connections.register(peer);
        let connection = registration.connection.clone();
        // Boxed, so that its memory is free again for the rest of the connection.
        let admitting = timeout(self.limits.connect_timeout, self.admit(opening, &connection));
        let admitting = Box::pin(connection.closed.run_until_cancelled(admitting));
        let (mut client, mut rmqtt, relayed) = match admitting.await {
            Some(Ok(Ok(admitted))) => admitted,
            Some(Ok(Err(error))) => {
                return tracing::debug!(%peer, %error, "a connection was refused");
            }
            Some(Err(_)) => {
                return warn_throttled!(%peer, "a connection sent no CONNECT within connect_timeout");
            }
            None => return,
        };
        registration.set_relayed_address(relayed);
        let scanner = PacketScanner::new(client.is_v5, self.limits.max_packet_size);
        let inbound = relay::Inbound { received: client.received, scanner };
        let stall_timeout = self.limits.stall_timeout;
        tokio::select! {
            biased;
            () = connection.closed.cancelled() => {}
            () = relay::relay(&mut client.socket, &mut rmqtt, inbound, &connection, stall_timeout) => {}
        }
        // rmqtt could only answer that the login was wrong.
        if connection.is_over_quota() {
            let refusal = if client.is_v5 { QUOTA_EXCEEDED } else { SERVER_UNAVAILABLE };
            let _ = timeout(stall_timeout, refuse(&mut client.socket, refusal)).await;
        }
    }

    /// Gives the client, and a new connection to rmqtt with its own address.
    async fn admit<Io: AsyncRead + AsyncWrite + Unpin>(
        &self,
        opening: impl Future<Output = rmqtt::Result<MqttStream<Io>>>,
        connection: &Connection,
    ) -> rmqtt::Result<(NewClient<Io>, TcpStream, SocketAddr)> {
        let limit = MAX_CONTROL_BYTES.min(self.limits.max_packet_size as usize);
        let client = read_connect(opening.await?, limit, connection).await?;
        let rmqtt = loop {
            match self.connect_to_rmqtt().await {
                Ok(rmqtt) => break rmqtt,
                Err(error) => warn_throttled!(%error, "a client waits for a free socket"),
            }
            sleep(SHORTAGE_PAUSE).await;
        };
        rmqtt.set_nodelay(true)?;
        let relayed = rmqtt.local_addr()?;
        Ok((client, rmqtt, relayed))
    }

    async fn connect_to_rmqtt(&self) -> std::io::Result<TcpStream> {
        let socket = TcpSocket::new_v4()?;
        // Whatever waits here stands before the answer to the client's next ping.
        socket.set_recv_buffer_size(256 << 10)?;
        socket.connect(self.rmqtt).await
    }
}

/// Reads to the end of a CONNECT whose beginning has told the protocol's version.
async fn read_connect<Io: AsyncRead + AsyncWrite + Unpin>(
    stream: MqttStream<Io>,
    limit: usize,
    connection: &Connection,
) -> rmqtt::Result<NewClient<Io>> {
    let (parts, is_v5) = match stream {
        MqttStream::V3(stream) => (stream.io.into_parts(), false),
        MqttStream::V5(stream) => (stream.io.into_parts(), true),
    };
    let (mut socket, mut received) = (parts.io, parts.read_buf);
    let (header, body) =
        fixed_header(&received).ok_or_else(|| rmqtt::Error::msg("it has no header"))?;
    if body > limit {
        warn_throttled!(peer = %connection.peer, bytes = body, limit, "a CONNECT is too large");
        refuse(&mut socket, if is_v5 { PACKET_TOO_LARGE } else { &[] }).await?;
        return Err(rmqtt::Error::msg("its CONNECT is too large"));
    }
    connection.will_read(header + body);
    while received.len() < header + body {
        if socket.read_buf(&mut received).await? == 0 {
            return Err(rmqtt::Error::msg("it closed within its CONNECT"));
        }
    }
    Ok(NewClient { socket, is_v5, received })
}

async fn refuse(socket: &mut (impl AsyncWrite + Unpin), connack: &[u8]) -> std::io::Result<()> {
    socket.write_all(connack).await?;
    socket.shutdown().await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::MemoryBudget;

    /// The broker's runtime is its own, so only here can a test pause its clock.
    #[tokio::test(start_paused = true)]
    async fn a_connection_has_30_s_to_log_in() {
        let (unused, limits) = (([127, 0, 0, 1], 0).into(), crate::Broker::builder("").limits);
        let connections = Arc::new(Connections::new(MemoryBudget::new(usize::MAX)));
        let proxy = ConnectionProxy { rmqtt: unused, limits, connections };
        let began = tokio::time::Instant::now();
        let silent = proxy.serve::<TcpStream>(unused, std::future::pending());
        timeout(Duration::from_secs(60), silent).await.unwrap();
        assert_eq!(began.elapsed(), Duration::from_secs(30));
    }
}
