//! The broker's two sockets, and rmqtt's settings.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::Path;
use std::time::Duration;

use a2akit_core::A2AError;
use rmqtt::net::{Builder, Listener};

use super::conformance::MAX_TOPIC_LEVELS;
use super::connection::MAX_PENDING_LOGINS;
use super::message::MESSAGE_OVERHEAD_BYTES;
use crate::limits::Limits;
use crate::{BrokerBuilder, ServerCertificate};

const MAX_IN_FLIGHT: NonZeroU16 = NonZeroU16::new(1024).unwrap();
/// A whole crowd can connect before the broker has its turn to accept.
const BACKLOG: i32 = 4096;

/// The socket on which rmqtt serves the connections that the [proxy](super::proxy) passes on.
pub(super) fn bind_rmqtt(limits: Limits) -> Result<(Listener, SocketAddr), A2AError> {
    let settings = Builder::new()
        .max_packet_size(limits.max_packet_size)
        // rmqtt would drop messages in silence, so the limit in bytes must be reached first.
        .max_mqueue_len(limits.queued_bytes() / MESSAGE_OVERHEAD_BYTES + 1)
        // Or logins that wait for their password's check would keep all others waiting.
        .max_handshaking_limit(2 * MAX_PENDING_LOGINS)
        .send_timeout(limits.stall_timeout)
        .max_inflight(MAX_IN_FLIGHT)
        .max_topic_levels(MAX_TOPIC_LEVELS)
        // By default, cards would vanish after five minutes.
        .message_expiry_interval(Duration::ZERO)
        // MQTT 5 allows a message to be sent again only on a new connection.
        .message_retry_interval(Duration::ZERO)
        // Otherwise a client with no user name would skip the check of its will.
        .allow_anonymous(false);
    bind(settings, (Ipv4Addr::LOCALHOST, 0).into())
}

fn bind(settings: Builder, address: SocketAddr) -> Result<(Listener, SocketAddr), A2AError> {
    let listener = settings.name("a2akit").laddr(address).backlog(BACKLOG).nodelay(true).bind();
    let bound = listener.and_then(|listener| listener.local_addr().map(|bound| (listener, bound)));
    bound.map_err(|error| {
        let cause = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::AddrInUse) => {
                "the port is in use; stop what listens there, or choose another".to_owned()
            }
            _ => error.to_string(),
        };
        A2AError::invalid_config(format!("the broker cannot listen on {address}: {cause}"))
    })
}

/// The socket to which clients connect.
pub(super) fn bind_public(
    address: SocketAddr,
    options: &BrokerBuilder,
) -> Result<(Listener, SocketAddr), A2AError> {
    let tls = options.tls.as_ref();
    let path = |path: &Path| path.to_string_lossy().into_owned();
    let settings = Builder::new()
        // Lets a restart take the port at once. On Windows it would let two brokers share one.
        .reuseaddr(Some(cfg!(unix)))
        .handshake_timeout(options.limits.connect_timeout)
        .tls_cert(tls.map(|tls| path(&tls.certificate)))
        .tls_key(tls.map(|tls| path(&tls.key)));
    let (listener, bound) = bind(settings, address)?;
    let Some(ServerCertificate { certificate, key }) = tls else { return Ok((listener, bound)) };
    let listener = listener.tls().map_err(|_| {
        // The parser's errors quote lines of the files.
        let unreadable = |file: &&Path| Some((path(file), std::fs::read(file).err()?));
        A2AError::invalid_config(match [&**certificate, key].iter().find_map(unreadable) {
            Some((file, error)) => format!("{file} cannot be used for TLS: {error}"),
            None => format!(
                "{} and {} must be a PEM certificate and its unencrypted PEM private key",
                path(certificate),
                path(key)
            ),
        })
    })?;
    Ok((listener, bound))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn messages_neither_expire_nor_repeat_by_default() {
        let (listener, _) = bind_rmqtt(Limits::DEFAULT).unwrap();
        assert_eq!(listener.cfg.message_expiry_interval, Duration::ZERO);
        assert_eq!(listener.cfg.message_retry_interval, Duration::ZERO);
    }
}
