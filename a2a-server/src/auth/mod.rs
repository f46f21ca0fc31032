//! Who is calling.

mod tokens;

use a2akit_core::{A2AError, AgentCard, Id};
use async_trait::async_trait;
use http::HeaderMap;

pub use tokens::BearerTokens;

/// The party that made a request. Tasks and contexts belong to its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    name: Id,
}

impl Caller {
    /// A caller that has proved to be `name`.
    pub fn new(name: impl Into<Id>) -> Self {
        Self { name: name.into() }
    }

    /// The caller's name, or `None` on a server with no authenticator.
    pub fn name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }

    pub(crate) fn owner(&self) -> &Id {
        &self.name
    }
}

/// Decides who made a request, before its body is read.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// The caller, or an `Unauthenticated` or `PermissionDenied` error.
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError>;

    /// Adds the security scheme and requirement that tell clients what to send.
    fn describe(&self, card: &mut AgentCard);

    /// The `WWW-Authenticate` header of a refusal.
    fn challenge(&self) -> &str {
        "Bearer"
    }
}
