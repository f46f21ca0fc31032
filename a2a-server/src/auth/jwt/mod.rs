//! Bearer tokens that an issuer has signed.

mod claims;
mod key_cache;
mod key_server;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use a2akit_client::KeyFetcher;
use a2akit_core::{A2AError, AgentCard, ErrorKind, SecurityScheme, SignatureError, urls};
use async_trait::async_trait;
use http::HeaderMap;

use self::claims::{Expected, VerifiedToken};
use self::key_cache::KeyCache;
pub use self::key_cache::KeyRefresh;
use self::key_server::{KeyServer, Location};
use super::{Authenticator, Caller, CallerNames, bearer_token, offer, unauthenticated};

/// Accepts the access tokens that one issuer has signed for this agent. The caller's name is `sub`.
///
/// A token needs a signature by one of the issuer's keys, the right `iss` and `aud`, and an `exp` and
/// `nbf` that allow it now. The keys are fetched when the first token arrives, and kept as
/// [`KeyRefresh`] says.
///
/// ```
/// use a2akit_server::JwtAuthenticator;
///
/// let tokens = JwtAuthenticator::oidc("https://login.example/realms/agents", "weather-agent")?
///     .scopes(["forecast:read"]);
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
pub struct JwtAuthenticator {
    expected: Expected,
    scopes: Vec<String>,
    refresh: KeyRefresh,
    keys: Arc<KeyCache>,
}

impl JwtAuthenticator {
    /// For an OpenID Connect issuer, whose discovery document says where its keys are. `issuer` is
    /// exactly the tokens' `iss`, and `audience` is what their `aud` calls this agent. For Amazon
    /// Cognito, it is the app client's id.
    pub fn oidc(issuer: &str, audience: &str) -> Result<Self, A2AError> {
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let url = urls::parse_secure(&url, "the issuer")?;
        Self::new(Location::Discovery { url, issuer: issuer.to_owned() }, issuer, audience)
    }

    /// For an issuer that publishes its keys as a JSON Web Key Set at `url`.
    pub fn jwks(url: &str, issuer: &str, audience: &str) -> Result<Self, A2AError> {
        Self::new(Location::KeySet(urls::parse_secure(url, "the key set's URL")?), issuer, audience)
    }

    fn new(location: Location, issuer: &str, audience: &str) -> Result<Self, A2AError> {
        if issuer.is_empty() || audience.is_empty() {
            let problem = "to check JWTs takes both an issuer and an audience";
            return Err(A2AError::invalid_config(problem));
        }
        Ok(Self {
            expected: Expected {
                issuer: issuer.to_owned(),
                audiences: vec![audience.to_owned()],
                leeway: Duration::from_secs(60),
                accepts_id_tokens: false,
            },
            scopes: Vec::new(),
            refresh: KeyRefresh::default(),
            keys: Arc::new(KeyCache::new(KeyServer { location, fetcher: KeyFetcher::default() })),
        })
    }

    /// Accepts tokens for this audience too, such as those of a second Cognito app client.
    pub fn also_audience(mut self, audience: impl Into<String>) -> Self {
        self.expected.audiences.extend(Some(audience.into()).filter(|it| !it.is_empty()));
        self
    }

    /// Accepts ID tokens too. They prove that a user has signed in, and not that the user has let
    /// anyone call this agent. Use this for issuers that give nothing else, such as Firebase.
    pub fn accept_id_tokens(mut self) -> Self {
        self.expected.accepts_id_tokens = true;
        self
    }

    /// Requires all of these in the token's `scope` or `scp`, or in the `roles` of an Entra ID
    /// token for an application. A caller that lacks one gets `PermissionDenied`.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how far the issuer's clock may be from ours. The default is 60 s.
    pub fn leeway(mut self, leeway: Duration) -> Self {
        self.expected.leeway = leeway;
        self
    }

    /// Sets when the issuer's keys are fetched again.
    pub fn key_refresh(mut self, refresh: KeyRefresh) -> Self {
        self.refresh = refresh;
        self
    }

    /// Trusts the certificate authorities in this PEM file for the issuer, beside the system's.
    pub fn ca_file(mut self, path: impl AsRef<Path>) -> Result<Self, A2AError> {
        let fetcher = KeyFetcher::with_ca_file(path.as_ref())?;
        let server = KeyServer { location: self.keys.server.location.clone(), fetcher };
        self.keys = Arc::new(KeyCache::new(server));
        Ok(self)
    }

    async fn verify(&self, token: &str) -> Result<VerifiedToken, A2AError> {
        let mut keys = self.keys.current(self.refresh).await?;
        if let Some(verified) = keys.verified.get(token) {
            return Ok(verified);
        }
        let mut claims = keys.set.signed_claims(token);
        if claims == Err(SignatureError::UnknownKey) {
            keys = self.keys.refreshed(self.refresh).await?;
            claims = keys.set.signed_claims(token);
        }
        let verified = self.expected.check(claims.map_err(refusal)?)?;
        keys.verified.insert(token.to_owned(), verified.clone());
        Ok(verified)
    }
}

#[async_trait]
impl Authenticator for JwtAuthenticator {
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError> {
        let token = bearer_token(headers)?;
        // What is plainly no JWT is refused even while there are no keys.
        if token.split('.').count() != 3 {
            return Err(refusal(SignatureError::Malformed));
        }
        let caller = self.verify(token).await?.caller_now()?;
        match self.scopes.iter().find(|scope| !caller.has_scope(scope)) {
            Some(scope) => Err(A2AError::new(
                ErrorKind::PermissionDenied,
                format!("the bearer token lacks the scope {scope}"),
            )),
            None => Ok(caller),
        }
    }

    fn caller_names(&self) -> CallerNames<'_> {
        CallerNames::OfIssuer(&self.expected.issuer)
    }

    fn describe(&self, card: &mut AgentCard) {
        let description = String::new();
        let (name, scheme) = match &self.keys.server.location {
            Location::Discovery { url, .. } => {
                let open_id_connect_url = urls::shown(url);
                ("oidc", SecurityScheme::OpenIdConnect { description, open_id_connect_url })
            }
            Location::KeySet(_) => {
                let (scheme, bearer_format) = ("Bearer".into(), "JWT".into());
                ("jwt", SecurityScheme::Http { description, scheme, bearer_format })
            }
        };
        offer(card, name, scheme, &self.scopes);
    }
}

impl fmt::Debug for JwtAuthenticator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("JwtAuthenticator")
            .field("expected", &self.expected)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

fn refusal(problem: impl fmt::Display) -> A2AError {
    unauthenticated(format!("the bearer token is not valid: {problem}"))
}
