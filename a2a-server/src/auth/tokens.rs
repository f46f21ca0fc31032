use a2akit_core::{
    A2AError, AgentCard, ErrorKind, Id, Secret, SecurityRequirement, SecurityScheme,
};
use async_trait::async_trait;
use http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use super::{Authenticator, Caller};

/// Fixed bearer tokens, each of which stands for one caller.
///
/// ```
/// let tokens = a2akit_server::BearerTokens::new([("billing", "s3cret"), ("support", "0ther")]);
/// ```
#[derive(Clone, Debug)]
pub struct BearerTokens(Vec<(Id, Secret)>);

impl BearerTokens {
    /// Takes pairs of a caller's name and its token.
    pub fn new(tokens: impl IntoIterator<Item = (impl Into<Id>, impl Into<Secret>)>) -> Self {
        Self(tokens.into_iter().map(|(name, token)| (name.into(), token.into())).collect())
    }
}

#[async_trait]
impl Authenticator for BearerTokens {
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError> {
        let refusal = |reason| A2AError::new(ErrorKind::Unauthenticated, reason);
        let shown =
            bearer_token(headers).ok_or_else(|| refusal("this agent needs a bearer token"))?;
        let is_shown = |token: &Secret| token.expose().as_bytes().ct_eq(shown.as_bytes()).into();
        let known = self.0.iter().find(|(_, token)| is_shown(token));
        known
            .map(|(name, _)| Caller::new(name))
            .ok_or_else(|| refusal("the bearer token is not valid"))
    }

    fn describe(&self, card: &mut AgentCard) {
        card.security_schemes.insert("bearer".to_owned(), SecurityScheme::bearer());
        card.security_requirements.push(SecurityRequirement::new("bearer", Vec::new()));
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) =
        headers.get(header::AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
}
