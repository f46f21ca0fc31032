//! rmqtt, configured as a registry, on a runtime of its own.
//!
//! rmqtt has no shutdown, so ending its runtime is what closes its connections.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use futures::FutureExt;
use rmqtt::context::ServerContext;
use rmqtt::net::{Builder, Listener};
use rmqtt::router::DefaultRouter;
use rmqtt::server::MqttServer;
use rmqtt::shared::DefaultShared;
use tokio::sync::oneshot;

use crate::retained::{MAX_TOPIC_LEVELS, RetainedMessages};
use crate::round_robin::RoundRobin;
use crate::snapshot::SnapshotSender;

/// Twice the largest A2A request.
const MAX_PACKET_BYTES: u32 = 64 << 20;
/// For each client: enough for a whole directory to wait behind the in-flight window.
const MAX_QUEUED_MESSAGES: usize = 100_000;
const MAX_IN_FLIGHT: NonZeroU16 = NonZeroU16::new(1024).unwrap();

/// Reports the bound address to `listening`, and serves on this thread until `stop` closes.
pub(crate) fn run(
    address: SocketAddr,
    listening: oneshot::Sender<Result<SocketAddr, A2AError>>,
    stop: oneshot::Receiver<()>,
) {
    // With one thread, a displaced client's will does not race its successor's card.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let bound = runtime.map_err(start_error).and_then(|runtime| {
        let listener = runtime.block_on(async { bind(address) })?;
        Ok((runtime, listener))
    });
    let (runtime, (listener, local_addr)) = match bound {
        Ok(bound) => bound,
        Err(error) => return drop(listening.send(Err(error))),
    };
    let context = runtime.block_on(registry_context());
    let server = MqttServer::new(context.clone()).listener_by_id(listener, local_addr.port());
    // If nobody waits for this any more, `stop` is closed too.
    let _ = listening.send(Ok(local_addr));
    runtime.block_on(async {
        tokio::select! {
            Err(error) = server.build().run() => tracing::error!(%error, "the broker failed"),
            _ = stop => {}
        }
    });
    let handle = runtime.handle().clone();
    drop(runtime);
    // A session spawns a task when it is dropped, and would panic outside a runtime's context.
    let _inside = handle.enter();
    release(&context);
}

pub(crate) fn start_error(error: io::Error) -> A2AError {
    A2AError::new(ErrorKind::Internal, format!("the broker cannot start: {error}"))
}

fn bind(address: SocketAddr) -> Result<(Listener, SocketAddr), A2AError> {
    Builder::new()
        .name("a2akit")
        .laddr(address)
        // Lets a restart take the port at once. On Windows it would let two brokers share one.
        .reuseaddr(Some(cfg!(unix)))
        .nodelay(true)
        .max_packet_size(MAX_PACKET_BYTES)
        .max_mqueue_len(MAX_QUEUED_MESSAGES)
        .max_inflight(MAX_IN_FLIGHT)
        .max_topic_levels(MAX_TOPIC_LEVELS)
        // By default, cards would vanish after five minutes.
        .message_expiry_interval(Duration::ZERO)
        .bind()
        .and_then(|listener| listener.local_addr().map(|bound| (listener, bound)))
        .map_err(|error| {
            let cause = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(io::ErrorKind::AddrInUse) => {
                    "the port is in use; stop what listens there, or choose another".to_owned()
                }
                _ => error.to_string(),
            };
            let message = format!("the broker cannot listen on {address}: {cause}");
            A2AError::new(ErrorKind::InvalidConfig, message)
        })
}

async fn registry_context() -> ServerContext {
    // The busy check would turn clients away whenever the machine is loaded.
    let context = ServerContext::new().busy_check_enable(false).build().await;
    let retained = RetainedMessages::default();
    *context.extends.retain_mut().await = Box::new(retained.clone());
    *context.extends.shared_subscription_mut().await = Box::<RoundRobin>::default();
    SnapshotSender::new(retained).install(&context).await;
    context
}

/// The router and the session table point back at the context, which would keep it all in memory.
fn release(context: &ServerContext) {
    let extends = &context.extends;
    if let Some(mut router) = extends.router_mut().now_or_never() {
        *router = Box::new(DefaultRouter::new(None));
    }
    if let Some(mut sessions) = extends.shared_mut().now_or_never() {
        *sessions = Box::new(DefaultShared::new(None));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn messages_do_not_expire_by_default() {
        let (listener, _) = bind(([127, 0, 0, 1], 0).into()).unwrap();
        assert_eq!(listener.cfg.message_expiry_interval, Duration::ZERO);
    }
}
