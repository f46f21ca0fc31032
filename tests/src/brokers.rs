use std::net::SocketAddr;
use std::process::Stdio;

use a2akit::Broker;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

use crate::soon;

/// Which broker a test runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerKind {
    /// Ours, in this process.
    Embedded,
    /// Mosquitto, with its stock queue lengths.
    Mosquitto,
}

enum Running {
    Embedded(Broker),
    Mosquitto(Child, tempfile::NamedTempFile),
}

/// A broker on a loopback port that it keeps through restarts. Both kinds take packets of 64 MiB.
pub struct TestBroker {
    kind: BrokerKind,
    running: Option<Running>,
    /// Bound but not listening, which keeps the port from other tests and lets the broker have it.
    reservation: TcpSocket,
}

impl TestBroker {
    /// Starts one.
    pub async fn start(kind: BrokerKind) -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut broker = Self { kind, running: None, reservation };
        broker.restart().await;
        broker
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("mqtt://{}", self.address())
    }

    /// Stops it, and starts it again with nothing retained.
    pub async fn restart(&mut self) {
        match self.running.take() {
            Some(Running::Embedded(broker)) => broker.shutdown().await,
            Some(Running::Mosquitto(mut process, _config)) => process.kill().await.unwrap(),
            None => {}
        }
        self.running = Some(match self.kind {
            BrokerKind::Embedded => Running::Embedded(Broker::start(self.address()).await.unwrap()),
            BrokerKind::Mosquitto => mosquitto(self.address()).await,
        });
    }
}

async fn mosquitto(address: SocketAddr) -> Running {
    let config = tempfile::NamedTempFile::new().unwrap();
    let settings = "allow_anonymous true\nset_tcp_nodelay true\nmax_packet_size 67108864\nlog_type error\nlog_type information";
    std::fs::write(&config, format!("listener {} {}\n{settings}\n", address.port(), address.ip()))
        .unwrap();
    let spawn = |program| {
        Command::new(program)
            .arg("-c")
            .arg(config.path())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
    };
    let mut process = spawn("mosquitto")
        .or_else(|_| spawn("/usr/sbin/mosquitto"))
        .expect("these tests need Mosquitto: see .ci/suites");
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    while !soon(log.next_line()).await.unwrap().expect("Mosquitto has exited").ends_with("running")
    {
    }
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
    Running::Mosquitto(process, config)
}

/// Makes a test of each `async fn(TestBroker)` for every kind of broker.
#[macro_export]
macro_rules! on_every_broker {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use $crate::{BrokerKind, TestBroker};

            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                super::$scenario(TestBroker::start(BrokerKind::Embedded).await).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[cfg(feature = "mosquitto-tests")]
            async fn mosquitto() {
                super::$scenario(TestBroker::start(BrokerKind::Mosquitto).await).await;
            }
        }
    )*};
}
