//! Carries the bytes of one connection between its client and rmqtt.
//!
//! rmqtt is made to wait for a slow client, or its answer to a ping would stand behind all that it has
//! to deliver. But neither it nor rumqttc reads while it writes, so large messages in both directions
//! would leave each waiting for the other. While rmqtt takes nothing, it is therefore read ahead.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures::future::poll_immediate;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{mpsc, watch};
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};

use super::framing::PacketScanner;
use crate::limits::warn_throttled;
use crate::memory::Charge;
use crate::rmqtt_adapter::connection::Connection;

const INBOUND_BYTES: usize = 8 << 10;
const OUTBOUND_BYTES: usize = 64 << 10;
const MAX_READ_AHEAD_BYTES: usize = 256 << 20;

/// What a client has sent, and rmqtt has not been given yet.
pub(super) struct Inbound {
    pub received: BytesMut,
    pub scanner: PacketScanner,
}

/// Bytes on their way to the client.
struct Chunk {
    bytes: Vec<u8>,
    _charge: Charge,
}

#[derive(Default)]
struct Flow {
    /// Read from rmqtt, and not yet taken by the client.
    waiting_bytes: usize,
    /// Whether a write to rmqtt is waiting.
    is_blocked: bool,
}

impl Flow {
    fn has_room(&self) -> bool {
        self.waiting_bytes < if self.is_blocked { MAX_READ_AHEAD_BYTES } else { OUTBOUND_BYTES }
    }
}

/// Returns once rmqtt has hung up and the client has had all that it sent, or the client stalls.
pub(super) async fn relay(
    client: impl AsyncRead + AsyncWrite,
    rmqtt: &mut TcpStream,
    inbound: Inbound,
    connection: &Connection,
    stall_timeout: Duration,
) {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_rmqtt, to_rmqtt) = rmqtt.split();
    let (queue, waiting) = mpsc::unbounded_channel();
    let flow = &watch::Sender::new(Flow::default());
    let inward = async {
        pass_inward(from_client, to_rmqtt, inbound, connection, flow).await;
        std::future::pending().await
    };
    let outward = async {
        read_ahead(from_rmqtt, queue, connection, flow).await;
        // The session is over, so a slow client must not keep its connection for long.
        sleep(stall_timeout).await;
    };
    tokio::select! {
        () = inward => {}
        () = outward => {}
        outcome = deliver(waiting, to_client, flow, stall_timeout) => {
            if outcome.is_err() {
                let peer = connection.peer;
                warn_throttled!(%peer, "a client read nothing within stall_timeout, and is disconnected");
            }
        }
    }
}

/// However the client goes, rmqtt gets its last packets and then the end. `tokio::io::copy` would
/// drop what it holds at a read error, and a close with no TLS notice is one.
async fn pass_inward(
    mut client: impl AsyncRead + Unpin,
    mut rmqtt: WriteHalf<'_>,
    Inbound { mut received, mut scanner }: Inbound,
    connection: &Connection,
    flow: &watch::Sender<Flow>,
) {
    loop {
        let scan = scanner.scan(&received);
        connection.will_read(scan.largest_packet);
        let mut write = pin!(rmqtt.write_all(&received[..scan.checked_bytes]));
        let mut written = poll_immediate(tokio::task::coop::unconstrained(&mut write)).await;
        if written.is_none() {
            flow.send_modify(|flow| flow.is_blocked = true);
            written = Some(write.await);
            flow.send_modify(|flow| flow.is_blocked = false);
        }
        if let Some(problem) = scan.problem {
            warn_throttled!(peer = %connection.peer, "a client is disconnected: {problem}");
            break;
        }
        received.advance(scan.checked_bytes);
        if matches!(written, Some(Err(_)))
            || !read_more(&mut client, &mut received, INBOUND_BYTES).await
        {
            break;
        }
    }
    _ = rmqtt.shutdown().await;
}

/// Returns whether more has come. An empty buffer is freed during the wait, to keep idle connections small.
async fn read_more(
    source: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
    bytes: usize,
) -> bool {
    std::future::poll_fn(|context| {
        buffer.reserve(bytes);
        let read = pin!(source.read_buf(buffer)).poll(context);
        if buffer.is_empty() {
            *buffer = BytesMut::new();
        }
        read.map(|read| matches!(read, Ok(1..)))
    })
    .await
}

async fn read_ahead(
    mut rmqtt: ReadHalf<'_>,
    queue: mpsc::UnboundedSender<Chunk>,
    connection: &Connection,
    flow: &watch::Sender<Flow>,
) {
    let mut changes = flow.subscribe();
    while changes.wait_for(Flow::has_room).await.is_ok() {
        let mut buffer = BytesMut::new();
        if !read_more(&mut rmqtt, &mut buffer, OUTBOUND_BYTES).await {
            return;
        }
        let mut bytes = Vec::from(buffer);
        bytes.shrink_to_fit();
        flow.send_modify(|flow| flow.waiting_bytes += bytes.len());
        _ = queue.send(Chunk { _charge: connection.account.charge(bytes.len()), bytes });
    }
}

