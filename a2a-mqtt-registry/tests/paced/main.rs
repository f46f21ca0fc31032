//! The scenarios on a broker that paces retained messages as EMQX does.
//!
//! They mostly wait for silence, so run many at once:
//! `cargo test -p a2akit-mqtt-registry --features paced-tests --test paced -- --test-threads 16`.

mod pacer;
#[path = "../scenarios/mod.rs"]
mod scenarios;
mod snapshots;

use a2akit_broker::{Broker, RegistrySettings};
use pacer::Pace;
use scenarios::fixtures::Port;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

struct TestBroker {
    _pacer: DropGuard,
    _running: Broker,
}

impl TestBroker {
    const SHOWS_END_OF_SNAPSHOT: bool = false;

    async fn on(port: &Port) -> Self {
        Self::paced(port, Pace::EMQX).await
    }

    async fn paced(port: &Port, pace: Pace) -> Self {
        let plain = RegistrySettings { enable: false, ..RegistrySettings::default() };
        let running = Broker::builder("127.0.0.1:0").settings(plain).start().await.unwrap();
        // Lets an earlier pacer on this port finish.
        tokio::task::yield_now().await;
        let (listener, stop) =
            (TcpListener::bind(port.address).await.unwrap(), CancellationToken::new());
        let pacing = pacer::serve(listener, running.local_addr(), pace);
        tokio::spawn(stop.clone().run_until_cancelled_owned(pacing));
        Self { _pacer: stop.drop_guard(), _running: running }
    }
}
