//! A proxy that makes a real broker misbehave: it drops, changes or cuts off packets.

use std::sync::Arc;

use bytes::BytesMut;
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::Error;
use rumqttc::v5::mqttbytes::v5::Packet;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::fixtures::Port;

#[derive(Clone, Copy, PartialEq)]
pub enum Toward {
    Broker,
    Client,
}

/// May change a packet, and says whether to pass it on.
type Rule = Arc<Mutex<Box<dyn FnMut(Toward, &mut Packet) -> bool + Send>>>;

pub struct Proxy {
    pub url: String,
    rule: Rule,
    open: watch::Sender<bool>,
}

impl Proxy {
    pub async fn to(broker: &Port) -> Self {
        let broker = broker.address;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("mqtt://{}", listener.local_addr().unwrap());
        let proxy = Self {
            url,
            rule: Arc::new(Mutex::new(Box::new(|_, _| true))),
            open: watch::Sender::new(true),
        };
        let (rule, open) = (proxy.rule.clone(), proxy.open.subscribe());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (rule, mut open) = (rule.clone(), open.clone());
                tokio::spawn(async move {
                    let Ok(mut broker) = TcpStream::connect(broker).await else { return };
                    let ((from_client, to_client), (from_broker, to_broker)) =
                        (client.split(), broker.split());
                    tokio::select! {
                        biased;
                        _ = open.wait_for(|open| !open) => {}
                        _ = relay(from_client, to_broker, Toward::Broker, &rule) => {}
                        _ = relay(from_broker, to_client, Toward::Client, &rule) => {}
                    }
                });
            }
        });
        proxy
    }

    pub fn set_rule(&self, rule: impl FnMut(Toward, &mut Packet) -> bool + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    pub fn pass_everything(&self) {
        self.set_rule(|_, _| true);
    }

    /// Closes every connection, and each new one until [`mend`](Self::mend).
    pub async fn cut(&self) {
        self.open.send_replace(false);
        // Only the accept loop's receiver outlives the connections.
        while self.open.receiver_count() > 1 {
            tokio::task::yield_now().await;
        }
    }

    pub fn mend(&self) {
        self.open.send_replace(true);
    }
}

async fn relay(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    toward: Toward,
    rule: &Rule,
) -> std::io::Result<()> {
    let mut unread = BytesMut::new();
    while from.read_buf(&mut unread).await? > 0 {
        let mut passed = BytesMut::new();
        loop {
            let before = unread.clone();
            let mut packet = match Packet::read(&mut unread, None) {
                Err(Error::InsufficientBytes(_)) => break,
                packet => packet.ok(),
            };
            // rumqttc cannot read every packet, nor write every one back as it came.
            let original = packet.clone();
            if packet.as_mut().is_none_or(|packet| rule.lock()(toward, packet)) {
                match packet.filter(|packet| Some(packet) != original.as_ref()) {
                    Some(changed) => _ = changed.write(&mut passed, None).unwrap(),
                    None => passed.extend_from_slice(&before[..before.len() - unread.len()]),
                }
            }
        }
        to.write_all(&passed).await?;
    }
    Ok(())
}
