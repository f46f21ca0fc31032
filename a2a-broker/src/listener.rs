//! The socket, and the limits on each connection to it.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::Path;
use std::time::Duration;

use a2akit_core::A2AError;
use rmqtt::net::{Builder, Listener};

use crate::retained::MAX_TOPIC_LEVELS;
use crate::{BrokerBuilder, ServerCertificate};

/// Twice the largest A2A request.
const MAX_PACKET_BYTES: u32 = 64 << 20;
/// For each client: enough for a whole directory to wait behind the in-flight window.
const MAX_QUEUED_MESSAGES: usize = 100_000;
const MAX_IN_FLIGHT: NonZeroU16 = NonZeroU16::new(1024).unwrap();

pub(crate) fn bind(
    address: SocketAddr,
    options: &BrokerBuilder,
) -> Result<(Listener, SocketAddr), A2AError> {
    let tls = options.tls.as_ref();
    let path = |path: &Path| path.to_string_lossy().into_owned();
    let (listener, bound) = Builder::new()
        .name("a2akit")
        .laddr(address)
        // Lets a restart take the port at once. On Windows it would let two brokers share one.
        .reuseaddr(Some(cfg!(unix)))
        .nodelay(true)
        .max_packet_size(options.max_packet_size.map_or(MAX_PACKET_BYTES, u32::from))
        .max_mqueue_len(MAX_QUEUED_MESSAGES)
        .max_inflight(MAX_IN_FLIGHT)
        .max_topic_levels(MAX_TOPIC_LEVELS)
        // By default, cards would vanish after five minutes.
        .message_expiry_interval(Duration::ZERO)
        // Otherwise a client with no user name would skip the check of its will.
        .allow_anonymous(false)
        .tls_cert(tls.map(|tls| path(&tls.certificate)))
        .tls_key(tls.map(|tls| path(&tls.key)))
        .bind()
        .and_then(|listener| listener.local_addr().map(|bound| (listener, bound)))
        .map_err(|error| {
            let cause = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(io::ErrorKind::AddrInUse) => {
                    "the port is in use; stop what listens there, or choose another".to_owned()
                }
                _ => error.to_string(),
            };
            A2AError::invalid_config(format!("the broker cannot listen on {address}: {cause}"))
        })?;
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
    async fn messages_do_not_expire_by_default() {
        let (listener, _) = bind(([127, 0, 0, 1], 0).into(), &crate::Broker::builder("")).unwrap();
        assert_eq!(listener.cfg.message_expiry_interval, Duration::ZERO);
    }
}