async fn deliver(
    mut waiting: mpsc::UnboundedReceiver<Chunk>,
    mut client: impl AsyncWrite + Unpin,
    flow: &watch::Sender<Flow>,
    stall_timeout: Duration,
) -> Result<(), Elapsed> {
    while let Some(chunk) = waiting.recv().await {
        let write = async { client.write_all(&chunk.bytes).await.and(client.flush().await) };
        // A client that has gone may have left a DISCONNECT to read, so an error ends nothing here.
        _ = timeout(stall_timeout, write).await?;
        flow.send_modify(|flow| flow.waiting_bytes -= chunk.bytes.len());
    }
    timeout(stall_timeout, client.shutdown()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use tokio::io::{ReadBuf, duplex};
    use tokio::net::TcpListener;
    use tokio::time::Instant;

    use super::*;
    use crate::limits::Limits;
    use crate::memory::MemoryBudget;

    const STALL_TIMEOUT: Duration = Limits::DEFAULT.stall_timeout;
    const DISCONNECT: [u8; 2] = [0xe0, 0];

    fn connection() -> Connection {
        Connection::new(([127, 0, 0, 1], 0).into(), &MemoryBudget::new(usize::MAX))
    }

    async fn run(client: impl AsyncRead + AsyncWrite, rmqtt: &mut TcpStream) {
        let inbound = Inbound { received: BytesMut::new(), scanner: PacketScanner::new(true, 100) };
        relay(client, rmqtt, inbound, &connection(), STALL_TIMEOUT).await;
    }

    /// The relay's end of a connection, on which these bytes are ready, and rmqtt's end.
    async fn engine_that_sent(bytes: &[u8]) -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let engine = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut rmqtt, _) = listener.accept().await.unwrap();
        rmqtt.write_all(bytes).await.unwrap();
        engine.readable().await.unwrap();
        (engine, rmqtt)
    }

    /// As a TLS stream that was closed with no notice.
    struct Broken;

    impl AsyncRead for Broken {
        fn poll_read(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            _: &mut ReadBuf<'_>,
        ) -> Poll<std::io::Result<()>> {
            Poll::Ready(Err(std::io::ErrorKind::UnexpectedEof.into()))
        }
    }

    #[tokio::test]
    async fn a_slow_client_gets_the_brokers_last_bytes_before_the_end() {
        let last = [&[0; 1000][..], &DISCONNECT].concat();
        let (mut engine, rmqtt) = engine_that_sent(&last).await;
        drop(rmqtt);
        let ((near, mut client), mut read) = (duplex(1), Vec::new());
        let relayed = run(near, &mut engine);
        tokio::join!(relayed, client.read_to_end(&mut read)).1.unwrap();
        assert_eq!(read, last);
    }

    #[tokio::test]
    async fn the_broker_gets_the_last_bytes_of_a_client_that_breaks_off() {
        let (mut engine, mut rmqtt) = engine_that_sent(b"unread").await;
        let ((from_client, mut sending), (to_client, mut reading)) = (duplex(2), duplex(1));
        let near = tokio::io::join(from_client.chain(Broken), to_client);
        let client = async move {
            // The write to the client fails before its DISCONNECT is read.
            reading.read_u8().await.unwrap();
            drop(reading);
            tokio::task::yield_now().await;
            sending.write_all(&DISCONNECT).await.unwrap();
            drop(sending);
            let mut read = Vec::new();
            rmqtt.read_to_end(&mut read).await.unwrap();
            assert_eq!(read, DISCONNECT);
        };
        let relayed = async move { run(near, &mut engine).await };
        timeout(2 * STALL_TIMEOUT, futures::future::join(relayed, client)).await.unwrap();
    }

    #[tokio::test]
    async fn a_client_may_stall_for_60_s() {
        let ((mut engine, _rmqtt), (near, _client)) =
            (engine_that_sent(b"unread").await, duplex(1));
        tokio::time::pause();
        let began = Instant::now();
        timeout(2 * STALL_TIMEOUT, run(near, &mut engine)).await.unwrap();
        // A timer's deadline is rounded up to the next millisecond.
        assert!(matches!(began.elapsed().as_millis(), 60_000..=60_001), "{:?}", began.elapsed());
    }

    #[tokio::test]
    async fn the_broker_is_read_64_kib_ahead_and_256_mib_while_it_takes_nothing() {
        for (is_blocked, limit) in [(false, 64 << 10), (true, 256 << 20)] {
            for (waiting_bytes, is_read) in [(limit - 1, true), (limit, false)] {
                let (mut engine, _rmqtt) = engine_that_sent(b"more").await;
                let flow = watch::Sender::new(Flow { waiting_bytes, is_blocked });
                let (queue, mut waiting) = mpsc::unbounded_channel();
                poll_immediate(read_ahead(engine.split().0, queue, &connection(), &flow)).await;
                assert_eq!(waiting.try_recv().is_ok(), is_read, "{waiting_bytes}");
            }
        }
    }
}
