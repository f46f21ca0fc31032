//! The official Rust SDK, which runs in the test's own process.

mod agent;
mod client;
mod scripts;

pub use agent::agent;
pub use client::Client;

/// Passes a value between a2akit's types and the SDK's, by its JSON.
fn convert<T: serde::de::DeserializeOwned>(value: impl serde::Serialize) -> T {
    serde_json::from_value(a2akit::json!(value)).expect("both sides read A2A 1.0's JSON")
}
