//! A running server, and how it stops.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::http::{self, Reach};
use crate::service::Service;

/// A running server. Dropping the handle shuts it down in the background.
#[must_use = "the server shuts down when its handle is dropped"]
pub struct ServerHandle {
    pub(crate) site: Site,
    #[cfg(feature = "mqtt")]
    pub(crate) registration: Option<a2akit_mqtt_registry::Registration>,
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<()>,
}

/// An agent at the address where it listens.
#[derive(Clone)]
pub(crate) struct Site {
    service: Arc<Service>,
    reach: Reach,
    address: SocketAddr,
}

impl Site {
    /// The base URL. A server on every interface is named by `own_ip`, one of this machine's.
    fn url(&self, own_ip: IpAddr) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) if own_ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            bound if bound.is_unspecified() => own_ip,
            bound => bound,
        };
        let direct = || format!("http://{}", SocketAddr::new(ip, self.address.port()));
        self.reach.public_url().map_or_else(direct, str::to_owned)
    }

    pub(crate) fn card(&self, own_ip: IpAddr) -> AgentCard {
        http::card_at(&self.service, &self.url(own_ip))
    }
}

impl ServerHandle {
    pub(crate) fn listen(
        service: Arc<Service>,
        reach: Reach,
        address: SocketAddr,
    ) -> Result<Self, A2AError> {
        let (listener, address) = http::bind(address)?;
        let (stop, stop_requested) = oneshot::channel();
        let router = http::router(service.clone(), reach.clone());
        let stopped =
            tokio::spawn(http::serve(listener, router, service.engine.clone(), stop_requested));
        Ok(Self {
            site: Site { service, reach, address },
            #[cfg(feature = "mqtt")]
            registration: None,
            stop,
            stopped,
        })
    }

    /// The address that the server listens on, with the port that was chosen for port 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.site.address
    }

    /// The URL to give a client: the public one, or else one that works from this machine.
    pub fn url(&self) -> String {
        self.site.url(Ipv4Addr::LOCALHOST.into())
    }

    /// The card, as a caller on this machine gets it.
    pub fn card(&self) -> AgentCard {
        self.site.card(Ipv4Addr::LOCALHOST.into())
    }

    /// Clears the card from the broker, stops listening, and lets running turns finish for
    /// [`shutdown_grace`](crate::Limits::shutdown_grace) before it fails them.
    pub async fn shutdown(self) {
        #[cfg(feature = "mqtt")]
        if let Some(registration) = self.registration {
            registration.shutdown().await;
        }
        drop(self.stop);
        _ = self.stopped.await;
    }
}

impl std::fmt::Debug for ServerHandle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("ServerHandle").field(&self.local_addr()).finish()
    }
}

pub(crate) async fn serve_until_signalled(
    start: impl Future<Output = Result<ServerHandle, A2AError>>,
) -> anyhow::Result<()> {
    log_to_stderr();
    // Listening first means that a signal during start-up still clears the card.
    let mut signals = Signals::listen()?;
    let handle = start.await?;
    tracing::info!("{} is serving at {}", handle.site.service.card.name, handle.url());
    signals.next().await;
    tracing::info!("shutting down");
    tokio::select! {
        () = handle.shutdown() => Ok(()),
        () = signals.next() => anyhow::bail!("a second signal cut the shutdown short"),
    }
}

fn log_to_stderr() {
    let chosen = std::env::var("RUST_LOG").ok().and_then(|levels| levels.parse::<Targets>().ok());
    let default = || Targets::new().with_default(LevelFilter::INFO);
    let to_stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    // This fails only where the program has a subscriber of its own, which then stays.
    _ = tracing_subscriber::registry()
        .with(to_stderr)
        .with(chosen.unwrap_or_else(default))
        .try_init();
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
