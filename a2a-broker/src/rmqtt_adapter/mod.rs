//! Runs rmqtt as the broker's MQTT server. Every workaround for rmqtt 0.24 is in this folder.
//!
//! | rmqtt | Workaround |
//! |---|---|
//! | Has no shutdown | A runtime of its own, in this file |
//! | Has defaults that lose cards | [`listener`] |
//! | Has one packet limit, waits for a first byte for ever, and never shrinks a buffer | [`proxy`] |
//! | Cannot drop a will, or a message that it acknowledges | [`hooks`] handle and deliver every message |
//! | Limits queues by count only, and drops in silence | [`sessions`] |
//! | Resends a resumed session's messages in reverse | [`sessions`] |
//! | Sends retained messages late | [`snapshot`] |
//! | Brings no retained store or shared subscriptions | [`retained`] and [`round_robin`] |
//! | Leaves out rules of MQTT 5 | [`conformance`] |

mod conformance;
mod connection;
mod hooks;
mod listener;
pub(crate) mod message;
mod proxy;
mod retained;
mod round_robin;
mod sessions;
mod snapshot;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use futures::FutureExt;
use rmqtt::context::ServerContext;
use rmqtt::router::DefaultRouter;
use rmqtt::server::MqttServer;
use rmqtt::shared::DefaultShared;
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::conformance::SizeFilter;
use self::connection::Connections;
use self::hooks::AccessHooks;
use self::proxy::ConnectionProxy;
pub(crate) use self::retained::RetainedMessages;
use self::round_robin::RoundRobin;
pub(crate) use self::sessions::{Publisher, Sessions};
use self::snapshot::SnapshotSender;
use crate::access::Users;
use crate::memory::MemoryBudget;
use crate::{BrokerBuilder, CardRegistry, topics};

const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);

/// Reports to `listening` how the start went, and serves on this thread until `stop` closes.
pub(crate) fn run(
    address: SocketAddr,
    options: BrokerBuilder,
    listening: oneshot::Sender<Result<(SocketAddr, CardRegistry), A2AError>>,
    stop: oneshot::Receiver<()>,
) {
    // With one thread, a displaced client's will does not race its successor's card.
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return drop(listening.send(Err(start_error(error)))),
    };
    // The busy check would turn clients away whenever the machine is loaded.
    let context = runtime.block_on(ServerContext::new().busy_check_enable(false).build());
    runtime.block_on(async {
        match start(address, options, &context).await {
            Ok((local_addr, registry, serving)) => {
                // If nobody waits for this any more, `stop` is closed too.
                let _ = listening.send(Ok((local_addr, registry)));
                tokio::select! {
                    () = serving => {}
                    _ = stop => {}
                }
            }
            Err(error) => drop(listening.send(Err(error))),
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

/// Gives the bound address, the cards, and the future that serves clients.
async fn start(
    address: SocketAddr,
    options: BrokerBuilder,
    context: &ServerContext,
) -> Result<(SocketAddr, CardRegistry, impl Future<Output = ()>), A2AError> {
    let limits = options.limits;
    let (public_socket, local_addr) = listener::bind_public(address, &options)?;
    let (rmqtt_socket, rmqtt_addr) = listener::bind_rmqtt(limits)?;
    let users = Users::new(options.users, options.grants.into_iter().collect::<Result<_, _>>()?)?;

    let budget = MemoryBudget::new(limits.client_memory());
    let connections = Arc::new(Connections::new(budget.clone()));
    let sessions = Arc::new(Sessions::new(limits, budget.clone()));
    let retained = RetainedMessages::new(limits.max_retained_bytes);
    let version = concat!("a2akit version ", env!("CARGO_PKG_VERSION"));
    retained.put(message::retained(topics::VERSION.into(), version.into()), None);
    let registry = CardRegistry::open(
        context.clone(),
        sessions.clone(),
        retained.clone(),
        options.data_dir.as_deref(),
        options.settings,
    )?;

    *context.extends.retain_mut().await = Box::new(retained.clone());
    *context.extends.shared_subscription_mut().await = Box::<RoundRobin>::default();
    SnapshotSender { retained: retained.clone(), sessions: sessions.clone() }
        .install(context)
        .await;
    SizeFilter { connections: connections.clone() }.install(context).await;
    let rules = registry.rules.clone();
    AccessHooks::new(rules, users, connections.clone(), sessions.clone(), retained.clone())
        .install(context)
        .await;

    let server = MqttServer::new(context.clone()).listener_by_id(rmqtt_socket, rmqtt_addr.port());
    let proxy = ConnectionProxy { rmqtt: rmqtt_addr, limits, connections };
    let serving = async move {
        tokio::select! {
            Err(error) = server.build().run() => tracing::error!(%error, "the broker failed"),
            never = proxy.run(public_socket) => match never {},
            never = maintain(context, &budget, &sessions, &retained) => match never {},
        }
    };
    Ok((local_addr, registry, serving))
}

/// Frees what evicted sessions and expired retained messages hold.
async fn maintain(
    context: &ServerContext,
    budget: &MemoryBudget,
    sessions: &Sessions,
    retained: &RetainedMessages,
) -> Infallible {
    loop {
        let _ = timeout(MAINTENANCE_INTERVAL, budget.evictions.notified()).await;
        sessions.clean_up(context);
        retained.remove_expired();
    }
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
