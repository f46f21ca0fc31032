//! What the end-to-end tests share: the scripted agent, raw HTTP, and peers that misbehave.

mod answers;
mod balancer;
mod brokers;
mod clock;
mod connection;
mod fake;
mod framework;
mod issuer;
mod mqtt_peer;
mod postgres;
mod process;
mod proxy;
mod raw;
mod raw_mqtt;
// A link to the example.
pub mod scripted;
mod stores;
mod ways;

use a2akit::prelude::*;
use a2akit::{EventStream, ServerHandle};

pub use answers::AnswerSample;
pub use balancer::Balancer;
pub use brokers::{BrokerKind, TestBroker};
pub use clock::{MOMENT, StoppedClock};
pub use connection::Connection;
pub use fake::{FakeAgent, Received, sse};
pub use framework::Framework;
pub use issuer::{AUDIENCE, Issuer, IssuerKey, caller_agent};
pub use mqtt_peer::MqttPeer;
pub use postgres::{Shutdown, TestPostgres};
pub use process::AgentProcess;
pub use proxy::{Cut, Proxy};
pub use raw::{Raw, envelope, http_head, user_message};
pub use raw_mqtt::RawMqtt;
pub use stores::TestStore;
pub use ways::Way;

/// The cap on the store of the program `small-agent`.
pub const SMALL_STORE_BYTES: usize = 2 << 20;

/// A number from the environment, such as a seed or the length of a run.
pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Starts a server on a free loopback port.
pub async fn start(server: A2AServer) -> ServerHandle {
    server.start("127.0.0.1:0").await.expect("the server starts")
}

/// The scripted agent, and a client that chooses its own way to call it.
pub async fn scripted_pair() -> (ServerHandle, A2AClient) {
    let server = start(scripted::server()).await;
    let client = A2AClient::connect(server.url()).await.expect("the client connects");
    (server, client)
}

/// Waits for something that must happen. The limit only turns a hang into a failure.
pub async fn soon<T>(what: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(120), what)
        .await
        .expect("it never happened")
}

/// Asserts that a call failed with a text that names this limit.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, A2AError>, limit: &str) {
    let error = outcome.unwrap_err();
    assert!(error.message().contains(limit), "{error:?}");
}

/// Moves the clock on. The runtime must have one thread.
pub async fn let_pass(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

/// The text of each artifact chunk of a stream, to its end.
pub async fn chunks(events: &mut EventStream) -> Result<Vec<String>, A2AError> {
    let mut chunks = Vec::new();
    while let Some(event) = soon(events.try_next()).await? {
        if let Event::ArtifactUpdate(update) = event {
            // What a mended stream has missed comes as one chunk.
            chunks.extend(update.artifact.text().split_inclusive(' ').map(str::to_owned));
        }
    }
    Ok(chunks)
}

/// Streams a message, and joins the text of every event.
pub async fn streamed_text(client: &A2AClient, text: &str) -> Result<String, A2AError> {
    client.stream(text).await?.map_ok(|event| event.text().into_owned()).try_collect().await
}

/// The chunks of `stream N`.
pub fn counted(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{index} ")).collect()
}

/// The URL of a loopback port that refuses connections for as long as the socket is kept.
pub fn refusing_url() -> (String, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().expect("a socket");
    socket.bind(([127, 0, 0, 1], 0).into()).expect("a free port");
    (format!("http://{}", socket.local_addr().expect("an address")), socket)
}
