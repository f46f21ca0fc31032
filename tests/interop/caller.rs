//! One face for every client, so that each scenario is written once.

use a2akit::{Event, Request};
use futures::stream::BoxStream;

/// The bearer token that every agent demands.
pub const TOKEN: &str = "interop-secret";

/// What a client made of the answer to a call. An error is its type and its message.
pub type Answer = BoxStream<'static, Result<Event, String>>;

pub trait Caller {
    /// Reads the agent's card and makes one call.
    fn call(&self, target: &Target, request: Request) -> Answer;
}

/// An agent, and how to reach it.
#[derive(Clone)]
pub struct Target {
    pub url: String,
    pub binding: &'static str,
    pub token: &'static str,
    /// The card must be signed by this key, in PEM.
    pub public_key: Option<String>,
}

impl Target {
    pub fn new(url: impl Into<String>, binding: &'static str, public_key: Option<String>) -> Self {
        Self { url: url.into(), binding, token: TOKEN, public_key }
    }
}
