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
//! It keeps retained messages in memory, and lets every client read and write every topic.

mod broker;
mod builder;
mod engine;
mod retained;
mod round_robin;
mod snapshot;

pub use broker::Broker;
pub use builder::BrokerBuilder;
