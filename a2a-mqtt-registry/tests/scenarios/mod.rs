//! What holds on every broker. Each test target supplies its own `crate::TestBroker`.

pub mod fixtures;
mod port;
pub mod proxy;
#[path = "../../../a2a-broker/tests/broker/raw_client.rs"]
pub mod raw_client;

mod calls;
mod capabilities;
mod directory;
mod emqx;
pub mod refusals;
mod registration;
pub mod replicas;
mod resynchronizing;
mod takeover;
