//! The names by which a server may be reached.

use std::net::{IpAddr, Ipv4Addr};

use a2akit_core::{A2AError, ErrorKind};
use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
use url::Url;

use crate::card::RPC_PATH;

pub(crate) enum Reach {
    /// By this base URL, through a proxy that may rewrite `Host`.
    Public(String),
    /// By a loopback name only, so that a web page cannot point a name of its own at the server.
    Loopback,
    /// By whatever name the caller used.
    AnyHost,
}

impl Reach {
    pub(crate) fn public(url: &str) -> Result<Self, A2AError> {
        // The URL is not quoted, as it may hold a password.
        let wrong = |problem: &dyn std::fmt::Display| {
            let message =
                format!("the public URL must be like https://agents.example/weather: {problem}");
            A2AError::invalid_config(message)
        };
        let url = Url::parse(url).map_err(|cause| wrong(&cause))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(wrong(&"its scheme is neither http nor https"));
        }
        if url.host_str().and_then(ip_of).is_some_and(|ip| ip.is_unspecified()) {
            return Err(wrong(&"0.0.0.0 is an address to listen on, and nobody can call it"));
        }
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().or(url.fragment()).is_some()
        {
            return Err(wrong(&"it has credentials, a query or a fragment"));
        }
        let base = url.as_str().trim_end_matches('/');
        let names_endpoint = url.path().trim_end_matches('/').ends_with(RPC_PATH);
        Ok(Self::Public(
            base[..base.len() - if names_endpoint { RPC_PATH.len() } else { 0 }].to_owned(),
        ))
    }

    pub(crate) fn public_url(&self) -> Option<&str> {
        if let Self::Public(url) = self { Some(url) } else { None }
    }

    pub(crate) fn check(&self, request: &Parts) -> Result<(), A2AError> {
        if !matches!(self, Self::Loopback) || host_of(request).is_some_and(is_loopback) {
            return Ok(());
        }
        let problem =
            "this agent answers only to a loopback Host; behind a proxy, set its public URL";
        Err(A2AError::new(ErrorKind::PermissionDenied, problem))
    }

    /// The base URL for a request that reached the routes under `prefix`.
    pub(super) fn base_url(
        &self,
        request: &Parts,
        scheme: &str,
        prefix: &str,
    ) -> Result<String, A2AError> {
        if let Some(url) = self.public_url() {
            return Ok(url.to_owned());
        }
        let authority = host_of(request).and_then(|host| host.parse::<Authority>().ok());
        let authority = authority
            .ok_or_else(|| A2AError::new(ErrorKind::InvalidRequest, "the Host is not valid"))?;
        let host = match ip_of(authority.host()) {
            // A connection to 0.0.0.0 went over loopback.
            Some(ip) if ip.is_unspecified() && ip.is_ipv4() => &Ipv4Addr::LOCALHOST.to_string(),
            Some(ip) if ip.is_unspecified() => "[::1]",
            _ => authority.host(),
        };
        let port = authority.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(format!("{scheme}://{host}{port}{prefix}"))
    }
}

/// The host and port, which HTTP/2 carries in the URI.
fn host_of(request: &Parts) -> Option<&str> {
    request
        .uri
        .authority()
        .map(Authority::as_str)
        .or_else(|| request.headers.get(HOST)?.to_str().ok())
}

fn ip_of(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

fn is_loopback(host_and_port: &str) -> bool {
    let without_port = host_and_port
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|it| it.is_ascii_digit()));
    let host = without_port.map_or(host_and_port, |(host, _)| host);
    match ip_of(host) {
        Some(ip) => ip.to_canonical().is_loopback(),
        None => host
            .trim_end_matches('.')
            .rsplit('.')
            .next()
            .is_some_and(|it| it.eq_ignore_ascii_case("localhost")),
    }
}
