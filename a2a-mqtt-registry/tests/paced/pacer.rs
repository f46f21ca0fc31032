//! A broker that sends retained messages as EMQX does, made of a proxy in front of a real one.
//!
//! A marker overtakes them, they leave 32 at a time, and after each thousand there is a pause. It
//! also has no `$SYS/broker/version`. The tests' own raw clients are served as they come.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rumqttc::v5::mqttbytes::v5::Packet;
use rumqttc::v5::mqttbytes::v5::check;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const WINDOW: usize = 32;
const BETWEEN_WINDOWS: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub struct Pace {
    /// After how many retained messages it pauses.
    pub burst: usize,
    pub pause: Duration,
}

impl Pace {
    pub const EMQX: Self = Self { burst: 1000, pause: Duration::from_millis(300) };
}

/// Serves `listener` until this future is dropped.
pub async fn serve(listener: TcpListener, broker: SocketAddr, pace: Pace) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(relay(client, broker, pace));
    }
}

async fn relay(mut client: TcpStream, broker: SocketAddr, pace: Pace) -> std::io::Result<()> {
    let mut broker = TcpStream::connect(broker).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let mut connect = [0; 64];
    client.peek(&mut connect).await?;
    let is_raw = connect.windows(9).any(|text| text == b"test/raw/");
    let ((mut from_client, to_client), (from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let inward = async {
        let _ = tokio::io::copy(&mut from_client, &mut to_broker).await;
        let _ = to_broker.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = inward => outcome,
        outcome = deliver(from_broker, to_client, (!is_raw).then_some(pace)) => outcome,
    }
}

async fn deliver(
    mut broker: ReadHalf<'_>,
    mut client: WriteHalf<'_>,
    pace: Option<Pace>,
) -> std::io::Result<()> {
    let Some(pace) = pace else { return tokio::io::copy(&mut broker, &mut client).await.map(drop) };
    let (mut unread, mut held) = (BytesMut::new(), VecDeque::<Bytes>::new());
    let (mut next_window, mut left_in_burst) = (Instant::now(), pace.burst);
    loop {
        tokio::select! {
            read = broker.read_buf(&mut unread) => {
                if read? == 0 {
                    return Ok(());
                }
                while let Ok(header) = check(unread.iter(), None) {
                    let bytes = unread.split_to(header.frame_length());
                    match Packet::read(&mut bytes.clone(), None) {
                        Ok(Packet::Publish(it)) if it.topic.starts_with(b"$SYS/") => {}
                        Ok(Packet::Publish(it)) if it.retain => {
                            if held.is_empty() {
                                next_window = next_window.max(Instant::now() + BETWEEN_WINDOWS);
                            }
                            held.push_back(bytes.freeze());
                        }
                        _ => client.write_all(&bytes).await?,
                    }
                }
            }
            () = sleep_until(next_window), if !held.is_empty() => {
                let count = WINDOW.min(held.len()).min(left_in_burst);
                client.write_all(&held.drain(..count).collect::<Vec<_>>().concat()).await?;
                left_in_burst -= count;
                next_window = Instant::now() + BETWEEN_WINDOWS;
                if left_in_burst == 0 {
                    (left_in_burst, next_window) = (pace.burst, Instant::now() + pace.pause);
                }
            }
        }
    }
}
