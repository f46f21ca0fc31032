//! An MQTT 5 broker that runs inside your process, so that agents can find each other with
//! nothing installed.
//!
//! ```
//! use a2akit_broker::Broker;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), a2akit_core::A2AError> {
//! let broker = Broker::start("127.0.0.1:0").await?;
//! println!("agents can register at {}", broker.url());
//! broker.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! It checks each card against its [`RegistrySettings`], lets only an agent write its own, and sets
//! each card's status from the agent's connection. A [`BrokerBuilder`] adds a data directory, TLS
//! and users.

// `rmqtt_adapter` runs the MQTT server, and applies `access` (users and their rights), `limits` and
// `memory` to its clients. It hands cards to `registry`, which keeps those that `policy` accepts.
// Of a2akit, it uses only the core types, the registry's addresses and the client's key fetcher.
mod access;
mod broker;
mod builder;
mod config;
mod limits;
mod memory;
mod policy;
mod registry;
mod rmqtt_adapter;
mod topics;

pub use access::{AddressPrefix, PasswordHash, User};
pub use broker::Broker;
pub use builder::BrokerBuilder;
pub use config::{BrokerConfig, ListenerConfig, ServerCertificate};
pub use policy::{RegistrySettings, TrustedPrefix};
pub use registry::{CardRegistry, RegisteredCard};
