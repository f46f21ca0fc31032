//! What surrounds the bindings in a running server: the listener and its connections, the probes,
//! CORS, the registration on a broker, signals and shutdown.
//!
//! It may depend on `binding`, `endpoint` and `telemetry`. It reaches an agent only through the
//! [`Handler`](crate::Handler) trait, and never the engine or a store.

mod activity;
mod connection;
mod cors;
mod listener;
mod probes;
#[cfg(feature = "prometheus")]
mod prometheus;
#[cfg(feature = "mqtt")]
mod registry;
mod routes;
mod signals;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use cors::cors_layer;
pub(crate) use listener::{Listener, bind, resolve};
#[cfg(feature = "prometheus")]
pub(crate) use prometheus::metrics_route;
#[cfg(feature = "mqtt")]
pub(crate) use registry::{Registrations, Registry, Replicas};
pub(crate) use routes::{Extras, application_router};
pub use signals::ShutdownSignals;

use crate::binding::http::Site;

/// A server's agents, and where they are served.
pub(crate) struct Host {
    pub(crate) site: Arc<Site>,
    /// Where the server listens, if it does.
    pub(crate) address: Option<SocketAddr>,
    /// Turns `/readyz` to 503.
    pub(crate) is_stopping: AtomicBool,
}

impl Host {
    /// The base URL for a caller on this machine. It is empty if there is no listener.
    pub(crate) fn local_url(&self) -> String {
        self.url(Ipv4Addr::LOCALHOST.into())
    }

    /// The base URL. If the server listens on every interface, the URL has `own_ip`.
    fn url(&self, own_ip: IpAddr) -> String {
        let Some(bound) = self.address else { return String::new() };
        if let Some(url) = self.site.reach.public_url() {
            return url.to_owned();
        }
        let ip = match bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) if own_ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            any if any.is_unspecified() => own_ip,
            one => one,
        };
        format!("{}://{}", self.site.scheme, SocketAddr::new(ip, bound.port()))
    }
}
