//! Calls A2A agents, found by URL or on an MQTT broker.
//!
//! ```no_run
//! use a2akit_client::A2AClient;
//!
//! # async fn run() -> Result<(), a2akit_core::A2AError> {
//! let client = A2AClient::connect("http://localhost:8080").await?;
//! println!("{}", client.ask("Hello").await?.text());
//! # Ok(())
//! # }
//! ```
//!
//! The crate depends on a2akit-core, and with the feature `mqtt` on a2akit-mqtt-registry. Each row
//! of modules uses only the rows below it.
//!
//! | Modules | Job |
//! |---|---|
//! | `conversation`, `registry`, `oauth`, `key_fetcher`, `receiver` | Conversations, discovery on a broker, OAuth tokens, public keys, webhooks |
//! | `client` | The operations |
//! | `stream` | Streams that mend themselves |
//! | `route` | Which agent a call goes to, and when it is tried again |
//! | `transport` | One attempt, on one binding |
//! | `resolver`, `card_fetch` | Finding cards |
//! | `network` | The HTTP clients, and the reader of bodies |
//! | `builder`, `credentials` | Settings |
//! | `task_builder`, `sse`, `retry`, `in_process`, `failure` | Small parts with no I/O of their own |

mod builder;
mod card_fetch;
mod client;
mod conversation;
mod credentials;
mod failure;
mod in_process;
mod key_fetcher;
mod network;
mod oauth;
#[cfg(feature = "webhook-receiver")]
mod receiver;
#[cfg(feature = "mqtt")]
mod registry;
mod resolver;
mod retry;
mod route;
mod sse;
mod stream;
mod task_builder;
mod transport;

pub use builder::ClientBuilder;
pub use client::A2AClient;
pub use conversation::Conversation;
pub use credentials::{CredentialProvider, FixedCredentials};
pub use in_process::Transport;
pub use key_fetcher::KeyFetcher;
pub use network::Network;
pub use oauth::OAuthClientCredentials;
#[cfg(feature = "webhook-receiver")]
pub use receiver::WebhookReceiver;
#[cfg(feature = "mqtt")]
pub use registry::RegistryAgentCardResolver;
/// The HTTP library, in the version that [`ClientBuilder::http_client`] takes.
pub use reqwest;
pub use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
pub use resolver::{AgentCardResolver, FoundAgent, UrlAgentCardResolver};
pub use stream::EventStream;
// Shared with a2akit-agent, which calls a model's server.
#[doc(hidden)]
pub use {retry::retry_after, retry::retry_delay, sse::whole_sse_lines};
