//! Who is calling: the authenticators, and the caller that they find. It depends on nothing else of
//! the server.

mod api_keys;
mod caller;
mod chain;
mod jwt;
mod names;
mod secrets;
mod tokens;

use a2akit_core::{A2AError, AgentCard, ErrorKind, SecurityRequirement, SecurityScheme};
use async_trait::async_trait;
use http::{HeaderMap, header};

pub use api_keys::ApiKeys;
pub use caller::Caller;
pub(crate) use chain::authenticate_any;
pub use jwt::{JwtAuthenticator, KeyRefresh};
pub use names::CallerNames;
pub use tokens::BearerTokens;

/// Decides who made a request, before its body is read.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// The caller, or an `Unauthenticated` or `PermissionDenied` error. `Unavailable` means that it
    /// cannot tell for now.
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError>;

    /// Adds the security scheme and requirement that tell clients what to send.
    fn describe(&self, card: &mut AgentCard);

    /// The names that it can give. Beside other authenticators, a name that another could give too
    /// gets a prefix, unless the server [shares names](crate::A2AServer::share_caller_names).
    fn caller_names(&self) -> CallerNames<'_> {
        CallerNames::Unknown
    }

    /// The `WWW-Authenticate` header of a refusal.
    fn challenge(&self) -> &str {
        // RFC 6750 wants at least one parameter after the scheme.
        r#"Bearer realm="a2a""#
    }
}

fn unauthenticated(reason: impl Into<String>) -> A2AError {
    A2AError::new(ErrorKind::Unauthenticated, reason)
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, A2AError> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match value.and_then(|value| value.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim_start()),
        _ => Err(unauthenticated("this agent needs a bearer token")),
    }
}

/// Lists a scheme as one way in. It gets a number if the card has another scheme of its name.
fn offer(card: &mut AgentCard, name: &str, scheme: SecurityScheme, scopes: &[String]) {
    let (mut key, mut number) = (name.to_owned(), 1);
    while card.security_schemes.get(&key).is_some_and(|listed| *listed != scheme) {
        number += 1;
        key = format!("{name}{number}");
    }
    let requirement = SecurityRequirement::new(&key, scopes.to_vec());
    if !card.security_requirements.contains(&requirement) {
        card.security_requirements.push(requirement);
    }
    card.security_schemes.insert(key, scheme);
}
