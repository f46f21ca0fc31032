use a2akit_core::{A2AError, AgentCard, Id, Secret, SecurityScheme};
use async_trait::async_trait;
use http::HeaderMap;

use super::secrets::NamedSecrets;
use super::{Authenticator, Caller, CallerNames, bearer_token, offer, unauthenticated};

/// Fixed bearer tokens, each of which stands for one caller.
///
/// ```
/// let tokens = a2akit_server::BearerTokens::new([("billing", "s3cret"), ("support", "0ther")]);
/// ```
#[derive(Clone, Debug)]
pub struct BearerTokens(NamedSecrets);

impl BearerTokens {
    /// Takes pairs of a caller's name and its token.
    pub fn new(tokens: impl IntoIterator<Item = (impl Into<Id>, impl Into<Secret>)>) -> Self {
        Self(NamedSecrets::new(tokens))
    }
}

#[async_trait]
impl Authenticator for BearerTokens {
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError> {
        let holder = self.0.holder_of(bearer_token(headers)?.as_bytes());
        holder.ok_or_else(|| unauthenticated("the bearer token is not valid"))
    }

    fn caller_names(&self) -> CallerNames<'_> {
        self.0.names()
    }

    fn describe(&self, card: &mut AgentCard) {
        offer(card, "bearer", SecurityScheme::bearer(), &[]);
    }
}
